import { fork } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import path from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { connect } from '../../src/agent/index.ts';
import { sealReceipt, taskDigest } from '../../src/model/order.ts';
import { lead, open } from '../store/support.js';
import { bundleOf, fleet } from '../support/fleet.js';
import { folder } from '../support/folder.js';
import { queryAt, skipPostgres, startPostgres } from '../support/postgres.js';
import { full, long, patient, registryAt, report } from './support.js';

const heapMb = full ? 256 : 48;
/** One character beyond Latin-1 doubles a string in the heap, so the quick share fills it with half the data. */
const textOf = (n, length) => `${n}${full ? '' : '€'}`.padEnd(length, 'x');

async function inSmallHeap(options) {
  const child = fork(
    new URL('children/orders-in-small-heap.js', import.meta.url),
    [JSON.stringify(options)],
    {
      execArgv: [`--max-old-space-size=${heapMb}`],
    },
  );
  const exited = once(child, 'exit');
  onTestFinished(() => (child.kill('SIGKILL'), exited));
  const [up] = await Promise.race([once(child, 'message'), exited]);
  expect(up, 'the process lives').toBeTypeOf('object');
  expect(up).not.toBeNull();
  return { ...up, close: () => (child.send('close'), exited) };
}

async function onPostgres() {
  const postgres = await startPostgres();
  onTestFinished(() => postgres.close());
  return { store: await postgres.createDatabase() };
}

const resultOf = (n) => textOf(n, 100_000);

/** An ended order as store format 1 has it: one record, with the arguments and the result. */
function wholeRecord(n) {
  const id = `order-${n}`;
  const task = { module: 'jobs', export: 'job', args: [n], target: null, isolation: 'none', workspace: null };
  const request = taskDigest(task);
  const holder = { target: 'web', incarnation: 'first' };
  const lease = {
    key: 'key',
    number: 1,
    epoch: 1,
    generation: 1,
    manifest: request,
    ...holder,
    request,
    replaces: null,
  };
  const receipt = sealReceipt(id, lease, { outcome: 'done', result: resultOf(n), stopped: true });
  const position = { checkpoints: 1, checkpoint: n };
  const value = { format: 1, id, task, by: 'embedder', at: n, updatedAt: n, lease, position, receipt };
  return { kind: 'order', id, value };
}

describe.for([
  ['SQLite', false, async () => ({ dataDir: folder() })],
  ['PostgreSQL', skipPostgres, onPostgres],
])('on %s', ([name, skip, place]) => {
  test.skipIf(skip)('more results than the heap holds open, list, export and import', long, async () => {
    const count = full ? 10_000 : 250;
    const options = await place();
    const store = await open(options);
    const shop = await lead(store);
    for (let at = 0; at < count; at += 50) {
      await shop.write({ put: Array.from({ length: 50 }, (_, n) => wholeRecord(at + n)) });
    }
    await store.release(shop.epoch);
    await store.close();

    const check = async (where) => {
      const began = performance.now();
      const { url, operator, close } = await inSmallHeap(where);
      report({ name, count, heapMb, copied: 'copy' in where, openMs: Math.round(performance.now() - began) });
      const registry = await registryAt(url, operator);
      expect(await registry.inventory({ state: 'done' })).toHaveLength(count);
      const whole = { state: 'done', args: [7], checkpoint: 7, result: resultOf(7) };
      expect(await registry.observe('order-7')).toMatchObject(whole);
      expect(
        await registry.dispatch({ id: 'order-7', module: 'jobs', export: 'job', args: [7] }),
      ).toMatchObject(whole);
      await close();
    };
    await check(options);
    await check({ dataDir: folder(), copy: { of: options, file: path.join(folder(), 'backup') } });
  });
});

test('open orders with more arguments and checkpoints than the heap holds end whole', long, async () => {
  const count = full ? 300 : 50;
  const length = full ? 1_000_000 : 250_000;
  const { url, agent: token, operator } = await inSmallHeap({ dataDir: folder() });
  const world = { waiting: [] };
  const agent = await connect({ url, token, registry: 'shop', originals: { 'test:world': world } });
  onTestFinished(() => agent.close());
  const registry = await registryAt(url, operator);
  const source = `import world from 'test:world';
    export async function job(text, order) {
      await order.checkpoint(text);
      await new Promise((resolve) => world.waiting.push(resolve));
      return text;
    }`;
  await registry.push(await bundleOf({ 'jobs.js': source }));
  for (let n = 0; n < count; n++) {
    await registry.dispatch({ id: `order-${n}`, module: 'jobs', export: 'job', args: [textOf(n, length)] });
  }
  await expect.poll(() => world.waiting.length, patient).toBe(count);
  for (let n = 0; n < count; n++) {
    world.waiting[n]();
    const { args, checkpoint, result } = await registry.observe(`order-${n}`, { waitMs: 60_000 });
    expect([args[0], checkpoint, result].map((text) => text === textOf(n, length))).toEqual([
      true,
      true,
      true,
    ]);
  }
});

test.skipIf(skipPostgres)(
  "checkpoints do not write an order's arguments to the WAL again",
  long,
  async () => {
    const options = await onPostgres();
    const { registry, join } = await fleet(options);
    await join('web');
    const source = `export async function job(text, order) {
    for (let n = 0; ; n++) await order.checkpoint(n).then(() => new Promise((done) => setTimeout(done, 20)));
  }`;
    await registry.push(await bundleOf({ 'jobs.js': source }));
    // Random, since PostgreSQL compresses large values.
    const text = randomBytes(450_000).toString('base64');
    await registry.dispatch({ id: 'job', module: 'jobs', export: 'job', args: [text] });
    const sql = `select pg_current_wal_insert_lsn() - '0/0' as bytes`;
    const walBytes = async () => Number((await queryAt(options.store, sql))[0].bytes);
    const before = await walBytes();
    const checkpoints = full ? 500 : 40;
    await expect
      .poll(async () => (await registry.inventory())[0].checkpoints, patient)
      .toBeGreaterThan(checkpoints);
    const written = (await walBytes()) - before;
    report({ checkpoints, argumentBytes: text.length, walBytes: written });
    expect(written).toBeLessThan(text.length);
  },
);
