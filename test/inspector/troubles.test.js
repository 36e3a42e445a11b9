// What the orchestrator tells a page of the registries that it does not show.
import { expect, onTestFinished, test } from 'vitest';
import { stands, withWarning } from '../../src/feed/warnings.ts';
import { connectClient } from '../../src/index.ts';
import { versioned } from '../support/fleet.js';
import { fleet, fleetBehind, reverseProxy } from './support.js';

const failingHook = {
  'hook.js':
    "import { onActivate } from 'rootswap/hot';\nonActivate(() => { throw new Error('port taken'); });",
};
const hookFailed = ['A hook failed in generation 1'];

async function headlinesOf({ orchestrator, url }) {
  const client = await connectClient({ url, token: await orchestrator.createToken({ role: 'viewer' }) });
  onTestFinished(() => client.close());
  return async () => (await client.request('troubles', {})).map(({ headline }) => headline);
}

test('a failed hook is still told of when only the target that gave it first has left', async () => {
  const parts = await fleet();
  const { registry, join } = parts;
  const headlines = await headlinesOf(parts);
  const agents = { a: await join('a'), b: await join('b') };
  expect(await headlines()).toEqual([]);
  const { warnings } = await registry.push(await versioned(1, failingHook));
  await agents[warnings[0].target].close();
  await expect.poll(() => registry.status().targets.length).toBe(1);
  await expect.poll(headlines).toEqual(hookFailed);
});

test('a failed hook is still told of after a restart', async () => {
  const proxy = await reverseProxy();
  const first = await fleetBehind(proxy);
  await first.join('a', { url: proxy.publicUrl });
  await first.registry.push(await versioned(1, failingHook));
  proxy.cut();
  await first.orchestrator.close();
  const second = await fleetBehind(proxy, { dataDir: first.dataDir });
  await expect.poll(await headlinesOf(second)).toEqual(hookFailed);
});

test.each([
  ['onActivate', 'onActivate(() => fail);'],
  ['onDispose', 'onDispose(fail);'],
  ['state', "state('pool', () => ({}), { dispose: fail });"],
  ['setInterval', 'onActivate(() => void setInterval(() => {}, 600_000).unref());'],
])('what %s left behind is not blamed on the generation that a rollback restored', async (_, code) => {
  const parts = await fleet();
  const { registry, join } = parts;
  await join('a');
  const hook = `import { onActivate, onDispose, state } from 'rootswap/hot';
const fail = () => { throw new Error('still open'); };
${code}`;
  await registry.push(await versioned(1));
  await registry.push(await versioned(2, { 'hook.js': hook }));
  await registry.rollback();
  await expect.poll(await headlinesOf(parts)).toEqual(['Old code was not cleaned up']);
});

test('a warning that many targets gave stands while one of them may be there', () => {
  const failure = { code: 'hook-failed', phase: 'swap', message: 'port taken' };
  const heard = (...given) =>
    given
      .map(([generation, target]) => ({ at: 0, generation, failure: { ...failure, target } }))
      .reduce(withWarning, [])[0];
  const three = heard([1, 'a'], [2, 'b'], [2, 'c']);
  expect(['a', 'b', 'c'].filter((name) => stands(three, 2, new Set([name])))).toEqual(['b', 'c']);
  expect(stands(three, 3, new Set(['c']))).toBe(false);

  const crowd = heard(...Array.from({ length: 500 }, (_, n) => [1, `web-${n}`]));
  expect(crowd.alsoOn.length).toBe(100);
  expect(stands(crowd, 1, new Set(['web-0']))).toBe(true);
});
