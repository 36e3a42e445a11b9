import {
  type Actor,
  type AnyActorRef,
  type AnyStateMachine,
  type InputFrom,
  type InspectionEvent,
  type Subscription,
} from 'xstate';
import type { BoundChart } from '../../machines/port.js';
import type { Clock } from '../model/clock.js';
import type { Logger } from '../model/logger.js';

export interface ActorInfo {
  /** Empty for the leadership actor, which belongs to no registry. */
  registry: string;
  kind: 'leadership' | 'scheduler' | 'registry' | 'candidate' | 'target' | 'order';
  /** A registry's or target's name, a candidate's generation, or an order's id. */
  name: string;
}

export type Timers = Pick<Clock, 'setTimeout' | 'clearTimeout'>;

interface ActorParts<Machine extends AnyStateMachine, Port> {
  input: InputFrom<Machine>;
  port: Port;
  /** Default: the orchestrator's clock. */
  timers?: Timers;
  failed(error: unknown): void;
}

export type ActorWatcher = (info: ActorInfo, event: InspectionEvent) => void;

/** Every running actor of an orchestrator. Inspection is switched on only while someone watches. */
export class Actors {
  readonly #clock: Clock;
  readonly #logger: Logger;
  readonly #live = new Map<AnyActorRef, { info: ActorInfo; inspection?: Subscription | undefined }>();
  readonly #watchers = new Set<ActorWatcher>();

  constructor(clock: Clock, logger: Logger) {
    this.#clock = clock;
    this.#logger = logger;
  }

  get watched(): boolean {
    return this.#watchers.size > 0;
  }

  /** The caller starts the actor, and ends it with `stop`. `failed` is told of a bug that killed it. */
  create<Machine extends AnyStateMachine, Port>(
    chart: BoundChart<Machine, Port>,
    info: ActorInfo,
    { input, port, timers = this.#clock, failed }: ActorParts<Machine, NoInfer<Port>>,
  ): Actor<Machine> {
    const actor = chart.createActor(port, { input, clock: timers, id: info.kind });
    actor.subscribe({ error: failed });
    this.#live.set(actor, { info });
    if (this.watched) {
      this.#inspect(actor);
      this.#tell(info, { type: '@xstate.actor', actorRef: actor, rootId: actor.sessionId });
    }
    return actor;
  }

  stop(actor: AnyActorRef): void {
    actor.stop();
    const inspection = this.#live.get(actor)?.inspection;
    this.#live.delete(actor);
    // The actor may be in its last transition, whose snapshot is still to be seen.
    if (inspection) queueMicrotask(() => inspection.unsubscribe());
  }

  *live(): Generator<{ info: ActorInfo; actor: AnyActorRef }> {
    for (const [actor, { info }] of this.#live) yield { info, actor };
  }

  /** The watcher runs inside transitions, so it must only take note. Returns a function that removes it. */
  watch(watcher: ActorWatcher): () => void {
    if (this.#watchers.size === 0) for (const actor of this.#live.keys()) this.#inspect(actor);
    this.#watchers.add(watcher);
    return () => {
      if (!this.#watchers.delete(watcher) || this.#watchers.size > 0) return;
      for (const entry of this.#live.values()) entry.inspection?.unsubscribe();
    };
  }

  #inspect(actor: AnyActorRef): void {
    const entry = this.#live.get(actor)!;
    entry.inspection = actor.system.inspect((event) => this.#tell(entry.info, event));
  }

  #tell(info: ActorInfo, event: InspectionEvent): void {
    for (const watcher of this.#watchers) {
      try {
        watcher(info, event);
      } catch (err) {
        // A throw inside `inspect` would kill or jam the actor.
        this.#logger.warn({ err }, 'an inspect observer threw');
      }
    }
  }
}
