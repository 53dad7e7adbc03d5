import { testKubernetes } from './kubernetes.ts';

await testKubernetes('1.32', 'nftables');
