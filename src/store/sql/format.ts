import { systemRandom } from '../../model/clock.js';
import { RootswapError } from '../../model/errors.js';
import { newer } from '../failures.js';
import { Damage } from '../generations.js';
import type { StoreIdentity } from '../store.js';
import { type Dialect, query, type Steps } from './database.js';
import { pack, unpack } from './text.js';

export type Migration = (dialect: Dialect) => Steps;

/** The one at index n turns format n into n + 1. A released migration never changes: add another. */
export const migrations: readonly Migration[] = [
  function* ({ blob, clustered, index }) {
    const statements = [
      // One row. `epoch` is unique because PostgreSQL then makes a change of it, and no other, wait for writes.
      `create table rootswap.store (
        format bigint not null, identity text not null, epoch bigint not null unique,
        holder text, address text, expires_at bigint not null)`,
      `create table rootswap.registries (
        registry text primary key, reserved bigint not null, lines bigint not null) ${clustered}`,
      `create table rootswap.generations (
        registry text not null, generation bigint not null, record text not null,
        primary key (registry, generation)) ${clustered}`,
      `create table rootswap.spans (
        registry text not null, name text not null, born bigint not null, died bigint,
        artifact text not null, entry text not null, primary key (registry, name, born))`,
      index('spans_by_death', 'spans', 'registry, died, name'),
      index('spans_by_artifact', 'spans', 'registry, artifact'),
      `create table rootswap.artifacts (
        registry text not null, digest text not null, bytes ${blob} not null, primary key (registry, digest))`,
      `create table rootswap.history (
        registry text not null, line bigint not null, key text not null, made bigint, record text not null,
        primary key (registry, line), unique (registry, key))`,
      `create table rootswap.records (
        registry text not null, kind text not null, id text not null, value text not null,
        primary key (registry, kind, id))`,
    ];
    for (const sql of statements) yield* query(sql);
    const identity = { storeId: systemRandom(16).toString('hex'), keySeed: systemRandom(32).toString('hex') };
    yield* query('insert into rootswap.store values (1, ?, 0, null, null, 0)', pack(identity));
  },
  // Format 2 has the same tables, and stores an order as several records. A rootswap that knows only the first of
  // them would take an ended order for an open one, so the number must shut it out.
  function* () {},
];

/** 0 where there is no store yet. Refuses a format above `known`, and tables that are not a store's. */
export function* readFormat(dialect: Dialect, where: string, known = migrations.length): Steps<number> {
  const tables = yield* query<{ name: string }>(dialect.tables);
  if (tables.length === 0) return 0;
  if (!tables.some(({ name }) => name === 'store')) {
    const message = `The store ${where} cannot be opened: the tables there are not rootswap's. Give it a place of its own.`;
    throw new RootswapError('store-damaged', 'store', message);
  }
  const rows = yield* query<{ format: number }>('select format from rootswap.store');
  const format = rows[0]?.format ?? 0;
  if (rows.length !== 1 || !Number.isInteger(format) || format < 1) throw new Damage('it has no format');
  if (format > known) throw newer(`The store ${where}`, format, known);
  return format;
}

/** Makes the tables or brings them up to date. Run it in one transaction, with other openers shut out. */
export function* migrate(dialect: Dialect, where: string, steps = migrations): Steps {
  const format = yield* readFormat(dialect, where, steps.length);
  if (format === steps.length) return;
  for (const step of steps.slice(format)) yield* step(dialect);
  // The new epoch shuts out a leader that still writes the old format.
  const fence = format === 0 ? '' : ', epoch = epoch + 1';
  yield* query(`update rootswap.store set format = ?${fence}`, steps.length);
}

export function* readIdentity(): Steps<StoreIdentity> {
  const [row] = yield* query('select identity from rootswap.store');
  const { storeId, keySeed } = unpack<{ storeId: string; keySeed: string }>(row?.identity, 'its identity');
  return { storeId, keySeed: Buffer.from(keySeed, 'hex') };
}
