// Control of a worker that something else owns: its group is stopped, resumed and asked to end, but never killed.
import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { RootswapError } from '../../../model/errors.js';
import type { OrderProcess } from '../../../model/order.js';
import { startGuardShell } from '../../../os/guard-shell.js';
import { describe, ProcessGroup } from '../../../os/process-group.js';
import { commandLine, type Entry, identity, systemTable } from '../../../os/process-table.js';
import type { Worker } from '../runner.js';
import { program } from './program.js';

const pollMs = 20;

/** The workers of this process's orders. Two claims made here at once thus have a winner. */
const claimed = new Set<string>();

function refusal(pid: number, why: string, code: 'order-refused' | 'order-conflict' = 'order-refused') {
  return new RootswapError(code, 'order', `Process ${pid} cannot be adopted: ${why}.`);
}

/** The process `pid`, then its parent, and so on. */
function lineOf(pid: number, table: Map<number, Entry>): Entry[] {
  const line = new Set<Entry>();
  for (let at = table.get(pid); at && !line.has(at); at = table.get(at.parent)) line.add(at);
  return [...line];
}

/** The process `pid`, if signals to its group would reach it and its descendants alone. */
function checkLeader(pid: number, all: Entry[]): Entry {
  const table = new Map(all.map((entry) => [entry.pid, entry]));
  const leader = table.get(pid);
  if (!leader || leader.dead) throw refusal(pid, 'there is no such process on this target');
  const above = lineOf(process.pid, table).findIndex(({ group }) => group === leader.group);
  if (above === 0) throw refusal(pid, "it is in the agent's own process group");
  // A signal to the group -1 would go to every process, and the first process is everyone's ancestor.
  if (above > 0 || pid === 1) throw refusal(pid, 'it is in the process group of an ancestor of the agent');
  if (leader.group !== pid) {
    throw refusal(pid, `it does not lead its process group, ${leader.group}. Start it with setsid`);
  }
  const strangers = all
    .filter((one) => one.group === pid && !one.dead && !lineOf(one.pid, table).includes(leader))
    .map((one) => `${one.pid} (${describe(one).command})`);
  if (strangers.length > 0) {
    const names = strangers.slice(0, 10).join(', ');
    throw refusal(pid, `its process group is shared with ${names}, which cannot be traced to it as a parent`);
  }
  try {
    process.kill(pid, 0);
  } catch (error) {
    throw refusal(pid, `the agent cannot signal it (${(error as NodeJS.ErrnoException).code})`);
  }
  return leader;
}

/**
 * Whether a guard other than `own` watches this group. Guards are the claims of every agent on the machine: one
 * lasts exactly as long as its agent may signal the group, so a crash leaves no stale claim behind.
 */
async function hasOtherGuard(leader: OrderProcess, own: number | undefined): Promise<boolean> {
  for (const { pid, group, dead } of await systemTable()) {
    if (pid !== group || pid === own || dead) continue;
    const line = await commandLine(pid);
    if (line.includes('/orders/process/reaper.js ') && line.endsWith(` ${identity(leader)}`)) return true;
  }
  return false;
}

/** Takes control of the group that `pid` leads. Nothing is signalled yet. */
export async function adoptWorker(pid: number): Promise<Worker> {
  if (process.platform === 'win32') throw refusal(pid, 'that needs a POSIX system');
  const reaper = program('reaper', 'order.adopt');
  const leader = describe(checkLeader(pid, await systemTable()));
  const taken = refusal(pid, 'another order has its process group already', 'order-conflict');
  if (claimed.has(identity(leader))) throw taken;
  const worker = new AdoptedGroup(leader, reaper);
  try {
    // The claim comes before the look, so that of two agents at once, at least one sees the other.
    if (await hasOtherGuard(leader, await worker.guard())) throw taken;
    return worker;
  } catch (error) {
    await worker.release();
    throw error;
  }
}

class AdoptedGroup implements Worker {
  readonly leader: OrderProcess;
  readonly #reaper: string;
  readonly #group: ProcessGroup;
  #guard: ChildProcess | undefined;
  /** This agent may have stopped the group. A stop that someone else made is not undone. */
  #stopped = false;
  /** The last thing asked of the group. They go one at a time, so a resume cannot overtake a stop. */
  #last: Promise<unknown> = Promise.resolve();

  constructor(leader: OrderProcess, reaper: string) {
    this.leader = leader;
    this.#reaper = reaper;
    this.#group = new ProcessGroup(leader);
    claimed.add(identity(leader));
  }

  /** Resolves to the id of the shell that resumes the group if the agent dies. */
  async guard(): Promise<number | undefined> {
    if (this.#guard) return this.#guard.pid;
    const { pid, start } = this.leader;
    // A service manager sends SIGTERM to all of the agent's processes at once, and the guard must outlast that.
    const script = 'trap "" HUP INT TERM; read _ || exec "$@"';
    const guard = startGuardShell(script, [this.#reaper, 'resume', String(pid), start]);
    if (guard.pid !== undefined) this.#guard = guard;
    guard.on('exit', () => {
      if (this.#guard !== guard) return;
      this.#guard = undefined;
      // If no new guard can start, the next stop tries again, and is refused without one.
      this.guard().catch(() => {});
    });
    await once(guard, 'spawn');
    return guard.pid;
  }

  stop(signal: AbortSignal): Promise<void> {
    return this.#inTurn(async () => {
      if (signal.aborted) return;
      await this.guard();
      this.#stopped = true;
      await this.#group.stop(signal);
    });
  }

  resume(): Promise<void> {
    return this.#inTurn(() => this.#wake());
  }

  askToEnd(): Promise<void> {
    return this.#inTurn(async () => void (await this.#group.signal('SIGTERM')));
  }

  release(graceMs = 0): Promise<OrderProcess[] | undefined> {
    return this.#inTurn(async () => {
      try {
        await this.#wake();
        const deadline = performance.now() + graceMs;
        for (;;) {
          const { members, strays } = await this.#group.look();
          if (members.length === 0 || performance.now() >= deadline)
            return [...members, ...strays].map(describe);
          await sleep(pollMs);
        }
      } catch {
        return undefined;
      } finally {
        await this.#dismissGuard();
      }
    });
  }

  async #wake(): Promise<void> {
    if (this.#stopped) await this.#group.signal('SIGCONT');
    this.#stopped = false;
  }

  async #dismissGuard(): Promise<void> {
    const guard = this.#guard;
    this.#guard = undefined;
    if (guard) {
      // Without a line to read, the guard resumes a group that this agent failed to.
      guard.stdin?.end(this.#stopped ? '' : '\n');
      await new Promise((resolve) => guard.once('exit', resolve));
    }
    claimed.delete(identity(this.leader));
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const done = this.#last.then(work);
    this.#last = done.catch(() => {});
    return done;
  }
}
