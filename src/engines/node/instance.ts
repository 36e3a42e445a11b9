import type Module from 'node:module';
import type { ErrorCode, Failure, RootswapError } from '../../model/errors.js';
import type { Position } from '../../model/shape.js';
import type { Effects } from './effects.js';
import type { Place } from './failures.js';
import type { Bag, Foreign, Reader } from './foreign.js';
import type { Settings } from './options.js';
import type { Originals } from './originals.js';
import type { Script } from './script.js';
import type { StateChanges, States } from './state.js';

/** What the instances of one engine share. */
export interface Surroundings {
  readonly settings: Settings;
  readonly originals: Originals;
  readonly states: States;
  warn(failure: Failure): void;
}

/** What a module may ask of the load that is making it. */
export interface Loading {
  readonly plan: {
    readonly generation: number;
    readonly phase: 'prepare' | 'hold' | 'swap';
    readonly changes: StateChanges;
    /** Called before a state is read in order to revive it. */
    readonly taking?: (() => void) | undefined;
  };
  /** What the load is waiting for, when that is not a module's top level. A timeout names it. */
  waiting: { place: Place; what: string; code?: ErrorCode } | undefined;
  /** Set while a search of the graph waits part-way for an original. Resolves when that search is over. */
  readonly pausedSearch: Promise<void> | undefined;
  /** Evaluates a module for an `import()` made during the load. */
  start(instance: Instance): Promise<void>;
  /** Runs user code, and fails the load if that blocks the event loop for too long. */
  guarded(work: () => void, timeoutMs?: number): void;
  /** Whether the code that is running now has blocked the event loop for too long. */
  overdue(): boolean;
  /** Whether some import of an original has been left for its turn, and is not loaded yet. */
  lacksOriginals(): boolean;
  /** Throws if the load has already failed or been cancelled. */
  check(): void;
  fail(failure: Error): void;
  /** Turns what user code threw into an error that names its place in the source. */
  blame(code: ErrorCode, thrown: unknown, place: Place, lead?: string): RootswapError;
}

/** What a module threw. Those that import it fail with the same fault. */
export interface Fault {
  error: unknown;
  culprit: Instance;
}

/** An instance's part in the search in evaluate.ts, dropped once its load is over. */
export interface Evaluation {
  /** The search that met it. A `require` starts another inside the first. */
  search: object;
  index: number;
  lowestIndex: number;
  cycleRoot: Instance;
  /** The module's place in the order of asynchronous evaluations; 0 if it is not waiting. */
  turn: number;
  /** How many of its dependencies it waits for. */
  pending: number;
  parents: Instance[];
  /** The module's own top level has started and not ended. */
  suspended: boolean;
  fault?: Fault;
  listeners: (() => void)[];
}

export type Modules = ReadonlyMap<string, Instance>;
export type Body =
  Generator<undefined, void, Reader[] | undefined> | AsyncGenerator<undefined, void, Reader[] | undefined>;

/** One module, made once and shared by every root in which neither it nor what it reaches has changed. */
export class Instance {
  readonly script: Script;
  readonly surroundings: Surroundings;
  /** `replaced`: a newer root is active, but operations may still be running on this one. */
  life: 'candidate' | 'active' | 'replaced' | 'ended' = 'candidate';
  /** The newest generation that it has served in, or else the one that it is made for. */
  generation: number;
  /** How many roots have it, counting the one that it is made for. */
  roots = 1;
  /** Set only while it loads, so that a kept instance does not hold the root that it was born in. */
  load: Loading | undefined;
  /** Set only if it has a computed import. Then any change replaces it, and so this is never out of date. */
  modules: Modules | undefined;

  /** Where each request leads. Undefined for types, and for an original that is not loaded yet. */
  links: (Instance | Foreign | undefined)[] = [];
  /** The modules of the folder that it names, in any way. */
  readonly dependencies: Instance[] = [];
  /** The reverse, over all live roots. */
  readonly importers = new Set<Instance>();

  /** An ES module, paused before its next step. */
  body: Body | undefined;
  /** Runs a module of any other format. */
  run: (() => void) | undefined;
  /** Holds the value of a module of any other format. */
  module: { exports: unknown } | undefined;
  /** Its `module`, as CommonJS code sees it. */
  nodeModule: Module | undefined;
  /** What it has required, for `module.children`: modules of the folder, and the specifiers of originals. */
  required: Set<Instance | string> | undefined;
  /** The readers of an ES module's own exports, and of those that have been resolved through it. */
  readonly readers = new Map<string, Reader>();
  /** Imports from CommonJS and originals, whose names can be checked only once those have run. */
  checks: (() => void)[] = [];
  members: Bag | undefined;
  namespace: Bag | undefined;
  readNamespace: Reader | undefined;

  status: 'linked' | 'evaluating' | 'waiting' | 'evaluated' = 'linked';
  evaluation: Evaluation | undefined;
  /** Rises with each module that finishes, so dependencies come first. */
  order = 0;
  /** The last `await`, loop, `throw` or failed `require` that its top level reached. */
  at: Position | undefined;
  effects: Effects | undefined;

  constructor(script: Script, surroundings: Surroundings, load: Loading) {
    this.script = script;
    this.surroundings = surroundings;
    this.load = load;
    this.generation = load.plan.generation;
  }
}

/** Whether a request is an `import` of an original that is yet to be loaded. */
export function lacksOriginal({ script: { shape }, links }: Instance, index: number): boolean {
  return !links[index] && shape.requests[index]!.kind === 'import' && shape.targets[index] !== null;
}

/** The instance whose top level is running. Effects belong to it, even if a helper module starts them. */
export const running: { instance: Instance | undefined } = { instance: undefined };

export function runAs<T>(instance: Instance | undefined, work: () => T): T {
  const outer = running.instance;
  running.instance = instance;
  try {
    return work();
  } finally {
    running.instance = outer;
  }
}
