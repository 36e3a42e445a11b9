import fs from 'node:fs';
import path from 'node:path';
import type { AppDescription } from '../../../model/app.js';
import { appWorkDir, ignoredBy, type PathTest } from '../../../model/app-paths.js';
import {
  childOf,
  digestOf,
  entriesOf,
  erase,
  isWithin,
  move,
  parentsOf,
  readJson,
  scratchPrefix,
  statOf,
  uniqueName,
  writeJson,
} from './disk.js';
import { journalSuffixes } from './sqlite.js';
import type { Tree } from './tree.js';

/** `linked` paths of base stay linked although they are no longer ignored; `seeded` ones were copied there once. */
type List = 'linked' | 'seeded';

const unlinkable = new Set(['.git', '.rootswap', 'node_modules', appWorkDir]);
const rules = new WeakMap<AppDescription, PathTest>();

export function ignoreRule(description: AppDescription): PathTest {
  if (!rules.has(description)) rules.set(description, ignoredBy(description));
  return rules.get(description)!;
}

/**
 * Where files live that outlast a generation. An ignored or shared path lives in base, as it would without
 * rootswap. Anything else that the app creates lives in `kept`: in base, a watcher would push it.
 */
export class Homes {
  readonly base: string;
  readonly root: string;
  readonly kept: string;
  readonly shared: ReadonlySet<string>;
  readonly warn: (message: string) => void;

  constructor(base: string, root: string, shared: ReadonlySet<string>, warn: (message: string) => void) {
    this.base = base;
    this.root = root;
    this.kept = path.join(root, 'kept');
    this.shared = shared;
    this.warn = warn;
  }

  /** Where a path that the app has created may go, the best place first. */
  placesFor(name: string, isDirectory: boolean, description: AppDescription): string[] {
    const [kept, inBase] = [path.join(this.kept, name), path.join(this.base, name)];
    const belongsInBase = isWithin(name, this.shared) || ignoreRule(description)(name, isDirectory);
    return belongsInBase && !statOf(kept) ? [inBase, kept] : [kept];
  }

  /** The home of each path that belongs in `tree` besides its bundle. An empty directory of base has none. */
  offeredTo(tree: Tree): Map<string, string | undefined> {
    const offered = new Map<string, string | undefined>();
    const ignored = ignoreRule(tree.description);
    const named = new Set([...this.shared, ...this.list('linked')]);
    const opened = new Set([...tree.dirs, ...[...this.shared].flatMap((name) => [...parentsOf(name)])]);

    const inBase = (dir: string, whole: boolean): void => {
      const entries = entriesOf(path.join(this.base, dir));
      if (entries.length === 0 && !tree.dirs.has(dir)) offered.set(dir, undefined);
      for (const entry of entries) {
        const name = childOf(dir, entry.name);
        if (tree.files.has(name) || unlinkable.has(entry.name) || entry.name.startsWith(scratchPrefix))
          continue;
        const home = path.join(this.base, name);
        if (home === this.root) continue;
        const isDirectory = entry.isDirectory() || (entry.isSymbolicLink() && leadsToDirectory(home));
        const taken = whole || named.has(name) || ignored(name, isDirectory);
        if (taken && !(isDirectory && tree.dirs.has(name))) offered.set(name, home);
        else if (opened.has(name) ? isDirectory : entry.isDirectory() && canList(home))
          inBase(name, whole || named.has(name));
      }
    };
    inBase('', false);
    for (const [name, home] of offered) if (home) for (const parent of parentsOf(name)) opened.add(parent);

    const inKept = (dir: string): void => {
      for (const entry of entriesOf(path.join(this.kept, dir))) {
        const name = childOf(dir, entry.name);
        if (entry.name.startsWith(scratchPrefix)) continue;
        const home = path.join(this.kept, name);
        // An empty directory is what a deleted file left behind, and must not hide the same name in base.
        if (entry.isDirectory() && offered.get(name) && entriesOf(home).length === 0) continue;
        if (entry.isDirectory() && opened.has(name) && !offered.get(name)) inKept(name);
        else offered.set(name, home);
      }
    };
    inKept('');
    return offered;
  }

  /** Takes `file` out of use without losing it, when two versions of `name` compete. */
  setAside(file: string, name: string, why: string): void {
    const to = path.join(
      this.root,
      'set-aside',
      `${new Date().toISOString().slice(0, 10)}-${uniqueName()}`,
      name,
    );
    moveWithJournals(file, to);
    this.warn(`${why} That version of ${name} is now ${to}.`);
  }

  /** Moves `from` to `to`, merging directories. What it replaces is set aside. */
  merge(from: string, to: string, name: string, why: string): void {
    if (!statOf(from)) return;
    if (statOf(from)?.isDirectory() && leadsToDirectory(to)) {
      for (const entry of entriesOf(from)) {
        this.merge(path.join(from, entry.name), path.join(to, entry.name), childOf(name, entry.name), why);
      }
      return fs.rmdirSync(from);
    }
    if (statOf(to) && !hasSameContent(from, to)) this.setAside(to, name, why);
    moveWithJournals(from, to);
    // Renaming one hard link onto another of the same file leaves both.
    erase(from);
  }

  list(list: List): string[] {
    return readJson<string[]>(path.join(this.root, `${list}.json`)) ?? [];
  }

  /** Once a bundle has a file, the one in base must not come back when a later push deletes it. */
  unlink(pushed: ReadonlyMap<string, unknown>): void {
    const linked = this.list('linked');
    const rest = linked.filter((name) => !pushed.has(name));
    if (rest.length < linked.length) writeJson(path.join(this.root, 'linked.json'), rest);
  }

  add(list: List, names: readonly string[]): void {
    if (names.length === 0) return;
    writeJson(path.join(this.root, `${list}.json`), [...new Set([...this.list(list), ...names])]);
  }
}

/** A SQLite database is whole only with its journals. */
export function moveWithJournals(from: string, to: string): void {
  move(from, to);
  for (const suffix of journalSuffixes) if (statOf(from + suffix)) move(from + suffix, to + suffix);
}

export function hasSameContent(a: string, b: string): boolean {
  const digest = statOf(a)?.size === statOf(b)?.size ? digestOf(a) : undefined;
  return digest !== undefined && digest === digestOf(b);
}

export const leadsToDirectory = (file: string): boolean => fs.existsSync(`${file}${path.sep}.`);

/** Base may hold directories of other users, such as `lost+found`. */
export function canList(dir: string): boolean {
  try {
    fs.accessSync(dir, fs.constants.R_OK | fs.constants.X_OK);
    return true;
  } catch {
    return false;
  }
}
