import type { Failure } from '../../model/errors.js';
import type { TargetOffer } from '../fleet/offer.js';
import type { Trier } from '../trial/trial.js';

/** A target, as a push sees it. */
export interface Participant extends Trier {
  /** It could not load the committed generation. */
  readonly broken: boolean;
  /** The committed generation when it first connected. */
  readonly joinedAt: number;
  /** Whether it serves this generation, and can give a candidate a share beside it. */
  canTry(active: number): boolean;
  prepare(offer: TargetOffer): void;
  tell(event: { type: 'hold' | 'swap' | 'discard' | 'disconnected' }): void;
  warn(failure: Failure): void;
}

/** Who is who in one push. The candidate's statechart keeps only the counts. */
export class Participants {
  /** Still taking part, and with no receipt yet. */
  readonly present: Set<Participant>;
  /** Those whose answer in this phase is missing. */
  readonly awaited = new Set<Participant>();
  /** Those that were present at the commit, and have not answered `swap`. */
  readonly owingReceipt = new Set<Participant>();
  readonly swapped = new Set<Participant>();
  /** Lost between the commit and their receipt. */
  readonly inDoubt = new Set<Participant>();
  /** Those of `inDoubt` that have neither reported their root nor outlived their lease. */
  readonly doubtful = new Set<Participant>();
  first: Participant | undefined;
  /** Loads the candidate for a trial that has no target left. It takes part only once it has prepared. */
  recruit: Participant | undefined;

  constructor(targets: Iterable<Participant>) {
    this.present = new Set(targets);
  }

  /**
   * Picks the target that tries the code before the others. A healthy one that has survived an earlier push is
   * preferred, because its failure is the most likely to be the new code's fault.
   */
  chooseFirst(active: number): Participant {
    const merit = (target: Participant): number => (target.broken ? 0 : target.joinedAt < active ? 2 : 1);
    let best: Participant | undefined;
    for (const target of this.present) {
      if (!best || merit(target) > merit(best)) best = target;
      if (merit(best) === 2) break;
    }
    return (this.first = best!);
  }

  /** Marks all of `targets` as awaited before any is asked, since asking can bring an answer or a loss at once. */
  await(targets: Iterable<Participant>): Participant[] {
    this.awaited.clear();
    for (const target of targets) this.awaited.add(target);
    return [...this.awaited];
  }

  /** From the commit on, a lost participant is in doubt. */
  expectReceipts(): void {
    for (const target of this.present) this.owingReceipt.add(target);
  }

  /** Returns whether the target's answer was still missing. */
  remove(target: Participant): boolean {
    this.present.delete(target);
    this.owingReceipt.delete(target);
    return this.awaited.delete(target);
  }

  /** As `remove`, for a target that may have swapped without being able to say so. */
  lose(target: Participant): boolean {
    if (this.owingReceipt.has(target)) {
      this.inDoubt.add(target);
      this.doubtful.add(target);
    }
    return this.remove(target);
  }
}

export const namesOf = (targets: Iterable<{ readonly name: string }>): string[] =>
  Array.from(targets, ({ name }) => name).sort();
