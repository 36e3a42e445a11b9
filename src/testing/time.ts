import type { Clock } from '../model/clock.js';

interface Timer {
  at: number;
  order: number;
  life: Life | undefined;
  run: (() => void) | undefined;
}

const startOfTime = Date.UTC(2030, 0, 1);
const before = (a: Timer, b: Timer): boolean => a.at < b.at || (a.at === b.at && a.order < b.order);

/** Virtual time in whole milliseconds: one queue of everything that is yet to happen. */
export class Time {
  now = 0;
  /** A binary heap. */
  readonly #timers: Timer[] = [];
  #order = 0;
  #real: Promise<unknown>[] = [];

  /** What belongs to a life waits while it is frozen, and never happens once it is over. */
  after(ms: number, run: () => void, life?: Life): unknown {
    const timer = { at: this.now + Math.max(0, Math.ceil(ms)), order: this.#order++, life, run };
    this.#add(timer);
    return timer;
  }

  /** Time stands still until `work`, which takes real time, has ended. */
  waitFor<T>(work: Promise<T>): Promise<T> {
    this.#real.push(work);
    return work;
  }

  /** Resolves once every promise that can settle without time passing has. */
  async quiet(): Promise<void> {
    for (;;) {
      // A tick that is asked for in a microtask runs once there are no more of them.
      await undefined;
      await new Promise((resolve) => process.nextTick(resolve));
      if (this.#real.length === 0) return;
      await Promise.allSettled(this.#real.splice(0));
    }
  }

  /** Runs the next thing that is due by `deadline`. If there is none, time moves there. */
  step(deadline: number): boolean {
    while (this.#timers.length > 0 && this.#timers[0]!.at <= deadline) {
      const timer = this.#take();
      const { life, run } = timer;
      if (!run || life?.over) continue;
      if (life?.suspended) {
        life.missed.push(() => this.#add(Object.assign(timer, { at: this.now })));
        continue;
      }
      if (life && life.frozenUntil > timer.at) {
        timer.at = life.frozenUntil;
        this.#add(timer);
        continue;
      }
      this.now = timer.at;
      run();
      return true;
    }
    this.now = deadline;
    return false;
  }

  #add(timer: Timer): void {
    const timers = this.#timers;
    let at = timers.length;
    for (; at > 0 && before(timer, timers[(at - 1) >> 1]!); at = (at - 1) >> 1) {
      timers[at] = timers[(at - 1) >> 1]!;
    }
    timers[at] = timer;
  }

  #take(): Timer {
    const timers = this.#timers;
    const first = timers[0]!;
    const last = timers.pop()!;
    if (last === first) return first;
    let at = 0;
    for (let child = 1; child < timers.length; at = child, child = at * 2 + 1) {
      if (child + 1 < timers.length && before(timers[child + 1]!, timers[child]!)) child++;
      if (!before(timers[child]!, last)) break;
      timers[at] = timers[child]!;
    }
    timers[at] = last;
    return first;
  }
}

/** One run of a process, from its start to its crash or exit, and the clock that it sees. */
export class Life implements Clock {
  over = false;
  frozenUntil = -1;
  /** How many faults keep it frozen with no end set. */
  suspended = 0;
  /** Each puts back a timer that came due while it was suspended. */
  readonly missed: (() => void)[] = [];
  readonly #time: Time;
  readonly #offsetMs: number;

  /** No two processes agree on their monotonic clocks, so each has an offset. */
  constructor(time: Time, offsetMs: number) {
    this.#time = time;
    this.#offsetMs = offsetMs;
  }

  get running(): boolean {
    return !this.over && !this.suspended && this.frozenUntil <= this.#time.now;
  }

  /** Freezes it until the function that this returns is called. */
  suspend(): () => void {
    this.suspended++;
    return () => {
      if (--this.suspended > 0) return;
      this.frozenUntil = Math.max(this.frozenUntil, this.#time.now);
      for (const restore of this.missed.splice(0)) restore();
    };
  }

  now(): number {
    return this.#time.now + this.#offsetMs;
  }

  wall(): number {
    return startOfTime + this.#time.now;
  }

  setTimeout(run: () => void, ms: number): unknown {
    const fire = (): void => {
      // On waking, what arrived meanwhile is read before any timer fires.
      if (this.frozenUntil === this.#time.now) this.#time.after(1, late, this);
      else run();
    };
    const late = (): void => timer.run && run();
    const timer = this.#time.after(ms, fire, this) as Timer;
    return timer;
  }

  clearTimeout(timer: unknown): void {
    if (timer) (timer as Timer).run = undefined;
  }
}
