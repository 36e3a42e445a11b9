import type { AnyActor, AnyEventObject, AnyMachineSnapshot, InspectionEvent } from 'xstate';
import type { ActorInfo } from '../actors.js';
import { Adapter, type Sighting } from './adapter.js';
import { Changes, emptyStatus } from './changes.js';
import { listedOrder } from './fields.js';
import { keptOrders } from '../../feed/state.js';
import type { ActorKind, Entry, SnapshotEntry } from '../../feed/types.js';
import type { InspectedOrchestrator, InspectedRegistry, InspectedSession } from './inspected.js';

export type Reader = (entries: readonly Entry[]) => void;

/** An actor's start, or one event and what came of it. */
interface Step extends Sighting {
  event?: AnyEventObject;
  snapshot?: AnyMachineSnapshot;
  transitions: SnapshotEntry['transitions'];
}

/** A standby asks for the leader's lease five times a second, which would crowd all else out of a recording. */
const isStandbyPoll = ({ transitions }: Step): boolean =>
  transitions.length > 0 && transitions.flat().every((id) => id.startsWith('leadership.standby.'));

const taps = new WeakMap<InspectedOrchestrator, Map<string, Tap>>();

/** Turns what happens in one registry into entries. It exists only while it has a reader, and sets no timer. */
export class Tap {
  readonly #orchestrator: InspectedOrchestrator;
  readonly #name: string;
  readonly #readers = new Set<Reader>();
  readonly #adapter = new Adapter();
  readonly #changes = new Changes();
  readonly #defined = new Set<ActorKind>();
  readonly #undo: (() => void)[] = [];
  /** Steps in the order they began. Their snapshots come in another: a nested event's precedes its sender's. */
  #noted: (Step | Entry)[] = [];
  /** Steps whose snapshot is still to come. */
  #open: Step[] = [];
  #registry: InspectedRegistry | undefined;
  #due = false;
  #wallOffset = 0;

  private constructor(orchestrator: InspectedOrchestrator, name: string) {
    this.#orchestrator = orchestrator;
    this.#name = name;
    this.#undo.push(
      orchestrator.actors.watch((info, event) => this.#concerns(info) && this.#inspect(info, event)),
      orchestrator.events.on('lead', () => this.#tell(this.sync())),
    );
    // Watching must not make a registry, so one that is yet to come is waited for.
    const registry = orchestrator.registries().find((each) => each.name === name);
    if (registry) this.#listen(registry);
    else
      this.#undo.push(orchestrator.events.on('registry', (made) => made.name === name && this.#listen(made)));
  }

  /** The reader is given a sync at once, then every entry until `close`. It must only take note. */
  static open(
    orchestrator: InspectedOrchestrator,
    name: string,
    reader: Reader,
  ): { tap: Tap; close(): void } {
    const open = taps.get(orchestrator) ?? new Map<string, Tap>();
    const tap = open.get(name) ?? new Tap(orchestrator, name);
    taps.set(orchestrator, open.set(name, tap));
    reader(tap.sync());
    tap.#readers.add(reader);
    const close = (): void => {
      tap.flush();
      if (!tap.#readers.delete(reader) || tap.#readers.size > 0) return;
      for (const undo of tap.#undo) undo();
      open.delete(name);
    };
    return { tap, close };
  }

  get session(): InspectedSession | undefined {
    return this.#orchestrator.term?.find(this.#name);
  }

  /** The wall clock with the monotonic one's fractions. It follows a step of the wall clock, as after a sleep. */
  now(): number {
    const { clock } = this.#orchestrator;
    const now = clock.now();
    const offset = clock.wall() - now;
    if (Math.abs(offset - this.#wallOffset) > 1000) this.#wallOffset = offset;
    return Math.round((now + this.#wallOffset) * 100) / 100;
  }

  /** The present state, as entries. What was noted before goes to the readers first. */
  sync(dropped = 0): Entry[] {
    this.flush();
    this.#changes.forget();
    this.#defined.clear();
    const at = this.now();
    const status = this.session?.status() ?? emptyStatus(this.#name, this.#orchestrator.term?.epoch ?? null);
    const orders = keptOrders(this.session?.orders.list().map(listedOrder) ?? []);
    const warnings = this.#registry?.warnings ?? [];
    const entries: Entry[] = [{ type: 'rootswap.sync', at, status, orders, warnings, dropped }];
    const defined = new Set<ActorKind>();
    for (const { info, actor } of this.#orchestrator.actors.live()) {
      if (!this.#concerns(info)) continue;
      entries.push(this.#adapter.actor({ at, info, actor: actor as AnyActor }, actor.getSnapshot(), defined));
    }
    return entries;
  }

  flush(): void {
    if (!this.#due) return;
    const noted = this.#noted;
    this.#due = false;
    this.#noted = [];
    this.#open = [];
    const entries: Entry[] = [];
    for (const step of noted) {
      if ('type' in step) entries.push(step);
      else if (!step.snapshot || isStandbyPoll(step)) continue;
      else if (!step.event) entries.push(this.#adapter.actor(step, step.snapshot, this.#defined));
      else {
        entries.push(this.#adapter.event(step, step.event));
        entries.push(this.#adapter.snapshot(step, step.event, step.snapshot, step.transitions));
      }
    }
    entries.push(...this.#changes.take(this.session, this.now()));
    if (entries.length > 0) this.#tell(entries);
  }

  /** The leadership actor belongs to no registry, and is in the feed of each. */
  #concerns({ kind, registry }: ActorInfo): boolean {
    return kind === 'leadership' || registry === this.#name;
  }

  #tell(entries: readonly Entry[]): void {
    for (const reader of this.#readers) reader(entries);
  }

  #listen(registry: InspectedRegistry): void {
    this.#registry = registry;
    const note = (entry: Entry): void => {
      this.#changes.noteSummary();
      this.#noted.push(entry);
      this.#schedule();
    };
    this.#undo.push(
      registry.on('phase', (phase) => note({ type: 'rootswap.phase', at: this.now(), phase })),
      registry.on('canary', () => {
        this.#changes.noteTrial();
        this.#schedule();
      }),
      registry.on('push', (push) => note({ type: 'rootswap.push', at: this.now(), push })),
      registry.on('order', (order) =>
        note({ type: 'rootswap.order', at: this.now(), order: listedOrder(order) }),
      ),
      registry.on('warning', (failure) => {
        const generation = this.session?.generations.committed?.generation;
        note({ type: 'rootswap.warning', at: this.now(), generation, failure });
      }),
    );
  }

  /** Runs inside transitions. Snapshots are immutable, so holding one is enough. */
  #inspect(info: ActorInfo, inspected: InspectionEvent): void {
    const actor = inspected.actorRef as AnyActor;
    // An invoked promise is no statechart, and its input and output are not listed.
    if (inspected.type === '@xstate.action' || actor.sessionId !== inspected.rootId) return;
    const event = 'event' in inspected ? inspected.event : undefined;
    if (info.kind === 'leadership' && (event?.type === 'renewal.due' || event?.type === 'renewed')) return;
    const heartbeat = info.kind === 'target' && event?.type === 'heartbeat';
    if (info.kind === 'target') this.#changes.noteTarget(info.name, heartbeat);
    else this.#changes.noteSummary();
    this.#schedule();
    if (heartbeat) return;

    const begin = (): Step => {
      const step: Step = { at: this.now(), info, actor, transitions: [], ...(event && { event }) };
      this.#noted.push(step);
      return step;
    };
    if (inspected.type === '@xstate.actor') begin().snapshot = actor.getSnapshot();
    else if (inspected.type === '@xstate.event') this.#open.push(begin());
    else {
      // An actor takes its events in order, so each result is for the oldest that it has open.
      const index = this.#open.findIndex((step) => step.actor === actor && event?.type !== 'xstate.stop');
      const step = this.#open[index];
      if (inspected.type === '@xstate.microstep') {
        for (const { source, target = [] } of inspected._transitions) {
          for (const { id } of target) step?.transitions.push([source.id, id]);
        }
      } else if (inspected.type === '@xstate.snapshot') {
        Object.assign(step ?? begin(), { event, snapshot: inspected.snapshot });
        if (step) this.#open.splice(index, 1);
      }
    }
  }

  #schedule(): void {
    if (this.#due) return;
    this.#due = true;
    queueMicrotask(() => {
      try {
        this.flush();
      } catch (err) {
        this.#orchestrator.logger.error({ err }, "the inspector's feed failed");
      }
    });
  }
}
