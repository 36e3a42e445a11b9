import type { ServerResponse } from 'node:http';
import { closedByClient } from '../../model/http-failures.js';
import type { TrialSide } from '../../model/trial-side.js';
import { type LiveRoot, Operation } from '../pin.js';
import type { Caught } from './caught.js';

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
  /** Set on the candidate's side, whose errors are shown. */
  caught: Caught | undefined = undefined;
  #ended: ((failure: { error: unknown } | undefined) => void) | undefined;
  #blamed: { error: unknown } | undefined = undefined;
  #fate = 'failed';

  constructor(live: LiveRoot, label: string | undefined, ended?: (failure?: { error: unknown }) => void) {
    super(live, label === undefined ? label : String(label));
    this.#ended = ended;
  }

  override blame(error: unknown): void {
    this.#blamed ??= { error };
    this.outer?.blame(error);
  }

  override servedBy(app: unknown, request: object): void {
    this.caught?.follow(this, app, request);
  }

  override answered(status: number, closed?: ServerResponse): boolean {
    const cut = closed !== undefined && !this.aborted && wasCutOff(closed);
    if (cut && closed.errored) this.blame(closed.errored);
    this.#fate = cut ? 'was cut off by the app' : `was answered with HTTP ${status}`;
    return cut || super.answered(status);
  }

  override release(failed = false, error?: unknown): void {
    if (error !== undefined) this.blame(error);
    const ended = this.#ended;
    this.#ended = undefined;
    ended?.(
      failed === true
        ? (this.#blamed ?? { error: `${this.label ?? 'An operation'} ${this.#fate}` })
        : undefined,
    );
    super.release(failed);
  }
}

/** Such a response keeps its status of 200, though its client gets an error. */
function wasCutOff({ writableEnded, errored, socket, req }: ServerResponse): boolean {
  // An HTTP/2 stream's socket is that of all its session's streams.
  if (writableEnded || req.httpVersionMajor !== 1) return false;
  return Boolean(errored) || (socket?.destroyed === true && !closedByClient(socket));
}
