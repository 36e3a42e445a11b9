// Asks git where a folder's code comes from. A push goes ahead whatever git says, and without git.
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import type { GitOrigin } from '../model/origin.js';
import { statOf } from './scan.js';

const timeoutMs = 5000;
/** Only the first lines of an answer are needed, so git is ended once it has written this much. */
const maxBuffer = 16 * 1024;
/** A git hook sets these for its own repository and working directory, which need not be the folder's. */
const hookVariables = /^GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|PREFIX|OBJECT_DIRECTORY)$/;

/** The directory in which git keeps the HEAD and the index of the work tree around `root`. */
export function gitDirOf(root: string): string | undefined {
  for (let directory = root; ; directory = path.dirname(directory)) {
    const git = path.join(directory, '.git');
    const stats = statOf(git);
    if (stats?.isDirectory()) return git;
    // In a submodule or a second work tree, `.git` is a file that names the directory.
    if (stats?.isFile()) return pathIn(git, /^gitdir: (.+)/);
    if (directory === path.dirname(directory)) return undefined;
  }
}

/** The path that a file of git's names, counted from `base`. */
function pathIn(file: string, pattern: RegExp, base = path.dirname(file)): string | undefined {
  try {
    const named = pattern.exec(fs.readFileSync(file, 'utf8'))?.[1];
    return named && path.resolve(base, named);
  } catch {
    return undefined;
  }
}

/** Differs once git has committed, checked out, reset or staged anything around `root`. It starts no process. */
export function gitStampOf(root: string): string {
  const own = gitDirOf(root);
  if (own === undefined) return '';
  const head = path.join(own, 'HEAD');
  const common = pathIn(path.join(own, 'commondir'), /(.+)/) ?? own;
  const branch = pathIn(head, /^ref: (.+)/, common) ?? head;
  const files = [head, branch, path.join(own, 'index'), path.join(own, 'reftable', 'tables.list')];
  return files
    .map(statOf)
    .map((stats) => `${stats?.ino} ${stats?.ctimeMs}`)
    .join();
}

function git(root: string, ...args: string[]): Promise<string> {
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !hookVariables.test(name)));
  // The index's lock would get in the way of the user's own git, and a monitor is a program that the repository names.
  const quietly = ['--no-optional-locks', '-c', 'core.fsmonitor=', '-C', root];
  return new Promise<string>((resolve) =>
    execFile(
      'git',
      [...quietly, ...args],
      { env, timeout: timeoutMs, maxBuffer, windowsHide: true },
      (error, out) => resolve(!error || error.code === 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER' ? out : ''),
    ),
  ).catch(() => '');
}

/** `root` is a real path. Never rejects. */
export async function readGit(root: string): Promise<GitOrigin> {
  if (gitDirOf(root) === undefined) return {};
  const [log, status] = await Promise.all([
    git(root, 'log', '-1', '--no-show-signature', '--encoding=UTF-8', '--format=%H%n%an', 'HEAD', '--'),
    git(root, 'status', '--porcelain=v2', '--branch', '--no-ahead-behind', '--untracked-files=normal'),
  ]);
  const [commit, author] = log.split('\n');
  const branch = /^# branch\.head (?!\(detached\)$)(.+)/m.exec(status)?.[1];
  return {
    commit: commit || undefined,
    branch: branch?.slice(0, 256),
    author: author?.slice(0, 256) || undefined,
    dirty: status ? /^[12u?] /m.test(status) : undefined,
  };
}
