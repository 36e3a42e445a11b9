import { once } from 'node:events';
import http2 from 'node:http2';
import https from 'node:https';
import { describe, expect, onTestFinished, test } from 'vitest';
import { WebSocket } from 'ws';
import { certificates, skipTls } from '../access/certificates.js';
import { connect, get, handler, plainApp, requestFor, retire, supervisor } from './support.js';

const post = (path, extra = '') => `POST ${path} HTTP/1.1\r\nHost: app\r\nContent-Length: 4\r\n${extra}\r\n`;

async function served(source = plainApp, options) {
  const tools = supervisor();
  const old = await tools.serve(source, options);
  return { ...tools, old, port: old.port, next: () => tools.swap(old, source, options) };
}

test('idle and silent connections move, and keep the address of the client', async () => {
  const { old, port, next } = await served();
  const [silent, idle] = [await connect(port), await connect(port)];
  idle.socket.write(requestFor('/'));
  await idle.expect('1 0');
  await next();
  await retire(old);
  for (const client of [silent, idle]) client.socket.write(requestFor('/'));
  await idle.expect('1 0', '2 0');
  await silent.expect('2 0');
  expect(silent.text).toContain(`x-client: 127.0.0.1:${silent.socket.localPort}`);
});

test.each([
  ['half of a header', 'GET / HT', 'TP/1.1\r\nHost: app\r\n\r\n', ['1 0']],
  [
    'half of a pipelined request',
    `${requestFor('/')}GET / HT`,
    'TP/1.1\r\nHost: app\r\n\r\n',
    ['1 0', '1 0'],
  ],
  ['half of an upload', `${post('/')}ab`, 'cd', ['1 4']],
  ['an upload that was answered early', `${post('/early')}ab`, 'cd', ['1 0']],
  ['an upload that awaited 100 Continue', post('/', 'Expect: 100-continue\r\n'), 'abcd', ['1 4']],
])('a connection with %s moves only once that has ended on the old code', async (_, first, rest, bodies) => {
  const { old, port, next } = await served();
  const client = await connect(port);
  client.socket.write(first);
  await expect.poll(old.labels).toHaveLength(1);
  await next();
  expect(await old.labels()).toHaveLength(1);
  client.socket.write(rest);
  await retire(old);
  client.socket.write(requestFor('/'));
  await client.expect(...bodies, '2 0');
});

test('a connection stays until a slow reader has taken the whole response', async () => {
  const { old, port, next } = await served();
  const client = await connect(port);
  client.socket.pause().write(requestFor('/large'));
  await expect.poll(old.labels).toEqual(['GET /large']);
  await next();
  client.socket.resume();
  await retire(old);
  client.socket.write(requestFor('/'));
  await expect.poll(() => client.text.slice(-3)).toBe('2 0');
  expect(client.text.lastIndexOf('HTTP/1.1') - client.text.indexOf('\0')).toBe(32 << 20);
});

test('a moved connection ends at the keep-alive timeout, with no 408', async () => {
  const source = `${handler} require('http').createServer({ connectionsCheckingInterval: 20, headersTimeout: 100,
    requestTimeout: 100, keepAliveTimeout: 100 }, handler).listen(0);`;
  const { serve, swap } = supervisor();
  const old = await serve(source.replaceAll('100', '60000'));
  const client = await connect(old.port);
  client.socket.write(requestFor('/'));
  await client.expect('1 0');
  await swap(old, source);
  await client.closed;
  expect(client.text).not.toContain('408 Request');
});

test("the app's own server.close() ends, though it was handed idle connections", async () => {
  const source = `${handler} const server = require('http').createServer({ keepAliveTimeout: 0 }, handler).listen(0);
    process.on('SIGTERM', () => server.close(() => console.log('closed')));`;
  const { old, port, next } = await served(source);
  const client = await connect(port);
  client.socket.write(requestFor('/'));
  await client.expect('1 0');
  const app = await next();
  expect([await retire(old), old.output]).toEqual([[0, null], 'closed\n']);
  await app.link.report();
  app.child.kill('SIGTERM');
  expect([await app.exited, app.output]).toEqual([[0, null], 'closed\n']);
});

test('requests and WebSockets are pins that finish on the old code, or at abort', async () => {
  const source = `${handler} const server = require('http').createServer(handler).listen(0, () =>
    new (require('ws').WebSocketServer)({ server }).on('connection', (socket) =>
      socket.on('message', () => socket.send(process.env.VERSION))));`;
  const { old, port, next } = await served(source);
  const socket = new WebSocket(`ws://127.0.0.1:${port}/chat?token=secret`);
  await once(socket, 'open');
  const slow = get({ port, path: '/slow?token=secret' });
  await expect.poll(old.labels).toEqual(['WebSocket /chat', 'GET /slow']);
  await next();
  expect(await get({ port })).toBe('2 0');
  socket.send('');
  expect(String(await once(socket, 'message').then(([text]) => text))).toBe('1');
  const [pin] = (await old.link.report()).pins;
  expect(pin.ageMs).toBeGreaterThan(0);
  await Promise.all([old.link.abort(pin.id), once(socket, 'close')]);
  old.finishSlow();
  expect(await slow).toBe('1 0');
  await old.link.drained;
});

test('a plain TCP connection is a pin', async () => {
  const { old, port, next } = await served(
    `require('net').createServer((socket) => socket.on('data', () => socket.write(process.env.VERSION))).listen(0)`,
  );
  const before = await connect(port);
  await expect.poll(old.labels).toEqual([expect.stringMatching(/^connection from .*127\.0\.0\.1/)]);
  await next();
  const after = await connect(port);
  for (const { socket } of [before, after]) socket.write('?');
  await expect.poll(() => before.text + after.text).toBe('12');
  await old.link.abort();
  await Promise.all([before.closed, old.link.drained]);
});

test('calls and errors are counted, and the ready check, which goes to the candidate alone, is not', async () => {
  const { old, port, prepare } = await served();
  const candidate = await prepare(plainApp.replace("=== '/fail'", "=== '/health'"));
  expect([await old.link.check('/health'), await candidate.link.check('/health')]).toEqual([200, 500]);
  for (const path of ['/', '/fail', '/']) expect(await get({ port, path })).toBe('1 0');
  expect(await old.link.report()).toMatchObject({ calls: 3, errors: 1 });
  expect(await candidate.link.report()).toMatchObject({ calls: 0, errors: 0 });
});

test.each([
  ['it accepts again', ({ old }) => old.link.accept(), '1 0'],
  ['a swap', ({ next }) => next(), '2 0'],
])('a hold waits for running requests, and starts none until %s', async (_, end, body) => {
  const app = await served();
  const { old, port } = app;
  const kept = await connect(port);
  kept.socket.write(requestFor('/slow'));
  await expect.poll(old.labels).toEqual(['GET /slow']);
  let held = false;
  const holding = old.link.hold().then(() => (held = true));
  await old.link.report();
  expect(held).toBe(false);
  old.finishSlow();
  await holding;
  const fresh = await connect(port);
  for (const { socket } of [kept, fresh]) await new Promise((sent) => socket.write(requestFor('/'), sent));
  await old.link.check('/');
  expect(await old.link.report()).toMatchObject({ calls: 1 });
  await end(app);
  await kept.expect('1 0', body);
  await fresh.expect(body);
});

test('moved connections are shared among instances', async () => {
  const { old, port, serve, next } = await served();
  const clients = [await connect(port), await connect(port)];
  for (const { socket } of clients) socket.write(requestFor('/'));
  for (const client of clients) await client.expect('1 0');
  await serve(plainApp);
  await next();
  await retire(old);
  for (const { socket } of clients) socket.write(requestFor('/'));
  await expect.poll(() => clients.map((client) => client.bodies()[1]).sort()).toEqual(['2 0', '3 0']);
});

describe.skipIf(skipTls)('connections with TLS or HTTP/2 state', () => {
  const tls = '{ key: process.env.key, cert: process.env.cert, keepAliveTimeout: 0, allowHTTP1: true }';

  test.each(["require('https').createServer", "require('http2').createSecureServer"])(
    'HTTPS on %s ends gracefully, whether idle or busy',
    async (create) => {
      const env = certificates();
      const { old, port, next } = await served(`${handler} ${create}(${tls}, handler).listen(0)`, { env });
      expect(await old.link.check('/')).toBe(200);
      const agent = new https.Agent({ keepAlive: true, ca: env.ca });
      onTestFinished(() => agent.destroy());
      const slow = get({ port, agent, path: '/slow' }, { client: https });
      await expect.poll(old.labels).toEqual(['GET /slow']);
      expect(await get({ port, agent }, { client: https })).toBe('1 0');
      await connect(port);
      await next();
      old.finishSlow();
      expect(await slow).toBe('1 0');
      await old.link.drained;
      await expect.poll(() => Object.keys(agent.freeSockets)).toEqual([]);
      expect(await get({ port, agent }, { client: https })).toBe('2 0');
    },
  );

  test.each([
    ['https', `createSecureServer(${tls}, handler)`],
    ['http', 'createServer(handler)'],
  ])('HTTP/2 over %s gets GOAWAY, and its streams finish', async (scheme, create) => {
    const env = certificates();
    const { old, port, next } = await served(`${handler} require('http2').${create}.listen(0)`, { env });
    expect(await old.link.check('/')).toBe(200);
    const open = () => http2.connect(`${scheme}://127.0.0.1:${port}`, { ca: env.ca });
    const ask = async (session, path) => (await session.request({ ':path': path }).toArray()).join('');
    const [idle, busy] = [open(), open()];
    await ask(idle, '/fail');
    const slow = ask(busy, '/slow');
    await expect.poll(old.labels).toEqual(['HTTP/2 GET /slow']);
    await Promise.all([once(idle, 'goaway'), next()]);
    old.finishSlow();
    expect(await slow).toBe('1 0');
    await old.link.drained;
    expect(old.link.lastReport).toMatchObject({ calls: 2, errors: 1 });
    const fresh = open();
    expect(await ask(fresh, '/')).toBe('2 0');
    fresh.destroy();
  });
});
