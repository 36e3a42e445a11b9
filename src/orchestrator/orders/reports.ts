import type { Clock } from '../../model/clock.js';
import { receiptDigest } from '../../model/order.js';
import type { OrderFromAgent } from '../../protocol/orders.js';
import type { OrderHead } from './record.js';

/** A target sends its next report once the last is stored, so this delay paces an order's writes. */
const progressMs = 100;

export type Report = Extract<OrderFromAgent, { type: 'order.report' }>;

/** A receipt must have the same digest as it stands, and with the stored lease in place of its own. */
export function matchesLease(receipt: Report['receipt'], { id, lease }: OrderHead): boolean {
  if (!receipt) return false;
  const expected = receiptDigest({ ...receipt, id, lease });
  return receipt.digest === expected && receiptDigest(receipt) === expected;
}

/** The reports of an order's target: which is the newest, and when its progress is written to the store. */
export class Reports {
  /** The newest report under the order's current lease. */
  last: Pick<Report, 'seq' | 'state'> | undefined;
  /** The latest write of progress. */
  saved: Promise<void> = Promise.resolve();
  readonly #clock: Clock;
  readonly #save: (seq: number) => Promise<void> | undefined;
  #timer: unknown;

  /** `save` stores the order's record and acknowledges the report, or returns undefined if it may not write now. */
  constructor(clock: Clock, save: (seq: number) => Promise<void> | undefined) {
    this.#clock = clock;
    this.#save = save;
  }

  isLate({ seq }: Report): boolean {
    return seq < (this.last?.seq ?? 0);
  }

  /** A change of state is stored at once, and mere progress after a delay. */
  add({ seq, state }: Report): void {
    const moved = state !== (this.last?.state ?? 'running');
    this.last = { seq, state };
    if (moved || state === 'ended') return this.#flush();
    this.#timer ??= this.#clock.setTimeout(() => {
      this.#timer = undefined;
      this.#flush();
    }, progressMs);
  }

  end(): void {
    if (this.#timer !== undefined) this.#clock.clearTimeout(this.#timer);
  }

  #flush(): void {
    // The report of an end is not acknowledged, so that the target repeats it until its receipt is stored.
    if (this.last && this.last.state !== 'ended') this.saved = this.#save(this.last.seq) ?? this.saved;
  }
}
