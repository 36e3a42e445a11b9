import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { clip, messageOf } from '../../model/errors.js';
import type { Logger } from '../../model/logger.js';
import { locked } from '../failures.js';
import { syncDirectory } from '../sync.js';
import { resultCode, results, SqliteFile } from './file.js';

export const databaseName = 'store.db';
const lockName = 'store.lock';
const holderName = 'store.holder';

/** A process that was just killed holds its lock until the kernel has finished with it. */
const lockAttempts = 25;
const lockPauseMs = 20;

/** Makes the data directory and its files, private to their owner and hidden from git. */
export function prepareDirectory(dir: string, logger: Logger): void {
  const made = fs.mkdirSync(dir, { recursive: true, mode: 0o700 });
  const has = (name: string): boolean => fs.existsSync(path.join(dir, name));
  const sticky = (fs.statSync(dir).mode & 0o1000) !== 0;
  // Closing a project, a home or /tmp to others, or ignoring all of it, would do harm of its own.
  const borrowed = sticky || dir === os.homedir() || has('package.json') || has('.git');
  if (borrowed)
    logger.warn({ dataDir: dir }, 'the data directory has other uses, so only its files are private');
  else restrict(dir, 0o700, logger);
  if (!borrowed) create(path.join(dir, '.gitignore'), '*\n');
  // SQLite gives the WAL the mode of its database.
  const fresh = [databaseName, lockName].filter((name) => create(path.join(dir, name), ''));
  for (const name of [databaseName, `${databaseName}-wal`, `${databaseName}-shm`, lockName, holderName]) {
    if (has(name)) restrict(path.join(dir, name), 0o600, logger);
  }
  if (fresh.length > 0) syncDirectory(dir);
  for (let child = dir; made !== undefined && child.length >= made.length; child = path.dirname(child)) {
    syncDirectory(path.dirname(child));
  }
}

/** Never opens a file that exists: closing any descriptor of a file drops all this process's locks on it. */
function create(file: string, text: string): boolean {
  try {
    fs.writeFileSync(file, text, { flag: 'wx', mode: 0o600 });
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EEXIST') return false;
    throw error;
  }
}

function restrict(file: string, mode: number, logger: Logger): void {
  try {
    if ((fs.statSync(file).mode & 0o077) !== 0) fs.chmodSync(file, mode);
  } catch (error) {
    // A mounted volume often belongs to another user.
    logger.warn({ file, reason: messageOf(error) }, 'could not make this private to its owner');
  }
}

/**
 * Shuts other orchestrators out until the result is closed. The lock is a transaction left open on an empty
 * SQLite file, so the system drops it when the process dies, and the store itself stays open to a backup.
 */
export async function lockDirectory(dir: string): Promise<SqliteFile> {
  const file = path.join(dir, lockName);
  if (fs.statSync(file).size > 0) fs.truncateSync(file);
  for (let attempt = 1; ; attempt++) {
    let lock: SqliteFile | undefined;
    try {
      lock = new SqliteFile(file, 0);
      lock.exec('pragma rootswap.journal_mode = memory; begin immediate');
      nameHolder(dir, null);
      return lock;
    } catch (error) {
      lock?.close();
      if (resultCode(error) !== results.busy) throw error;
    }
    if (attempt === lockAttempts) throw locked(`in ${dir}`, describeHolder(dir));
    await sleep(lockPauseMs);
  }
}

/** Leaves word for whoever is refused. The lock does not depend on it. */
export function nameHolder(dir: string, address: string | null): void {
  const holder = { pid: process.pid, host: os.hostname(), address };
  try {
    fs.writeFileSync(path.join(dir, holderName), JSON.stringify(holder), { mode: 0o600 });
  } catch {
    // A full disk must not keep the store from being read.
  }
}

function describeHolder(dir: string): string {
  try {
    const text = fs.readFileSync(path.join(dir, holderName), 'utf8');
    const { pid, host, address } = JSON.parse(text) as { pid: number; host: string; address: string | null };
    const self = pid === process.pid && host === os.hostname() ? ', this process' : '';
    return clip(
      `another orchestrator (pid ${pid} on ${host}${self}${address ? `, at ${address}` : ''})`,
      400,
    );
  } catch {
    return 'another orchestrator';
  }
}
