// A package that finds files by itself, such as an autoloader or an ORM's glob, has Node load them from the
// target's disk. Node keeps those copies for good, whatever is pushed.
import fs from 'node:fs';
import path from 'node:path';
import type { Failure } from '../../model/errors.js';
import { realPath } from '../../model/installed.js';
import type { Modules } from './instance.js';
import { isLoadedByNode } from './native.js';
import type { Script } from './script.js';

/** A `realPath` for many files, which resolves each directory once rather than for every file in it. */
function realPaths(): typeof realPath {
  const directories = new Map<string, string>();
  return (file) => {
    if (!fs.existsSync(file)) return file;
    if (fs.lstatSync(file, { throwIfNoEntry: false })?.isSymbolicLink()) return realPath(file);
    const directory = path.dirname(file);
    if (!directories.has(directory)) directories.set(directory, realPath(directory));
    return path.join(directories.get(directory)!, path.basename(file));
  };
}

const maxDirectories = 200;
const below = new Map<string, string[]>();
/** The last answer of `likelyFolders`, which would otherwise look into every directory at each push. */
let likely: { key: string; folders: string[] } | undefined;

function subdirectories(directory: string): string[] {
  try {
    return fs
      .readdirSync(directory, { withFileTypes: true })
      .filter((entry) => entry.isDirectory() && !/^(\.|node_modules$)/.test(entry.name))
      .slice(0, maxDirectories)
      .map(({ name }) => path.join(directory, name));
  } catch {
    return [];
  }
}

/** `base` is often left as the working directory, with the folder somewhere below it. */
function likelyFolders(modules: Modules, base: string): string[] {
  const [first, second] = modules.keys();
  const key = JSON.stringify([base, first, second]);
  if (likely?.key === key) return likely.folders;
  const has = (directory: string): boolean =>
    [first, second].some((name) => name !== undefined && fs.existsSync(path.join(directory, name)));
  if (!below.has(base)) {
    const children = subdirectories(realPath(base));
    below.set(base, [...children, ...children.flatMap(subdirectories)].slice(0, maxDirectories));
  }
  likely = { key, folders: below.get(base)!.filter(has) };
  return likely.folders;
}

/** A module's file under `directory`, as it is or as tsc's output, if Node has loaded it. */
function loadedIn(directory: string, name: string, real: typeof realPath): string | undefined {
  const names = new Set([name, name.replace(/\.([cm]?)tsx?$/, '.$1js')]);
  const files = [...names].map((at) => path.join(directory, at));
  return [...new Set([...files, ...files.map(real)])].find(isLoadedByNode);
}

export interface Copy {
  file: string;
  /** The file is not under `base` by the module's name, so it may be some other file of that name. */
  guessed: boolean;
}

/** Adds to `found` the modules among `names` of which Node has its own copy. It can pause before each. */
export function* findLoadedByNode(
  modules: Modules,
  names: Iterable<string>,
  base: string,
  found: Map<Script, Copy>,
): Generator<void> {
  // A file that has been deleted has no real path of its own.
  const realBase = realPath(base);
  const real = realPaths();
  let folders: string[] | undefined;
  for (const name of names) {
    const script = modules.get(name)?.script;
    if (!script) continue;
    yield;
    const file = loadedIn(realBase, name, real);
    if (file) found.set(script, { file, guessed: false });
    if (file || fs.existsSync(script.file)) continue;
    for (const folder of (folders ??= likelyFolders(modules, base))) {
      const file = loadedIn(folder, name, real);
      if (file) found.set(script, { file, guessed: true });
    }
  }
}

/** Guessed copies that once matched. The disk need not follow later pushes. */
const confirmed = new Set<string>();

function isCopyOf(file: string, versions: readonly (Script | undefined)[]): boolean {
  if (confirmed.has(file)) return true;
  try {
    const bytes = fs.readFileSync(file);
    if (versions.some((script) => script && bytes.equals(script.bytes()))) confirmed.add(file);
    return confirmed.has(file);
  } catch {
    return versions.includes(undefined);
  }
}

/** Warns of each module that Node loaded from disk and that `modules` has since changed or removed. */
export function bypassWarnings(loaded: ReadonlyMap<Script, Copy>, modules: Modules): Failure[] {
  return [...loaded].flatMap(([script, { file, guessed }]) => {
    const now = modules.get(script.name)?.script;
    if (now && Buffer.compare(now.bytes(), script.bytes()) === 0) return [];
    if (guessed && !isCopyOf(file, [script, now])) return [];
    const message =
      `${script.name} ${now ? 'changed' : 'was removed'}, but Node itself has loaded ${file} from disk, ` +
      'and whatever loaded it (an autoloader, a glob, the host) keeps the old code until a restart. ' +
      'Import it from a module of the folder instead.';
    return { code: 'link-failed', phase: 'prepare', module: script.name, message };
  });
}
