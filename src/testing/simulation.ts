import type { Settings } from '../orchestrator/settings.js';
import { messageOf } from '../model/errors.js';
import type { Logger } from '../model/logger.js';
import { Dice } from './dice.js';
import { Faults } from './faults.js';
import { Life, Time } from './time.js';
import { SimulatedWorkers } from './workers.js';

/** `orders`: a promise about work orders. `time`: a bound in virtual time. `bug`: something threw that never should. */
export type PromiseName = `P${1 | 2 | 3 | 4 | 5 | 6 | 7 | 8}` | 'orders' | 'time' | 'bug';

/** A promise of the protocol was broken. */
export class Violation extends Error {
  override readonly name = 'Violation';

  constructor(
    readonly promise: PromiseName,
    what: string,
    /** Virtual milliseconds since the fleet was made. */
    readonly atMs: number,
  ) {
    super(`${promise} at ${atMs} ms: ${what}`);
  }
}

export const registryName = 'default';

/** What every part of one simulation shares. */
export class Simulation {
  readonly time = new Time();
  readonly workers = new SimulatedWorkers();
  readonly dice: Dice;
  readonly faults: Faults;
  readonly latency: () => number;
  /** The first, since later ones follow from it. */
  violation: Violation | undefined;
  /** Told of faults and crashes. */
  onNote: ((text: string) => void) | undefined;
  /** Told of those, and of every message, call to the store and line of a log. */
  trace: ((text: string) => void) | undefined;

  constructor(
    seed: number,
    readonly settings: Settings,
    readonly latencyMs: number,
  ) {
    const dice = (this.dice = new Dice(seed));
    this.faults = new Faults(
      () => this.duration(),
      (text) => this.note(text),
    );
    this.latency = () => (latencyMs === 0 ? 0 : dice.between(1, latencyMs));
  }

  /** How long a fault lasts: as often shorter than a push as longer than a lease. */
  duration(): number {
    const { leaseMs } = this.settings;
    return this.dice.between(1, this.dice.pick([leaseMs / 50, leaseMs / 5, leaseMs / 2, leaseMs * 2]));
  }

  newLife(): Life {
    return new Life(this.time, this.dice.between(0, 1_000_000));
  }

  note(text: string): void {
    this.onNote?.(text);
    this.trace?.(text);
  }

  /** It does not throw, since the code under test might catch that. The fleet does, after the step. */
  violated(promise: PromiseName, what: string): void {
    this.violation ??= new Violation(promise, what, this.time.now);
  }

  /** The orchestrator and the agent survive their own bugs, and say so only in their logs. */
  loggerFor(name: string, life: Life): Logger {
    const log = (fields: { err?: unknown; code?: string }, message: string): void => {
      if (life.over) return;
      this.trace?.(`${name} logs: ${message}`);
      if (fields.err) this.violated('bug', `${name}: ${message}: ${messageOf(fields.err)}`);
      if (fields.code === 'internal') this.violated('bug', `${name}: ${message}`);
    };
    const logger: Logger = { debug: log, info: log, warn: log, error: log, child: () => logger };
    return logger;
  }
}
