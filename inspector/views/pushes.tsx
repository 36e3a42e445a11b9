import { keptPushes } from '../../src/feed/state.js';
import { waitingPushes } from '../../src/feed/waiting.js';
import type { PushRecord } from '../../src/model/push.js';
import { verdictOf } from '../canary/trials.js';
import { stillInDoubt } from '../lineage.js';
import { Empty, Facts, Mark, Missing, Panel } from '../parts/basics.js';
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

/** A long list opens to all its names. */
const listOf = (names: readonly string[]) =>
  names.length <= 3 ? (
    names.join(', ')
  ) : (
    <details>
      <summary>{someOf(names)}</summary>
      {names.slice(3).join(', ')}
    </details>
  );

function Details({ push }: { push: PushRecord }) {
  const session = useSession();
  const { kind, generation, changes, failure, canary } = push;
  const { summary, at } = session.feed;
  const doubtful = stillInDoubt(session.feed, push);
  const kept =
    push.outcome !== 'refused' && summary!.generations.some((each) => each.generation === generation);
  const tools = (
    <>
      <Outcome push={push} />
      <span class="grow" />
      <a href={session.href({ view: 'events', push: push.key })}>Its events</a>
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
          'In doubt': listOf(doubtful),
          'Settled later': listOf(push.inDoubt.filter((name) => !doubtful.includes(name))),
          [push.outcome === 'unchanged' ? 'Not on it' : 'Left behind']: listOf(push.behind ?? []),
          Changed: listOf(changes.changed),
          Added: listOf(changes.added),
          Removed: listOf(changes.removed),
        }}
      />
      {failure && <FailureDetail failure={failure} />}
      {push.warnings && (
        <section class="warnings" aria-label="Warnings">
          {push.warnings.map((warning) => (
            <FailureDetail failure={warning} />
          ))}
        </section>
      )}
      <OriginFacts origin={push.origin} />
    </Panel>
  );
}

export function Pushes() {
  const { feed, route, paused } = useSession();
  const { candidate } = feed.summary!;
  const keys = [candidate?.key, ...feed.pushes.map(({ key }) => key)].filter(Boolean);
  const key = route.push ?? keys[0];
  const push = feed.pushes.find((each) => each.key === key);
  const generation = push ? push.outcome !== 'unchanged' && push.generation : candidate?.generation;
  const trace = feed.traces.find((each) => each.generation === generation);
  const list = (
    <Panel title="Pushes">
      <PushList selected={key} />
    </Panel>
  );
  if (route.push && !keys.includes(key)) {
    const waiting = waitingPushes(feed).find((each) => each.key === key);
    return (
      <>
        {list}
        {waiting ? (
          <Panel title="Waiting push">
            <Empty title="This push has not begun">{waiting.sentence}</Empty>
          </Panel>
        ) : (
          <Missing what={`push with the key ${key}`}>
            {paused
              ? 'It may not have begun at this moment.'
              : `The page has the last ${keptPushes} that the store holds.`}
          </Missing>
        )}
      </>
    );
  }
  return (
    <>
      {list}
      <div class="column">
        {push && <Details push={push} />}
        <Panel title="Sequence" class="grow">
          {trace ? (
            <Sequence key={key} trace={trace} />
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
