import { testLinux } from './linux.ts';

await testLinux('5.10');
