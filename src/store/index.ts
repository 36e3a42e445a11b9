import { silentLogger } from '../model/logger.js';
import { invalidOption, locate, type StoreOptions } from './location.js';
import { MemoryDatabase } from './memory.js';
import type { Database } from './sql/database.js';
import type { Store } from './store.js';

export type { StoreOptions } from './location.js';
export { MemoryDatabase, type MemoryDatabaseOptions } from './memory.js';
export type * from './store.js';

/**
 * Opens a store, making it if there is none. Only the driver that it needs is loaded.
 *
 * @example
 * const store = await openStore({ dataDir: '.rootswap' });
 */
export async function openStore(options: StoreOptions = {}): Promise<Store> {
  const location = locate(options);
  if (location.kind === 'memory') return new MemoryDatabase().open();
  if (location.kind === 'postgres') throw invalidOption('This build has no PostgreSQL store.');
  const { SqliteDatabase } = await import('./sqlite/database.js');
  const { sqliteStore } = await import('./sqlite/store.js');
  return over(await SqliteDatabase.open(location.dir, options.logger ?? silentLogger), sqliteStore);
}

async function over<D extends Database>(database: D, make: (database: D) => Promise<Store>): Promise<Store> {
  try {
    return await make(database);
  } catch (error) {
    await database.close().catch(() => {});
    throw error;
  }
}
