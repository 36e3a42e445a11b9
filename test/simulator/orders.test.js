import { expect, test } from 'vitest';
import { scriptedBundle, scriptedEngine } from '../../src/testing/index.ts';
import { fleetOf } from './support.js';

/** `job` takes 20 ms for each of `items`, with a checkpoint after each. */
const worker = {
  engine: (target) =>
    scriptedEngine(() => ({
      async job(items, context) {
        for (let item = context.state ?? 0; item < items; item++) {
          await new Promise((resolve) => target.run.life.setTimeout(resolve, 20));
          await context.checkpoint(item + 1);
        }
        return items;
      },
    })),
};

const dispatch = (fleet, items) =>
  fleet.until(fleet.registry.dispatch({ id: 'job', module: 'app', export: 'job', args: [items] }));
const observe = (fleet) => fleet.until(fleet.registry.observe('job'));

test('a receipt that met a full disk is stored once there is room', async () => {
  const { fleet, inject } = await fleetOf({ a: worker });
  await dispatch(fleet, 3);
  inject({ at: 'store.order', fault: 'full' });
  await fleet.advance(5000);
  expect(await observe(fleet)).toMatchObject({ state: 'done', result: 3 });
});

test('a held order is shown as held again after its revocation met a full disk', async () => {
  const { fleet, inject } = await fleetOf({ a: worker });
  await dispatch(fleet, 100);
  await fleet.until(fleet.registry.hold('job'));
  await fleet.advance(1000);
  inject({ at: 'order.revoke', fault: 'drop' });
  inject({ at: 'store.order', fault: 'full' });
  await expect(fleet.until(fleet.registry.revoke('job'))).rejects.toMatchObject({ code: 'store-full' });
  await fleet.advance(5000);
  expect((await observe(fleet)).state).toBe('held');
});

test("an order paused by a barrier whose swap failed goes on with the next push's code, never its old", async () => {
  const { fleet, inject } = await fleetOf({ a: worker });
  await dispatch(fleet, 20);
  inject({ at: 'engine.swap', fault: 'fail' });
  await fleet.push(scriptedBundle({ version: 2 }), { barrier: true });
  const { generation } = await fleet.push(scriptedBundle({ version: 3 }));
  await fleet.advance(5000);
  expect(await observe(fleet)).toMatchObject({ state: 'done', result: 20, lease: { generation } });
});

/** An order whose export adopts a worker, and returns at `finish()`. */
async function adopting(options) {
  const shop = { calls: 0 };
  const engine = () =>
    scriptedEngine(() => ({
      async job(_, context) {
        shop.calls++;
        await context.adopt(shop.worker.leader.pid);
        return new Promise((resolve) => (shop.finish = resolve));
      },
    }));
  Object.assign(shop, await fleetOf({ a: { engine, ...options } }));
  shop.worker = shop.fleet.simulation.workers.start(10);
  await dispatch(shop.fleet, 0);
  await shop.fleet.advance(500);
  return shop;
}

test.each([
  { at: 'order.stage', fault: 'drop' },
  { at: 'order.staged', fault: 'drop' },
  { at: 'order.arm', fault: 'drop' },
  { at: 'store.order', fault: 'full' },
])('a worker is resumed under one call, though its rebind meets $fault at $at', async (fault) => {
  const shop = await adopting();
  const { fleet, inject, worker } = shop;
  await fleet.until(fleet.registry.hold('job'));
  await fleet.advance(500);
  inject(fault);
  if (
    await fleet.until(
      fleet.registry.rebind('job').then(
        () => false,
        () => true,
      ),
    )
  ) {
    expect([(await observe(fleet)).state, worker.resumed]).toEqual(['held', expect.anything()]);
    await fleet.until(fleet.registry.rebind('job'));
  }
  await fleet.advance(5000);
  expect(worker).toMatchObject({ resumed: undefined, signalled: false });
  shop.finish('result');
  await fleet.advance(1000);
  expect([await observe(fleet), shop.calls]).toMatchObject([{ result: 'result', lease: { number: 2 } }, 1]);
});

test('a revoke reaches a held worker whose new lease was never armed', async () => {
  const { fleet, inject, worker } = await adopting();
  await fleet.until(fleet.registry.hold('job'));
  inject({ at: 'order.arm', fault: 'drop' });
  await fleet.until(fleet.registry.rebind('job'));
  await fleet.until(fleet.registry.revoke('job'));
  await fleet.advance(5000);
  expect(worker).toMatchObject({ resumed: undefined, signalled: true, owner: undefined });
});

test("a worker is stopped while its target has no lease, under onLeaseLost: 'hold'", async () => {
  const shop = await adopting({ onLeaseLost: 'hold' });
  const { fleet, worker } = shop;
  fleet.targets[0].isolate();
  await fleet.until(() => worker.resumed !== undefined);
  fleet.targets[0].rejoin();
  await fleet.until(() => worker.resumed === undefined);
  expect([worker.signalled, shop.calls]).toEqual([false, 1]);
});

/** A push commits while the worker's target is cut off. Back again, it cannot catch up while the order lasts. */
async function missPush({ fleet }, script, options) {
  const [a] = fleet.targets;
  a.isolate();
  await fleet.until(() => fleet.registry.status().targets.length === 0);
  await fleet.push(scriptedBundle({ version: 2, ...script }), { minTargets: 0, ...options });
  a.rejoin();
  await fleet.until(() => fleet.registry.status().targets[0]?.failure?.code === 'order-refused');
  return a;
}

test('a held worker is resumed on a target that is behind, which catches up once it has ended', async () => {
  const shop = await adopting();
  const { fleet, worker } = shop;
  await fleet.until(fleet.registry.hold('job'));
  const a = await missPush(shop, { state: 2 });
  await fleet.until(fleet.registry.rebind('job'));
  await fleet.until(() => worker.resumed === undefined);
  shop.finish('result');
  await fleet.heal();
  expect(await observe(fleet)).toMatchObject({ result: 'result', lease: { generation: 1 } });
  expect([a.generation, shop.calls, worker.signalled]).toEqual([2, 1, false]);
});

test.each(['serve', 'hold'])(
  'a worker whose target missed a barrier stays stopped until it is revoked, under onLeaseLost: %s',
  async (onLeaseLost) => {
    const shop = await adopting({ onLeaseLost });
    const { fleet, worker } = shop;
    const a = await missPush(shop, {}, { barrier: true });
    await fleet.advance(60_000);
    expect([a.generation, worker.resumed]).toEqual([1, expect.anything()]);
    await fleet.until(fleet.registry.revoke('job'));
    shop.finish();
    await fleet.heal();
    expect([a.generation, worker.signalled]).toEqual([2, true]);
  },
);
