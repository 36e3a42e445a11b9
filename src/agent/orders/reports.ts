import type { OrderFromAgent } from '../../protocol/orders.js';

type Report = Extract<OrderFromAgent, { type: 'order.report' }>;

/** Paces one lease's reports: a change of state goes at once, and progress once the last report is stored. */
export class Reports {
  readonly #send: (report: Pick<Report, 'seq' | 'state'>) => void;
  #state: Report['state'] | undefined;
  #seq = 0;
  #noted = 0;
  #stale = false;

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

  send(): void {
    if (!this.#state) return;
    this.#stale = false;
    this.#send({ seq: ++this.#seq, state: this.#state });
  }
}
