import { clip, type SourceLocation } from '../../model/errors.js';
import { Histogram } from '../../model/latency.js';
import { maxTrialErrors, type Permit, type TrialReport, type TrialSide } from '../../protocol/trial.js';

export interface Fault {
  message: string;
  location?: SourceLocation | undefined;
}

/** Different errors that are told apart between two reports. */
const maxFaults = 256;
const maxTextLength = 500;

class Counts {
  calls = 0;
  errors = 0;
  slow = 0;
  totalMs = 0;
  readonly latency = new Histogram();
  readonly judged = { units: 0, errors: 0, slow: 0 };
  readonly keys = { errors: [] as number[], slow: [] as number[] };

  toJSON(): TrialSide {
    const { calls, errors, slow, totalMs, judged, keys } = this;
    const latency = this.latency.toJSON();
    return { calls, errors, slow, totalMs, latency, judged, failedKeys: keys.errors, slowKeys: keys.slow };
  }
}

/**
 * A stretch of a trial with one permit and one share, and its counts since the last report. An operation is counted
 * in the period in which it began, because the judge needs the share at which it was given its side.
 */
export class Period {
  active = new Counts();
  candidate = new Counts();
  excusedKeys: number[] = [];
  #faults = new Map<string, TrialReport['errors'][number]>();

  constructor(
    readonly permit: Permit,
    readonly share: number,
  ) {}

  /** Errors from one line are one error, whatever ids their messages hold. */
  addFault({ message, location }: Fault): void {
    const place = location && { ...location, file: clip(location.file, maxTextLength) };
    const text = clip(message, maxTextLength);
    const key = place ? `${place.file}:${place.line}` : text;
    const known = this.#faults.get(key);
    if (known) known.count++;
    else if (this.#faults.size < maxFaults)
      this.#faults.set(key, { message: text, count: 1, ...(place && { location: place }) });
  }

  /** Gives the counts, and starts them again from 0. */
  take(): Omit<TrialReport, 'type' | 'seq' | 'stallMs' | 'paused'> {
    const { permit, share, active, candidate, excusedKeys } = this;
    const errors = [...this.#faults.values()].sort((a, b) => b.count - a.count).slice(0, maxTrialErrors);
    this.active = new Counts();
    this.candidate = new Counts();
    this.excusedKeys = [];
    this.#faults = new Map();
    const { turn, round } = permit;
    return {
      turn,
      round,
      share,
      active: active.toJSON(),
      candidate: candidate.toJSON(),
      excusedKeys,
      errors,
    };
  }
}
