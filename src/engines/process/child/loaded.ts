/** Tells the supervisor which files `require` has loaded, packages apart, so that it can spot an old copy. */
import { tell } from './supervisor.js';

const { cache } = process.getBuiltinModule('node:module').createRequire(process.execPath);
const told = new Set<string>();

export function reportLoaded(): void {
  const files: string[] = [];
  for (const file in cache) {
    if (told.has(file)) continue;
    told.add(file);
    if (!file.includes('/node_modules/')) files.push(file);
  }
  if (files.length > 0) tell({ type: 'loaded', files });
}
