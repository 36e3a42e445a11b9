// Code that is given as values rather than as a folder.
import { sha256 } from './digest.js';
import { clip, RootswapError } from './errors.js';
import { compareNames, isModuleName } from './names.js';
import { invalidOption } from './options.js';

type ByPath<Value> = Readonly<Record<string, Value>> | ReadonlyMap<string, Value>;

/** A whole folder, as each file's text or bytes by its path. */
export interface FilesSource {
  files: ByPath<string | Uint8Array>;
}

/** Changes to the files of the active generation. `null` removes one. */
export interface PatchSource {
  patch: ByPath<string | Uint8Array | null>;
}

export type Files = ReadonlyMap<string, Buffer>;
export type Patch = ReadonlyMap<string, Buffer | null>;

const has = (source: unknown, key: string): boolean =>
  typeof source === 'object' && !!source && key in source;

export const isFiles = (source: unknown): source is FilesSource => has(source, 'files');
export const isPatch = (source: unknown): source is PatchSource => has(source, 'patch');

const loneSurrogate = /\p{Cs}/u;
const quoted = (name: unknown): string => clip(String(JSON.stringify(name)), 200);
const kindOf = (value: unknown): string =>
  value === null || value === undefined
    ? String(value)
    : `a value of type ${typeof value === 'object' ? (value.constructor?.name ?? 'object') : typeof value}`;

function pairsIn(source: object, field: 'files' | 'patch'): [unknown, unknown][] {
  const { [field]: given, ...rest } = source as Record<string, unknown>;
  const [stray] = Object.keys(rest);
  if (stray !== undefined) {
    const message = `A source has either files or patch, and nothing else, such as ${quoted(stray)}. Options are the next argument.`;
    throw invalidOption(message, 'build');
  }
  const tag = Object.prototype.toString.call(given);
  if (tag === '[object Map]') return [...(given as Map<unknown, unknown>)];
  if (tag === '[object Object]') return Object.entries(given as object);
  throw invalidOption(
    `${field} must be an object or a Map of contents by path, not ${kindOf(given)}.`,
    'build',
  );
}

function checkPath(name: unknown): string {
  if (typeof name === 'string' && isModuleName(name) && !loneSurrogate.test(name)) return name;
  const message =
    `${quoted(name)} cannot name a file. Give its path inside the folder, such as "lib/a.ts": with no "/" at either end, ` +
    'no ".", ".." or empty part, no backslash, control character or drive letter, in at most 1,024 characters.';
  throw new RootswapError('invalid-name', 'build', message);
}

function checkContents(name: string, value: unknown, allowed: string): Buffer {
  if (value instanceof Uint8Array) return Buffer.from(value);
  if (typeof value !== 'string')
    throw invalidOption(`The contents of ${name} must be ${allowed}, not ${kindOf(value)}.`, 'build');
  if (loneSurrogate.test(value))
    throw invalidOption(
      `The text of ${name} has half of a surrogate pair, which UTF-8 cannot hold.`,
      'build',
    );
  return Buffer.from(value);
}

/** A checked copy, which the caller's later changes do not reach. */
export function checkFiles(source: FilesSource): Files {
  const files = new Map<string, Buffer>();
  for (const [path, value] of pairsIn(source, 'files')) {
    const name = checkPath(path);
    files.set(name, checkContents(name, value, 'a string or a Uint8Array'));
  }
  return files;
}

/** As `checkFiles`. */
export function checkPatch(source: PatchSource): Patch {
  const patch = new Map<string, Buffer | null>();
  for (const [path, value] of pairsIn(source, 'patch')) {
    const name = checkPath(path);
    const allowed = 'a string, a Uint8Array, or null to remove the file';
    patch.set(name, value === null ? null : checkContents(name, value, allowed));
  }
  return patch;
}

/** Tells a repeated patch from another one with the same key. */
export function digestOfPatch(patch: Patch): string {
  const changes = [...patch].sort(([a], [b]) => compareNames(a, b));
  return sha256(JSON.stringify(changes.map(([name, bytes]) => [name, bytes && sha256(bytes)])));
}

/** A patch is built as the generation that it changes was. */
export function checkPatchOptions(options: object): void {
  const given = ['app', 'include', 'exclude', 'entries'].find(
    (name) => Reflect.get(options, name) !== undefined,
  );
  if (given === undefined) return;
  const message = `A patch is built with the options of the active generation, so it takes no ${given}. Push all the files to change that.`;
  throw invalidOption(message, 'build');
}
