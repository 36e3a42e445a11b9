import fs from 'node:fs';
import { ifThere, statOf } from './disk.js';

/*
 * SQLite keeps its journals beside the real path of a database, and two processes with different journals
 * corrupt it. So every generation reaches a database by a symbolic link, and journals are never linked in.
 */

export const journalSuffixes = ['-wal', '-shm', '-journal'];

const header = 'SQLite format 3\0';

export function isDatabase(file: string): boolean {
  if (/\.(db3?|sqlite3?)$/i.test(file)) return true;
  // A database that has no table yet is empty, so the name and the journal count too.
  if (statOf(`${file}-wal`)) return true;
  const stat = statOf(file);
  if (!stat?.isFile() || stat.size === 0 || stat.size % 512 !== 0) return false;
  const fd = ifThere(() => fs.openSync(file, 'r'));
  if (fd === undefined) return false;
  try {
    const start = Buffer.alloc(header.length);
    fs.readSync(fd, start);
    return start.toString('latin1') === header;
  } finally {
    fs.closeSync(fd);
  }
}

/** The database whose journal `file` is. */
export function databaseOf(file: string): string | undefined {
  const suffix = journalSuffixes.find((suffix) => file.endsWith(suffix));
  const database = suffix && file.slice(0, -suffix.length);
  return database && fs.existsSync(database) && isDatabase(fs.realpathSync(database)) ? database : undefined;
}

/** Whether changes to the database `file` are still only in its write-ahead log. */
export const hasPendingWrites = (file: string): boolean => (statOf(`${file}-wal`)?.size ?? 0) > 0;

/** Gives the journals of the database `from` a second name, beside `to`. */
export function linkJournals(from: string, to: string, inUse: boolean): void {
  for (const suffix of journalSuffixes) {
    // Deleting the rollback journal is what commits a transaction: a second name for it would undo the commit.
    if (inUse && suffix === '-journal') continue;
    fs.rmSync(to + suffix, { force: true });
    ifThere(() => fs.linkSync(from + suffix, to + suffix));
  }
}
