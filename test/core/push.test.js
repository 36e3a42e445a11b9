import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { RootswapError } from '../../src/index.ts';
import { bundleOf, failureOf, fleet, targetOf, versioned, versionOn } from '../support/fleet.js';
import { folder, writeFiles } from '../support/folder.js';

describe('a push', () => {
  test('switches every target, and reports what changed and how long each phase took', async () => {
    const { registry, join } = await fleet();
    const agents = [await join('a'), await join('b'), await registry.attach({ name: 'c' })];
    await registry.push(await versioned(1, { 'old.js': '', 'same.js': '' }));
    const result = await registry.push(
      folder({ 'app.js': 'export const version = () => 2', 'new.ts': '', 'same.js': '' }),
    );
    expect(result).toMatchObject({
      outcome: 'committed',
      generation: 2,
      previous: 1,
      targets: ['a', 'b', 'c'],
      inDoubt: [],
      behind: [],
      changes: { added: ['new.ts'], changed: ['app.js'], removed: ['old.js'] },
    });
    expect(Object.keys(result.timings).sort()).toEqual(
      'begin build commit prepare stage swap total'.split(' '),
    );
    expect(await Promise.all(agents.map(versionOn))).toEqual([2, 2, 2]);
    expect(registry.status()).toMatchObject({ state: 'ready', generation: 2, candidate: null });
  });

  test('of what is active does nothing, and says so', async () => {
    const { registry } = await fleet();
    await registry.push(await versioned(1), { minTargets: 0 });
    expect(await registry.push(await versioned(1))).toMatchObject({ outcome: 'unchanged', generation: 1 });
  });

  test('that one target refuses leaves every target on the old code, and burns its number', async () => {
    const { registry, join } = await fleet();
    const agents = [
      await join('a', { originals: { host: { ok: true } } }),
      await join('b', { originals: { host: { ok: false } } }),
    ];
    await registry.push(await versioned(1));
    const picky = "import { ok } from 'host';\nif (!ok) throw new Error('not here');";
    const error = await failureOf(registry.push(await versioned(2, { 'picky.ts': picky })));
    expect(error).toBeInstanceOf(RootswapError);
    expect(error).toMatchObject({
      code: 'evaluation-failed',
      phase: 'prepare',
      target: 'b',
      module: 'picky.ts',
    });
    expect(error.message).toMatch(/^b refused generation 2: .*picky\.ts:2:\d+/);
    expect(await Promise.all(agents.map(versionOn))).toEqual([1, 1]);
    expect((await registry.push(await versioned(3))).generation).toBe(3);
    expect((await registry.history()).map(({ outcome }) => outcome)).toEqual([
      'committed',
      'refused',
      'committed',
    ]);
  });

  test('tries one target first, so bad code runs on no other', async () => {
    const { registry, join } = await fleet();
    const loaded = [];
    for (const name of 'abc') await join(name, { originals: { host: { note: () => loaded.push(name) } } });
    await failureOf(
      registry.push(await bundleOf({ 'app.js': "import { note } from 'host'; note(); throw 1;" })),
    );
    expect(loaded).toHaveLength(1);
  });

  test('of a folder that is missing, empty or does not build is refused and recorded', async () => {
    const { registry } = await fleet();
    const sources = [path.join(folder(), 'none'), folder(), folder({ 'app.ts': 'let x = ;' })];
    const errors = await Promise.all(sources.map((source) => failureOf(registry.push(source))));
    expect(errors.map(({ code }) => code)).toEqual(['folder-missing', 'folder-empty', 'build-failed']);
    expect(errors[2].message).toContain('app.ts:1:9');
    expect((await registry.history())[0]).toMatchObject({ outcome: 'refused', generation: null });
  });

  test('is checked again when it is admitted', async () => {
    const { registry } = await fleet();
    const { manifest, artifacts } = await versioned(1);
    const [[digest, { bytes }]] = artifacts;
    const altered = Buffer.from(bytes.toString('latin1').replace('=> 1', '=> 2'), 'latin1');
    for (const bundle of [
      { manifest, artifacts: new Map([[digest, { digest, bytes: altered }]]) },
      { manifest, artifacts: new Map() },
      { manifest: { ...manifest, digest: '0'.repeat(64) }, artifacts },
      { manifest: { ...manifest, modules: [{ ...manifest.modules[0], exports: ['other'] }] }, artifacts },
      { manifest: { ...manifest, modules: [null] }, artifacts },
      42,
    ]) {
      expect((await failureOf(registry.push(bundle, { minTargets: 0 }))).code).toBe('invalid-bundle');
    }
  });

  test('must have what its catalog names', async () => {
    const { registry } = await fleet();
    const bundle = await bundleOf({
      'api/index.ts': "export * from '../impl.js'",
      'impl.ts': 'export const quote = 1',
    });
    const error = await failureOf(registry.push(bundle, { catalog: { api: ['quote', 'tax'], gone: [] } }));
    expect(error.message).toBe(
      'The catalog names what the bundle lacks: tax in api/index.ts, the module gone.',
    );
    await registry.push(bundle, { catalog: { api: ['quote'], 'impl.js': ['quote'] }, minTargets: 0 });
  });

  test('finds a module in its catalog by the names that agent.module takes, and no others', async () => {
    const { registry } = await fleet();
    const bundle = await bundleOf({ 'index.js': 'export const a = 1', 'api/index.ts': 'export const a = 1' });
    const preview = (name) => registry.preview(bundle, { catalog: { [name]: ['a'] } });
    for (const name of ['.', './index', './api', 'api/', './api/index.js']) await preview(name);
    expect((await failureOf(preview('api/index.cjs'))).code).toBe('catalog-mismatch');
  });

  test('names an option that it does not know', async () => {
    const { registry } = await fleet();
    expect((await failureOf(registry.push('.', { minTarget: 2 }))).message).toContain(
      'Did you mean minTargets?',
    );
    expect((await failureOf(registry.push('.', { barrier: true, tolerate: 1 }))).code).toBe('invalid-option');
  });

  test('carries a bundle that is larger than a frame', async () => {
    const { registry, join } = await fleet({ limits: { frameBytes: 4096 } });
    const agent = await join('a');
    const big = (n) => [`big${n}.js`, `export const text = '${String(n).repeat(300_000)}';`];
    await registry.push(await versioned(1, Object.fromEntries([1, 2, 3].map(big))));
    expect(agent.module('big3').text).toBe('3'.repeat(300_000));
  });
});

describe('the queue', () => {
  test('keeps call order, however long each build takes', async () => {
    const { registry, join } = await fleet();
    const agent = await join('a');
    const slow = folder({ 'app.ts': 'export const version = (): number => 1' });
    const quick = await versioned(2);
    const results = await Promise.all([registry.push(slow), registry.push(quick)]);
    expect(results.map(({ generation }) => generation)).toEqual([1, 2]);
    expect(await versionOn(agent)).toBe(2);
  });

  test('holds a push until it has its targets', async () => {
    const { registry, join } = await fleet();
    const pushing = registry.push(await versioned(1), { minTargets: 2 });
    await join('a');
    expect(registry.status()).toMatchObject({ state: 'empty', queued: 1 });
    await join('b');
    expect((await pushing).targets).toEqual(['a', 'b']);
  });

  test('times a waiting push out, or lets a later commit supersede it', async () => {
    const { registry } = await fleet();
    const late = await failureOf(registry.push(await versioned(1), { waitTimeoutMs: 5 }));
    expect(late).toMatchObject({ code: 'not-enough-targets', phase: 'begin' });
    const waiting = failureOf(registry.push(await versioned(2)));
    expect((await registry.push(await versioned(3), { minTargets: 0 })).generation).toBe(1);
    expect((await waiting).code).toBe('superseded');
  });

  test('gives a repeated key its first outcome, and refuses the key for other code', async () => {
    const { registry } = await fleet();
    const [one, two] = [await versioned(1), await versioned(2)];
    const push = (bundle, key) => registry.push(bundle, { key, minTargets: 0 });
    const twins = await Promise.all([push(one, 'k'), push(one, 'k')]);
    await push(two, 'other');
    expect([...twins, await push(one, 'k')].map(({ generation }) => generation)).toEqual([1, 1, 1]);
    expect(registry.status().generation).toBe(2);
    expect((await failureOf(push(two, 'k'))).code).toBe('key-conflict');
  });
});

describe('a rollback', () => {
  test('restores under a new number, and a second one walks further back', async () => {
    const { registry, join } = await fleet();
    const agent = await join('a');
    for (const version of [1, 2, 3]) await registry.push(await versioned(version));
    expect(await registry.rollback()).toMatchObject({ generation: 4, restores: 2 });
    expect(await registry.rollback()).toMatchObject({ generation: 5, restores: 1 });
    expect(await versionOn(agent)).toBe(1);
    expect((await failureOf(registry.rollback())).code).toBe('unknown-generation');
    await registry.rollback(3);
    expect(await versionOn(agent)).toBe(3);
  });

  test('reaches as far as keep', async () => {
    const { registry } = await fleet({ keep: 2 });
    for (const version of [1, 2, 3]) await registry.push(await versioned(version), { minTargets: 0 });
    expect((await failureOf(registry.rollback(1))).message).toBe(
      'Generation 1 is not retained. Those that are: 2, 3.',
    );
  });
});

describe('targets', () => {
  test('that join late catch up, and one that cannot load the code takes the fix', async () => {
    const { registry, join } = await fleet();
    await registry.push(await versioned(1, { 'needs.js': "import 'host';" }), { minTargets: 0 });
    const able = await join('able', { originals: { host: {} } });
    const unable = await join('unable');
    expect(await versionOn(able)).toBe(1);
    await expect
      .poll(() => targetOf(registry, 'unable'))
      .toMatchObject({ state: 'broken', reason: 'failed', failure: { code: 'link-failed' } });
    expect((await registry.push(await versioned(2), { minTargets: 2 })).targets).toEqual(['able', 'unable']);
    expect(await versionOn(unable)).toBe(2);
    expect(targetOf(registry, 'unable').state).toBe('ready');
  });

  test('belong to one registry', async () => {
    const { orchestrator, registry, join } = await fleet();
    const [shop, bots] = [await join('a'), await join('a', { registry: 'bots' })];
    await registry.push(await versioned('shop'));
    await orchestrator.registry('bots').push(await versioned('bots'));
    expect([await versionOn(shop), await versionOn(bots)]).toEqual(['shop', 'bots']);
  });

  test('answer calls in turn, and their errors name them', async () => {
    const { registry, join } = await fleet();
    for (const name of 'ab') await join(name, { originals: { host: { name } } });
    const app =
      "import { name } from 'host'; export const who = (x) => name + x; export const fail = () => { throw new Error('no') };";
    await registry.push(await bundleOf({ 'app.js': app }));
    expect([await registry.call('app', 'who', [1]), await registry.call('app', 'who', [1])].sort()).toEqual([
      'a1',
      'b1',
    ]);
    expect(await failureOf(registry.call('app', 'fail', [], { target: 'b' }))).toMatchObject({
      code: 'call-failed',
      target: 'b',
      message: 'no',
    });
    expect((await failureOf(registry.call('app', 'none'))).code).toBe('unknown-export');
    expect((await failureOf(registry.call('none', 'who'))).code).toBe('unknown-module');
    expect((await failureOf(registry.call('app', 'who', [1n]))).code).toBe('invalid-option');
  });
});

test('a watcher pushes each save, and recovers after a refused one', async () => {
  const { registry, join } = await fleet();
  const dir = folder({ 'app.js': 'export const version = () => 1' });
  const watcher = await registry.watch(dir);
  const agent = await join('a');
  expect(await versionOn(agent)).toBe(1);
  const refused = new Promise((resolve) =>
    registry.on('push', (record) => record.failure?.code === 'evaluation-failed' && resolve()),
  );
  writeFiles(dir, { 'app.js': 'throw new Error()' });
  await refused;
  fs.writeFileSync(path.join(dir, 'app.js'), 'export const version = () => 2');
  await expect.poll(() => versionOn(agent)).toBe(2);
  await watcher.close();
});

test('a new target is announced as joining, never as lost', async () => {
  const { registry, join } = await fleet();
  const links = [];
  registry.on('target', ({ link }) => links.push(link));
  await join('web');
  expect(links).toEqual(['handshaking', 'connected']);
});
