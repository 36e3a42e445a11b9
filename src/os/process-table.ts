// os/ finds, signals and ends operating system processes, for orders, `dev` and the process engine. It imports
// only model/. This file lists the processes.
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import { promisify } from 'node:util';
import type { OrderProcess } from '../model/order.js';

export interface Entry extends OrderProcess {
  parent: number;
  group: number;
  stopped: boolean;
  /** A zombie: the process has exited, and its parent has not yet reaped it. */
  dead: boolean;
}

/** A process id is reused, so a process is known by its id and its start time. */
export const identity = ({ pid, start }: Pick<Entry, 'pid' | 'start'>): string => `${pid} ${start}`;

export type Table = () => Promise<Entry[]>;

const stateOf = (state: string) => ({ stopped: /^[Tt]/.test(state), dead: /^[ZX]/.test(state) });

/** Undefined for a process that has gone meanwhile. Any other failure must not pass for that. */
function unlessGone<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (['ENOENT', 'ESRCH', 'EACCES', 'EPERM'].includes((error as NodeJS.ErrnoException).code!)) return;
    throw error;
  }
}

function readStat(directory: string): Entry | undefined {
  const text = unlessGone(() => fs.readFileSync(`${directory}/stat`, 'utf8'));
  if (!text) return undefined;
  // The command may itself hold spaces and brackets.
  const end = text.lastIndexOf(')');
  const fields = text.slice(end + 2).split(' ');
  return {
    pid: parseInt(text),
    command: text.slice(text.indexOf('(') + 1, end),
    start: fields[19]!,
    parent: Number(fields[1]),
    group: Number(fields[2]),
    ...stateOf(fields[0]!),
  };
}

const procTable: Table = async () => {
  const entries: Entry[] = [];
  for (const name of await fs.promises.readdir('/proc')) {
    const entry = /^\d+$/.test(name) ? readStat(`/proc/${name}`) : undefined;
    if (!entry) continue;
    if (entry.stopped || entry.dead) {
      // That is only its first thread's state.
      const tasks = unlessGone(() => fs.readdirSync(`/proc/${name}/task`)) ?? [];
      const threads = tasks.flatMap((task) => readStat(`/proc/${name}/task/${task}`) ?? []);
      entry.dead = threads.every(({ dead }) => dead);
      entry.stopped = threads.every(({ dead, stopped }) => dead || stopped);
    }
    // The agent's own work goes on between batches.
    if (entries.push(entry) % 100 === 0) await new Promise(setImmediate);
  }
  return entries;
};

export const psTable: Table = async () => {
  const columns = ['pid', 'ppid', 'pgid', 'stat', 'lstart', 'comm'].flatMap((name) => ['-o', `${name}=`]);
  const env = { ...process.env, PATH: `${process.env.PATH}:/bin:/usr/bin`, LC_ALL: 'C', TZ: 'UTC' };
  const { stdout } = await promisify(execFile)('ps', ['-A', ...columns], { env, maxBuffer: 2 ** 26 });
  return stdout
    .trim()
    .split('\n')
    .map((line) => {
      const [pid, parent, group, state, ...rest] = line.trim().split(/\s+/);
      return {
        pid: Number(pid),
        parent: Number(parent),
        group: Number(group),
        start: rest.slice(0, 5).join(' '),
        command: rest.slice(5).join(' '),
        ...stateOf(state!),
      };
    });
};

export const systemTable = process.platform === 'linux' ? procTable : psTable;

/** A process's arguments, joined by spaces. Empty if it has gone, or is hidden from this user. */
export async function commandLine(pid: number): Promise<string> {
  const reading =
    process.platform === 'linux'
      ? fs.promises.readFile(`/proc/${pid}/cmdline`, 'utf8')
      : promisify(execFile)('/bin/ps', ['-ww', '-o', 'args=', '-p', String(pid)]).then(
          ({ stdout }) => stdout,
        );
  return (await reading.catch(() => '')).replaceAll('\0', ' ').trim();
}
