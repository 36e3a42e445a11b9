// process/ runs a work order in a process group of its own, which can be stopped and killed.
import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { RootswapError, toFailure } from '../../../model/errors.js';
import type { Bundle } from '../../../model/manifest.js';
import type { OrderProcess, OrderWorkspace } from '../../../model/order.js';
import { startGuardShell } from '../../../os/guard-shell.js';
import { describe, ProcessGroup } from '../../../os/process-group.js';
import { systemTable } from '../../../os/process-table.js';
import { maxListed } from '../../../protocol/orders.js';
import type { Operation } from '../../pin.js';
import type { LeasedOrder, Runner } from '../runner.js';
import type { Adoption, FromChild, ToChild } from './messages.js';
import { program } from './program.js';
import { checkWorkspace, makeWorkspace, planWorkspace, withChanges, worktreeEnv } from './workspace.js';

/** Ends the order's process group if the agent dies. Writing a line to it dismisses it. */
function guard({ pid, start }: OrderProcess): ChildProcess {
  return startGuardShell('read _ || exec "$@"', [program('reaper'), 'end', String(pid), start]);
}

/** Checks what an order's process will need. Nothing is made or started before `run`. */
export async function isolate(order: LeasedOrder, bundle: Bundle, base: string): Promise<Runner> {
  const { task, position, key } = order;
  program('child');
  if (position.workspace) await checkWorkspace(position.workspace);
  const name = `order-${key.replace(/\W/g, '')}`;
  const planned =
    task.workspace && !position.workspace
      ? await planWorkspace(task.workspace.repo, task.workspace.base, name)
      : undefined;
  return new ProcessRunner(order, bundle, base, planned);
}

/** Runs an order in a process group of its own, which can be stopped whether or not it cooperates. */
class ProcessRunner implements Runner {
  readonly #order: LeasedOrder;
  readonly #bundle: Bundle;
  readonly #base: string;
  readonly #planned: OrderWorkspace | undefined;
  #operation: Operation | undefined;
  #group: ProcessGroup | undefined;
  #guard: ChildProcess | undefined;
  /** Adoptions that the process asked for just before it was stopped. They wait until it runs again. */
  readonly #putOff: (() => void)[] = [];
  /** The last thing asked of the group. They go one at a time, so a resume cannot overtake a stop. */
  #last: Promise<unknown> | undefined;

  constructor(order: LeasedOrder, bundle: Bundle, base: string, planned: OrderWorkspace | undefined) {
    this.#order = order;
    this.#bundle = bundle;
    this.#base = base;
    this.#planned = planned;
  }

  run(): void {
    if (!this.#operation) {
      const { signal } = (this.#operation = this.#order.pin());
      signal.addEventListener('abort', () => {
        if ((signal.reason as RootswapError).code !== 'closed')
          this.#attempt(() => this.#group?.signal('SIGTERM'));
      });
    }
    this.#attempt(this.#last ? () => this.#group?.signal('SIGCONT') : () => this.#start());
    for (const adopt of this.#putOff.splice(0)) adopt();
  }

  stop(signal: AbortSignal): Promise<void> {
    return this.#inTurn(async () => {
      await this.#group?.stop(signal);
      const { workspace } = this.#order.position;
      if (workspace && !signal.aborted) this.#order.advance({ workspace: await withChanges(workspace) });
      if (!signal.aborted && !this.#order.adopted) this.#release();
    });
  }

  end(graceMs: number, worker?: Promise<unknown>): ReturnType<Runner['end']> {
    return this.#inTurn(async () => {
      if (worker && graceMs > 0) await this.#group?.signal('SIGCONT').catch(() => {});
      // A held group without a worker is not woken for its grace: a barrier may have passed its code.
      const remaining = await this.#group?.end(this.#operation ? graceMs : 0).catch(() => null);
      if (remaining !== null) this.#guard?.stdin?.end('\n');
      this.#release();
      await worker;
      const { workspace } = this.#order.position;
      return {
        stopped: remaining !== null && !remaining?.length,
        ...(remaining?.length && { remaining: remaining.slice(0, maxListed) }),
        ...(workspace && {
          workspace: await withChanges(workspace).catch(() => ({
            path: workspace.path,
            base: workspace.base,
          })),
        }),
      };
    });
  }

  #adopt(pid: number, answer: (outcome: Adoption) => void): void {
    this.#attempt(async () => {
      if (!this.#operation) return void this.#putOff.push(() => this.#adopt(pid, answer));
      try {
        if (pid === this.#order.position.process?.pid) {
          const message = `Process ${pid} cannot be adopted: it is the order's own process.`;
          throw new RootswapError('order-refused', 'order', message);
        }
        answer({ worker: await this.#order.adopt(pid) });
      } catch (error) {
        answer({ failure: toFailure(error, 'order-refused', 'order') });
      }
    });
  }

  #release(): void {
    this.#operation?.release();
    this.#operation = undefined;
  }

  #inTurn<T>(work: () => T | Promise<T>): Promise<T> {
    const done = (this.#last ?? Promise.resolve()).then(work);
    this.#last = done.catch(() => {});
    return done;
  }

  #attempt(work: () => unknown): void {
    this.#inTurn(work).catch((error: unknown) => this.#fail(error));
  }

  #fail(error: unknown): void {
    this.#order.settle({ failure: toFailure(error, 'call-failed', 'order') });
  }

  async #start(): Promise<void> {
    const order = this.#order;
    const { id, task, limits, generation } = order;
    if (this.#planned && !order.position.workspace) {
      await makeWorkspace(task.workspace!.repo, this.#planned);
      order.advance({ workspace: this.#planned });
    }
    const workspace = order.position.workspace?.path;
    const child = fork(program('child'), [], {
      cwd: workspace,
      env: workspace ? worktreeEnv() : process.env,
      detached: true,
      execArgv: [],
      serialization: 'advanced',
      stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
    });
    const send = (message: ToChild): void => void child.send(message, () => {});
    child.on('error', (error) => this.#fail(error));
    child.on('close', (code, signal) => {
      const how = signal ? `was ended by ${signal}` : `exited with code ${code}`;
      this.#fail(`Its process ${how} before ${task.module}.${task.export} returned.`);
    });
    child.on('message', (message: FromChild | null) => {
      if (message?.rootswap === 'settled') order.settle(message.settlement);
      else if (message?.rootswap === 'progress') order.advance({ progress: message.value });
      else if (message?.rootswap === 'adopt')
        this.#adopt(message.pid, (outcome) => send({ type: 'adopted', ask: message.ask, outcome }));
      else if (message?.rootswap === 'checkpoint') {
        order.advance({ checkpoint: message.state, checkpoints: order.position.checkpoints + 1 });
        send({ type: 'noted' });
      }
    });
    await once(child, 'spawn');
    try {
      const leader = (await systemTable()).find(
        ({ pid, parent }) => pid === child.pid && parent === process.pid,
      );
      if (!leader) throw new RootswapError('call-failed', 'order', 'Its process ended as soon as it began.');
      this.#group = new ProcessGroup(leader);
      await once((this.#guard = guard(leader)), 'spawn');
      order.advance({ process: describe(leader) });
    } catch (error) {
      // Node signals a child only until it has reaped it, and this one has run no code yet.
      child.kill('SIGKILL');
      throw error;
    }
    const state = order.position.checkpoint;
    send({
      type: 'start',
      id,
      task,
      limits,
      generation,
      bundle: this.#bundle,
      base: this.#base,
      state,
      workspace,
    });
  }
}
