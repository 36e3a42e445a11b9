import { describe, expect, test } from 'vitest';
import { failureOf } from '../support/fleet.js';
import { jobs, pinsOf, workshop } from './support.js';

/** Begins a barrier push, and resolves once the target is held. */
async function barrier({ registry, agent }, version, options) {
  const pushing = registry.push(await jobs(version), { barrier: true, ...options });
  pushing.catch(() => {});
  await expect.poll(() => agent.status().held).toBe(true);
  return { pushing };
}

describe('a barrier push', () => {
  test('swaps only once the old call has ended, and resolves with the order rebound', async () => {
    const shop = await workshop();
    const { registry, world, agent } = shop;
    const cleaningOn = [];
    world.cleanUp = () =>
      new Promise((resolve) => setTimeout(resolve, 50)).then(() => cleaningOn.push(agent.generation));
    await shop.begin();
    const { pushing } = await barrier(shop, 2);
    world.allow(1);
    await pushing;
    expect(await registry.observe('job')).toMatchObject({
      state: 'running',
      generation: 2,
      lease: { number: 2 },
    });
    expect(pinsOf(registry)).toEqual({ 1: 0, 2: 1 });
    world.allow();
    await shop.ended();
    expect(world.log).toEqual(['start v1 at 0', '0 v1', 'end v1', 'start v2 at 1', '1 v2', '2 v2', 'end v2']);
    expect(cleaningOn).toEqual([1, 2]);
    expect(agent.status().draining).toEqual([]);
  });

  test('rebinds an order that an operator holds', async () => {
    const shop = await workshop();
    await shop.begin();
    await shop.hold();
    await shop.registry.push(await jobs(2), { barrier: true });
    expect(await shop.registry.observe('job')).toMatchObject({ state: 'running', generation: 2 });
  });

  test('is implied by a migration, whose state the order then finds', async () => {
    const tally = (options) => `import { state } from 'rootswap/hot';
      const tally = state('tally', () => ({ items: 0 }), ${options});
      export async function add(order) {
        for (let item = order.state ?? 0; item < 3; item++) {
          await world.turn();
          tally.items++;
          await order.checkpoint(item + 1);
        }
        return tally;
      }`;
    const shop = await workshop({ more: tally('{ version: 1 }') });
    await shop.begin('add', []);
    const migrating = tally(
      '{ version: 2, migrations: { 2: { up: (old) => ({ ...old, atSwap: old.items }) } } }',
    );
    const pushing = shop.registry.push(await jobs(2, migrating));
    await expect.poll(() => shop.agent.status().held).toBe(true);
    shop.world.allow();
    await pushing;
    expect(await shop.ended()).toMatchObject({ generation: 2, result: { items: 3, atSwap: 1 } });
  });

  test('is refused, naming each order whose export is gone', async () => {
    const shop = await workshop({ more: 'export const old = count;' });
    for (const id of ['first', 'second']) await shop.begin('old', [1], { id });
    await shop.begin('count', [1]);
    const error = await failureOf(shop.registry.push(await jobs(2), { barrier: true }));
    expect(error).toMatchObject({ code: 'order-refused', phase: 'hold', target: 'a' });
    expect(error.message).toMatch(/first: jobs exports no function old.*second: /);
    expect(error.message).not.toContain('job:');
    shop.world.allow();
    expect((await shop.ended('first')).result.version).toBe(1);
  });

  test('is refused, naming an order that reaches no checkpoint', async () => {
    const shop = await workshop();
    await shop.begin('deaf', []);
    const error = await failureOf(shop.registry.push(await jobs(2), { barrier: true, drainTimeoutMs: 2500 }));
    expect(error).toMatchObject({ code: 'drain-timeout', message: expect.stringContaining('order job') });
    expect((await shop.registry.observe('job')).state).toBe('running');
  });

  test('that is discarded lets the order go on under its lease, on its own generation', async () => {
    const shop = await workshop();
    const { registry, world } = shop;
    const { lease } = await shop.begin();
    await registry.push(await jobs(2));
    const other = await shop.join('b');
    await other.ready;
    const stuck = other.pin();
    const { pushing } = await barrier(shop, 3);
    world.allow(1);
    await shop.until({ state: 'held', heldBy: 'barrier' });
    expect((await failureOf(registry.rebind('job'))).message).toContain('a barrier holds it');
    await registry.evict('b');
    await failureOf(pushing);
    stuck.release();
    world.allow();
    expect(await shop.ended()).toMatchObject({ lease, result: { version: 1 } });
    expect(world.log).toEqual(['start v1 at 0', '0 v1', 'end v1', 'start v1 at 1', '1 v1', '2 v1', 'end v1']);
  });

  test('makes a dispatch wait for the new generation', async () => {
    const shop = await workshop();
    const pin = shop.agent.pin();
    await barrier(shop, 2);
    const starting = shop.start();
    await shop.heard('order.stage');
    pin.release();
    expect((await starting).generation).toBe(2);
  });

  test('never lets a lease start that it passed while that was unarmed', async () => {
    const shop = await workshop();
    shop.link.lose.add('order.arm');
    await shop.start();
    await shop.registry.push(await jobs(2), { barrier: true });
    shop.link.lose.clear();
    shop.world.allow();
    await shop.ended();
    expect(shop.world.log).toEqual(['start v2 at 0', '0 v2', '1 v2', '2 v2', 'end v2']);
  });

  test('rebinds the order of a target that missed the swap, once that has caught up', async () => {
    const shop = await workshop();
    await shop.begin();
    shop.link.cutAt.add('swap');
    const { pushing } = await barrier(shop, 2);
    shop.world.allow();
    await pushing;
    await shop.until({ state: 'unknown' });
    shop.link.down = false;
    await shop.ended();
    expect(shop.world.log.filter((line) => /^\d/.test(line))).toEqual(['0 v1', '1 v2', '2 v2']);
  });
});
