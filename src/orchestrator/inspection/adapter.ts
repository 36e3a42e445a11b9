import { createInspector } from '@statelyai/inspect';
import type { AnyActor, AnyEventObject, AnyMachineSnapshot } from 'xstate';
import type { ActorInfo } from '../actors.js';
import { definitionOf } from '../../feed/definition.js';
import type { ActorEntry, ActorKind, EventEntry, SnapshotEntry } from '../../feed/types.js';
import { listedEvent, listedSnapshot } from './fields.js';

/** An actor at one moment. */
export interface Sighting {
  at: number;
  info: ActorInfo;
  actor: AnyActor;
}

/**
 * Puts listed fields into Stately's events. Their inspector is given ids and our copies only: its own observer
 * would serialise whole snapshots, and wait for a timer to do so.
 */
export class Adapter {
  readonly #inspector = createInspector({ send: (event) => void (this.#made = event) });
  #made: object = {};
  #count = 0;

  /** `defined` holds the kinds whose definition the reader has. */
  actor(sighting: Sighting, snapshot: AnyMachineSnapshot, defined: Set<ActorKind>): ActorEntry {
    const { info, actor } = sighting;
    this.#inspector.actor(actor.sessionId, listedSnapshot(info.kind, snapshot));
    const definition = defined.has(info.kind) ? undefined : JSON.stringify(definitionOf(snapshot.machine));
    defined.add(info.kind);
    return Object.assign(this.#take<ActorEntry>(sighting), { name: `${info.kind} ${info.name}`, definition });
  }

  event(sighting: Sighting, event: AnyEventObject): EventEntry {
    this.#inspector.event(sighting.actor.sessionId, listedEvent(sighting.info.kind, event));
    return this.#take(sighting);
  }

  snapshot(
    sighting: Sighting,
    event: AnyEventObject,
    snapshot: AnyMachineSnapshot,
    transitions: SnapshotEntry['transitions'],
  ): SnapshotEntry {
    const { kind } = sighting.info;
    const listed = listedSnapshot(kind, snapshot);
    this.#inspector.snapshot(sighting.actor.sessionId, listed, { event: listedEvent(kind, event) });
    return Object.assign(this.#take<SnapshotEntry>(sighting), { transitions });
  }

  /** The time is the orchestrator's, which the simulator sets. */
  #take<Made>({ at, info: { kind, name }, actor }: Sighting): Made {
    const id = String(++this.#count);
    const ours = {
      id,
      createdAt: String(Math.floor(at)),
      rootId: actor.sessionId,
      at,
      actor: { kind, name },
    };
    return Object.assign(this.#made, ours) as Made;
  }
}
