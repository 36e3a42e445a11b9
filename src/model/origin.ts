// Where a generation's code came from. It is kept beside the manifest, so none of it changes the digest.
import type { Failure } from './errors.js';
import type { Versions } from './packages.js';

export const maxPushMessageLength = 2000;

/** What git says of the work tree that holds the folder. Every field is absent without git or a repository. */
export interface GitOrigin {
  /** Absent before the first commit. */
  commit?: string | undefined;
  /** Absent when HEAD is detached. */
  branch?: string | undefined;
  /** The name of the commit's author. */
  author?: string | undefined;
  /** The work tree had changes or untracked files. Absent if git did not say in time. */
  dirty?: boolean | undefined;
}

/** A package that `node_modules` only links to, as it does to a workspace's. */
export interface LinkedPackage {
  /** From the folder. */
  path: string;
  /** Changes when its code does. */
  digest: string;
}

export interface Origin extends GitOrigin {
  /** The push's `message`. */
  message?: string | undefined;
  /** The version of each package that the folder imports, where it was built. */
  packages?: Versions | undefined;
  linked?: Record<string, LinkedPackage> | undefined;
}

/** Joins the parts. Undefined when they say nothing. */
export function originOf(...parts: (Origin | undefined)[]): Origin | undefined {
  const known = parts
    .flatMap((part) => Object.entries(part ?? {}))
    .filter(([, value]) => value !== undefined);
  return known.length > 0 ? Object.fromEntries(known) : undefined;
}

/** Such as `3f2a1bc on main, dirty`. Empty without git. */
function revisionOf({ commit, branch, dirty }: GitOrigin = {}): string {
  const place = [commit?.slice(0, 7), branch].filter(Boolean).join(' on ');
  return place && dirty ? `${place}, dirty` : place;
}

/** A message's first line, cut to fit a row. */
export function headlineOf(message = ''): string {
  const whole = message.trim();
  const line = [...whole.split(/[\r\n]/, 1)[0]!].slice(0, 60).join('');
  return line === whole ? line : `${line}…`;
}

/** One line, such as `3f2a1bc on main, dirty, by Ada: Round down`. Empty when nothing is known. */
export function describeOrigin(origin: Origin = {}): string {
  const where = [revisionOf(origin), origin.author && `by ${origin.author}`].filter(Boolean).join(', ');
  return [where, headlineOf(origin.message)].filter(Boolean).join(': ');
}

/** Why an edit to a linked package does not reach the targets, and what would make it. */
export function notPushed(name: string, path: string, edited: boolean): Failure {
  const subject = edited ? `${name} was edited, but the edit is not pushed` : `No edit to ${name} is pushed`;
  const message =
    `${subject}: it is a package linked from ${path}, and each target loads its own copy of a package, once. ` +
    `To include it, push a folder that holds it too, and import it by a relative path or map its name in tsconfig's "paths". ` +
    'Or update it on the targets and restart them.';
  return { code: 'package-mismatch', phase: 'build', message };
}

/** Of the linked packages that were edited since `before`. For a push that changes nothing, of all: any may be the reason. */
export function linkedWarnings(
  before: Origin | undefined,
  now: Origin | undefined,
  unchanged: boolean,
): Failure[] {
  return Object.entries(now?.linked ?? {}).flatMap(([name, { path, digest }]) => {
    const edited = (before?.linked?.[name]?.digest ?? digest) !== digest;
    return edited || unchanged ? notPushed(name, path, edited) : [];
  });
}
