// The engine's side of a canary. These tests stand in for the agent, so no judge ends a trial.
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import net from 'node:net';
import { processEngine } from 'rootswap/process';
import { io } from 'socket.io-client';
import { describe, expect, onTestFinished, test } from 'vitest';
import { WebSocket } from 'ws';
import { hashKey, sideOf } from '../../../src/model/trial-side.js';
import { folder } from '../../support/folder.js';
import { project } from '../../support/launch.js';
import { bundleOf, collected, eventually, freePort, isAlive } from './support.js';

const plain = (version, first = '') => `
  const fs = require('node:fs');
  const server = require('node:http').createServer(async (request, response) => {
    ${first}
    const body = Buffer.concat(await request.toArray());
    if (request.url === '/pid') return response.end(String(process.pid));
    if (request.url === '/address') return response.end('${version} ' + request.socket.remotePort);
    if (request.url === '/native') return response.end(String(request.socket.parser._consumed));
    while (request.url === '/slow' && !fs.existsSync(process.env.RELEASE)) await new Promise((go) => setTimeout(go, 10));
    response.end('${version}' + body);
  }).listen(process.env.PORT, '127.0.0.1');`;

/** An engine with `active` serving and `candidate` prepared. `seen` has what it tells the agent. */
async function pair(active, candidate, options = {}) {
  const base = folder();
  fs.symlinkSync(`${project}/node_modules`, `${base}/node_modules`);
  const port = await freePort();
  const env = { PORT: String(port), RELEASE: `${base}/release`, NODE_ENV: 'production' };
  const engine = processEngine({ base, env, output: collected(), shutdownTimeoutMs: 100, ...options });
  onTestFinished(() => engine.close());
  const seen = { operations: [], stalls: [], deaths: [], warnings: [] };
  await engine.open({ warn: ({ message }) => seen.warnings.push(message), setTrouble() {} });
  const prepare = async (code, generation) => {
    const { manifest, artifacts } = await bundleOf(code);
    const { signal } = new AbortController();
    const artifact = (digest) => artifacts.get(digest);
    return engine.prepare({
      generation,
      digest: `d${generation}`,
      manifest,
      artifact,
      timeoutMs: 60_000,
      signal,
    });
  };
  const old = await prepare(active, 1);
  await engine.swap(old);
  const root = await prepare(candidate, 2);
  const agent = new http.Agent({ keepAlive: true, maxSockets: 2 });
  onTestFinished(() => agent.destroy());
  const sockets = new Set();
  const get = (path = '/', { body, ...more } = {}) =>
    new Promise((resolve, reject) => {
      http
        .request(
          { host: '127.0.0.1', port, path, agent, method: body ? 'POST' : 'GET', ...more },
          (response) => resolve(response.toArray().then((parts) => parts.join(''))),
        )
        .on('socket', (socket) => sockets.add(socket))
        .on('error', reject)
        .end(body);
    });
  const settled = () => Promise.all([old.refresh(), root.refresh()]);
  return {
    ...{ port, get, seen, sockets, old, root },
    many: (count, ...request) => Promise.all(Array.from({ length: count }, () => get(...request))),
    release: () => fs.writeFileSync(env.RELEASE, ''),
    errors: () => seen.operations.flatMap(({ side, error }) => (error ? [{ side, ...error }] : [])),
    share(share, slowMs = null) {
      engine.trial(root, {
        ...{ share, slowMs, salt: 'salt', secret: 'sesame' },
        begin(operation) {
          seen.operations.push(operation);
          return { end: (outcome) => Object.assign(operation, outcome) };
        },
        stalled: (side, ms) => seen.stalls.push({ side, ms }),
        died: (error) => seen.deaths.push(error),
      });
      return settled();
    },
    async discard() {
      engine.trial(root, undefined);
      await root.outside.drained();
      await engine.dispose(root, 'discarded');
    },
    async commit() {
      engine.trial(root, undefined);
      await engine.swap(root, old);
      await old.outside.drained();
      await engine.dispose(old, 'retired');
    },
  };
}

const count = (list, value) => list.filter((one) => one === value).length;

describe('the share', () => {
  test.each([1, 2])('is of requests on two kept-alive connections, with %i instances', async (instances) => {
    const app = await pair(plain('old'), plain('new'), { instances });
    await app.many(4);
    await app.share(25);
    const answers = await app.many(800);
    // Six standard deviations.
    expect(Math.abs(count(answers, 'new') - 200)).toBeLessThan(74);
    expect(count(answers, 'new') + count(answers, 'old')).toBe(800);
    expect(app.sockets.size).toBe(2);
    const sides = () => app.seen.operations.map(({ side }) => side);
    await eventually(() => count(sides(), 'active')).toBe(count(answers, 'old'));
    await eventually(() => count(sides(), 'candidate')).toBe(count(answers, 'new'));
  });

  test("gives the candidate the client's own socket, a large body, and a head that comes in pieces", async () => {
    const app = await pair(plain('old'), plain('new'));
    await app.share(100);
    const body = '0123456789'.repeat(100_000);
    expect((await app.get('/', { body })) === `new${body}`).toBe(true);
    const socket = net.connect({ port: app.port, host: '127.0.0.1', noDelay: true });
    await once(socket, 'connect');
    const { localPort } = socket;
    socket.write('GET /address HTTP/1.1\r\nHo');
    await eventually(() => app.old.running).toBe(1);
    socket.write('st: a\r\n\r\nGET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n');
    expect((await socket.toArray()).join('')).toMatch(new RegExp(`\r\nnew ${localPort}HTTP.*\r\nnew$`, 's'));
  });

  test('leaves a malformed request to Node', async () => {
    const app = await pair(plain('old'), plain('new'));
    await app.share(100);
    for (const text of ['\x16\x03\x01', 'GET / NONSENSE\r\n\r\n']) {
      const socket = net.connect(app.port, '127.0.0.1');
      socket.write(text);
      expect((await socket.toArray()).join('')).toMatch(/^HTTP\/1.1 400/);
    }
    expect(app.errors()).toEqual([]);
  });

  test('is 0 but for the secret, whose requests are not judged', async () => {
    const app = await pair(plain('old'), plain('new'));
    await app.share(0);
    const withSecret = (secret) => app.get('/', { headers: { 'Rootswap-Canary': secret } });
    expect([await withSecret('sesame'), await withSecret('sesamy'), await app.get()]).toEqual([
      'new',
      'old',
      'old',
    ]);
    await eventually(() => app.seen.operations.map(({ side }) => side)).toEqual(['active', 'active']);
    await app.discard();
    expect(await withSecret('sesame')).toBe('old');
  });

  test('warns when there is no plain HTTP to share', async () => {
    const tcp = "require('node:net').createServer().listen(process.env.PORT, '127.0.0.1');";
    const app = await pair(tcp, tcp);
    await app.share(5);
    await app.share(25);
    expect(app.seen.warnings).toEqual([expect.stringContaining('only HTTP/1 without TLS')]);
  });
});

describe('keys', () => {
  const expected = (key, share) => (sideOf(hashKey(key, 'salt'), share) === 'candidate' ? 'new' : 'old');

  test.each([
    ['cookie:sid', (key) => ({ headers: { cookie: `xsid=1; sid=${key}; b=2` } })],
    ['header:X-User', (key) => ({ headers: { 'x-user': key } })],
    ['header:X-Forwarded-For', (key) => ({ headers: { 'x-forwarded-for': `${key}, ${Math.random()}` } })],
    // Only Linux has all of 127/8 on its loopback interface.
    ['address', (key) => ({ localAddress: key }), process.platform === 'linux' ? 30 : 1],
  ])('%s keeps each key on the side of its hash', async (canaryKey, request, length = 30) => {
    const app = await pair(plain('old'), plain('new'), { canaryKey });
    const keys = Array.from({ length }, (_, index) => `127.0.0.${index + 1}`);
    for (const share of [25, 60]) {
      await app.share(share);
      for (const key of keys)
        expect(await app.many(3, '/', request(key))).toEqual(Array(3).fill(expected(key, share)));
    }
    await eventually(() => new Set(app.seen.operations.map(({ key }) => key))).toEqual(new Set(keys));
  });

  test('a key that fails goes back to the active code', async () => {
    const failing = "if (request.url.startsWith('/bad')) return response.writeHead(503).end('sorry');";
    const app = await pair(plain('old'), plain('new', failing), { canaryKey: 'header:user' });
    await app.share(100);
    expect(await app.get('/bad?token=1', { headers: { user: 'ann' } })).toBe('sorry');
    await eventually(app.errors).toEqual([{ side: 'candidate', message: 'GET /bad answered 503' }]);
    expect(await app.get('/', { headers: { user: 'ann' } })).toBe('old');
    expect(await app.get('/', { headers: { user: 'bob' } })).toBe('new');
  });

  test.each(['ip', 'cookie:', 'header:a b', 5])('%j is refused', (canaryKey) => {
    expect(() => processEngine({ canaryKey })).toThrow(
      /canaryKey must be address, cookie:NAME or header:NAME/,
    );
  });
});

describe('what is reported', () => {
  const express = (name) => `const app = require('${name}')();
    app.get('/', () => null.price);
    app.use((error, request, response, next) => response.status(500).end());
    app.listen(process.env.PORT, '127.0.0.1');`;

  test.each([
    ['Express 5', express('express')],
    ['Express 4', express('express-4')],
    [
      'Fastify',
      `const app = require('fastify')();
      app.get('/', async () => null.price);
      app.listen({ port: process.env.PORT, host: '127.0.0.1' });`,
    ],
    [
      'Koa',
      `const app = new (require('koa'))();
      app.use(() => null.price);
      app.listen(process.env.PORT, '127.0.0.1');`,
    ],
  ])('an error that %s catches, with its file and line', async (_, code) => {
    const app = await pair(plain('old'), code);
    await app.share(100);
    await app.get();
    await eventually(app.errors).toMatchObject([
      {
        side: 'candidate',
        message: "TypeError: Cannot read properties of null (reading 'price')",
        location: { file: 'app.js', line: 2 },
      },
    ]);
  });

  test('a connection that the app cuts, but not one that the client leaves', async () => {
    const app = await pair(
      plain('old'),
      plain('new', "if (request.url === '/cut') return request.socket.destroy();"),
    );
    await app.share(100);
    const leaving = new AbortController();
    const left = app.get('/slow', { signal: leaving.signal }).catch(() => {});
    await eventually(() => app.root.running).toBe(1);
    leaving.abort();
    await left;
    await eventually(() => app.root.running).toBe(0);
    await expect(app.get('/cut')).rejects.toThrow('socket hang up');
    await eventually(app.errors).toEqual([{ side: 'candidate', message: 'GET /cut was cut off by the app' }]);
  });

  test('a request that does not end, while it runs', async () => {
    const app = await pair(plain('old'), plain('new'));
    await app.share(100, 10);
    const slow = app.get('/slow');
    await eventually(() => app.seen.operations).toEqual([{ side: 'candidate' }]);
    app.release();
    await slow;
    await eventually(() => app.seen.operations.map(({ ms }) => ms > 10)).toEqual([true]);
  });

  test("slowness, once the candidate's first 20 requests have warmed it up", async () => {
    const app = await pair(plain('old'), plain('new', 'await new Promise((go) => setTimeout(go, 20));'));
    await app.share(100, 10);
    await app.many(25);
    await eventually(() => app.seen.operations.filter(({ ms }) => ms > 10).length).toBe(5);
  });

  test('a process that is blocked for good, which holds up no request that it has not begun', async () => {
    const app = await pair(plain('old'), plain('new', "while (request.url === '/block');"));
    await app.share(100);
    const blocked = app.get('/block').catch(({ code }) => code);
    await eventually(() => app.seen.stalls.some(({ side, ms }) => side === 'candidate' && ms >= 500)).toBe(
      true,
    );
    const waiting = Array.from({ length: 5 }, () => app.get('/', { agent: false }).catch(({ code }) => code));
    await eventually(() => app.seen.stalls.some(({ side, ms }) => side === 'candidate' && ms >= 1000)).toBe(
      true,
    );
    await app.discard();
    expect(await blocked).toBe('ECONNRESET');
    expect(await Promise.all(waiting)).toEqual(Array(5).fill('old'));
  });

  test('a process that dies, which loses only the request that it had', async () => {
    const app = await pair(
      plain('old'),
      plain('new', "if (request.url === '/crash') throw new Error('out of luck');"),
    );
    await app.share(100);
    expect(await app.many(2)).toEqual(['new', 'new']);
    await expect(app.get('/crash')).rejects.toThrow('socket hang up');
    await eventually(() => app.seen.deaths).toMatchObject([
      {
        message: expect.stringMatching(/exited.*Error: out of luck$/),
        location: { file: 'app.js', line: 4 },
      },
    ]);
    expect(await app.get()).toBe('old');
    expect(app.sockets.size).toBe(2);
  });

  test('an active process that was started again takes part', async () => {
    const app = await pair(plain('old'), plain('new'));
    await app.share(0);
    const pid = Number(await app.get('/pid', { agent: false }));
    process.kill(pid, 'SIGKILL');
    await eventually(() => isAlive(pid)).toBe(false);
    await app.share(100);
    expect(await app.get()).toBe('new');
    expect(app.seen.deaths).toEqual([]);
  });
});

describe('the end of a trial', () => {
  test.each([
    ['discard', 'old'],
    ['commit', 'new'],
  ])('at a %s no request fails, and the parser reads natively again', async (end, version) => {
    const app = await pair(plain('old'), plain('new'));
    await app.share(50);
    let ended = false;
    const answers = [];
    const clients = [{}, {}, { agent: false }].map(async (options) => {
      while (!ended) answers.push(await app.get('/', { body: '!', ...options }));
    });
    await eventually(() => answers.length).toBeGreaterThan(100);
    await app[end]();
    ended = true;
    await Promise.all(clients);
    expect(new Set(answers)).toEqual(new Set(['old!', 'new!']));
    expect(await app.many(20)).toEqual(Array(20).fill(version));
    expect(await app.many(2, '/native')).toEqual(['true', 'true']);
  });

  test('a discarded candidate finishes its requests before it is stopped', async () => {
    const app = await pair(plain('old'), plain('new'));
    await app.share(100);
    const pid = Number(await app.get('/pid'));
    const slow = app.get('/slow');
    await eventually(() => app.root.running).toBe(1);
    const discarded = app.discard();
    expect(await app.get()).toBe('old');
    app.release();
    expect(await slow).toBe('new');
    await discarded;
    expect(await isAlive(pid)).toBe(false);
  });
});

describe('sockets', () => {
  const withWs = (version) => `${plain(version)}
    new (require('ws').WebSocketServer)({ server }).on('connection', (ws) => ws.on('message', () => ws.send('${version}')));`;

  test('a WebSocket stays where it opened, and is closed with a discarded candidate', async () => {
    const app = await pair(withWs('old'), withWs('new'));
    const open = async () => {
      const socket = new WebSocket(`ws://127.0.0.1:${app.port}`);
      onTestFinished(() => socket.terminate());
      await once(socket, 'open');
      return socket;
    };
    const ask = async (socket) => (
      socket.send('?'),
      String(await once(socket, 'message').then(([data]) => data))
    );
    await app.share(0);
    const before = await open();
    await app.share(100);
    const during = await open();
    expect([await ask(before), await ask(during)]).toEqual(['old', 'new']);
    await eventually(() => app.seen.operations.map(({ side }) => side).sort()).toEqual([
      'active',
      'candidate',
    ]);
    await Promise.all([once(during, 'close'), app.discard()]);
    expect(await ask(before)).toBe('old');
  });

  const withIo = (version) => `${plain(version)}
    require('socket.io')(server).on('connection', (socket) => socket.on('version', (answer) => answer('${version}')));`;

  test.each([
    [['polling'], undefined],
    [['polling', 'websocket'], undefined],
    [['polling'], 'address'],
  ])(
    'socket.io sessions over %j with the key %s outlast every change of the share',
    async (transports, canaryKey) => {
      const app = await pair(withIo('old'), withIo('new'), { canaryKey });
      const open = () => {
        const socket = io(`http://127.0.0.1:${app.port}`, {
          transports,
          forceNew: true,
          reconnection: false,
        });
        onTestFinished(() => socket.close());
        return socket;
      };
      const ask = (socket) => socket.timeout(20_000).emitWithAck('version');
      const sockets = [open()];
      expect(await ask(sockets[0])).toBe('old');
      await app.share(100);
      sockets.push(open(), open(), open());
      for (const share of [100, 50, 0]) {
        await app.share(share);
        expect(await Promise.all(sockets.map(ask))).toEqual(['old', 'new', 'new', 'new']);
      }
      await eventually(() => sockets.map(({ io }) => io.engine.transport.name)).toEqual(
        Array(4).fill(transports.at(-1)),
      );
      expect(app.errors()).toEqual([]);
    },
  );
});
