// orders/ is the agent's side of work orders: a lease for each, and the runners that do the work.
import type { EngineRoot } from '../../engines/engine.js';
import { type Deferred, deferred, within } from '../../model/clock.js';
import { RootswapError, toFailure } from '../../model/errors.js';
import type { OrderFromOrchestrator } from '../../protocol/orders.js';
import { Lease, type OrderParts } from './lease.js';
import { Pacer } from './pacer.js';

/** The work orders on one target, by the key of each lease. */
export class Orders {
  readonly pacer: Pacer;
  readonly #parts: OrderParts;
  readonly #leases = new Map<string, Lease>();
  /** The highest turn on this connection, so that a repeated offer or hold changes nothing. */
  #turn = 0;
  /** A hold for a candidate has not ended. If that candidate's swap fails, a later push's swap passes its barrier. */
  #drained = false;
  #answered: Deferred<void> | undefined;

  constructor(parts: OrderParts) {
    this.#parts = parts;
    this.pacer = new Pacer(parts.settings.clock);
  }

  find(key: string): Lease | undefined {
    return this.#leases.get(key);
  }

  forget(lease: Lease): void {
    this.#leases.delete(lease.key);
    this.#answered?.resolve();
  }

  receive(message: OrderFromOrchestrator): void {
    const { link, gate } = this.#parts;
    if (link.welcome!.epoch < link.highestEpoch) return;
    if ('turn' in message) {
      if (message.turn <= this.#turn) return;
      this.#turn = message.turn;
    }
    if (message.type === 'order.stage' && !this.#leases.has(message.key)) {
      this.#leases.set(message.key, new Lease(this.#parts, this, message));
    }
    const lease = this.#leases.get(message.key);
    if (lease?.id !== message.order) return;
    lease.tell({ type: 'gate', open: gate.admitAtOnce() !== undefined });
    if (message.type === 'order.arm') lease.arm(message);
    else if (message.type === 'order.hold') lease.tell({ type: 'hold', timeoutMs: message.timeoutMs });
    else if (message.type === 'order.revoke') lease.tell({ type: 'revoke', graceMs: message.graceMs });
    else if (message.type === 'order.drop') lease.tell({ type: 'drop' });
    else if (message.type === 'order.noted') lease.reports.noted(message.seq);
    this.#answered?.resolve();
  }

  greeted(): void {
    this.#turn = 0;
  }

  repeat(connection: 'same' | 'new'): void {
    for (const lease of this.#leases.values()) {
      if (connection === 'same') lease.repeat(connection);
      else {
        this.pacer
          .run(() => this.#leases.has(lease.key) && lease.repeat(connection))
          .catch((error: unknown) => this.#parts.warn(toFailure(error, 'internal', 'order')));
      }
    }
  }

  /** A hold stops orders at once. Reopening waits a microtask: `admit` may check the target's lease, which cannot be done during a transition. */
  gateChanged(): void {
    const { gate } = this.#parts;
    if (!gate.held) this.#drained = false;
    if (this.#leases.size === 0) return;
    const tell = (open: boolean): void => this.#leases.forEach((lease) => lease.tell({ type: 'gate', open }));
    if (gate.held) tell(false);
    else queueMicrotask(() => tell(gate.admitAtOnce() !== undefined));
  }

  /** Refuses a candidate that some order here could not be rebound to. */
  holdFor(candidate: EngineRoot): void {
    this.#drained = true;
    const stuck = new Map<string, string>();
    for (const lease of this.#leases.values()) {
      const obstacle = lease.obstacle(candidate);
      if (obstacle) stuck.set(lease.id, `${lease.id}: ${obstacle}`);
    }
    if (stuck.size === 0) return;
    const message = `Orders cannot be rebound to it; let them end, or revoke them. ${[...stuck.values()].join(' ')}`;
    throw new RootswapError('order-refused', 'hold', message);
  }

  swapped(): void {
    if (this.#drained) this.#leases.forEach((lease) => lease.tell({ type: 'outdated' }));
  }

  /** An order with a worker cannot move to another agent, so a closing agent gives the worker back at once. */
  closing(): void {
    for (const lease of [...this.#leases.values()].filter(({ hasWorker }) => hasWorker)) {
      lease.reports.send();
      lease.leave();
    }
  }

  /** Resolves once the orchestrator has stored where each order stands, or `ms` have passed. */
  async flush(ms: number): Promise<void> {
    if (this.#leases.size === 0) return;
    const { clock } = this.#parts.settings;
    const deadline = clock.now() + ms;
    do {
      const unstored = [...this.#leases.values()].some((lease) => lease.unstored);
      if (!unstored || !this.#parts.isOnline()) return;
      await within(clock, deadline - clock.now(), (this.#answered = deferred()).promise, () => {});
    } while (clock.now() < deadline);
  }

  /** Aborts every order, and resolves once their processes are gone. */
  async dropAll(): Promise<void> {
    const all = [...this.#leases.values()];
    for (const lease of all) lease.leave();
    await Promise.all(all.map((lease) => lease.gone.promise));
  }
}
