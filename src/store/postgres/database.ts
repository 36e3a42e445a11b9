import { maxDelayMs } from '../../model/clock.js';
import { messageOf, RootswapError } from '../../model/errors.js';
import { silentLogger } from '../../model/logger.js';
import { closed, damaged, full, unavailable } from '../failures.js';
import { Damage } from '../generations.js';
import { invalidOption, type StoreOptions } from '../location.js';
import {
  type Access,
  type Database,
  type Dialect,
  query,
  type Row,
  type Run,
  type Steps,
} from '../sql/database.js';
import { migrate, migrations, readFormat } from '../sql/format.js';
import { Connections, PostgresFailure, type Send } from './connections.js';

/** How long an export or import may wait for its file between two statements. */
const sessionIdleMs = 5 * 60_000;

/**
 * A store's schema in PostgreSQL. Every setting is local to its transaction, every table is named with its
 * schema and no statement is prepared by name, so a transaction pooler can stand in between.
 */
export class PostgresDatabase implements Database {
  readonly where: string;
  readonly dialect: Dialect;
  /** The schema's name, quoted. */
  readonly schema: string;
  readonly timeoutMs: number;
  readonly #name: string;
  readonly #connections: Connections;
  #closing: Promise<void> | undefined;

  /** Connects only when first used. */
  constructor(url: string, { schema = 'rootswap', timeoutMs = 10_000, logger = silentLogger }: StoreOptions) {
    if (!/^[a-z_][\w-]{0,62}$/i.test(schema)) {
      throw invalidOption(
        'schema must be 1 to 63 letters, digits, "_" or "-", starting with a letter or "_".',
      );
    }
    if (!Number.isInteger(timeoutMs) || timeoutMs < 1 || timeoutMs > maxDelayMs) {
      throw invalidOption("The store's timeoutMs must be a whole number of milliseconds above 0.");
    }
    this.#connections = new Connections(url, timeoutMs, logger);
    this.#name = schema;
    this.schema = `"${schema}"`;
    this.timeoutMs = timeoutMs;
    this.where = `at ${this.#connections.address} (schema ${schema})`;
    this.dialect = {
      blob: 'bytea',
      clustered: '',
      index: (name, table, columns) => `create index ${name} on rootswap.${table} (${columns})`,
      tables: `select tablename as name from pg_catalog.pg_tables where schemaname = '${schema}'`,
      now: '(extract(epoch from clock_timestamp()) * 1000)::bigint',
    };
  }

  /** Makes the store, or brings its format up to date. Openers that start together take turns. */
  async prepare(steps = migrations): Promise<void> {
    const format = await this.transact('read', readFormat(this.dialect, this.where, steps.length));
    if (format < steps.length) await this.transact('write', this.#migrate(steps));
  }

  /** The server ends a transaction whose client has been silent for `idleMs`. */
  transact<T>(access: Access, steps: Steps<T>, idleMs = this.timeoutMs): Promise<T> {
    return this.#transaction(access, idleMs, (run) => run(steps));
  }

  session<T>(access: Access, work: (run: Run) => Promise<T>): Promise<T> {
    return this.#transaction(access, sessionIdleMs, async (run) => {
      if (access === 'write') await run(query('lock table rootswap.store in exclusive mode'));
      return work(run);
    });
  }

  /**
   * Runs one statement on the lease's connection. A write travels with its `begin` and `commit` as one
   * message, so a sender that freezes holds no lock. Undefined if a lock was not free within `lockMs`.
   */
  async atOnce(access: Access, sql: string, lockMs = 0): Promise<Row[] | undefined> {
    if (this.#closing) throw closed(this.where);
    const begin = `${this.#begin(access, this.timeoutMs)}; set local lock_timeout = ${lockMs}`;
    try {
      return await this.#connections.use('lease', async (send) =>
        access === 'read' ? (await send(sql))[0] : (await send(`${begin}; ${sql}; commit`)).at(-2),
      );
    } catch (error) {
      if (lockMs > 0 && error instanceof PostgresFailure && error.state === '55P03') return undefined;
      // A claim or renewal of the lease is simply tried again, so it does not matter whether it was committing.
      throw this.#explain(error, false);
    }
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#connections.close());
  }

  *#migrate(steps: typeof migrations): Steps {
    const [{ encoding }] = (yield* query("select current_setting('server_encoding') as encoding")) as [Row];
    // SQL_ASCII keeps any bytes as they are. Another encoding would refuse some later push for a character in it.
    if (encoding !== 'UTF8' && encoding !== 'SQL_ASCII' && (yield* query(this.dialect.tables)).length === 0) {
      throw invalidOption(
        `The store ${this.where} needs a database in UTF-8, and this one has the encoding ${encoding}. Make one with: create database <name> encoding 'UTF8' template template0.`,
      );
    }
    yield* query('select pg_advisory_xact_lock(hashtext(?))', `rootswap ${this.#name}`);
    // `if not exists` would need the right to create schemas even where an administrator has made this one.
    const found = yield* query('select 1 from pg_catalog.pg_namespace where nspname = ?', this.#name);
    if (found.length === 0) yield* query(`create schema ${this.schema}`);
    yield* migrate(this.dialect, this.where, steps);
  }

  #begin(access: Access, idleMs: number): string {
    const limits = `set local statement_timeout = ${this.timeoutMs};
      set local idle_in_transaction_session_timeout = ${Math.ceil(idleMs)}`;
    if (access === 'read') return `begin isolation level repeatable read read only; ${limits}`;
    // A stronger setting of the server's, such as remote_apply, stays.
    return `begin isolation level read committed; ${limits};
      select set_config('synchronous_commit', 'on', true)
      where current_setting('synchronous_commit') in ('off', 'local')`;
  }

  async #transaction<T>(access: Access, idleMs: number, work: (run: Run) => Promise<T>): Promise<T> {
    if (this.#closing) throw closed(this.where);
    let committing = false;
    try {
      return await this.#connections.use('data', async (send) => {
        await send(this.#begin(access, idleMs));
        const result = await work((steps) => this.#run(send, steps));
        committing = true;
        await send('commit');
        return result;
      });
    } catch (error) {
      throw this.#explain(error, committing);
    }
  }

  async #run<T>(send: Send, steps: Steps<T>): Promise<T> {
    let step = steps.next();
    while (!step.done) {
      let count = 0;
      const sql = step.value.sql
        .replaceAll('?', () => `$${++count}`)
        .replaceAll('rootswap.', `${this.schema}.`);
      step = steps.next((await send(sql, step.value.params))[0]!);
    }
    return step.value;
  }

  #explain(error: unknown, committing: boolean): RootswapError {
    if (error instanceof RootswapError) return error;
    if (error instanceof Damage) return damaged(this.where, error.message);
    if (!(error instanceof PostgresFailure)) {
      return new RootswapError('internal', 'store', messageOf(error), { cause: error });
    }
    if (this.#closing) return closed(this.where);
    // `store-full` promises that nothing happened, which a failure during the commit cannot.
    if (error.state === '53100' && !committing) return full(this.where);
    // A missing schema, table or column; corrupt data or a corrupt index.
    const broken = ['3F000', '42P01', '42703', 'XX001', 'XX002'].includes(error.state ?? '');
    return broken ? damaged(this.where, error.message) : unavailable(this.where, error.message);
  }
}
