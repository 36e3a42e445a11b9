import type { Report } from '../../protocol/messages.js';

type Counts = Report['counts'][number];

const windowCalls = 50;

/** A target's last operations. Totals would hide that one which has long served well now fails every call. */
export class RecentCalls {
  #total: Counts = { generation: 0, calls: 0, errors: 0 };
  #calls = 0;
  #errors = 0;

  add({ counts }: Report): void {
    const total = counts.at(-1);
    if (!total) return;
    if (total.generation !== this.#total.generation) {
      this.#total = { generation: total.generation, calls: 0, errors: 0 };
      this.#calls = this.#errors = 0;
    }
    const errors = Math.max(0, total.errors - this.#total.errors);
    // A call is counted as it begins and an error as it ends, so a report may have more errors than calls.
    const calls = Math.max(errors, total.calls - this.#total.calls);
    if (calls === 0) return;
    const kept = Math.min(this.#calls, Math.max(0, windowCalls - calls));
    this.#errors = errors + (kept > 0 ? (this.#errors * kept) / this.#calls : 0);
    this.#calls = calls + kept;
    this.#total = total;
  }

  on(generation: number | null): { calls: number; errors: number } | undefined {
    if (generation !== this.#total.generation || this.#calls === 0) return undefined;
    return { calls: this.#calls, errors: Math.round(this.#errors) };
  }
}
