import { type ChildProcess, spawnSync } from 'node:child_process';
import { constants } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import spawn from 'cross-spawn';
import { invalidOption } from '../../model/options.js';

const ownStopMs = 1500;
const graceMs = 10_000;
const pollMs = 20;

/** A process and all below it. A shell passes no signal on. Without `ps`, only the process itself. */
function family(pid: number): number[] {
  const listing = spawnSync('ps', ['-A', '-o', 'pid=,ppid='], { encoding: 'utf8' }).stdout ?? '';
  const rows = listing.split('\n').map((line) => line.trim().split(/\s+/).map(Number));
  const pids = [pid];
  for (const parent of pids) pids.push(...rows.filter((row) => row[1] === parent).map((row) => row[0]!));
  return pids;
}

/** Whether the process was there to be signalled. */
function signal(pid: number, name: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, name);
  } catch {
    return false;
  }
}

/** The user's command. It stays in this process group, so it keeps the terminal and shares its Ctrl-C. */
export class App {
  /** Its exit code, as a shell would report it. Rejects if it could not be started. */
  readonly exited: Promise<number>;
  readonly #child: ChildProcess;
  #running = true;

  constructor([program = '', ...args]: readonly string[], env: Record<string, string>) {
    this.#child = spawn(program, args, { stdio: 'inherit', env: { ...process.env, ...env } });
    this.exited = new Promise<number>((resolve, reject) => {
      this.#child.once('exit', (code, name) => resolve(code ?? 128 + constants.signals[name!]));
      this.#child.once('error', (error: NodeJS.ErrnoException) => {
        const why = error.code === 'ENOENT' ? 'there is no such program' : error.message;
        const hint = /\s/.test(program) ? ' Give the command without quotes around it.' : '';
        reject(invalidOption(`Cannot run ${JSON.stringify(program)}: ${why}.${hint}`, 'start'));
      });
    }).finally(() => (this.#running = false));
  }

  /** `interrupted`: it has had a Ctrl-C of its own, and gets a moment to act on that first. */
  async stop(interrupted: boolean): Promise<void> {
    if (!this.#running || this.#child.pid === undefined) return;
    let pids = family(this.#child.pid);
    const waitAtMost = async (ms: number): Promise<void> => {
      const deadline = performance.now() + ms;
      while ((pids = pids.filter((pid) => signal(pid, 0))).length > 0 && performance.now() < deadline) {
        await sleep(pollMs);
      }
    };
    if (interrupted) await waitAtMost(ownStopMs);
    for (const pid of pids) signal(pid, 'SIGTERM');
    await waitAtMost(graceMs);
    for (const pid of pids) signal(pid, 'SIGKILL');
    await this.exited;
  }
}
