// Nothing tells a watcher that a writer has finished. These are the signs that one has not.
import path from 'node:path';
import { openArtifact } from '../../model/artifact.js';
import { RootswapError } from '../../model/errors.js';
import { gitDirOf } from '../git.js';
import type { BuiltModule } from '../pass-types.js';

type Modules = ReadonlyMap<string, BuiltModule>;

/** Buffered writers flush whole blocks. */
const blockBytes = 4096;
const newline = 0x0a;

export interface Doubts {
  /** How many modules came, went or changed. */
  changed: number;
  /** A module has gone, or looks as if its end were missing. */
  cutShort: boolean;
  /** A module that had contents has none. */
  emptied: RootswapError | undefined;
}

function looksCutShort(old: BuiltModule, now: BuiltModule): boolean {
  if (now.size % blockBytes === 0) return true;
  if (now.size >= old.size) return false;
  const before = openArtifact(old.artifact).source;
  const after = openArtifact(now.artifact).source;
  const exports = new Set(now.entry.exports);
  return (
    now.size < old.size / 2 ||
    after.equals(before.subarray(0, after.length)) ||
    (before.at(-1) === newline && after.at(-1) !== newline) ||
    old.entry.exports.some((name) => !exports.has(name))
  );
}

/** The modules that came, went or changed. */
export function differences(before: Modules, after: Modules): BuiltModule[] {
  const found: BuiltModule[] = [];
  for (const now of after.values()) if (before.get(now.name)?.entry !== now.entry) found.push(now);
  for (const old of before.values()) if (!after.has(old.name)) found.push(old);
  return found;
}

export function doubtsAbout(pushed: Modules, modules: Modules): Doubts {
  const doubts: Doubts = { changed: 0, cutShort: false, emptied: undefined };
  let kept = 0;
  for (const now of modules.values()) {
    const old = pushed.get(now.name);
    if (old) kept++;
    if (old?.entry === now.entry) continue;
    doubts.changed++;
    doubts.cutShort ||= old ? looksCutShort(old, now) : now.size === 0;
    if (old && old.size > 0 && now.size === 0) {
      const message = `${now.name} has become empty, as a file does while it is being saved, so nothing was pushed. If it is meant to be empty, put a line break in it.`;
      doubts.emptied ??= new RootswapError('folder-changed', 'build', message, { module: now.name });
    }
  }
  doubts.changed += pushed.size - kept;
  doubts.cutShort ||= kept < pushed.size;
  return doubts;
}

/** The file that git holds for as long as it is rewriting the work tree around `root`. */
export function gitLockOf(root: string): string | undefined {
  const directory = gitDirOf(root);
  return directory && path.join(directory, 'index.lock');
}
