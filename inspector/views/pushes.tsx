import type { PushRecord } from '../../src/model/push.js';
import { verdictOf } from '../canary/trials.js';
import { Empty, Facts, Mark, Panel } from '../parts/basics.js';
import { FailureDetail } from '../parts/failure.js';
import { OriginFacts } from '../parts/origin.js';
import { Outcome, PushList } from '../parts/push-list.js';
import { Sequence } from '../parts/sequence.js';
import { useSession } from '../session.js';
import { count, duration, someOf, timeOf } from '../words.js';

const phases = ['build', 'begin', 'stage', 'prepare', 'trial', 'hold', 'commit', 'swap'] as const;

function Waterfall({ push: { timings, failure } }: { push: PushRecord }) {
  const reached = phases.filter((phase) => timings[phase] !== undefined);
  const sumOf = (list: typeof reached): number => list.reduce((sum, phase) => sum + timings[phase]!, 0);
  const share = (ms: number): string => `${(ms / (Math.max(timings.total, sumOf(reached)) || 1)) * 100}%`;
  return (
    <div class="waterfall">
      {reached.map((phase, index) => {
        const failed = failure && index === reached.length - 1;
        return (
          <div key={phase} class={failed ? 'failed' : phase}>
            <span>{failed ? <Mark tone="bad">{phase}</Mark> : phase}</span>
            <span class="track">
              <i style={{ left: share(sumOf(reached.slice(0, index))), width: share(timings[phase]!) }} />
            </span>
            <span class="number">{duration(timings[phase]!)}</span>
          </div>
        );
      })}
      {reached.length === 0 && <p class="dim">It ended before its first phase.</p>}
    </div>
  );
}

function Details({ push }: { push: PushRecord }) {
  const session = useSession();
  const { kind, generation, changes, failure, canary } = push;
  const { summary, at } = session.feed;
  const kept = summary!.generations.some((each) => each.generation === generation);
  const tools = (
    <>
      <Outcome push={push} />
      <span class="grow" />
      {kept && (
        <a href={session.href({ view: 'generations', generation: String(generation) })}>See the changes</a>
      )}
    </>
  );
  const title = `${kind[0]!.toUpperCase()}${kind.slice(1)}${generation === null ? '' : `, generation ${generation}`}`;
  return (
    <Panel title={title} class={`details ${failure ? 'standing' : ''}`} tools={tools}>
      <Facts
        facts={{
          By: push.by,
          At: timeOf(push.at, at),
          Took: duration(push.timings.total),
          [failure ? 'Still active' : 'Replaces']: push.previous,
          Restores: push.restores,
          Reason: push.reason,
          Trial: canary && (
            <a href={session.href({ view: 'canary', push: push.key })}>
              {verdictOf(canary)} at {canary.share}%, after {count(canary.candidate.calls, 'call')}
            </a>
          ),
          Barrier: push.barrier && 'yes',
          Swapped: push.outcome === 'committed' && count(push.targets.length, 'target'),
          'In doubt': someOf(push.inDoubt),
          Changed: someOf(changes.changed),
          Added: someOf(changes.added),
          Removed: someOf(changes.removed),
        }}
      />
      <OriginFacts origin={push.origin} />
      {failure && <FailureDetail failure={failure} />}
    </Panel>
  );
}

export function Pushes() {
  const { feed, route } = useSession();
  const { candidate } = feed.summary!;
  // In time travel the chosen push may not have begun.
  const keys = [candidate?.key, ...feed.pushes.map(({ key }) => key)].filter(Boolean);
  const key = keys.includes(route.push) ? route.push : keys[0];
  const push = feed.pushes.find((each) => each.key === key);
  const generation = push ? push.outcome !== 'unchanged' && push.generation : candidate?.generation;
  const trace = feed.traces.find((each) => each.generation === generation);
  return (
    <>
      <Panel title="Pushes">
        <PushList selected={key} />
      </Panel>
      <div class="column">
        {push && <Details push={push} />}
        <Panel title="Sequence" class="grow">
          {trace ? (
            <Sequence trace={trace} />
          ) : generation ? (
            <Empty title="This push was not watched">
              Messages are kept only while the inspector is open.
            </Empty>
          ) : (
            <Empty title="No message was sent" />
          )}
        </Panel>
        {push && (
          <Panel title="Phases" class="phases">
            <Waterfall push={push} />
          </Panel>
        )}
      </div>
    </>
  );
}
