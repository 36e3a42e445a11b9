// A trial in words: as a block of lines, or as one line.
import type {
  CanaryError,
  CanaryEvidence,
  CanaryResult,
  CanarySide,
  CanaryStatus,
} from '../../model/canary.js';
import { clip } from '../../model/errors.js';
import { type Line, style, table, type Text } from './output.js';
import { count, duration, some } from './words.js';

type Sides = Pick<CanaryStatus, 'active' | 'candidate' | 'errors' | 'slowMs'>;

function portion(part: number, calls: number): string {
  if (part === 0 || calls === 0) return String(part);
  const percent = (100 * part) / calls;
  return `${part} (${percent < 0.1 ? '<0.1' : percent.toFixed(1)}%)`;
}

const latency = (ms: number | null): string => (ms === null ? '-' : duration(ms));

const place = ({ location }: CanaryError): string => (location ? `${location.file}:${location.line}` : '-');

const indented = (lines: Line[]): Line[] => lines.map((line) => ['  ', ...line]);

function sideRow(name: string, { generation, calls, errors, slow, p50Ms, p95Ms }: CanarySide): Line {
  const marked = (part: number): Text => (part > 0 ? style('yellow', portion(part, calls)) : 0);
  return [name, generation, calls, marked(errors), marked(slow), latency(p50Ms), latency(p95Ms)];
}

const sideLines = ({ active, candidate }: Sides): Line[] =>
  indented(
    table(
      ['', 'generation', 'calls', 'errors', 'slow', 'p50', 'p95'],
      [sideRow('active', active), sideRow('candidate', candidate)],
    ),
  );

function errorLines({ errors }: Sides): Line[] {
  if (errors.length === 0) return [];
  const rows = errors.map((error) => [error.count, style('bold', place(error)), error.message]);
  return [[], ...indented(table(['times', 'where', "the candidate's error"], rows))];
}

function meter(nearness: number, colour: 'red' | 'green'): Line {
  const filled = Math.floor(Math.min(1, Math.max(0, nearness)) * 10);
  return [style(colour, '#'.repeat(filled)), style('dim', '.'.repeat(10 - filled))];
}

function evidenceLine(name: string, { pass, fail }: CanaryEvidence, remark = ''): Line {
  const meters = ['pass ', ...meter(pass, 'green'), '  fail ', ...meter(fail, 'red')];
  return [`  ${name.padEnd(11)}`, ...meters, style('dim', remark)];
}

/** The share and where it is in force. It changes only when the trial moves on. */
export function stage({ steps, step, share, slowMs, trying, targets, manual }: CanaryStatus): string {
  if (share === 0 && slowMs === null) return 'measuring the active code';
  const where = trying === 1 ? some(targets) : count(trying, 'target');
  return `step ${step + 1} of ${steps.length}, ${share}%${trying > 0 ? ` on ${where}` : ''}${manual ? ', manual' : ''}`;
}

export function statusLines(status: CanaryStatus): Line[] {
  const { candidate, evidence, slowMs, waitsFor, startedAt, timeoutMs } = status;
  const elapsed = `${duration(Math.max(0, Date.now() - startedAt))} of at most ${duration(timeoutMs)}`;
  return [
    [style('cyan', `generation ${candidate.generation} is on trial`), `: ${stage(status)}`],
    [`  waits ${waitsFor}`, style('dim', ` (${elapsed})`)],
    [],
    ...sideLines(status),
    [],
    evidenceLine('errors', evidence.errors),
    evidenceLine('slowness', evidence.slowness, slowMs === null ? '' : `  slow is over ${duration(slowMs)}`),
    ...errorLines(status),
  ];
}

export function statusSummary(status: CanaryStatus): string {
  const side = ({ calls, errors, slow, p95Ms }: CanarySide): string =>
    `${count(calls, 'call')}, ${errors} failed, ${slow} slow, p95 ${latency(p95Ms)}`;
  return `${stage(status)}: candidate ${side(status.candidate)}; active ${side(status.active)}; waits ${status.waitsFor}`;
}

const causes = { errors: 'errors', slowness: 'slowness', stall: 'a stalled event loop', crash: 'a crash' };
const verdicts = {
  passed: 'passed',
  promoted: 'was promoted',
  'timed-out': 'ran out of time and was committed',
  failed: 'failed',
  aborted: 'was aborted',
  inconclusive: 'was inconclusive',
};

const ending = ({ verdict, cause, share }: CanaryResult): string =>
  `${verdicts[verdict]}${cause ? ` on ${causes[cause]}` : ''} at ${share}%`;

export function resultLines(result: CanaryResult): Line[] {
  const { candidate, durationMs, slowMs } = result;
  const limit = slowMs === null ? '' : `; slow is over ${duration(slowMs)}`;
  return [
    [
      `The trial of generation ${candidate.generation} ${ending(result)}`,
      style('dim', ` (${duration(durationMs)}${limit})`),
    ],
    [],
    ...sideLines(result),
    ...errorLines(result),
    [],
  ];
}

export function resultSummary(result: CanaryResult): string {
  const { candidate, active, cause, errors } = result;
  const [bad, verb] =
    cause === 'slowness' ? (['slow', 'were slow'] as const) : (['errors', 'failed'] as const);
  const sides = `${candidate[bad]} of ${count(candidate.calls, 'call')} ${verb}, against ${active[bad]} of ${active.calls}`;
  const [commonest] = cause === 'errors' ? errors : [];
  const why = commonest
    ? `; ${commonest.location ? `${place(commonest)} ` : ''}${clip(commonest.message, 80)}`
    : '';
  return `${ending(result)}: ${sides}${why}`;
}
