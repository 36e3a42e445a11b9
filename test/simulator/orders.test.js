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
