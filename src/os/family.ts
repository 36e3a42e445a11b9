import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Entry, identity, systemTable } from './process-table.js';

const pollMs = 20;
/** How long the operating system has to carry out a SIGKILL. */
const killMs = 2000;

function signal(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(pid, name);
  } catch {
    // The process has gone since the last look, or is another user's.
  }
}

/**
 * A command and all that it has started. A process whose parent dies leaves the tree, so members are also
 * known by having been seen before, and by `mark`, a variable that they inherit.
 */
export class Family {
  readonly #mark: string;
  /** Each member's id and start time, as of the last look. */
  known: string[];
  /** Processes whose environment lacks the mark, so that each is read once. */
  #unmarked = new Set<string>();

  constructor(mark: string, known: string[] = []) {
    this.#mark = mark;
    this.known = known;
  }

  /** The ids of those alive. `child` is the command itself, while it is certain that the id is still its own. */
  async look(child?: number): Promise<number[]> {
    // A system that lists no processes, such as Windows, leaves only the command itself.
    const all = await systemTable().catch(() => undefined);
    if (!all) return child === undefined ? [] : [child];
    const alive = all.filter(({ dead }) => !dead);
    const members = new Set(
      alive.filter(
        (entry) => entry.pid === child || this.known.includes(identity(entry)) || this.#isMarked(entry),
      ),
    );
    for (const { pid } of members) for (const entry of alive) if (entry.parent === pid) members.add(entry);
    this.known = [...members].map(identity);
    this.#unmarked = new Set(alive.filter((entry) => !members.has(entry)).map(identity));
    return [...members].map(({ pid }) => pid);
  }

  /** Waits up to `patienceMs` for them to end by themselves, then sends SIGTERM, and after `graceMs` SIGKILL. */
  async end(patienceMs: number, graceMs: number, child = (): number | undefined => undefined): Promise<void> {
    let pids = await this.look(child());
    const waitAtMost = async (ms: number, each?: NodeJS.Signals): Promise<void> => {
      const deadline = performance.now() + ms;
      while (pids.length > 0 && performance.now() < deadline) {
        if (each) for (const pid of pids) signal(pid, each);
        await sleep(pollMs);
        pids = await this.look(child());
      }
    };
    await waitAtMost(patienceMs);
    for (const pid of pids) signal(pid, 'SIGTERM');
    await waitAtMost(graceMs);
    await waitAtMost(killMs, 'SIGKILL');
  }

  #isMarked(entry: Entry): boolean {
    if (this.#unmarked.has(identity(entry))) return false;
    try {
      return fs.readFileSync(`/proc/${entry.pid}/environ`).includes(`${this.#mark}=`);
    } catch {
      // The process is another user's, or the system has no /proc.
      return false;
    }
  }
}
