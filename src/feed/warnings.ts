import type { Failure } from '../model/errors.js';

export interface Warning {
  at: number;
  /** The generation that was active. Absent in earlier recordings. */
  generation?: number | undefined;
  failure: Failure;
}

const keptWarnings = 20;

/** Newest first. A repeated message takes its own place, so a target that keeps failing cannot push the others out. */
export function withWarning(warnings: readonly Warning[], warning: Warning): Warning[] {
  const others = warnings.filter(({ failure }) => failure.message !== warning.failure.message);
  return [warning, ...others].slice(0, keptWarnings);
}

/**
 * Whether a warning tells of the running code, and so holds for as long as its generation is active. The others are
 * advice, or tell of a failed load or swap, which a target's state shows for as long as it lasts.
 */
export const isLasting = ({ phase, code }: Failure): boolean =>
  ['start', 'swap', 'call'].includes(phase) && !['swap-failed', 'outcome-unknown', 'timeout'].includes(code);
