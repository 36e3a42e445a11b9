import type { Worker } from '../agent/orders/runner.js';
import { type Deferred, deferred } from '../model/clock.js';
import type { Life } from './time.js';

/** Stands in for the process group of a worker that an order adopts. */
export class SimulatedWorker implements Worker {
  readonly leader: Worker['leader'];
  /** The agent that has it. */
  owner: Life | undefined;
  signalled = false;
  /** Set while it is stopped. */
  resumed: Deferred<void> | undefined;
  /** How long a signal takes to stop it. */
  readonly #stopMs: number;

  constructor(pid: number, stopMs: number) {
    this.leader = { pid, start: '0', command: 'worker' };
    this.#stopMs = stopMs;
  }

  async stop(signal: AbortSignal): Promise<void> {
    await new Promise<void>((resolve) => this.owner!.setTimeout(resolve, this.#stopMs));
    if (!signal.aborted && this.owner) this.resumed ??= deferred();
  }

  resume(): Promise<void> {
    this.resumed?.resolve();
    this.resumed = undefined;
    return Promise.resolve();
  }

  askToEnd(): Promise<void> {
    this.signalled = true;
    return Promise.resolve();
  }

  async release(): ReturnType<Worker['release']> {
    this.owner = undefined;
    await this.resume();
    return this.signalled ? [] : [this.leader];
  }
}

/** The workers of one simulation. */
export class SimulatedWorkers {
  readonly all: SimulatedWorker[] = [];

  start(stopMs: number): SimulatedWorker {
    const worker = new SimulatedWorker(this.all.length + 1, stopMs);
    this.all.push(worker);
    return worker;
  }

  adopt(pid: number, by: Life): Promise<Worker> {
    const worker = this.all[pid - 1];
    if (!worker) return Promise.reject(new Error(`The simulator has no process ${pid}.`));
    worker.owner = by;
    return Promise.resolve(worker);
  }
}
