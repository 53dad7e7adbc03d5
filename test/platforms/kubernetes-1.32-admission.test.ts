// The CRDs' schemas and the admission policies, on an older API server.
import { useKubernetes } from './kubernetes-versions.ts';

await useKubernetes('1.32');
await import('../cluster/admission.test.ts');
