import type { Engine, EngineRoot, Exports } from '../../engines/engine.js';
import type { Clock } from '../../model/clock.js';
import { clip, type Failure, RootswapError, toFailure } from '../../model/errors.js';
import {
  type OrderEnding,
  type OrderProcess,
  type OrderTask,
  toStored,
  type ValueLimits,
} from '../../model/order.js';
import type { Position } from '../../protocol/orders.js';
import { unknownExport } from '../handles.js';
import type { Operation } from '../pin.js';

export type Settlement = { result: unknown } | { failure: Failure };

export type Left = Pick<OrderEnding, 'stopped' | 'remaining' | 'workspace'>;

/** The process group of an adopted worker. */
export interface Worker {
  readonly leader: OrderProcess;
  /** Resolves once all of it is still. */
  stop(signal: AbortSignal): Promise<void>;
  resume(): Promise<void>;
  /** Resolves once it has been asked to end. */
  askToEnd(): Promise<void>;
  /**
   * Gives it back, running, once it has ended or `graceMs` have passed. Resolves to what of it is alive, or
   * to undefined if that is not known.
   */
  release(graceMs?: number): Promise<OrderProcess[] | undefined>;
}

/** What a lease gives to whatever runs its export. */
export interface LeasedOrder {
  readonly id: string;
  /** The key of the order's lease. */
  readonly key: string;
  readonly task: OrderTask;
  readonly limits: ValueLimits;
  readonly clock: Clock;
  readonly generation: number;
  readonly position: Position;
  /** The export has a worker. Its call then lasts through holds, keeps its pin, and is never made again. */
  readonly adopted: boolean;
  /** `signal` is that of the call which asks. */
  adopt(pid: number, signal?: AbortSignal): Promise<OrderProcess>;
  /** Begins an operation on the lease's root. A barrier waits for its release. */
  pin(): Operation;
  advance(change: Partial<Position>): void;
  settle(settlement: Settlement): void;
  warn(failure: Failure): void;
}

/** Runs one lease's export, in this process or in another. */
export interface Runner {
  /** Starts or continues the work, and withdraws a `stop`. Does nothing while it runs. */
  run(): void;
  /** Resolves once nothing of it runs. */
  stop(signal: AbortSignal): Promise<void>;
  /**
   * Aborts what still runs, gives it `graceMs` to end, and tells what is left. Never rejects. A worktree is read
   * only after `worker` has settled.
   */
  end(graceMs: number, worker?: Promise<unknown>): Promise<Left>;
}

export const revoked = (id: string): RootswapError =>
  new RootswapError('aborted', 'order', `The lease of the order ${id} has ended.`);

export function exportOf(root: Pick<EngineRoot, 'module'>, task: OrderTask): Exports[string] {
  const exports = root.module(task.module);
  if (typeof exports[task.export] !== 'function') throw unknownExport(task.module, task.export, exports);
  return exports[task.export].bind(exports);
}

/** Calls the export with `context` after its arguments. Never rejects. */
export async function callExport(
  root: Pick<EngineRoot, 'module'>,
  { task, limits }: Pick<LeasedOrder, 'task' | 'limits'>,
  context: object,
  engine: Pick<Engine, 'locate'>,
): Promise<Settlement> {
  try {
    const value: unknown = await exportOf(root, task)(...structuredClone(task.args), context);
    return { result: toStored(value, `The result of ${task.module}.${task.export}`, limits, 'call-failed') };
  } catch (error) {
    return { failure: failureOf(error, task, engine) };
  }
}

/** What an order's code threw, with its place in the source. */
export function failureOf(error: unknown, task: OrderTask, engine: Pick<Engine, 'locate'>): Failure {
  const failure = toFailure(error, 'call-failed', 'order');
  const location = engine.locate?.(error);
  if (!location) return { module: task.module, ...failure };
  const message = clip(`${location.file}:${location.line}:${location.column}: ${failure.message}`);
  return { ...failure, message, module: location.file, location };
}
