import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { clip, messageOf, RootswapError } from '../model/errors.js';
import { checkNumber, checkOptions, invalidOption } from '../model/options.js';
import { type OrderContext, type OrderProcess, toStored } from '../model/order.js';
import { identity, systemTable } from '../os/process-table.js';
import { markAdopted, publish, type Run, sweep, withdraw } from './directory.js';
import { readReport, type Report } from './report.js';

export interface HandOverOptions {
  /** The spool: an absolute path that only the agent's user may enter. It is made if it is missing. */
  dir: string | URL;
  /** What the worker is to do, as JSON. Default: null. */
  task?: unknown;
  /** How long to wait until a worker has accepted the order and is free to be adopted. Default 60,000. */
  acceptTimeoutMs?: number | undefined;
}

type Order = Pick<OrderContext, 'id' | 'generation' | 'workspace' | 'signal' | 'progress' | 'adopt'>;

const pollMs = 25;
/** Listing the processes costs far more than reading a report. */
const lookMs = 500;
const sweepMs = 2000;
const taskLimits = { bytes: 16 * 2 ** 20, depth: 100 };

/**
 * Writes the order to a spool directory, adopts the worker that accepts it, and resolves to that worker's result.
 *
 * @example
 * export const render = (pages, order) => handOver(order, { dir: '/var/lib/shop/spool', task: { pages } });
 */
export async function handOver<Result = unknown>(order: Order, options: HandOverOptions): Promise<Result> {
  if (typeof order?.adopt !== 'function') {
    const message = "handOver takes an order's context first, from an agent that has order.adopt.";
    throw invalidOption(message, 'order');
  }
  checkOptions('handOver', options, ['dir', 'task', 'acceptTimeoutMs'], 'order');
  const dir = options.dir instanceof URL ? fileURLToPath(options.dir) : options.dir;
  // An order with a workspace has another working directory than its agent or its worker.
  if (typeof dir !== 'string' || !path.isAbsolute(dir)) {
    throw invalidOption("handOver's dir must be an absolute path or a file URL.", 'order');
  }
  const timeoutMs = checkNumber('acceptTimeoutMs', options.acceptTimeoutMs ?? 60_000, 0, 'order');
  const task = toStored(options.task ?? null, 'The task', taskLimits, 'invalid-option');
  const { id, generation, workspace = null } = order;
  const run = await publish(path.resolve(dir), { id, generation, workspace, task });
  try {
    const watch = new Watch(order, run);
    const worker = await watch.adopt(timeoutMs);
    await markAdopted(run, worker.pid);
    return (await watch.result(worker)) as Result;
  } finally {
    await withdraw(run.folder);
  }
}

/** Follows the reports of one run. */
class Watch {
  readonly #order: Order;
  readonly #run: Run;
  /** The process that the first report named. */
  #pid: number | undefined;
  #ignored: string | undefined;
  #shown: string | undefined;

  constructor(order: Order, run: Run) {
    this.#order = order;
    this.#run = run;
  }

  async adopt(timeoutMs: number): Promise<OrderProcess> {
    const deadline = performance.now() + timeoutMs;
    const spool = path.dirname(this.#run.folder);
    for (let sweptAt = performance.now(); ; await sleep(pollMs)) {
      const late = performance.now() >= deadline;
      await this.#read();
      if (this.#pid !== undefined) {
        try {
          return await this.#order.adopt(this.#pid);
        } catch (error) {
          // A worker may accept its next order a moment before the last one has let go of it.
          if (late || (error as RootswapError).code !== 'order-conflict') throw error;
          await sleep(pollMs * 4);
        }
      } else if (late) {
        throw this.#error(
          'timeout',
          `No worker accepted it in ${spool} within ${timeoutMs} ms (acceptTimeoutMs).`,
        );
      } else if (performance.now() - sweptAt >= sweepMs) {
        // A worker that has accepted the run of a killed process would wait for ever, and this run behind it.
        await sweep(spool);
        sweptAt = performance.now();
      }
    }
  }

  async result(worker: OrderProcess): Promise<unknown> {
    let lookedAt = performance.now();
    for (let alive = true; ; await sleep(pollMs)) {
      // The look comes before the reading, so that the last words of a worker that has exited still count.
      if (performance.now() - lookedAt >= lookMs) {
        alive = (await systemTable()).some((one) => !one.dead && identity(one) === identity(worker));
        lookedAt = performance.now();
      }
      const report = await this.#read();
      if (report?.state === 'done') {
        if (report.lost === undefined) return report.result;
        const why = `holds ${clip(report.lost, 40)}, which cannot be kept as a JSON number. Write it as a string`;
        throw this.#error('call-failed', `Its worker ${worker.pid} is done, but the result ${why}.`);
      }
      if (!alive) throw this.#error('call-failed', `Its worker ${worker.pid} ended without a result.`);
    }
  }

  async #read(): Promise<Report | undefined> {
    const { report, ignored } = await readReport(this.#run, this.#pid);
    this.#order.signal.throwIfAborted();
    if (!report && !ignored && !fs.existsSync(this.#run.folder)) {
      throw this.#error('call-failed', `Its folder ${this.#run.folder} was removed.`);
    }
    this.#pid ??= report?.pid;
    // A worker that does not rename its report into place is now and then read in mid-write.
    if (ignored && ignored === this.#ignored) this.#show({ ignoredReport: ignored });
    else if (report && (report.progress !== undefined || this.#ignored)) this.#show(report.progress ?? null);
    this.#ignored = ignored;
    // A worker that turns an order down may have exited before it could be adopted.
    if (report?.state === 'failed') {
      const { message = 'It gave no message.' } = report;
      const text = typeof message === 'string' ? message : JSON.stringify(message);
      throw this.#error('call-failed', `Its worker ${report.pid} failed: ${clip(text)}`);
    }
    return report;
  }

  #show(progress: unknown): void {
    const json = JSON.stringify(progress);
    if (json === this.#shown) return;
    this.#shown = json;
    try {
      this.#order.progress(progress);
    } catch (error) {
      // Progress that is too large must not fail an order whose worker goes on, or lose its result.
      this.#order.progress({ ignoredProgress: messageOf(error) });
    }
  }

  #error(code: 'timeout' | 'call-failed', what: string): RootswapError {
    const ignored = this.#ignored ? ` A report was ignored: ${this.#ignored}.` : '';
    return new RootswapError(code, 'order', `The order ${this.#order.id}: ${what}${ignored}`);
  }
}
