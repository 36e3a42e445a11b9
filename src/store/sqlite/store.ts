// sqlite/ is the store in a data directory, which one process opens at a time. Its queries are in ../sql.
import { notLeader } from '../failures.js';
import { query, type Steps } from '../sql/database.js';
import { readIdentity } from '../sql/format.js';
import { readers } from '../sql/read.js';
import { applyWrite } from '../sql/write.js';
import type { Claim, Lease, Store, Write } from '../store.js';
import type { SqliteDatabase } from './database.js';
import { nameHolder } from './directory.js';

/** The directory's lock has shut out every other orchestrator, so a claim always succeeds. */
export async function sqliteStore(database: SqliteDatabase): Promise<Store> {
  return {
    ...readers(database),
    identity: await database.transact('read', readIdentity()),
    shared: false,
    async acquire(claim) {
      const lease = await database.transact('write', take(claim));
      nameHolder(database.dir, claim.address);
      return lease;
    },
    renew: (epoch) => database.transact('read', checkEpoch(epoch)),
    release: (epoch) => database.transact('write', free(epoch)),
    write(epoch, registry, write) {
      const steps = fenced(epoch, registry, write);
      return write.commit ? database.writeUrgently(steps) : database.transact('write', steps);
    },
    close: () => database.close(),
  };
}

function* take({ address, leaseMs, above = 0 }: Claim): Steps<Lease> {
  yield* query(`update rootswap.store set epoch = max(epoch, ?) + 1, holder = 'lock'`, above);
  const [row] = yield* query<{ epoch: number }>('select epoch from rootswap.store');
  return { taken: true, epoch: row!.epoch, address, remainingMs: leaseMs };
}

function* free(epoch: number): Steps {
  yield* query('update rootswap.store set holder = null where epoch = ?', epoch);
}

function* checkEpoch(epoch: number): Steps {
  const rows = yield* query('select 1 from rootswap.store where epoch = ? and holder is not null', epoch);
  if (rows.length === 0) throw notLeader(epoch);
}

function* fenced(epoch: number, registry: string, write: Write): Steps {
  yield* checkEpoch(epoch);
  yield* applyWrite(registry, write);
}
