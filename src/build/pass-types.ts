// What one pass over a folder takes and gives, whether it builds modules or a whole app.
import type { Artifact, ModuleEntry } from '../model/artifact.js';
import type { Failure } from '../model/errors.js';
import type { Bundle } from '../model/manifest.js';
import type { FolderFile, Listing, Observer } from './scan.js';
import type { Use } from './source.js';
import type { ModuleRequest, Resolution } from './transform/index.js';
import type { Route } from './typescript/route.js';
import type { Volume } from './volume.js';

export interface Wanted extends FolderFile {
  readonly use: Use;
}

export interface BuiltModule extends Wanted, Route {
  /** The digest of its source, and all else that the transform was given. */
  readonly key: string;
  /** Of its source, in bytes. */
  readonly size: number;
  /** The module has a top-level `await`. */
  readonly async: boolean;
  readonly requests: readonly ModuleRequest[];
  readonly resolutions: readonly Resolution[];
  /** The files in the folder that it imports. */
  readonly reaches: readonly Wanted[];
  readonly entry: ModuleEntry;
  readonly artifact: Artifact;
}

/** What spares a module its transform, while its key and its resolutions stay the same. */
export type Reusable = Omit<BuiltModule, keyof Wanted | 'size' | 'reaches'>;

/** One reading of a folder. Each builds on the last, and none is changed once made. */
export type Pass = {
  readonly listing: Listing | undefined;
  /** The configuration files that were read, and the files besides modules whose types were. */
  readonly configs: ReadonlySet<string>;
  /** The files whose contents the result depends on, and those of which only their existence counts. */
  readonly consulted: ReadonlyMap<string, 'read' | 'found'>;
  /** The modules that were kept from becoming CommonJS, for what they import. */
  readonly waiting: ReadonlySet<string>;
  /** What was built, also when the pass failed. */
  readonly modules: ReadonlyMap<string, BuiltModule>;
  /** The modules of the last pass that succeeded: one that failed cannot tell which are no longer needed. */
  readonly proven: ReadonlyMap<string, BuiltModule>;
} & (
  | { readonly bundle: Bundle; readonly failure?: never }
  | { readonly bundle?: never; readonly failure: Failure }
);

export interface PassOptions {
  /** Default: the disk. */
  volume?: Volume | undefined;
  previous?: Pass | undefined;
  /** A watcher's word that, since `previous`, only the contents of these files have changed. */
  saved?: ReadonlySet<string> | undefined;
  /** What an earlier process built, by name. */
  stored?: ReadonlyMap<string, Reusable> | undefined;
  observe?: Observer | undefined;
}
