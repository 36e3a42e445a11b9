// model/ holds the values and errors that every other folder shares. It imports no other folder.
//
// The plain data that a registry takes and gives, the same in process and through the remote client.
import type { CanaryOptions, CanaryStatus } from './canary.js';
import type { Digest } from './digest.js';
import type { Failure } from './errors.js';
import type { OrderSummary } from './order.js';
import type { Origin } from './origin.js';
import type { Changes, PushRecord, PushResult } from './push.js';

export type Role = 'agent' | 'operator' | 'viewer';

export interface TokenOptions {
  role: Role;
  /** Shown in history as who pushed. Default: the role and the token's id. */
  name?: string | undefined;
  /** Default: every registry. */
  registries?: readonly string[] | undefined;
  /** Default: it does not expire. */
  expiresInMs?: number | undefined;
}

/** All that is kept of a token. None of it lets anyone in. */
export interface TokenInfo {
  id: string;
  name: string;
  role: Role;
  registries: string[] | null;
  createdAt: number;
  expiresAt: number | null;
}

export interface PushOptions {
  /** Targets that must take part. The push waits for them. Default 1; for a rollback 0. */
  minTargets?: number | undefined;
  /** Participants that may be lost before the commit, never the first. Default 0; for a rollback, any. */
  tolerate?: number | undefined;
  /** No operation on the old generation overlaps one on the new, on any target. Default false. */
  barrier?: boolean | undefined;
  /** Repeating a key returns the first push's outcome. Default: random. */
  key?: string | undefined;
  /** Says what the push is, in history and status. At most 2,000 characters. */
  message?: string | undefined;
  /** Refuse the push if a target has, or has loaded, another version of a package than the build. Default false. */
  strictPackages?: boolean | undefined;
  /** Keys of `state()` to make afresh rather than migrate. */
  resetState?: readonly string[] | undefined;
  /** Public names that must exist, as `{ 'pricing.ts': ['quote'] }`. The extension may be left out. */
  catalog?: Readonly<Record<string, readonly string[]>> | undefined;
  /** Try the candidate on a share of real operations, and commit it only if it does as well as the active code. */
  canary?: boolean | CanaryOptions | undefined;
  /** These three default to the orchestrator's options of the same name. */
  waitTimeoutMs?: number | undefined;
  prepareTimeoutMs?: number | undefined;
  drainTimeoutMs?: number | undefined;
}

export interface PushPreview {
  /** The number the push would take, or the active one when `unchanged`. */
  generation: number;
  digest: Digest;
  unchanged: boolean;
  changes: Changes;
  /** Modules whose artifacts the registry does not hold yet. */
  new: string[];
  /** The targets that would take part. */
  targets: string[];
}

export interface CallOptions {
  /** Default: any target that runs the active generation, in turn. */
  target?: string | undefined;
  /** Default 30,000. After it the outcome is unknown. */
  timeoutMs?: number | undefined;
}

/** Which operations to ask to stop. Default: all those on draining generations. */
export interface AbortOptions {
  generation?: number | undefined;
  target?: string | undefined;
  /** A pin's id, as status shows it. */
  pin?: number | undefined;
}

export type LifecycleState = 'empty' | 'ready' | 'preparing' | 'broken' | 'closed';

export interface PinStatus {
  id: number;
  label: string;
  ageMs: number;
}

export interface DrainingStatus {
  generation: number;
  /** Operations still running on it. */
  count: number;
  /** How long ago it was replaced. */
  ageMs: number;
  /** The oldest of those that have a label. */
  pins: PinStatus[];
}

export interface TargetStatus {
  name: string;
  state: LifecycleState;
  link: 'handshaking' | 'connected' | 'lost';
  generation: number | null;
  engine: string;
  /** Why it is `broken`. */
  reason?: 'in-doubt' | 'failed' | 'ahead';
  failure?: Failure;
  /** What has gone wrong with its active generation, such as a crash of its process, or that it serves its fallback. It still takes pushes. */
  trouble?: Failure;
  /** Its packages are not those that its generation was built with. Absent if there are none. */
  warnings?: Failure[];
  held: boolean;
  /** Operations running on any generation, as of its last report. */
  pins: number;
  draining: DrainingStatus[];
  /** Operations begun and failed on each generation that it has alive. */
  counts: { generation: number; calls: number; errors: number }[];
  /** Its last 50 operations on its generation, or its last report's if those are more. Absent before the first. */
  recent?: { calls: number; errors: number };
}

export interface GenerationStatus {
  generation: number;
  digest: Digest;
  modules: number;
  active: boolean;
  retained: boolean;
  quarantined: boolean;
  /** Pins held in the orchestrator. Those in targets are under `TargetStatus.draining`. */
  pins: number;
  at: number;
  /** What a rollback that names no generation restores while this one is active. Null for nothing. */
  undoTo: number | null;
  origin?: Origin;
}

/** A push that has not begun. */
export interface WaitingPush {
  key: string;
  kind: 'push' | 'rollback' | 'adopt';
  /** Null for the moment before the orchestrator has looked at it. */
  waitsFor: 'push' | 'catch-ups' | 'targets' | 'members' | 'doubt' | null;
  /** `waitsFor` in words, such as "for generation 7 to be committed or discarded". */
  reason: string;
}

export interface RegistryStatus {
  name: string;
  state: LifecycleState;
  /** The last committed generation. */
  generation: number | null;
  digest: Digest | null;
  /** Null on a standby, which knows nothing else of the registry either. */
  epoch: number | null;
  targets: TargetStatus[];
  generations: GenerationStatus[];
  /** The push under way. */
  candidate: { key: string; generation: number; state: string; canary?: CanaryStatus } | null;
  queued: number;
  /** Why each queued push waits, oldest first. Absent when none is queued. */
  waiting?: WaitingPush[];
}

/** Events carry names, numbers and failures: never a token, a key of the store or a call's arguments. */
export interface RegistryEvents {
  /** The registry's statechart moved. */
  state: { state: LifecycleState; generation: number | null };
  /** A push entered a phase. `begin` has no generation yet; its `targets` is how many it waits for. */
  phase: {
    key: string;
    generation: number | null;
    phase: 'begin' | 'stage' | 'prepare' | 'trial' | 'hold' | 'commit' | 'swap';
    targets: number;
  };
  /** One participant answered. */
  progress: {
    key: string;
    generation: number;
    target: string;
    step: 'prepared' | 'held' | 'swapped' | 'refused' | 'lost' | 'left';
  };
  /** A trial began or moved on, or its counts changed. */
  canary: CanaryStatus & { key: string; generation: number };
  /** A push was committed, and its caller has this result. */
  swap: PushResult;
  /** A push ended, however it did. */
  push: PushRecord;
  /** A push's commit may or may not have happened. */
  unknown: { key: string; generation: number };
  /** A target's state, link, generation or draining roots changed. */
  target: TargetStatus;
  /** A work order's state, lease or progress changed. */
  order: OrderSummary;
  warning: Failure;
  /** Artifacts that nothing needs any more were let go. */
  released: { artifacts: Digest[] };
}

export const registryEvents = [
  'state',
  'phase',
  'progress',
  'canary',
  'swap',
  'push',
  'unknown',
  'target',
  'order',
  'warning',
  'released',
] as const satisfies (keyof RegistryEvents)[];
