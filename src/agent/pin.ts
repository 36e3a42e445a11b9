// The per-call path. It counts, and sends no event to any statechart.
import type { ServerResponse } from 'node:http';
import type { EngineRoot, Exports } from '../engines/engine.js';
import { RootswapError } from '../model/errors.js';

/** One generation, as an operation sees it from start to end. */
export interface Root {
  /** 0 for the code on disk. */
  readonly generation: number;
  /** A module's exports. The name may leave out what an import could. */
  module<T = Exports>(name: string): T;
  /** Fires when an operator asks this operation to stop, or its agent closes. */
  readonly signal: AbortSignal;
}

/** Keeps its generation alive until it is released. Releasing twice does nothing. */
export interface Pin extends Root, Disposable {
  /** `failed` counts the operation as an error of its generation. A canary's refusal shows `error`. */
  release(failed?: boolean, error?: unknown): void;
}

/** What keeps a user or a session on one side of a canary. Null and the empty string are no key. */
export type Key = string | number | bigint | null | undefined;

export interface OperationOptions {
  /** Names the operation in status, and when it is in the way of a barrier. Default: none. */
  label?: string | undefined;
  /** A running operation that this one is part of. It gets the same generation, even during a hold. */
  within?: Root | undefined;
  /** During a canary, operations with one key run on one side. Default: none, so each is given a side by chance. */
  key?: Key;
  /** @internal An adapter's way to `key`, which is asked only during a canary. */
  keyOf?: (() => unknown) | undefined;
  /** @internal The request's `canaryHeader`. */
  secret?: unknown;
  /** @internal For a connection's pin: ends the connection, when the candidate that it is on loses it. */
  evict?: (() => void) | undefined;
}

/** The promises that one function of `agent.module()` has open on one root. */
export interface Tally {
  id: number;
  readonly label: string;
  running: number;
  /** Later calls get another tally, so this one only falls. */
  closed?: boolean;
}

/** A root that is active, tried or draining, and what runs on it. */
export class LiveRoot {
  readonly generation: number;
  readonly digest: string;
  /** Cleared once it is let go, so a pin that someone kept holds no code. */
  root: EngineRoot | undefined;
  pins = 0;
  /** Orders that may go on here later. They keep it alive, and are in no barrier's way. */
  kept = 0;
  calls = 0;
  errors = 0;
  replacedAt = 0;
  /** The head of a linked list of this root's operations, newest first. */
  newest: Operation | undefined = undefined;
  tallies: Tally[] = [];
  /** Set while someone waits for the last pin to go. */
  onIdle: (() => void) | undefined = undefined;
  /** It was tried, and never became active. */
  discarded = false;
  onDiscard: (() => void) | undefined = undefined;

  constructor(root: EngineRoot) {
    this.generation = root.generation;
    this.digest = root.digest;
    this.root = root;
  }

  unpin(): void {
    if (--this.pins === 0 && this.onIdle !== undefined) this.onIdle();
  }

  *operations(): Generator<Operation> {
    for (let operation = this.newest; operation; operation = operation.older) yield operation;
  }
}

const unheard = new WeakSet<AbortController>();

export class Operation implements Pin {
  readonly generation: number;
  readonly label: string | undefined;
  /** Both are 0 until someone asks: most operations end before that. */
  id = 0;
  startedAt = 0;
  /** What an adapter ends when an operator asks, if the code never took the signal. */
  stoppable: { destroy(): unknown } | undefined = undefined;
  older: Operation | undefined;
  #newer: Operation | undefined = undefined;
  readonly #live: LiveRoot;
  #controller: AbortController | undefined = undefined;
  #released = false;

  constructor(live: LiveRoot, label?: string) {
    this.generation = live.generation;
    this.label = label;
    this.#live = live;
    this.older = live.newest;
    if (this.older) this.older.#newer = this;
    live.newest = this;
    live.pins++;
    live.calls++;
  }

  get signal(): AbortSignal {
    return (this.#controller ??= new AbortController()).signal;
  }

  module<T = Exports>(name: string): T {
    const { root } = this.#live;
    if (root) return root.module(name) as T;
    const message = `Generation ${this.generation} is gone: a root can be used only until its operation ends.`;
    throw new RootswapError('stale-root', 'call', message);
  }

  /** The root that `operation` runs on, if it is one of these and has not ended. */
  static rootOf(operation: Root): LiveRoot | undefined {
    return #live in operation && !operation.#released && operation.#live.root ? operation.#live : undefined;
  }

  /** The operation was aborted before its code read `signal`, so its adapter has to end it. */
  get stopped(): boolean {
    return this.#controller !== undefined && unheard.has(this.#controller);
  }

  get aborted(): boolean {
    return this.#controller?.signal.aborted === true;
  }

  /** Stands for whoever waits for this operation's root to be idle, such as a barrier. */
  get waiter(): unknown {
    return this.#live.onIdle;
  }

  abort(reason: RootswapError): void {
    if (!this.#controller) unheard.add((this.#controller = new AbortController()));
    if (this.stopped) this.stoppable?.destroy();
    this.#controller.abort(reason);
  }

  /** Names what went wrong, in case the operation ends as failed. Only a canary keeps it. */
  blame(_error: unknown): void {}

  /** Names the app that serves `request`, since a framework keeps its routes' errors to itself. Only a canary looks. */
  servedBy(_app: unknown, _request: object): void {}

  /** An HTTP status of 500 or more is a failure. A canary also looks at how `closed` ended. */
  answered(status: number, _closed?: ServerResponse): boolean {
    return status >= 500;
  }

  release(failed = false, _error?: unknown): void {
    if (this.#released) return;
    this.#released = true;
    const live = this.#live;
    if (this.#newer) this.#newer.older = this.older;
    else live.newest = this.older;
    if (this.older) this.older.#newer = this.#newer;
    this.older = this.#newer = this.stoppable = undefined;
    if (failed === true) live.errors++;
    live.unpin();
  }

  [Symbol.dispose](): void {
    this.release();
  }
}
