// postgres/ is the store that several orchestrators share. Its queries are in ../sql.
import pg from 'pg';
import { systemClock, within } from '../../model/clock.js';
import { RootswapError } from '../../model/errors.js';
import { damaged, newer, notLeader, unavailable } from '../failures.js';
import { query, type Steps } from '../sql/database.js';
import { migrations, readIdentity } from '../sql/format.js';
import { readers } from '../sql/read.js';
import { fromKey, toKey } from '../sql/text.js';
import { applyWrite } from '../sql/write.js';
import type { Claim, Lease, Store, Write } from '../store.js';
import type { PostgresDatabase } from './database.js';

/** How long a claimant lets the last epoch's writes finish before it ends them. */
const graceMs = 200;
const leastIdleMs = 1000;

interface Seen {
  format: number;
  same: boolean;
  free: boolean;
  epoch: number;
  address: string | null;
  remaining: number;
}

/**
 * A write holds a key-share lock on the store's one row. That lets a renewal through, and makes a change of
 * epoch wait: once `acquire` has succeeded, no write of an earlier epoch can still commit.
 */
export async function postgresStore(database: PostgresDatabase): Promise<Store> {
  const identity = await database.transact('read', readIdentity());
  const { where, timeoutMs } = database;
  const { now } = database.dialect;
  const table = `${database.schema}.store`;
  // By the id alone, since the server logs statements and the identity also holds the key.
  const sameStore = `strpos(identity, ${literal(identity.storeId)}) > 0`;
  const held = (epoch: number): string => `epoch = ${whole(epoch)} and holder is not null and ${sameStore}`;
  const queues = new Map<string, Promise<unknown>>();
  let idleMs = timeoutMs;

  async function look(free: string): Promise<Seen> {
    const rows = await database.atOnce(
      'read',
      `select format, epoch, address, expires_at - ${now} as remaining, ${sameStore} as same, ${free} as free
        from ${table}`,
    );
    const seen = rows?.[0] as Seen | undefined;
    if (!seen) throw damaged(where, 'it has no lease');
    if (seen.format > migrations.length) throw newer(`The store ${where}`, seen.format, migrations.length);
    if (seen.same) return seen;
    const message = `The store ${where} was replaced by another. Restart this orchestrator.`;
    throw new RootswapError('store-damaged', 'store', message);
  }

  async function acquire({ holder, address, leaseMs, above = 0 }: Claim): Promise<Lease> {
    const free = `(holder is null or holder = ${literal(holder)} or expires_at <= ${now})`;
    const deadline = systemClock.now() + timeoutMs;
    do {
      // All that a standby's poll costs: one read, with no lock and nothing written.
      const seen = await look(free);
      if (!seen.free) {
        const address = seen.address === null ? null : fromKey(seen.address);
        return { taken: false, epoch: seen.epoch, address, remainingMs: Math.max(seen.remaining, 0) };
      }
      // Naming the epoch makes a claim harmless that timed out here and reaches the server later.
      const stillFree = `epoch = ${seen.epoch} and ${free} and ${sameStore}`;
      const epoch = Math.max(seen.epoch, above) + 1;
      const taken = await database.atOnce(
        'write',
        `update ${table} set epoch = ${whole(epoch)}, holder = ${literal(holder)}, address = ${literal(address)},
          expires_at = ${now} + ${whole(leaseMs)} where ${stillFree} returning 1`,
        graceMs,
      );
      if (taken?.length) {
        idleMs = Math.min(Math.max(leaseMs, leastIdleMs), timeoutMs);
        return { taken: true, epoch, address, remainingMs: leaseMs };
      }
      // Refused if the writer is another role's. Then `idleMs` ends its transaction instead.
      if (!taken) await endWriters(stillFree).catch(() => {});
    } while (systemClock.now() < deadline);
    throw unavailable(where, `another transaction kept its lease locked for ${timeoutMs} ms`);
  }

  /** No time-out of the server's covers a client that froze halfway through sending a statement. */
  async function endWriters(stillFree: string): Promise<void> {
    await database.atOnce(
      'read',
      `select pg_terminate_backend(pid) from pg_catalog.pg_locks
        where database = (select oid from pg_catalog.pg_database where datname = current_database())
        and relation = '${table}'::regclass and mode = 'RowShareLock' and granted
        and exists (select 1 from ${table} where ${stillFree})`,
    );
  }

  function* fenced(epoch: number, registry: string, write: Write): Steps {
    const rows = yield* query(`select 1 from rootswap.store where ${held(epoch)} for key share`);
    if (rows.length === 0) throw notLeader(epoch);
    yield* applyWrite(registry, write);
  }

  /** Writes to one registry keep the order of their calls, as they do on SQLite. */
  function write(epoch: number, registry: string, write: Write): Promise<void> {
    const before = queues.get(registry) ?? Promise.resolve();
    const done = within(systemClock, timeoutMs, before, () => {
      throw unavailable(where, `earlier writes did not finish within ${timeoutMs} ms`);
    }).then(() => database.transact('write', fenced(epoch, registry, write), idleMs));
    const turn: Promise<void> = Promise.allSettled([before, done]).then(() => {
      if (queues.get(registry) === turn) queues.delete(registry);
    });
    queues.set(registry, turn);
    return done;
  }

  return {
    ...readers(database),
    identity,
    shared: true,
    acquire,
    async renew(epoch, leaseMs) {
      const sql = `update ${table} set expires_at = ${now} + ${whole(leaseMs)} where ${held(epoch)} returning 1`;
      if (!(await database.atOnce('write', sql))?.length) throw notLeader(epoch);
    },
    async release(epoch) {
      await database.atOnce('write', `update ${table} set holder = null where ${held(epoch)}`);
    },
    write,
    close: () => database.close(),
  };
}

// Statements that travel together cannot have parameters.

function literal(text: string | null): string {
  return text === null ? 'null' : pg.escapeLiteral(toKey(text));
}

function whole(value: number): number {
  if (Number.isSafeInteger(Math.ceil(value))) return Math.ceil(value);
  throw new RootswapError('internal', 'store', `${value} cannot be an epoch or the length of a lease.`);
}
