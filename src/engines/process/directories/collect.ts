import fs from 'node:fs';
import path from 'node:path';
import {
  childOf,
  codeOf,
  entriesOf,
  erase,
  ifThere,
  makeParent,
  move,
  replace,
  statOf,
  uniqueName,
} from './disk.js';
import { hasSameContent, type Homes, leadsToDirectory, moveWithJournals } from './homes.js';
import { inodeOf, isIntact } from './links.js';
import { isDatabase, databaseOf, linkJournals } from './sqlite.js';
import type { Link, Tree } from './tree.js';
import { isReadOnly } from './workspace.js';

/**
 * Repeats in their homes what the app has created, replaced, renamed and deleted in `tree`. Nothing is copied,
 * so a file that the app holds open stays the same file. `inUse` says that its processes may still run.
 */
export function collect(tree: Tree, homes: Homes, inUse: boolean): void {
  // A directory that was cleared away from outside says nothing of what the app wants deleted.
  if (!statOf(tree.path)) return;
  const broken = new Map([...tree.links].filter(([name, link]) => !isIntact(tree.at(name), link)));
  const found = unknownIn(tree, '', broken);
  followRenamedLinks(tree, homes, found, broken);
  for (const [name, link] of broken) {
    const stat = statOf(tree.at(name));
    if (stat && !stat.isDirectory() && !leadsToDirectory(link.home)) continue;
    deleteHome(homes, name, link);
    tree.links.delete(name);
  }
  for (const name of found) adopt(tree, homes, name, inUse);
}

function unknownIn(tree: Tree, dir: string, broken: ReadonlyMap<string, Link>): Set<string> {
  const found = new Set<string>();
  const visit = (dir: string): void => {
    for (const entry of entriesOf(tree.at(dir))) {
      const name = childOf(dir, entry.name);
      if (tree.files.has(name) || entry.name === 'node_modules') continue;
      if (tree.links.has(name) && !broken.has(name)) continue;
      if (entry.isDirectory() && tree.dirs.has(name)) visit(name);
      else if (entry.isDirectory() || entry.isFile() || entry.isSymbolicLink()) found.add(name);
    }
  };
  visit(dir);
  return found;
}

/** The app renamed one of our symbolic links, as when it rotates a log: its home is renamed likewise. */
function followRenamedLinks(tree: Tree, homes: Homes, found: Set<string>, broken: Map<string, Link>): void {
  if (broken.size === 0) return;
  const sources = new Map(
    [...broken].filter(([, link]) => link.target === link.home).map(([name, link]) => [link.home, name]),
  );
  // All are lifted before any is put down, since one's new name can be another's old one.
  const lifted = [...found].flatMap((name) => {
    const home = statOf(tree.at(name))?.isSymbolicLink() ? fs.readlinkSync(tree.at(name)) : '';
    const source = sources.get(home);
    if (source === undefined || !statOf(home)) return [];
    const parked = `${home}.${uniqueName()}`;
    moveWithJournals(home, parked);
    tree.links.delete(source);
    broken.delete(source);
    return [{ name, parked }];
  });
  for (const { name, parked } of lifted) {
    const replaced = broken.get(name);
    if (replaced) deleteHome(homes, name, replaced);
    const home = replaced?.home ?? homes.placesFor(name, leadsToDirectory(parked), tree.description)[0]!;
    homes.merge(parked, home, name, `The app renamed another file to ${name}.`);
    replace(tree.at(name), (scratch) => fs.symlinkSync(home, scratch));
    tree.links.set(name, { home, target: home });
    broken.delete(name);
    found.delete(name);
  }
}

function deleteHome(homes: Homes, name: string, { home, inode, target }: Link): void {
  if (!statOf(home)) return;
  try {
    // A home with another inode is a newer file, which this generation never saw.
    if (target !== home) return inode === undefined || inodeOf(home) === inode ? erase(home) : undefined;
    // The app deleted only a link, perhaps while tidying up. Keep its target in `removed`, one for each name.
    const last = path.join(homes.root, 'removed', name);
    erase(last);
    moveWithJournals(home, last);
  } catch (error) {
    if (!isReadOnly(error) && codeOf(error) !== 'EBUSY') throw error;
    homes.warn(
      `The app deleted ${name}, but ${home} cannot be removed (${codeOf(error)}), so it will come back.`,
    );
  }
}

function adopt(tree: Tree, homes: Homes, name: string, inUse: boolean): void {
  const stat = statOf(tree.at(name));
  if (!stat) return;
  const known = tree.links.get(name);
  const places = known
    ? [known.home, path.join(homes.kept, name)]
    : homes.placesFor(name, stat.isDirectory(), tree.description);
  for (const home of places) {
    try {
      if (stat.isDirectory()) adoptDirectory(tree, homes, name, home, inUse);
      else if (stat.isSymbolicLink()) adoptSymbolicLink(tree, homes, name, home);
      else adoptFile(tree, homes, name, home, inUse);
      return;
    } catch (error) {
      // The app has removed it meanwhile, as it does a temporary file.
      if (codeOf(error) === 'ENOENT') return;
      if (home === places.at(-1) || !(isReadOnly(error) || codeOf(error) === 'EXDEV')) throw error;
    }
  }
}

function adoptDirectory(tree: Tree, homes: Homes, name: string, home: string, inUse: boolean): void {
  if (!leadsToDirectory(home)) {
    if (statOf(home)) homes.setAside(home, name, `The app made a directory where ${name} was a file.`);
    const local = tree.at(name);
    fs.renameSync(local, makeParent(home));
    try {
      fs.symlinkSync(home, local, 'junction');
      tree.links.set(name, { home, target: home });
      return;
    } catch (error) {
      // The app has made the directory again between the two calls.
      if (codeOf(error) !== 'EEXIST') throw error;
    }
  }
  tree.dirs.add(name);
  for (const child of unknownIn(tree, name, new Map())) adopt(tree, homes, child, inUse);
}

function adoptSymbolicLink(tree: Tree, homes: Homes, name: string, home: string): void {
  const target = fs.readlinkSync(tree.at(name));
  // The link is rootswap's own, made by a supervisor that was killed before it could record it.
  if (target === home || target === path.join(homes.base, name))
    return void tree.links.set(name, { home: target, target });
  // A link into this generation must lead into whichever generation holds it.
  const inside = target.startsWith(tree.path + path.sep);
  const portable = inside ? path.relative(path.dirname(tree.at(name)), target) : target;
  const kept = path.join(homes.kept, name);
  if (statOf(kept)?.isSymbolicLink() === false) homes.setAside(kept, name, `The app made ${name} a link.`);
  replace(kept, (scratch) => fs.symlinkSync(portable, scratch));
  if (inside) replace(tree.at(name), (scratch) => fs.symlinkSync(portable, scratch));
  tree.links.set(name, { home: kept, target: portable });
}

function adoptFile(tree: Tree, homes: Homes, name: string, home: string, inUse: boolean): void {
  const local = tree.at(name);
  const owner = databaseOf(local);
  if (owner !== undefined) {
    // A process that opened the database before it was moved, and was then killed, leaves its journal here.
    const beside = tree.links
      .get(name.slice(0, owner.length - local.length))
      ?.home.concat(local.slice(owner.length));
    if (!inUse && beside !== undefined && !statOf(beside)) move(local, beside);
    return;
  }
  const database = isDatabase(local);
  const known = tree.links.get(name);
  const [mine, theirs] = [fs.lstatSync(local), statOf(home)];
  if (inodeOf(home) !== inodeOf(local)) {
    // Without `known`, two processes each created the file, and neither version stems from the other.
    const rivals = theirs && !known && !hasSameContent(local, home);
    const why = `Two processes each created ${name}, and the one written last is in use.`;
    const newer = theirs && theirs.mtimeMs > mine.mtimeMs && (!known?.inode || known.inode !== inodeOf(home));
    if (newer && (rivals || known)) {
      if (rivals) homes.setAside(local, name, why);
      else tree.links.set(name, { home, inode: inodeOf(local)! });
      return;
    }
    if (rivals) homes.setAside(home, name, why);
    if (database) linkJournals(local, makeParent(home), inUse);
    replace(home, (scratch) => fs.linkSync(local, scratch));
  }
  // Not the inode of `local`, which the app may have replaced again by now.
  tree.links.set(name, { home, inode: inodeOf(home)! });
  if (!database || !isIntact(local, tree.links.get(name)!)) return;
  replace(local, (scratch) => fs.symlinkSync(home, scratch));
  tree.links.set(name, { home, target: home });
  for (const suffix of ['-wal', '-shm']) ifThere(() => fs.unlinkSync(local + suffix));
}
