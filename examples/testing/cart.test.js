// Run it with: npx vitest run examples/testing
import { build } from 'rootswap';
import { createFleet, simulate } from 'rootswap/testing';
import { expect, onTestFinished, test } from 'vitest';

const v1 = await build(new URL('v1', import.meta.url));
const v2 = await build(new URL('v2', import.meta.url));
const cartOn = (target) => target.agent.module('cart');

test('a cart survives a migration whose leader dies at the commit', async () => {
  const fleet = await createFleet({ orchestrators: 2 });
  onTestFinished(() => fleet.close());
  const web = await fleet.join('web-1');
  await fleet.push(v1);
  cartOn(web).add(12);

  fleet.faults.inject({ at: 'store.commit', fault: () => fleet.leader.crash() });
  await expect(fleet.push(v2, { barrier: true })).rejects.toMatchObject({ code: 'outcome-unknown' });
  expect(web.agent.status().held).toBe(true);

  await fleet.heal();
  expect(cartOn(web).total()).toBe('12.00 EUR');
  await fleet.rollback();
  expect(cartOn(web).total()).toBe('12 EUR');
});

test('no cart is lost, whichever message is', async () => {
  const steps = ['prepare', 'prepared', 'hold', 'held', 'swap', 'swapped'];
  await simulate({
    seeds: steps.length * 2,
    async play(fleet, seed) {
      const targets = [await fleet.join('web-1'), await fleet.join('web-2')];
      await fleet.push(v1);
      for (const target of targets) cartOn(target).add(5);

      fleet.faults.inject({ at: steps[seed % steps.length], fault: seed > steps.length ? 'cut' : 'drop' });
      const committed = await fleet.push(v2).then(Boolean, () => false);
      await fleet.heal();
      for (const target of targets) expect(cartOn(target).total()).toBe(committed ? '5.00 EUR' : '5 EUR');
    },
  });
});
