import { setTimeout as sleep } from 'node:timers/promises';
import { type Failure, toFailure } from '../../model/errors.js';
import { AppProcess, type Habits, type Launch, type Surroundings } from './app-process.js';
import { type Readiness, untilReady } from './readiness.js';

/** What an instance needs of its supervisor. */
export interface Supervision extends Surroundings {
  /** A process that was started ahead and now runs `launch`, if there is one that can. */
  takeAhead(launch: Launch): AppProcess | undefined;
  /** An active instance has gone down, with the reason, or has come up again. */
  changed(failure?: Failure): void;
}

const firstBackoffMs = 100;
const maxBackoffMs = 10_000;
/** A process that lasted this long was not in a crash loop. */
const stableMs = 10_000;

/** One of a generation's places for a process, which is filled again whenever that process dies. */
export class Instance {
  app: AppProcess;
  /** Why it is not serving, while it is active and down. */
  down: Failure | undefined;
  /** The end of its last process, and when it came. */
  lastCrash: { end: string; at: Date } | undefined;
  restarts = 0;
  /** What its processes before this one had counted. */
  readonly past = { calls: 0, errors: 0 };
  readonly #launch: Launch;
  readonly #index: number;
  readonly #supervision: Supervision;
  #crashedHabits: Habits | undefined;
  readonly #retired = new AbortController();

  constructor(launch: Launch, index: number, supervision: Supervision) {
    this.#launch = launch;
    this.#index = index;
    this.#supervision = supervision;
    this.app = (index === 0 && supervision.takeAhead(launch)) || this.#spawn();
  }

  /** The habits of the instance's last process that became ready. */
  get habits(): Habits {
    return this.#crashedHabits ?? this.app.habits;
  }

  ready(readiness: Readiness): Promise<string | undefined> {
    return untilReady(this.app, readiness, this.#supervision.settings);
  }

  activate(): void {
    // The loop rejects only to say that the instance was retired.
    this.#keepRunning().catch(() => {});
  }

  /** From now on its process is not started again. */
  retire(): void {
    this.#retired.abort();
  }

  #spawn(): AppProcess {
    return new AppProcess(this.#launch, this.#index, this.#supervision);
  }

  async #keepRunning(): Promise<never> {
    const { signal } = this.#retired;
    const { settings, changed } = this.#supervision;
    for (let failures = 0; ;) {
      const crashed = this.app;
      await crashed.ended;
      signal.throwIfAborted();
      if (performance.now() - crashed.startedAt >= stableMs) failures = 0;
      this.#crashedHabits = crashed.habits;
      this.lastCrash = { end: crashed.end!, at: new Date() };
      this.down = crashed.failure(`The app ${crashed.end}.`, 'call', 'engine-failed').toJSON();
      while (this.down) {
        changed(this.down);
        // What it left running may hold a lock or a port that the next one needs.
        await this.app.stop(0);
        await sleep(Math.min(maxBackoffMs, firstBackoffMs * 2 ** failures++), undefined, { signal });
        try {
          const { calls, errors } = this.app.link.lastReport;
          this.app = this.#spawn();
          this.past.calls += calls;
          this.past.errors += errors;
          await this.ready({
            before: this.habits,
            timeoutMs: settings.startTimeoutMs,
            signal,
            phase: 'start',
          });
          this.down = undefined;
        } catch (error) {
          this.down = toFailure(error, 'engine-failed', 'start');
        }
        signal.throwIfAborted();
      }
      this.restarts++;
      this.#crashedHabits = undefined;
      changed();
    }
  }
}
