// The flags of `push --canary`.
import { type Command, InvalidArgumentError, Option } from 'commander';
import type { CanaryOptions } from '../../model/canary.js';
import { invalidOption } from '../../model/options.js';
import { milliseconds, percentage } from './values.js';

export interface CanaryFlags {
  canary?: true | number[];
  canaryStepMs?: number;
  canaryTimeoutMs?: number;
  canaryOnTimeout?: 'abort' | 'commit';
  canaryManual?: boolean;
  canarySlowMs?: number;
  canaryMaxStallMs?: number;
}

function steps(text: string): true | number[] {
  if (text === '') return true;
  try {
    return text.split(',').map(percentage);
  } catch {
    throw new InvalidArgumentError('It must be percentages with commas, such as 5,25,50.');
  }
}

const startsLikeSteps = (word = ''): boolean => /^-?\.?\d[\d.]*%?\s*(,|$)/.test(word);

const time = (flag: string, description: string): Option =>
  new Option(`${flag} <ms>`, description).argParser(milliseconds);

const settings = (): Option[] => [
  time('--canary-step-ms', 'the least time on each step (default: 1m)'),
  time('--canary-timeout-ms', 'the most time for the whole trial (default: 30m)'),
  new Option('--canary-on-timeout <action>', 'what an inconclusive trial does (default: abort)').choices([
    'abort',
    'commit',
  ]),
  new Option('--canary-manual', 'stay at the first step until `rootswap canary` says otherwise'),
  time('--canary-slow-ms', "a longer operation is slow (default: twice the active code's p95)"),
  time('--canary-max-stall-ms', "the longest that the new code may block a target's event loop"),
];

export function addCanaryOptions(command: Command): Command {
  const canary = new Option(
    '--canary [steps]',
    'try the code on these percentages of real traffic, and commit only if it does well (default: 5,25,50)',
  ).argParser(steps);
  for (const option of [canary, ...settings()]) command.addOption(option.helpGroup('Canary:'));
  // Commander gives an optional value whatever word follows, which in `push --canary logic` is the folder.
  const parse = command.parseOptions.bind(command);
  command.parseOptions = (words) =>
    parse(
      words.map((word, at) => (word === '--canary' && !startsLikeSteps(words[at + 1]) ? '--canary=' : word)),
    );
  return command;
}

/** Undefined without `--canary`. A setting without it is refused, or the push would go live untried. */
export function canaryOptions(flags: CanaryFlags): CanaryOptions | undefined {
  if (flags.canary === undefined) {
    const stray = settings().find((option) => option.attributeName() in flags);
    if (stray) throw invalidOption(`${stray.long} needs --canary.`, 'begin');
    return undefined;
  }
  return {
    steps: flags.canary === true ? undefined : flags.canary,
    stepMs: flags.canaryStepMs,
    timeoutMs: flags.canaryTimeoutMs,
    onTimeout: flags.canaryOnTimeout,
    manual: flags.canaryManual,
    slowMs: flags.canarySlowMs,
    maxStallMs: flags.canaryMaxStallMs,
  };
}
