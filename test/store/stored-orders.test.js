// Fixtures are never made again. An orchestrator wrote each of these, commit dd5e019 that of format 1, and stopped
// while its target `old` had open orders. `observed` is what it last said of each order. A continued order of
// `jobs.work` returns its generation's version, its first argument and its checkpoint.
import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { exportStore, importStore } from '../../src/store/index.js';
import { fleet } from '../support/fleet.js';
import { folder } from '../support/folder.js';

describe.for([
  [1, 'store-1-orders'],
  [2, 'store-2'],
])('work orders in format %i', ([format, name]) => {
  const fixture = (file) => path.join(import.meta.dirname, 'fixtures', name, file);
  const observed = JSON.parse(fs.readFileSync(fixture('observed')));
  const [ended, open] = [observed.filter((one) => one.receipt), observed.filter((one) => !one.receipt)];

  function copied() {
    const dataDir = folder();
    fs.copyFileSync(fixture('store.db'), path.join(dataDir, 'store.db'));
    return dataDir;
  }

  async function imported() {
    const dataDir = folder();
    await importStore(fixture('export'), { dataDir });
    return dataDir;
  }

  async function openWhole(dataDir) {
    const parts = await fleet({ dataDir, leaseMs: 3000, heartbeatMs: 300, drainTimeoutMs: 100 });
    const { registry } = parts;
    for (const order of ended) expect(await registry.observe(order.id)).toEqual(order);
    for (const order of open) {
      const { heldBy: _, ...stored } = order;
      expect(await registry.observe(order.id)).toMatchObject({ ...stored, state: 'unknown' });
    }
    expect(await registry.inventory()).toHaveLength(observed.length);
    return parts;
  }

  test('the export opens whole, at the first start and the second', async () => {
    expect(new Set(observed.map(({ state }) => state))).toEqual(
      new Set(['done', 'failed', 'revoked', 'held', 'running']),
    );
    const dataDir = await imported();
    await (await openWhole(dataDir)).orchestrator.close();
    await openWhole(dataDir);
  });

  test('the store opens whole, and its open orders continue from their checkpoints', async () => {
    const { registry, join } = await openWhole(copied());
    await (
      await join('new')
    ).ready;
    await registry.evict('old');
    for (const { id, args, checkpoint } of open) {
      await expect.poll(() => registry.rebind(id, { target: 'new' })).toMatchObject({ target: 'new' });
      const result = { version: 2, text: args[0], state: checkpoint };
      expect(await registry.observe(id, { waitMs: 30_000 })).toMatchObject({ args, checkpoint, result });
    }
  });

  test("an export keeps the store's format, and leaves the store as it is", async () => {
    const [dataDir, backup] = [copied(), path.join(folder(), 'backup')];
    await exportStore(backup, { dataDir });
    expect(fs.readFileSync(backup, 'utf8').split('\n')[0]).toBe(`rootswap-export ${format}`);
    expect(fs.readFileSync(backup).equals(fs.readFileSync(fixture('export')))).toBe(true);
    expect(fs.readFileSync(path.join(dataDir, 'store.db')).equals(fs.readFileSync(fixture('store.db')))).toBe(
      true,
    );
  });
});
