import { codeFile, typeScriptFile } from '../selection.js';
import type { ModuleRequest, Resolution } from '../transform/types.js';

interface Linked {
  readonly name: string;
  /** The module has a top-level `await`. */
  readonly async: boolean;
  readonly requests: readonly ModuleRequest[];
  readonly resolutions: readonly Resolution[];
}

const isData = (name: string): boolean =>
  /\.[^/]+$/.test(name) && !codeFile.test(name) && !name.endsWith('.json');

/**
 * The modules that lead to a top-level await, which `require` cannot wait for. Every request of a TypeScript
 * file counts, since tsc's CommonJS turns `import()` into `require` too. With them come the files that import
 * text or bytes, which have no `default` for tsc's output to find.
 */
export function waitingModules(modules: ReadonlyMap<string, Linked>): Set<string> {
  const waiting = new Set([...modules.values()].filter(({ async }) => async).map(({ name }) => name));
  const readers: string[] = [];
  const importers = new Map<string, string[]>();
  for (const { name, requests, resolutions } of modules.values()) {
    resolutions.forEach((to, at) => {
      if (to?.wiring === 'overloaded' && isData(to.name) && typeScriptFile.test(name)) readers.push(name);
      if (to?.wiring !== 'overloaded' || (requests[at]!.kind !== 'import' && !typeScriptFile.test(name)))
        return;
      if (!importers.get(to.name)?.push(name)) importers.set(to.name, [name]);
    });
  }
  for (const name of waiting) for (const importer of importers.get(name) ?? []) waiting.add(importer);
  return new Set([...waiting, ...readers]);
}
