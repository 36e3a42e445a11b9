import path from 'node:path';
import picomatch from 'picomatch';
import type { IgnoreRules } from '../../model/app.js';
import { gitIgnoredBy, globTest, type PathTest } from '../../model/app-paths.js';
import { decodeLossy } from '../../model/text.js';
import { inside, type Observer } from '../scan.js';
import type { Volume } from '../volume.js';

type Gitignores = IgnoreRules['gitignores'];

/** A name that only a pattern for everything matches. */
const anyName = '\u{1}';

export function gitignoreIn(volume: Volume, directory: string): string | undefined {
  const file = path.join(directory, '.gitignore');
  return volume.stat(file)?.isFile() ? decodeLossy(volume.read(file)) : undefined;
}

/** The files above the folder, as far as the top of its repository. With no repository there are none. */
function above(volume: Volume, root: string, observe: Observer): Gitignores {
  const parents: string[] = [];
  for (let directory = root; !volume.stat(path.join(directory, '.git'));) {
    if (directory === (directory = path.dirname(directory))) return [];
    parents.unshift(directory);
  }
  return parents.flatMap((parent) => {
    observe(parent);
    const text = gitignoreIn(volume, parent);
    return text === undefined ? [] : { directory: '', folder: `${inside(parent, root)}/`, text };
  });
}

const parentsOf = (name: string): string[] =>
  [...name.matchAll(/\//g)].map(({ index }) => name.slice(0, index));

/** The topmost directory above a file that is ignored whole, whether as `dist/` or as `dist/*`. */
export function ignoredHolder(name: string, ignored: PathTest): string | undefined {
  return parentsOf(name).find((parent) => ignored(`${parent}/${anyName}`, false));
}

/** The .gitignore files above the folder, and the glob of the ignored directory that holds the entry, if any. */
export function rulesAround(
  volume: Volume,
  root: string,
  entry: string,
  observe: Observer,
): { gitignores: Gitignores; holder: string[] } {
  let gitignores = above(volume, root, observe);
  // A repository that ignores all of the folder says nothing about which of its files matter.
  if ([entry, anyName].every((name) => gitIgnoredBy(gitignores)(name, false))) gitignores = [];
  const onTheWay = ['', ...parentsOf(entry).map((name) => `${name}/`)].flatMap((directory) => {
    const text = gitignoreIn(volume, path.join(root, directory));
    return text === undefined ? [] : { directory, folder: '', text };
  });
  const ignored = gitIgnoredBy([...gitignores, ...onTheWay]);
  if (!ignored(entry, false)) return { gitignores, holder: [] };
  const holder = ignoredHolder(entry, ignored);
  return { gitignores, holder: holder === undefined ? [] : [holder.replace(/[^\w/]/g, '\\$&')] };
}

/** Whether `include` could name something inside a directory. */
export function includeReaches(include: readonly string[]): (directory: string) => boolean {
  const leads = include.flatMap((glob) => {
    const parts = picomatch.scan(glob, { parts: true }).parts ?? [];
    // Braces may hide slashes, and then any directory could be on the way.
    if (parts.some((part) => part.includes('/'))) return '**';
    return parts.map((_, at) => parts.slice(0, at + 1).join('/')).filter(Boolean);
  });
  const onTheWay = picomatch(leads, { dot: true });
  const included = globTest(include);
  return (directory) => onTheWay(directory) || included(directory);
}
