// What orders need of the rest of a registry.
import type { RegistryEvents } from '../../model/api.js';
import type { Clock, Random } from '../../model/clock.js';
import type { Emitter } from '../../model/emitter.js';
import type { Failure, RootswapError } from '../../model/errors.js';
import type { Logger } from '../../model/logger.js';
import type { RootId } from '../../model/manifest.js';
import type { Signer } from '../../protocol/keys.js';
import type { OrchestratorMessage } from '../../protocol/messages.js';
import type { Write } from '../../store/store.js';
import type { Actors } from '../actors.js';
import type { Settings } from '../settings.js';
import type { OrderSource } from './reader.js';

/** A target, as far as an order is concerned. */
export interface OrderTarget {
  readonly name: string;
  readonly incarnation: string;
  readonly root: RootId | null;
  readonly ahead: boolean;
  readonly broken: boolean;
  readonly awaitsCode: boolean;
  send(message: OrchestratorMessage): void;
  warn(failure: Failure): void;
  tell(event: { type: 'disconnected' }): void;
}

export interface OrderNeeds {
  registry: string;
  storeId: string;
  store: OrderSource;
  settings: Pick<Settings, 'leaseMs' | 'prepareTimeoutMs' | 'limits'>;
  clock: Clock;
  random: Random;
  logger: Logger;
  signer: Pick<Signer, 'sign'>;
  actors: Pick<Actors, 'create' | 'stop'>;
  events: Pick<Emitter<RegistryEvents>, 'has' | 'emit'>;
  term: {
    readonly epoch: number;
    readonly signal: AbortSignal;
    readonly failure: Failure | undefined;
    crashed(error: unknown): void;
  };
  fleet: {
    /** By incarnation. */
    readonly members: ReadonlyMap<string, OrderTarget>;
    readonly connected: { has(target: OrderTarget): boolean };
    require(name: string): OrderTarget;
    choose(): OrderTarget;
  };
  generations: {
    readonly state: string;
    readonly committed: RootId | undefined;
    /** Pins a generation, and returns a function that releases it. */
    keep(generation: number): () => void;
    save(write: Write): Promise<void>;
  };
  nextTurn(): number;
  brokenError(): RootswapError;
  /** Whether a write that failed with this error certainly left the store unchanged. */
  isDefinite(error: unknown): boolean;
}
