import fs from 'node:fs';
import path from 'node:path';
import { codeOf, erase, ifThere, isWithin, parentsOf, replace, statOf } from './disk.js';
import type { Homes } from './homes.js';
import { databaseOf, isDatabase } from './sqlite.js';
import type { Link, Tree } from './tree.js';

/** As text, since an inode's number can exceed what a double holds. */
export const inodeOf = (file: string): string | undefined =>
  ifThere(() => fs.lstatSync(file, { bigint: true, throwIfNoEntry: false })?.ino.toString());

export function isIntact(file: string, link: Link): boolean {
  if (link.inode !== undefined) return inodeOf(file) === link.inode;
  return statOf(file)?.isSymbolicLink() === true && ifThere(() => fs.readlinkSync(file)) === link.target;
}

/** Brings the links of `tree` up to date with their homes. It replaces nothing that `collect` has not seen. */
export function linkHomes(tree: Tree, homes: Homes, offered = homes.offeredTo(tree)): void {
  if (!statOf(tree.path)) return;
  for (const [name, link] of tree.links) {
    if (statOf(link.home) || !isIntact(tree.at(name), link)) continue;
    erase(tree.at(name));
    tree.links.delete(name);
  }
  for (const [name, home] of offered) {
    const parents = [...parentsOf(name)];
    if (tree.dirs.has(name) || isWithin(name, tree.files) || parents.some((dir) => tree.links.has(dir)))
      continue;
    const known = tree.links.get(name);
    if (known && (home === undefined || isCurrent(known, home) || !isIntact(tree.at(name), known))) continue;
    if (home !== undefined && databaseOf(home) !== undefined) continue;
    try {
      for (const dir of home === undefined ? [...parents, name] : parents) {
        if (!tree.dirs.has(dir)) fs.mkdirSync(tree.at(dir));
        tree.dirs.add(dir);
      }
      if (home === undefined) continue;
      const make = (file: string): void => void tree.links.set(name, link(homes, name, home, file));
      if (known) replace(tree.at(name), make);
      else make(tree.at(name));
    } catch (error) {
      // The app got there first, and the next `collect` will see what it did.
      if (!['EEXIST', 'ENOENT', 'ENOTDIR'].includes(codeOf(error))) throw error;
    }
  }
}

const isCurrent = (link: Link, home: string): boolean =>
  link.home === home && (link.target === home || isIntact(home, link));

/**
 * A hard link where possible, which an app that lists a directory takes for the plain file that it wrote.
 * Files that people edit get a symbolic link, because editors replace a file rather than write to it.
 */
function link(homes: Homes, name: string, home: string, file: string): Link {
  const stat = fs.lstatSync(home);
  const edited = homes.shared.has(name) || path.basename(name).startsWith('.env');
  if (stat.isFile() && !edited && !isDatabase(home)) {
    try {
      const inode = inodeOf(home)!;
      fs.linkSync(home, file);
      return { home, inode };
    } catch (error) {
      if (!['EXDEV', 'EPERM', 'EACCES', 'EROFS', 'ENOTSUP'].includes(codeOf(error))) throw error;
    }
  }
  const target = stat.isSymbolicLink() && home.startsWith(homes.kept) ? fs.readlinkSync(home) : home;
  fs.symlinkSync(target, file, stat.isDirectory() ? 'junction' : undefined);
  return { home, target };
}
