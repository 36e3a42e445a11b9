// The checks on what callers pass to a registry. A client and an orchestrator share them, so that a mistake
// gets the same error from both.
import type { AbortOptions, CallOptions, PushOptions } from './api.js';
import { checkCanary } from './canary-options.js';
import { checkName } from './names.js';
import { checkNumber, checkOptions, invalidOption } from './options.js';
import { maxPushMessageLength } from './origin.js';
import { toPlain } from './plain.js';

export interface RollbackOptions extends PushOptions {
  /**
   * Ends a push that has not reached its commit, goes ahead of queued pushes, and leaves the targets that refuse
   * behind. Default false.
   */
  force?: boolean | undefined;
}

/** The least value of each option that is a number. */
const least = { minTargets: 0, tolerate: 0, waitTimeoutMs: 0, prepareTimeoutMs: 1, drainTimeoutMs: 1 };

export const pushOptionNames = [
  ...Object.keys(least),
  'barrier',
  'key',
  'resetState',
  'catalog',
  'canary',
  'message',
  'strictPackages',
];
export const rollbackOptionNames = [...pushOptionNames, 'force'];

const isText = (value: unknown): value is string => typeof value === 'string' && value.length <= 1024;
const isTexts = (value: unknown): value is string[] => Array.isArray(value) && value.every(isText);

/** Returns the push options among `given`, with no defaults, and with `Infinity` as a number that JSON can carry. */
export function checkPushValues(given: PushOptions): PushOptions {
  const { key, barrier, resetState, catalog, message, strictPackages = false } = given;
  if (key !== undefined) checkName("A push's key", key, 'begin');
  if (barrier !== undefined && typeof barrier !== 'boolean')
    throw invalidOption('barrier must be true or false.', 'begin');
  if (resetState !== undefined && !isTexts(resetState))
    throw invalidOption('resetState must be a list of keys of state().', 'begin');
  if (
    catalog !== undefined &&
    (typeof catalog !== 'object' || !catalog || !Object.values(catalog).every(isTexts))
  ) {
    throw invalidOption("catalog must map modules to lists of exports: { pricing: ['quote'] }.", 'begin');
  }
  if (message !== undefined && (typeof message !== 'string' || message.length > maxPushMessageLength))
    throw invalidOption(`message must be text of at most ${maxPushMessageLength} characters.`, 'begin');
  if (typeof strictPackages !== 'boolean')
    throw invalidOption('strictPackages must be true or false.', 'begin');
  if (barrier && given.tolerate) {
    throw invalidOption('A barrier needs every member, so it cannot go with tolerate.', 'begin');
  }
  const checked: PushOptions = { key, barrier, resetState: resetState && [...resetState], catalog };
  if (message?.trim()) checked.message = message;
  if (strictPackages) checked.strictPackages = true;
  // `canary` is left out unless it is asked for, since an older orchestrator refuses the option.
  const canary = checkCanary(given.canary);
  if (canary) checked.canary = canary;
  if (canary && barrier) {
    throw invalidOption(
      'A canary runs old and new code side by side, so it cannot go with barrier.',
      'begin',
    );
  }
  if (canary && resetState?.length) {
    throw invalidOption('Both sides of a canary share state(), so it cannot go with resetState.', 'begin');
  }
  for (const option of Object.keys(least) as (keyof typeof least)[]) {
    const value = given[option] ?? undefined;
    if (value !== undefined) checked[option] = checkNumber(option, value, least[option], 'begin');
  }
  return checked;
}

/** As `checkPushValues`. `force` is left out unless it is true, since an older orchestrator refuses the option. */
export function checkRollbackValues(given: RollbackOptions, kind = 'rollback'): RollbackOptions {
  const { force = false } = given;
  if (typeof force !== 'boolean') throw invalidOption('force must be true or false.', 'begin');
  if (kind === 'rollback' && given.canary) {
    throw invalidOption(
      'A rollback cannot have a canary: it brings back code that has served already.',
      'begin',
    );
  }
  return { ...checkPushValues(given), ...(force && { force }) };
}

/** Returns a call's arguments and options as JSON can carry them. */
export function checkCall(
  module: string,
  name: string,
  args: readonly unknown[],
  options: CallOptions,
  depth: number,
): { args: unknown[]; options: CallOptions } {
  checkOptions('call', options, ['target', 'timeoutMs'], 'call');
  if (!isText(module) || !isText(name) || !Array.isArray(args)) {
    throw invalidOption("call takes a module's name, an export's name and a list of arguments.", 'call');
  }
  const timeoutMs =
    options.timeoutMs === undefined ? undefined : checkNumber('timeoutMs', options.timeoutMs, 1, 'call');
  const plain = toPlain(args, {
    subject: 'The list of arguments',
    depth,
    code: 'invalid-option',
    phase: 'call',
  });
  return { args: plain as unknown[], options: { ...options, timeoutMs } };
}

export function checkAbort(options: AbortOptions): void {
  checkOptions('abort', options, ['generation', 'target', 'pin'], 'call');
  for (const option of ['generation', 'pin'] as const) checkNumber(option, options[option] ?? 0, 0, 'call');
  if (options.pin !== undefined && options.target === undefined) {
    throw invalidOption('Each target numbers its own pins, so pin needs target.', 'call');
  }
}
