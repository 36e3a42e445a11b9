import net from 'node:net';
import pg from 'pg';
import { systemClock, within } from '../../model/clock.js';
import { messageOf } from '../../model/errors.js';
import type { Logger } from '../../model/logger.js';
import { invalidOption } from '../location.js';
import type { Row, Value } from '../sql/database.js';

/** Sends one statement, or without `params` several, and gives the rows of each. */
export type Send = (sql: string, params?: Value[]) => Promise<Row[][]>;

/** A failure of the server or of the way to it, with nothing of the driver's, and so no password, attached. */
export class PostgresFailure extends Error {
  constructor(
    message: string,
    /** The SQLSTATE, if the server answered. */
    readonly state?: string,
  ) {
    super(message);
  }
}

const goodbyeMs = 250;
const readOnlyState = '25006';

/** Pools in which every wait is bounded, and whose sockets all end with `close`. */
export class Connections {
  /** Host, port and database. */
  readonly address: string;
  /** The lease has a connection to itself, so that a long load or commit cannot cost the leader its lease. */
  readonly #pools: Record<'lease' | 'data', pg.Pool>;
  readonly #sockets = new Set<net.Socket>();
  readonly #password: string;

  constructor(
    url: string,
    readonly timeoutMs: number,
    logger: Logger,
  ) {
    const { host, port, database, password } = parseUrl(url);
    this.address = `${host}:${port}/${database}`;
    this.#password = password ?? '';
    const types = new pg.TypeOverrides();
    types.setTypeParser(pg.types.builtins.INT8, Number);
    const pool = (max: number): pg.Pool =>
      new pg.Pool({
        connectionString: url,
        fallback_application_name: 'rootswap',
        connectionTimeoutMillis: timeoutMs,
        keepAlive: true,
        stream: () => this.#socket(),
        types,
        max,
      })
        // A client that is in use has no listener of the pool's. Its next statement reports the error.
        .on('connect', (client) => client.on('error', () => {}))
        .on('error', (error) =>
          logger.debug({ reason: this.#failure(error).message }, 'lost a store connection'),
        );
    this.#pools = { lease: pool(1), data: pool(4) };
  }

  /** Lends a connection. If `work` fails, the transaction that it left open is rolled back. */
  async use<T>(pool: 'lease' | 'data', work: (send: Send) => Promise<T>): Promise<T> {
    const client = await this.#bounded(this.#pools[pool].connect(), (late) => late.release());
    let lost = false;
    const send: Send = async (sql, params) => {
      try {
        return [await this.#bounded(client.query<Row>(sql, params))].flat().map(({ rows }) => rows);
      } catch (error) {
        const { state } = error as PostgresFailure;
        // After a failover the old primary may answer as a replica. Only a new connection finds the new one.
        lost = state === undefined || state === readOnlyState;
        throw error;
      }
    };
    try {
      return await work(send);
    } catch (error) {
      if (!lost) await send('rollback').catch(() => (lost = true));
      throw error;
    } finally {
      client.release(lost);
    }
  }

  async close(): Promise<void> {
    const gone = [...this.#sockets].map((socket) => new Promise((resolve) => socket.once('close', resolve)));
    for (const pool of Object.values(this.#pools)) pool.end().catch(() => {});
    await within<unknown>(systemClock, goodbyeMs, Promise.all(gone), () => {});
    for (const socket of this.#sockets) socket.destroy();
  }

  #socket(): net.Socket {
    const socket = new net.Socket();
    this.#sockets.add(socket);
    return socket.once('close', () => this.#sockets.delete(socket));
  }

  async #bounded<T>(work: Promise<T>, dispose?: (late: T) => void): Promise<T> {
    try {
      return await within(systemClock, this.timeoutMs, work, () => {
        work.then(dispose, () => {});
        throw new Error(`no answer within ${this.timeoutMs} ms`);
      });
    } catch (error) {
      throw this.#failure(error);
    }
  }

  #failure(error: unknown): PostgresFailure {
    const message = messageOf(error instanceof AggregateError ? error.errors[0] : error);
    // The driver's words for this are about its own types.
    if (message.includes('client password must be a')) {
      return new PostgresFailure('it asks for a password, and neither the URL nor PGPASSWORD has one');
    }
    return new PostgresFailure(
      this.#password ? message.replaceAll(this.#password, '***') : message,
      error instanceof pg.DatabaseError ? error.code : undefined,
    );
  }
}

function parseUrl(url: string): pg.Client {
  const advice =
    'Its form is postgres://user:password@host:5432/database, with any @ / ? # inside a part percent-encoded.';
  // Part of such a password would be taken for the host or the database, and be printed.
  if (/^\w+:\/\/[^/?#]*[/?#].*@/s.test(url)) throw invalidOption(`The store's URL is ambiguous. ${advice}`);
  try {
    return new pg.Client({ connectionString: url });
  } catch (error) {
    const { syscall, message } = error as NodeJS.ErrnoException;
    throw invalidOption(`The store's URL cannot be used${syscall ? `: ${message}.` : `. ${advice}`}`);
  }
}
