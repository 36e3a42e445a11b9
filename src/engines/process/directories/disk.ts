import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { type Digest, sha256 } from '../../../model/digest.js';

export const codeOf = (error: unknown): string => (error as NodeJS.ErrnoException).code ?? '';

export const uniqueName = (): string => randomBytes(4).toString('hex');

/** A running app can remove a path, or put a file in place of its parent, at any moment. */
export function ifThere<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch (error) {
    if (codeOf(error) === 'ENOENT' || codeOf(error) === 'ENOTDIR') return undefined;
    throw error;
  }
}

export const statOf = (file: string): fs.Stats | undefined =>
  ifThere(() => fs.lstatSync(file, { throwIfNoEntry: false }));

export const entriesOf = (dir: string): fs.Dirent[] =>
  ifThere(() => fs.readdirSync(dir, { withFileTypes: true })) ?? [];

/** Undefined unless `file` is a regular file. */
export const digestOf = (file: string): Digest | undefined =>
  statOf(file)?.isFile() ? ifThere(() => sha256(fs.readFileSync(file))) : undefined;

export const childOf = (dir: string, name: string): string => (dir === '' ? name : `${dir}/${name}`);

/** `a` and `a/b` for `a/b/c`. */
export function* parentsOf(name: string): Generator<string> {
  for (let at = name.indexOf('/'); at !== -1; at = name.indexOf('/', at + 1)) yield name.slice(0, at);
}

export const isWithin = (name: string, roots: { has(name: string): boolean }): boolean =>
  roots.has(name) || [...parentsOf(name)].some((parent) => roots.has(parent));

/** The names of everything under `root` that is not a directory. */
export function filesUnder(root: string, dir = ''): string[] {
  return entriesOf(path.join(root, dir)).flatMap((entry) =>
    entry.isDirectory() ? filesUnder(root, childOf(dir, entry.name)) : [childOf(dir, entry.name)],
  );
}

export function makeParent(file: string): string {
  fs.mkdirSync(path.dirname(file), { recursive: true });
  return file;
}

/** Follows no link. */
export const erase = (file: string): void => ifThere(() => fs.rmSync(file, { recursive: true, force: true }));

export const eraseSlowly = (file: string): Promise<void> =>
  fs.promises.rm(file, { recursive: true, force: true, maxRetries: 3 });

/** A rename, so that open files stay open, unless the two are on different file systems. */
export function move(from: string, to: string): void {
  try {
    fs.renameSync(from, makeParent(to));
  } catch (error) {
    if (codeOf(error) !== 'EXDEV') throw error;
    fs.cpSync(from, to, { recursive: true, verbatimSymlinks: true, preserveTimestamps: true });
    erase(from);
  }
}

export const scratchPrefix = '.rootswap-link-';

/** Puts what `make` creates at `file`, with no moment at which a reader finds nothing there. */
export function replace(file: string, make: (scratch: string) => void): void {
  const scratch = path.join(path.dirname(makeParent(file)), scratchPrefix + uniqueName());
  try {
    make(scratch);
    fs.renameSync(scratch, file);
  } finally {
    fs.rmSync(scratch, { force: true });
  }
}

export const writeJson = (file: string, value: unknown): void =>
  replace(file, (scratch) => fs.writeFileSync(scratch, JSON.stringify(value)));

export const readJson = <T>(file: string): T | undefined =>
  ifThere(() => JSON.parse(fs.readFileSync(file, 'utf8')) as T);
