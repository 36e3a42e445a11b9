// dev/ holds the parts of `rootswap dev`: the user's command, a whole app's supervisor, and the reports.
import type { ChildProcess } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { constants } from 'node:os';
import { fileURLToPath } from 'node:url';
import spawn from 'cross-spawn';
import { invalidOption } from '../../model/options.js';
import { Family } from '../../os/family.js';
import { startGuardShell } from '../../os/guard-shell.js';

const ownStopMs = 1500;
const graceMs = 10_000;
const lookMs = 1000;

/** Ends the command if `dev` is killed. The shell passes on the last line it read: the processes known so far. */
function guard(mark: string): ChildProcess {
  const script = 'known=; while read -r line; do known=$line; done; exec "$@" "$known"';
  return startGuardShell(script, [fileURLToPath(new URL('reaper.js', import.meta.url)), mark]);
}

/** The user's command. It stays in this process group, so it keeps the terminal and shares its Ctrl-C. */
export class App {
  /** Its exit code, as a shell would report it. Rejects if it could not be started. */
  readonly exited: Promise<number>;
  readonly #family: Family;
  readonly #guard: ChildProcess;
  readonly #looking: NodeJS.Timeout;
  /** Undefined once it has exited. */
  #pid: number | undefined;

  constructor([program = '', ...args]: readonly string[], env: NodeJS.ProcessEnv) {
    // The name is what is unique, so that the command of a `dev` inside another carries both marks.
    const mark = `ROOTSWAP_DEV_${randomBytes(8).toString('hex')}`;
    this.#family = new Family(mark);
    this.#guard = guard(mark);
    const child = spawn(program, args, { stdio: 'inherit', env: { ...process.env, ...env, [mark]: '1' } });
    this.#pid = child.pid;
    this.exited = new Promise<number>((resolve, reject) => {
      child.once('exit', (code, name) => resolve(code ?? 128 + constants.signals[name!]));
      child.once('error', (error: NodeJS.ErrnoException) => {
        const why = error.code === 'ENOENT' ? 'there is no such program' : error.message;
        const hint = /\s/.test(program) ? ' Give the command without quotes around it.' : '';
        reject(invalidOption(`Cannot run ${JSON.stringify(program)}: ${why}.${hint}`, 'start'));
      });
    }).finally(() => (this.#pid = undefined));
    this.#looking = setInterval(() => void this.#look(), lookMs);
    void this.#look();
  }

  /**
   * Ends the command and all that it started, and is also due after the command has exited by itself.
   * `interrupted`: they have had a Ctrl-C of their own, and get a moment to act on that first.
   */
  async stop(interrupted: boolean): Promise<void> {
    clearInterval(this.#looking);
    await this.#family.end(interrupted ? ownStopMs : 0, graceMs, () => this.#pid);
    this.#guard.kill('SIGKILL');
  }

  async #look(): Promise<void> {
    await this.#family.look(this.#pid);
    this.#guard.stdin?.write(`${this.#family.known.join(',')}\n`);
  }
}
