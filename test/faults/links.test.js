import { fork } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { build } from '../../src/index.ts';
import { failureOf, logic, start, versionOn } from '../access/support.js';
import { folder } from '../support/folder.js';
import { slowLink } from '../support/slow-link.js';
import { full, long, patient, report } from './support.js';

const MB = 1_000_000;
const data = (bytes) => JSON.stringify(randomBytes(bytes / 2).toString('hex'));
const heavy = (bytes) => build(logic('heavy', { 'data.json': data(bytes) }));
const times = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)));
const burst = full
  ? { count: 100, bytes: MB, limits: {} }
  : { count: 20, bytes: MB / 5, limits: { bufferedBytes: MB } };

async function timed(work) {
  const began = performance.now();
  await work();
  return Math.round(performance.now() - began);
}

test('bursts of large arguments and results drop no link and no call', long, async () => {
  const { url, shop, target, client } = await start({ limits: burst.limits });
  const [toTarget, toClient] = [await slowLink(url), await slowLink(url)];
  await target({ url: toTarget.url });
  const far = (await client({ url: toClient.url })).registry('shop');
  await shop.push(logic(1, { 'make.js': 'export const text = (n, bytes) => String(n).padEnd(bytes);' }));
  const text = (index) => String(index).padEnd(burst.bytes);
  for (const [caller, registry] of Object.entries({ embedded: shop, remote: far })) {
    const all = async (call) => {
      const right = await times(burst.count, async (index) => (await call(index)) === text(index));
      expect(right).not.toContain(false);
    };
    const resultsMs = await timed(() => all((index) => registry.call('make', 'text', [index, burst.bytes])));
    const echoesMs = await timed(() => all((index) => registry.call('main', 'echo', [text(index)])));
    report({ caller, resultsMs, echoesMs });
  }
  expect([toTarget.connections, toClient.connections]).toEqual([1, 1]);
});

test('orders that end together with large results drop no link', long, async () => {
  const { url, shop, target } = await start({ limits: burst.limits });
  const link = await slowLink(url);
  await target({ url: link.url });
  const jobs = `let go; const gate = new Promise((resolve) => (go = resolve));
    export const open = () => go();
    export const job = async (bytes) => (await gate, 'x'.repeat(bytes));`;
  await shop.push(folder({ 'jobs.js': jobs }));
  await times(burst.count, (n) =>
    shop.dispatch({ id: `o${n}`, module: 'jobs', export: 'job', args: [burst.bytes] }),
  );
  await shop.call('jobs', 'open');
  const done = async () => (await shop.inventory({ state: 'done' })).length;
  const ms = await timed(() => expect.poll(done, { ...patient, interval: 200 }).toBe(burst.count));
  report({ orders: burst.count, ms, sentMB: link.bytes / MB });
  expect(link.connections).toBe(1);
});

test("a rollback overtakes the calls that wait on its client's link and its target's", long, async () => {
  const { url, shop, target, client } = await start();
  const [toTarget, toClient] = [await slowLink(url, { rate: MB }), await slowLink(url, { rate: MB })];
  const agent = await target({ url: toTarget.url });
  const far = (await client({ url: toClient.url })).registry('shop');
  await shop.push(logic(1));
  await shop.push(logic(2));
  const text = 'x'.repeat(MB);
  for (const registry of [shop, far])
    for (let n = 0; n < 20; n++) registry.call('main', 'echo', [text]).catch(() => {});
  const late = failureOf(shop.call('main', 'echo', [text], { timeoutMs: 100 }));
  report({ rollbackMs: await timed(() => far.rollback()) });
  expect(versionOn(agent)).toBe(1);
  expect(Math.max(toTarget.bytes, toClient.bytes)).toBeLessThan(15 * MB);
  expect(await late).toMatchObject({ code: 'timeout', message: expect.stringContaining('did not run') });
  toTarget.rate = toClient.rate = Infinity;
});

test('a module that takes longer than the lease arrives on one connection', long, async () => {
  const { url, shop, target } = await start(full ? {} : { leaseMs: 3000 });
  const link = await slowLink(url, { rate: full ? 2 * MB : MB });
  const agent = await target({ url: link.url });
  const bundle = await heavy(full ? 30 * MB : 4 * MB);
  report({ slowPushMs: await timed(() => shop.push(bundle)) });
  expect([versionOn(agent), link.connections]).toEqual(['heavy', 1]);
});

test("a target's download resumes after a lost link", long, async () => {
  const { url, shop, target } = await start();
  await shop.push(await heavy(6 * MB), { minTargets: 0 });
  const link = await slowLink(url, { cutAt: 5 * MB });
  const agent = await target({ url: link.url });
  await agent.ready;
  expect([agent.module('main').version(), link.connections]).toEqual(['heavy', 2]);
  expect(link.bytes).toBeLessThan(8 * MB);
});

test(
  'a time-out that was spent on transfer says so, and the next push goes on from there',
  long,
  async () => {
    const { url, shop, target } = await start();
    const link = await slowLink(url, { rate: MB });
    await target({ url: link.url });
    const bundle = await heavy(4 * MB);
    const failure = await failureOf(shop.push(bundle, { prepareTimeoutMs: 3000 }));
    expect(failure).toMatchObject({
      code: 'timeout',
      message: expect.stringContaining('spent on the transfer'),
    });
    link.rate = Infinity;
    await shop.push(bundle);
    expect(link.bytes).toBeLessThan(6.3 * MB);
  },
);

test('latency does not cap an upload or staging', long, async () => {
  const { url, target, client } = await start();
  const link = await slowLink(url, { delayMs: 100 });
  const agent = await target({ url: link.url });
  const far = (await client({ url: link.url })).registry('shop');
  const files = Object.fromEntries(Array.from({ length: 300 }, (_, n) => [`d${n}.json`, data(MB / 10)]));
  const { timings } = await far.push(await build(logic('many', files)));
  report({ megabytes: 30, roundTripMs: 200, timings });
  expect(versionOn(agent)).toBe('many');
});

test('a huge result or error is refused or cut, and a target with a small heap lives on', long, async () => {
  const { url, shop, token } = await start();
  const options = JSON.stringify({ url, token: await token('agent') });
  const child = fork(new URL('children/small-heap.js', import.meta.url), [options], {
    execArgv: ['--max-old-space-size=256'],
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  await once(child, 'message');
  const huge = `export const text = () => 'x'.repeat(1e8);
    export const bytes = () => Buffer.alloc(1e8);
    export const rows = () => new Array(1e5).fill({ row: 'x'.repeat(1000) });
    export const fail = () => { throw new Error(text()); };`;
  await shop.push(logic(1, { 'huge.js': huge }));
  for (const name of ['text', 'bytes', 'rows']) {
    const message = expect.stringMatching(`huge.${name} .*limits.callBytes`);
    expect(await failureOf(shop.call('huge', name))).toMatchObject({ code: 'limit-exceeded', message });
    await shop.dispatch({ id: name, module: 'huge', export: name, args: [] });
    expect(JSON.stringify(await shop.observe(name, { waitMs: 60_000 }))).toContain('limits.orderBytes');
  }
  expect((await failureOf(shop.call('huge', 'fail'))).message.length).toBe(4096);
  expect(await shop.call('main', 'version')).toBe(1);
});

test("a client's upload resumes after a lost link", long, async () => {
  const { url, target, client } = await start();
  const agent = await target();
  const link = await slowLink(url, { cutAt: 7 * MB, rate: 10 * MB });
  await (await client({ url: link.url })).registry('shop').push(await heavy(8 * MB));
  expect([versionOn(agent), link.connections]).toEqual(['heavy', 2]);
  expect(link.bytes).toBeLessThan(12 * MB);
});
