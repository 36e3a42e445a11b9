import type { RegistryEvents, RegistryStatus } from '../model/api.js';
import type { Emitter } from '../model/emitter.js';
import { type Failure, RootswapError } from '../model/errors.js';
import type { Logger } from '../model/logger.js';
import { compareNames } from '../model/names.js';
import type { Channel } from '../protocol/channel.js';
import type { StoredRegistry } from '../store/store.js';
import type { Candidate } from './push/candidate.js';
import { Calls } from './fleet/calls.js';
import { Fleet } from './fleet/fleet.js';
import { Generations } from './generations/generations.js';
import type { OrchestratorCore } from './core.js';
import { Orders } from './orders/orders.js';
import { Scheduler } from './push/scheduler.js';
import { OfferEncoder } from './push/offer-encoder.js';
import { isDefinite, type Term } from './leadership/term.js';
import type { Traffic } from './generations/traffic.js';

/** One registry during one term. The `Registry` that users hold outlives it. */
export class RegistrySession {
  readonly events: Emitter<RegistryEvents>;
  readonly traffic: Traffic;
  readonly logger: Logger;
  readonly generations: Generations;
  readonly fleet: Fleet;
  readonly queue: Scheduler;
  readonly calls: Calls;
  readonly orders: Orders;
  /** The candidate, from its number until it is confirmed or discarded. */
  attempt: Candidate | undefined;
  #turn = 0;

  constructor(
    readonly host: OrchestratorCore,
    readonly term: Term<RegistrySession>,
    readonly name: string,
    stored: StoredRegistry,
    members: ReadonlyMap<string, unknown>,
    orders: ReadonlyMap<string, unknown> = new Map(),
  ) {
    this.events = host.registry(name).events;
    this.traffic = host.registry(name).traffic;
    this.logger = host.logger.child({ registry: name });
    this.generations = new Generations(this, stored);
    this.queue = new Scheduler(this);
    const { settings, clock, random, signer, actors, store } = host;
    const { events, logger, generations } = this;
    const nextTurn = (): number => this.nextTurn();
    const shared = { registry: name, settings, clock, actors, term, events, logger, generations, nextTurn };
    const fleet = (this.fleet = new Fleet({
      ...shared,
      traffic: this.traffic,
      sharedStore: store.shared,
      encodeCommitted: () => new OfferEncoder(this, generations.committed!, settings.prepareTimeoutMs),
      listener: {
        changed: () => this.queue.wake(),
        answered: (target, answer) => this.attempt?.answered(target, answer),
        lost: (target) => this.attempt?.lost(target),
        left: (target) => this.attempt?.left(target),
        settled: (target) => this.attempt?.settled(target),
      },
      inbox: {
        result: (target, message) => this.calls.answered(target, message),
        order: (target, message) => this.orders.receive(target, message),
        disconnected: (target) => {
          this.calls.lost(target);
          this.orders.lost(target);
        },
      },
    }));
    this.calls = new Calls({ clock, settings, fleet });
    this.orders = new Orders({
      ...shared,
      storeId: store.identity.storeId,
      random,
      signer,
      fleet,
      isDefinite,
      brokenError: () => this.brokenError(),
    });
    this.fleet.restore(members);
    this.orders.restore(orders);
    // Only now, since an order may pin a generation that the policy would let go.
    this.generations.applyPolicy();
  }

  nextTurn(): number {
    return ++this.#turn;
  }

  brokenError(): RootswapError {
    const doubtful = this.attempt?.doubtful() ?? [];
    const why =
      doubtful.length > 0
        ? `the swap is in doubt on ${listOf(doubtful)}`
        : "an operation's outcome is unknown; registry.recover() ends that";
    return new RootswapError('broken', 'begin', `The registry ${this.name} is broken: ${why}.`);
  }

  /** Stops waiting for a doubt to be settled. */
  recover(): void {
    if (this.attempt) this.attempt.tell({ type: 'recover' });
    else this.generations.recover();
    this.queue.wake();
  }

  status(): RegistryStatus {
    const targets = this.fleet.targets().map((target) => target.status());
    return { ...this.summary(), targets: targets.sort((a, b) => compareNames(a.name, b.name)) };
  }

  /** The status without its targets, so that its cost does not grow with the fleet. */
  summary(): Omit<RegistryStatus, 'targets'> {
    const { generations, attempt } = this;
    return {
      name: this.name,
      state: generations.state,
      generation: generations.committed?.generation ?? null,
      digest: generations.committed?.digest ?? null,
      epoch: this.term.epoch,
      generations: generations.status(),
      candidate: attempt ? { key: attempt.job.key, generation: attempt.number, state: attempt.state } : null,
      queued: this.queue.size,
    };
  }

  /** The last committed generation; 0 for none. */
  get committedGeneration(): number {
    return this.generations.committed?.generation ?? 0;
  }

  /** Takes over a target's channel after its handshake. */
  join(channel: Channel, local: boolean): void {
    this.fleet.join(channel, local);
  }

  finish(why: Failure): Promise<void> {
    return this.queue.finish(why);
  }

  end(why: Failure): void {
    this.queue.end();
    this.attempt?.tell({ type: 'interrupt' });
    this.orders.end(why);
    this.fleet.end();
    this.generations.end(why.code === 'closed');
  }
}

/** Names for a message, which must stay short for a fleet of any size. */
export function listOf(names: readonly string[]): string {
  return names.slice(0, 5).join(', ') + (names.length > 5 ? ` and ${names.length - 5} more` : '');
}
