import type { Target } from '../fleet/target.js';

/** Who is who in one push. The candidate's statechart keeps only the counts. */
export class Participants {
  /** Still taking part, and with no receipt yet. */
  readonly present: Set<Target>;
  /** Those whose answer in this phase is missing. */
  readonly awaited = new Set<Target>();
  readonly swapped = new Set<Target>();
  /** Lost between the commit and their receipt. */
  readonly inDoubt = new Set<Target>();
  /** Those of `inDoubt` that have neither reported their root nor outlived their lease. */
  readonly doubtful = new Set<Target>();
  first: Target | undefined;

  constructor(targets: Iterable<Target>) {
    this.present = new Set(targets);
  }

  /** A target that works, and has done so since before the active generation, is the best witness. */
  chooseFirst(active: number): Target {
    const merit = (target: Target): number => (target.broken ? 0 : target.joinedAt < active ? 2 : 1);
    let best: Target | undefined;
    for (const target of this.present) {
      if (!best || merit(target) > merit(best)) best = target;
      if (merit(best) === 2) break;
    }
    return (this.first = best!);
  }

  /** Marks them all before any is asked, since asking can bring an answer or a loss at once. */
  await(targets: Iterable<Target>): Target[] {
    this.awaited.clear();
    for (const target of targets) this.awaited.add(target);
    return [...this.awaited];
  }

  /** Returns whether its answer was still missing. */
  remove(target: Target): boolean {
    this.present.delete(target);
    return this.awaited.delete(target);
  }
}

export const namesOf = (targets: Iterable<Target>): string[] =>
  Array.from(targets, ({ name }) => name).sort();
