import type { Clock } from '../../model/clock.js';

const sliceMs = 20;

/**
 * Spreads work over turns of the event loop. Hashing and encoding the large results of many orders in one turn
 * would stall the app, and delay the heartbeats until the target loses its lease.
 */
export class Pacer {
  readonly #clock: Clock;
  readonly #waiting: (() => void)[] = [];
  #spentMs = 0;
  #busy = false;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Runs `work` in the order of the calls: at once, unless this slice of time is used up. */
  run<T>(work: () => T): Promise<T> {
    return new Promise((resolve, reject: (error: Error) => void) => {
      this.#waiting.push(() => {
        try {
          resolve(work());
        } catch (error) {
          reject(error as Error);
        }
      });
      if (!this.#busy) this.#runSlice();
    });
  }

  #runSlice(): void {
    this.#busy = true;
    while (this.#waiting.length > 0 && this.#spentMs < sliceMs) {
      const began = this.#clock.now();
      this.#waiting.shift()!();
      this.#spentMs += this.#clock.now() - began;
    }
    this.#busy = this.#waiting.length > 0;
    if (!this.#busy) return;
    this.#spentMs = 0;
    this.#clock.setTimeout(() => this.#runSlice(), 0);
  }
}
