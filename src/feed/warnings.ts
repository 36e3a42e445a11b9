import type { Failure } from '../model/errors.js';
import type { PushRecord } from '../model/push.js';

export interface Warning {
  at: number;
  /** The generation that was active. Absent in earlier recordings. */
  generation?: number | undefined;
  failure: Failure;
  /** Other targets that gave the same warning in that generation, newest first. */
  alsoOn?: string[];
}

/** A warning with all that is known of it. */
export interface KnownWarning extends Warning {
  /** The other targets of its push. A push keeps each message once, so any of them may have given it too. */
  maybeOn?: string[];
}

const keptWarnings = 20;
const keptNames = 100;

/** The targets that are known to have given it. */
export const warnersOf = ({ failure: { target }, alsoOn = [] }: Warning): string[] =>
  target === undefined ? alsoOn : [target, ...alsoOn];

/** Newest first. A repeated message takes its own place, so a target that keeps failing cannot push the others out. */
export function withWarning(warnings: readonly Warning[], warning: Warning): Warning[] {
  const earlier = warnings.find(({ failure }) => failure.message === warning.failure.message);
  const before = earlier && earlier.generation === warning.generation ? warnersOf(earlier) : [];
  const alsoOn = [...new Set([...warnersOf(warning), ...before])]
    .filter((name) => name !== warning.failure.target)
    .slice(0, keptNames);
  const others = warnings.filter((each) => each !== earlier);
  return [{ ...warning, ...(alsoOn.length > 0 && { alsoOn }) }, ...others].slice(0, keptWarnings);
}

/** Those that were heard, and those that history keeps with their pushes. Newest first. */
export function warningsOf(known: {
  warnings: readonly Warning[];
  pushes: readonly PushRecord[];
}): KnownWarning[] {
  const stored = known.pushes.flatMap(
    ({ at, timings, outcome, generation, targets, inDoubt, warnings = [] }) =>
      warnings.map((failure) => ({
        at: at + timings.total,
        generation: outcome === 'refused' ? undefined : generation!,
        failure,
        maybeOn: [...targets, ...inDoubt].filter((name) => name !== failure.target),
      })),
  );
  // A push's warning may be heard before its commit, so only its record knows the generation.
  const repeats = (heard: Warning): boolean =>
    stored.some(
      ({ at, generation = Infinity, failure: { message, target } }) =>
        message === heard.failure.message &&
        target === heard.failure.target &&
        generation >= (heard.generation ?? 0) &&
        at >= heard.at - 1000,
    );
  return [...stored, ...known.warnings.filter((heard) => !repeats(heard))].sort((a, b) => b.at - a.at);
}

/**
 * Whether a warning tells of the running code. The others are advice, or tell of a failed load or swap, which a
 * target's state shows for as long as it lasts.
 */
const isLasting = ({ phase, code }: Failure): boolean =>
  ['start', 'swap', 'call'].includes(phase) && !['swap-failed', 'outcome-unknown', 'timeout'].includes(code);

/**
 * Whether it tells of how code was put away. That comes while the next generation is active, which is not to blame.
 * A failure does not say whose hook failed, so the node engine's own words have to.
 */
export const isLeftover = ({ code, message }: Failure): boolean =>
  code === 'hook-failed' &&
  /^(.*?:\d+:\d+: )?(The clean-up of on|Disposing of state |A timer from this setInterval outlives )/.test(
    message,
  );

/** A warning about the running code holds until its generation is replaced, or all that may have given it have left. */
export function stands(
  warning: KnownWarning,
  active: number | null,
  members: Pick<ReadonlySet<string>, 'has'>,
): boolean {
  const { generation, failure, alsoOn = [], maybeOn = [] } = warning;
  if (generation !== active || !isLasting(failure)) return false;
  const unlisted = failure.target === undefined || alsoOn.length === keptNames;
  return unlisted || [...warnersOf(warning), ...maybeOn].some((name) => members.has(name));
}
