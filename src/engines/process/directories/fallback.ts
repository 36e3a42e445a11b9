import path from 'node:path';
import { childOf, digestOf, entriesOf, isWithin, statOf } from './disk.js';
import { canList, type Homes, ignoreRule } from './homes.js';
import { databaseOf } from './sqlite.js';
import type { Tree } from './tree.js';

/**
 * What has been written in base since an app began to run there, at `sinceMs`: paths that the bundle of `tree`
 * lacks, and files that it has with other content. Ignored and shared paths are linked anyway.
 */
export function writtenInBase(
  homes: Homes,
  tree: Tree,
  sinceMs: number,
): { created: string[]; changed: string[] } {
  const [created, changed] = [new Set<string>(), new Set<string>()];
  const ignored = ignoreRule(tree.description);
  const isFresh = (file: string): boolean => (statOf(file)?.mtimeMs ?? 0) > sinceMs;
  const holdsFresh = (dir: string): boolean =>
    isFresh(dir) ||
    (canList(dir) &&
      entriesOf(dir).some((entry) =>
        (entry.isDirectory() ? holdsFresh : isFresh)(path.join(dir, entry.name)),
      ));
  for (const dir of tree.dirs) {
    for (const entry of entriesOf(path.join(homes.base, dir))) {
      const name = childOf(dir, entry.name);
      const file = path.join(homes.base, name);
      if (tree.dirs.has(name) || tree.links.has(name) || file === homes.root) continue;
      if (ignored(name, entry.isDirectory()) || isWithin(name, homes.shared)) continue;
      if (!(entry.isDirectory() ? holdsFresh(file) : entry.isFile() && isFresh(file))) continue;
      const owner = name.slice(0, name.length - file.length + (databaseOf(file) ?? file).length);
      const written = tree.files.get(owner);
      if (!written) created.add(owner);
      // Code in base is changed by whoever deploys there, not by the app.
      else if (/\.[cm]?[jt]sx?$/.test(name)) continue;
      else if (
        owner === name ? written.digest !== digestOf(file) : name.endsWith('-wal') && statOf(file)?.size
      )
        changed.add(owner);
    }
  }
  return { created: [...created], changed: [...changed] };
}
