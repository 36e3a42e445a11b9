// Why pushes wait, in plain words, read from the scheduler's snapshot in the feed.
import type { FeedState } from './state.js';

/** How many queued pushes a snapshot of the scheduler describes. It counts the rest. */
export const listedPushes = 5;

export interface WaitingPush {
  key: string;
  /** Such as "A push waits for 3 targets (minTargets), and 1 is ready." */
  sentence: string;
}

/** Oldest first. Empty for a recording that was made without the scheduler's statechart. */
export function waitingPushes({ actors, summary }: FeedState): WaitingPush[] {
  const context = actors.get('scheduler')?.snapshot.context ?? {};
  const { available, members, catchingUp, running, queued } = context;
  const targets = (count: unknown): string => `${count} ${count === 1 ? 'target' : 'targets'}`;
  const ready = `${available} ${available === 1 ? 'is' : 'are'} ready`;
  const underWay = summary?.candidate ? `generation ${summary.candidate.generation}` : 'the push under way';

  return Array.from({ length: Math.min(Number(queued ?? 0), listedPushes) }, (_, place) => {
    const field = (name: string): unknown => context[`queue.${place}.${name}`];
    const reasons: Record<string, string> = {
      targets: `for ${targets(field('minTargets'))} (minTargets), and ${ready}`,
      members: `for every member, as its barrier needs: of ${members}, ${ready}`,
      doubt: 'for the broken registry to recover',
      'catch-ups': `for ${targets(catchingUp)} to catch up`,
      push: running ? `for ${underWay} to be committed or discarded` : 'behind an earlier push',
    };
    const subject = field('kind') === 'adopt' ? 'An adoption' : `A ${field('kind')}`;
    const reason = reasons[String(field('waitsFor'))] ?? 'for its turn';
    return { key: String(field('key')), sentence: `${subject} waits ${reason}.` };
  });
}
