import Libsql from 'libsql';
import type { Query, Row, Steps } from '../sql/database.js';

/**
 * One SQLite file, attached as `rootswap` to an empty database in memory. libsql's own `close` keeps files
 * and locks until the garbage collector has taken every statement; detaching lets go of them at once.
 */
export class SqliteFile {
  readonly #connection: Libsql.Database;
  /** Queries come from a fixed set, so each is prepared once. Only the collector frees a statement. */
  readonly #statements = new Map<string, Libsql.Statement>();

  /** Waits up to `busyMs`, blocking the thread, wherever another connection is in the way. */
  constructor(file: string, busyMs: number) {
    this.#connection = new Libsql(':memory:', { timeout: busyMs });
    try {
      this.query({ sql: 'attach ? as rootswap', params: [file] });
    } catch (error) {
      this.#connection.close();
      throw error;
    }
  }

  exec(sql: string): void {
    this.#connection.exec(sql);
  }

  query({ sql, params }: Query): Row[] {
    let statement = this.#statements.get(sql);
    if (!statement) this.#statements.set(sql, (statement = this.#connection.prepare(sql)));
    // Parameters go as one array: libsql takes a lone Buffer for named parameters.
    if (!statement.reader) {
      statement.run(params);
      return [];
    }
    const rows = statement.all(params) as Record<string, unknown>[];
    for (const row of rows) {
      for (const column in row) {
        const value = row[column];
        if (typeof value === 'object' && value !== null) row[column] = Buffer.from(value as ArrayBuffer);
      }
    }
    return rows as Row[];
  }

  run<T>(steps: Steps<T>): T {
    let step = steps.next();
    while (!step.done) step = steps.next(this.query(step.value));
    return step.value;
  }

  /** SQLite has already rolled back after some errors, a full disk among them. */
  rollback(): void {
    if (this.#connection.inTransaction) this.exec('rollback');
  }

  close(): void {
    this.rollback();
    this.exec('detach rootswap');
    this.#statements.clear();
    this.#connection.close();
  }
}

/** SQLite's primary result code, or undefined for an error from elsewhere. */
export function resultCode(error: unknown): number | undefined {
  const code: unknown = (error as { rawCode?: unknown } | null)?.rawCode;
  return typeof code === 'number' ? code & 0xff : undefined;
}

export const results = { error: 1, busy: 5, io: 10, corrupt: 11, full: 13, cannotOpen: 14, notADatabase: 26 };
