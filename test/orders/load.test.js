import { expect, test, vi } from 'vitest';
import { Pacer } from '../../src/agent/orders/pacer.ts';
import { Reports } from '../../src/agent/orders/reports.ts';
import { systemClock } from '../../src/model/clock.ts';
import { OrderWriter } from '../../src/orchestrator/orders/writer.ts';
import { long, patient } from '../faults/support.js';
import { failureOf } from '../support/fleet.js';
import { jobs, workshop } from './support.js';

const more = `export async function quiet(order) {
  await world.turn(order.signal);
  order.progress(1);
  await new Promise(() => {});
}
export async function large(text, order) {
  if (order.state) return [text, order.state];
  await world.turn(order.signal);
  await order.checkpoint(text + '!');
}`;

const disk = vi.hoisted(() => ({ wrap: undefined }));

vi.mock('../../src/store/open.ts', async (original) => {
  const real = await original();
  return { ...real, openStore: (options) => real.openStore(options).then(disk.wrap) };
});

/** A workshop whose store notes each write, and keeps writes of orders waiting while `gate.closed`. */
async function watched(options) {
  const gate = { closed: false, writes: [], waiting: [] };
  let real;
  const write = async (epoch, registry, write) => {
    gate.writes.push(write);
    if (gate.closed && isOfOrders(write)) await new Promise((resolve) => gate.waiting.push(resolve));
    return real.write(epoch, registry, write);
  };
  disk.wrap = (store) => ({ ...(real = store), write });
  const shop = await workshop({ more, ...options });
  disk.wrap = undefined;
  return { ...shop, gate, real };
}

const isOfOrders = ({ put = [] }) => put.some(({ kind }) => kind.startsWith('order'));
const sent = (link, type) => link.seen.filter((seen) => seen.type === type).length;

test('reports that are repeated while the store is slow are written once, in batches', long, async () => {
  const count = 40;
  const { gate, link, world, start, agent } = await watched();
  await Promise.all(Array.from({ length: count }, (_, n) => start('quiet', [], { id: `order-${n}` })));
  await expect.poll(() => agent.status().pins, patient).toBe(count);
  await expect.poll(() => sent(link, 'order.noted'), patient).toBeGreaterThanOrEqual(count);
  Object.assign(gate, { closed: true, writes: [] });
  link.seen.length = 0;
  // A released agent repeats a report at each heartbeat, under a new number.
  const released = vi.spyOn(Reports.prototype, 'heartbeat').mockImplementation(function () {
    if (this.pending) this.send();
  });
  world.allow();
  await expect.poll(() => sent(link, 'order.report'), patient).toBeGreaterThan(count * 8);
  gate.closed = false;
  for (const resolve of gate.waiting) resolve();
  await expect.poll(() => sent(link, 'order.noted'), patient).toBeGreaterThanOrEqual(count);
  released.mockRestore();
  const puts = () => gate.writes.flatMap(({ put = [] }) => put.map(({ kind }) => kind));
  await expect.poll(puts, patient).toEqual(Array(count).fill('order-head'));
  expect(gate.writes.length).toBeLessThan(count / 4);
});

test('an unanswered report is repeated ever more seldom, under its number', () => {
  const sends = [];
  let beat = 0;
  const reports = new Reports(({ seq }) => sends.push([beat, seq]));
  reports.enter('running');
  while (++beat < 50) reports.heartbeat();
  reports.noted(1);
  while (++beat < 100) reports.heartbeat();
  expect(sends).toEqual([0, 4, 12, 28, 44].map((at) => [at, 1]));
});

test('costly work on many orders leaves turns to the event loop, and keeps its order', async () => {
  let now = 0;
  const [timers, done] = [[], []];
  const pacer = new Pacer({ now: () => now, setTimeout: (fire) => timers.push(fire) });
  const results = [0, 1, 2, 3, 4].map((n) => pacer.run(() => ((now += 15), done.push(n), n)));
  const failed = failureOf(pacer.run(() => JSON.parse('{')));
  expect(done).toEqual([0, 1]);
  timers.shift()();
  expect(done).toEqual([0, 1, 2, 3]);
  timers.shift()();
  expect(await Promise.all(results)).toEqual([0, 1, 2, 3, 4]);
  expect(await failed).toBeInstanceOf(SyntaxError);
  expect(timers).toEqual([]);
});

test('a backlog enters the write queue one bounded batch at a time', async () => {
  const saves = [];
  const writer = new OrderWriter(systemClock, ({ put }) => new Promise((done) => saves.push({ put, done })));
  for (let n = 0; n < 70; n++)
    void writer.write({ put: [{ kind: 'order-receipt', id: `${n}`, value: n }] }, 2 ** 20);
  expect(writer.backlogged).toBe(true);
  for (let batch = 1; batch <= 5; batch++) {
    await expect.poll(() => saves.length).toBe(batch);
    expect(saves.at(-1).put).toHaveLength(2);
    saves.at(-1).done();
  }
  expect(writer.backlogged).toBe(false);
});

test('large arguments and checkpoints come back from the store for a rebind, also after a restart', async () => {
  const shop = await workshop({ more });
  const text = 'x'.repeat(50_000);
  await shop.begin('large', [text]);
  expect(await shop.hold()).toMatchObject({ args: [text], checkpoint: `${text}!` });
  await shop.restart();
  await shop.until({ state: 'held', checkpoints: 1 });
  await shop.registry.push(await jobs(2, more));
  await shop.registry.rebind('job');
  expect(await shop.ended()).toMatchObject({ generation: 2, result: [text, `${text}!`] });
});

test('a forgotten order leaves no record, and its id starts afresh', async () => {
  const { real, world, start, ended, registry } = await watched({ limits: { endedOrders: 1 } });
  world.allow();
  await start().then(() => ended());
  await start('echo', [1], { id: 'next' }).then(() => ended('next'));
  expect(await failureOf(registry.observe('job'))).toMatchObject({ code: 'unknown-order' });
  const kinds = ['order', 'order-head', 'order-checkpoint', 'order-receipt'];
  await expect.poll(() => real.findRecords('shop', kinds, ['job'])).toEqual([]);
  await start('echo', [2]);
  const again = await ended();
  expect([again.result, again.checkpoint]).toEqual([2, undefined]);
});
