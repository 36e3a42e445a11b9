// Pushed files that the app does not get, although the push goes live. Each is worth a warning.
import path from 'node:path';
import type { Digest } from '../../../model/digest.js';
import { listOf } from '../../../model/list.js';
import { digestOf, statOf } from './disk.js';
import { type BundleFile, contentDigest, type Tree } from './tree.js';

/**
 * Warns of `loaded` files that are another version of a pushed one. `roots` hold such versions: a package that takes
 * the directory above its `node_modules` for the project finds one of those.
 */
export function oldCopiesWarning(
  tree: Tree,
  roots: readonly string[],
  loaded: readonly string[],
): string | undefined {
  const old = loaded.filter((file) =>
    roots.some((root) => {
      const pushed = file.startsWith(root + path.sep) && tree.files.get(file.slice(root.length + 1));
      return pushed && digestOf(file) !== pushed.digest;
    }),
  );
  if (old.length === 0) return undefined;
  return (
    `The app runs old code: it has loaded ${listOf(old)} in place of what was pushed. Something such as module-alias, ` +
    "app-root-path or an absolute NODE_PATH leads out of the generation's directory. Make it start from __dirname " +
    'or the working directory.'
  );
}

/** Warns of shared files that the push has edited since `before`, and of which base keeps another version. */
export function sharedEditsWarning(
  base: string,
  shared: readonly BundleFile[],
  before: ReadonlyMap<string, Digest>,
): string | undefined {
  const lost = shared.filter((file) => {
    const [digest, home] = [contentDigest(file), path.join(base, file.name)];
    if (digest === before.get(file.name)) return false;
    // The size comes first, since base's version may be a database of many gigabytes.
    return statOf(home)?.size !== file.bytes.length || digestOf(home) !== digest;
  });
  if (lost.length === 0) return undefined;
  const names = listOf(lost.map(({ name }) => name));
  return `The app does not get the pushed ${names}: with --shared, it keeps what ${base} has. Make the change there.`;
}
