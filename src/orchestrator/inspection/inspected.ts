// inspection/ turns what the statecharts do into the inspector's feed. It only reads, through these interfaces.
// It may import feed/, model/, generations/ and actors.ts.
import type { Summary } from '../../feed/types.js';
import type { Warning } from '../../feed/warnings.js';
import type { RegistryEvents, RegistryStatus, TargetStatus } from '../../model/api.js';
import type { Clock } from '../../model/clock.js';
import type { Emitter } from '../../model/emitter.js';
import type { Logger } from '../../model/logger.js';
import type { OrderSummary } from '../../model/order.js';
import type { Store } from '../../store/store.js';
import type { Actors } from '../actors.js';
import type { Generations } from '../generations/generations.js';

/** One registry during one term. */
export interface InspectedSession {
  status(): RegistryStatus;
  summary(): Summary;
  fleet: { find(target: string): { status(): TargetStatus } | undefined };
  orders: { list(): OrderSummary[] };
  generations: Pick<Generations, 'find' | 'entries' | 'committed'>;
}

/** One registry across terms. */
export interface InspectedRegistry extends Pick<Emitter<RegistryEvents>, 'on'> {
  name: string;
  warnings: Warning[];
}

export interface InspectedOrchestrator {
  clock: Clock;
  logger: Logger;
  store: Pick<Store, 'history'>;
  actors: Pick<Actors, 'watch' | 'live'>;
  term: { epoch: number; find(registry: string): InspectedSession | undefined } | undefined;
  registries(): InspectedRegistry[];
  events: {
    on(name: 'lead', listener: () => void): () => void;
    on(name: 'registry', listener: (registry: InspectedRegistry) => void): () => void;
  };
}
