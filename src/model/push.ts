import type { CanaryResult } from './canary.js';
import type { Digest } from './digest.js';
import type { Failure } from './errors.js';
import type { Origin } from './origin.js';

/** Module names, sorted. */
export interface Changes {
  added: string[];
  changed: string[];
  removed: string[];
}

/** Milliseconds spent in each phase that the push reached. */
export type Timings = Partial<
  Record<'build' | 'begin' | 'stage' | 'prepare' | 'trial' | 'hold' | 'commit' | 'swap', number>
> & {
  total: number;
};

/** A module that did not change, and was loaded afresh because another registers itself in it. */
export interface Reload {
  module: string;
  /** The module that registers itself. */
  by: string;
  /** Such as `price.js:3 calls set() on it while loading`. */
  reason: string;
}

export interface PushResult {
  key: string;
  registry: string;
  /** `unchanged`: this manifest was active already, and nothing was done. */
  outcome: 'committed' | 'unchanged';
  generation: number;
  previous: number | null;
  digest: Digest;
  changes: Changes;
  /** The targets that confirmed their swap. */
  targets: string[];
  /** Participants whose receipt is missing. The commit stands, and they catch up. */
  inDoubt: string[];
  /** Targets that took no part, were lost, or were left by a rollback. They catch up once they can. */
  behind: string[];
  /** Problems that did not stop the push, such as a hook that threw after the swap. */
  warnings: Failure[];
  /** Absent if there are none. At most 32 are listed. */
  reloaded?: Reload[];
  timings: Timings;
  /** For a rollback, the generation whose manifest was restored. */
  restores?: number;
  /** Where the code came from. For a rollback, that is the origin of what it restores. */
  origin?: Origin;
  canary?: CanaryResult;
}

/** One line of history. */
export interface PushRecord {
  key: string;
  kind: 'push' | 'rollback' | 'adopt';
  outcome: 'committed' | 'unchanged' | 'refused';
  /** Null for a push that was refused before it had a number. */
  generation: number | null;
  previous: number | null;
  /** Null for a folder that did not build. */
  digest: Digest | null;
  /** Who pushed: a token's name, `dev` for that command's watcher, or `embedder`. */
  by: string;
  /** Milliseconds since 1970. */
  at: number;
  barrier: boolean;
  changes: Changes;
  targets: string[];
  inDoubt: string[];
  /** Members that the commit left, or an unchanged push found, on earlier code. Absent if there are none. */
  behind?: string[];
  timings: Timings;
  restores?: number;
  /** Where the code came from. For a rollback, that is the origin of what it restores. */
  origin?: Origin;
  /** For a patch, the digest of its changes. */
  patch?: Digest;
  /** A rollback's own `message`. */
  reason?: string;
  /** As in the push's result. Absent if there are none. */
  warnings?: Failure[];
  failure?: Failure;
  canary?: CanaryResult;
}
