import type { CanarySide } from '../../src/model/canary.js';
import { Controls } from '../canary/controls.js';
import { Errors } from '../canary/errors.js';
import { Plot } from '../canary/plot.js';
import { Evidence, Steps } from '../canary/progress.js';
import { shareOf, standingOf, type Trial, trialsOf, verdictOf } from '../canary/trials.js';
import { Empty, Facts, Icon, Mark, Missing, Panel } from '../parts/basics.js';
import { useSession } from '../session.js';
import { duration, percent, timeOf } from '../words.js';

function Standing({ trial }: { trial: Trial }) {
  const session = useSession();
  const { key, canary, push, elapsedMs } = trial;
  const [tone, headline, detail] = standingOf(trial);
  return (
    <section class="panel verdict" aria-label="Trial">
      <span class={`badge ${tone}`}>
        <Icon name={tone} />
      </span>
      <div class="clip">
        <h2>{headline}</h2>
        <p class="dim">{detail}</p>
      </div>
      <Facts
        facts={{
          Share: `${canary.share}%`,
          [push ? 'Took' : 'Running for']: duration(elapsedMs),
          'Times out in': !push && duration(Math.max(0, canary.timeoutMs - elapsedMs)),
        }}
      />
      {push ? (
        <a href={session.href({ view: 'pushes', push: key })}>Open push</a>
      ) : (
        session.operates && <Controls key={key} trial={trial} />
      )}
    </section>
  );
}

function Sides({ trial: { canary } }: { trial: Trial }) {
  const { active, candidate, slowMs, targets, trying } = canary;
  const counted = (kind: 'errors' | 'slow') => (side: CanarySide) => {
    const share = shareOf(side, kind);
    return share === null ? '–' : `${side[kind].toLocaleString('en')} (${percent(share)})`;
  };
  const timed = (kind: 'p50Ms' | 'p95Ms') => (side: CanarySide) =>
    side[kind] === null ? '–' : duration(side[kind]);
  const rows = {
    Calls: ({ calls }: CanarySide) => calls.toLocaleString('en'),
    Failed: counted('errors'),
    [slowMs === null ? 'Slow' : `Over ${duration(slowMs)}`]: counted('slow'),
    Median: timed('p50Ms'),
    p95: timed('p95Ms'),
  };
  const more = trying - targets.length;
  const where = targets.length > 0 && `on ${targets.join(', ')}${more > 0 ? ` and ${more} more` : ''}`;
  const tools = where && (
    <span class="dim clip" title={where}>
      {where}
    </span>
  );
  return (
    <Panel title="Both sides" class="sides" tools={tools}>
      <table>
        <thead>
          <tr>
            <td />
            <th scope="col">
              <span class="legend of-active">Active {active.generation}</span>
            </th>
            <th scope="col">
              <span class="legend of-candidate">Candidate {candidate.generation}</span>
            </th>
          </tr>
        </thead>
        <tbody>
          {Object.entries(rows).map(([name, cell]) => (
            <tr>
              <th scope="row">{name}</th>
              <td class="number">{cell(active)}</td>
              <td class="number">{cell(candidate)}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </Panel>
  );
}

function Trials({ trials, selected }: { trials: Trial[]; selected: Trial }) {
  const session = useSession();
  return (
    <Panel title="Trials" class="trials">
      <div class="scroll">
        {trials.map((trial) => (
          <a
            class="row"
            key={trial.key}
            href={session.href({ view: 'canary', push: trial.key })}
            aria-current={trial === selected}
          >
            <b>{trial.generation}</b>
            <Mark tone={standingOf(trial)[0]}>{trial.push ? verdictOf(trial.canary) : 'running'}</Mark>
            <span class="dim">{trial.push && trial.canary.cause}</span>
            <time class="number dim">{timeOf(trial.canary.startedAt, session.feed.at)}</time>
          </a>
        ))}
      </div>
    </Panel>
  );
}

const axisTime = (ms: number): string =>
  ms < 1000 ? `${Number(ms.toPrecision(3))} ms` : `${Number((ms / 1000).toPrecision(3))} s`;

export function Canary() {
  const session = useSession();
  const { feed, route } = session;
  const trials = trialsOf(feed);
  const trial = route.push ? trials.find(({ key }) => key === route.push) : trials[0];
  if (!trial && route.push) {
    return (
      <Missing what={`trial with the key ${route.push}`}>
        <a href={session.href({ view: 'canary' })}>See the latest trial</a>
      </Missing>
    );
  }
  if (!trial) {
    return (
      <Empty title="No trial in the recent pushes">
        Run <code>rootswap push &lt;folder&gt; --canary</code> to try a push on a share of real traffic.
      </Empty>
    );
  }
  const { timeline, slowMs } = trial.canary;
  return (
    <>
      <Standing trial={trial} />
      <div class="column">
        <Steps trial={trial} />
        <div class="plots">
          <Plot
            title="Error share"
            timeline={timeline}
            valueOf={(side) => shareOf(side, 'errors')}
            format={percent}
            least={0.01}
          />
          <Plot
            title="Latency, p95"
            timeline={timeline}
            valueOf={({ p95Ms }) => p95Ms}
            format={axisTime}
            least={1}
            limit={slowMs === null ? undefined : { name: 'slow', value: slowMs }}
          />
        </div>
        <Errors trial={trial} />
      </div>
      <div class="column">
        <Sides trial={trial} />
        <Evidence trial={trial} />
        <Trials trials={trials} selected={trial} />
      </div>
    </>
  );
}
