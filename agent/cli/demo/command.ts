import type { Command } from 'commander';
import type { DemoOptions } from '../../demo/demo.ts';
import { switchFlag } from '../flags.ts';
import { defineCommand } from '../options.ts';

const NOTE =
  "\nIt needs no root and leaves this machine's network alone. It exits 1 if a packet disagrees with the tour.";

export function demoCommand(): Command {
  return defineCommand('demo', {
    description: 'tour a small cluster made of network namespaces, with real agents and real packets',
    options: [
      switchFlag('--kubernetes', 'run etcd, kube-apiserver and kube-proxy too'),
      switchFlag('--install', 'install missing programs instead of only naming them'),
    ],
    examples: {
      'Agents that read manifests and serve the node ports themselves': 'poolport demo',
      'Agents beside kube-proxy, on a real API server': 'poolport demo --kubernetes --install',
    },
  })
    .addHelpText('after', NOTE)
    .action(async (options: DemoOptions) => {
      const { demo } = await import('../../demo/demo.ts');
      process.exitCode = await demo(options);
    });
}
