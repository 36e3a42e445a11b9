import type { Option } from 'commander';
import { setting } from './connect.js';
import { milliseconds } from './values.js';

export interface StoreFlags {
  dataDir?: string;
  store?: string;
  schema?: string;
  storeTimeoutMs?: number;
}

export const storeOptions = (): Option[] => [
  setting(
    '--store <store>',
    'a postgres:// URL, "sqlite" or "memory" (default: sqlite, in the data directory)',
  ),
  setting('--schema <name>', 'the PostgreSQL schema (default: rootswap)'),
  setting('--store-timeout-ms <ms>', 'how long PostgreSQL may take to answer (default: 10000)').argParser(
    milliseconds,
  ),
];
