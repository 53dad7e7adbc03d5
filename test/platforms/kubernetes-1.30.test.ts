import { testKubernetes } from './kubernetes.ts';

await testKubernetes('1.30', 'iptables');
