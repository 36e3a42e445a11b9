// The messages of a canary's trial. Only agents that name `trialCapability` in their hello are sent a permit.
import * as z from '../model/zod.js';
import { latencyBuckets } from '../model/latency.js';
import { signature } from './handshake.js';
import type { Scope } from './offer.js';
import { count, digest, milliseconds, text } from './schemas.js';
import type { Statement } from './statements.js';

export const trialCapability = 'trial';
/** The most that one report lists of the candidate's errors, and of each side's bad keys. */
export const maxTrialErrors = 8;
export const maxTrialKeys = 128;

const percentage = z.number().check(z.gte(0), z.lte(100));

/** Lets one target give its prepared candidate a share of operations, until the next permit or the slot's end. */
const permit = z.object({
  turn: count,
  generation: count,
  digest,
  /** Rises with each permit of a trial. A target takes no round twice. */
  round: count,
  /** Rises when the judging starts afresh. A key counts once in each. It is 0 while the active code is measured. */
  stage: count,
  /** At 0 operations are only timed, and the secret still reaches the candidate. */
  share: percentage,
  /** Null until the active code has been measured. */
  slowMs: z.nullable(milliseconds),
  maxStallMs: milliseconds,
  /** How often to report, if there is anything to say. */
  reportMs: milliseconds,
  secret: text,
  signature,
});
export type Permit = z.infer<typeof permit>;

/** Names the target's incarnation, so a recorded permit is worth nothing to another process. */
export function permitStatement(
  { storeId, epoch, registry }: Scope,
  incarnation: string,
  permitted: Omit<Permit, 'signature'>,
): Statement {
  const { turn, generation, digest, round, stage, share, slowMs, maxStallMs, reportMs, secret } = permitted;
  const terms = [round, stage, share, slowMs, maxStallMs, reportMs, secret];
  return ['trial', storeId, epoch, registry, incarnation, turn, generation, digest, ...terms];
}

const keyHashes = z.optional(z.array(count).check(z.maxLength(maxTrialKeys)));

/** What one side did since the last report. Requests that carry the secret are left out. */
const side = z.object({
  calls: count,
  errors: count,
  slow: count,
  latency: z.array(z.tuple([count.check(z.lt(latencyBuckets)), count])).check(z.maxLength(latencyBuckets)),
  /** The sum of the durations in `latency`. */
  totalMs: milliseconds,
  /**
   * The same operations as the judge counts them. One with no key counts singly. A key adds to `units` when it is
   * first seen in a stage, and to `errors` or `slow` when it first fails or is slow, which may be in a later report.
   */
  judged: z.object({ units: count, errors: count, slow: count }),
  /** Hashes of the keys behind `judged.errors` and `judged.slow`, so that a key on many targets counts once. */
  failedKeys: keyHashes,
  slowKeys: keyHashes,
});
export type TrialSide = z.infer<typeof side>;

export const trialFromOrchestrator = z.object({ type: z.literal('trial'), permit });

/** A target reports every `reportMs`, at once when it pauses, and before it takes up the next permit. */
export const trialFromAgent = z.object({
  type: z.literal('tried'),
  turn: count,
  /** Rises with each report of a trial, so that none is counted twice. */
  seq: count,
  /** The permit under which these operations ran. */
  round: count,
  /** The share at which they were routed. It is 0 for those that began during a pause. */
  share: percentage,
  active: side,
  candidate: side,
  /** Keys that failed on the candidate, and have now failed in their next operation, on the active side. */
  excusedKeys: keyHashes,
  /** The longest stall of the event loop since the last report. */
  stallMs: milliseconds,
  errors: z
    .array(
      z.object({
        message: text,
        count,
        location: z.optional(z.object({ file: text, line: count, column: count })),
      }),
    )
    .check(z.maxLength(maxTrialErrors)),
  /** Why it has stopped giving the candidate a share. Only a new permit starts that again. */
  paused: z.optional(z.enum(['errors', 'slowness', 'stall', 'crash'])),
});
export type TrialReport = z.infer<typeof trialFromAgent>;
