import { leaseRanOut } from '../../../machines/leadership.js';
import type { Clock } from '../../model/clock.js';
import { type Failure, RootswapError, toFailure } from '../../model/errors.js';
import type { Logger } from '../../model/logger.js';
import type { Store, StoredRegistry, Write } from '../../store/store.js';
import { loadOrders, noOrders, type StoredOrders } from '../orders/reader.js';

/** What a term needs of each registry that it runs. */
export interface TermSession {
  /** Begins nothing more. Resolves once a push that can no longer be discarded has ended. */
  finish(why: Failure): Promise<void>;
  end(why: Failure): void;
}

/** What a term reads of one registry when it begins. */
interface RegistryRecords {
  stored: StoredRegistry;
  members: ReadonlyMap<string, unknown>;
  orders: StoredOrders;
}

export type OpenSession<Session extends TermSession> = (
  term: Term<Session>,
  name: string,
  records: RegistryRecords,
) => Session;

interface TermNeeds<Session extends TermSession> {
  store: Pick<Store, 'registries' | 'load' | 'records' | 'recordIds' | 'findRecords' | 'write'>;
  clock: Clock;
  logger: Logger;
  openSession: OpenSession<Session>;
  /** Called at most once, outside any transition, when the term has become invalid and must be ended. */
  onLost(failure: Failure): void;
}

/** Failures after which the store certainly did not change. */
export const isDefinite = (error: unknown): boolean =>
  error instanceof RootswapError && (error.code === 'not-leader' || error.code === 'store-full');

/** One epoch in which this orchestrator leads. All that it knows is rebuilt from the store for the next. */
export class Term<Session extends TermSession = TermSession> {
  readonly epoch: number;
  /** Why it is no longer valid. */
  failure: Failure | undefined;
  readonly #needs: TermNeeds<Session>;
  readonly #controller = new AbortController();
  readonly #registries = new Map<string, Session>();
  /** The last write to each registry. They go one at a time, so that they land in order. */
  readonly #writes = new Map<string, Promise<unknown>>();
  #validUntil: number;

  constructor(needs: TermNeeds<Session>, epoch: number, validUntil: number) {
    this.#needs = needs;
    this.epoch = epoch;
    this.#validUntil = validUntil;
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  /**
   * Whether this orchestrator may still act as the leader. It asks the clock, not the leadership chart: a process
   * that was frozen past its lease handles its sockets' events before the chart's timer fires.
   */
  get valid(): boolean {
    if (!this.failure && this.#needs.clock.now() >= this.#validUntil) this.invalidate(leaseRanOut);
    return !this.failure;
  }

  async load(): Promise<void> {
    const { store } = this.#needs;
    for (const name of await store.registries()) {
      const [stored, members] = [await store.load(name), await store.records(name, 'member')];
      const orders = await loadOrders(store, name, (write) => this.write(name, write));
      if (this.failure) break;
      this.#registries.set(name, this.#needs.openSession(this, name, { stored, members, orders }));
    }
    if (!this.valid) throw RootswapError.from(this.failure!);
  }

  extend(validUntil: number): void {
    if (this.valid) this.#validUntil = validUntil;
  }

  /** Makes the registry if it is new. */
  registry(name: string): Session {
    let registry = this.#registries.get(name);
    if (!registry) {
      if (this.signal.aborted) throw RootswapError.from(this.failure!);
      const stored = { reserved: 0, generations: [], artifacts: new Map() };
      registry = this.#needs.openSession(this, name, { stored, members: new Map(), orders: noOrders() });
      this.#registries.set(name, registry);
    }
    return registry;
  }

  registries(): Session[] {
    return [...this.#registries.values()];
  }

  /** For readers, who must not make a registry by looking at it. */
  find(name: string): Session | undefined {
    return this.#registries.get(name);
  }

  /** A write whose outcome is not known ends the term: only a higher epoch can settle it. */
  write(registry: string, write: Write): Promise<void> {
    const run = async (): Promise<void> => {
      if (!this.valid) throw new RootswapError('not-leader', 'store', this.failure!.message);
      try {
        await this.#needs.store.write(this.epoch, registry, write);
      } catch (error) {
        const failure = toFailure(error, 'store-unavailable', 'store');
        if (failure.code !== 'store-full') this.invalidate(failure);
        throw RootswapError.from(failure, error);
      }
    };
    const done = this.#writes.get(registry)?.then(run) ?? run();
    const last = done.catch(() => {});
    this.#writes.set(registry, last);
    void last.then(() => this.#writes.get(registry) === last && this.#writes.delete(registry));
    return done;
  }

  /** Resolves once the pushes that can no longer be discarded, and then all writes, have ended. */
  async finish(why: Failure): Promise<void> {
    await Promise.all(this.registries().map((registry) => registry.finish(why)));
    await Promise.all(this.#writes.values());
  }

  /** Stops answers and writes at once. The caller may be inside a transition, so the term is ended later. */
  invalidate(failure: Failure): void {
    if (this.failure) return;
    this.failure = failure;
    this.#needs.clock.setTimeout(() => this.signal.aborted || this.#needs.onLost(failure), 0);
  }

  /** A statechart died of a bug. The store has the truth, so a new term starts from there. */
  crashed(err: unknown): void {
    this.#needs.logger.error({ err }, 'a statechart failed');
    this.invalidate(toFailure(err, 'internal', 'store'));
  }

  /** Only the leadership chart ends a term. Anything else calls `invalidate`. */
  end(failure: Failure): void {
    if (this.signal.aborted) return;
    this.failure ??= failure;
    this.#controller.abort();
    for (const registry of this.#registries.values()) registry.end(this.failure);
  }
}
