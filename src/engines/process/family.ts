// An app's process, its process group, and those of its descendants that have left the group.
import { spawn } from 'node:child_process';
import { createRequire } from 'node:module';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ProcessGroup } from '../../agent/orders/process/group.js';
import { systemTable } from '../../agent/orders/process/table.js';

const pollMs = 25;
/** How long the operating system has to carry out SIGKILL. */
const killMs = 2000;

/** Whether anyone was there to take the signal. */
function send(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, signal);
  } catch {
    return false;
  }
}

export class Family {
  readonly #leader: number;
  #group: ProcessGroup | undefined;

  constructor(leader: number) {
    this.#leader = leader;
  }

  /** What to signal to reach everyone alive. Whoever is seen once is still found after its parent has gone. */
  async look(): Promise<number[]> {
    const pid = this.#leader;
    try {
      this.#group ??= new ProcessGroup({
        pid,
        start: (await systemTable()).find((entry) => entry.pid === pid)?.start ?? '',
      });
      const { members, strays } = await this.#group.look();
      return [...(members.length > 0 ? [-pid] : []), ...strays.map((stray) => stray.pid)];
    } catch {
      // With neither /proc nor ps, only the group can be reached.
      return send(-pid, 0) ? [-pid] : [];
    }
  }

  /** Asks everyone to end, and kills whoever is left after `graceMs`. */
  async end(graceMs: number): Promise<void> {
    const killAt = performance.now() + graceMs;
    let alive = await this.look();
    if (graceMs > 0) for (const pid of alive) send(pid, 'SIGTERM');
    while (alive.length > 0 && performance.now() < killAt + killMs) {
      if (performance.now() >= killAt) for (const pid of alive) send(pid, 'SIGKILL');
      await sleep(pollMs);
      alive = await this.look();
    }
  }
}

/**
 * Starts a shell that kills the family if this process dies, which an app with a blocked event loop could not do
 * itself. Returns what dismisses it. The group is stopped first, so that nobody exits and hides its children.
 */
export function guardFamily(leader: number): () => void {
  const script = 'read _ || { kill -s STOP -- "-$3"; "$@" || kill -s KILL -- "-$3"; }';
  // Found by the package, since this file may be running as source.
  const manifest = createRequire(import.meta.url).resolve('rootswap/package.json');
  const reaper = [
    process.execPath,
    path.join(manifest, '../dist/src/engines/process/reaper.js'),
    String(leader),
  ];
  const shell = spawn('/bin/sh', ['-c', script, 'rootswap-guard', ...reaper], {
    cwd: '/',
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
    env: { PATH: process.env.PATH },
  });
  // An image with no shell is a container, whose processes all end with its first.
  shell.on('error', () => {});
  shell.stdin?.on('error', () => {});
  return () => void shell.stdin?.end('\n');
}
