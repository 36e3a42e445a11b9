import { describe, expect, test } from 'vitest';
import { failureOf } from '../support/fleet.js';
import { jobs, pinsOf, workshop } from './support.js';

const once = ['start v1 at 0', '0 v1', '1 v1', '2 v1', 'end v1'];

describe('when the orchestrator restarts', () => {
  test('a running order goes on under its lease, and pins its generation again', async () => {
    const shop = await workshop({ keep: 1 });
    const { lease } = await shop.begin();
    await shop.registry.push(await jobs(2));
    await shop.restart(() => shop.world.allow(1));
    expect(pinsOf(shop.registry)).toEqual({ 1: 1, 2: 0 });
    await shop.until({ state: 'running', checkpoint: 1, lease });
    expect(shop.registry.status().epoch).toBeGreaterThan(lease.epoch);
    shop.world.allow();
    expect((await shop.ended()).receipt.lease).toEqual(lease);
    expect(shop.world.log).toEqual(once);
  });

  test('a result from meanwhile is kept by the target, and then by the store', async () => {
    const shop = await workshop();
    await shop.begin();
    await shop.restart(async () => {
      shop.world.allow();
      await expect.poll(() => shop.world.log).toEqual(once);
    });
    const done = await shop.ended();
    expect(done.result).toEqual({ total: 3, version: 1 });
    await shop.restart(() => shop.agent.close());
    expect(await shop.start()).toEqual(done);
    expect(shop.world.log).toEqual(once);
  });

  test('a held order stays held, and can be rebound', async () => {
    const shop = await workshop();
    await shop.begin();
    await shop.hold();
    await shop.restart();
    await shop.until({ state: 'held', heldBy: 'operator' });
    expect((await shop.registry.rebind('job')).lease.epoch).toBe(shop.registry.status().epoch);
  });

  test('a lease that was stored and never armed is armed by the next epoch', async () => {
    const shop = await workshop();
    shop.world.allow();
    shop.link.cutAt.add('order.arm');
    await shop.start();
    await shop.restart();
    expect(shop.world.log).toEqual([]);
    shop.link.down = false;
    expect((await shop.ended()).state).toBe('done');
    expect(shop.world.log).toEqual(once);
  });
});

describe('when a target is lost', () => {
  test('its order is unknown and keeps its pin, until the target reports', async () => {
    const { registry, link, world, start, begin, until, ended, join } = await workshop();
    await begin();
    await (
      await join('b')
    ).ready;
    link.cut();
    await until({ state: 'unknown', failure: { code: 'target-lost' } });
    expect(pinsOf(registry)).toEqual({ 1: 1 });
    expect((await start()).state).toBe('unknown');
    expect((await failureOf(registry.rebind('job', { target: 'b' }))).message).toContain(
      'may be running it still',
    );
    world.allow();
    link.down = false;
    expect(await ended()).toMatchObject({ state: 'done', target: 'a' });
    expect(world.log).toEqual(once);
  });

  test("with onLeaseLost: 'hold', its order waits at a checkpoint for the lease", async () => {
    const { agent, link, world, begin, ended } = await workshop({
      leaseMs: 2000,
      agent: { onLeaseLost: 'hold' },
    });
    const { lease } = await begin();
    link.cut();
    await expect.poll(() => agent.status().held).toBe(true);
    world.allow();
    await expect.poll(() => agent.status().pins).toBe(0);
    expect(world.log).toEqual(['start v1 at 0', '0 v1', 'end v1']);
    link.down = false;
    expect(await ended()).toMatchObject({ state: 'done', lease });
    expect(world.log.slice(3)).toEqual(['start v1 at 1', '1 v1', '2 v1', 'end v1']);
  });

  test('revoking settles the order, and aborts it if the target comes back', async () => {
    const { registry, link, world, begin, until } = await workshop();
    await begin();
    link.cut();
    await until({ state: 'unknown' });
    expect(await registry.revoke('job')).toMatchObject({ state: 'revoked', receipt: { stopped: false } });
    expect(pinsOf(registry)).toEqual({ 1: 0 });
    link.down = false;
    await expect.poll(() => world.log).toEqual(['start v1 at 0', 'end v1']);
  });

  test('an agent that closes leaves its last checkpoint, from which a rebind continues', async () => {
    const { registry, agent, world, begin, until, ended, join } = await workshop({
      agent: { closeTimeoutMs: 20_000 },
    });
    await begin();
    await (
      await join('b')
    ).ready;
    const closing = agent.close();
    await new Promise(setImmediate);
    world.allow(1);
    await closing;
    await until({
      state: 'unknown',
      checkpoint: 1,
      failure: { message: expect.stringContaining('is gone') },
    });
    world.allow();
    expect(world.log).toEqual(['start v1 at 0', '0 v1', 'end v1']);
    await registry.rebind('job');
    expect(await ended()).toMatchObject({ state: 'done', target: 'b' });
    expect(world.log.slice(3)).toEqual(['start v1 at 1', '1 v1', '2 v1', 'end v1']);
  });

  test('an order that its closing agent aborts has not failed', async () => {
    const { agent, world, begin, until } = await workshop();
    await begin();
    await agent.close();
    expect(world.log).toEqual(['start v1 at 0', 'end v1']);
    await until({ state: 'unknown' });
  });

  test('before the lease is stored, the dispatch is refused and nothing runs', async () => {
    const { registry, link, world, start, heard } = await workshop();
    world.allow();
    link.cutAt.add('order.staged');
    expect(await failureOf(start())).toMatchObject({ code: 'target-lost', target: 'a' });
    link.down = false;
    await heard('order.drop');
    expect([await registry.inventory(), world.log]).toEqual([[], []]);
  });
});

test('a receipt that was lost on the way is sent again', async () => {
  const { link, world, begin, ended } = await workshop();
  await begin();
  link.lose.add('order.report');
  world.allow();
  await expect.poll(() => world.log).toEqual(once);
  link.lose.clear();
  expect((await ended()).state).toBe('done');
});
