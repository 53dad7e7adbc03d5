import { packageFile } from './package-files.ts';

export const poolportPath = (): string => packageFile('dist/poolport.js');
