// Which paths of an app's folder are no part of its bundle. The build and the target must agree on it.
import ignore, { type Ignore } from 'ignore';
import picomatch from 'picomatch';
import type { IgnoreRules } from './app.js';

/** Where a supervisor keeps its files in an app's folder. No dot begins it, since Express serves no file under one. */
export const appWorkDir = 'rootswap-files';

/** Viewers and agents can read a bundle. Some disks ignore letter case, so this does too. */
export const neverBundled =
  /(^|\/)(\.git|node_modules|rootswap-files|\.rootswap|\.rootswap-app\.json|\.rootswap-imports\.cjs|\.npmrc|\.env[^/]*)(\/|$)/i;

export type PathTest = (name: string, isDirectory: boolean) => boolean;

/** A glob that names a directory stands for all that is in it. */
export function globTest(globs: readonly string[]): (name: string) => boolean {
  if (globs.length === 0) return () => false;
  const match = picomatch([...globs, ...globs.map((glob) => `${glob}/**`)], { dot: true });
  return (name) => match(name);
}

const parsed = new WeakMap<object, Ignore[]>();

/** Judges a path by itself, not by its parents, which another .gitignore may have taken back. */
function verdict(file: IgnoreRules['gitignores'][number], path: string): ReturnType<Ignore['test']> {
  const depth = path.replace(/\/$/, '').split('/').length - 1;
  const byDepth = parsed.get(file) ?? [];
  parsed.set(file, byDepth);
  byDepth[depth] ??= ignore({ ignorecase: false, allowRelativePaths: true })
    .add(file.text)
    .add(Array.from({ length: depth }, (_, at) => `!/${'*/'.repeat(at + 1)}`));
  return byDepth[depth].test(path);
}

/** Whether git would ignore a path. `gitignores` may grow, so long as a directory's file precedes its contents. */
export function gitIgnoredBy(gitignores: IgnoreRules['gitignores']): PathTest {
  const directories = new Map<string, boolean>();
  return function test(name, isDirectory): boolean {
    if (isDirectory && directories.has(name)) return directories.get(name)!;
    const slash = name.lastIndexOf('/');
    let ignored = slash > 0 && test(name.slice(0, slash), true);
    for (const file of ignored ? [] : gitignores) {
      if (!name.startsWith(file.directory)) continue;
      const says = verdict(file, file.folder + name.slice(file.directory.length) + (isDirectory ? '/' : ''));
      if (says.ignored || says.unignored) ignored = says.ignored;
    }
    if (isDirectory) directories.set(name, ignored);
    return ignored;
  };
}

/** Whether a path, written with `/`, is left out. An ignored directory may hold files that `include` names. */
export function ignoredBy({ gitignores, include, exclude, links }: IgnoreRules): PathTest {
  const [gitIgnored, included, excluded] = [gitIgnoredBy(gitignores), globTest(include), globTest(exclude)];
  return (name, isDirectory) =>
    neverBundled.test(name) ||
    excluded(name) ||
    links.includes(name) ||
    (gitIgnored(name, isDirectory) && !included(name));
}
