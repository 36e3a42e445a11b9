import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import { getRequestListener } from '@hono/node-server';
import express from 'express';
import Fastify from 'fastify';
import { describe, expect, onTestFinished, test } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import {
  fastifyHandler,
  fetchHandler,
  httpHandler,
  socketHandler,
  socketIoHandler,
} from '../../src/agent/index.ts';
import { deferred } from '../../src/model/clock.ts';
import { bundleOf, fleet, targetOf } from '../support/fleet.js';

async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => (server.closeAllConnections?.(), server.close(), undefined));
  return `http://127.0.0.1:${server.address().port}`;
}

async function target(source, options) {
  const { registry, join } = await fleet();
  const host = { more: deferred() };
  const agent = await join('a', { base: import.meta.dirname, originals: { host: { host } }, ...options });
  const push = async (v, more) =>
    registry.push(
      await bundleOf({ 'app.js': `import { host } from 'host'; const v = ${v};\n${source}` }),
      more,
    );
  return { registry, agent, host, push };
}

const nodeApp = `export default (req, res) => {
  if (req.url === '/boom') throw new Error('boom');
  if (req.url === '/') return res.end('v' + v);
  res.write('first' + v);
  host.more.promise.then(() => res.end('last' + v));
};`;
const stream = `new ReadableStream({ async start(c) {
  c.enqueue(Buffer.from('first' + v)); await host.more.promise; try { c.enqueue(Buffer.from('last' + v)); c.close(); } catch {}
} })`;
const honoApp = `import { Hono } from 'hono';
export default new Hono().get('/', (c) => c.text('v' + v)).get('/stream', () => new Response(${stream}))
  .get('/boom', () => { throw new Error('boom') }).onError((e, c) => c.text('no', 500));`;
const fastifyRoute = `(request, reply) => {
  if (request.url === '/boom') throw new Error('boom');
  return request.url === '/' ? 'v' + v : void reply.send(${stream});
}`;

const servers = {
  'node:http': [nodeApp, (agent) => httpHandler(agent, 'app', { onError() {} })],
  Express: [
    `import { Router } from 'express'; ${nodeApp.replace('export default', 'const all =')} export default Router().use(all);`,
    // Express tells an error handler by its four parameters.
    (agent) => express().use(httpHandler(agent, 'app'), (error, req, res, _next) => res.status(500).end()),
  ],
  Hono: [
    honoApp,
    (agent) => getRequestListener(fetchHandler(agent, 'app'), { overrideGlobalObjects: false }),
  ],
  'a bare fetch handler': [
    honoApp,
    (agent) => {
      const handler = fetchHandler(agent, 'app');
      return getRequestListener((request) => handler(request), { overrideGlobalObjects: false });
    },
  ],
  'a Fastify route': [
    `export default ${fastifyRoute}`,
    async (agent) => (await Fastify().get('/*', fastifyHandler(agent, 'app')).ready()).routing,
  ],
  'a Fastify instance': [
    `import Fastify from 'fastify'; export default Fastify().get('/*', ${fastifyRoute});`,
    (agent) => httpHandler(agent, 'app'),
  ],
};

describe.each(Object.entries(servers))('%s', (_, [source, listener]) => {
  async function serving(options) {
    const parts = await target(source, options);
    const url = await listen(http.createServer(await listener(parts.agent)));
    const get = async (path) => (await fetch(url + path)).text();
    return { ...parts, url, get };
  }

  test('keeps a stream on its generation, and shows it, while new requests get the next', async () => {
    const { push, url, get, host, agent, registry } = await serving();
    await push(1);
    const streaming = await fetch(`${url}/stream?secret=1`);
    await push(2);
    expect(await get('/')).toBe('v2');
    expect(targetOf(registry, 'a').draining).toMatchObject([
      { generation: 1, count: 1, pins: [{ label: 'GET /stream' }] },
    ]);
    host.more.resolve();
    expect(await streaming.text()).toBe('first1last1');
    await expect.poll(() => agent.status()).toMatchObject({ pins: 0, draining: [] });
  });

  test('lets go when the client aborts, the handler throws, or an operator asks', async () => {
    const { push, url, agent, registry } = await serving();
    await push(1);
    expect((await fetch(`${url}/boom`)).status).toBe(500);
    const leaving = new AbortController();
    await fetch(`${url}/stream`, { signal: leaving.signal });
    leaving.abort();
    await expect.poll(() => agent.status().pins).toBe(0);
    const stuck = await fetch(`${url}/stream`);
    await push(2);
    expect(await registry.abort()).toBe(1);
    expect(await stuck.text().catch(() => 'broken off')).not.toBe('first1');
    await expect.poll(() => agent.status().pins).toBe(0);
  });

  test('waits through a hold', async () => {
    const { push, url, get, host, agent } = await serving();
    await push(1);
    const streaming = await fetch(`${url}/stream`);
    const pushing = push(2, { barrier: true });
    await expect.poll(() => agent.status().held).toBe(true);
    const waiting = [get('/'), get('/stream')];
    await expect.poll(() => agent.status().queued).toBe(2);
    host.more.resolve();
    expect(await Promise.all([streaming.text(), ...waiting])).toEqual(['first1last1', 'v2', 'first2last2']);
    await pushing;
  });

  test('answers 503 when it cannot wait', async () => {
    const { url } = await serving({ maxQueued: 0 });
    expect((await fetch(url)).status).toBe(503);
  });
});

test('two adapters on one request see one generation', async () => {
  const { push, agent, host } = await target(`
    export const first = (req, res, next) => { res.write('v' + v); host.more.promise.then(() => next()); };
    export const second = (req, res) => res.end('v' + v);`);
  const app = express().use(
    ...['first', 'second'].map((name) => httpHandler(agent, 'app', { export: name })),
  );
  await push(1);
  const response = await fetch(await listen(http.createServer(app)));
  await push(2);
  host.more.resolve();
  expect(await response.text()).toBe('v1v1');
});

test('a fetch handler that was asked to stop before it answered is stopped once it does', async () => {
  const { push, agent, host, registry } = await target(
    'export default () => host.more.promise.then(() => new Response(new ReadableStream()));',
  );
  await push(1);
  const answer = fetchHandler(agent, 'app')(new Request('http://localhost/'));
  await push(2);
  expect(await registry.abort()).toBe(1);
  host.more.resolve();
  await expect((await answer).text()).rejects.toMatchObject({ code: 'aborted' });
  await expect.poll(() => agent.status().pins).toBe(0);
});

test.each(['', 'async'])('httpHandler refuses what %s returns a Response', async (kind) => {
  const { push, agent } = await target(`export default ${kind} () => new Response('lost');`);
  await push(1);
  const errors = [];
  const onError = (error) => errors.push(error.message);
  const url = await listen(http.createServer(httpHandler(agent, 'app', { onError })));
  expect((await fetch(url)).status).toBe(500);
  expect(errors).toEqual([expect.stringContaining('fetchHandler')]);
  await expect.poll(() => agent.status().pins).toBe(0);
});

test('every adapter refuses a wrong option', async () => {
  const { agent } = await target('');
  for (const adapter of [httpHandler, fetchHandler, fastifyHandler, socketHandler, socketIoHandler]) {
    expect(() => adapter(agent, 'app', { labels: () => 'a' })).toThrow('Did you mean label?');
    expect(() => adapter(agent, 'app', { label: 'a' })).toThrow('must be a function');
  }
});

test('pipelined requests let go when their connection is lost', async () => {
  const { push, agent } = await target(nodeApp);
  await push(1);
  const { port } = new URL(await listen(http.createServer(httpHandler(agent, 'app'))));
  const socket = net.connect(port, '127.0.0.1');
  socket.write('GET /stream HTTP/1.1\r\nHost: a\r\n\r\n'.repeat(3));
  await expect.poll(() => agent.status().pins).toBe(3);
  socket.destroy();
  await expect.poll(() => agent.status().pins).toBe(0);
});

describe('sockets', () => {
  const echo = `export const message = (socket, data) => { if (String(data) === 'boom') throw new Error('boom'); socket.send(data + ':' + v); };`;

  async function connected(mode) {
    const parts = await target(echo);
    const errors = [];
    const server = http.createServer();
    const onError = (error) => errors.push(error.message);
    new WebSocketServer({ server }).on('connection', socketHandler(parts.agent, 'app', { mode, onError }));
    await parts.push(1);
    const client = new WebSocket(await listen(server));
    onTestFinished(() => client.terminate());
    await once(client, 'open');
    const say = async (text) => (client.send(text), String((await once(client, 'message'))[0]));
    return { ...parts, client, say, errors };
  }

  test('run the newest code for each message, and outlive an error', async () => {
    const { say, push, client, errors, agent } = await connected('newest');
    expect(await say('a')).toBe('a:1');
    await push(2);
    client.send('boom');
    expect(await say('b')).toBe('b:2');
    expect(errors).toEqual(['boom']);
    expect(agent.status().draining).toEqual([]);
  });

  test('keep their order through a hold', async () => {
    const { push, client, agent } = await connected('newest');
    const heard = [];
    client.on('message', (data) => heard.push(String(data)));
    const pin = agent.pin();
    const pushing = push(2, { barrier: true });
    await expect.poll(() => agent.status().held).toBe(true);
    for (const text of 'abc') client.send(text);
    await expect.poll(() => agent.status().queued).toBe(3);
    pin.release();
    await pushing;
    await expect.poll(() => heard).toEqual(['a:2', 'b:2', 'c:2']);
  });

  test('stay on their generation when pinned, until an operator ends them', async () => {
    const { say, push, client, registry, agent } = await connected('pinned');
    await push(2);
    expect(await say('a')).toBe('a:1');
    const [{ id, label }] = targetOf(registry, 'a').draining[0].pins;
    expect(label).toBe('app connection');
    const closed = once(client, 'close');
    await registry.abort({ target: 'a', pin: id });
    expect((await closed)[0]).toBe(1012);
    await expect.poll(() => agent.status().draining).toEqual([]);
  });

  test('may be plain TCP', async () => {
    const { push, agent } = await target(
      "export const message = (socket, data) => socket.end(data + ':' + v);",
    );
    await push(1);
    const { port } = new URL(await listen(net.createServer(socketHandler(agent, 'app'))));
    const client = net.connect(port, '127.0.0.1');
    client.write('a');
    expect(String((await once(client, 'data'))[0])).toBe('a:1');
  });
});
