import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { maxDelayMs } from '../model/clock.js';
import { RootswapError } from '../model/errors.js';
import { isFiles, isPatch } from '../model/files.js';
import { defaultLimits, type Limits } from '../model/limits.js';
import type { Bundle } from '../model/manifest.js';

export interface BuildOptions {
  /** The entry of a whole app, such as `bin/www`: bundle its files for the process engine. Default: none. */
  app?: string | undefined;
  /** Globs, relative to the folder, of files to take besides its source files. Default: none. */
  include?: readonly string[] | undefined;
  /** Globs of files to leave out, unless something imports them. They win over `include`. Default: none. */
  exclude?: readonly string[] | undefined;
  /** Take these modules and what they reach, instead of every source file. Default: the whole folder. */
  entries?: readonly string[] | undefined;
  /** `moduleBytes` (default 32 MiB) and `bundleModules` (default 20,000) apply here. */
  limits?: Partial<Limits> | undefined;
}

export interface WatchOptions extends BuildOptions {
  /** How long the folder must be still before a save is pushed. Bursts wait longer by themselves. Default 4. */
  settleMs?: number | undefined;
  /** Also read the folder this often, for mounts that report no changes. Default: never. */
  pollMs?: number | undefined;
}

/** Where a watcher sends what it builds. */
export interface WatchSink {
  /** Called in the order of the saves, also while earlier calls have not settled. */
  push(bundle: Bundle, buildMs: number): Promise<unknown>;
  /** The folder as it now stands cannot be pushed. */
  failed(error: RootswapError): void;
  /** Changes to a file are being held back. Pushes go on. */
  warn?(warning: RootswapError): void;
}

export interface Watcher {
  /** Stops watching. Pushes that have begun go on. */
  close(): Promise<void>;
}

/** A folder and its options, checked and with defaults filled in. */
export interface Settings {
  /** Absolute, with its links not yet followed: a link may be pointed elsewhere between builds. */
  dir: string;
  app: string | undefined;
  include: readonly string[];
  exclude: readonly string[];
  entries: readonly string[];
  moduleBytes: number;
  bundleModules: number;
}

function invalid(message: string): RootswapError {
  return new RootswapError('invalid-option', 'build', message);
}

function checkList(option: string, value: unknown): string[] {
  if (value === undefined) return [];
  if (!Array.isArray(value) || !value.every((item) => typeof item === 'string' && item !== '')) {
    throw invalid(`${option} must be a list of paths or globs, none of them empty.`);
  }
  return value.map((item: string) => item.replace(/^\.\/(?=.)|(?<=.)\/$/g, ''));
}

function checkGlobs(option: string, value: unknown): string[] {
  const globs = checkList(option, value);
  const stray = globs.find((glob) => /^(!|\/|\.\.(\/|$))/.test(glob));
  if (stray === undefined) return globs;
  throw invalid(`${option} takes globs inside the folder, not starting with "!", "/" or "..": ${stray}`);
}

function checkLimit(limits: BuildOptions['limits'], name: 'moduleBytes' | 'bundleModules'): number {
  const value = limits?.[name] ?? defaultLimits[name];
  if (typeof value === 'number' && value >= 1) return value;
  throw invalid(`limits.${name} must be a number, 1 or more.`);
}

export function checkDelay(option: string, value: unknown, least: number): number | undefined {
  if (value === undefined || (typeof value === 'number' && value >= least && value <= maxDelayMs))
    return value;
  throw invalid(`${option} must be a number of milliseconds, from ${least} to ${maxDelayMs}.`);
}

function checkFolder(dir: unknown): string {
  if (dir instanceof URL || (typeof dir === 'string' && dir.startsWith('file://'))) {
    try {
      return path.resolve(fileURLToPath(dir));
    } catch {
      throw invalid(`A folder's URL must be a file: URL on this machine, not ${String(dir)}.`);
    }
  }
  if (typeof dir === 'string' && dir !== '') return path.resolve(dir);
  if (isFiles(dir) || isPatch(dir))
    throw invalid('Only a folder can be watched. Push code from memory whenever it changes.');
  throw invalid('The folder must be a path or a file: URL.');
}

function checkApp({ app, entries }: BuildOptions): string | undefined {
  if (app === undefined) return undefined;
  if (typeof app !== 'string' || app === '' || app.includes('\0'))
    throw invalid("app (--app) must be the path of the app's entry file, such as bin/www.");
  if (entries?.length)
    throw invalid('app (--app) takes the whole folder, so entries (--entry) does not apply.');
  return app;
}

export const checkSettings = (dir: string | URL, options: BuildOptions): Settings =>
  settingsOf(checkFolder(dir), options);

/** Messages then speak of "the folder in memory". */
export const checkMemorySettings = (options: BuildOptions): Settings => settingsOf('in memory', options);

function settingsOf(dir: string, options: BuildOptions): Settings {
  return {
    dir,
    app: checkApp(options),
    include: checkGlobs('include', options.include),
    exclude: checkGlobs('exclude', options.exclude),
    entries: checkList('entries', options.entries),
    moduleBytes: checkLimit(options.limits, 'moduleBytes'),
    bundleModules: checkLimit(options.limits, 'bundleModules'),
  };
}
