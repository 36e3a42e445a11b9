import { expect, test } from 'vitest';
import { failureOf } from '../support/fleet.js';
import { begin, fleetOf, version } from './support.js';

async function timed(fleet, work) {
  const from = fleet.now;
  await work();
  return fleet.now - from;
}

test.each([
  { fault: 'slow-link', on: 'a', latencyMs: 250 },
  { fault: 'slow-link', bytesPerSecond: 100_000 },
  { fault: 'slow-store', latencyMs: 500 },
  { fault: 'slow-store', bytesPerSecond: 100_000 },
])('%j slows a push until it is ended', async (lasting) => {
  const { fleet } = await fleetOf({ a: {} });
  const push = (number) => timed(fleet, () => fleet.push(version(number, { bytes: 100_000 })));
  const end = fleet.faults.sustain(lasting);
  expect(await push(2)).toBeGreaterThanOrEqual(1000);
  end();
  await fleet.advance(1000);
  expect(await push(3)).toBeLessThan(200);
});

test('a slow link to one target leaves the others alone', async () => {
  const { fleet } = await fleetOf({ a: {} });
  fleet.faults.sustain({ fault: 'slow-link', on: 'b', latencyMs: 200 });
  expect(await timed(fleet, () => fleet.join('c'))).toBeLessThan(200);
  expect(await timed(fleet, () => fleet.join('b'))).toBeGreaterThan(1000);
});

test('a full store refuses pushes until the fleet is healed', async () => {
  const { fleet, a } = await fleetOf({ a: {} });
  fleet.faults.sustain({ fault: 'full-store' });
  for (const number of [2, 3]) expect((await failureOf(fleet.push(version(number)))).code).toBe('store-full');
  await fleet.heal();
  await fleet.push(version(4));
  expect(a.agent.module('app').version()).toBe(4);
});

test('a frozen target does nothing, and then takes up what it missed', async () => {
  const { fleet, a } = await fleetOf({ a: {} });
  const thaw = fleet.faults.sustain({ fault: 'frozen', on: 'a' });
  const push = begin(fleet, version(2));
  await fleet.advance(3000);
  expect(a.generation).toBe(1);
  thaw();
  expect(await fleet.until(push, 100)).toMatchObject({ generation: 2, targets: ['a'] });
});

test('a hanging probe times out every push', async () => {
  const { fleet } = await fleetOf({ a: {} }, { settings: { prepareTimeoutMs: 500 } });
  fleet.faults.sustain({ fault: 'hanging-probe', on: 'a' });
  for (const number of [2, 3]) expect((await failureOf(fleet.push(version(number)))).code).toMatch(/timeout/);
});

test('a crash loop leaves a member behind at each start', async () => {
  const { fleet, a } = await fleetOf({ a: {} });
  fleet.faults.sustain({ fault: 'crash-loop', on: 'a', upMs: 500 });
  await fleet.advance(1400);
  expect(fleet.registry.status().targets.map(({ name }) => name)).toEqual(['a', 'a.1', 'a.2', 'a.3']);
  await fleet.heal();
  expect(fleet.targets).toEqual([a]);
});

test('a burst dispatches every order, and one that names no export fails the test', async () => {
  const { fleet } = await fleetOf({ a: {} });
  const order = { id: 'ask', module: 'app', export: 'version' };
  fleet.faults.sustain({ fault: 'order-burst', count: 5, order });
  await fleet.advance(1000);
  for (const id of ['ask-1', 'ask-5'])
    expect(await fleet.until(fleet.registry.observe(id))).toMatchObject({ state: 'done' });
  fleet.faults.sustain({
    fault: 'order-burst',
    count: 1,
    order: { ...order, id: 'typo', export: 'verison' },
  });
  expect((await failureOf(fleet.advance(1000))).message).toContain('verison');
});

test.each([
  [{ fault: 'slow' }, /"slow" is no lasting fault.*slow-link/],
  [{ fault: 'slow-link', latency: 5 }, /latency/],
  [{ fault: 'slow-link', bytesPerSecond: 0 }, /bytesPerSecond/],
  [{ fault: 'crash-loop', on: 'a' }, /needs the option upMs/],
  [{ fault: 'frozen', on: 'b' }, /running processes: orchestrator-1, a\./],
])('%j is refused, with the cause', async (lasting, message) => {
  const { fleet } = await fleetOf({ a: {} });
  expect(() => fleet.faults.sustain(lasting)).toThrow(message);
});
