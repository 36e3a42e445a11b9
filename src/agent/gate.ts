import type { Clock } from '../model/clock.js';
import { type Failure, RootswapError } from '../model/errors.js';
import { type LiveRoot, Operation, type OperationOptions } from './pin.js';
import type { Roots } from './roots.js';

export interface GateOptions {
  clock: Clock;
  maxQueued: number;
  queueTimeoutMs: number;
  /** For an agent that holds without a lease: asked at each admission, and holds the gate if it says no. */
  hasLease: (() => boolean) | undefined;
  /** The root that operations begin on has changed. */
  changed(): void;
}

/** Gives operations their sides during a canary. */
export interface Router {
  /** `live` is the root that the operation would begin on without a trial. */
  route(live: LiveRoot, options: OperationOptions | undefined): Operation;
}

interface Waiter {
  label: string | undefined;
  deadline: number;
  resolve(operation: Operation): void;
  reject(error: RootswapError): void;
}

/** Admits operations to the active root. The agent's statechart opens and holds it. */
export class Gate {
  /** The active root, while an operation may begin on it with no further check. */
  direct: LiveRoot | undefined = undefined;
  trial: Router | undefined = undefined;
  held = true;
  /** While state is revived, operations queue. Those that cannot wait still begin, unless it is `firm`. */
  pause: 'yielding' | 'firm' | undefined = undefined;
  readonly #roots: Roots;
  readonly #options: GateOptions;
  #closed = false;
  #closedBy: Failure | undefined;
  /** Oldest first. */
  readonly #queue = new Set<Waiter>();
  #timer: unknown;

  constructor(roots: Roots, options: GateOptions) {
    this.#roots = roots;
    this.#options = options;
  }

  get queued(): number {
    return this.#queue.size;
  }

  /** The root that an operation may begin on now. */
  admit(): LiveRoot | undefined {
    return this.direct ?? (this.pause ? undefined : this.admitAtOnce());
  }

  /** Like `admit`, for an operation that cannot wait. */
  admitAtOnce(): LiveRoot | undefined {
    const shut = this.held || this.#closed || this.pause === 'firm';
    return shut || this.#options.hasLease?.() === false ? undefined : this.#roots.active;
  }

  /** Begins an operation on `live`, or on the candidate if a trial gives it that side. */
  route(live: LiveRoot, options: OperationOptions | undefined): Operation {
    return this.trial === undefined ? this.begin(live, options?.label) : this.trial.route(live, options);
  }

  begin(live: LiveRoot, label: string | undefined): Operation {
    if (label === undefined) return new Operation(live);
    const operation = new Operation(live, String(label));
    operation.startedAt = this.#options.clock.now();
    return operation;
  }

  /** Why nothing is admitted. */
  refusal(): RootswapError {
    if (this.#closed)
      return new RootswapError('closed', 'call', this.#closedBy?.message ?? 'The agent is closed.');
    if (!this.#roots.active) {
      const message = 'No generation is active yet. Await agent.ready, or use agent.run, which waits.';
      return new RootswapError('no-generation', 'call', message);
    }
    const message = 'The agent is held, and a synchronous call cannot wait. Use agent.run, which does.';
    return new RootswapError('held', 'call', message);
  }

  wait(label: string | undefined): Promise<Operation> {
    const { clock, maxQueued, queueTimeoutMs } = this.#options;
    if (this.#closed) return Promise.reject(this.refusal());
    if (this.#queue.size >= maxQueued) {
      const message = `${maxQueued} operations are waiting already (maxQueued): ${this.#cause()}.`;
      return Promise.reject(new RootswapError('limit-exceeded', 'call', message));
    }
    return new Promise((resolve, reject) => {
      this.#queue.add({ label, deadline: clock.now() + queueTimeoutMs, resolve, reject });
      this.#timer ??= clock.setTimeout(() => this.#expire(), queueTimeoutMs);
    });
  }

  setHeld(held: boolean): void {
    this.held = held;
    this.refresh();
  }

  setPause(pause: Gate['pause']): void {
    this.pause = pause;
    this.refresh();
  }

  /** Call when the active root has changed. */
  refresh(): void {
    const { hasLease, changed } = this.#options;
    this.direct = this.held || this.pause || this.#closed || hasLease ? undefined : this.#roots.active;
    changed();
    // In a microtask, so that the lease is not checked in the middle of a transition.
    if (this.#queue.size > 0) queueMicrotask(() => this.#flush());
  }

  close(cause?: Failure): void {
    this.#closedBy ??= cause;
    this.#closed = true;
    this.refresh();
    for (const waiter of this.#take()) waiter.reject(this.refusal());
  }

  #flush(): void {
    const live = this.admit();
    if (live) for (const waiter of this.#take()) waiter.resolve(this.begin(live, waiter.label));
  }

  #take(): Waiter[] {
    const waiters = [...this.#queue];
    this.#queue.clear();
    if (this.#timer !== undefined) this.#options.clock.clearTimeout(this.#timer);
    this.#timer = undefined;
    return waiters;
  }

  #cause(): string {
    return this.#roots.active ? 'the agent is held' : 'no generation has been pushed';
  }

  #expire(): void {
    const { clock, queueTimeoutMs } = this.#options;
    this.#timer = undefined;
    for (const waiter of this.#queue) {
      const left = waiter.deadline - clock.now();
      if (left > 0) return void (this.#timer = clock.setTimeout(() => this.#expire(), Math.ceil(left)));
      this.#queue.delete(waiter);
      const message = `The operation waited ${queueTimeoutMs} ms to begin (queueTimeoutMs): ${this.#cause()}.`;
      waiter.reject(new RootswapError(this.#roots.active ? 'held' : 'no-generation', 'call', message));
    }
  }
}
