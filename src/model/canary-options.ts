// The checks on a canary's settings, which a client and an orchestrator share.
import type { CanaryOptions } from './canary.js';
import { clip } from './errors.js';
import { checkNumber, checkOptions, invalidOption } from './options.js';

/** `CanaryOptions` with its defaults. Those of `slowMs` and `maxStallMs` come from measuring the active code. */
export interface CanarySettings {
  steps: number[];
  stepMs: number;
  timeoutMs: number;
  manual: boolean;
  onTimeout: 'abort' | 'commit';
  slowMs?: number | undefined;
  maxStallMs?: number | undefined;
}

const names = ['steps', 'stepMs', 'timeoutMs', 'manual', 'onTimeout', 'slowMs', 'maxStallMs'];
const maxSteps = 20;
const refuse = (message: string): Error => invalidOption(message, 'begin');
const shown = (value: unknown): string =>
  typeof value === 'number'
    ? String(value)
    : typeof value === 'string'
      ? JSON.stringify(clip(value, 40))
      : `a value of type ${typeof value}`;

/** The share that an operator sets. At 0 only requests that carry the trial's secret reach the candidate. */
export function checkShare(share: unknown): number {
  if (typeof share === 'number' && share >= 0 && share < 100) return share;
  const hint = share === 100 ? ' To give the candidate everything, promote it.' : '';
  throw refuse(`A canary's share must be a percentage from 0 to below 100, not ${shown(share)}.${hint}`);
}

function checkSteps(given: unknown, manual: boolean): number[] {
  if (!Array.isArray(given) || given.length === 0 || given.length > maxSteps)
    throw refuse(`canary.steps must be a list of 1 to ${maxSteps} rising percentages, such as [5, 25, 50].`);
  const steps: number[] = [];
  for (const step of given as unknown[]) {
    if (typeof step !== 'number' || !(step >= 0 && step < 100)) {
      const hint =
        step === 100
          ? ' The commit is the step to 100: before it, the active code needs a share to be compared with.'
          : '';
      throw refuse(`canary.steps must be percentages above 0 and below 100, not ${shown(step)}.${hint}`);
    }
    if (step === 0 && !manual)
      throw refuse('canary.steps may begin with 0 only with manual: a step of 0 can never pass.');
    if (step <= (steps.at(-1) ?? -1))
      throw refuse(`canary.steps must rise, but ${step} follows ${steps.at(-1)}.`);
    steps.push(step);
  }
  return steps;
}

/** Undefined if no trial is asked for. The result passes this check again, and JSON can carry it. */
export function checkCanary(given: boolean | CanaryOptions | undefined): CanarySettings | undefined {
  if (given === undefined || given === false) return undefined;
  const options = given === true ? {} : given;
  if (typeof options !== 'object' || options === null || Array.isArray(options))
    throw refuse('canary must be true, false or an object of options, such as { steps: [5, 25, 50] }.');
  checkOptions('canary', options, names, 'begin');
  const {
    steps = [5, 25, 50],
    stepMs = 60_000,
    timeoutMs = 1_800_000,
    manual = false,
    onTimeout = 'abort',
  } = options;
  if (typeof manual !== 'boolean') throw refuse('canary.manual must be true or false.');
  if (onTimeout !== 'abort' && onTimeout !== 'commit')
    throw refuse(`canary.onTimeout must be 'abort' or 'commit', not ${shown(onTimeout)}.`);
  const settings: CanarySettings = {
    steps: checkSteps(steps, manual),
    stepMs: checkNumber('canary.stepMs', stepMs, 0, 'begin'),
    timeoutMs: checkNumber('canary.timeoutMs', timeoutMs, 1, 'begin'),
    manual,
    onTimeout,
  };
  for (const option of ['slowMs', 'maxStallMs'] as const) {
    if (options[option] !== undefined)
      settings[option] = checkNumber(`canary.${option}`, options[option], 1, 'begin');
  }
  const leastMs = settings.steps.length * settings.stepMs;
  if (!manual && onTimeout === 'abort' && leastMs >= settings.timeoutMs) {
    throw refuse(
      `This canary could never pass: its steps take at least ${leastMs} ms (canary.stepMs each), ` +
        `and canary.timeoutMs ends it after ${settings.timeoutMs} ms.`,
    );
  }
  return settings;
}
