import type { OrderFromAgent } from '../../protocol/orders.js';

type Report = Extract<OrderFromAgent, { type: 'order.report' }>;

/**
 * Heartbeats before an unanswered report is sent again; the wait doubles each time. Silence mostly means a busy
 * store or link, which a repeat makes worse. But a write can fail, and an orchestrator can put a report off.
 */
const patience = { least: 4, most: 16 };

/** Paces one lease's reports: a change of state goes at once, and progress once the last report is stored. */
export class Reports {
  readonly #send: (report: Pick<Report, 'seq' | 'state'>) => void;
  #state: Report['state'] | undefined;
  #seq = 0;
  #noted = 0;
  #stale = false;
  #patience = patience.least;
  #heartbeats = 0;

  constructor(send: (report: Pick<Report, 'seq' | 'state'>) => void) {
    this.#send = send;
  }

  /** The orchestrator has yet to store the last one. */
  get pending(): boolean {
    return this.#noted < this.#seq;
  }

  enter(state: Report['state']): void {
    this.#state = state;
    this.send();
  }

  advanced(): void {
    if (this.pending) this.#stale = true;
    else this.send();
  }

  noted(seq: number): void {
    this.#noted = Math.max(this.#noted, seq);
    if (this.#stale) this.advanced();
  }

  heartbeat(): void {
    if (!this.pending || ++this.#heartbeats < this.#patience) return;
    const longer = Math.min(this.#patience * 2, patience.most);
    // With nothing new to say, the number stays, so that the answer to the first copy counts.
    if (this.#stale) this.send();
    else this.#send({ seq: this.#seq, state: this.#state! });
    this.#heartbeats = 0;
    this.#patience = longer;
  }

  send(): void {
    if (!this.#state) return;
    this.#heartbeats = 0;
    this.#patience = patience.least;
    this.#stale = false;
    this.#send({ seq: ++this.#seq, state: this.#state });
  }
}
