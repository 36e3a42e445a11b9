import http from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { get, plainApp, retire, supervisor } from '../connections/support.js';
import { freePort, target } from '../process/engine/support.js';
import { full, long, report } from './support.js';

const [swaps, clients] = [full ? 100 : 8, 16];

/** Calls `swapTo` with each version from 2 on, and resolves to the number of requests made meanwhile. */
async function underLoad(port, swapTo) {
  const upload = Buffer.alloc(200_000);
  const [failures, versions] = [[], Array(clients).fill(0)];
  let [running, sockets, requests] = [true, 0, 0];
  onTestFinished(() => void (running = false));

  const load = versions.map(async (_, client) => {
    const agent = new http.Agent({ keepAlive: true, maxSockets: 1 });
    const { createConnection } = agent;
    agent.createConnection = (...args) => (sockets++, createConnection.apply(agent, args));
    for (let turn = client; running && failures.length < 10; turn++) {
      const body = turn % 4 === 0 ? upload : undefined;
      try {
        const [version, bytes] = (await get({ port, agent }, { body })).split(' ').map(Number);
        if (bytes !== (body?.length ?? 0)) failures.push(`${bytes} bytes arrived`);
        if (version < versions[client]) failures.push(`version ${version} after ${versions[client]}`);
        versions[client] = version;
        requests++;
      } catch (error) {
        failures.push(error.message);
      }
    }
    agent.destroy();
  });

  for (let version = 2; version <= swaps + 1; version++) {
    await swapTo(version);
    await expect.poll(() => failures[0] ?? Math.min(...versions)).toBe(version);
  }
  running = false;
  await Promise.all(load);
  report({ swaps, requests, failures: failures.length, clients, sockets });
  expect({ failures, sockets }).toEqual({ failures: [], sockets: clients });
  return requests;
}

test(
  'pushes of an app under keep-alive load, with uploads, fail no request and open no socket',
  long,
  async () => {
    const port = await freePort();
    const { push } = await target();
    const app = (version) => `require('http').createServer((request, response) => {
      let bytes = 0;
      request.on('data', (chunk) => (bytes += chunk.length)).on('end', () => response.end('${version} ' + bytes));
    }).listen(${port}, '127.0.0.1')`;
    await push(app(1));
    await underLoad(port, (version) => push(app(version)));
  },
);

test('each request is counted once while its connection moves between processes', long, async () => {
  const { serve, swap } = supervisor();
  let app = await serve(plainApp);
  let calls = 0;
  const requests = await underLoad(app.port, async () => {
    const old = app;
    app = await swap(old, plainApp);
    await retire(old);
    calls += old.link.lastReport.calls;
  });
  expect(calls + (await app.link.report()).calls).toBe(requests);
});
