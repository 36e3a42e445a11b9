import type { FeedState } from '../src/feed/state.js';
import { leavesOf } from '../src/feed/trace.js';

const doings: Record<string, string> = {
  claiming: "It is asking the store for the leader's lease.",
  loading: 'It is reading its registries from the store, and will lead next.',
  yielding: 'It could not read the store, and makes way for a standby.',
  retrying: 'Its store does not answer, and it keeps trying.',
  closing: 'It is closing.',
  closed: 'It has closed.',
};

/** Who leads, in plain words. Undefined for a recording that was made without the leadership statechart. */
export function leadershipOf({ actors }: FeedState): { leads: boolean; sentence: string } | undefined {
  const snapshot = actors.get('leadership')?.snapshot;
  if (!snapshot) return undefined;
  const { leader, epoch, failure } = snapshot.context;
  const state = leavesOf(snapshot.value)[0]!.split('.')[0]!;
  if (state === 'leading') {
    return {
      leads: true,
      sentence: `This orchestrator${leader ? `, ${leader},` : ''} leads in epoch ${epoch}.`,
    };
  }
  if (state === 'standby') return { leads: false, sentence: `The leader is ${leader ?? 'another one'}.` };
  // While the store is down, the chart goes between claiming and retrying several times a second.
  return { leads: false, sentence: doings[state === 'claiming' && failure ? 'retrying' : state] ?? '' };
}
