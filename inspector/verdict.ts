// The answer to "is anything wrong?".
import type { FeedState } from '../src/feed/state.js';
import { troublesOf } from '../src/feed/troubles.js';
import { waitingPushes } from '../src/feed/waiting.js';
import { warningsOf } from '../src/feed/warnings.js';
import { endedTrial, runningTrial, standingOf } from './canary/trials.js';
import { leadershipOf } from './leadership.js';
import type { Tone } from './parts/basics.js';
import { count } from './words.js';

export type Finding = [Tone, headline: string, detail: string];

function workOf(feed: FeedState, serving: string): Finding[] {
  const { state, candidate, queued } = feed.summary!;
  const trial = runningTrial(feed);
  const findings: Finding[] = [];
  if (trial) findings.push(standingOf(trial));
  else if (state === 'preparing') {
    findings.push([
      'busy',
      candidate ? `Generation ${candidate.generation} is ${candidate.state}` : 'A push is under way',
      serving,
    ]);
  }
  const [waiting] = waitingPushes(feed);
  if (waiting || queued > 0) findings.push(['busy', 'A push is waiting', waiting?.sentence ?? serving]);
  return findings;
}

/** All that is true, worst first. There is always one. */
export function findingsOf(feed: FeedState): Finding[] {
  const { pushes, orders } = feed;
  const summary = feed.summary!;
  const { state, generation, epoch } = summary;
  const targets = [...feed.targets.values()];
  const serving = generation === null ? 'Nothing is committed.' : `Generation ${generation} is active.`;
  const leadership = leadershipOf(feed);
  if (leadership ? !leadership.leads : epoch === null) {
    return [
      [
        'warn',
        'This orchestrator does not lead',
        `${leadership?.sentence ?? ''} Targets serve on without it.`,
      ],
    ];
  }
  if (state === 'closed') return [['idle', 'The registry is closed', 'Targets serve on without it.']];

  const troubles = troublesOf({ summary, targets, orders, warnings: warningsOf(feed) });
  const findings = [
    ...troubles.map(({ tone, headline, detail }): Finding => [tone, headline, detail]),
    ...workOf(feed, serving),
  ];
  if (pushes[0]?.outcome === 'refused') {
    const ended = endedTrial(pushes[0]);
    // Calls that the candidate took cannot be undone, so "nothing changed" would be false.
    if (ended) findings.push(['warn', standingOf(ended)[1], serving]);
    else findings.push(['warn', `The last ${pushes[0].kind} was refused`, `Nothing changed. ${serving}`]);
  }
  if (findings.length > 0) return findings;
  if (generation === null) return [['idle', 'Waiting for the first push', serving]];
  const behind = targets.filter((target) => target.generation !== generation).length;
  if (behind > 0) return [['busy', `${count(behind, 'target')} catching up`, serving]];
  return [['good', 'All is well', `Generation ${generation} runs on ${count(targets.length, 'target')}.`]];
}
