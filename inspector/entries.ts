// The log's entries as lines for a reader.
import { leavesOf } from '../src/feed/trace.js';
import { slotOf } from '../src/feed/state.js';
import type { Entry, Fields, StateValue } from '../src/feed/types.js';
import { eventName } from './chart/layout.js';
import { count, someOf } from './words.js';

export interface Line {
  actor: string;
  event: string;
  result: string;
}

/** `actor` is a kind, or one actor's slot. The status that heartbeats and a trial's reports bring is no step. */
export function isStep(entry: Entry, actor: string | undefined): boolean {
  if (!actor) return entry.type !== 'rootswap.status' || !entry.periodic;
  if (entry.type === 'rootswap.order') return actor === 'order' || actor === `order ${entry.order.id}`;
  return 'actor' in entry && (entry.actor.kind === actor || slotOf(entry.actor) === actor);
}

export const stateText = (value: StateValue): string => leavesOf(value).join(' · ');

const fieldsText = (fields: Fields): string =>
  Object.entries(fields)
    .map(([name, value]) => ` ${name}=${value}`)
    .join('');

export function lineOf(entry: Entry): Line {
  const line = (event: string, result: string): Line => {
    return { actor: 'actor' in entry ? `${entry.actor.kind} ${entry.actor.name}` : '', event, result };
  };
  switch (entry.type) {
    case '@xstate.actor':
      return line('seen', `in ${stateText(entry.snapshot.value)}`);
    case '@xstate.event':
      return line(eventName(entry.event.type), '');
    case '@xstate.snapshot': {
      const { type, ...fields } = entry.event;
      const moved = entry.transitions.length > 0 || type === 'xstate.init';
      return line(
        eventName(type) + fieldsText(fields),
        `${moved ? '→' : 'in'} ${stateText(entry.snapshot.value)}`,
      );
    }
    case 'rootswap.sync': {
      const gap =
        entry.dropped > 0 ? `; ${count(entry.dropped, 'event')} skipped while this page was behind` : '';
      return line('sync', `${entry.status.state}, ${count(entry.status.targets.length, 'target')}${gap}`);
    }
    case 'rootswap.status': {
      const trial = entry.summary?.candidate?.canary;
      if (trial) {
        const { calls, errors } = trial.candidate;
        return line('status', `trial at ${trial.share}%: ${errors} of ${count(calls, 'call')} failed`);
      }
      const names = [...entry.targets.map(({ name }) => name), ...entry.left.map((name) => `${name} left`)];
      return line('status', someOf([...(entry.summary ? [entry.summary.name] : []), ...names]));
    }
    case 'rootswap.history':
      return line('history', `${entry.pushes.length} earlier`);
    case 'rootswap.phase':
      return line(`phase ${entry.phase.phase}`, count(entry.phase.targets, 'target'));
    case 'rootswap.push': {
      const { kind, outcome, failure, generation } = entry.push;
      return line(`${kind} ${outcome}`, failure?.message ?? `generation ${generation}`);
    }
    case 'rootswap.order':
      return { actor: `order ${entry.order.id}`, event: 'report', result: entry.order.state };
    case 'rootswap.warning':
      return line('warning', entry.failure.message);
    case 'rootswap.note':
      return line('note', entry.text);
  }
}
