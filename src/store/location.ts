import { RootswapError } from '../model/errors.js';
import type { Logger } from '../model/logger.js';

export interface StoreOptions {
  /** The directory of the SQLite store. Default `.rootswap`. */
  dataDir?: string | undefined;
  /** A `postgres://` or `postgresql://` URL, or `memory` for no durability. Default `sqlite`, in `dataDir`. */
  store?: string | undefined;
  /** The PostgreSQL schema that holds the tables. Default `rootswap`. */
  schema?: string | undefined;
  /** How long PostgreSQL may take to accept a connection or to answer a statement. Default 10,000. */
  timeoutMs?: number | undefined;
  /** Default: nothing is logged. */
  logger?: Logger | undefined;
}

export type Location =
  { kind: 'memory' } | { kind: 'sqlite'; dir: string } | { kind: 'postgres'; url: string };

export function locate({ store = 'sqlite', dataDir = '.rootswap' }: StoreOptions): Location {
  checkNotUrl('dataDir', dataDir);
  if (store === 'memory') return { kind: 'memory' };
  if (/^postgres(ql)?:\/\//i.test(store)) return { kind: 'postgres', url: store };
  // The value is not repeated: a mistyped URL still holds its password.
  if (store !== 'sqlite') throw invalidOption('store must be a postgres:// URL, "sqlite" or "memory".');
  if (typeof dataDir !== 'string' || dataDir === '' || dataDir.includes('\0')) {
    throw invalidOption('dataDir must be the path of a directory.');
  }
  return { kind: 'sqlite', dir: dataDir };
}

/** A path is repeated in errors and may be made on disk, and a database's URL holds its password. */
export function checkNotUrl(subject: string, path: unknown): void {
  if (typeof path !== 'string' || !/^[a-z][a-z\d+]+:\/\//i.test(path)) return;
  throw invalidOption(`${subject} must be a path, not a URL. Name a database with store (--store).`);
}

export function invalidOption(message: string): RootswapError {
  return new RootswapError('invalid-option', 'store', message);
}
