import { useState } from 'preact/hooks';
import { isOpen, slotOf } from '../../src/feed/state.js';
import { waitingPushes } from '../../src/feed/waiting.js';
import { isLeftover, stands, warningsOf } from '../../src/feed/warnings.js';
import type { TargetStatus } from '../../src/model/api.js';
import type { Failure } from '../../src/model/errors.js';
import { runningTrial } from '../canary/trials.js';
import { restingActor, Statechart } from '../chart/statechart.js';
import { stateText } from '../entries.js';
import { leadershipOf } from '../leadership.js';
import { Empty, Facts, Icon, IconButton, Mark, Panel } from '../parts/basics.js';
import { FailureDetail } from '../parts/failure.js';
import { conditionOf, Fleet, fleetOrder } from '../parts/fleet.js';
import { drainsOf, pinCount, Pins } from '../parts/pins.js';
import { PushList } from '../parts/push-list.js';
import { Queue } from '../parts/queue.js';
import { Rollback } from '../parts/rollback.js';
import { useSession } from '../session.js';
import { type Finding, findingsOf } from '../verdict.js';
import { count, timeOf } from '../words.js';

function Verdict() {
  const session = useSession();
  const { feed } = session;
  const { generation, queued, epoch } = feed.summary!;
  const findings = findingsOf(feed);
  const unreachable: Finding = [
    'bad',
    'The orchestrator cannot be reached',
    `Nothing is known since ${timeOf(session.live.heardAt, Date.now())}. Targets serve on without it.`,
  ];
  const [[tone, headline, detail], ...others] = (session.stale ? [unreachable] : findings) as [
    Finding,
    ...Finding[],
  ];
  // An app that has crashed still has the current code. Of a lost or broken target, that is not known.
  const current = [...feed.targets.values()].filter(
    (target) => target.generation === generation && target.state !== 'broken' && target.link !== 'lost',
  );
  const drains = drainsOf(feed.targets.values());
  const open = feed.orders.filter(isOpen).length;
  const draining = drains[0] && (
    <a href={session.href({ view: 'generations', generation: String(drains[0].generation) })}>
      {count(pinCount(drains), 'pin')}
    </a>
  );
  return (
    <section class={`panel verdict ${session.stale ? 'stale' : ''}`} aria-label="Summary">
      <span class={`badge ${tone}`}>
        <Icon name={tone} />
      </span>
      <div class="clip">
        <h2>{headline}</h2>
        <p class="dim detail" title={detail}>
          {detail}
        </p>
        {others.length > 0 && (
          <p class="also">
            {others.map(([tone, headline, detail]) => (
              <span title={detail}>
                <Mark tone={tone}>{headline}</Mark>
              </span>
            ))}
          </p>
        )}
      </div>
      <Facts
        facts={{
          Generation: generation ?? '–',
          'Up to date': `${current.length.toLocaleString('en')} / ${feed.targets.size.toLocaleString('en')}`,
          Draining: draining ?? 0,
          Orders: open > 0 && <a href={session.href({ view: 'orders' })}>{open} open</a>,
          Queued: queued,
          Epoch: epoch ?? '–',
        }}
      />
      {runningTrial(feed) && <a href={session.href({ view: 'canary' })}>Watch the trial</a>}
      <Rollback />
    </section>
  );
}

/** With these folded, the candidate's chart fits a window of 1440×900. */
const candidateFolds = ['preparing', 'trying'];

function PushCharts({ whole }: { whole: boolean }) {
  const { actors, summary } = useSession().feed;
  // A registry has no actor until it is first used.
  const unused = restingActor('registry', summary!.name, summary!.state);
  return (
    <div class="pair">
      {(['registry', 'candidate'] as const).map((kind) => {
        const actor = actors.get(kind) ?? (kind === 'registry' ? unused : undefined);
        return (
          <figure key={kind}>
            <figcaption class="clip">
              {kind === 'registry' ? 'Registry' : `Candidate ${actor?.name ?? ''}`}{' '}
              <b>{actor ? stateText(actor.snapshot.value) : 'none seen yet'}</b>
            </figcaption>
            <Statechart
              kind={kind}
              actor={actor}
              direction="DOWN"
              folds={kind === 'candidate' && !whole ? candidateFolds : []}
            />
          </figure>
        );
      })}
    </div>
  );
}

/** The scheduler's or the leadership's chart, under a sentence that says what its state means. */
function DecisionChart({ kind }: { kind: 'scheduler' | 'leadership' }) {
  const { feed } = useSession();
  const actor = feed.actors.get(kind);
  const sentence =
    kind === 'leadership'
      ? leadershipOf(feed)?.sentence
      : (waitingPushes(feed)[0]?.sentence ?? 'No push waits.');
  return (
    <figure>
      <figcaption class="clip">
        <b>{actor ? stateText(actor.snapshot.value) : 'none seen yet'}</b> {actor && sentence}
      </figcaption>
      <Statechart kind={kind} actor={actor} direction="DOWN" />
    </figure>
  );
}

function TargetChart({ target }: { target: TargetStatus }) {
  const { name, engine, generation, counts, failure, trouble, draining } = target;
  const actor = useSession().feed.actors.get(slotOf({ kind: 'target', name }));
  const [tone, word] = conditionOf(target);
  const { calls = 0, errors = 0 } = counts.find((each) => each.generation === generation) ?? {};
  return (
    <>
      <figure>
        <figcaption class="clip">
          <Mark tone={tone}>{word}</Mark> {engine} engine · generation {generation ?? '–'} ·{' '}
          {count(calls, 'operation')}, {errors.toLocaleString('en')} failed
        </figcaption>
        <Statechart kind="target" actor={actor} direction="RIGHT" />
      </figure>
      {failure && <FailureDetail failure={failure} />}
      {trouble && <FailureDetail failure={trouble} />}
      {target.warnings?.map((warning) => (
        <FailureDetail key={warning.message} failure={warning} />
      ))}
      {draining.length > 0 && <Pins drains={drainsOf([target])} />}
    </>
  );
}

/** The newest refusal, or a newer warning. */
function LastFailure() {
  const session = useSession();
  const { pushes, summary, targets, at } = session.feed;
  const push = pushes.find(({ failure }) => failure);
  // A broken target warns again at each try, which must not hide why the last push was refused.
  const repeats = ({ target = '' }: Failure): boolean => targets.get(target)?.state === 'broken';
  const warning = warningsOf(session.feed).find(({ failure }) => !(pushes[0]?.failure && repeats(failure)));
  const warned = warning && warning.at > (push ? push.at + push.timings.total : 0);
  const failure = warned ? warning.failure : push?.failure;
  if (!failure) return null;
  const tools = (
    <>
      <span class="dim grow clip">
        <time>{timeOf(warned ? warning.at : push!.at, at)}</time>
        {warned &&
          !!warning.generation &&
          `, ${isLeftover(failure) ? 'during' : 'in'} generation ${warning.generation}`}
      </span>
      {!warned && push!.canary && <a href={session.href({ view: 'canary', push: push!.key })}>Open trial</a>}
      {!warned && <a href={session.href({ view: 'pushes', push: push!.key })}>Open push</a>}
    </>
  );
  const standing = warned
    ? repeats(failure) || stands(warning, summary!.generation, targets)
    : push === pushes[0];
  return (
    <Panel
      title={warned ? 'Last warning' : 'Last failure'}
      class={`last ${standing ? 'standing' : ''}`}
      tools={tools}
    >
      {standing || warned ? <FailureDetail failure={failure} /> : <p class="past clip">{failure.message}</p>}
    </Panel>
  );
}

export function Overview() {
  const session = useSession();
  const { feed, route } = session;
  const [wide, setWide] = useState(false);
  const name = route.target ?? fleetOrder(feed.targets.values())[0]?.name;
  const target = route.target ? feed.targets.get(route.target) : undefined;
  const chart = (['scheduler', 'leadership'] as const).find((kind) => kind === route.chart);
  const tools = (
    <>
      <nav class="switch" aria-label="Statecharts">
        <a href={session.href({})} aria-current={!route.target && !chart}>
          Registry and candidate
        </a>
        <a href={session.href({ chart: 'scheduler' })} aria-current={chart === 'scheduler'}>
          Scheduler
        </a>
        <a href={session.href({ chart: 'leadership' })} aria-current={chart === 'leadership'}>
          Leadership
        </a>
        {name && (
          <a class="clip" href={session.href({ target: name })} aria-current={!!route.target}>
            Target {name}
          </a>
        )}
      </nav>
      <span class="grow" />
      <IconButton
        icon={wide ? 'narrow' : 'wide'}
        label={wide ? 'Shrink' : 'Expand'}
        onClick={() => setWide(!wide)}
      />
    </>
  );
  return (
    <>
      {!wide && <Verdict />}
      <Panel
        title="Statecharts"
        class={`charts ${wide ? 'wide' : ''} ${route.target || route.chart ? 'chosen' : ''}`}
        tools={tools}
      >
        {target ? (
          <TargetChart target={target} />
        ) : route.target ? (
          <Empty title={`${route.target} is not a member at this moment`} />
        ) : route.chart && !chart ? (
          <Empty title={`There is no statechart ${route.chart} here`} />
        ) : chart ? (
          <DecisionChart key={chart} kind={chart} />
        ) : (
          <PushCharts whole={wide} />
        )}
      </Panel>
      {!wide && (
        <div class="column side">
          <Queue />
          <Fleet />
          <Panel title="Recent pushes" class="recent">
            <PushList />
          </Panel>
          <LastFailure />
        </div>
      )}
    </>
  );
}
