// How far a trial has come: through its steps, and towards each verdict.
import { Mark, Panel, type Tone } from '../parts/basics.js';
import { useSession } from '../session.js';
import { duration, percent } from '../words.js';
import { standingOf, type Trial, verdictOf } from './trials.js';

const Bar = ({ label, value }: { label: string; value: number }) => (
  <span
    class="track"
    role="meter"
    aria-label={label}
    aria-valuemin={0}
    aria-valuemax={100}
    aria-valuenow={Math.floor(value * 100)}
  >
    {value > 0 && <i style={{ width: `${Math.min(value, 1) * 100}%` }} />}
  </span>
);

type Stage = [name: string, tone: Tone, note: string, done: number];

function stagesOf(trial: Trial, now: number): Stage[] {
  const { canary, push } = trial;
  const { steps, step, stepMs, stepStartedAt, manual, share } = canary;
  const measuring = canary.slowMs === null;
  const onStepMs = Math.max(0, (push ? canary.startedAt + canary.durationMs : now) - stepStartedAt);
  const here = (name: string, timed: boolean): Stage => {
    if (push) return [name, standingOf(trial)[0], verdictOf(canary), 1];
    if (!timed) return [name, 'busy', 'timing the active code', 0];
    if (manual) return [name, 'busy', `${duration(onStepMs)}, until told`, 1];
    return [
      name,
      'busy',
      `${duration(onStepMs)} of at least ${duration(stepMs)}`,
      Math.min(1, onStepMs / (stepMs || 1)),
    ];
  };
  const ahead = (name: string): Stage => [name, 'idle', push ? 'not reached' : 'to come', 0];
  return [
    measuring ? here('Baseline', false) : ['Baseline', 'good', 'done', 1],
    ...steps.map((planned, index): Stage => {
      const name = `${planned}%`;
      if (measuring || index > step) return ahead(name);
      if (index < step) return [name, 'good', 'done', 1];
      return here(share === planned ? name : `${name}, now ${share}%`, true);
    }),
    push?.outcome === 'committed' ? ['Commit', 'good', 'done', 1] : ahead('Commit'),
  ];
}

export function Steps({ trial }: { trial: Trial }) {
  return (
    <section class="panel steps" aria-label="Steps">
      <ol>
        {stagesOf(trial, useSession().feed.at).map(([name, tone, note, done]) => (
          <li class={tone} aria-current={tone === 'busy' && 'step'}>
            <Mark tone={tone}>{name}</Mark>
            <Bar label={`Step ${name}`} value={done} />
            <small class="dim">{note}</small>
          </li>
        ))}
      </ol>
    </section>
  );
}

export function Evidence({ trial: { canary } }: { trial: Trial }) {
  const tests = [
    ['Errors', canary.evidence.errors],
    ['Slowness', canary.evidence.slowness],
  ] as const;
  return (
    <Panel title="How near a verdict is" class="evidence">
      <table>
        <thead>
          <tr>
            <td />
            <th scope="col">To failing</th>
            <th scope="col">To passing this step</th>
          </tr>
        </thead>
        <tbody>
          {tests.map(([name, evidence]) => (
            <tr>
              <th scope="row">{name}</th>
              {(['fail', 'pass'] as const).map((verdict) => (
                <td class={verdict === 'fail' ? 'bad' : 'good'}>
                  <div>
                    <Bar label={`${name}: ${verdict}`} value={evidence[verdict]} />
                    <span class="number">{percent(Math.floor(evidence[verdict] * 100) / 100)}</span>
                  </div>
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      <small class="dim">One test that fails ends the trial. Both must pass to end a step.</small>
    </Panel>
  );
}
