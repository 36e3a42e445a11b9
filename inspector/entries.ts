// The log's entries as lines for a reader.
import { leavesOf } from '../src/feed/trace.js';
import type { Entry, Fields, StateValue } from '../src/feed/types.js';
import { eventName } from './chart/layout.js';
import { count, someOf } from './words.js';

export interface Line {
  actor: string;
  event: string;
  result: string;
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
      const { type, reason, warning, warnings, ...fields } = entry.event;
      const moved = entry.transitions.length > 0 || type === 'xstate.init';
      const state = `${moved ? '→' : 'in'} ${stateText(entry.snapshot.value)}`;
      const why = reason ?? (warning && `${count(Number(warnings), 'warning')}: ${warning}`);
      return line(eventName(type) + fieldsText(fields), why ? `${why} ${state}` : state);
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
      const names = [
        ...entry.left.map((name) => `${name} left`),
        ...entry.targets.map(({ name, trouble }) => (trouble ? `${name}: ${trouble.message}` : name)),
      ];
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
    case 'rootswap.order': {
      const { id, state, failure } = entry.order;
      return {
        actor: `order ${id}`,
        event: 'report',
        result: failure ? `${state}: ${failure.message}` : state,
      };
    }
    case 'rootswap.warning': {
      const { target, message } = entry.failure;
      return { actor: target ? `target ${target}` : '', event: 'warning', result: message };
    }
    case 'rootswap.note':
      return line('note', entry.text);
  }
}
