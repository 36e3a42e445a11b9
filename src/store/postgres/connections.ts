import net from 'node:net';
import pg from 'pg';
import { systemClock, within } from '../../model/clock.js';
import { messageOf } from '../../model/errors.js';
import type { Logger } from '../../model/logger.js';
import type { Row, Value } from '../sql/database.js';
import { type Route, routesOf } from './routes.js';
import { unusable } from './url.js';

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

/** The lease has a connection to itself, so that a long load or commit cannot cost the leader its lease. */
type Pools = Record<'lease' | 'data', pg.Pool>;
type PooledRoute = Route & { pools: Pools };

/** Pools in which every wait is bounded, and whose sockets all end with `close`. */
export class Connections {
  /** Host, port and database. */
  readonly address: string;
  readonly #routes: PooledRoute[];
  /** The route that last worked is tried first, so that a dead host costs its timeout once. */
  #preferred: PooledRoute | undefined;
  readonly #checked = new WeakSet<pg.PoolClient>();
  readonly #sockets = new Set<net.Socket>();
  readonly #password: string;

  constructor(
    url: string,
    readonly timeoutMs: number,
    logger: Logger,
  ) {
    const routes = routesOf(url, timeoutMs, logger);
    const { database, password } = withDefaults(routes[0]!.config);
    this.address = `${[...new Set(routes.map(({ address }) => address))].join()}/${database}`;
    this.#password = password ?? '';
    const types = new pg.TypeOverrides();
    types.setTypeParser(pg.types.builtins.INT8, Number);
    const pool = ({ config }: Route, max: number): pg.Pool =>
      new pg.Pool({
        ...config,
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
    this.#routes = routes.map((route) => ({
      ...route,
      pools: { lease: pool(route, 1), data: pool(route, 4) },
    }));
  }

  /** Lends a connection. If `work` fails, the transaction that it left open is rolled back. */
  async use<T>(pool: 'lease' | 'data', work: (send: Send) => Promise<T>): Promise<T> {
    const client = await this.#connect(pool);
    let lost = false;
    const send: Send = async (sql, params) => {
      try {
        return [await this.#bounded(client.query<Row>(sql, params))].flat().map(({ rows }) => rows);
      } catch (error) {
        const { state } = error as PostgresFailure;
        // After a failover the old primary may answer as a replica. Only a new connection finds the new one.
        lost = state === undefined || state === readOnlyState;
        if (state === readOnlyState) this.#preferred = undefined;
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
    for (const pool of this.#routes.flatMap(({ pools }) => Object.values(pools))) pool.end().catch(() => {});
    await within<unknown>(systemClock, goodbyeMs, Promise.all(gone), () => {});
    for (const socket of this.#sockets) socket.destroy();
  }

  /** Tries each route in turn, as psql does. */
  async #connect(name: keyof Pools): Promise<pg.PoolClient> {
    const failures: { address: string; failure: PostgresFailure }[] = [];
    const silent = new Set<string>();
    for (const route of new Set([this.#preferred ?? this.#routes[0]!, ...this.#routes])) {
      const { address, pools } = route;
      if (silent.has(address)) continue;
      const pool = pools[name];
      const queued = pool.idleCount === 0 && pool.totalCount >= pool.options.max;
      let client: pg.PoolClient | undefined;
      try {
        client = await this.#bounded(pool.connect(), (late) => late.release());
        if (!this.#checked.has(client)) await this.#bounded(route.check(client));
        this.#checked.add(client);
        this.#preferred = route;
        return client;
      } catch (error) {
        client?.release(true);
        const failure = error as PostgresFailure;
        const timedOut = /timeout|no answer within/.test(failure.message);
        // A wait for a busy pool says nothing against its host.
        if (queued && timedOut) throw failure;
        if (timedOut) silent.add(address);
        failures.push({ address, failure });
      }
    }
    // That a server has no TLS is the cause only if nothing else was tried there.
    const causes = failures.filter(
      ({ address, failure }, at) =>
        !failure.message.includes('does not support SSL') || failures[at + 1]?.address !== address,
    );
    const several = new Set(causes.map(({ address }) => address)).size > 1;
    const reasons = causes.map(({ address, failure }) => (several ? `${address}: ` : '') + failure.message);
    throw new PostgresFailure([...new Set(reasons)].join('; '), causes.at(-1)!.failure.state);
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

/** A client that is never connected shows what the driver takes from PGDATABASE, PGPASSWORD and the like. */
function withDefaults(config: pg.ClientConfig): pg.Client {
  try {
    return new pg.Client(config);
  } catch (error) {
    throw unusable(`${messageOf(error)}.`);
  }
}
