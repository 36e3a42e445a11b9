// Trials as the page tells of them: the one that runs, and those that history keeps.
import type { FeedState } from '../../src/feed/state.js';
import type { CanaryResult, CanarySide, CanaryStatus } from '../../src/model/canary.js';
import type { PushRecord } from '../../src/model/push.js';
import type { Tone } from '../parts/basics.js';
import { count, percent } from '../words.js';

export type Trial = { key: string; generation: number; elapsedMs: number } & (
  { canary: CanaryStatus; push?: undefined } | { canary: CanaryResult; push: PushRecord }
);

export function runningTrial({ summary, pushes, at }: FeedState): (Trial & { push?: undefined }) | undefined {
  const { key, generation, canary } = summary?.candidate ?? {};
  // A push's record may come just before the status that no longer has its candidate.
  if (!canary || pushes.some((push) => push.generation === generation)) return undefined;
  return { key: key!, generation: generation!, canary, elapsedMs: Math.max(0, at - canary.startedAt) };
}

export function endedTrial(push: PushRecord): (Trial & { push: PushRecord }) | undefined {
  const { key, canary } = push;
  return (
    canary && { key, generation: canary.candidate.generation, canary, push, elapsedMs: canary.durationMs }
  );
}

/** Newest first. */
export const trialsOf = (feed: FeedState): Trial[] =>
  [runningTrial(feed), ...feed.pushes.map(endedTrial)].filter((trial) => trial !== undefined);

const causes = {
  errors: 'It failed more often than the active code.',
  slowness: 'It was slow more often than the active code.',
  stall: "It stalled a target's event loop.",
  crash: 'A process died while it tried the candidate.',
};

const verdicts: Record<CanaryResult['verdict'], [Tone, word: string, meaning: string]> = {
  passed: ['good', 'passed', 'Both tests passed on the last step.'],
  promoted: ['good', 'was promoted', 'An operator did not wait for the verdict.'],
  'timed-out': ['warn', 'timed out', 'There was no verdict in time, and onTimeout is commit.'],
  failed: ['bad', 'failed', ''],
  aborted: ['warn', 'was aborted', 'It was ended before a verdict.'],
  inconclusive: ['warn', 'was inconclusive', 'There was no verdict in time.'],
};

export const verdictOf = ({ verdict }: CanaryResult): string => verdict.replace('-', ' ');

export function standingOf(trial: Trial): [Tone, headline: string, detail: string] {
  const { generation, canary, push } = trial;
  if (!push) {
    const share = `It takes ${percent(canary.share / 100)} on ${count(canary.trying, 'target')}`;
    const waits = canary.waitsFor ? `, and waits ${canary.waitsFor}` : '';
    return ['busy', `Generation ${generation} is on trial`, `${share}${waits}.`];
  }
  const [tone, word, meaning] = verdicts[canary.verdict];
  // A trial that passes may still lose its commit.
  const committed = push.outcome === 'committed';
  const fate = committed ? 'It was committed.' : `Generation ${push.previous} stayed active.`;
  return [
    tone === 'good' && !committed ? 'warn' : tone,
    `The trial of generation ${generation} ${word}`,
    `${canary.cause ? causes[canary.cause] : meaning} ${fate}`,
  ];
}

/** Null for a side that had no calls, which is not a share of 0. */
export const shareOf = (side: CanarySide, kind: 'errors' | 'slow'): number | null =>
  side.calls > 0 ? side[kind] / side.calls : null;
