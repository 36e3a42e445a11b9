import { type Failure, RootswapError, toFailure } from '../../model/errors.js';
import type { Channel } from '../../protocol/channel.js';
import type { Write } from '../../store/store.js';
import type { OrchestratorCore } from '../core.js';
import { RegistrySession } from '../session.js';

/** Failures after which the store certainly did not change. */
export const isDefinite = (error: unknown): boolean =>
  error instanceof RootswapError && (error.code === 'not-leader' || error.code === 'store-full');

/** One epoch in which this orchestrator leads. All that it knows is rebuilt from the store for the next. */
export class Term {
  readonly epoch: number;
  /** Why it ended. */
  failure: Failure | undefined;
  readonly #host: OrchestratorCore;
  readonly #controller = new AbortController();
  readonly #registries = new Map<string, RegistrySession>();
  /** The last write to each registry. They go one at a time, so that they land in order. */
  readonly #writes = new Map<string, Promise<unknown>>();
  #validUntil: number;

  constructor(host: OrchestratorCore, epoch: number, validUntil: number) {
    this.#host = host;
    this.epoch = epoch;
    this.#validUntil = validUntil;
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  /** Asks the clock, since a process that was frozen runs its sockets' events before its timers. */
  get valid(): boolean {
    if (!this.failure && this.#host.clock.now() >= this.#validUntil) this.expire();
    return !this.failure;
  }

  async load(): Promise<void> {
    const { store } = this.#host;
    for (const name of await store.registries()) {
      const [stored, members] = [await store.load(name), await store.records(name, 'member')];
      const orders = await store.records(name, 'order');
      if (this.failure) return;
      this.#registries.set(name, new RegistrySession(this.#host, this, name, stored, members, orders));
    }
  }

  extend(validUntil: number): void {
    if (this.valid) this.#validUntil = validUntil;
  }

  registry(name: string): RegistrySession {
    let registry = this.#registries.get(name);
    if (!registry) {
      if (this.signal.aborted) throw RootswapError.from(this.failure!);
      const empty = { reserved: 0, generations: [], artifacts: new Map() };
      this.#registries.set(name, (registry = new RegistrySession(this.#host, this, name, empty, new Map())));
    }
    return registry;
  }

  registries(): RegistrySession[] {
    return [...this.#registries.values()];
  }

  /** The last committed generation; 0 for none. */
  committed(registry: string): number {
    return this.#registries.get(registry)?.generations.committed?.generation ?? 0;
  }

  join(registry: string, channel: Channel, { local }: { local: boolean }): void {
    this.registry(registry).fleet.join(channel, local);
  }

  /** A write whose outcome is not known ends the term: only a higher epoch can settle it. */
  write(registry: string, write: Write): Promise<void> {
    const run = async (): Promise<void> => {
      if (!this.valid) throw new RootswapError('not-leader', 'store', this.failure!.message);
      try {
        await this.#host.store.write(this.epoch, registry, write);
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

  /** Resolves once the writes begun so far have ended. */
  async written(): Promise<void> {
    await Promise.all(this.#writes.values());
  }

  expire(): void {
    this.invalidate({ code: 'not-leader', phase: 'store', message: "The leader's lease ran out." });
  }

  /** Nothing is answered or written from now on. The end follows outside any transition. */
  invalidate(failure: Failure): void {
    if (this.failure) return;
    this.failure = failure;
    this.#host.clock.setTimeout(() => this.end(failure), 0);
  }

  /** A statechart died of a bug. The store has the truth, so a new term starts from there. */
  crashed(err: unknown): void {
    this.#host.logger.error({ err }, 'a statechart failed');
    this.invalidate(toFailure(err, 'internal', 'store'));
  }

  end(failure: Failure): void {
    if (this.signal.aborted) return;
    this.failure ??= failure;
    this.#controller.abort();
    for (const registry of this.#registries.values()) registry.end(this.failure);
  }
}
