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

/** Set while this orchestrator does not run the registry, and so knows nothing else of it. */
function absenceOf(feed: FeedState): Finding | undefined {
  const { state, epoch } = feed.summary!;
  const leadership = leadershipOf(feed);
  const servesOn = 'Targets serve on without it.';
  if (leadership ? !leadership.leads : epoch === null)
    return ['warn', 'This orchestrator does not lead', `${leadership?.sentence ?? ''} ${servesOn}`];
  return state === 'closed' ? ['idle', 'The registry is closed', servesOn] : undefined;
}

/** What is wrong now, worst first. */
export function faultsOf(feed: FeedState): Finding[] {
  const absence = absenceOf(feed);
  if (absence) return [absence];
  const { summary, targets, orders } = feed;
  return troublesOf({
    summary: summary!,
    targets: [...targets.values()],
    orders,
    warnings: warningsOf(feed),
  }).map(({ tone, headline, detail }) => [tone, headline, detail]);
}

/** All that is true, worst first. There is always one. */
export function findingsOf(feed: FeedState): Finding[] {
  if (absenceOf(feed)) return faultsOf(feed);
  const { pushes } = feed;
  const { generation } = feed.summary!;
  const targets = [...feed.targets.values()];
  const serving = generation === null ? 'Nothing is committed.' : `Generation ${generation} is active.`;
  const findings = [...faultsOf(feed), ...workOf(feed, serving)];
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
