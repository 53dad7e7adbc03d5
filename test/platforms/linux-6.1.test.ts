import { testLinux } from './linux.ts';

await testLinux('6.1');
