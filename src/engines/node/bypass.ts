// A package that finds files by itself, such as an autoloader or an ORM's glob, has Node load them from the
// target's disk. Node keeps those copies for good, whatever is pushed.
import fs from 'node:fs';
import type { Failure } from '../../model/errors.js';
import type { Modules } from './instance.js';
import { isLoadedByNode } from './native.js';
import type { Script } from './script.js';

function realPath(file: string): string {
  try {
    return fs.realpathSync(file);
  } catch {
    return file;
  }
}

/** Where Node would know the module: as it is, or as tsc's output, and with symbolic links followed. */
function placesOf({ file }: Script, base: string, realBase: string): Set<string> {
  const files = [file, file.replace(/\.([cm]?)tsx?$/, '.$1js')];
  // A file that has been deleted has no real path of its own.
  return new Set(files.flatMap((at) => [at, realPath(at), realBase + at.slice(base.length)]));
}

/** The modules among `names` of which Node has its own copy, with that copy's path. */
export function loadedByNode(modules: Modules, names: Iterable<string>, base: string): Map<Script, string> {
  const found = new Map<Script, string>();
  const realBase = realPath(base);
  for (const name of names) {
    const script = modules.get(name)?.script;
    const file = script && [...placesOf(script, base, realBase)].find(isLoadedByNode);
    if (file) found.set(script, file);
  }
  return found;
}

/** One warning for each of those whose source is another in `modules`, or gone. */
export function bypassWarnings(loaded: ReadonlyMap<Script, string>, modules: Modules): Failure[] {
  return [...loaded].flatMap(([script, file]) => {
    const now = modules.get(script.name)?.script;
    if (now && Buffer.compare(now.bytes(), script.bytes()) === 0) return [];
    const message =
      `${script.name} ${now ? 'changed' : 'was removed'}, but Node itself has loaded ${file} from disk, ` +
      'and whatever loaded it (an autoloader, a glob, the host) keeps the old code until a restart. ' +
      'Import it from a module of the folder instead.';
    return { code: 'link-failed', phase: 'prepare', module: script.name, message };
  });
}
