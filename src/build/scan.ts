import fs from 'node:fs';
import path from 'node:path';
import { messageOf, RootswapError } from '../model/errors.js';
import { compareNames } from '../model/names.js';
import type { Settings } from './options.js';
import { codeFile, selectionOf } from './selection.js';
import type { Volume } from './volume.js';

/** A file by its name in the folder and its real path, which differ when a symbolic link leads to it. */
export interface FolderFile {
  readonly name: string;
  readonly file: string;
}

/** What a folder holds. All paths are real: their links have been followed. */
export interface Listing {
  readonly volume: Volume;
  readonly root: string;
  /** The files that are modules whether or not anything imports them. */
  readonly taken: readonly FolderFile[];
  /** Links to code that has another name already. */
  readonly aliases: readonly FolderFile[];
  /** The name of every file that was seen, taken or not. */
  readonly files: ReadonlyMap<string, string>;
  /** Where the symbolic links themselves lie. */
  readonly links: ReadonlySet<string>;
  /** The name of every directory that was read, ending in `/`. The root's is empty. */
  readonly directories: ReadonlyMap<string, string>;
}

/** Told of each directory before anything in it is read, so that a watcher can miss no change. */
export type Observer = (directory: string) => void;

export function errnoOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

/** Undefined for a path that leads nowhere, for whatever reason. */
export function statOf(file: string): fs.Stats | undefined {
  try {
    return fs.statSync(file, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

export function realFolder(dir: string): string {
  let problem = 'is a file. Name the folder that holds it';
  try {
    const root = fs.realpathSync.native(dir);
    if (fs.statSync(root).isDirectory()) return root;
  } catch (error) {
    problem = errnoOf(error) === 'ENOENT' ? 'does not exist' : `cannot be opened: ${messageOf(error)}`;
  }
  throw new RootswapError('folder-missing', 'build', `The folder ${dir} ${problem}.`);
}

/** The path of `file` inside `directory`, written with `/`, or undefined if it lies elsewhere. */
export function inside(directory: string, file: string): string | undefined {
  const prefix = directory.endsWith(path.sep) ? directory : directory + path.sep;
  return file.startsWith(prefix) ? file.slice(prefix.length).replaceAll(path.sep, '/') : undefined;
}

/** The module name for a real path, or undefined for a file outside the folder. */
export function nameOf(listing: Listing, file: string): string | undefined {
  const seen = listing.files.get(file);
  if (seen !== undefined) return seen;
  for (let directory = file; directory !== (directory = path.dirname(directory));) {
    const prefix = listing.directories.get(directory);
    if (prefix !== undefined) return prefix + inside(directory, file);
  }
  return undefined;
}

export function tooManyModules({ dir, bundleModules }: Settings): RootswapError {
  return new RootswapError(
    'limit-exceeded',
    'build',
    `The folder ${dir} has more than ${bundleModules} modules. Narrow it with exclude or entries, or raise limits.bundleModules.`,
  );
}

export function entriesOf(directory: string): fs.Dirent[] {
  try {
    return fs.readdirSync(directory, { withFileTypes: true }).sort((a, b) => compareNames(a.name, b.name));
  } catch (error) {
    if (errnoOf(error) === 'ENOENT') return [];
    throw new RootswapError('build-failed', 'build', `${directory} cannot be read: ${messageOf(error)}`, {
      cause: error,
    });
  }
}

/** A broken link counts as a file, so that reading it explains what is wrong. */
export function follow(link: string): { target: string; stats?: fs.Stats } {
  try {
    const target = fs.realpathSync.native(link);
    return { target, stats: fs.statSync(target) };
  } catch {
    return { target: link };
  }
}

export function scanFolder(settings: Settings, volume: Volume, observe: Observer): Listing {
  const root = volume.realFolder(settings.dir);
  const selection = selectionOf(settings);
  const taken: FolderFile[] = [];
  const aliases: FolderFile[] = [];
  const files = new Map<string, string>();
  const directories = new Map<string, string>();
  const takenFiles = new Set<string>();
  const links: (FolderFile & { above: string[] })[] = [];

  function addFile(name: string, file: string): void {
    if (!selection.takes(name)) {
      if (!files.has(file)) files.set(file, name);
    } else if (!takenFiles.has(file)) {
      takenFiles.add(file);
      files.set(file, name);
      taken.push({ name, file });
    } else {
      (codeFile.test(name) ? aliases : taken).push({ name, file });
    }
    if (taken.length + aliases.length > settings.bundleModules) throw tooManyModules(settings);
  }

  function addDirectory(prefix: string, directory: string, parents: string[]): void {
    const above = [...parents, directory];
    observe(directory);
    if (!directories.has(directory)) directories.set(directory, prefix);
    for (const entry of volume.entries(directory)) {
      const name = prefix + entry.name;
      const file = path.join(directory, entry.name);
      if (entry.isFile()) addFile(name, file);
      else if (entry.isSymbolicLink()) links.push({ name, file, above });
      else if (entry.isDirectory() && selection.enters(name)) addDirectory(`${name}/`, file, above);
    }
  }

  addDirectory('', root, []);
  // Links come last, so that a file keeps its own name. The list grows as linked directories are read.
  for (const { name, file, above } of links) {
    const { target, stats } = follow(file);
    if (!stats || stats.isFile()) addFile(name, target);
    else if (stats.isDirectory() && selection.enters(name)) {
      const loops = above.some(
        (directory) => directory === target || inside(target, directory) !== undefined,
      );
      if (!loops) addDirectory(`${name}/`, target, above);
    }
  }
  return { volume, root, taken, aliases, files, links: new Set(links.map((link) => link.file)), directories };
}
