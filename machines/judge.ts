// The judge of a canary: pure functions on plain data, which weigh a candidate against the active generation.
// The verdict is asked for after every report, which would make a fixed-sample test reject good code. So each test
// is a martingale: for identical code, the chance that it ever reaches `k` is at most `1 / k`.

/** What one side did since the last report. A unit is a key, or an operation that has none. */
export interface Tally {
  /** Operations. */
  calls: number;
  /** Units seen for the first time in this step. Each is taken as good until it is reported as bad. */
  units: number;
  /** Units that failed for the first time in the trial. One may have been in `units` of an earlier report. */
  failed: number;
  /** Likewise, units that were slow for the first time. */
  slow: number;
  /** Operations that were slow, however many one key had. */
  slowCalls: number;
}

export interface Observation {
  /** The percentage that was in force when these operations were given their sides. A paused target's is 0. */
  share: number;
  active: Tally;
  candidate: Tally;
  /** Keys among the candidate's `failed` in this step whose next operation, on the active side, has failed too. */
  excused?: number;
}

/** One test's evidence. Products are kept as logarithms, which stay finite. */
interface Test {
  /** That the candidate is worse, by each of `ratios`. Pooled over the steps. */
  worse: number[];
  /** That it is not twice as bad, in this step. */
  alike: number;
  /** The candidate's bad units in this step. */
  bad: number;
}

export interface Evidence {
  errors: Test;
  slowness: Test;
  /** The candidate's, in this step. */
  calls: number;
  units: number;
  excused: number;
  slowCalls: number;
  /** The active side's, in this step. */
  active: { calls: number; slowCalls: number };
}

/** How near a test is to each verdict, from 0 to 1. At 1 the verdict is reached. */
interface Nearness {
  fail: number;
  pass: number;
}

/** `errors` and `slowness` are failures, by the test of that name. `open` needs more traffic. */
export type Verdict = 'errors' | 'slowness' | 'pass' | 'open';

/** How many times worse than the active code a candidate may be. The evidence is the mean over them. */
const ratios = [1.5, 2, 4, 10, 100];
/** Two tests at 1 in 200 each reject identical code in at most 1 trial in 100. */
const failAt = Math.log(200);
const passAt = Math.log(20);

const noTest = (): Test => ({ worse: ratios.map(() => 0), alike: 0, bad: 0 });
const noCounts = { calls: 0, units: 0, excused: 0, slowCalls: 0, active: { calls: 0, slowCalls: 0 } };

export function noEvidence(): Evidence {
  return { errors: noTest(), slowness: noTest(), ...noCounts };
}

/** Evidence for passing starts again at each step. Evidence for failing is kept. */
export function nextStep(evidence: Evidence): Evidence {
  const restart = (test: Test): Test => ({ ...test, alike: 0, bad: 0 });
  return { errors: restart(evidence.errors), slowness: restart(evidence.slowness), ...noCounts };
}

/** Adds one target's report. Both tallies must come from that target, over the same stretch of time. */
export function weigh(evidence: Evidence, { share, active, candidate, excused = 0 }: Observation): Evidence {
  // With only one side in use there is nothing to compare.
  if (share <= 0 || share >= 100) return evidence;
  return {
    errors: bet(evidence.errors, candidate.failed, active.failed, share / 100),
    slowness: bet(evidence.slowness, candidate.slow, active.slow, share / 100),
    calls: evidence.calls + candidate.calls,
    units: evidence.units + candidate.units,
    excused: evidence.excused + excused,
    slowCalls: evidence.slowCalls + candidate.slowCalls,
    active: {
      calls: evidence.active.calls + active.calls,
      slowCalls: evidence.active.slowCalls + active.slowCalls,
    },
  };
}

/** If the code is identical, each bad unit falls to the candidate with this `chance`, whatever made it bad. */
function bet(test: Test, bad: number, activeBad: number, chance: number): Test {
  const all = bad + activeBad;
  return {
    worse: ratios.map(
      (ratio, index) =>
        (test.worse[index] ?? 0) + bad * Math.log(ratio) - all * Math.log1p((ratio - 1) * chance),
    ),
    alike: test.alike + notTwiceAsBad(bad, activeBad, chance),
    bad: test.bad + bad,
  };
}

export function nearness(evidence: Evidence): { errors: Nearness; slowness: Nearness } {
  const near = (test: Test, forPassing: number): Nearness => ({
    fail: clamp(logOfMean(test.worse) / failAt),
    pass: clamp(forPassing / passAt),
  });
  return {
    errors: near(evidence.errors, forFewErrors(evidence)),
    slowness: near(evidence.slowness, forSpeed(evidence)),
  };
}

export function verdictOf(evidence: Evidence): Verdict {
  const { errors, slowness } = nearness(evidence);
  if (errors.fail === 1) return 'errors';
  if (slowness.fail === 1) return 'slowness';
  return errors.pass === 1 && slowness.pass === 1 ? 'pass' : 'open';
}

/** A candidate with no success never passes, however bad the active code is. */
function forFewErrors({ errors, calls, units, excused }: Evidence): number {
  if (units <= errors.bad) return 0;
  // Operations are counted, so that a service with few users can pass. A key that fails leaves the candidate at
  // once, so it is charged with all the operations of an average key.
  const failedCalls = (calls * (errors.bad - excused)) / (units - excused);
  return Math.max(errors.alike, rarelyBad(failedCalls, calls));
}

/** Every key is slow now and then, so with few keys only their operations can show that the sides are alike. */
function forSpeed({ slowness, calls, slowCalls, active }: Evidence): number {
  if (calls <= slowCalls) return 0;
  const alike = notTwiceAsBad(slowCalls, active.slowCalls, calls / (calls + active.calls));
  return Math.max(slowness.alike, alike, rarelyBad(slowCalls, calls));
}

const notTwiceAsBad = (bad: number, activeBad: number, chance: number): number =>
  (bad + activeBad) * Math.log1p(chance) - bad * Math.LN2;

/** The evidence that under 1% of the candidate's operations are bad. */
const rarelyBad = (bad: number, calls: number): number =>
  (calls - bad) * Math.log(0.999 / 0.99) - bad * Math.LN10;

function logOfMean(logs: number[]): number {
  const most = Math.max(...logs);
  return most + Math.log(logs.reduce((sum, log) => sum + Math.exp(log - most), 0) / logs.length);
}

const clamp = (value: number): number => Math.min(1, Math.max(0, value));
