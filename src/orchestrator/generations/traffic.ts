import type { Report } from '../../protocol/messages.js';

const keptGenerations = 20;

/** Operations begun and failed on a registry's targets, by generation, since this orchestrator started. */
export class Traffic {
  readonly totals = new Map<number, { calls: number; errors: number }>();

  /** Each report counts from the start of a generation, so only what is new since `before` is added. */
  add(before: Report, now: Report, committed: number): void {
    for (const { generation, calls, errors } of now.counts) {
      const seen = before.counts.find((count) => count.generation === generation);
      if (generation > committed || (calls === (seen?.calls ?? 0) && errors === (seen?.errors ?? 0)))
        continue;
      const total = this.totals.get(generation) ?? { calls: 0, errors: 0 };
      total.calls += Math.max(0, calls - (seen?.calls ?? 0));
      total.errors += Math.max(0, errors - (seen?.errors ?? 0));
      this.totals.set(generation, total);
      if (this.totals.size > keptGenerations) this.totals.delete(Math.min(...this.totals.keys()));
    }
  }
}
