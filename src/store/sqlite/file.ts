import Libsql from 'libsql';
import type { Query, Row, Steps } from '../sql/database.js';

interface Prepared {
  statement: Libsql.Statement;
  columns?: string[];
}

/**
 * One SQLite file, attached as `rootswap` to an empty database in memory. libsql's own `close` keeps files
 * and locks until the garbage collector has taken every statement; detaching lets go of them at once.
 */
export class SqliteFile {
  readonly #connection: Libsql.Database;
  /** Queries come from a fixed set, so each is prepared once. Only the collector frees a statement. */
  readonly #statements = new Map<string, Prepared>();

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

  /** Only a `select` gives rows. */
  query({ sql, params }: Query): Row[] {
    let prepared = this.#statements.get(sql);
    if (!prepared) this.#statements.set(sql, (prepared = this.#prepare(sql)));
    const { statement, columns } = prepared;
    // Parameters go as one array: libsql takes a lone Buffer for named parameters.
    if (!columns) {
      statement.run(params);
      return [];
    }
    return (statement.all(params) as (number | ArrayBuffer | null)[][]).map((values) => {
      const row: Row = {};
      columns.forEach((column, index) => {
        const value = values[index * 2] ?? null;
        if (value === null || typeof value === 'number') row[column] = value;
        else row[column] = values[index * 2 + 1] ? Buffer.from(value).toString() : Buffer.from(value);
      });
      return row;
    });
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

  /** libsql aborts the process on text that is not UTF-8, which one flipped bit makes, so text comes as bytes. */
  #prepare(sql: string): Prepared {
    const statement = this.#connection.prepare(sql);
    if (!sql.startsWith('select')) return { statement };
    const columns = statement.columns().map(({ name }) => name);
    const pairs = columns.map((name) => {
      const isText = `typeof("${name}") = 'text'`;
      return `iif(${isText}, cast("${name}" as blob), "${name}"), ${isText}`;
    });
    return { statement: this.#connection.prepare(`select ${pairs.join()} from (${sql})`).raw(), columns };
  }
}

/** SQLite's primary result code, or undefined for an error from elsewhere. */
export function resultCode(error: unknown): number | undefined {
  const code: unknown = (error as { rawCode?: unknown } | null)?.rawCode;
  return typeof code === 'number' ? code & 0xff : undefined;
}

export const results = { error: 1, busy: 5, io: 10, corrupt: 11, full: 13, cannotOpen: 14, notADatabase: 26 };
