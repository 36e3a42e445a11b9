// Turns targets' reports into the judge's evidence. It has no socket and no timer.
import { type Evidence, nearness, nextStep, noEvidence, verdictOf, weigh } from '../../../machines/judge.js';
import type { Tally, Verdict } from '../../../machines/judge.js';
import type { CanaryStatus } from '../../model/canary.js';
import type { TrialReport, TrialSide } from '../../protocol/trial.js';

/** Beyond this many bad keys, a further one counts once on each target. */
const rememberedKeys = 100_000;

/** An operation is slow at twice the active code's p95, and at least 5 ms above it. */
export const defaultSlowMs = (p95Ms: number): number => Math.ceil(Math.max(2 * p95Ms, p95Ms + 5));

/** How many of `bad` units are new to the trial. A key counts once, on the side and target where it was first bad. */
function firstSeen(bad: number, keys: readonly number[] = [], seen: Set<number>): number {
  for (const key of keys) {
    if (seen.has(key)) bad--;
    else if (seen.size < rememberedKeys) seen.add(key);
  }
  return Math.max(0, bad);
}

export class Scales {
  /** From every report. It alone can fail the candidate. */
  #pooled: Evidence = noEvidence();
  /** Without the late reports of earlier steps. It alone can pass the candidate. */
  #ofStep: Evidence = noEvidence();
  #successesOfStep = 0;
  readonly #failedKeys = new Set<number>();
  readonly #slowKeys = new Set<number>();
  /** The keys whose failure this step has charged to the candidate. */
  readonly #charged = new Set<number>();

  /** `late`: the report's operations ran in an earlier step. */
  add(report: Pick<TrialReport, 'share' | 'active' | 'candidate' | 'excusedKeys'>, late = false): void {
    const { share } = report;
    if (share <= 0) return;
    for (const key of report.candidate.failedKeys ?? []) {
      if (!late && !this.#failedKeys.has(key) && this.#charged.size < rememberedKeys) this.#charged.add(key);
    }
    // The candidate goes first, since a key that fails there moves to the active side, where it may fail again.
    const observation = {
      share,
      candidate: this.#tally(report.candidate),
      active: this.#tally(report.active),
    };
    this.#pooled = weigh(this.#pooled, observation);
    if (late) return;
    const excused = (report.excusedKeys ?? []).filter((key) => this.#charged.delete(key)).length;
    this.#ofStep = weigh(this.#ofStep, { ...observation, excused });
    this.#successesOfStep += report.candidate.calls - report.candidate.errors;
  }

  nextStep(): void {
    this.#ofStep = this.#pooled = nextStep(this.#pooled);
    this.#successesOfStep = 0;
    this.#charged.clear();
  }

  get verdict(): Verdict {
    const pooled = verdictOf(this.#pooled);
    if (pooled === 'errors' || pooled === 'slowness') return pooled;
    // The judge takes a key that was counted in an earlier step for good, even if it fails again.
    return verdictOf(this.#ofStep) === 'pass' && this.#successesOfStep > 0 ? 'pass' : 'open';
  }

  get evidence(): CanaryStatus['evidence'] {
    const [pooled, ofStep] = [nearness(this.#pooled), nearness(this.#ofStep)];
    return {
      errors: { fail: pooled.errors.fail, pass: ofStep.errors.pass },
      slowness: { fail: pooled.slowness.fail, pass: ofStep.slowness.pass },
    };
  }

  #tally({ calls, slow, judged, failedKeys, slowKeys }: TrialSide): Tally {
    return {
      calls,
      slowCalls: slow,
      units: judged.units,
      failed: firstSeen(judged.errors, failedKeys, this.#failedKeys),
      slow: firstSeen(judged.slow, slowKeys, this.#slowKeys),
    };
  }
}
