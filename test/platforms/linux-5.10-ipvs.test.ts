import { testIpvs } from './ipvs.ts';

await testIpvs('5.10');
