// Wires the parts of one orchestrator together. Only api/ and the simulator import this file.
import type { InspectionEvent, Observer } from 'xstate';
import { type Clock, type Random, systemClock, systemRandom } from '../model/clock.js';
import { Emitter } from '../model/emitter.js';
import { type Logger, silentLogger } from '../model/logger.js';
import { checkName } from '../model/names.js';
import { Signer } from '../protocol/keys.js';
import type { Store } from '../store/store.js';
import { Actors } from './actors.js';
import { Leadership } from './leadership/leadership.js';
import { Registry } from './api/registry.js';
import { RegistrySession } from './session.js';
import type { Settings } from './settings.js';
import type { Term } from './leadership/term.js';

export interface CoreOptions {
  store: Store;
  settings: Settings;
  clock?: Clock | undefined;
  random?: Random | undefined;
  /** Default: the store's Ed25519 key. */
  signer?: Signer | undefined;
  logger?: Logger | undefined;
  /** Given each build, so that a simulated clock can wait for it. */
  building?: (<T>(work: Promise<T>) => Promise<T>) | undefined;
  /** Where clients can reach this orchestrator. */
  address?: string | null | undefined;
  inspect?: Observer<InspectionEvent> | ((event: InspectionEvent) => void) | undefined;
}

export interface CoreEvents {
  lead: Term<RegistrySession>;
  /** Another orchestrator holds the leader's lease. */
  follow: undefined;
  registry: Registry;
}

/** The orchestrator without its sockets. The simulator runs it as it is. */
export class OrchestratorCore {
  readonly store: Store;
  readonly settings: Settings;
  readonly clock: Clock;
  readonly random: Random;
  readonly logger: Logger;
  readonly signer: Signer;
  readonly building: NonNullable<CoreOptions['building']>;
  readonly actors: Actors;
  readonly leadership: Leadership<RegistrySession>;
  readonly events = new Emitter<CoreEvents>(['lead', 'follow', 'registry']);
  readonly #registries = new Map<string, Registry>();

  private constructor(options: CoreOptions) {
    const { store, inspect } = options;
    this.store = store;
    this.settings = options.settings;
    this.clock = options.clock ?? systemClock;
    this.random = options.random ?? systemRandom;
    this.logger = options.logger ?? silentLogger;
    this.signer = options.signer ?? new Signer(store.identity.keySeed);
    this.building = options.building ?? ((work) => work);
    this.actors = new Actors(this.clock, this.logger);
    this.leadership = new Leadership<RegistrySession>({
      store,
      clock: this.clock,
      random: this.random,
      logger: this.logger,
      actors: this.actors,
      leaseMs: this.settings.leaseMs,
      address: options.address ?? null,
      openSession: (term, name, { stored, members, orders }) =>
        new RegistrySession(this, term, name, stored, members, orders),
      onLead: (term) => this.events.emit('lead', term),
      onStandby: () => this.events.emit('follow', undefined),
    });
    if (inspect) {
      this.actors.watch((_, event) =>
        typeof inspect === 'function' ? inspect(event) : inspect.next?.(event),
      );
    }
  }

  /** Resolves once it leads or stands by. */
  static async open(options: CoreOptions): Promise<OrchestratorCore> {
    const core = new OrchestratorCore(options);
    await core.leadership.start();
    return core;
  }

  /** Undefined on a standby, and between two terms. */
  get term(): Term<RegistrySession> | undefined {
    return this.leadership.term;
  }

  /** The leader's address, if it is known. */
  get leader(): string | null {
    return this.leadership.leader;
  }

  /** Waits between two terms, and rejects on a standby. */
  leading(): Promise<Term<RegistrySession>> {
    return this.leadership.leading();
  }

  registry(name: string): Registry {
    let registry = this.#registries.get(checkName("A registry's name", name, 'start'));
    if (!registry) {
      this.#registries.set(name, (registry = new Registry(this, name)));
      this.events.emit('registry', registry);
    }
    return registry;
  }

  registries(): Registry[] {
    return [...this.#registries.values()];
  }

  /** Ends the term and frees the leader's lease. The store stays open. */
  async close(): Promise<void> {
    await Promise.all(this.registries().map((registry) => registry.closeWatchers()));
    await this.leadership.close();
  }
}
