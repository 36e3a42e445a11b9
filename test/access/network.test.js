import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import express from 'express';
import { describe, expect, onTestFinished, test } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { createOrchestrator } from '../../src/index.js';
import { folder } from '../support/folder.js';
import { certificates, skipTls } from './certificates.js';
import { closing, failureOf, logic, start, versionOn } from './support.js';

async function listening(server) {
  onTestFinished(() => (server.close(), server.closeAllConnections()));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `127.0.0.1:${server.address().port}`;
}

async function ask(url, { body, ...options } = {}) {
  const [response] = await once(
    http.request(url.replace(/^ws/, 'http'), { agent: false, ...options }).end(body),
    'response',
  );
  return { status: response.statusCode, headers: response.headers, text: await text(response) };
}

/** The status with which a browser's WebSocket would be answered. */
function upgrade(url, options) {
  const ws = new WebSocket(url, options).on('error', () => {});
  return new Promise((resolve) => {
    ws.on('open', () => resolve(101));
    ws.on('unexpected-response', (_, response) => resolve(response.statusCode));
  }).finally(() => ws.terminate());
}

/** The main job, through the given way in. */
async function expectToWork({ client, target }, options) {
  const agent = await target(options);
  await (await client(options)).registry('shop').push(logic('arrived'));
  expect(versionOn(agent)).toBe('arrived');
}

const refusal = (options) => failureOf(createOrchestrator({ store: 'memory', ...options }));

describe('listening', () => {
  test('is on loopback by default, and nowhere without a port', async () => {
    expect((await start()).url).toMatch(/^ws:\/\/127\.0\.0\.1:\d+$/);
    const quiet = closing(await createOrchestrator({ store: 'memory' }));
    expect([quiet.url, quiet.inspectorUrl]).toEqual([undefined, undefined]);
  });

  test.for(['0.0.0.0', '::', '0'])('on %s without TLS is refused', async (host) => {
    const failure = await refusal({ port: 0, host });
    expect(failure).toMatchObject({ code: 'invalid-option', message: expect.stringContaining('insecure') });
  });

  test('beyond loopback works with the flag', async () => {
    const world = await start({ host: '0.0.0.0', insecure: true });
    expect(world.url).toMatch('ws://127.0.0.1:');
    await expectToWork(world);
  });

  test('on a port in use fails clearly, and lets go of the store', async () => {
    const port = Number(new URL((await start()).url).port);
    const dataDir = folder();
    const failure = await failureOf(createOrchestrator({ dataDir, port }));
    expect(failure).toMatchObject({
      code: 'listen-failed',
      message: expect.stringContaining(`${port}: something else`),
    });
    await start({ dataDir });
  });

  test.for([
    [{ prot: 80 }, 'no option "prot"'],
    [{ port: '80' }, 'port must be'],
    [{ host: 'localhost' }, 'host needs a port'],
    [{ port: 0, insecure: 'false' }, 'true or false'],
    [{ port: 0, tls: { cert: 'cert.pem', key: 'key.pem' } }, 'not its path'],
    [{ port: 0, tls: { cert: '-----BEGIN X', key: '-----BEGIN X' } }, 'cannot be used'],
    [{ port: 0, path: '/a/../b' }, 'path must'],
    [{ port: 0, publicUrl: 'example.com' }, 'publicUrl must'],
    [{ port: 0, allowedHosts: ['*'] }, 'allowedHosts must'],
    [{ server: express() }, 'listen()'],
    [{ socket: `/${'x'.repeat(200)}` }, 'longer than'],
  ])('a bad option is refused (%#)', async ([options, words]) => {
    expect(await refusal(options)).toMatchObject({
      code: 'invalid-option',
      message: expect.stringContaining(words),
    });
  });
});

describe.skipIf(skipTls)('TLS', () => {
  test('works with an authority of its own, and says when it is not trusted', async () => {
    const { ca, cert, key } = certificates();
    const world = await start({ tls: { cert, key } });
    expect(world.url).toMatch(/^wss:/);
    expect(world.orchestrator.inspectorUrl).toMatch(/^https:/);
    await expectToWork(world, { tls: { ca } });
    expect((await failureOf(world.client())).message).toContain('tls.ca');
    expect((await failureOf(world.client({ tls: { ca, servername: 'other.test' } }))).message).toContain(
      'other.test',
    );
    expect((await failureOf(world.client({ url: world.url.replace('wss', 'ws') }))).code).toBe('unreachable');
  });

  test('can ask peers for a certificate too', async () => {
    const tls = certificates();
    const world = await start({ tls });
    expect((await failureOf(world.client({ tls: { ca: tls.ca } }))).code).toBe('unreachable');
    await expectToWork(world, { tls });
  });

  test('can be ended by a reverse proxy that strips a path and rewrites Host', async () => {
    const { ca, cert, key } = certificates();
    const proxy = https.createServer({ cert, key });
    const origin = `https://${await listening(proxy)}`;
    const world = await start({ publicUrl: `${origin}/deploy` });
    const { host, port } = new URL(world.url);
    proxy.on('upgrade', (request, socket) => {
      const headers = Object.entries({ ...request.headers, host }).map((pair) => `${pair.join(': ')}\r\n`);
      const upstream = net.connect(port, '127.0.0.1').on('error', () => socket.destroy());
      upstream.write(`GET ${request.url.replace(/^\/deploy\/?/, '/')} HTTP/1.1\r\n${headers.join('')}\r\n`);
      socket
        .on('error', () => upstream.destroy())
        .pipe(upstream)
        .pipe(socket);
    });
    await expectToWork(world, { url: `${origin}/deploy`, tls: { ca } });
    expect(world.orchestrator.inspectorUrl).toMatch(`${origin}/deploy/#ticket=`);
    expect(await upgrade(`${origin}/deploy/`, { ca, origin })).toBe(101);
    expect(await upgrade(`${origin}/deploy/`, { ca, origin: 'https://evil.test' })).toBe(403);
  });
});

describe("on the embedder's server", () => {
  test('it answers under its path, leaves the rest alone, and lets go at close', async () => {
    const server = http.createServer(
      express().use((request, response) => response.send(`app ${request.url}`)),
    );
    const world = await start({ server });
    const address = await listening(server);
    new WebSocketServer({ server, path: '/chat' });
    const url = `ws://${address}/rootswap`;
    expect(world.orchestrator.url).toBe(url);

    await expectToWork(world, { url });
    expect(await upgrade(`ws://${address}/chat`)).toBe(101);
    expect((await ask(`${url}ped`)).text).toBe('app /rootswapped');
    expect(await ask(url)).toMatchObject({ status: 308, headers: { location: './rootswap/' } });
    expect((await ask(`${url}/absent`)).text).toBe('Not found.\n');

    await world.orchestrator.close();
    expect((await ask(`${url}/absent`)).text).toBe('app /rootswap/absent');
    expect(server.listenerCount('upgrade')).toBe(1);
  });

  test('a request that merely offers an upgrade still reaches the application, with its body', async () => {
    const server = http.createServer(async (request, response) => response.end(`got ${await text(request)}`));
    const address = await listening(server);
    await start({ server });
    await expectToWork(await start({ server, path: '/second' }));
    const headers = { connection: 'upgrade', upgrade: 'h2c' };
    expect((await ask(`http://${address}/orders`, { method: 'POST', headers, body: 'tea' })).text).toBe(
      'got tea',
    );

    // The body comes after the headers were read, in chunks, and the connection is used again.
    const agent = new http.Agent({ keepAlive: true, maxSockets: 1 });
    for (const body of ['x'.repeat(300_000), 'milk']) {
      const options = { method: 'POST', agent, headers: { ...headers, expect: '100-continue' } };
      const request = http
        .request(`http://${address}/orders`, options)
        .on('continue', () => request.end(body));
      expect(await text((await once(request, 'response'))[0])).toBe(`got ${body}`);
    }
    agent.destroy();
  });

  test("the orchestrator's own routes answer a request that offers h2c, mounted or not", async () => {
    const server = http.createServer((_, response) => response.end());
    const address = await listening(server);
    await start({ server });
    const { orchestrator } = await start({});
    const headers = { connection: 'upgrade', upgrade: 'h2c' };
    for (const url of [`http://${address}/rootswap`, orchestrator.url.replace(/\/$/, '')]) {
      expect((await ask(`${url}/healthz`, { headers })).status).toBe(200);
    }
  });
});

describe.skipIf(process.platform === 'win32')('files', () => {
  const modeOf = (file) => fs.statSync(file).mode & 0o777;

  test("a Unix socket and the data directory are their owner's alone", async () => {
    const [socket, dataDir] = [path.join(folder(), 'a,b.sock'), path.join(folder(), 'data')];
    const world = await start({ socket, dataDir });
    await expectToWork(world);
    expect([modeOf(socket), modeOf(dataDir)]).toEqual([0o600, 0o700]);
    for (const name of fs.readdirSync(dataDir)) expect(modeOf(path.join(dataDir, name)), name).toBe(0o600);
    await world.orchestrator.close();
    expect(fs.existsSync(socket)).toBe(false);
  });

  test('a dead socket is replaced; a live one and a plain file are not', async () => {
    const dir = folder({ notes: 'keep' });
    const [live, dead, notes] = ['live', 'dead', 'notes'].map((name) => path.join(dir, name));
    const first = await start({ socket: live });
    expect((await refusal({ socket: live })).code).toBe('listen-failed');
    await first.client();
    expect((await refusal({ socket: notes })).message).toContain('not a socket');
    expect(fs.readFileSync(notes, 'utf8')).toBe('keep');

    fs.linkSync(live, dead);
    await first.orchestrator.close();
    await (await start({ socket: dead })).client();
  });
});

describe('browsers', () => {
  test('only a page of its own origin may connect', async () => {
    const { url } = await start({ allowedHosts: ['deploy.test'] });
    const { host, port } = new URL(url);
    const from = (origin, host) => upgrade(url, { origin, headers: host && { host } });
    expect(await from(`http://${host}`)).toBe(101);
    expect(await from(`http://localhost:${port}`, `localhost:${port}`)).toBe(101);
    expect(await from('https://deploy.test', 'deploy.test')).toBe(101);
    for (const origin of ['http://evil.test', 'http://127.0.0.1:1', 'null', 'file://'])
      expect(await from(origin), origin).toBe(403);
    expect(await from(`http://rebound.test:${port}`, `rebound.test:${port}`)).toBe(403);
    expect(await from(undefined, 'any-service-name')).toBe(101);
  });

  test('pages are refused to an unknown Host, and carry a strict policy', async () => {
    const { url } = await start();
    for (const host of ['rebound.test', 'localhost.evil.test', 'evil.test@localhost']) {
      expect((await ask(url, { headers: { host } })).status, host).toBe(403);
    }
    const { status, headers } = await ask(url);
    expect(status).not.toBe(403);
    expect(headers['content-security-policy']).toMatch(/default-src 'none'.*frame-ancestors 'none'/);
    expect(headers['content-security-policy']).not.toMatch(/unsafe-eval|script-src[^;]*unsafe|\*/);
    expect((await ask(url, { method: 'POST' })).status).toBe(405);
  });
});
