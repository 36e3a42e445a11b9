import fs from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { folder } from '../support/folder.js';

const packages = fileURLToPath(new URL('../../node_modules', import.meta.url));
const require = createRequire(import.meta.url);

/** The packages that stand for each version of TypeScript. */
export const compilers = { 5: 'typescript-5', 6: 'typescript' };

/** A project with its code in `logic`. `typescript` is a key of `compilers`, or absent for none. */
export function project(files, { typescript, options = {}, manifest = {}, uses = [] } = {}) {
  const compilerOptions = {
    ...{ target: 'es2022', module: 'commonjs', lib: ['es5'], types: [], rootDir: 'logic', outDir: 'dist' },
    ...options,
  };
  const dir = folder({
    'package.json': JSON.stringify(manifest),
    'tsconfig.json': JSON.stringify({ compilerOptions, include: ['logic', 'typings'] }),
    ...files,
  });
  const links = uses.map((name) => [name, name]);
  if (typescript) links.push(['typescript', compilers[typescript]]);
  for (const [name, target] of links) {
    fs.mkdirSync(path.dirname(path.join(dir, 'node_modules', name)), { recursive: true });
    fs.symlinkSync(path.join(packages, target), path.join(dir, 'node_modules', name), 'junction');
  }
  return dir;
}

/** Writes what `tsc -p` would, type errors or not. */
export function tsc(dir, typescript, config = 'tsconfig.json') {
  const ts = require(compilers[typescript]);
  const { fileNames, options } = ts.getParsedCommandLineOfConfigFile(path.join(dir, config), {}, ts.sys);
  ts.createProgram(fileNames, options).emit();
}
