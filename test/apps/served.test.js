import { once } from 'node:events';
import http from 'node:http';
import express5 from 'express';
import express4 from 'express-4';
import { describe, expect, onTestFinished, test } from 'vitest';
import { fastifyHandler, fetchHandler, httpHandler, socketHandler } from '../../src/agent/index.ts';
import { deferred } from '../../src/model/clock.ts';
import { bundleOf, failureOf, fleet } from '../support/fleet.js';
import { folder } from '../support/folder.js';
import { cli, launch } from '../support/launch.js';

const base = import.meta.dirname;

async function listen(listener) {
  const server = http.createServer(listener);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => (server.closeAllConnections(), server.close(), undefined));
  return `http://127.0.0.1:${server.address().port}`;
}
const textAt = async (url, init) => (await fetch(url, init)).text();

async function world() {
  const parts = await fleet();
  const host = { closed: [], more: deferred() };
  const warnings = [];
  const join = async (options) => {
    const agent = await parts.join('a', {
      base,
      originals: { host: { host } },
      closeTimeoutMs: 5000,
      ...options,
    });
    agent.on('warning', ({ message }) => warnings.push(message));
    return agent;
  };
  const push = async (files, options) =>
    parts.registry.push(await bundleOf(typeof files === 'string' ? { 'app.js': files } : files), options);
  return { ...parts, join, push, host, warnings };
}

const both = 'export default function f(a, b) {} export const message = f;';
const as = (value) => `const it = ${value}; export { it as default, it as message };`;
const expressApp = `import express from 'express'; ${as('express()')}`;

describe.each(
  [
    [httpHandler, as('{ fetch() {} }'), 'for fetchHandler'],
    [fetchHandler, expressApp, 'an Express app'],
    [fastifyHandler, expressApp, 'an Express app'],
    [socketHandler, as('"text"'), 'a string'],
  ].map((row) => [row[0].name, ...row]),
)('%s', (name, adapter, foreign, described) => {
  test.each(['before', 'after'])(
    'made %s the first generation refuses what loses or spoils its export',
    async (when) => {
      const { join, push, warnings } = await world();
      const agent = await join();
      if (when === 'before') adapter(agent, 'app');
      expect((await push(both)).warnings).toEqual([]);
      if (when === 'after') adapter(agent, 'app');
      for (const [files, code, words] of [
        [{ 'other.js': both }, 'unknown-module', 'no module "app"'],
        ['export const other = 1;', 'unknown-export', 'app has no export'],
        [as('42'), 'unknown-export', 'It is a number'],
        [as('class {}'), 'unknown-export', 'It is a class'],
        [as('Promise.resolve(() => {})'), 'unknown-export', 'await it'],
        [foreign, 'unknown-export', described],
      ]) {
        const failure = await failureOf(push(files));
        expect(failure).toMatchObject({ code, phase: 'prepare', target: 'a', module: 'app' });
        expect(failure.message).toContain(name);
        expect(failure.message).toContain(words);
      }
      expect([agent.generation, warnings]).toEqual([1, []]);
    },
  );

  test('warns once of an export that has never been there, and refuses a rollback to that', async () => {
    const { join, push, registry, warnings } = await world();
    const agent = await join();
    adapter(agent, 'app');
    adapter(agent, 'app');
    const pushed = await push('export const other = 1;');
    expect(pushed.warnings).toMatchObject([{ code: 'unknown-export', target: 'a' }]);
    expect(warnings).toEqual([expect.stringContaining('app has no export')]);
    await push(both);
    expect(await failureOf(registry.rollback())).toMatchObject({ code: 'unknown-export' });
  });
});

test('a socket module need not have every handler, but may lose none', async () => {
  const { join, push } = await world();
  socketHandler(await join(), 'app');
  const handlers = (names) => names.map((name) => `export function ${name}() {}`).join('\n');
  expect((await push(handlers(['message']))).warnings).toEqual([]);
  const all = ['open', 'message', 'close', 'error'];
  await push(handlers(all));
  for (const lost of all) {
    const { message } = await failureOf(push(handlers(all.filter((name) => name !== lost))));
    expect(message).toContain(`no export ${lost}`);
  }
});

test('adapters past the limit of checked exports are warned of, once', async () => {
  const { join, warnings } = await world();
  const agent = await join();
  for (let count = 0; count < 1003; count++) httpHandler(agent, `app${count}`);
  await expect.poll(() => warnings).toEqual([expect.stringMatching(/more than 1000 exports.* app1000,/)]);
});

test('a missing export is heard after a catch-up and after a start from the cache', async () => {
  const { join, push, orchestrator, warnings } = await world();
  const cacheDir = folder();
  await push('export const other = 1;', { minTargets: 0 });
  const heard = () => warnings.filter((message) => message.includes('app has no export default')).length;
  const first = await join({ cacheDir });
  httpHandler(first, 'app');
  await first.ready;
  await expect.poll(heard).toBe(1);
  await first.close();
  await orchestrator.close();
  httpHandler(await join({ cacheDir }), 'app');
  await expect.poll(heard).toBe(2);
});

describe('a Fastify app', () => {
  const app = (v, more = '') => `import Fastify from 'fastify'; import { host } from 'host';
    const app = Fastify().get('/', () => 'v${v}').addHook('onClose', async () => void host.closed.push(${v}));
    app.get('/slow', () => host.more.promise.then(() => 'slow${v}'));
    ${more}
    export default app;`;
  const broken = "app.register(async () => { throw new Error('no database'); });";

  async function serving() {
    const parts = await world();
    const agent = await parts.join();
    return { ...parts, agent, url: await listen(httpHandler(agent, 'app')) };
  }

  test('whose ready() fails is refused at its line and closed, even as the first generation', async () => {
    const { push, url, host, warnings } = await serving();
    expect(await failureOf(push(app(0, broken)))).toMatchObject({ code: 'evaluation-failed' });
    await push(app(1));
    expect(await failureOf(push(app(2, broken)))).toMatchObject({
      phase: 'prepare',
      location: { file: 'app.js', line: 4 },
      message: expect.stringContaining('no database'),
    });
    expect(await textAt(url)).toBe('v1');
    await expect.poll(() => host.closed).toEqual([0, 2]);
    expect(warnings.filter((message) => message.includes('close'))).toEqual([]);
  });

  test('is closed once it has drained, when it is discarded, and with the agent', async () => {
    const { push, url, host, agent, registry } = await serving();
    await push(app(1));
    const slow = textAt(`${url}/slow`);
    await expect.poll(() => agent.status().pins).toBe(1);
    await push(app(2));
    await registry.discard(await registry.prepare(await bundleOf({ 'app.js': app(3) })));
    await expect.poll(() => host.closed).toEqual([3]);
    host.more.resolve();
    expect(await slow).toBe('slow1');
    await expect.poll(() => host.closed).toEqual([3, 1]);
    await agent.close();
    expect(host.closed).toEqual([3, 1, 2]);
  });

  test('is closed when a probe that has started it refuses the push', async () => {
    const { push, url, host } = await serving();
    await push(app(1));
    const probed =
      "import { probe } from 'rootswap/hot'; probe(async () => (await app.inject('/')).body === 'v1');";
    expect(await failureOf(push(app(2, probed)))).toMatchObject({ code: 'probe-failed' });
    await expect.poll(() => host.closed).toEqual([2]);
    expect(await textAt(url)).toBe('v1');
  });

  test('stays open while its module is unchanged, served or not', async () => {
    const { push, url, host, registry } = await serving();
    const files = { 'one.js': app(1), 'two.js': app(2), 'app.js': "export { default } from './one.js';" };
    await push(files);
    await push({ ...files, 'other.js': '' });
    await failureOf(push({ ...files, 'other.js': 'throw 1;' }));
    await push({ ...files, 'app.js': "export { default } from './two.js';" });
    expect(await textAt(url)).toBe('v2');
    await registry.rollback();
    expect([await textAt(url), host.closed]).toEqual(['v1', []]);
    await push(app(3));
    await expect.poll(() => host.closed.toSorted()).toEqual([1, 2]);
  });

  test('that a migration makes anew is the one that is started and served', async () => {
    const { push, url, host } = await serving();
    const stateful = (v, options) =>
      app(v, `import { state } from 'rootswap/hot'; state('s', () => ({}), ${options});`);
    await push(stateful(1, '{ version: 1 }'));
    await push(stateful(2, '{ version: 2, migrations: { 2: { up: (old) => ({ ...old }) } } }'));
    expect(await textAt(url)).toBe('v2');
    await expect.poll(() => host.closed.toSorted()).toEqual([1, 2]);
    await push('export default (request, response) => response.end();');
    await expect.poll(() => host.closed.toSorted()).toEqual([1, 2, 2]);
  });

  test('that was active before its adapter is heard when it fails, and closed when replaced', async () => {
    const { join, push, host, warnings } = await world();
    const agent = await join();
    await push(app(1, broken));
    httpHandler(agent, 'app');
    await expect.poll(() => warnings).toEqual([expect.stringContaining('no database')]);
    await push(app(2));
    await expect.poll(() => host.closed).toEqual([1]);
  });
});

const koa = "new Koa().use((context) => { context.body = 'ok'; })";
const compiled = 'Object.defineProperty(exports, "__esModule", { value: true }); exports.default =';
const nest = `import { Controller, Get, Module } from '@nestjs/common';
  import { NestFactory } from '@nestjs/core';
  class Home { get() { return 'ok'; } }
  Get()(Home.prototype, 'get', Object.getOwnPropertyDescriptor(Home.prototype, 'get'));
  Controller()(Home);
  class App {}
  Module({ controllers: [Home] })(App);
  const app = await (await NestFactory.create(App, { logger: false })).init();`;

test.each([
  ['a Koa app', { 'app.js': `import Koa from 'koa'; export default ${koa};` }],
  ['module.exports', { 'app.cjs': `const Koa = require('koa'); module.exports = ${koa};` }],
  ['a compiled default', { 'app.cjs': `${compiled} require('express')().get('/', (q, r) => r.send('ok'));` }],
  ['a compiled Fastify app', { 'app.cjs': `${compiled} require('fastify')().get('/', () => 'ok');` }],
  ["NestJS's instance", { 'app.js': `${nest} export default app.getHttpAdapter().getInstance();` }],
])('httpHandler serves %s', async (_, files) => {
  const { join, push } = await world();
  const url = await listen(httpHandler(await join(), 'app'));
  expect((await push(files)).warnings).toEqual([]);
  expect(await textAt(url)).toBe('ok');
  expect(await failureOf(push({ 'app.cjs': `${compiled} undefined;` }))).toMatchObject({
    code: 'unknown-export',
  });
});

test('a NestJS app in place of its instance is refused with the way out', async () => {
  const { join, push } = await world();
  httpHandler(await join(), 'app');
  await push(both);
  const failure = await failureOf(push(`${nest} export default app;`));
  expect(failure.message).toContain('getHttpAdapter().getInstance()');
});

test('fetchHandler serves a compiled default', async () => {
  const { join, push } = await world();
  const handler = fetchHandler(await join(), 'app');
  await push({ 'app.cjs': `${compiled} new (require('hono').Hono)().get('/', (c) => c.text('ok'));` });
  expect(await (await handler(new Request('http://localhost/'))).text()).toBe('ok');
});

test.each([
  ['express-4', express4],
  ['express', express5],
])('an app of %s answers behind httpHandler as under app.use', async (name, express) => {
  const describeRequest = (req, res) =>
    res.json([
      req.ip,
      req.protocol,
      req.app.get('who'),
      req.app.mountpath,
      req.app.path(),
      req.baseUrl,
      res.mark,
    ]);
  const subApp = (express, answer) => {
    const app = express().set('who', 'sub').get('/in', answer);
    app.response.mark = 'sub';
    return app.get('/boom', (req, res, next) => next(new Error('boom')));
  };
  const answers = async (middleware) => {
    const app = express().set('trust proxy', true).set('json spaces', 1).set('who', 'host');
    // Express tells an error handler by its four parameters.
    app.use('/:shop', middleware).use(describeRequest, (error, req, res, _next) => describeRequest(req, res));
    const url = await listen(app);
    const headers = { 'x-forwarded-for': '203.0.113.7', 'x-forwarded-proto': 'https' };
    return Promise.all(['in', 'later', 'boom'].map((path) => textAt(`${url}/tea/${path}`, { headers })));
  };
  const { join, push } = await world();
  const agent = await join();
  await push(`import express from '${name}'; export default (${subApp})(express, ${describeRequest});`);
  const direct = await answers(subApp(express, describeRequest));
  expect(direct.map((text) => JSON.parse(text).slice(0, 3).join())).toEqual(
    ['sub', 'host', 'host'].map((who) => `203.0.113.7,https,${who}`),
  );
  expect(await answers(httpHandler(agent, 'app'))).toEqual(direct);
});

test('`rootswap run` hands over a real Request, serves Koa, and refuses a lost export', async () => {
  const { push, url, token } = await world();
  await push({ 'other.js': '' }, { minTargets: 0 });
  const env = { ROOTSWAP_URL: url, ROOTSWAP_TOKEN: token, ROOTSWAP_REGISTRY: 'shop' };
  const target = launch([cli, 'run', 'app', '--port', '0', '--base', base], { cwd: folder(), env });
  const address = await target.address();
  await target.printed(/rootswap run serves app/);
  await push(`export default async (request) => {
    const copy = new Request(request, { headers: { tea: request.headers.get('tea') + '!' } });
    return new Response([copy.method, copy.headers.get('tea'), await copy.text()].join());
  };`);
  const init = { headers: { tea: 'green' } };
  expect(await textAt(address, init)).toBe('GET,green!,');
  const body = 'é'.repeat(200_000);
  expect(await textAt(address, { ...init, method: 'POST', body })).toBe(`POST,green!,${body}`);
  for (const source of ['export const other = 1;', as('class {}'), as('{}')]) {
    expect((await failureOf(push(source))).message).toContain('rootswap run');
  }
  await push(`import Koa from 'koa'; export default ${koa};`);
  expect(await textAt(address)).toBe('ok');
});
