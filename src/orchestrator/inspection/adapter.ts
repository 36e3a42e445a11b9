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

/** The release of `@statelyai/inspect` whose events these are. A test compares the two. */
const formatVersion = '0.7.2';

/** Puts listed fields into events of Stately's format. */
export class Adapter {
  #count = 0;

  /** `defined` holds the kinds whose definition the reader has. */
  actor(sighting: Sighting, snapshot: AnyMachineSnapshot, defined: Set<ActorKind>): ActorEntry {
    const { kind, name } = sighting.info;
    const definition = defined.has(kind) ? undefined : JSON.stringify(definitionOf(snapshot.machine));
    defined.add(kind);
    return {
      type: '@xstate.actor',
      name: `${kind} ${name}`,
      definition,
      snapshot: listedSnapshot(kind, snapshot),
      ...this.#envelope(sighting),
    };
  }

  event(sighting: Sighting, event: AnyEventObject): EventEntry {
    return {
      type: '@xstate.event',
      event: listedEvent(sighting.info.kind, event),
      ...this.#envelope(sighting),
    };
  }

  snapshot(
    sighting: Sighting,
    event: AnyEventObject,
    snapshot: AnyMachineSnapshot,
    transitions: SnapshotEntry['transitions'],
  ): SnapshotEntry {
    const { kind } = sighting.info;
    return {
      type: '@xstate.snapshot',
      snapshot: listedSnapshot(kind, snapshot),
      event: listedEvent(kind, event),
      transitions,
      ...this.#envelope(sighting),
    };
  }

  /** The time is the orchestrator's, which the simulator sets. */
  #envelope({ at, info: { kind, name }, actor: { sessionId } }: Sighting) {
    return {
      _version: formatVersion,
      id: String(++this.#count),
      createdAt: String(Math.floor(at)),
      sessionId,
      rootId: sessionId,
      at,
      actor: { kind, name },
    };
  }
}
