import type { Clock } from '../../model/clock.js';
import { type Failure, RootswapError } from '../../model/errors.js';
import type { OrderProcess, OrderTask, ValueLimits } from '../../model/order.js';
import { maxListed, type Position } from '../../protocol/orders.js';
import type { Operation } from '../pin.js';
import { type LeasedOrder, type Left, revoked, type Runner, type Settlement, type Worker } from './runner.js';

/** What work needs of the lease that it runs under. */
export interface WorkLease extends Omit<LeasedOrder, 'adopted' | 'adopt' | 'settle'> {
  /** Takes control of the group that `pid` leads, or rejects with the reason why not. */
  claim(pid: number): Promise<Worker>;
  /** Keeps the lease's root loaded, and returns a function that lets it go. */
  retain(): () => void;
  tell(event: { type: 'adopted' | 'settled' }): void;
}

/**
 * An order's work on this target: its export's runner, and the worker that the export may adopt. Work with a
 * worker outlives its lease, since a rebind goes on with the same call.
 */
export class Work implements LeasedOrder {
  readonly id: string;
  readonly key: string;
  readonly task: OrderTask;
  readonly limits: ValueLimits;
  readonly clock: Clock;
  readonly generation: number;
  lease: WorkLease;
  /** Set before the first `run`. */
  runner!: Runner;
  settlement: Settlement | undefined;
  #worker: Worker | undefined;
  #claiming: Promise<unknown> | undefined;
  #letRootGo: (() => void) | undefined;
  /** The worker is stopped. An end of the export waits for `run`, or it would undo the hold. */
  #still = false;
  #ending: Promise<Left> | undefined;

  constructor(lease: WorkLease) {
    this.lease = lease;
    this.id = lease.id;
    this.key = lease.key;
    this.task = lease.task;
    this.limits = lease.limits;
    this.clock = lease.clock;
    this.generation = lease.generation;
  }

  // What its runner asks

  get position(): Position {
    return this.lease.position;
  }

  get adopted(): boolean {
    return this.#worker !== undefined;
  }

  pin(): Operation {
    return this.lease.pin();
  }

  advance(change: Partial<Position>): void {
    this.lease.advance(change);
  }

  warn(failure: Failure): void {
    this.lease.warn(failure);
  }

  settle(settlement: Settlement): void {
    this.settlement ??= settlement;
    if (!this.#still) this.lease.tell({ type: 'settled' });
  }

  async adopt(pid: number, signal?: AbortSignal): Promise<OrderProcess> {
    if (this.#worker || this.#claiming) {
      const message = `The order ${this.id} cannot adopt process ${pid}: it has adopted a worker already.`;
      throw new RootswapError('order-refused', 'order', message);
    }
    if (this.#ending) throw revoked(this.id);
    try {
      return await (this.#claiming = this.#take(pid, signal));
    } finally {
      this.#claiming = undefined;
    }
  }

  // What its lease's statechart decides

  run(): void {
    this.#still = false;
    if (this.#ending) return this.settle({ failure: revoked(this.id).toJSON() });
    if (this.settlement) return this.settle(this.settlement);
    this.#worker?.resume().catch((error: unknown) => this.warn(failureToResume(this.id, error)));
    this.runner.run();
  }

  async stop(signal: AbortSignal): Promise<void> {
    const worker = this.#worker;
    if (!worker) return this.runner.stop(signal);
    // The worker goes first, so that the changes which the runner then reads from a worktree are final.
    await worker.stop(signal);
    if (!signal.aborted) await this.runner.stop(signal);
    if (!signal.aborted) this.#still = true;
  }

  /** `graceMs` is undefined unless the order was revoked. Only then is the worker signalled. */
  end(graceMs: number | undefined): Promise<Left> {
    return (this.#ending ??= this.#end(graceMs));
  }

  async #take(pid: number, signal: AbortSignal | undefined): Promise<OrderProcess> {
    const worker = await this.lease.claim(pid);
    if (this.#ending || signal?.aborted) {
      await worker.release();
      throw signal?.aborted ? signal.reason : revoked(this.id);
    }
    this.#worker = worker;
    this.#letRootGo = this.lease.retain();
    this.advance({ worker: worker.leader });
    this.lease.tell({ type: 'adopted' });
    return { ...worker.leader };
  }

  async #end(graceMs: number | undefined): Promise<Left> {
    const worker = this.#worker;
    if (!worker) {
      const left = await this.runner.end(graceMs ?? 0);
      await this.#claiming?.catch(() => {});
      return left;
    }
    // The signal goes first, so that a held worker wakes to it, and not to more of its work. Were the export to
    // withdraw the work before it, the signal could meet the worker's next order. If it fails, the worker is listed.
    if (graceMs !== undefined) await worker.askToEnd().catch(() => {});
    const released = worker.release(graceMs);
    const { stopped, remaining: own = [], ...rest } = await this.runner.end(graceMs ?? 0, released);
    const alive = await released;
    this.#letRootGo!();
    // Only an export that returned vouches that its worker is no longer busy with the order.
    const vouched = graceMs === undefined && this.settlement !== undefined && 'result' in this.settlement;
    // A worker that the order's own process started is among that one's descendants too.
    const others = own.filter(({ pid }) => !alive?.some((one) => one.pid === pid));
    const remaining = [...(vouched ? [] : (alive ?? [])), ...others].slice(0, maxListed);
    return {
      stopped: (stopped || own.length > 0) && remaining.length === 0 && (vouched || alive !== undefined),
      ...(remaining.length > 0 && { remaining }),
      ...rest,
    };
  }
}

const failureToResume = (id: string, error: unknown): Failure => ({
  code: 'internal',
  phase: 'order',
  message: `The worker of the order ${id} could not be resumed; hold and rebind it to try again. ${String(error)}`,
});
