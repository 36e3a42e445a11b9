import fs from 'node:fs';
import path from 'node:path';
import { digestOf, erase, filesUnder, isWithin, makeParent, replace, statOf } from './disk.js';
import { hasSameContent, type Homes } from './homes.js';
import { inodeOf } from './links.js';
import { hasPendingWrites, isDatabase, journalSuffixes, linkJournals } from './sqlite.js';
import { type BundleFile, contentDigest, type Tree } from './tree.js';

/** Something that the app did and that a bundle would undo. Deleting `file` gives it up. */
export interface Conflict {
  name: string;
  did: 'changed' | 'deleted' | 'created';
  file: string;
}

const kinds = ['changed', 'deleted'] as const;
const savedAt = (homes: Homes, kind: string, name = ''): string => path.join(homes.root, kind, name);

/** Saves what the app did to files of the bundle, where it outlasts `tree`. Returns the names new to this. */
export function saveChanges(tree: Tree, homes: Homes, inUse: boolean): string[] {
  if (!statOf(tree.path)) return [];
  const changed = new Set(tree.changed());
  for (const name of tree.saved) {
    if (changed.has(name)) continue;
    for (const kind of kinds) erase(savedAt(homes, kind, name));
    tree.saved.delete(name);
  }
  const fresh: string[] = [];
  for (const name of changed) {
    const [local, copy, mark] = [
      tree.at(name),
      savedAt(homes, 'changed', name),
      savedAt(homes, 'deleted', name),
    ];
    const stat = statOf(local);
    if (!tree.served) {
      if (stat) homes.setAside(local, name, `A candidate that was not used changed ${name}.`);
      continue;
    }
    const known = tree.saved.has(name);
    // The user has given the change up.
    if (known && !statOf(copy) && !statOf(mark)) continue;
    const rival = !known && statOf(copy) && !hasSameContent(local, copy);
    if (rival) homes.setAside(copy, name, `Two generations each changed ${name}.`);
    if (!stat) fs.writeFileSync(makeParent(mark), '');
    else if (stat.isDirectory())
      fs.cpSync(local, (erase(copy), copy), { recursive: true, verbatimSymlinks: true });
    else if (inodeOf(local) !== inodeOf(copy)) replace(copy, (scratch) => fs.linkSync(local, scratch));
    if (stat?.isFile() && isDatabase(local)) linkJournals(local, copy, inUse);
    erase(stat ? mark : copy);
    tree.saved.add(name);
    if (!known) fresh.push(name);
  }
  return fresh;
}

export function savedChanges(homes: Homes): Conflict[] {
  return kinds.flatMap((did) =>
    filesUnder(savedAt(homes, did))
      .map((name) => ({ name, did, file: savedAt(homes, did, name) }))
      .filter(({ file }) => !journalSuffixes.some((suffix) => file.endsWith(suffix))),
  );
}

/** Whether the bundle already has what the app made of the file. */
export function agrees({ name, did, file }: Conflict, files: ReadonlyMap<string, BundleFile>): boolean {
  const pushed = files.get(name);
  return did === 'deleted'
    ? !pushed
    : pushed !== undefined && contentDigest(pushed) === digestOf(file) && !hasPendingWrites(file);
}

/** Repeats a saved change in a new directory. */
export function reapply(tree: Tree, { name, did, file }: Conflict): void {
  erase(tree.at(name));
  if (did !== 'deleted') fs.linkSync(file, makeParent(tree.at(name)));
  if (did !== 'deleted' && isDatabase(file)) linkJournals(file, tree.at(name), false);
  // A file that the bundle lacks is recorded with a digest that nothing has, so that it counts as changed.
  if (!tree.files.has(name)) tree.files.set(name, { digest: '', size: -1, mtimeMs: 0, executable: false });
  tree.saved.add(name);
}

/**
 * Makes base hold each shared path: what the app made of it before it was shared, or else what base has, or else
 * the bundle's. A file of the bundle is copied only once, so that one the app deletes stays deleted.
 */
export function share(homes: Homes, files: readonly BundleFile[], starting: boolean): void {
  const why = (name: string): string =>
    `${name} is now shared, and the app's version has replaced the one in base.`;
  const seeded = new Set(homes.list('seeded'));
  const unseeded = files.filter(({ name }) => !seeded.has(name));
  const changes = starting ? savedChanges(homes) : [];
  for (const { name, did, file } of changes) {
    if (!isWithin(name, homes.shared)) continue;
    const home = path.join(homes.base, name);
    if (did === 'changed') homes.merge(file, home, name, why(name));
    else if (statOf(home)) homes.setAside(home, name, `${name} is now shared, and the app had deleted it.`);
    erase(file);
  }
  for (const name of starting ? homes.shared : []) {
    const [kept, home] = [path.join(homes.kept, name), path.join(homes.base, name)];
    if (!statOf(kept)) continue;
    homes.merge(kept, home, name, why(name));
  }
  for (const { name, bytes, executable } of unseeded) {
    const home = path.join(homes.base, name);
    if (statOf(home) || changes.some((change) => change.name === name)) continue;
    fs.writeFileSync(makeParent(home), bytes, { mode: executable ? 0o777 : 0o666 });
  }
  homes.add(
    'seeded',
    unseeded.map(({ name }) => name),
  );
}

export function describeConflicts(conflicts: readonly Conflict[]): string {
  const { name, did, file } = conflicts[0]!;
  const others = conflicts.slice(1, 6).map((conflict) => conflict.name);
  const more = conflicts.length > 6 ? ` and ${conflicts.length - 6} more` : '';
  const argument = /^[\w./@-]+$/.test(name) ? name : `'${name.replaceAll("'", `'\\''`)}'`;
  return (
    `The app has ${did} ${name}, and the pushed files would undo that. ` +
    `To keep the app's version, start rootswap again with --shared ${argument}. To give it up, delete ${file}.` +
    (others.length > 0 ? ` The same goes for ${others.join(', ')}${more}.` : '')
  );
}
