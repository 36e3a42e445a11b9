import fs from 'node:fs';
import path from 'node:path';
import { entriesOf, ifThere, makeParent } from '../directories/disk.js';
import type { Tree } from '../directories/tree.js';

/** Gives `tree` each `node_modules` of `source`: the top one, and those of a monorepo's packages. */
export function linkPackages(tree: Tree, source: string): void {
  for (const dir of tree.dirs) {
    if (dir !== '' && !tree.files.has(`${dir}/package.json`)) continue;
    const [from, to] = [path.join(source, dir, 'node_modules'), path.join(tree.path, dir, 'node_modules')];
    if (!fs.existsSync(from)) continue;
    const own = ownPackages(tree, source, from);
    if (own.size === 0) fs.symlinkSync(from, to, 'junction');
    // A workspace package is pushed code, so its link must lead into the generation and not back to `source`.
    else {
      for (const { name } of packagesIn(from)) {
        fs.symlinkSync(own.get(name) ?? path.join(from, name), makeParent(path.join(to, name)), 'junction');
      }
    }
  }
}

function ownPackages(tree: Tree, source: string, modules: string): Map<string, string> {
  const own = new Map<string, string>();
  for (const { name, isLink } of packagesIn(modules)) {
    const target = isLink ? ifThere(() => fs.realpathSync.native(path.join(modules, name))) : undefined;
    const dir = target && path.relative(source, target).split(path.sep).join('/');
    if (dir && tree.files.has(`${dir}/package.json`)) own.set(name, tree.at(dir));
  }
  return own;
}

function packagesIn(modules: string, scope = ''): { name: string; isLink: boolean }[] {
  return entriesOf(path.join(modules, scope)).flatMap((entry) =>
    scope === '' && entry.name.startsWith('@')
      ? packagesIn(modules, entry.name)
      : { name: path.join(scope, entry.name), isLink: entry.isSymbolicLink() },
  );
}
