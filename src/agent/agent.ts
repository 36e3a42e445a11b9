import type { Exports } from '../engines/engine.js';
import type { DrainingStatus } from '../model/api.js';
import type { Listener } from '../model/emitter.js';
import { invalidOption } from '../model/options.js';
import type { FallbackStatus } from './disk.js';
import type { AgentEvents } from './events.js';
import type { Gate } from './gate.js';
import { finish } from './iterator.js';
import { type LiveRoot, Operation, type OperationOptions, type Pin, type Root } from './pin.js';
import type { Runtime } from './runtime.js';
import type { Need } from './served.js';

export interface AgentStatus {
  name: string;
  registry: string;
  generation: number | null;
  /** Set while the code on disk serves. */
  fallback?: FallbackStatus;
  connected: boolean;
  held: boolean;
  /** Operations running on any generation. */
  pins: number;
  /** Operations waiting to begin. */
  queued: number;
  /** Artifacts in memory: the active root's, and a bounded cache. */
  artifacts: number;
  draining: DrainingStatus[];
}

const runUsage = "run takes a function: agent.run((root) => root.module('pricing').quote(order)).";

/** What `connect()` gives: the way from a process's own code into its swapped code. */
export class Agent implements AsyncDisposable {
  readonly name: string;
  readonly registry: string;
  /** Resolves once a generation or the `fallback` is active. Rejects if the agent is closed first. */
  readonly ready: Promise<void>;
  readonly #runtime: Runtime;
  readonly #gate: Gate;
  #closing: Promise<void> | undefined;

  /** @internal */
  constructor(runtime: Runtime) {
    this.name = runtime.settings.name;
    this.registry = runtime.settings.registry;
    this.ready = runtime.ready.promise;
    this.#runtime = runtime;
    this.#gate = runtime.gate;
    // Nobody waits for this close, so a failure of it shows at the host's own.
    runtime.refused.promise.then(() => this.close()).catch(() => {});
  }

  /** The active generation, or null before the first and while the `fallback` serves. */
  get generation(): number | null {
    return this.#runtime.roots.active?.generation || null;
  }

  /**
   * Runs one operation, which sees one generation from start to end. Waits for the first generation, and
   * through a hold. An async iterator that it returns keeps the pin until it ends.
   *
   * @example
   * const total = await agent.run((root) => root.module('pricing').quote(order));
   */
  run<T>(work: (root: Root) => T, options?: OperationOptions): Promise<Awaited<T>> {
    if (typeof work !== 'function') return Promise.reject(invalidOption(runUsage, 'call'));
    const gate = this.#gate;
    const live = options?.within ? this.#rootWithin(options.within) : gate.admit();
    if (live) return perform(gate.route(live, options), work);
    return gate.wait(options?.label).then((operation) => perform(operation, work)) as Promise<Awaited<T>>;
  }

  /**
   * A module's exports, following the active generation. Each call is one operation, and returns what the
   * export returns. It throws when there is no generation or the agent is held.
   *
   * @example
   * const pricing = agent.module<typeof import('./logic/pricing.js')>('pricing');
   * pricing.quote(order);
   */
  module<T = Exports>(name: string): T {
    return this.#runtime.handles.get(name) as T;
  }

  /**
   * Pins the active generation until `release()`. It throws when there is none or the agent is held.
   *
   * @example
   * using pin = agent.pin({ label: 'match 17' });
   * await pin.module('rules').play(match);
   */
  pin(options?: OperationOptions): Pin {
    const pin = this.tryPin(options);
    if (pin) return pin;
    const live = this.#gate.admitAtOnce();
    if (!live) throw this.#gate.refusal();
    return this.#gate.route(live, options);
  }

  /** Like `pin`, but gives undefined instead of throwing, and during the pause of a `revive`. */
  tryPin(options?: OperationOptions): Pin | undefined {
    const live = options?.within ? this.#rootWithin(options.within) : this.#gate.admit();
    return live && this.#gate.route(live, options);
  }

  /** Like `pin`, but waits for the first generation and through a hold. */
  async acquire(options?: OperationOptions): Promise<Pin> {
    return this.tryPin(options) ?? this.#gate.wait(options?.label);
  }

  /** @internal Whether a canary's trial runs here. */
  get trying(): boolean {
    return this.#gate.trial !== undefined;
  }

  /** @internal Has every candidate checked for an export that an adapter serves. */
  serves(need: Need): void {
    this.#runtime.slot.served.add(need);
  }

  status(): AgentStatus {
    const { roots, gate, slot, online } = this.#runtime;
    const fallback = this.#runtime.disk.status;
    return {
      name: this.name,
      registry: this.registry,
      generation: this.generation,
      ...(fallback && { fallback }),
      connected: online,
      held: gate.held,
      pins: roots.pins,
      queued: gate.queued,
      artifacts: slot.staging.size,
      draining: roots.draining(),
    };
  }

  /** Returns a function that removes the listener. */
  on<Name extends keyof AgentEvents>(name: Name, listener: Listener<AgentEvents[Name]>): () => void {
    return this.#runtime.events.on(name, listener);
  }

  once<Name extends keyof AgentEvents>(name: Name, listener: Listener<AgentEvents[Name]>): () => void {
    return this.#runtime.events.once(name, listener);
  }

  off<Name extends keyof AgentEvents>(name: Name, listener: Listener<AgentEvents[Name]>): void {
    this.#runtime.events.off(name, listener);
  }

  /** Lets running operations end, leaves the registry and ends the active root. Callers share one result. */
  close(): Promise<void> {
    this.#closing ??= this.#runtime.close().catch((error: unknown) => {
      this.#closing = undefined;
      throw error;
    });
    return this.#closing;
  }

  /** @internal Like `close`, with `graceMs` for running operations. Resolves to how many it had to stop. */
  async shutDown(graceMs: number): Promise<number> {
    let cut = 0;
    await (this.#closing ??= this.#runtime.close(graceMs, (count) => (cut = count)));
    return cut;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #rootWithin(outer: Root): LiveRoot | undefined {
    const live = Operation.rootOf(outer);
    return live && this.#runtime.roots.includes(live) ? live : this.#gate.admit();
  }
}

function perform<T>(operation: Operation, work: (root: Root) => T): Promise<Awaited<T>> {
  try {
    const result = work(operation);
    if (typeof (result as Partial<PromiseLike<T>> | undefined)?.then !== 'function') {
      return Promise.resolve(finish(operation, result));
    }
    return Promise.resolve(result).then(
      (value) => finish(operation, value),
      (error: unknown) => {
        operation.release(true, error);
        throw error;
      },
    );
  } catch (error) {
    operation.release(true, error);
    return Promise.reject(error);
  }
}
