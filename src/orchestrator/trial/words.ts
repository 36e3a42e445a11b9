// Why a trial ended without a commit, in words.
import type { CanaryError, CanaryResult, CanarySide } from '../../model/canary.js';
import { clip, type Failure } from '../../model/errors.js';

const listedErrors = 3;

const calls = (count: number): string => `${count} call${count === 1 ? '' : 's'}`;
const percent = (part: number, whole: number): string => `${Number(((100 * part) / whole).toPrecision(3))}%`;

function describeSide(name: string, side: CanarySide, slowMs: number | null): string {
  const subject = `  ${name} (generation ${side.generation}): ${calls(side.calls)}`;
  if (side.calls === 0) return subject;
  const failed = `${side.errors} failed${side.errors > 0 ? ` (${percent(side.errors, side.calls)})` : ''}`;
  const slow = slowMs === null ? '' : `, ${side.slow} slower than ${slowMs} ms`;
  const latency = side.p95Ms === null ? '' : `, p50 ${side.p50Ms} ms, p95 ${side.p95Ms} ms`;
  return `${subject}, ${failed}${slow}${latency}`;
}

function describeError({ count, message, location }: CanaryError): string {
  const place = location ? `${location.file}:${location.line}: ` : '';
  return `  ${count} × ${place}${clip(message.split(/[\r\n]/, 1)[0]!, 200)}`;
}

/** What the candidate did wrong. `target` is where the last of the evidence came from. */
export function describeFault({ cause, share }: CanaryResult, target: string, maxStallMs: number): string {
  switch (cause!) {
    case 'errors':
      return `at a share of ${share}%, it failed more often than the active code.`;
    case 'slowness':
      return `at a share of ${share}%, it was slow more often than the active code.`;
    case 'stall':
      return `the event loop of ${target} stalled for over ${maxStallMs} ms (canary.maxStallMs) while it tried the code.`;
    case 'crash':
      return `${target} crashed or was lost while it tried the code, which may have killed it.`;
  }
}

/** What a trial still lacked at its timeout. */
export function describeTimeout({
  timeoutMs,
  manual,
  slowMs,
  share,
  trying,
  evidence,
}: CanaryResult): string {
  const subject = `its trial had no verdict after ${timeoutMs} ms (canary.timeoutMs)`;
  if (manual) return `${subject}, and nobody promoted it.`;
  if (slowMs === null) return `${subject}. There was too little traffic to measure the active code.`;
  if (share === 0) return `${subject}. Its share had been set to 0.`;
  if (trying === 0) return `${subject}. Its targets had gone, and none that can take a share had come.`;
  if (evidence.errors.pass === 1 && evidence.slowness.pass === 1)
    return `${subject}. It was passing at ${share}%, and needed more time for its steps.`;
  return `${subject}. At a share of ${share}% there was too little traffic to tell. Allow more time, or use larger steps.`;
}

/** Adds both sides' figures and the candidate's commonest errors to a refusal. */
export function withFigures(
  failure: Failure,
  { active, candidate, slowMs, errors, cause }: CanaryResult,
): Failure {
  const lines = [
    failure.message,
    describeSide('candidate', candidate, slowMs),
    describeSide('active', active, slowMs),
    ...(errors.length > 0 ? ["The candidate's commonest errors:"] : []),
    ...errors.slice(0, listedErrors).map(describeError),
  ];
  const { location, frame } = (cause === 'errors' && errors[0]) || {};
  return {
    ...failure,
    message: clip(lines.join('\n')),
    ...(location && { module: location.file, location }),
    ...(frame && { frame }),
  };
}
