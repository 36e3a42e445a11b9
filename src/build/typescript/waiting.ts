import { typeScriptFile } from '../selection.js';
import type { ModuleRequest, Resolution } from '../transform/types.js';

interface Linked {
  readonly name: string;
  /** It has a top-level `await`. */
  readonly async: boolean;
  readonly requests: readonly ModuleRequest[];
  readonly resolutions: readonly Resolution[];
}

/**
 * The modules that lead to a top-level await, which `require` cannot wait for. Every request of a TypeScript
 * file counts, since tsc's CommonJS turns `import()` into `require` too.
 */
export function waitingModules(modules: ReadonlyMap<string, Linked>): Set<string> {
  const waiting = new Set([...modules.values()].filter(({ async }) => async).map(({ name }) => name));
  if (waiting.size === 0) return waiting;
  const importers = new Map<string, string[]>();
  for (const { name, requests, resolutions } of modules.values()) {
    resolutions.forEach((to, at) => {
      if (to?.wiring !== 'overloaded' || (requests[at]!.kind !== 'import' && !typeScriptFile.test(name)))
        return;
      if (!importers.get(to.name)?.push(name)) importers.set(to.name, [name]);
    });
  }
  for (const name of waiting) for (const importer of importers.get(name) ?? []) waiting.add(importer);
  return waiting;
}
