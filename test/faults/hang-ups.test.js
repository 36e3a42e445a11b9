import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import { getRequestListener } from '@hono/node-server';
import Fastify from 'fastify';
import { describe, expect, onTestFinished, test } from 'vitest';
import { fastifyHandler, fetchHandler, httpHandler, socketHandler } from '../../src/agent/index.ts';
import { deferred } from '../../src/model/clock.ts';
import { bundleOf, failureOf, fleet } from '../support/fleet.js';
import { full, report } from './support.js';

const clients = full ? 200 : 3;
const web = (listener) => http.createServer(listener);
const adapters = {
  httpHandler: ['(req, res)', (agent) => web(httpHandler(agent, 'app'))],
  'fetchHandler in Hono': [
    '(_, { incoming: req, outgoing: res })',
    (agent) => web(getRequestListener(fetchHandler(agent, 'app'), { overrideGlobalObjects: false })),
  ],
  fastifyHandler: [
    '({ raw: req }, { raw: res })',
    async (agent) => {
      const app = Fastify().addContentTypeParser('*', (request, body, done) => done());
      return (await app.post('/', fastifyHandler(agent, 'app')).ready()).server;
    },
  ],
};
const waits = {
  end: "await new Promise((resolve) => req.resume().on('end', resolve))",
  drain: "res.write('a'); await new Promise((resolve) => res.on('close', () => res.on('drain', resolve)))",
  finish: "await new Promise((resolve) => res.on('finish', resolve))",
};

async function target(source, options) {
  const { registry, join } = await fleet(options);
  const host = { begun: 0, kept: [], work: deferred() };
  const agent = await join('a', { originals: { host: { host } } });
  const push = async (v, more) =>
    registry.push(
      await bundleOf({ 'app.js': `import { host } from 'host'; export const v = ${v}; ${source}` }),
      more,
    );
  await push(1);
  const hangUp = async (server) => {
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void server.close());
    const sockets = Array.from({ length: clients }, () =>
      net.connect(server.address().port, '127.0.0.1').on('error', () => {}),
    );
    for (const socket of sockets)
      socket.write('POST / HTTP/1.1\r\nHost: x\r\nContent-Type: a/b\r\nContent-Length: 99\r\n\r\nhalf');
    await expect.poll(() => host.begun).toBe(clients);
    for (const socket of sockets) socket.destroy();
  };
  return { registry, agent, host, push, hangUp };
}

describe.each(Object.entries(adapters))('after a hang-up, %s', (name, [parameters, serve]) => {
  const handler = (body) => `export default async ${parameters} => { host.begun++; ${body}; };`;

  test.each(Object.keys(waits))('lets a barrier pass a handler that awaits %s', async (event) => {
    const { agent, push, hangUp } = await target(handler(waits[event]));
    await hangUp(await serve(agent));
    const startedAt = performance.now();
    await push(2, { barrier: true });
    report({ name, event, clients, barrierMs: Math.round(performance.now() - startedAt) });
    expect(agent.status()).toMatchObject({ generation: 2, pins: 0 });
  });

  test('lets abort free a waiting handler whose request the app has kept', async () => {
    const { agent, registry, hangUp } = await target(handler(`host.kept.push(res); ${waits.end}`));
    await hangUp(await serve(agent));
    expect(await registry.abort({ generation: 1 })).toBe(clients);
    await expect.poll(() => agent.status().pins).toBe(0);
  });
});

test('a handler that works on after its client left keeps its pin, through a barrier and an abort', async () => {
  const source = 'export default async (req, res) => { host.begun++; await host.work.promise; res.end(); };';
  const { agent, registry, host, push, hangUp } = await target(source, { drainTimeoutMs: 1000 });
  await hangUp(web(httpHandler(agent, 'app')));
  await registry.abort({ generation: 1 });
  expect((await failureOf(push(2, { barrier: true }))).code).toBe('drain-timeout');
  expect(agent.status().pins).toBe(clients);
  host.work.resolve();
  await expect.poll(() => agent.status().pins).toBe(0);
});

test('a socket handler that awaits drain lets go of a generation that was replaced', async () => {
  const { agent, push, hangUp } = await target(
    "export const message = (socket) => new Promise((resolve) => { host.begun++; socket.on('drain', resolve); });",
  );
  await hangUp(net.createServer(socketHandler(agent, 'app', { onError() {} })));
  await push(2);
  await expect.poll(() => agent.status()).toMatchObject({ pins: 0, draining: [] });
});

test('a fetch handler that awaits a body that never ends lets a barrier pass', async () => {
  const { agent, push } = await target(
    'export default async (request) => new Response(await request.text());',
  );
  const leaving = new AbortController();
  const init = { method: 'POST', duplex: 'half', signal: leaving.signal };
  void fetchHandler(agent, 'app')(new Request('http://localhost/', { ...init, body: new ReadableStream() }));
  expect(agent.status().pins).toBe(1);
  leaving.abort();
  await push(2, { barrier: true });
  expect(agent.status().pins).toBe(0);
});
