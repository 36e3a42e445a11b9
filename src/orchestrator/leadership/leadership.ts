// leadership/ decides whether this orchestrator leads, and fences its writes with an epoch.
// It may import machines/, model/, protocol/, store/ and actors.ts.
import type { Actor, SnapshotFrom } from 'xstate';
import { type leadershipMachine, orchestratorClosed } from '../../../machines/leadership.js';
import { type Clock, deferred, type Random, within } from '../../model/clock.js';
import { type Failure, RootswapError, toFailure } from '../../model/errors.js';
import type { Logger } from '../../model/logger.js';
import type { Store } from '../../store/store.js';
import type { Actors } from '../actors.js';
import { asFailure, leadershipChart, type LeadershipPort, storeFailure } from './chart.js';
import { SpaceAwareTerm } from './disk-space.js';
import { type OpenSession, type Term, type TermSession } from './term.js';

interface LeadershipNeeds<Session extends TermSession> {
  store: Store;
  clock: Clock;
  random: Random;
  logger: Logger;
  actors: Pick<Actors, 'create' | 'stop'>;
  leaseMs: number;
  /** Where clients can reach this orchestrator. The leader's lease carries it to the standbys. */
  address: string | null;
  openSession: OpenSession<Session>;
  onLead(term: Term<Session>): void;
  onStandby(): void;
}

type Snapshot = SnapshotFrom<typeof leadershipMachine>;

/** Connects `leadershipMachine` to the store, and answers questions from its snapshot. */
export class Leadership<Session extends TermSession = TermSession> {
  readonly #needs: LeadershipNeeds<Session>;
  readonly #holder: string;
  readonly #actor: Actor<typeof leadershipMachine>;
  readonly #stopped = deferred();
  /** The term of the last grant, also while it loads and after it has ended. */
  #term: SpaceAwareTerm<Session> | undefined;

  constructor(needs: LeadershipNeeds<Session>) {
    const { actors, store, logger, leaseMs } = needs;
    this.#needs = needs;
    this.#holder = needs.random(12).toString('base64url');
    const port: LeadershipPort = {
      logger,
      term: () => this.#term,
      claim: (above) => void this.#claim(above),
      renew: () => void this.#renew(this.#term!),
      release: (epoch) => store.release(epoch),
      onLead: () => needs.onLead(this.#term!),
      onStandby: needs.onStandby,
    };
    this.#actor = actors.create(
      leadershipChart,
      { registry: '', kind: 'leadership', name: 'orchestrator' },
      { input: { leaseMs: store.shared ? leaseMs : null }, port, failed: (err) => this.#crashed(err) },
    );
    this.#actor.subscribe({ complete: this.#stopped.resolve, error: () => this.#stopped.resolve() });
    void this.#stopped.promise.then(() => actors.stop(this.#actor));
  }

  /** Undefined on a standby and between two terms. It asks the clock too: see `Term.valid`. */
  get term(): Term<Session> | undefined {
    return this.#snapshot.hasTag('serving') && this.#term!.valid ? this.#term : undefined;
  }

  /** The leader's address, if it is known. */
  get leader(): string | null {
    return this.#snapshot.context.leader;
  }

  /** Whether the last try at the leader's lease failed. */
  get failing(): boolean {
    return this.#snapshot.context.failure !== null;
  }

  /** Whether the store lacks disk space, for a write of this term or for the leader's lease. */
  get storeFull(): boolean {
    if (this.term) return this.#term!.storeFull;
    return this.#snapshot.context.failure?.code === 'store-full';
  }

  /** Whether another orchestrator held the leader's lease when the store last answered. */
  get standsBy(): boolean {
    return this.#snapshot.hasTag('standby');
  }

  /** True from the moment that closing begins. */
  get closed(): boolean {
    return this.#snapshot.hasTag('closed') || this.#snapshot.status === 'error';
  }

  /** Resolves once it leads or stands by, and rejects if the first try fails. */
  async start(): Promise<void> {
    this.#actor.start();
    await this.#until(() => this.#snapshot.context.started);
    const { started, failure } = this.#snapshot.context;
    if (!started) throw failure ? RootswapError.from(asFailure(failure)) : this.refusal();
  }

  /** Waits between two terms, for at most one lease. Rejects on a standby. */
  async leading(): Promise<Term<Session>> {
    const settled = (): boolean => this.closed || this.standsBy || this.term !== undefined || this.storeFull;
    if (!settled()) await this.#until(settled, this.#needs.leaseMs);
    const { term } = this;
    if (term && !this.closed) return term;
    throw this.refusal();
  }

  /** Why there is no term. */
  refusal(): RootswapError {
    if (this.closed) return RootswapError.from(orchestratorClosed);
    if (this.standsBy) {
      const message = `This orchestrator stands by; the leader is ${this.leader ?? 'another one'}.`;
      return new RootswapError('not-leader', 'begin', message);
    }
    // An agent or client is told this before it has proved a token, so the store's address is left out.
    if (this.storeFull) {
      return new RootswapError(
        'store-full',
        'store',
        "The disk of the orchestrator's store is full. Free some space there.",
      );
    }
    const why = this.#snapshot.context.failure?.message ?? 'It is being taken again.';
    return new RootswapError('store-unavailable', 'store', `The store's lease is not held. ${why}`);
  }

  /** Whether the store has moved past `epoch`, so that no write of that epoch can still land. */
  async passed(epoch: number, timeoutMs: number): Promise<boolean> {
    const hasPassed = (): boolean => this.#snapshot.context.epoch > epoch;
    await this.#until(() => this.closed || hasPassed(), timeoutMs);
    return hasPassed();
  }

  /** Resolves to a term whose epoch is higher than `epoch`, ending the present one if need be. */
  async raiseAbove(epoch: number): Promise<Term<Session>> {
    await this.leading();
    this.#actor.send({ type: 'raise', above: epoch });
    return this.leading();
  }

  close(): Promise<void> {
    if (!this.closed) this.#actor.send({ type: 'close' });
    return this.#stopped.promise;
  }

  get #snapshot(): Snapshot {
    return this.#actor.getSnapshot();
  }

  async #claim(above: number): Promise<void> {
    const { store, clock, random, logger, leaseMs, address, openSession } = this.#needs;
    // Counted from the request, the leader's lease never ends later here than on the database's clock.
    const validUntil = store.shared ? clock.now() + leaseMs : Infinity;
    let lease;
    try {
      lease = await store.acquire({ holder: this.#holder, address, leaseMs, above });
    } catch (error) {
      return this.#actor.send({ type: 'failed', failure: storeFailure(error) });
    }
    const { epoch, address: leader, remainingMs } = lease;
    if (!lease.taken) return this.#actor.send({ type: 'denied', epoch, leader, remainingMs });
    const onLost = (failure: Failure): void => this.#actor.send({ type: 'lost', failure });
    this.#term = new SpaceAwareTerm({ store, clock, random, logger, openSession, onLost }, epoch, validUntil);
    this.#actor.send({ type: 'granted', epoch, leader, remainingMs: validUntil - clock.now() });
  }

  async #renew(term: Term<Session>): Promise<void> {
    const { store, clock, leaseMs } = this.#needs;
    const validUntil = clock.now() + leaseMs;
    const failure = await store.renew(term.epoch, leaseMs).then(() => undefined, storeFailure);
    // An answer that outlives its term must not reach the next one.
    if (!term.valid) return;
    if (failure) return this.#actor.send({ type: 'renewal.failed', failure });
    term.extend(validUntil);
    this.#actor.send({ type: 'renewed', remainingMs: validUntil - clock.now() });
  }

  /** With its chart dead nothing renews the leader's lease, so the orchestrator must stop acting as leader. */
  #crashed(err: unknown): void {
    this.#term?.end(toFailure(err, 'internal', 'store'));
    this.#needs.logger.error({ err }, 'the leadership statechart failed');
  }

  /** Resolves when the condition holds, the time is up or the chart has stopped. */
  async #until(condition: () => boolean, timeoutMs?: number): Promise<void> {
    if (condition() || this.#snapshot.status !== 'active') return;
    const met = deferred();
    const { unsubscribe } = this.#actor.subscribe({
      next: () => condition() && met.resolve(),
      complete: met.resolve,
      error: () => met.resolve(),
    });
    await (timeoutMs === undefined
      ? met.promise
      : within(this.#needs.clock, timeoutMs, met.promise, () => {}));
    unsubscribe();
  }
}
