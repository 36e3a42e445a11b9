import type { TargetStatus } from '../model/api.js';
import type { PushRecord } from '../model/push.js';
import type {
  ActorKind,
  Entry,
  ListedEvent,
  ListedOrder,
  ListedSnapshot,
  SnapshotEntry,
  Summary,
} from './types.js';
import { summaryAfter } from './samples.js';
import { type Warning, withWarning } from './warnings.js';
import { isPushed, leavesOf, type Trace, traceCandidate, traceTarget } from './trace.js';

export interface ActorState {
  kind: ActorKind;
  name: string;
  sessionId: string;
  snapshot: ListedSnapshot;
  /** The last event that made it change state. */
  moved?: { at: number; event: ListedEvent; transitions: SnapshotEntry['transitions'] } | undefined;
}

/** A registry as the entries so far describe it. The maps change in place; nothing else inside does. */
export interface FeedState {
  at: number;
  summary: Summary | null;
  definitions: Partial<Record<ActorKind, string>>;
  /** By `slotOf`. The last candidate stays once it has ended. */
  actors: Map<string, ActorState>;
  targets: Map<string, TargetStatus>;
  /** Orders, pushes, traces and warnings are each listed newest first. */
  orders: ListedOrder[];
  pushes: PushRecord[];
  traces: Trace[];
  warnings: Warning[];
}

export const keptPushes = 50;
const keptEndedOrders = 50;

export const slotOf = ({ kind, name }: { kind: ActorKind; name: string }): string =>
  kind === 'target' || kind === 'order' ? `${kind} ${name}` : kind;

export function emptyFeedState(): FeedState {
  const lists = { orders: [], pushes: [], traces: [], warnings: [] };
  return { at: 0, summary: null, definitions: {}, actors: new Map(), targets: new Map(), ...lists };
}

export const copyFeedState = (feed: FeedState): FeedState => ({
  ...feed,
  actors: new Map(feed.actors),
  targets: new Map(feed.targets),
});

export const isOpen = ({ state }: ListedOrder): boolean => ['running', 'held', 'unknown'].includes(state);

/** All that are open, and those that ended last. */
export function keptOrders(orders: ListedOrder[]): ListedOrder[] {
  const ended = orders.filter((order) => !isOpen(order));
  if (ended.length <= keptEndedOrders) return orders;
  const old = new Set(ended.sort((a, b) => b.updatedAt - a.updatedAt).slice(keptEndedOrders));
  return orders.filter((order) => !old.has(order));
}

function addOrder(feed: FeedState, order: ListedOrder): void {
  const index = feed.orders.findIndex(({ id }) => id === order.id);
  const orders = index < 0 ? [order, ...feed.orders] : feed.orders.with(index, order);
  feed.orders = isOpen(order) ? orders : keptOrders(orders);
}

/** The newest of both lists. For one key, the record in `newer` counts. */
export function withPushes(pushes: readonly PushRecord[], newer: readonly PushRecord[]): PushRecord[] {
  const keys = new Set(newer.map(({ key }) => key));
  const all = [...newer, ...pushes.filter(({ key }) => !keys.has(key))];
  return all.sort((a, b) => b.at - a.at).slice(0, keptPushes);
}

/** A restored backup has lost pushes, and gives their numbers to others. */
function replacePushes(feed: FeedState, pushes: readonly PushRecord[]): void {
  const keys = new Set(pushes.map(({ key }) => key));
  const lost = feed.pushes.filter(({ key, outcome }) => !keys.has(key) && outcome !== 'unchanged');
  feed.traces = feed.traces.filter(
    (trace) => !lost.some(({ generation }) => generation === trace.generation),
  );
  feed.pushes = withPushes([], pushes);
}

function updateTrace(feed: FeedState, generation: unknown, update: (trace: Trace) => Trace): void {
  feed.traces = feed.traces.map((trace) => (trace.generation === generation ? update(trace) : trace));
}

/** The fleet follows each step of a statechart, and does not wait for the status that sums them up. */
function followTarget(feed: FeedState, name: string, { value, context }: ListedSnapshot): void {
  const leaves = leavesOf(value).map((leaf) => leaf.split('.'));
  const [, state, why] = leaves.find(([region]) => region === 'code') ?? [];
  const [, link] = leaves.find(([region]) => region === 'link') ?? [];
  const unreported = { name, engine: '', held: false, pins: 0, draining: [], counts: [] };
  const { reason: _, failure, ...known }: Partial<TargetStatus> = feed.targets.get(name) ?? {};
  feed.targets.set(name, {
    ...unreported,
    ...known,
    state: state as TargetStatus['state'],
    link: link === 'connected' || link === 'handshaking' ? link : 'lost',
    generation: typeof context.root === 'number' ? context.root : null,
    ...(state === 'broken' && { reason: why === 'failed' || why === 'ahead' ? why : 'in-doubt' }),
    ...(state === 'broken' && failure && { failure }),
  });
}

function applySnapshot(feed: FeedState, entry: SnapshotEntry): void {
  const { at, actor, event, snapshot, transitions } = entry;
  const slot = slotOf(actor);
  const before = feed.actors.get(slot);
  // A displaced incarnation lives on for a while beside the one that took its name.
  if (before?.sessionId !== entry.sessionId) return;
  const moved = transitions.length > 0 ? { at, event, transitions } : before.moved;
  feed.actors.set(slot, { ...before, snapshot, moved });
  if (actor.kind === 'registry' && feed.summary) {
    feed.summary = { ...feed.summary, state: snapshot.value as Summary['state'] };
  } else if (actor.kind === 'candidate') {
    const generation = Number(actor.name);
    if (event.type === 'xstate.init') {
      const others = feed.traces.filter((trace) => trace.generation !== generation);
      feed.traces = [{ generation, at, lanes: [], messages: [] }, ...others].slice(0, keptPushes);
    }
    updateTrace(feed, generation, (trace) => traceCandidate(trace, entry, before.snapshot.value));
  } else if (actor.kind === 'target') {
    followTarget(feed, actor.name, snapshot);
    const part = [before.snapshot, snapshot].find(({ value }) => isPushed(value));
    if (part) updateTrace(feed, part.context.offered, (trace) => traceTarget(trace, entry));
  } else if (actor.kind === 'order' && snapshot.status !== 'active') feed.actors.delete(slot);
}

export function apply(feed: FeedState, entry: Entry): void {
  feed.at = Math.max(feed.at, entry.at);
  switch (entry.type) {
    case 'rootswap.sync': {
      const { targets, ...summary } = entry.status;
      // A restarted orchestrator has forgotten its warnings. They hold while the same generation is active.
      const same = feed.summary?.generation === summary.generation && feed.summary.digest === summary.digest;
      feed.warnings = (entry.warnings ?? []).reduceRight(withWarning, same ? feed.warnings : []);
      feed.summary = summary;
      feed.targets = new Map(targets.map((target) => [target.name, target]));
      feed.actors = new Map();
      feed.orders = entry.orders;
      // A trace with a gap in it would mislead. History still tells of its push.
      const ended = new Set(feed.pushes.map(({ generation }) => generation));
      feed.traces = feed.traces.filter(({ generation }) => ended.has(generation));
      return;
    }
    case '@xstate.actor': {
      const { actor, sessionId, snapshot, definition } = entry;
      if (definition) feed.definitions = { ...feed.definitions, [actor.kind]: definition };
      return void feed.actors.set(slotOf(actor), { ...actor, sessionId, snapshot });
    }
    case '@xstate.snapshot':
      return applySnapshot(feed, entry);
    case 'rootswap.status':
      feed.summary = summaryAfter(feed.summary, entry);
      for (const target of entry.targets) feed.targets.set(target.name, target);
      for (const name of entry.left) {
        feed.targets.delete(name);
        feed.actors.delete(slotOf({ kind: 'target', name }));
      }
      return;
    case 'rootswap.history':
      return replacePushes(feed, entry.pushes);
    case 'rootswap.push':
      return void (feed.pushes = withPushes(feed.pushes, [entry.push]));
    case 'rootswap.order':
      return addOrder(feed, entry.order);
    case 'rootswap.warning': {
      const { at, failure, generation = feed.summary?.generation ?? undefined } = entry;
      feed.warnings = withWarning(feed.warnings, { at, generation, failure });
    }
  }
}
