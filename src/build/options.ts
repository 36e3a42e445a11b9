import type { RootswapError } from '../model/errors.js';
import type { Limits } from '../model/limits.js';
import type { Bundle } from '../model/manifest.js';

export interface BuildOptions {
  /** Globs of the files to take, relative to the folder. Default: every source file but tests and dotfiles. */
  include?: readonly string[] | undefined;
  /** Globs of files to leave out, unless something imports them. Default: none. */
  exclude?: readonly string[] | undefined;
  /** Take only these modules and what they reach. Default: the whole folder. */
  entries?: readonly string[] | undefined;
  /** `moduleBytes` and `bundleModules` apply here. */
  limits?: Partial<Limits> | undefined;
}

export interface WatchOptions extends BuildOptions {
  /** How long the folder must be still after one file is saved. Default 4. */
  settleMs?: number | undefined;
  /** Also read the folder this often, for mounts that report no changes. Default: never. */
  pollMs?: number | undefined;
}

/** Where a watcher sends what it builds. */
export interface WatchSink {
  push(bundle: Bundle, buildMs: number): Promise<unknown>;
  failed(error: RootswapError): void;
}

export interface Watcher {
  close(): Promise<void>;
}
