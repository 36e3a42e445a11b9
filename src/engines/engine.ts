// engines/ turns artifacts into running code. This file is the contract, and each subfolder one engine.
// It may import model/, os/ and hot/, and loads build/ only on demand.
import type { Artifact } from '../model/artifact.js';
import type { Digest } from '../model/digest.js';
import type { Failure, SourceLocation } from '../model/errors.js';
import type { Manifest, ManifestChange, RootId } from '../model/manifest.js';
import type { TargetPackages, Versions } from '../model/packages.js';
import type { Reload } from '../model/push.js';
import type { TrialSide } from '../model/trial-side.js';

/** A module's exports. The caller knows their types; the engine does not. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any
export type Exports = Record<string, any>;

/** The operations of one root that run outside the agent's process, as the engine last heard of them. */
export interface OutsideWork {
  readonly running: number;
  /** Operations begun, and failed, since the root was made. */
  readonly calls: number;
  readonly errors: number;
  /** The oldest of those that run. A key names one operation for as long as it runs. */
  operations(): { key: string; label: string; ageMs: number }[];
  /** Ends one operation, or all. Returns how many it asked to stop. */
  abort(key?: string): number;
  /** Asked once the root is replaced, or discarded after a trial. It is disposed of only after this resolves, and this never rejects. */
  drained(): Promise<void>;
}

/** One outside operation in a trial. It is timed from `begin`, and is slow once it has run too long. */
export interface TrialOperation {
  readonly side: TrialSide;
  /** Only the first call counts. `ms` replaces the agent's own timing. */
  end(outcome?: { error?: { message: string; location?: SourceLocation | undefined }; ms?: number }): void;
}

/** A canary's trial, for an engine whose roots take work by themselves. The agent counts, judges and reports. */
export interface EngineTrial {
  /** The percentage in force: 0 while the active code is measured, and once the trial is paused or over. */
  readonly share: number;
  /** For `hashKey`. */
  readonly salt: string;
  /** The value of `canaryHeader` that sends a request to the candidate. */
  readonly secret: string;
  readonly slowMs: number | null;
  /**
   * Chooses an operation's side by share and key. With the trial's `secret` it is the candidate, and is not
   * judged. An engine that has chosen the side in another process gives `side`.
   */
  begin(operation?: {
    key?: string | undefined;
    secret?: string | undefined;
    side?: TrialSide;
  }): TrialOperation;
  /** The event loop of a process that runs only `side` was blocked for this long. */
  stalled(side: TrialSide, ms: number): void;
  /** The candidate's process has died, which fails the trial. */
  died(error: { message: string; location?: SourceLocation | undefined }): void;
}

/** One generation's linked module instances. */
export interface EngineRoot extends RootId {
  /** Throws `unknown-module`. The name may leave out what an import could. */
  module(name: string): Exports;
  /** True when `migrate` must run, under a hold, before this root is swapped in. */
  readonly migrates?: boolean;
  /** True when `revive` must run in the moment before this root is swapped in. It rules out a trial. */
  readonly revives?: boolean;
  /** Problems that did not refuse the candidate. */
  readonly warnings?: readonly Failure[];
  /** Modules that lost their instances only because others register themselves in them. */
  readonly reloaded?: readonly Reload[];
  /** What this target has of the packages that the root imports. The orchestrator compares them with the build's. */
  readonly packages?: TargetPackages | undefined;
  /** For a root that takes work by itself, such as requests to another process. */
  readonly outside?: OutsideWork;
}

export interface PrepareRequest<Root extends EngineRoot = EngineRoot> extends RootId {
  manifest: Manifest;
  /** What differs from the manifest of `previous`; every module when there is none. */
  change: ManifestChange;
  /** Any artifact of the manifest, its digest already checked. Valid until prepare settles. */
  artifact(digest: Digest): Artifact;
  /** The active root. */
  previous: Root | undefined;
  /** Keys of state that the operator asked to be made afresh rather than migrated. */
  resetState: readonly string[];
  /** Under `strictPackages`. An engine that cannot unload a package should refuse other versions before it loads any. */
  requiredPackages?: Versions | undefined;
  /** The engine should refuse by itself within this time, naming the module that is stuck. */
  timeoutMs: number;
  /** Fires when the candidate is discarded meanwhile. A root returned after that is disposed of. */
  readonly signal: AbortSignal;
  /** May be given what was loaded when `prepare` fails, so that the agent closes the Fastify apps in it. */
  abandon?(partial: EngineRoot): void;
}

/** What an agent offers its engine. */
export interface EngineHost {
  /** Tells the logger and the orchestrator of a problem that refuses nothing. */
  warn(failure: Failure): void;
  /** Every root is gone. The agent forgets them, says hello as a new incarnation and catches up. */
  rootsLost(): void;
  /** Has status show what has gone wrong with the active root, such as a crash. Undefined takes that back. */
  setTrouble(failure: Failure | undefined): void;
}

/**
 * What turns artifacts into a root. One engine serves one agent. Failures are RootswapErrors that name the
 * module and its original `file:line:column`; the orchestrator adds the target's name.
 */
export interface Engine<Root extends EngineRoot = EngineRoot> {
  /** Only manifests built for this name are prepared. */
  readonly name: string;
  /** The engine's exports take only JSON, so none can be given the context of a work order. */
  readonly takesOnlyJson?: boolean;
  /** Called once, before anything else. */
  open?(host: EngineHost): void | Promise<void>;
  /**
   * Creates, wires, probes and seals a root beside the active one. All user code that can refuse runs here
   * or in `migrate`. A failure leaves nothing behind. A cancelled prepare may still be running when the
   * next begins.
   */
  prepare(request: PrepareRequest<Root>): Promise<Root>;
  /**
   * For roots with `outside` work: a trial of the prepared `root` has begun, or its terms have changed. Without
   * `trial` it is over, and `swap`, `dispose` or another trial follows. A root that was tried is disposed of
   * only after `outside.drained()`. An engine with outside work and no such method takes no share.
   */
  trial?(root: Root, trial: EngineTrial | undefined): void;
  /** Runs while no operation does. Its results take effect at the swap, and never if `root` is discarded. */
  migrate?(root: Root): Promise<void>;
  /**
   * Takes the active root's state into `root` again, in place of what an earlier step took. At `prepare` it is a
   * rehearsal. At `swap` no operation runs, and the event loop should get no turn after `taking`, which it calls
   * before it reads the state. An engine with this method has no `swap`.
   */
  revive?(root: Root, phase: 'prepare' | 'swap', taking: () => void): Promise<void>;
  /**
   * Runs just before the agent moves its pointer, for an engine that has a pointer of its own. It throws
   * only when `previous` is known to be still active.
   */
  swap?(root: Root, previous: Root | undefined): void | Promise<void>;
  /** Runs in the same tick as the pointer moves. It refuses nothing: problems go to `EngineHost.warn`. */
  activate?(root: Root, previous: Root | undefined): void | Promise<void>;
  /** Called once for each root: `discarded` if it was never active, else once it is replaced and unpinned. */
  dispose(root: Root, reason: 'discarded' | 'retired'): void | Promise<void>;
  /** Where in the swapped code something that it threw was made. */
  locate?(thrown: unknown): SourceLocation | undefined;
  /** While held, no outside operation may begin on any root, even one that is swapped in meanwhile. */
  setHeld?(held: boolean): void;
  /** Asked while held. Resolves once no outside operation runs and none can begin, or the signal fires. */
  idle?(signal: AbortSignal): Promise<void>;
  /** Ends all outside work for good. The agent waits for it before it leaves its registry. */
  stop?(): Promise<void>;
  /** Ends the active root, and any that are still pinned. */
  close?(): void | Promise<void>;
}
