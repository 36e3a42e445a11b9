// Module hooks that give TypeScript to the peers that have none, as cheaply as esbuild can.
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { transform } from 'esbuild';

export function resolve(specifier, context, next) {
  if (!specifier.startsWith('./')) return next(specifier, context);
  const typed = specifier.replace(/\.js\b/, '.ts');
  return next(existsSync(new URL(typed, context.parentURL)) ? typed : specifier, context);
}

export async function load(url, context, next) {
  if (!url.startsWith('file:') || !new URL(url).pathname.endsWith('.ts')) return next(url, context);
  const { code } = await transform(await readFile(new URL(url), 'utf8'), { loader: 'ts', target: 'node20' });
  return { format: 'module', source: code, shortCircuit: true };
}
