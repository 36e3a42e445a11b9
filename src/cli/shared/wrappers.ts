// A shell passes no signal on, and nothing does when it is killed. So a command that runs under `sh -c`, npm
// or npx has to notice by itself that whoever waited for it has gone.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { devNull } from 'node:os';
import path from 'node:path';
import { type Entry, systemTable } from '../../os/process-table.js';
import { stopRequested } from './exit.js';
import { note } from './output.js';

const pollMs = 200;
const shell = /^-?(a|ba|da|k|mk|z)?sh$/;
/** An `&` that is no part of `&&` or of a redirection, or a file that is read in and may have one. */
const backgrounds = /(?<![&<>|])&(?![&>])|^\s*(\.|source)\s/m;

function argumentsOf(pid: number): string[] {
  return process.platform === 'linux'
    ? fs.readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0')
    : execFileSync('/bin/ps', ['-o', 'args=', '-p', String(pid)], { encoding: 'utf8' }).split(/\s+/);
}

/** Whether it may be a shell that ran `nohup rootswap … &`, and means this process to outlive it. */
function mayLeaveOnPurpose({ pid }: Entry): boolean {
  try {
    const [program = '', ...args] = argumentsOf(pid);
    if (!shell.test(path.basename(program))) return false;
    const script = args.some((arg) => /^-[a-z]*c[a-z]*$/.test(arg))
      ? args.join(' ')
      : fs.readFileSync(
          path.resolve(
            `/proc/${pid}/cwd`,
            args.find((arg) => !arg.startsWith('-'))!,
          ),
          'utf8',
        );
    // A script gives its background jobs no input.
    const hasInput = fs.fstatSync(0).rdev !== fs.statSync(devNull).rdev;
    return backgrounds.test(script) && !(hasInput && /\bwait\b/.test(script));
  } catch {
    // Stopping a server by mistake is worse than leaving one.
    return true;
  }
}

/** The ancestors that wait for this process, nearest first. A terminal's shell or a service manager is in another group. */
async function wrappers(): Promise<Entry[]> {
  const table = new Map((await systemTable().catch(() => [])).map((entry) => [entry.pid, entry]));
  const self = table.get(process.pid);
  const found: Entry[] = [];
  for (let above = self && table.get(self.parent); above; above = table.get(above.parent)) {
    if (above.pid === 1 || above.group !== self!.group || mayLeaveOnPurpose(above)) break;
    found.push(above);
  }
  return found;
}

function exists(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EPERM';
  }
}

/** Resolves at the first signal to stop, or as at a SIGHUP when a wrapper around this process dies. */
export function stoppedOrOrphaned(): Promise<NodeJS.Signals> {
  return new Promise((resolve) => {
    const stopped = stopRequested().then(resolve);
    void wrappers().then((found) => {
      const timer = setInterval(() => {
        const gone = found.find(({ pid }, at) => (at === 0 ? process.ppid !== pid : !exists(pid)));
        if (!gone) return;
        clearInterval(timer);
        note(`Stopping, because the process that started this one has ended: ${gone.command} (${gone.pid}).`);
        resolve('SIGHUP');
      }, pollMs).unref();
      void stopped.then(() => clearInterval(timer));
    });
  });
}
