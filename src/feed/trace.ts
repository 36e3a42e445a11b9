// A push as messages between the orchestrator, the store and the targets, read from its actors' snapshots.
import type { SnapshotEntry, StateValue } from './types.js';

export interface Message {
  at: number;
  /** When the last of `count` like it passed. */
  until: number;
  /** Whom the orchestrator speaks with: a target by its place in `lanes`, the store, or the other targets. */
  party: number | 'store' | 'others';
  direction: 'out' | 'in';
  label: string;
  count: number;
}

export interface Trace {
  generation: number;
  at: number;
  /** The targets that are drawn alone: the first few, and those that went wrong. */
  lanes: string[];
  messages: Message[];
}

const plainLanes = 3;
const maxLanes = 5;
const outward = new Set(['prepare', 'hold', 'swap', 'discard']);
const inward = new Set(['prepared', 'held', 'swapped']);
const endings: Record<string, string> = {
  refused: 'refused',
  disconnected: 'lost',
  evict: 'lost',
  displace: 'lost',
  leave: 'left',
};

/** The dotted path of each state that is active, such as `code.preparing.pushed.loading`. */
export function leavesOf(value: StateValue): string[] {
  if (typeof value === 'string') return [value];
  return Object.entries(value).flatMap(([key, inner]) => {
    const leaves = leavesOf(inner);
    return leaves.length === 0 ? [key] : leaves.map((leaf) => `${key}.${leaf}`);
  });
}

export const isPushed = (value: StateValue): boolean =>
  leavesOf(value).some((leaf) => leaf.startsWith('code.preparing.pushed'));

function add(trace: Trace, at: number, message: Pick<Message, 'party' | 'direction' | 'label'>): Trace {
  const { messages } = trace;
  const like = messages.find(({ party, label }) => party === message.party && label === message.label);
  if (!like) return { ...trace, messages: [...messages, { ...message, at, until: at, count: 1 }] };
  const counted = { ...like, until: at, count: like.count + 1 };
  return { ...trace, messages: messages.map((each) => (each === like ? counted : each)) };
}

export function traceCandidate(trace: Trace, entry: SnapshotEntry, before: StateValue): Trace {
  const { at, event, snapshot } = entry;
  const store = (direction: Message['direction'], label: string): void => {
    trace = add(trace, at, { party: 'store', direction, label });
  };
  if (event.type === 'xstate.init') store('out', 'reserve');
  else if (event.type === 'xstate.done.actor.reserve') store('in', 'reserved');
  else if (event.type === 'xstate.done.actor.commit') {
    store('in', snapshot.value === 'discarded' ? 'refused' : 'committed');
  } else if (event.type.startsWith('xstate.error.actor.')) store('in', 'no answer');
  if (snapshot.value === 'committing' && before !== 'committing') store('out', 'commit');
  return trace;
}

/** Adds a target's transition to the trace. The target takes part in the push, before or after this entry. */
export function traceTarget(trace: Trace, { at, event, actor, snapshot }: SnapshotEntry): Trace {
  const routine = outward.has(event.type) || inward.has(event.type);
  const dropped = !routine && !isPushed(snapshot.value) ? 'lost' : undefined;
  const label = routine ? event.type : (endings[event.type] ?? dropped);
  if (!label) return trace;
  let lane = trace.lanes.indexOf(actor.name);
  if (lane < 0 && trace.lanes.length < (routine ? plainLanes : maxLanes)) {
    lane = trace.lanes.length;
    trace = { ...trace, lanes: [...trace.lanes, actor.name] };
  }
  return add(trace, at, {
    party: lane < 0 ? 'others' : lane,
    direction: outward.has(label) ? 'out' : 'in',
    label,
  });
}
