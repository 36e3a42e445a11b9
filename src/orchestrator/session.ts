// Wires the parts of one registry together. No part imports this file: each declares what it needs.
import type { RegistryEvents, RegistryStatus } from '../model/api.js';
import type { Clock, Random } from '../model/clock.js';
import type { Emitter } from '../model/emitter.js';
import { listOf } from '../model/list.js';
import { type Failure, RootswapError } from '../model/errors.js';
import type { Logger } from '../model/logger.js';
import { compareNames } from '../model/names.js';
import type { Channel } from '../protocol/channel.js';
import type { Signer } from '../protocol/keys.js';
import type { Store, StoredRegistry } from '../store/store.js';
import type { Actors } from './actors.js';
import { Calls } from './fleet/calls.js';
import { Fleet } from './fleet/fleet.js';
import type { Target } from './fleet/target.js';
import { Generations } from './generations/generations.js';
import type { Traffic } from './generations/traffic.js';
import { isDefinite, type Term } from './leadership/term.js';
import { Orders } from './orders/orders.js';
import type { StoredOrders } from './orders/reader.js';
import { Candidate, type CandidateNeeds } from './push/candidate.js';
import { OfferEncoder } from './push/offer-encoder.js';
import { Scheduler } from './push/scheduler.js';
import type { Settings } from './settings.js';

/** What outlives a term, and so comes from the orchestrator. */
interface SessionNeeds {
  readonly settings: Settings;
  readonly clock: Clock;
  readonly random: Random;
  readonly signer: Signer;
  readonly actors: Actors;
  readonly logger: Logger;
  readonly store: Pick<Store, 'identity' | 'shared' | 'recordIds' | 'findRecords'>;
  registry(name: string): { readonly events: Emitter<RegistryEvents>; readonly traffic: Traffic };
}

/** One registry during one term. The `Registry` that users hold outlives it. */
export class RegistrySession {
  readonly settings: Settings;
  readonly events: Emitter<RegistryEvents>;
  readonly traffic: Traffic;
  readonly logger: Logger;
  readonly generations: Generations;
  readonly fleet: Fleet;
  readonly scheduler: Scheduler<Candidate, Target>;
  readonly calls: Calls;
  readonly orders: Orders;

  constructor(
    needs: SessionNeeds,
    readonly term: Term<RegistrySession>,
    readonly name: string,
    stored: StoredRegistry,
    members: ReadonlyMap<string, unknown>,
    orders: StoredOrders,
  ) {
    const { settings, clock, random, signer, actors, store } = needs;
    const { storeId } = store.identity;
    const { events, traffic } = needs.registry(name);
    const logger = needs.logger.child({ registry: name });
    this.settings = settings;
    this.events = events;
    this.traffic = traffic;
    this.logger = logger;

    let turn = 0;
    const nextTurn = (): number => ++turn;
    const brokenError = (): RootswapError => this.brokenError();
    const changed = (): void => this.scheduler.changed();
    const common = { registry: name, settings, clock, random, actors, term, events, logger };

    const generations = (this.generations = new Generations(
      { ...common, keep: settings.keep, brokenError, stateChanged: changed },
      stored,
    ));
    const shared = { ...common, generations, nextTurn, isDefinite, brokenError };
    const scope = { storeId, epoch: term.epoch, registry: name };
    const offers = { scope, signer, generations, frameBytes: settings.limits.frameBytes };

    const fleet = (this.fleet = new Fleet({
      ...shared,
      traffic,
      sharedStore: store.shared,
      encodeCommitted: () => new OfferEncoder(offers, generations.committed!, settings),
      listener: {
        changed: () => {
          changed();
          this.candidate?.fleetChanged();
        },
        answered: (target, answer) => this.candidate?.answered(target, answer),
        lost: (target, dismissed) => this.candidate?.lost(target, dismissed),
        left: (target) => this.candidate?.left(target),
        settled: (target) => this.candidate?.settled(target),
      },
      inbox: {
        result: (target, message) => this.calls.answered(target, message),
        tried: (target, report) => this.candidate?.tried(target, report),
        order: (target, message) => this.orders.receive(target, message),
        disconnected: (target) => {
          this.calls.lost(target);
          this.orders.lost(target);
        },
      },
    }));
    const forCandidates: CandidateNeeds = {
      ...shared,
      fleet,
      scope,
      signer,
      traffic,
      encodeOffer: (...terms) => new OfferEncoder(offers, ...terms),
      ordersRebound: () => this.orders.rebound(),
    };
    this.scheduler = new Scheduler({
      ...shared,
      fleet,
      comparePackages: (built, strict) =>
        fleet.targets().flatMap((target) => target.comparePackages(built, strict) ?? []),
      notRunning: (generation) =>
        fleet
          .targets()
          .filter(({ root, dismissal }) => !dismissal && root?.generation !== generation)
          .map(({ name }) => name),
      createCandidate: (push, plan, listener) => new Candidate(forCandidates, push, plan, listener),
    });
    this.calls = new Calls({ clock, settings, fleet });
    this.orders = new Orders({ ...shared, store, storeId, signer, fleet });

    fleet.restore(members);
    this.orders.restore(orders);
    // Apply retention after restoring orders: an order may pin a generation that retention would release.
    generations.applyPolicy();
  }

  get candidate(): Candidate | undefined {
    return this.scheduler.candidate;
  }

  /** The last committed generation; 0 for none. */
  get committedGeneration(): number {
    return this.generations.committed?.generation ?? 0;
  }

  brokenError(): RootswapError {
    const doubtful = this.candidate?.doubtful() ?? [];
    const why =
      doubtful.length > 0
        ? `the swap is in doubt on ${listOf(doubtful)}`
        : "an operation's outcome is unknown; registry.recover() ends that";
    return new RootswapError('broken', 'begin', `The registry ${this.name} is broken: ${why}.`);
  }

  /** Stops waiting for a doubt to be settled. */
  recover(): void {
    this.scheduler.recover();
  }

  status(): RegistryStatus {
    const targets = this.fleet.targets().map((target) => target.status());
    const waiting = this.scheduler.waiting();
    return {
      ...this.summary(),
      ...(waiting.length > 0 && { waiting }),
      targets: targets.sort((a, b) => compareNames(a.name, b.name)),
    };
  }

  /** The status without its targets, so that its cost does not grow with the fleet. */
  summary(): Omit<RegistryStatus, 'targets'> {
    const { generations, candidate } = this;
    return {
      name: this.name,
      state: generations.state,
      generation: generations.committed?.generation ?? null,
      digest: generations.committed?.digest ?? null,
      epoch: this.term.epoch,
      generations: generations.status(),
      candidate: candidate?.status() ?? null,
      queued: this.scheduler.size,
    };
  }

  /** Takes over a target's channel after its handshake. */
  join(channel: Channel, local: boolean): void {
    this.fleet.join(channel, local);
  }

  async finish(why: Failure): Promise<void> {
    await Promise.all([this.scheduler.finish(why), this.orders.flush()]);
  }

  end(why: Failure): void {
    this.scheduler.end(why);
    this.orders.end(why);
    this.fleet.end();
    this.generations.end(why.code === 'closed');
  }
}
