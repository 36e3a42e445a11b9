import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connectClient, defaultSettings } from '../../dist/src/index.js';
import { skipPostgres, startPostgres } from '../../test/support/postgres.js';
import { now, scratch, start } from '../support.js';

const count = 200;

/** From the leader's death to a confirmed push on all agents, with the default lease. */
export async function failover() {
  if (skipPostgres) return undefined;
  const postgres = await startPostgres({ fsync: true });
  const pair = [
    await start('orchestrator', { store: postgres.url }),
    await start('orchestrator', { store: postgres.url }),
  ];
  const url = pair.map(({ hello }) => hello.url);
  const agents = await start('agents', { url, token: pair[0].hello.token, count });
  const client = await connectClient({ url, token: await pair[0].ask('token', 'operator') });
  const dir = scratch();
  const push = (stamp) => {
    fs.writeFileSync(path.join(dir, 'app.js'), `export const version = () => ${stamp};`);
    return client.registry('default').push(dir, { minTargets: count });
  };
  await push(0);
  const samples = [];
  for (let round = 1; round <= 5; round++) {
    const at = (round + 1) % 2;
    // Across the time between two renewals of the lease.
    await sleep((defaultSettings.leaseMs / 4 / 5) * round);
    const from = now();
    // The child exits on the signal without freeing its lease, as after a crash.
    await pair[at].stop();
    await push(round);
    samples.push(now() - from);
    pair[at] = await start('orchestrator', { store: postgres.url, port: Number(new URL(url[at]).port) });
  }
  await client.close();
  await Promise.all([agents, ...pair].map(({ stop }) => stop()));
  await postgres.close();
  return { leaseMs: defaultSettings.leaseMs, best: Math.min(...samples), worst: Math.max(...samples) };
}
