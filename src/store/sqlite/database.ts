import fs from 'node:fs';
import path from 'node:path';
import { messageOf, RootswapError } from '../../model/errors.js';
import type { Logger } from '../../model/logger.js';
import { closed, damaged, full, unavailable } from '../failures.js';
import { Damage } from '../generations.js';
import { type Access, type Database, type Dialect, query, type Run, type Steps } from '../sql/database.js';
import { migrate, migrations, readFormat } from '../sql/format.js';
import { databaseName, lockDirectory, prepareDirectory } from './directory.js';
import { resultCode, results, SqliteFile } from './file.js';

const sqliteDialect: Dialect = {
  blob: 'blob',
  clustered: 'without rowid',
  index: (name, table, columns) => `create index rootswap.${name} on ${table} (${columns})`,
  tables: `select name from rootswap.sqlite_schema where type = 'table'`,
  now: `unixepoch('subsec') * 1000`,
};

const busyMs = 2000;
const walBytes = 4 * 1024 * 1024;
/** How long the WAL may grow, in pages, before a transaction ends by copying it into the database. */
const checkpointPages = { usual: 1000, urgent: 4000 };
const begin = { read: 'begin', write: 'begin immediate' };

export class SqliteDatabase implements Database {
  readonly where: string;
  readonly dialect = sqliteDialect;
  #file: SqliteFile | undefined;
  #lock: SqliteFile | undefined;

  private constructor(readonly dir: string) {
    this.where = `in ${dir}`;
  }

  /** Opens the store as its only writer, making it or bringing its format up to date. */
  static open(dataDir: string, logger: Logger, steps = migrations): Promise<SqliteDatabase> {
    return SqliteDatabase.#start(dataDir, async (database) => {
      prepareDirectory(database.dir, logger);
      database.#lock = await lockDirectory(database.dir);
      const file = database.#attach();
      // Before any pragma, so that a file that is refused is also left as it was.
      file.run(checkIntegrity());
      const format = file.run(readFormat(sqliteDialect, database.where, steps.length));
      if (format === 0) file.exec('pragma rootswap.auto_vacuum = full');
      file.exec(`
        pragma rootswap.journal_mode = wal;
        pragma rootswap.synchronous = full;
        pragma fullfsync = on;
        pragma rootswap.journal_size_limit = ${walBytes};
        pragma rootswap.secure_delete = fast;
        pragma temp_store = memory`);
      if (format < steps.length)
        await database.transact('write', migrate(sqliteDialect, database.where, steps));
    });
  }

  /** Opens a store to read it, beside the orchestrator that may hold it. */
  static observe(dataDir: string): Promise<SqliteDatabase> {
    return SqliteDatabase.#start(dataDir, async (database) => {
      if (!fs.existsSync(path.join(database.dir, databaseName))) {
        throw new RootswapError('invalid-option', 'store', `The store ${database.where} does not exist.`);
      }
      database.#attach().run(checkIntegrity());
    });
  }

  static async #start(dataDir: string, open: (database: SqliteDatabase) => Promise<void>) {
    const database = new SqliteDatabase(path.resolve(dataDir));
    try {
      await open(database);
      return database;
    } catch (error) {
      // SQLite calls it an I/O error when it has no room for the WAL's index.
      const noRoom =
        [results.io, results.cannotOpen].includes(resultCode(error) ?? 0) && isFull(database.dir);
      await database.close().catch(() => {});
      throw noRoom ? full(database.where) : database.#explain(error);
    }
  }

  async transact<T>(access: Access, steps: Steps<T>): Promise<T> {
    const file = this.#opened();
    try {
      file.exec(begin[access]);
      const result = file.run(steps);
      file.exec('commit');
      return result;
    } catch (error) {
      throw this.#abandon(file, error);
    }
  }

  /** A write that targets are waiting for. It is as durable as any, and leaves the checkpoint to the next. */
  async writeUrgently(steps: Steps): Promise<void> {
    const file = this.#opened();
    file.exec(`pragma wal_autocheckpoint = ${checkpointPages.urgent}`);
    const done = this.transact('write', steps);
    file.exec(`pragma wal_autocheckpoint = ${checkpointPages.usual}`);
    return done;
  }

  async session<T>(access: Access, work: (run: Run) => Promise<T>): Promise<T> {
    const file = this.#opened();
    try {
      file.exec(begin[access]);
      const result = await work(async (steps) => file.run(steps));
      file.exec('commit');
      return result;
    } catch (error) {
      throw this.#abandon(file, error);
    }
  }

  async close(): Promise<void> {
    try {
      this.#file?.close();
      this.#file = undefined;
    } catch (error) {
      throw this.#explain(error);
    } finally {
      this.#lock?.close();
      this.#lock = undefined;
    }
  }

  #attach(): SqliteFile {
    return (this.#file = new SqliteFile(path.join(this.dir, databaseName), busyMs));
  }

  #opened(): SqliteFile {
    if (!this.#file) throw closed(this.where);
    return this.#file;
  }

  #abandon(file: SqliteFile, error: unknown): RootswapError {
    try {
      file.rollback();
    } catch {
      // The first cause is the one reported, and the next `begin` fails in its turn.
    }
    return this.#explain(error);
  }

  #explain(error: unknown): RootswapError {
    if (error instanceof RootswapError) return error;
    const result = resultCode(error);
    const { code } = error as NodeJS.ErrnoException;
    if (result === results.full || code === 'ENOSPC' || code === 'EDQUOT') return full(this.where);
    // The queries are fixed, so a plain SQL error means that the tables are not as they were made.
    const broken = [results.corrupt, results.notADatabase, results.error].includes(result ?? 0);
    if (broken || error instanceof Damage) return damaged(this.where, messageOf(error));
    if (code !== undefined) return unavailable(this.where, messageOf(error));
    return new RootswapError('internal', 'store', messageOf(error), { cause: error });
  }
}

function* checkIntegrity(): Steps {
  // libsql aborts the process on a column whose name or type is not UTF-8.
  const tables = yield* query<{ sql: string | null }>('select sql from rootswap.sqlite_schema');
  if (tables.some(({ sql }) => String(sql).includes('\ufffd'))) throw new Damage('its schema is not text');
  const [row] = yield* query<{ integrity_check: string }>('select * from pragma_integrity_check limit 1');
  if (row?.integrity_check !== 'ok') throw new Damage(String(row?.integrity_check).split('\n').at(-1));
}

function isFull(dir: string): boolean {
  try {
    const { bavail, bsize } = fs.statfsSync(dir);
    return bavail * bsize < 64 * 1024;
  } catch {
    return false;
  }
}
