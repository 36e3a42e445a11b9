// Where a new bundle meets the paths that the generation before it had linked in.
import fs from 'node:fs';
import path from 'node:path';
import { globTest } from '../../../model/app-paths.js';
import type { Conflict } from './changes.js';
import { isWithin, parentsOf, statOf } from './disk.js';
import { type Homes, ignoreRule, leadsToDirectory } from './homes.js';
import type { Tree } from './tree.js';

/**
 * Whether a linked path is an old build, which the push replaces, and no data of the app's: it holds the entry,
 * or `include` now names it and it brings code that was ignored before.
 */
function buildOutputTest(tree: Tree, previous: Tree | undefined): (name: string) => boolean {
  const { entry, include } = tree.description;
  const included = globTest(include);
  const built = new Set<string>();
  for (const name of tree.files.keys()) {
    if (!previous || previous.files.has(name) || !/\.[cm]?js$/.test(name)) continue;
    const top = [...parentsOf(name), name].find(included);
    if (top !== undefined && ignoreRule(previous.description)(name, false)) built.add(top);
  }
  return (name) => entry.startsWith(`${name}/`) || isWithin(name, built);
}

/** Paths of base that `previous` had and `tree` would lack. A push that stops ignoring one must not take it from the app. */
export function noLongerOffered(tree: Tree, homes: Homes, previous: Tree): string[] {
  const isBuildOutput = buildOutputTest(tree, previous);
  let offered: Map<string, unknown> | undefined;
  return [...previous.links]
    .filter(([name, { home }]) => home === path.join(homes.base, name))
    .map(([name]) => name)
    .filter(
      (name) =>
        !(offered ??= homes.offeredTo(tree)).has(name) && !tree.files.has(name) && !isBuildOutput(name),
    );
}

/** Paths that the app has created and that the bundle in `tree` has too, as a file or in place of one. */
export function createdAndPushed(tree: Tree, homes: Homes, previous: Tree | undefined): Conflict[] {
  const found: Conflict[] = [];
  const isBuildOutput = buildOutputTest(tree, previous);
  const kept = new Set(statOf(homes.kept) ? fs.readdirSync(homes.kept) : []);
  for (const name of [...tree.dirs, ...tree.files.keys()]) {
    if (name === '' || previous?.files.has(name)) continue;
    const linked = [...parentsOf(name), name].find((part) => previous?.links.has(part));
    if (linked === undefined && !kept.has(name.split('/', 1)[0]!)) continue;
    if (linked !== undefined && isBuildOutput(linked)) continue;
    const file = linked
      ? previous!.links.get(linked)!.home + name.slice(linked.length)
      : path.join(homes.kept, name);
    if (statOf(file) && !(tree.dirs.has(name) && leadsToDirectory(file)))
      found.push({ name, did: 'created', file });
  }
  return found;
}
