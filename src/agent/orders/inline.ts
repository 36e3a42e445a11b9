import type { Engine } from '../../engines/engine.js';
import { type Deferred, deferred, within } from '../../model/clock.js';
import { type Failure, RootswapError } from '../../model/errors.js';
import { checkPid, type OrderContext, storedCheckpoint, storedProgress } from '../../model/order.js';
import { callExport, type LeasedOrder, revoked, type Runner } from './runner.js';

/** A loop that awaits nothing but checkpoints must still let heartbeats and holds through. */
const breathMs = 10;

/** One call of the export. A hold ends it, so that even its `finally` blocks have run before a swap. */
interface Call {
  controller: AbortController;
  over: Deferred<void>;
  /** The call was interrupted for a hold, so however it ends, the order goes on from its checkpoint. */
  interrupted: boolean;
  /** A checkpoint has rejected. */
  told: boolean;
}

const wentOn = ({ id, task }: LeasedOrder): Failure => ({
  code: 'held',
  phase: 'order',
  message:
    `The order ${id} went on after its checkpoint rejected, and was stopped at the next. What it did in between ` +
    `will be repeated, and its finally blocks have not run. In ${task.module}.${task.export}, rethrow when ` +
    'order.signal.aborted.',
});

/** Begins only once it is awaited. Code that does not wait for a checkpoint cannot be stopped at it. */
class Awaitable<T> extends Promise<T> {
  static override readonly [Symbol.species] = Promise;
  readonly #begin: () => Promise<T>;
  #begun: Promise<T> | undefined;

  constructor(begin: () => Promise<T>) {
    super(() => {});
    this.#begin = begin;
  }

  override then<A = T, B = never>(
    resolved?: ((value: T) => A | PromiseLike<A>) | null,
    rejected?: ((reason: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    return (this.#begun ??= this.#begin()).then(resolved, rejected);
  }

  /** `checkpoint(state).catch(log)` does not wait either. */
  override catch<B = never>(rejected?: ((reason: unknown) => B | PromiseLike<B>) | null): Promise<T | B> {
    return new Awaitable(() => this.then(undefined, rejected));
  }
}

/** Runs an order in the agent's own process. */
export class InlineRunner implements Runner {
  readonly #order: LeasedOrder;
  readonly #engine: Engine;
  readonly #checkLease: () => void;
  #call: Call | undefined;
  #wanted = false;
  #breathedAt = 0;
  /** What the checkpoints of a call with a worker wait for during a hold. */
  #resumed: Deferred<void> | undefined;

  constructor(order: LeasedOrder, engine: Engine, checkLease: () => void) {
    this.#order = order;
    this.#engine = engine;
    this.#checkLease = checkLease;
  }

  run(): void {
    this.#wanted = true;
    this.#resumed?.resolve();
    this.#resumed = undefined;
    if (!this.#call && !this.#order.adopted) void this.#perform();
  }

  async stop(): Promise<void> {
    this.#wanted = false;
    if (this.#order.adopted) this.#resumed ??= deferred();
    else await this.#call?.over.promise;
  }

  async end(graceMs: number): Promise<{ stopped: boolean }> {
    const call = this.#call;
    this.#wanted = false;
    call?.controller.abort(revoked(this.#order.id));
    if (call) await within(this.#order.clock, graceMs, call.over.promise, () => {});
    return { stopped: !this.#call };
  }

  async #perform(): Promise<void> {
    const order = this.#order;
    const operation = order.pin();
    const controller = new AbortController();
    const call = (this.#call = { controller, over: deferred(), interrupted: false, told: false } as Call);
    operation.signal.addEventListener('abort', () => {
      const reason = operation.signal.reason as RootswapError;
      // An agent that closes has no verdict on the order: another target can continue it.
      call.interrupted ||= reason.code === 'closed';
      controller.abort(reason);
    });
    controller.signal.addEventListener('abort', () => this.#resumed?.resolve());
    const abandoned = deferred<undefined>();
    const context: OrderContext = {
      id: order.id,
      generation: order.generation,
      state: structuredClone(order.position.checkpoint),
      signal: controller.signal,
      workspace: undefined,
      checkpoint: (state) => this.#checkpoint(call, state, () => abandoned.resolve(undefined)),
      progress: (value) => {
        if (this.#call === call) order.advance({ progress: storedProgress(value, order.limits) });
      },
      adopt: async (pid) => {
        if (this.#call !== call) throw revoked(order.id);
        return order.adopt(checkPid(pid), controller.signal);
      },
    };
    // User code must not run in the middle of a transition.
    await undefined;
    const settlement = await Promise.race([
      callExport(operation, order, context, this.#engine),
      abandoned.promise,
    ]);
    this.#call = undefined;
    const ending = call.interrupted
      ? undefined
      : (settlement ?? { failure: (controller.signal.reason as RootswapError).toJSON() });
    if (ending) order.settle(ending);
    operation.release(ending && 'failure' in ending);
    call.over.resolve();
    if (call.interrupted && this.#wanted && !order.adopted) void this.#perform();
  }

  #checkpoint(call: Call, state: unknown, abandon: () => void): Promise<void> {
    const order = this.#order;
    const { signal } = call.controller;
    // After an abort its work may have been cut short, so what it calls done is not believed.
    if (!signal.aborted && this.#call === call) {
      order.advance({
        checkpoint: storedCheckpoint(state, order.limits),
        checkpoints: order.position.checkpoints + 1,
      });
    }
    return new Awaitable(() => {
      if (!call.told && this.#call === call) return this.#pass(call);
      // Code that caught the first rejection and went on would repeat all the rest of its work.
      if (this.#call === call && call.interrupted) order.warn(wentOn(order));
      abandon();
      return new Promise(() => {});
    });
  }

  async #pass(call: Call): Promise<void> {
    const { clock, id } = this.#order;
    const { controller } = call;
    if (clock.now() - this.#breathedAt >= breathMs) {
      await new Promise<void>((resolve) => clock.setTimeout(resolve, 0));
      this.#breathedAt = clock.now();
    }
    this.#checkLease();
    if (this.#order.adopted) {
      if (!controller.signal.aborted) await this.#resumed?.promise;
    } else if (!this.#wanted && !controller.signal.aborted) {
      call.interrupted = true;
      const message = `The order ${id} is held at this checkpoint, and will be continued from it.`;
      controller.abort(new RootswapError('held', 'order', message));
    }
    call.told = controller.signal.aborted;
    controller.signal.throwIfAborted();
  }
}
