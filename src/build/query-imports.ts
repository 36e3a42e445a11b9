// Node makes another instance of a module for each query or fragment. A generation has one instance of each module.
import type { Failure } from '../model/errors.js';
import { compareNames } from '../model/names.js';
import type { BuiltModule } from './pass-types.js';
import { codeFile } from './selection.js';

/** One warning, placed at the first such import by name, so that the same folder always gives the same one. */
export function queryWarnings(modules: Iterable<BuiltModule>): Failure[] {
  const found: { file: string; line: number; column: number; specifier: string }[] = [];
  for (const { name: file, requests, resolutions } of modules) {
    requests.forEach(({ specifier, type, line, column }, index) => {
      const mark = /(?<=.)[?#]/s.exec(specifier)?.[0];
      const to = resolutions[index];
      if (!mark || type || to?.wiring !== 'overloaded' || !codeFile.test(to.name)) return;
      // The mark may be part of the file's own name.
      if (!to.name.includes(mark)) found.push({ file, line, column, specifier });
    });
  }
  if (found.length === 0) return [];
  const { specifier, ...location } = found.sort((a, b) => compareNames(a.file, b.file))[0]!;
  const more = found.length > 1 ? ` (and ${found.length - 1} more)` : '';
  const message =
    `${location.file}:${location.line}:${location.column}: The query or fragment of ${JSON.stringify(specifier)}${more} ` +
    'is ignored: the import gives the one instance of that module, where Node would make another. ' +
    'For separate values, export a function that makes them.';
  return [{ code: 'build-failed', phase: 'build', message, module: location.file, location }];
}
