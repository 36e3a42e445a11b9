import { type Deferred, deferred, within } from '../../model/clock.js';
import { type Failure, RootswapError, toFailure } from '../../model/errors.js';
import type { OrchestratorCore } from '../core.js';
import { Term } from './term.js';

/** How often a standby asks for the lease, and a leader tries a store that has failed. */
const pollMs = 200;
/** How long closing waits for a push that is past the point of discarding. */
const finishMs = 2000;

const closed: Failure = { code: 'closed', phase: 'close', message: 'The orchestrator is closed.' };

/** Takes the store's lease, keeps it, and takes it again when a term ends. */
export class Leadership {
  leader: string | null = null;
  closed = false;
  readonly #host: OrchestratorCore;
  readonly #address: string | null;
  readonly #holder: string;
  /** Set from the moment the lease is taken, and so also while the term loads. */
  #held: Term | undefined;
  #term: Term | undefined;
  #standby = false;
  /** The highest epoch that the store is known to have reached. */
  #epoch = 0;
  #above = 0;
  #failure: Failure | undefined;
  #claiming: Promise<void> | undefined;
  #timer: unknown;
  #change: Deferred<void> = deferred();

  constructor(host: OrchestratorCore, address: string | null) {
    this.#host = host;
    this.#address = address;
    this.#holder = host.random(12).toString('base64url');
  }

  get term(): Term | undefined {
    return this.#term?.valid ? this.#term : undefined;
  }

  /** Whether the last try at the lease failed. */
  get failing(): boolean {
    return this.#failure !== undefined;
  }

  /** Whether another orchestrator held the lease when the store last answered. */
  get standsBy(): boolean {
    return this.#standby;
  }

  async start(): Promise<void> {
    try {
      await this.#claim();
    } catch (error) {
      await this.close().catch(() => {});
      throw error;
    }
  }

  async leading(): Promise<Term> {
    const settled = (): boolean => this.closed || this.#standby || this.term !== undefined;
    if (!settled()) await this.#until(settled, this.#host.settings.leaseMs);
    const { term } = this;
    if (term && !this.closed) return term;
    throw this.refusal();
  }

  /** Why there is no term. */
  refusal(): RootswapError {
    if (this.closed) return RootswapError.from(closed);
    if (this.#standby) {
      const message = `This orchestrator stands by; the leader is ${this.leader ?? 'another one'}.`;
      return new RootswapError('not-leader', 'begin', message);
    }
    const why = this.#failure?.message ?? 'It is being taken again.';
    return new RootswapError('store-unavailable', 'store', `The store's lease is not held. ${why}`);
  }

  /** Whether the store has moved past `epoch`, so that no write of that epoch can still land. */
  async passed(epoch: number, timeoutMs: number): Promise<boolean> {
    await this.#until(() => this.closed || this.#epoch > epoch, timeoutMs);
    return this.#epoch > epoch;
  }

  /** Begins a term whose epoch is higher than `epoch`. */
  async raiseAbove(epoch: number): Promise<Term> {
    const term = await this.leading();
    if (term.epoch > epoch) return term;
    this.#above = Math.max(this.#above, epoch);
    term.end({ code: 'not-leader', phase: 'store', message: 'The epoch is being raised.' });
    return this.leading();
  }

  async close(): Promise<void> {
    const { clock, store } = this.#host;
    this.closed = true;
    this.#changed();
    if (this.#timer !== undefined) clock.clearTimeout(this.#timer);
    await this.#claiming;
    const term = this.#held;
    if (!term) return;
    const finishing = Promise.all(term.registries().map((registry) => registry.queue.finish(closed)));
    await within<unknown>(
      clock,
      finishMs,
      finishing.then(() => term.written()),
      () => {},
    );
    term.end(closed);
    // A lease that cannot be freed runs out by itself.
    await store.release(term.epoch).catch(() => {});
    this.#held = undefined;
  }

  async #claim(): Promise<void> {
    const { store, settings, clock, logger, events } = this.#host;
    const { leaseMs } = settings;
    const askedAt = clock.now();
    const lease = await store.acquire({
      holder: this.#holder,
      address: this.#address,
      leaseMs,
      above: this.#above,
    });
    this.#epoch = Math.max(this.#epoch, lease.epoch);
    this.leader = lease.address;
    if (!lease.taken) {
      if (!this.#standby) {
        logger.info({ leader: lease.address, epoch: lease.epoch }, 'standing by');
        events.emit('follow', undefined);
      }
      this.#standby = true;
      this.#failure = undefined;
      this.#changed();
      return this.#claimAfter(Math.min(pollMs, lease.remainingMs + 1));
    }

    this.#standby = false;
    const term = (this.#held = new Term(
      this.#host,
      lease.epoch,
      store.shared ? askedAt + leaseMs : Infinity,
    ));
    if (this.closed) return;
    if (store.shared) this.#keep(term, askedAt);
    try {
      await term.load();
      if (term.failure) throw RootswapError.from(term.failure);
    } catch (error) {
      term.end(toFailure(error, 'store-unavailable', 'store'));
      // A holder can always take its own lease again, and would keep out a standby that is able to load.
      if (store.shared) await store.release(term.epoch).catch(() => {});
      throw error;
    }
    term.signal.addEventListener('abort', () => {
      this.#term = undefined;
      if (!this.closed) logger.warn({ epoch: term.epoch }, `the term ended: ${term.failure!.message}`);
      this.#claimAfter(0);
    });
    this.#term = term;
    this.#failure = undefined;
    logger.info({ epoch: term.epoch }, 'leading');
    events.emit('lead', term);
    this.#changed();
  }

  #claimAfter(ms: number): void {
    if (this.closed) return;
    this.#timer = this.#host.clock.setTimeout(() => {
      this.#claiming = this.#claim().catch((error: unknown) => {
        const failure = toFailure(error, 'store-unavailable', 'store');
        if (failure.message !== this.#failure?.message) this.#host.logger.error({}, failure.message);
        this.#failure = failure;
        this.#claimAfter(pollMs);
      });
    }, ms);
  }

  /** The lease is counted from when it was asked for, which is never later than the database's own count. */
  #keep(term: Term, takenAt: number): void {
    const { store, clock, settings } = this.#host;
    const { leaseMs } = settings;
    let renewal: unknown;
    let expiry: unknown;
    const held = (since: number): void => {
      if (!term.valid) return;
      term.extend(since + leaseMs);
      if (expiry !== undefined) clock.clearTimeout(expiry);
      expiry = clock.setTimeout(() => term.expire(), since + leaseMs - clock.now());
      renewal = clock.setTimeout(renew, leaseMs / 4);
    };
    const renew = (): void => {
      const askedAt = clock.now();
      store.renew(term.epoch, leaseMs).then(
        () => held(askedAt),
        (error: unknown) => {
          const failure = toFailure(error, 'store-unavailable', 'store');
          if (failure.code === 'not-leader') term.invalidate(failure);
          else if (term.valid) renewal = clock.setTimeout(renew, Math.min(pollMs, leaseMs / 8));
        },
      );
    };
    term.signal.addEventListener('abort', () => {
      for (const timer of [renewal, expiry]) if (timer !== undefined) clock.clearTimeout(timer);
    });
    held(takenAt);
  }

  #changed(): void {
    this.#change.resolve();
    this.#change = deferred();
  }

  async #until(condition: () => boolean, timeoutMs: number): Promise<void> {
    const { clock } = this.#host;
    const deadline = clock.now() + timeoutMs;
    for (let late = false; !late && !condition();) {
      await within(
        clock,
        Math.max(0, deadline - clock.now()),
        this.#change.promise,
        () => void (late = true),
      );
    }
  }
}
