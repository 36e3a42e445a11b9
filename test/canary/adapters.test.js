// Each way into swapped code, on trial on a real agent.
import { once } from 'node:events';
import http from 'node:http';
import { getRequestListener } from '@hono/node-server';
import express from 'express';
import express4 from 'express-4';
import fastify from 'fastify';
import { Hono } from 'hono';
import Koa from 'koa';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { fastifyHandler, fetchHandler, httpHandler, socketHandler } from '../../src/agent/index.ts';
import { fetchListeners } from '../../src/cli/shared/fetch-listener.ts';
import { bundleOf, fleet } from '../support/fleet.js';
import { manual } from './fleet.js';

const wait = { timeout: 30_000, interval: 5 };

/** Generation 1 of `source` is active. Its `work(path)` gives the generation, and in 2 throws for `/bad`, on line 2. */
async function running(source) {
  vi.spyOn(console, 'error').mockImplementation(() => {});
  onTestFinished(() => vi.restoreAllMocks());
  const { registry, join } = await fleet({ leaseMs: 60_000 });
  const agent = await join('web', { originals: { host: { express, express4, fastify, Hono, Koa } } });
  const code = (v) =>
    bundleOf({
      'app.js': `import { express, express4, fastify, Hono, Koa } from 'host';
        export function work(path) { if (${v} === 2 && path === '/bad') throw new Error('no price'); return '${v}'; }
        ${source}`,
    });
  await registry.push(await code(1));
  const trial = () => registry.status().candidate?.canary;
  /** Calls `ask` until the candidate has answered one. */
  const begin = async (ask) => {
    const canary = { ...manual, steps: [50] };
    const outcome = registry.push(await code(2), { canary }).catch((error) => error);
    await expect.poll(ask, wait).toBe('2');
    return async (harm) => {
      let ended;
      void outcome.then((result) => (ended = result));
      for (let calls = 0; !ended && calls < 300; calls++) await harm();
      await expect.poll(trial, wait).toBeUndefined();
      return outcome;
    };
  };
  return { agent, registry, trial, begin };
}

async function listening(listener) {
  const server = http.createServer(await listener);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;
  const get = (path = '/', headers = {}) =>
    fetch(url + path, { headers })
      .then((response) => response.text())
      .catch(() => 'cut');
  return { server, url, get };
}

const thrownOnLine2 = {
  code: 'canary-failed',
  location: { file: 'app.js', line: 2 },
  message: expect.stringContaining('app.js:2: no price'),
};

const key = ({ headers }) => headers.get?.('x-user') ?? headers['x-user'];
const direct = (agent) => httpHandler(agent, 'app', { key });
const mounted = (agent) => express().use(direct(agent));
const viaHono = (handler) => getRequestListener(handler, { overrideGlobalObjects: false });
const route = `(request, response) => response.end(work(request.url))`;
const hono = `export default new Hono().get('*', (c) => c.text(work(c.req.path)));`;

describe.each([
  ['a node:http handler', `export default ${route};`, direct],
  ['an Express 5 app', `export default express().use(async (q, r) => r.end(work(q.url)));`, direct],
  ['an Express 4 app', `export default express4().get('*', ${route});`, direct],
  [
    'an Express router with an error handler',
    `export default express.Router().use(${route}).use((error, q, r, next) => r.status(500).end());`,
    mounted,
  ],
  [
    'Express middleware that passes its error on',
    `export default (q, r, next) => { try { r.end(work(q.url)); } catch (error) { next(error); } };`,
    mounted,
  ],
  ['a Koa app', `export default new Koa().use((c) => { c.body = work(c.path); });`, direct],
  ['a Fastify app', `export default fastify().get('*', async (request) => work(request.url));`, direct],
  [
    'a Fastify handler',
    `export default async (request) => work(request.url);`,
    async (agent) =>
      (
        await fastify()
          .get('*', fastifyHandler(agent, 'app', { key }))
          .ready()
      ).routing,
  ],
  ['a Hono app', hono, (agent) => viaHono(fetchHandler(agent, 'app', { key }))],
  [
    'a Hono app under rootswap run',
    hono,
    (agent) => httpHandler(agent, 'app', { key, convert: fetchListeners('app', 'default') }),
  ],
  [
    'a fetch handler',
    `export default (request) => new Response(work(new URL(request.url).pathname));`,
    (agent, handler = fetchHandler(agent, 'app', { key })) => viaHono((request) => handler(request)),
  ],
])('%s', (_, source, serve) => {
  test('keeps keys on their sides, obeys the secret, and is failed by file and line', async () => {
    const { agent, registry, begin } = await running(source);
    const { get } = await listening(serve(agent));
    const until = await begin(get);
    const users = () =>
      Promise.all(Array.from({ length: 30 }, (_, n) => get('/', { 'x-user': `user ${n}` })));
    const sides = await users();
    expect(new Set(sides)).toEqual(new Set(['1', '2']));
    expect(await users()).toEqual(sides);

    const onActive = { 'x-user': `user ${sides.indexOf('1')}` };
    expect(await get('/', { ...onActive, 'rootswap-canary': await registry.canary.secret() })).toBe('2');
    expect(await get('/', { ...onActive, 'rootswap-canary': 'guess' })).toBe('1');

    expect(await until(() => get('/bad'))).toMatchObject(thrownOnLine2);
    await expect.poll(async () => new Set(await users()), wait).toEqual(new Set(['1']));
  });
});

describe('a response that does not throw', () => {
  const failing = (how) =>
    `export default (q, r) => { try { r.end(work(q.url)); } catch (error) { ${how}; } };`;

  test.each([
    ['answers 503', failing('r.writeHead(503).end()'), 'GET /bad was answered with HTTP 503'],
    ['has its socket destroyed', failing('q.socket.destroy()'), 'GET /bad was cut off by the app'],
    ['is destroyed with an error', failing('r.destroy(error)'), 'app.js:2: no price'],
    [
      'fails in Express after its head was sent',
      `export default express().use((q, r) => { r.flushHeaders(); r.end(work(q.url)); });`,
      'app.js:2: no price',
    ],
  ])('is a failure if it %s', async (_, source, message) => {
    const { agent, begin } = await running(source);
    const { get } = await listening(direct(agent));
    const until = await begin(get);
    expect((await until(() => get('/bad'))).message).toContain(message);
  });

  test('is a failure if a fetch handler forgets to return it', async () => {
    const { agent, begin } = await running(
      `export default (request) => { if (work() === '1' || request.method === 'GET') return new Response(work()); };`,
    );
    const handler = fetchHandler(agent, 'app');
    const ask = async (method) => (await handler(new Request('http://shop.test/', { method })))?.text();
    const until = await begin(ask);
    expect((await until(() => ask('POST'))).message).toContain('POST / gave no Response');
  });

  test('is no failure if its client leaves', async () => {
    const { agent, begin, trial } = await running(
      `export default (q, r) => (q.url === '/' ? r.end(work()) : r.flushHeaders());`,
    );
    const { get, url } = await listening(direct(agent));
    await begin(get);
    const calls = () => trial().active.calls + trial().candidate.calls;
    await expect.poll(() => trial().candidate.calls, wait).toBe(1);
    const before = calls();
    for (const leave of Array(10).fill(['destroy', 'resetAndDestroy']).flat()) {
      const [response] = await once(http.get(`${url}/stream`), 'response');
      response.on('error', () => {}).socket[leave]();
    }
    await expect.poll(calls, wait).toBe(before + 20);
    expect([trial().active.errors, trial().candidate.errors]).toEqual([0, 0]);
  });
});

test("a trial leaves Express's prototypes as they were", async () => {
  const layer = Object.getPrototypeOf(express.Router().use(() => {}).stack[0]);
  const before = { ...layer };
  const { agent, registry, begin } = await running(`export default express().use(${route});`);
  await begin((await listening(direct(agent))).get);
  expect({ ...layer }).not.toEqual(before);
  await registry.canary.promote();
  expect({ ...layer }).toEqual(before);
});

test.each(['newest', 'pinned'])('sockets in the mode %s keep their sides, and fail a trial', async (mode) => {
  const { agent, registry, begin } = await running(
    `export function message(socket, data) { let v = 'failed'; try { v = work(String(data)); } finally { socket.send(v); } }`,
  );
  const { server, url } = await listening();
  new WebSocketServer({ server }).on('connection', socketHandler(agent, 'app', { mode }));
  const enter = async (headers) => {
    const socket = new WebSocket(url, { headers });
    onTestFinished(() => socket.terminate());
    await once(socket, 'open');
    return async (text = '/') => (socket.send(text), String((await once(socket, 'message'))[0]));
  };
  const until = await begin(async () => (await enter())());
  const sockets = await Promise.all(Array.from({ length: 30 }, () => enter()));
  const ask = () => Promise.all(sockets.map((say) => say()));
  const sides = await ask();
  expect(new Set(sides)).toEqual(new Set(['1', '2']));
  expect(await ask()).toEqual(sides);
  const secret = { 'rootswap-canary': await registry.canary.secret() };
  for (let n = 0; n < 8; n++) expect(await (await enter(secret))()).toBe('2');
  expect(await until(async () => (await enter())('/bad'))).toMatchObject(thrownOnLine2);
});

test.each([
  ['agent.module()', (agent) => agent.module('app').work],
  [
    'agent.run with null options',
    (agent) => (path) => agent.run((root) => root.module('app').work(path), null),
  ],
])('calls of %s are shared, and fail a trial', async (_, bind) => {
  const { agent, begin } = await running('');
  const work = bind(agent);
  expect(await work()).toBe('1');
  const until = await begin(work);
  expect(await until(async () => (async () => work('/bad'))().catch(() => {}))).toMatchObject(thrownOnLine2);
  await expect.poll(() => agent.trying, wait).toBe(false);
  expect(await work('/bad')).toBe('1');
});
