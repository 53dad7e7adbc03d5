import { testIpvs } from './ipvs.ts';

await testIpvs('6.12');
