import { silentLogger } from '../model/logger.js';
import { missingNative } from '../model/native.js';
import { locate, type Location, type StoreOptions } from './location.js';
import { MemoryDatabase } from './memory.js';
import type { Access, Database } from './sql/database.js';
import { readFormat, readIdentity } from './sql/format.js';
import type { Store } from './store.js';

// Each driver is imported only when it is asked for.

/**
 * Opens a store, making it if there is none.
 *
 * @example
 * const store = await openStore({ dataDir: '.rootswap' });
 */
export async function openStore(options: StoreOptions = {}): Promise<Store> {
  const location = locate(options);
  if (location.kind === 'memory') return new MemoryDatabase().open();
  if (location.kind === 'postgres') {
    const { postgresStore } = await import('./postgres/store.js');
    return orClose(await openPostgres(location.url, 'write', options), postgresStore);
  }
  const database = await openSqlite(location.dir, 'write', options);
  return orClose(database, (await import('./sqlite/store.js')).sqliteStore);
}

/** Opening to read makes nothing, migrates nothing and shuts nobody out. */
export function openDatabase(
  location: Exclude<Location, { kind: 'memory' }>,
  access: Access,
  options: StoreOptions,
): Promise<Database> {
  return location.kind === 'postgres'
    ? openPostgres(location.url, access, options)
    : openSqlite(location.dir, access, options);
}

/** The id of the PostgreSQL store at `url`, or undefined if there is none. Makes nothing. */
export async function storeIdAt(url: string, options: StoreOptions): Promise<string | undefined> {
  const database = await openPostgres(url, 'read', options);
  try {
    if ((await database.transact('read', readFormat(database.dialect, database.where))) === 0)
      return undefined;
    return (await database.transact('read', readIdentity())).storeId;
  } finally {
    await database.close();
  }
}

/** Closes the database if `work` fails, and reports that first failure. */
export async function orClose<D extends Database, T>(
  database: D,
  work: (database: D) => Promise<T>,
): Promise<T> {
  try {
    return await work(database);
  } catch (error) {
    await database.close().catch(() => {});
    throw error;
  }
}

async function openSqlite(dir: string, access: Access, { logger = silentLogger }: StoreOptions) {
  const { SqliteDatabase } = await import('./sqlite/database.js').catch((error: unknown) => {
    throw missingNative(
      'The SQLite driver libsql',
      error,
      'store-unavailable',
      'store',
      ' Or use a PostgreSQL store.',
    );
  });
  return access === 'read' ? SqliteDatabase.observe(dir) : SqliteDatabase.open(dir, logger);
}

async function openPostgres(url: string, access: Access, options: StoreOptions) {
  const { PostgresDatabase } = await import('./postgres/database.js');
  const database = new PostgresDatabase(url, options);
  if (access === 'write') await orClose(database, () => database.prepare());
  return database;
}
