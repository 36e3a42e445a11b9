// What a rollback takes for a target's silence.
import type { Failure } from '../../model/errors.js';

/** How long a rollback waits when no target answers. Starting a whole app takes longer than loading modules. */
export const patienceMsOf = (engine: string): number => (engine === 'process' ? 10_000 : 3000);

// Agents report a probe or a ready check that ran out of time as `probe-failed`, so only their words tell it
// from one that threw.
const probeTimedOut =
  /^(\S[^\n]*?: )?(The probe (did not finish within|blocked the event loop for)|The app was not ready within) \d+ ms/;

/** Whether a target's refusal says only that its time ran out, and nothing about the code. */
export function isTimeout({ code, message }: Failure): boolean {
  if (code === 'probe-failed') return probeTimedOut.test(message) && !message.includes('The probe failed: ');
  return code === 'timeout' || code === 'drain-timeout';
}
