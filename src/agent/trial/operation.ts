import type { TrialSide } from '../../model/trial-side.js';
import { type LiveRoot, Operation } from '../pin.js';

/** Which side an operation is on, and why. */
export interface Seat {
  readonly side: TrialSide;
  /** Of its key. */
  readonly hash: number | undefined;
  /** False for one that carried the trial's secret. */
  readonly judged: boolean;
}

/** An operation that tells its trial how it ended. Those outside a trial pay for none of this. */
export class TriedOperation extends Operation {
  /** Set on a connection's pin. That is not timed: the events within it are. */
  seat: Seat | undefined = undefined;
  /** The operation that this one is part of, and which is counted for both. */
  outer: TriedOperation | undefined = undefined;
  #ended: ((failure: { error: unknown } | undefined) => void) | undefined;
  #blamed: { error: unknown } | undefined = undefined;
  #status: number | undefined = undefined;

  constructor(live: LiveRoot, label: string | undefined, ended?: (failure?: { error: unknown }) => void) {
    super(live, label === undefined ? label : String(label));
    this.#ended = ended;
  }

  override blame(error: unknown): void {
    this.#blamed ??= { error };
    this.outer?.blame(error);
  }

  override answered(status: number): boolean {
    this.#status = status;
    return super.answered(status);
  }

  override release(failed = false, error?: unknown): void {
    if (error !== undefined) this.blame(error);
    const ended = this.#ended;
    this.#ended = undefined;
    ended?.(failed === true ? (this.#blamed ?? { error: this.#describe() }) : undefined);
    super.release(failed);
  }

  #describe(): string {
    return `${this.label ?? 'An operation'} ${this.#status ? `was answered with HTTP ${this.#status}` : 'failed'}`;
  }
}
