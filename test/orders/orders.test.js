import { describe, expect, test } from 'vitest';
import { receiptDigest } from '../../src/index.ts';
import { failureOf, fleet } from '../support/fleet.js';
import { jobs, pinsOf, workshop } from './support.js';

describe('an order', () => {
  test('runs under a lease, shows its progress and ends in a sealed receipt', async () => {
    const { registry, world, start, until, ended, agent } = await workshop();
    const states = [];
    registry.on('order', ({ state }) => states.at(-1) !== state && states.push(state));
    const { lease, ...order } = await start();
    expect(order).toMatchObject({ state: 'running', target: 'a', generation: 1, by: 'embedder' });
    expect(lease).toMatchObject({
      number: 1,
      epoch: registry.status().epoch,
      manifest: registry.status().digest,
    });
    expect(pinsOf(registry)).toEqual({ 1: 1 });
    world.allow(2);
    await until({ state: 'running', progress: { done: 2, total: 3 }, checkpoint: 2, checkpoints: 2 });
    world.allow();
    const { receipt, result } = await ended();
    expect(result).toEqual({ total: 3, version: 1 });
    expect(receipt).toMatchObject({ outcome: 'done', lease, stopped: true, digest: receiptDigest(receipt) });
    expect(receiptDigest({ ...receipt, result: 0 })).not.toBe(receipt.digest);
    expect(states).toEqual(['running', 'done']);
    expect([pinsOf(registry), agent.status().pins]).toEqual([{ 1: 0 }, 0]);
  });

  test('is started once for one id, and refuses another request under it', async () => {
    const { world, start, ended, registry } = await workshop();
    const twins = await Promise.all([start(), start()]);
    expect(twins[0].lease).toEqual(twins[1].lease);
    expect(await failureOf(start('count', [4]))).toMatchObject({ code: 'order-conflict' });
    world.allow();
    const done = await ended();
    expect(await start()).toEqual(done);
    expect(await failureOf(start('count', [4]))).toMatchObject({ code: 'order-conflict' });
    expect(world.log.filter((line) => line.startsWith('start'))).toHaveLength(1);
    await start('echo', [{ a: 1, b: 2 }], { id: 'keys' });
    await start('echo', [{ b: 2, a: 1 }], { id: 'keys' });
    expect(await registry.inventory()).toHaveLength(2);
  });

  test('that throws is failed, with the place', async () => {
    const { start, ended, registry } = await workshop();
    await start('fail', []);
    expect(await ended()).toMatchObject({
      state: 'failed',
      failure: { code: 'call-failed', target: 'a', message: 'jobs.js:19:9: no such customer' },
    });
    expect(await registry.inventory({ state: 'running' })).toEqual([]);
    expect(await registry.inventory({ state: 'failed' })).toMatchObject([{ id: 'job' }]);
  });

  test.each([
    ['() => new Map()', /result of jobs.odd cannot travel as JSON/],
    ["() => 'x'.repeat(3000)", /takes 3002 bytes as JSON, and may take 2000/],
    ['(order) => order.checkpoint({ at: 1n })', /checkpoint cannot travel as JSON: it has a bigint at at/],
    ["(order) => order.progress('x'.repeat(1500))", /progress takes 1502 bytes/],
    ['() => Promise.reject(null)', /^null$/],
  ])('whose export is %s fails and says why', async (code, message) => {
    const { start, ended } = await workshop({
      more: `export const odd = ${code};`,
      limits: { orderBytes: 2000 },
    });
    await start('odd', []);
    expect(await ended()).toMatchObject({ state: 'failed', failure: { message } });
  });

  test('that cannot start is refused, and leaves its id free', async () => {
    const { registry, start, ended } = await workshop();
    for (const [extra, code] of [
      [{ export: 'nothing' }, 'unknown-export'],
      [{ module: 'nowhere' }, 'unknown-module'],
      [{ target: 'nobody' }, 'unknown-target'],
      [{ args: [() => {}] }, 'invalid-option'],
      [{ isolation: 'vm' }, 'invalid-option'],
      [{ arg: [] }, 'invalid-option'],
      [{ id: '' }, 'invalid-name'],
    ]) {
      expect(await failureOf(start('echo', [], extra))).toMatchObject({ code });
    }
    expect(await failureOf(registry.observe('job'))).toMatchObject({ code: 'unknown-order' });
    await start('echo', ['\0 "x" \ud800']);
    expect((await ended()).result).toBe('\0 "x" \ud800');
    const empty = (await fleet()).registry;
    expect(await failureOf(empty.dispatch({ module: 'a', export: 'b' }))).toMatchObject({
      code: 'no-generation',
    });
  });

  test('keeps its generation through plain pushes', async () => {
    const { registry, world, start, ended, agent } = await workshop({ keep: 1 });
    await start();
    for (const version of [2, 3]) await registry.push(await jobs(version));
    expect(pinsOf(registry)).toEqual({ 1: 1, 3: 0 });
    expect(agent.status().draining).toMatchObject([{ generation: 1, pins: [{ label: 'order job' }] }]);
    world.allow();
    expect((await ended()).result.version).toBe(1);
    expect(pinsOf(registry)).toEqual({ 3: 0 });
    expect(agent.status().draining).toEqual([]);
  });

  test('counts against the limits on open and remembered orders', async () => {
    const shop = await workshop({ limits: { openOrders: 1, endedOrders: 2 } });
    await shop.start();
    expect(await failureOf(shop.start('echo', [], { id: 'b' }))).toMatchObject({ code: 'limit-exceeded' });
    shop.world.allow();
    await shop.ended();
    for (const id of ['b', 'c']) await shop.start('echo', [1], { id }).then(() => shop.ended(id));
    await shop.restart();
    expect((await shop.registry.inventory()).map(({ id }) => id).sort()).toEqual(['b', 'c']);
  });
});

describe('a hold', () => {
  test('ends the call at a checkpoint, and a rebind continues from there on the new code', async () => {
    const { registry, world, begin, hold, ended, agent } = await workshop();
    const first = await begin();
    expect((await failureOf(registry.rebind('job'))).message).toContain('Hold it first');
    expect(await hold()).toMatchObject({ state: 'held', heldBy: 'operator', checkpoint: 1 });
    expect(agent.status().pins).toBe(0);
    expect((await registry.hold('job')).state).toBe('held');
    world.allow();
    await registry.push(await jobs(2));
    expect((await registry.observe('job')).state).toBe('held');
    expect((await registry.rebind('job')).lease).toMatchObject({
      number: 2,
      generation: 2,
      replaces: first.lease.key,
    });
    expect((await ended()).result.version).toBe(2);
    expect(world.log).toEqual(['start v1 at 0', '0 v1', 'end v1', 'start v2 at 1', '1 v2', '2 v2', 'end v2']);
    expect(await failureOf(registry.hold('job'))).toMatchObject({ code: 'order-refused' });
  });

  test('lets an order move to another target', async () => {
    const { registry, world, begin, hold, ended, join } = await workshop();
    await begin();
    await hold();
    await (
      await join('b')
    ).ready;
    await registry.rebind('job', { target: 'b' });
    world.allow();
    expect(await ended()).toMatchObject({ state: 'done', target: 'b' });
    expect(world.log.filter((line) => /^\d/.test(line))).toEqual(['0 v1', '1 v1', '2 v1']);
  });

  test('that reaches no checkpoint in time is refused, and the order runs on', async () => {
    const { registry, world, begin, ended } = await workshop();
    await begin();
    expect(await failureOf(registry.hold('job', { timeoutMs: 20 }))).toMatchObject({ code: 'drain-timeout' });
    world.allow();
    expect((await ended()).state).toBe('done');
    expect(world.log).toEqual(['start v1 at 0', '0 v1', '1 v1', '2 v1', 'end v1']);
  });

  test('gets through to a loop that awaits nothing but its checkpoints', async () => {
    const more = 'export async function spin(order) { for (let n = 0; ; n++) await order.checkpoint(n); }';
    const { registry, begin } = await workshop({ more });
    await begin('spin', []);
    expect((await registry.hold('job')).state).toBe('held');
  });

  test('stops code that catches the rejection, and believes nothing that it did afterwards', async () => {
    const more = `export async function stubborn(order) {
      for (let item = 0; ; item++) try { await world.turn(); world.log.push(item); await order.checkpoint(item + 1); } catch {}
    }`;
    const { registry, world, begin, heard } = await workshop({ more });
    const warnings = [];
    registry.on('warning', ({ message }) => warnings.push(message));
    await begin('stubborn', []);
    const holding = registry.hold('job');
    await heard('order.hold');
    world.allow();
    expect(await holding).toMatchObject({ state: 'held', checkpoint: 1 });
    expect(world.log).toEqual([0, 1]);
    expect(warnings).toEqual([expect.stringContaining('In jobs.stubborn, rethrow when')]);
  });

  test.each(['order.checkpoint(item + 1)', 'order.checkpoint(item + 1).catch(() => {})'])(
    'does not take code that leaves %s unawaited, which then does each item once',
    async (checkpoint) => {
      const more = `export async function hasty(order) {
        for (let item = order.state ?? 0; item < 4; item++) { await world.turn(); world.log.push(item); ${checkpoint}; }
      }`;
      const { registry, world, begin, heard, ended } = await workshop({ more });
      await begin('hasty', []);
      const holding = failureOf(registry.hold('job', { timeoutMs: 300 }));
      await heard('order.hold');
      for (let item = 0; item < 3; item++) {
        world.allow(1);
        await expect.poll(() => world.log).toContain(item);
      }
      expect((await holding).message).toContain('awaited no checkpoint');
      world.allow();
      expect(await ended()).toMatchObject({ state: 'done', checkpoint: 4 });
      expect(world.log).toEqual([0, 1, 2, 3]);
    },
  );

  test.each([
    'await order.checkpoint(1).catch((error) => { throw error; })',
    'await order.checkpoint(1).finally(() => {})',
    'await order.checkpoint(1).then(() => {})',
    'await Promise.all([order.checkpoint(1)])',
    'await (async () => order.checkpoint(1))()',
  ])('takes code that says %s', async (checkpoint) => {
    const more = `export async function patient(order) { await world.turn(); ${checkpoint}; world.log.push('on'); }`;
    const { world, begin, hold } = await workshop({ more });
    await begin('patient', []);
    expect(await hold()).toMatchObject({ state: 'held', checkpoint: 1 });
    expect(world.log).toEqual([]);
  });

  test('stands when the new generation lacks the export', async () => {
    const { registry, begin, hold } = await workshop({ more: 'export const old = count;' });
    await begin('old');
    await hold();
    await registry.push(await jobs(2));
    expect(await failureOf(registry.rebind('job'))).toMatchObject({ code: 'unknown-export' });
    expect(await registry.observe('job')).toMatchObject({ state: 'held', generation: 1 });
    await registry.rollback();
    expect(await registry.rebind('job')).toMatchObject({ state: 'running', generation: 3 });
  });
});

describe('revoking', () => {
  test('fires the signal, and can be repeated', async () => {
    const { registry, world, begin } = await workshop();
    await begin();
    const revoked = await registry.revoke('job');
    expect(revoked).toMatchObject({ state: 'revoked', receipt: { stopped: true } });
    expect(world.log).toEqual(['start v1 at 0', 'end v1']);
    expect(await registry.revoke('job')).toEqual(revoked);
  });

  test('says so when the code ignores it, and that code still blocks a barrier', async () => {
    const { registry, world, begin, agent } = await workshop();
    await begin('deaf', []);
    expect((await registry.revoke('job', { graceMs: 10 })).receipt.stopped).toBe(false);
    expect(agent.status().pins).toBe(1);
    world.allow();
    await expect.poll(() => agent.status().pins).toBe(0);
  });

  test('ends a held order', async () => {
    const { registry, begin, hold } = await workshop();
    await begin();
    await hold();
    expect(await registry.revoke('job')).toMatchObject({ state: 'revoked', receipt: { stopped: true } });
  });
});
