import pg from 'pg';
import { describe, expect, onTestFinished, test } from 'vitest';
import { connect } from '../../src/agent/index.ts';
import { connectClient, createOrchestrator } from '../../src/index.ts';
import { silentLogger } from '../../src/model/logger.ts';
import { bundleOf, failureOf, fleet, versioned } from '../support/fleet.js';
import { folder } from '../support/folder.js';
import { cli, finish, launch } from '../support/launch.js';
import { skipPostgres, startPostgres } from '../support/postgres.js';

async function get(url, path) {
  const response = await fetch(url.replace(/^ws/, 'http') + path);
  return `${response.status} ${await response.text()}`.trim();
}

async function scrape(url) {
  const lines = (await get(url, '/metrics')).slice(4).split('\n');
  const samples = lines
    .filter((line) => !line.startsWith('#'))
    .map((line) => /^rootswap_(.*) (\S+)$/.exec(line));
  return Object.fromEntries(samples.map(([, series, value]) => [series, Number(value)]));
}

test('metrics count pushes, phases, targets, draining pins, and calls and errors by generation', async () => {
  const { registry, join, url } = await fleet({ heartbeatMs: 20 });
  const [one, two] = [await join('one'), await join('two')];
  await registry.push(await versioned(1));
  for (const agent of [one, two, two]) agent.module('app').version();
  await failureOf(one.run(() => Promise.reject(new Error('mine'))));
  await failureOf(registry.push(await bundleOf({ 'app.js': 'throw 1' })));
  const pin = one.pin();
  await registry.push(await versioned(3));
  two.module('app').version();
  await expect
    .poll(() => scrape(url))
    .toMatchObject({
      leader: 1,
      'generation{registry="shop"}': 3,
      'pushes_total{registry="shop",outcome="committed"}': 2,
      'pushes_total{registry="shop",outcome="refused"}': 1,
      'pushes_total{registry="shop",outcome="unknown"}': 0,
      'push_phase_seconds_count{registry="shop",phase="commit"}': 2,
      'push_phase_seconds_bucket{registry="shop",phase="commit",le="+Inf"}': 2,
      'targets{registry="shop",state="ready",link="connected",generation="3"}': 2,
      'draining_pins{registry="shop",generation="1"}': 1,
      'calls_total{registry="shop",generation="1"}': 5,
      'call_errors_total{registry="shop",generation="1"}': 1,
      'calls_total{registry="shop",generation="3"}': 1,
    });

  pin.release();
  await two.close();
  await expect.poll(() => scrape(url)).not.toHaveProperty(['draining_pins{registry="shop",generation="1"}']);
  expect(await scrape(url)).toMatchObject({ 'calls_total{registry="shop",generation="1"}': 5 });
});

test("a registry's name stays one label, and metrics can be turned off", async () => {
  const { orchestrator, url } = await fleet();
  orchestrator.registry('a"} 1\\').status();
  expect(await scrape(url)).toMatchObject({ 'generation{registry="a\\"} 1\\\\"}': 0 });
  expect(await get((await fleet({ metrics: false })).url, '/metrics')).toMatch(/^404/);
});

test('serve takes its options from variables, and checks them at start', async () => {
  const cwd = folder();
  for (const [name, value, said] of [
    ['ROOTSWAP_LEASE_MS', 'soon', /ROOTSWAP_LEASE_MS/],
    ['ROOTSWAP_HEARTBEAT_MS', '9000', /--lease-ms .* twice --heartbeat-ms/],
    ['ROOTSWAP_STORE', 'mysql://db', /postgres:\/\//],
  ]) {
    const { code, text } = await finish([cli, 'serve'], { cwd, env: { ROOTSWAP_PORT: '0', [name]: value } });
    expect([code, text]).toEqual([2, expect.stringMatching(said)]);
  }
});

describe.skipIf(skipPostgres)('on PostgreSQL', () => {
  async function database() {
    const postgres = await startPostgres();
    onTestFinished(() => postgres.close());
    return postgres;
  }

  async function standby(options) {
    const orchestrator = await createOrchestrator({ port: 0, ...options });
    onTestFinished(() => orchestrator.close());
    return orchestrator;
  }

  function errorLog() {
    const errors = [];
    return { errors, logger: { ...silentLogger, error: (_, message) => errors.push(message) } };
  }

  test('SIGTERM hands over long before the lease ends, and agents and the CLI follow', async () => {
    const { url: store } = await database();
    // The lease outlasts the test, so only a hand-over can pass it.
    const env = { ROOTSWAP_STORE: store, ROOTSWAP_PORT: '0', ROOTSWAP_LEASE_MS: '600000' };
    const token = async (role) =>
      (await finish([cli, 'token', 'create', '--role', role, '--json'], { cwd: folder(), env })).json().token;
    const [agentToken, operator] = [await token('agent'), await token('operator')];
    const serve = async () => {
      const server = launch([cli, 'serve'], { cwd: folder(), env });
      return { ...server, url: await server.printed(/Orchestrator +(\S+)/) };
    };
    const [first, second] = [await serve(), await serve()];
    expect(await get(first.url, '/readyz')).toBe('200 leading');
    expect(await get(second.url, '/readyz')).toBe('503 standing by');
    expect(await get(second.url, '/healthz')).toBe('200 ok');
    expect(await scrape(second.url)).toEqual({ leader: 0 });

    const agent = await connect({ url: [second.url, first.url], token: agentToken });
    onTestFinished(() => agent.close());
    const push = (version, url) =>
      finish([cli, 'push', '.', '--url', url], {
        cwd: folder({ 'app.js': `export const version = ${version};` }),
        env: { ROOTSWAP_TOKEN: operator },
      });
    expect((await push(1, second.url)).code).toBe(0);
    first.child.kill('SIGTERM');
    expect(await first.exited).toBe(0);
    expect((await push(2, `${first.url},${second.url}`)).code).toBe(0);
    expect(agent.module('app').version).toBe(2);
    expect([...first.lines, ...second.lines].join()).not.toContain('secret-');
  });

  test('while the database is down it is healthy but not ready, and targets serve on', async () => {
    const postgres = await database();
    const { registry, join, url } = await fleet({ store: postgres.url, leaseMs: 2000 });
    const agent = await join('web');
    await registry.push(await versioned(1));
    await postgres.stop();
    await expect.poll(() => get(url, '/readyz')).toBe('503 store unavailable');
    expect([await get(url, '/healthz'), agent.module('app').version()]).toEqual(['200 ok', 1]);
    await postgres.start();
    await expect.poll(() => get(url, '/readyz')).toBe('200 leading');
    await registry.push(await versioned(2));
    expect(agent.module('app').version()).toBe(2);
  });

  test('tokens go to the store that is named, whichever orchestrator runs in the project', async () => {
    const { url: store } = await database();
    const [here, beside] = [folder(), folder()];
    const token = (cwd, ...args) => finish([cli, 'token', ...args, '--json'], { cwd });
    const names = async (...args) => (await token(...args)).json().map(({ name }) => name);
    await launch([cli, 'serve', '--port', '0'], { cwd: here }).printed(/Orchestrator/);
    expect((await token(here, 'list', '--store', store)).text).toContain('holds no store');
    await token(here, 'create', '--role', 'agent', '--name', 'web', '--store', store);
    expect(await names(here, 'list')).not.toContain('web');
    await launch([cli, 'serve', '--port', '0', '--store', store], { cwd: beside }).printed(/Orchestrator/);
    expect(await names(beside, 'list', '--store', store)).toContain('web');
    expect((await token(here, 'revoke', 'local-agent', '--store', store)).code).toBe(4);
  });

  test('one that is still loading the store is healthy but not ready', async () => {
    const postgres = await database();
    const { orchestrator, url } = await fleet({ store: postgres.url });
    await orchestrator.close();
    const blocker = new pg.Client(postgres.url);
    await blocker.connect();
    await blocker.query('begin; lock table rootswap.registries');
    const starting = standby({ store: postgres.url, port: Number(new URL(url).port) });
    await expect.poll(() => get(url, '/readyz')).toMatch(/^503 .*starting/);
    const health = await get(url, '/healthz');
    await blocker.end();
    await starting;
    expect(health).toBe('200 ok');
  });

  test('a standby reports each loss of the database', async () => {
    const postgres = await database();
    await fleet({ store: postgres.url, leaseMs: 600_000 });
    const { errors, logger } = errorLog();
    await postgres.query("create role second login password 'second' in role pg_read_all_data");
    const { url } = await standby({ store: postgres.url.replace(/\/\/.*@/, '//second:second@'), logger });
    for (const losses of [1, 2]) {
      await postgres.query('revoke pg_read_all_data from second');
      await expect.poll(() => get(url, '/readyz')).toBe('503 store unavailable');
      expect(errors).toHaveLength(losses);
      await postgres.query('grant pg_read_all_data to second');
      await expect.poll(() => get(url, '/readyz')).toBe('503 standing by');
    }
  });

  test('one that cannot load the store leaves the lease to one that can', async () => {
    const postgres = await database();
    const options = { store: postgres.url, leaseMs: 600_000 };
    const { orchestrator: first, registry } = await fleet(options);
    await registry.push(await versioned(1), { minTargets: 0 });
    await postgres.query(`create role half login password 'half'; grant usage on schema rootswap to half;
      grant select, update on rootswap.store to half`);
    const { errors, logger } = errorLog();
    await standby({ ...options, store: postgres.url.replace(/\/\/.*@/, '//half:half@'), logger });
    await first.close();
    await expect.poll(() => errors.join()).toContain('permission denied');
    const able = await standby(options);
    await expect.poll(() => able.leads).toBe(true);
  });

  test('a store moves from SQLite to PostgreSQL with its agents none the wiser', async () => {
    const { url: store } = await database();
    const { orchestrator, registry, join, url, dataDir } = await fleet();
    const token = await orchestrator.createToken({ role: 'operator' });
    const agent = await join('web');
    await registry.push(await versioned(1));
    await registry.push(await versioned(2));
    await orchestrator.close();
    const cwd = folder();
    expect((await finish([cli, 'store', 'export', 'all', '--data-dir', dataDir], { cwd })).code).toBe(0);
    expect((await finish([cli, 'store', 'import', 'all', '--store', store], { cwd })).code).toBe(0);
    const moved = await createOrchestrator({ store, port: Number(new URL(url).port) });
    onTestFinished(() => moved.close());
    const client = await connectClient({ url, token });
    onTestFinished(() => client.close());
    expect(await client.registry('shop').rollback(undefined, { minTargets: 1 })).toMatchObject({
      generation: 3,
      targets: ['web'],
    });
    expect(agent.module('app').version()).toBe(1);
  });
});
