import type { Clock } from '../../model/clock.js';
import type { Timers } from '../actors.js';

type ChartTimer = { cleared: boolean; inner?: unknown };

/** The statechart hears of the last heartbeat this far into the lease, so before its own timer fires. */
const toldAfter = 0.8;
/** Below this many targets, heartbeats cost too little to be worth any of a lease's margin. */
const largeFleet = 100;
const mostSpared = 2;

/** How many heartbeats in a row an agent may leave out. Two thirds of its lease are always left. */
export function sparedBeats(connected: number, settings: { heartbeatMs: number; leaseMs: number }): number {
  if (connected < largeFleet) return 0;
  return Math.max(0, Math.min(mostSpared, Math.floor(settings.leaseMs / 3 / settings.heartbeatMs) - 1));
}

/** Passes a target's heartbeats on to its statechart once a lease, since only the last decides when that ends. */
export class Pulse {
  readonly #clock: Clock;
  readonly #leaseMs: number;
  readonly #tell: (agoMs: number) => void;
  #heardAt = -Infinity;
  /** When the heartbeat arrived from which the statechart counts the lease. */
  #countedFrom = -Infinity;
  #timer: unknown;

  constructor(clock: Clock, leaseMs: number, tell: (agoMs: number) => void) {
    this.#clock = clock;
    this.#leaseMs = leaseMs;
    this.#tell = tell;
  }

  beat(atOnce: boolean): void {
    this.#heardAt = this.#clock.now();
    const waitMs = this.#countedFrom + this.#leaseMs * toldAfter - this.#heardAt;
    if (atOnce || waitMs <= 0) this.#passOn();
    else this.#timer ??= this.#clock.setTimeout(() => this.#passOn(), Math.ceil(waitMs));
  }

  /**
   * The statechart's timers. After a stall Node runs due timers by their length, not in order, so the lease's could
   * come before this one's, and end a lease that the target has been told is renewed.
   */
  readonly timers: Timers = {
    setTimeout: (run, ms) => {
      const timer: ChartTimer = { cleared: false };
      timer.inner = this.#clock.setTimeout(() => {
        if (this.#timer !== undefined) this.#passOn();
        if (!timer.cleared) run();
      }, ms);
      return timer;
    },
    clearTimeout: (timer) => {
      (timer as ChartTimer).cleared = true;
      this.#clock.clearTimeout((timer as ChartTimer).inner);
    },
  };

  /** For the end of a connection, from which the statechart counts a whole lease. */
  stop(): void {
    if (this.#timer !== undefined) this.#clock.clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#countedFrom = -Infinity;
  }

  #passOn(): void {
    this.stop();
    this.#countedFrom = this.#heardAt;
    this.#tell(Math.floor(this.#clock.now() - this.#heardAt));
  }
}
