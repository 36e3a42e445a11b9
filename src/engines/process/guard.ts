import { randomBytes } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { Family } from '../../os/family.js';
import { startGuardShell } from '../../os/guard-shell.js';

/** The name of a variable by which an app's descendants are known, even after their parents have gone. */
export const newMark = (): string => `ROOTSWAP_APP_${randomBytes(8).toString('hex')}`;

/** The family of a process that leads a group and has `mark` in its environment. */
export class AppFamily {
  readonly #leader: number;
  readonly #family: Family;

  constructor(leader: number, mark: string) {
    this.#leader = leader;
    this.#family = new Family(mark);
  }

  /** Call it only while the leader lives. Those seen now are found later, with or without the mark. */
  async note(): Promise<void> {
    await this.#family.look(this.#leader);
  }

  /** SIGTERM, and after `graceMs` SIGKILL. */
  async end(graceMs: number): Promise<void> {
    await this.#family.end(0, graceMs);
    try {
      // This reaches those with an environment of their own, and works where no process can be listed.
      process.kill(-this.#leader, 'SIGKILL');
    } catch {
      // The group is empty, as it should be.
    }
  }
}

/**
 * Starts a shell that kills an app's family if this process dies, which an app with a blocked event loop could
 * not do itself. Returns what dismisses it. The group is stopped first, so that nobody exits and hides its children.
 */
export function guardFamily(leader: number, mark: string): () => void {
  const script = 'read _ || { kill -s STOP -- "-$3"; "$@" || kill -s KILL -- "-$3"; }';
  const reaper = [fileURLToPath(new URL('./reaper.js', import.meta.url)), String(leader), mark];
  const shell = startGuardShell(script, reaper, { PATH: process.env.PATH });
  return () => void shell.stdin?.end('\n');
}
