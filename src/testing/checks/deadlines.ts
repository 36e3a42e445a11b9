import type { Settings } from '../../orchestrator/settings.js';

/** The longest that each step can take under the faults that are in force. */
export interface Pace {
  /** One message, one way. */
  hopMs: number;
  /** One call to the store, there and back. */
  storeMs: number;
}

/** The figures of docs/rollback.md, and not the orchestrator's constants, so that a change to those is noticed. */
const graceMs = 1000;
const catchUpGraceMs = 2000;

// Each bound counts steps, and none grows with a time-out for preparing or with the number of orders.
// docs/testing.md gives the conditions under which they hold.

/** `behindCatchUp`: a target may be catching up, which a rollback without `force` waits for. */
export const rollbackBoundMs = ({ hopMs, storeMs }: Pace, behindCatchUp: boolean): number =>
  (behindCatchUp ? catchUpGraceMs : 0) + graceMs + 12 * hopMs + 8 * storeMs;

/** `transferMs`: the size of the code, over the link's bandwidth. */
export const joinBoundMs = ({ hopMs, storeMs }: Pace, transferMs = 0): number =>
  16 * hopMs + 4 * storeMs + Math.ceil(transferMs * 1.25);

/** `upMs`: how long a crash-looping target lives. One that has just joined must crash before it can be evicted. */
export const barrierBoundMs = ({ hopMs, storeMs }: Pace, settings: Settings, upMs: number): number =>
  upMs + settings.leaseMs + settings.drainTimeoutMs + 20 * hopMs + 10 * storeMs;
