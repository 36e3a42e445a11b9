// sql/ holds the tables and queries that the SQLite and PostgreSQL stores share.
export type Value = string | number | Uint8Array | null;
export type Row = Record<string, Value>;

/** SQL that both databases accept. Parameters are `?`, and tables are written `rootswap.name`. */
export interface Query {
  sql: string;
  params: Value[];
}

/**
 * Work as a generator of queries, so that it is written once: SQLite runs it without leaving the current
 * tick, and PostgreSQL awaits each answer.
 */
export type Steps<T = void> = Generator<Query, T, Row[]>;

export function* query<R = Row>(sql: string, ...params: Value[]): Steps<R[]> {
  return (yield { sql, params }) as R[];
}

/** Runs steps inside the transaction that is open. */
export type Run = <T>(steps: Steps<T>) => Promise<T>;

/** A `read` sees one snapshot. A `write` is on disk when it resolves. */
export type Access = 'read' | 'write';

/** Where the two databases differ. */
export interface Dialect {
  blob: string;
  /** Ends a `create table` whose rows are small and are found by their primary key. */
  clustered: string;
  index(name: string, table: string, columns: string): string;
  /** Selects the `name` of each table. */
  tables: string;
  /** The database's clock, in milliseconds since 1970. */
  now: string;
}

/** What the stores, export and import need of a database. Every failure is a RootswapError. */
export interface Database {
  /** Finishes "The store …" in messages. */
  readonly where: string;
  readonly dialect: Dialect;
  transact<T>(access: Access, steps: Steps<T>): Promise<T>;
  /** One transaction that may wait for a file between steps. A `write` shuts out every other writer. */
  session<T>(access: Access, work: (run: Run) => Promise<T>): Promise<T>;
  close(): Promise<void>;
}

export const batchRows = 64;
const batchBytes = 8 * 1024 * 1024;

function rowBytes(row: readonly Value[]): number {
  return row.reduce<number>((sum, value) => sum + (typeof value === 'number' ? 8 : (value?.length ?? 0)), 0);
}

export function marks(count: number): string {
  return `(${'?,'.repeat(count - 1)}?)`;
}

export function* batches<T>(items: readonly T[]): Generator<T[]> {
  for (let at = 0; at < items.length; at += batchRows) yield items.slice(at, at + batchRows);
}

/** Inserts rows in few statements, each of bounded size. */
export function* insert(into: string, rows: readonly Value[][], onConflict = ''): Steps {
  for (let at = 0; at < rows.length;) {
    const batch: Value[][] = [];
    for (let bytes = 0; at < rows.length && batch.length < batchRows && bytes < batchBytes; at++) {
      batch.push(rows[at]!);
      bytes += rowBytes(rows[at]!);
    }
    const values = batch.map((row) => marks(row.length)).join();
    yield { sql: `insert into rootswap.${into} values ${values} ${onConflict}`, params: batch.flat() };
  }
}
