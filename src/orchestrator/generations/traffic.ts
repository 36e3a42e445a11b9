import { Histogram } from '../../model/latency.js';
import type { Report } from '../../protocol/messages.js';
import type { TrialReport } from '../../protocol/trial.js';

const keptGenerations = 20;

interface Totals {
  calls: number;
  errors: number;
  /** Operations are timed only during a trial. */
  timed?: { latency: Histogram; totalMs: number };
}

/** Operations begun and failed on a registry's targets, by generation, since this orchestrator started. */
export class Traffic {
  readonly totals = new Map<number, Totals>();

  /** Each report counts from the start of a generation, so only what is new since `before` is added. */
  add(before: Report, now: Report, committed: number): void {
    for (const { generation, calls, errors } of now.counts) {
      const seen = before.counts.find((count) => count.generation === generation);
      if (generation > committed || (calls === (seen?.calls ?? 0) && errors === (seen?.errors ?? 0)))
        continue;
      const total = this.#totalOf(generation);
      total.calls += Math.max(0, calls - (seen?.calls ?? 0));
      total.errors += Math.max(0, errors - (seen?.errors ?? 0));
    }
  }

  /** Heartbeats count the active side of a trial already, and a candidate only from its swap. */
  tried(generations: { active: number; candidate: number }, report: TrialReport): void {
    for (const side of ['active', 'candidate'] as const) {
      const timed = (this.#totalOf(generations[side]).timed ??= { latency: new Histogram(), totalMs: 0 });
      timed.latency.add(report[side].latency);
      timed.totalMs += report[side].totalMs;
    }
    const total = this.#totalOf(generations.candidate);
    total.calls += report.candidate.calls;
    total.errors += report.candidate.errors;
  }

  /** The generation that has been idle longest is dropped, so failed candidates never push out the active one. */
  #totalOf(generation: number): Totals {
    const total = this.totals.get(generation) ?? { calls: 0, errors: 0 };
    this.totals.delete(generation);
    this.totals.set(generation, total);
    if (this.totals.size > keptGenerations) this.totals.delete(this.totals.keys().next().value!);
    return total;
  }
}
