import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { connect } from '../../src/agent/index.ts';
import { bslEngine } from '../../src/bsl.ts';
import { bundleOf, failureOf, fleet, targetOf, versioned, versionOn } from '../support/fleet.js';
import { folder } from '../support/folder.js';

const counting = (version, options = '{}') => ({
  'shared.js': 'export const slow = (wait) => wait;',
  'app.js': `
    import { state } from 'rootswap/hot';
    import { slow } from './shared.js';
    const counter = state('counter', () => ({ count: 0 }), ${options});
    export const next = () => ++counter.count;
    export const version = () => '${version}';
    export const after = (wait) => slow(wait).then(version);`,
});
const disk = () => folder(counting('disk'));

/** An orchestrator that has stopped. `again` starts it on the same port and store. */
async function stopped(prepare) {
  const first = await fleet();
  const prepared = await prepare?.(first);
  await first.orchestrator.close();
  const again = (more) => fleet({ dataDir: first.dataDir, port: Number(new URL(first.url).port), ...more });
  return { ...first, prepared, again };
}

test('with no orchestrator configured it serves the folder, and says so', async () => {
  const dir = disk();
  const logged = [];
  const logger = {
    child: () => logger,
    debug() {},
    info() {},
    error() {},
    warn: (_, text) => logged.push(text),
  };
  const agent = await connect({ fallback: dir, logger });
  onTestFinished(() => agent.close());
  const warning = await new Promise((resolve) => agent.once('warning', resolve));
  await agent.ready;
  expect(agent.module('app').version()).toBe('disk');
  expect(agent.status()).toMatchObject({ generation: null, fallback: { dir, reason: 'unconfigured' } });
  expect(warning.message).toContain(`Serving ${dir} from disk: no orchestrator is configured`);
  expect(logged).toEqual([warning.message]);
});

test('it yields to the first push, with its state kept and its calls finishing', async () => {
  const { registry, join } = await fleet();
  const agent = await join('web', { fallback: disk() });
  const app = agent.module('app');
  const swaps = [];
  agent.on('swap', (swap) => swaps.push(swap));
  expect(agent.status()).toMatchObject({ connected: true, fallback: { reason: 'empty' } });
  expect(targetOf(registry, 'web')).toMatchObject({
    generation: null,
    trouble: { message: expect.stringContaining('from disk: the registry shop was empty') },
  });
  expect(app.next()).toBe(1);

  await failureOf(registry.push(await bundleOf({ 'app.js': 'throw new Error("no");' })));
  expect(app.version()).toBe('disk');

  let finish;
  const inFlight = app.after(new Promise((resolve) => (finish = resolve)));
  await registry.push(await bundleOf(counting('pushed')));
  expect([app.version(), app.next()]).toEqual(['pushed', 2]);
  finish();
  expect(await inFlight).toBe('disk');
  expect(swaps).toEqual([{ generation: 2, previous: null }]);
  expect(agent.status()).not.toHaveProperty('fallback');
  await expect.poll(() => targetOf(registry, 'web').draining).toEqual([]);
  expect(targetOf(registry, 'web')).toMatchObject({ generation: 2, state: 'ready' });
  expect(targetOf(registry, 'web')).not.toHaveProperty('trouble');
});

test('a push of the very same folder becomes generation 1', async () => {
  const { registry, join } = await fleet();
  const dir = disk();
  const agent = await join('web', { fallback: dir });
  agent.module('app').next();
  await registry.push(dir);
  expect([agent.generation, agent.module('app').next()]).toEqual([1, 2]);
});

test('a call reaches the code on disk only if it names the target', async () => {
  const { registry, join } = await fleet();
  const agent = await join('web', { fallback: disk() });
  await failureOf(registry.call('app', 'next', []));
  expect(await registry.call('app', 'next', [], { target: 'web' })).toBe(1);
  expect(agent.module('app').next()).toBe(2);
});

test.each([
  ['no cacheDir', () => ({})],
  ['an empty cache', () => ({ cacheDir: folder() })],
])('it serves while none answers, with %s, then catches up and migrates', async (_, more) => {
  const options = '{ version: 2, migrations: { 2: { up: ({ count }) => ({ count: count + 10 }) } } }';
  const push = async ({ registry }) =>
    registry.push(await bundleOf(counting('pushed', options)), { minTargets: 0 });
  const { join, again } = await stopped(push);
  const agent = await join('web', { fallback: disk(), ...more() });
  expect(agent.status().fallback.reason).toBe('unreachable');
  expect(agent.module('app').next()).toBe(1);
  await again();
  await expect.poll(() => versionOn(agent)).toBe('pushed');
  expect(await agent.run((root) => root.module('app').next())).toBe(12);
});

test('an address that stays silent for longer than connectTimeoutMs ends in the fallback too', async () => {
  const { join } = await fleet();
  const silent = net.createServer((socket) => socket.resume());
  await once(silent.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void silent.close());
  const url = `ws://127.0.0.1:${silent.address().port}`;
  expect(await versionOn(await join('web', { url, fallback: disk(), connectTimeoutMs: 50 }))).toBe('disk');
});

test('a committed generation is preferred, and the folder never runs', async () => {
  const { registry, join } = await fleet();
  await registry.push(await versioned('pushed'), { minTargets: 0 });
  const ran = [];
  const fallback = folder({ 'app.js': "import ran from 'app:ran'; ran.push(1);" });
  const agent = await join('web', { fallback, originals: { 'app:ran': { default: ran } } });
  expect([await versionOn(agent), ran]).toEqual(['pushed', []]);
});

test('a cached generation is preferred, even one that cannot start', async () => {
  const cacheDir = folder();
  const originals = { 'app:db': { open() {} } };
  const { join } = await stopped(async ({ registry, join }) => {
    const agent = await join('web', { cacheDir, originals, closeTimeoutMs: 60_000 });
    await registry.push(await versioned('cached', { 'db.js': "import { open } from 'app:db'; open();" }));
    await agent.close();
  });
  const options = { cacheDir, fallback: disk() };
  const failure = await failureOf(join('web', { ...options, connectTimeoutMs: 2000 }));
  expect(failure.code).toBe('unreachable');
  expect(await versionOn(await join('web', { ...options, originals }))).toBe('cached');
});

test("a token that is refused at the start fails connect(), and another store's too", async () => {
  const { orchestrator, join, token } = await fleet();
  const fallback = disk();
  expect((await failureOf(join('web', { fallback, token: (await fleet()).token }))).phase).toBe('connect');
  await orchestrator.revokeToken(token);
  expect((await failureOf(join('web', { fallback }))).code).toBe('unauthorized');
});

test.each([
  [
    'refused once an orchestrator answers',
    async (fallback) => {
      const { join, again } = await stopped(({ orchestrator, token }) => orchestrator.revokeToken(token));
      return [await join('web', { fallback }), again];
    },
  ],
  [
    'revoked while it is connected',
    async (fallback) => {
      const { orchestrator, token, join } = await fleet();
      return [await join('web', { fallback }), () => orchestrator.revokeToken(token)];
    },
  ],
])('a token that is %s ends the fallback', async (_, start) => {
  const dir = folder({
    'app.js': `
      import fs from 'node:fs';
      import { onActivate } from 'rootswap/hot';
      onActivate(() => () => fs.writeFileSync(new URL('ended', import.meta.url), ''));
      export const version = () => 'disk';`,
  });
  const [agent, refuse] = await start(dir);
  expect(await versionOn(agent)).toBe('disk');
  const dismissed = new Promise((resolve) => agent.once('dismissed', resolve));
  await refuse();
  const { code, message } = await dismissed;
  expect(code).toBe('unauthorized');
  expect(await failureOf(versionOn(agent))).toMatchObject({ code: 'closed', message });
  await expect.poll(() => fs.existsSync(path.join(dir, 'ended'))).toBe(true);
});

test("it never serves under onLeaseLost: 'hold'", async () => {
  const options = { fallback: disk(), onLeaseLost: 'hold' };
  expect((await failureOf(connect(options))).message).toContain('Set ROOTSWAP_URL');
  const agent = await (await fleet()).join('web', options);
  expect(() => agent.pin()).toThrow('No generation');
  const { join } = await stopped();
  expect((await failureOf(join('web', { ...options, connectTimeoutMs: 200 }))).code).toBe('unreachable');
});

test('a folder that does not build fails connect() only if nothing else can come', async () => {
  const fallback = folder({ 'app.js': 'export const = 1;' });
  expect((await failureOf(connect({ fallback }))).message).toMatch(/The fallback .* cannot start: .*app\.js/);
  const { registry, join } = await fleet();
  const agent = await join('web', { fallback });
  expect((await new Promise((resolve) => agent.once('warning', resolve))).message).toContain('cannot start');
  await registry.push(await versioned('pushed'));
  expect(await versionOn(agent)).toBe('pushed');
});

test('a fallback that could never serve is refused at once', async () => {
  const { join } = await fleet();
  const dir = disk();
  for (const fallback of [path.join(dir, 'typo'), path.join(dir, 'app.js'), '', 1])
    expect(await failureOf(join('web', { fallback }))).toMatchObject({
      message: expect.stringContaining('fallback must be'),
    });
  const engine = bslEngine({ execute: async () => '' });
  expect((await failureOf(join('web', { fallback: dir, engine }))).message).toContain('for the Node engine');
});

test('files in memory can be the fallback', async () => {
  const { registry, join } = await fleet();
  const agent = await join('web', { fallback: { files: counting('memory') } });
  expect([await versionOn(agent), agent.status().fallback]).toEqual([
    'memory',
    { dir: 'in memory', reason: 'empty' },
  ]);
  await registry.push({ files: counting('pushed') });
  expect(await versionOn(agent)).toBe('pushed');
});
