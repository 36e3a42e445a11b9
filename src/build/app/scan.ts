import path from 'node:path';
import type { IgnoreRules } from '../../model/app.js';
import { globTest, ignoredBy, neverBundled, type PathTest } from '../../model/app-paths.js';
import { RootswapError } from '../../model/errors.js';
import type { Settings } from '../options.js';
import { follow, type FolderFile, inside, type Listing, type Observer } from '../scan.js';
import type { Volume } from '../volume.js';
import { entryError, findEntry } from './entry.js';
import { gitignoreIn, includeReaches, rulesAround } from './gitignores.js';
import { ownDataTest } from './own-data.js';

export interface AppListing extends Listing {
  readonly entry: string;
  readonly rules: IgnoreRules;
  /** Whether a file would be bundled, or a directory read. */
  readonly wants: PathTest;
  readonly isOwnData: ReturnType<typeof ownDataTest>;
}

function tooManyFiles({ dir, bundleModules }: Settings): RootswapError {
  const message = `The app in ${dir} has more than ${bundleModules} files. Leave some out with .gitignore or exclude, or raise limits.bundleModules.`;
  return new RootswapError('limit-exceeded', 'build', message);
}

export function scanApp(settings: Settings, volume: Volume, observe: Observer): AppListing {
  const root = volume.realFolder(settings.dir);
  observe(root);
  let entry: string;
  try {
    entry = findEntry(volume, settings.app!, settings.dir, root);
  } finally {
    // A watcher must see a missing entry appear.
    const parts = settings.app!.split('/');
    parts.forEach((_, at) => observe(path.resolve(root, ...parts.slice(0, at))));
  }
  const { gitignores, holder } = rulesAround(volume, root, entry, observe);
  const include = [...settings.include, ...holder];
  const rules: IgnoreRules = { gitignores, include, exclude: [...settings.exclude], links: [] };
  const ignored = ignoredBy(rules);
  const [included, excluded] = [globTest(settings.include), globTest(settings.exclude)];
  const reached = includeReaches(include);
  const isOwnData = ownDataTest(volume, root);
  const wants: PathTest = (name, isDirectory) =>
    !ignored(name, isDirectory) ||
    (isDirectory && reached(name) && !neverBundled.test(name) && !excluded(name));

  const taken: FolderFile[] = [];
  const files = new Map<string, string>();
  const directories = new Map<string, string>();
  const links: (FolderFile & { above: string[] })[] = [];

  /** Whether a path that a link leads to may be bundled under `name`. */
  function mayFollow(name: string, target: string, isDirectory: boolean): boolean {
    if (neverBundled.test(path.relative(root, target).replaceAll(path.sep, '/'))) return false;
    const own = inside(root, target);
    return own === undefined || own === name || included(name) || wants(own, isDirectory);
  }

  function add(name: string, file: string, isDirectory: boolean, above: string[]): void {
    if (isOwnData(file, isDirectory)) return;
    if (isDirectory) return addDirectory(`${name}/`, file, [...above, file]);
    if (!files.has(file)) files.set(file, name);
    if (taken.push({ name, file }) > settings.bundleModules) throw tooManyFiles(settings);
  }

  function addDirectory(prefix: string, directory: string, above: string[]): void {
    observe(directory);
    if (!directories.has(directory)) directories.set(directory, prefix);
    const text = gitignoreIn(volume, directory);
    if (text !== undefined) gitignores.push({ directory: prefix, folder: '', text });
    for (const found of volume.entries(directory)) {
      const name = prefix + found.name;
      const file = path.join(directory, found.name);
      const isDirectory = found.isDirectory();
      if (found.isSymbolicLink()) links.push({ name, file, above });
      else if ((isDirectory || found.isFile()) && wants(name, isDirectory)) {
        if (directories.get(directory) === prefix || mayFollow(name, file, isDirectory))
          add(name, file, isDirectory, above);
      }
    }
  }

  addDirectory('', root, [root]);
  // Links come last, when every .gitignore is known. The list grows as linked directories are read.
  for (const { name, file, above } of links) {
    const { target, stats } = follow(file);
    const isDirectory = stats?.isDirectory() ?? false;
    // Emacs locks a file with a link that leads nowhere.
    if (!wants(name, isDirectory) || (!stats && path.basename(file).startsWith('.#'))) continue;
    const loops = above.some((directory) => directory === target || inside(target, directory) !== undefined);
    if ((isDirectory || stats?.isFile()) && !loops && mayFollow(name, target, isDirectory)) {
      observe(path.dirname(target));
      add(name, target, isDirectory, above);
    } else rules.links.push(name);
  }
  if (!taken.some(({ name }) => name === entry)) {
    const why = excluded(entry)
      ? 'exclude names it.'
      : ignored(entry, false)
        ? 'a .gitignore names it. Name it, and the files that it loads, with include (--include).'
        : 'it lies in a data directory, or its letter case differs on disk.';
    throw entryError(entry, `would not be bundled: ${why}`);
  }
  const linked = new Set(links.map(({ file }) => file));
  return {
    volume,
    root,
    taken,
    aliases: [],
    files,
    links: linked,
    directories,
    entry,
    rules,
    wants,
    isOwnData,
  };
}
