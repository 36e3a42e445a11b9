import { setTimeout as sleep } from 'node:timers/promises';
import { clip } from '../model/errors.js';
import type { OrderProcess } from '../model/order.js';
import { type Entry, identity, systemTable, type Table } from './process-table.js';

const pollMs = 10;
/** How long the operating system has to carry out a signal that cannot be caught. */
const signalMs = 2000;
const firstTryMs = 100;

export const describe = ({ pid, start, command }: OrderProcess): OrderProcess => ({
  pid,
  start,
  command: clip(command, 200),
});

/** A process group, known by its leader's id and start time. Each signal follows a fresh look at who has that id. */
export class ProcessGroup {
  readonly #leader: Pick<OrderProcess, 'pid' | 'start'>;
  readonly #table: Table;
  /** Everyone that has been seen in the group, or descending from it. */
  #known = new Set<string>();
  /** Once it has been empty, its id may be anyone's. */
  #over = false;

  constructor(leader: Pick<OrderProcess, 'pid' | 'start'>, table: Table = systemTable) {
    this.#leader = leader;
    this.#table = table;
  }

  /** The live processes in the group, and their descendants that have left it. */
  async look(): Promise<{ members: Entry[]; strays: Entry[] }> {
    const { pid, start } = this.#leader;
    const all = await this.#table();
    const alive = all.filter(({ dead }) => !dead);
    const found = alive.filter(({ group }) => group === pid);
    // No process can take an id while a group still has it.
    this.#over ||= found.length === 0 || all.some((entry) => entry.pid === pid && entry.start !== start);
    const members = this.#over ? [] : found;
    const family = new Set([...members, ...alive.filter((entry) => this.#known.has(identity(entry)))]);
    for (const { pid } of family) for (const entry of alive) if (entry.parent === pid) family.add(entry);
    this.#known = new Set([...family].map(identity));
    return { members, strays: [...family].filter((entry) => !members.includes(entry)) };
  }

  /** Resolves to the members as they were just before the signal. */
  async signal(signal: NodeJS.Signals): Promise<Entry[]> {
    const { members } = await this.look();
    try {
      if (members.length > 0) process.kill(-this.#leader.pid, signal);
    } catch (error) {
      // The next look shows whoever has gone, or could not be signalled.
      if (!['ESRCH', 'EPERM'].includes((error as NodeJS.ErrnoException).code!)) throw error;
    }
    return members;
  }

  /** Resolves once every member shows as stopped. Otherwise the group is resumed, and it rejects. */
  async stop(cancel?: AbortSignal, timeoutMs = signalMs): Promise<void> {
    try {
      const deadline = performance.now() + timeoutMs;
      for (let tryMs = firstTryMs; ; tryMs *= 2) {
        const ms = Math.min(tryMs, deadline - performance.now());
        const running = await this.#repeat('SIGSTOP', ({ stopped }) => !stopped, ms, cancel);
        if (running.length === 0) return;
        if (cancel?.aborted || performance.now() >= deadline) {
          const names = running.slice(0, 10).map(({ pid, command }) => `${pid} (${command})`);
          throw new Error(`These of its processes did not stop: ${names.join(', ')}`);
        }
        // A parent in vfork, as sh and Python start programs, cannot stop until its stopped child has gone on.
        await this.signal('SIGCONT');
        await sleep(pollMs);
      }
    } catch (error) {
      await this.signal('SIGCONT');
      throw error;
    }
  }

  /** Asks the group to end, kills it after `graceMs`, and resolves to whatever of it is still alive. */
  async end(graceMs: number): Promise<OrderProcess[]> {
    if (graceMs > 0) {
      const deadline = performance.now() + graceMs;
      let members = await this.signal('SIGTERM');
      while (members.length > 0 && performance.now() < deadline) {
        await sleep(pollMs * 2);
        ({ members } = await this.look());
      }
    }
    await this.#repeat('SIGKILL', () => true, signalMs);
    const { members, strays } = await this.look();
    return [...members, ...strays].map(describe);
  }

  /** Signals until no member is `left`, since one may fork meanwhile. Resolves to those that still are. */
  async #repeat(signal: NodeJS.Signals, left: (entry: Entry) => boolean, ms: number, cancel?: AbortSignal) {
    await this.signal(signal);
    const deadline = performance.now() + ms;
    for (;;) {
      const late = performance.now() >= deadline || cancel?.aborted;
      const members = (await this.signal(signal)).filter(left);
      if (members.length === 0 || late) return members;
      await sleep(pollMs);
    }
  }
}
