import { expect, test } from 'vitest';
import { bslEngine } from '../../src/bsl.js';
import { fleet } from '../engines/fleet.js';
import { folder } from '../support/folder.js';
import { Platform } from './platform/index.js';
import { lostReply, refusal, version } from './support.js';

async function serving() {
  const { registry, join } = await fleet();
  const platform = new Platform();
  const start = () => join('base', bslEngine({ execute: platform.execute, checkMs: 20 }));
  const agent = await start();
  await registry.push(await version(1));
  const sum = () => registry.call('РАСЧЕТ', 'сумма', []);
  const settled = async (generation) => {
    await expect.poll(() => platform.activeKey).toBe(`generation-${generation}`);
    await expect
      .poll(() => registry.status())
      .toMatchObject({ state: 'ready', targets: [{ state: 'ready', generation }] });
    await expect.poll(() => [platform.roots, platform.leftovers]).toEqual([[`generation-${generation}`], []]);
  };
  return { registry, join, platform, agent, start, sum, settled };
}

test('an order is refused, since 1C could not be given its context', async () => {
  const { registry } = await serving();
  await expect(registry.dispatch({ module: 'РАСЧЕТ', export: 'сумма' })).rejects.toThrow(
    'runs calls, not orders',
  );
});

test('1C restarts behind a live agent, which registers again and catches up', async () => {
  const { registry, platform, sum, settled } = await serving();
  await registry.push(await version(2));
  platform.restart();
  await settled(2);
  expect([await sum(), platform.connects]).toEqual([2, 1]);
  await registry.rollback();
  expect(await sum()).toBe(1);
});

test('1C restarts between prepare and swap, and the commit is carried out afterwards', async () => {
  const { registry, platform, sum, settled } = await serving();
  platform.inject('swap', (run) => (platform.restart(), run()));
  expect(await registry.push(await version(2))).toMatchObject({ generation: 2, inDoubt: ['base'] });
  await settled(2);
  expect(await sum()).toBe(2);
});

test("a swap's lost reply is settled without the orchestrator noticing", async () => {
  const { registry, platform, settled } = await serving();
  platform.inject('swap', lostReply);
  expect(await registry.push(await version(2))).toMatchObject({ targets: ['base'], inDoubt: [] });
  await settled(2);
});

test('an agent restarts on a live session, which serves meanwhile and registers nothing twice', async () => {
  const { platform, agent, start, sum, settled } = await serving();
  await agent.close();
  expect(platform.activeKey).toBe('generation-1');
  await start();
  await settled(1);
  expect([await sum(), platform.connects]).toEqual([1, 1]);
});

test('an agent that starts before 1C catches up once 1C answers', async () => {
  const { registry, platform, agent, start, settled } = await serving();
  await agent.close();
  platform.restart();
  platform.down = true;
  await start();
  await expect.poll(() => registry.status().targets[0]?.failure?.message).toContain('connection refused');
  platform.down = false;
  await settled(1);
});

test("one target's refusal discards the candidate in another's session", async () => {
  const { registry, join, platform } = await serving();
  const other = new Platform();
  await (
    await join('other', bslEngine({ execute: other.execute }))
  ).ready;
  await expect.poll(() => registry.status().targets.map(({ state }) => state)).toEqual(['ready', 'ready']);
  let created = 0;
  const secondFails = (real, ...args) => (++created === 1 ? real(...args) : undefined);
  platform.calls.create = other.calls.create = secondFails;
  expect((await refusal(registry.push(await version(2)))).code).toBe('probe-failed');
  for (const one of [platform, other]) {
    await expect
      .poll(() => [one.activeKey, one.roots, one.leftovers])
      .toEqual(['generation-1', ['generation-1'], []]);
  }
  expect([...platform.sent('discard'), ...other.sent('discard')]).toHaveLength(1);
});

test('a folder of JavaScript is refused by a BSL target', async () => {
  const { registry, sum } = await serving();
  const error = await refusal(registry.push(folder({ 'a.js': 'export const a = 1;' })));
  expect(error).toMatchObject({ code: 'engine-mismatch', target: 'base' });
  expect(await sum()).toBe(1);
});
