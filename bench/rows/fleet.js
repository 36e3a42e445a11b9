import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { median, scratch, start, versions } from '../support.js';

/** A whole number of a large fleet's heartbeats. */
const idleMs = 9000;

/** All agents share one process, as the bare sockets do, so each side has one core. */
async function fleetOf(count, root) {
  const dir = scratch();
  // The agents take turns on one core, so the last of 5,000 would outstay the default lease of 10 s.
  const orchestrator = await start('orchestrator', { dataDir: scratch(), root, leaseMs: count * 10 });
  const empty = await orchestrator.ask('memory');
  const agents = await start('agents', { ...orchestrator.hello, count, root });
  const server = await start('ws-server');
  const sockets = await start('ws-clients', { url: server.hello, count });
  const cpu = () => orchestrator.ask('cpuMs');
  const samples = { push: [], bare: [], pushCpu: [] };
  for (let stamp = 1; stamp <= 14; stamp++) {
    fs.writeFileSync(path.join(dir, 'app.js'), `export const version = () => ${stamp};`);
    await sleep(200);
    const before = await cpu();
    samples.push.push((await orchestrator.ask('push', { dir, minTargets: count })).ms);
    samples.pushCpu.push((await cpu()) - before);
    if (String(await agents.ask('generations')) !== String(stamp)) throw new Error('an agent did not swap');
    await sleep(200);
    samples.bare.push(await server.ask('twoRoundTrips'));
  }
  const before = await cpu();
  await sleep(idleMs);
  const idleCpu = (((await cpu()) - before) / idleMs) * 1000;
  const { heap, rss } = await orchestrator.ask('memory');
  await Promise.all([agents, sockets, server, orchestrator].map(({ stop }) => stop()));
  const medians = Object.entries(samples).map(([name, values]) => [name, median(values.slice(3))]);
  return { count, ...Object.fromEntries(medians), idleCpu, heap: heap - empty.heap, rss: rss - empty.rss };
}

export async function fleet({ only = [1000, 5000] }) {
  const { release, current } = versions();
  const results = { release: await fleetOf(Number(only[0]), release), current: [] };
  for (const count of only) results.current.push(await fleetOf(Number(count), current));
  return results;
}
