// Which of the log's entries concern an actor or a push.
import type { Log } from '../src/feed/log.js';
import { slotOf } from '../src/feed/state.js';
import type { Entry } from '../src/feed/types.js';

/** The names of the targets that an entry tells of. */
export function targetsOf(entry: Entry): string[] {
  const names = (...given: unknown[]): string[] => given.flat().filter((name) => typeof name === 'string');
  switch (entry.type) {
    case 'rootswap.warning':
      return names(entry.failure.target);
    case 'rootswap.order':
      return [entry.order.target];
    case 'rootswap.status':
      return names(
        entry.targets.map(({ name }) => name),
        entry.left,
      );
    case 'rootswap.push': {
      const { targets, inDoubt, behind, failure, warnings = [] } = entry.push;
      return names(
        targets,
        inDoubt,
        behind,
        failure?.target,
        warnings.map(({ target }) => target),
      );
    }
    case '@xstate.actor':
      return names(entry.actor.kind === 'target' && entry.actor.name);
    case '@xstate.snapshot':
      return names(entry.actor.kind === 'target' ? entry.actor.name : entry.event.target);
    default:
      return [];
  }
}

/** `actor` is a kind, or one actor's slot. The status that heartbeats and a trial's reports bring is no step. */
export function isStep(entry: Entry, actor: string | undefined): boolean {
  if (entry.type === 'rootswap.status' && entry.periodic && entry.left.length === 0) return false;
  if (!actor) return true;
  if (actor === 'target') return targetsOf(entry).length > 0;
  if (actor.startsWith('target ')) return targetsOf(entry).includes(actor.slice('target '.length));
  if (entry.type === 'rootswap.order') return actor === 'order' || actor === `order ${entry.order.id}`;
  return 'actor' in entry && (entry.actor.kind === actor || slotOf(entry.actor) === actor);
}

/** The slot of each target and order that the log has known, also those that have left or ended. */
export function slotsIn({ base, head, entries }: Log): string[] {
  const slots = new Set([...base.targets.keys(), ...head.targets.keys()].map((name) => `target ${name}`));
  for (const { id } of head.orders) slots.add(`order ${id}`);
  for (const entry of entries) {
    if (entry.type === '@xstate.actor' && entry.actor.kind === 'target') slots.add(slotOf(entry.actor));
    else if (entry.type === 'rootswap.order') slots.add(`order ${entry.order.id}`);
  }
  return [...slots];
}

function keyOf(entry: Entry): unknown {
  if (entry.type === 'rootswap.push') return entry.push.key;
  if (entry.type === 'rootswap.phase') return entry.phase.key;
  return entry.type === '@xstate.snapshot' ? entry.event.key : undefined;
}

type Filter = (entry: Entry, place: number) => boolean;

/** The entries that name a push, and all from its candidate's start to its end that name no other. */
function pushFilter({ head, entries }: Log, key: string): Filter {
  const { candidate } = head.summary ?? {};
  const push = head.pushes.find((each) => each.key === key);
  const running = !push && candidate?.key === key;
  const generation = running ? candidate.generation : push?.outcome !== 'unchanged' && push?.generation;
  const marks = (entry: Entry): boolean =>
    'actor' in entry
      ? entry.actor.kind === 'candidate' &&
        entry.actor.name === String(generation) &&
        entry.at >= (push?.at ?? 0) - 1000
      : entry.type === 'rootswap.push' && entry.push.key === key;
  const first = entries.findIndex(marks);
  const last = running ? Infinity : entries.findLastIndex(marks);
  return (entry, place) => {
    const named = keyOf(entry);
    return named === undefined ? first >= 0 && place >= first && place <= last : named === key;
  };
}

/** Only the event log shows which push it is narrowed to, so only there does that count. */
export function stepFilter(
  log: Log,
  { actor, view, push }: Partial<Record<'actor' | 'view' | 'push', string>>,
): Filter {
  const inPush = view === 'events' && push ? pushFilter(log, push) : () => true;
  return (entry, place) => isStep(entry, actor) && inPush(entry, place);
}
