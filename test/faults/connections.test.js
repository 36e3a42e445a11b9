import http from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { get, plainApp, retire, supervisor } from '../connections/support.js';
import { full, long, report } from './support.js';

test(
  'swaps of a process under keep-alive load, with uploads, fail no request and open no socket',
  long,
  async () => {
    const [swaps, clients] = [full ? 100 : 8, 16];
    const { serve, swap } = supervisor();
    let app = await serve(plainApp);
    const { port } = app;
    const upload = Buffer.alloc(200_000);
    const [failures, versions] = [[], Array(clients).fill(0)];
    let [running, sockets, requests, calls] = [true, 0, 0, 0];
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
      const old = app;
      app = await swap(old, plainApp);
      await retire(old);
      calls += old.link.lastReport.calls;
      await expect.poll(() => failures[0] ?? Math.min(...versions)).toBe(version);
    }
    running = false;
    await Promise.all(load);
    calls += (await app.link.report()).calls;
    report({ swaps, requests, failures: failures.length, clients, sockets });
    expect({ failures, sockets, calls }).toEqual({ failures: [], sockets: clients, calls: requests });
  },
);
