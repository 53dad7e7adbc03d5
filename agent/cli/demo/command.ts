import { Command } from 'commander';
import type { DemoOptions } from '../../demo/demo.ts';
import { switchFlag } from '../flags.ts';

const EXAMPLES = `
Examples:
  poolport demo                          agents fed from manifests, serving the node ports themselves
  poolport demo --kubernetes --install   agents beside kube-proxy, on a real API server

It needs no root and leaves this machine's network alone. It exits 1 if a packet disagrees with the annotations.`;

export function demoCommand(): Command {
  return new Command('demo')
    .description('tour a small cluster made of network namespaces, with real agents and real packets')
    .addOption(switchFlag('--kubernetes', 'run etcd, kube-apiserver and kube-proxy too'))
    .addOption(switchFlag('--install', 'install missing programs instead of only naming them'))
    .addHelpText('after', EXAMPLES)
    .action(async (options: DemoOptions) => {
      const { demo } = await import('../../demo/demo.ts');
      process.exitCode = await demo(options);
    });
}
