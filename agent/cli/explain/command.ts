import { type Command, InvalidArgumentError } from 'commander';
import { parsePort, parseProtocol } from '../../model/ports.ts';
import { apiFlags, flag, policyFlags, stateDirFlag } from '../flags.ts';
import { defineCommand, filenameFlag, inGroup, outputFlag } from '../options.ts';
import type { ExplainOptions } from './action.ts';
import type { Question } from './explanation.ts';

export function explainCommand(): Command {
  return defineCommand('explain', {
    description: 'tell why a port is closed, open or forwarded on this node, and since when',
    options: [
      outputFlag('text', 'json'),
      stateDirFlag(),
      flag('--node <name>', "predict this node's answer from the cluster or from files, without asking an agent"),
      ...inGroup('With --node:', [filenameFlag(), ...apiFlags(), ...policyFlags()]),
    ],
    examples: {
      "Ask a node's agent": 'kubectl -n poolport-system exec poolport-x7k2p -- poolport explain 30080/tcp',
      'Predict from anywhere, even if the node is offline': 'poolport explain 443 --node edge-7',
    },
  })
    .argument('<port[/protocol]>', 'without a protocol, every one that is claimed', parseQuestion)
    .action(async (question: Question, options: ExplainOptions) =>
      (await import('./action.ts')).explain(question, options),
    );
}

function parseQuestion(text: string): Question {
  const [number = '', name, ...rest] = text.split('/');
  const port = parsePort(number);
  const protocol = name === undefined ? undefined : parseProtocol(name);
  if (port !== undefined && (name === undefined || protocol) && rest.length === 0) return { port, protocol };
  throw new InvalidArgumentError('Write a port from 1 to 65535, alone or with /tcp, /udp or /sctp.');
}
