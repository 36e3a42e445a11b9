import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { silentLogger } from '../../src/model/logger.js';
import { exportStore, importStore } from '../../src/store/index.js';
import { query } from '../../src/store/sql/database.js';
import { migrations } from '../../src/store/sql/format.js';
import { SqliteDatabase } from '../../src/store/sqlite/database.js';
import { SqliteFile } from '../../src/store/sqlite/file.js';
import { folder } from '../support/folder.js';
import { storeContract } from './contract.js';
import { start } from './processes.js';
import { failure, fill, lead, open, snapshot } from './support.js';

const fixture = (name) => path.join(import.meta.dirname, 'fixtures', name);

async function filled() {
  const dataDir = folder();
  const store = await open({ dataDir });
  await fill(store);
  const before = await snapshot(store);
  await store.close();
  return { dataDir, before, file: path.join(dataDir, 'store.db') };
}

describe('the contract', () =>
  storeContract(() => {
    const dataDir = folder();
    return () => open({ dataDir });
  }));

test('a second opener is refused by name, and opens at once after kill -9', async () => {
  const dataDir = folder();
  const child = start('committer', JSON.stringify({ dataDir }));
  await child.printed(1);
  expect(await failure(open({ dataDir }))).toMatchObject({
    code: 'store-locked',
    message: expect.stringContaining(`pid ${child.pid}`),
  });
  child.kill();
  expect(await (await open({ dataDir })).registries()).toEqual(['shop']);
});

test('a writer killed at any instant leaves its last confirmed commit or the next, whole', async () => {
  const dataDir = folder();
  for (const commits of [1, 7, 3, 20, 11]) {
    const child = start('committer', JSON.stringify({ dataDir }));
    await child.printed(commits);
    child.kill();
    await child.exited;
    const store = await open({ dataDir });
    const { generation } = (await store.load('shop')).generations.at(-1);
    expect(generation - Number(child.lines.at(-1))).toBeOneOf([0, 1]);
    expect((await store.records('shop', 'order')).get('last')).toBe(generation);
    await store.close();
  }
});

test('a commit with no room is refused whole, and the next one that fits succeeds', async () => {
  const exec = vi.spyOn(SqliteFile.prototype, 'exec');
  const store = await open({ dataDir: folder() });
  const shop = await lead(store);
  await shop.commit({ 'a.js': '1' });
  const file = exec.mock.contexts.at(-1);
  exec.mockRestore();
  // SQLite reports this limit exactly as it does a full disk.
  file.exec('pragma rootswap.max_page_count = 100');
  const before = await snapshot(store);
  expect((await failure(shop.commit({ 'a.js': 'x'.repeat(1e6) }))).code).toBe('store-full');
  expect(await snapshot(store)).toEqual(before);
  expect((await shop.commit({ 'a.js': '2' })).generation).toBe(2);
});

test.each([
  ['cut short', (bytes) => bytes.subarray(0, bytes.length / 2)],
  ['not a database', () => Buffer.alloc(8192, 'text')],
])('a store that is %s is named as damaged, and left as it is', async (_, spoil) => {
  const { dataDir, file } = await filled();
  const spoilt = spoil(fs.readFileSync(file));
  fs.writeFileSync(file, spoilt);
  expect((await failure(open({ dataDir }))).code).toBe('store-damaged');
  expect(fs.readFileSync(file).equals(spoilt)).toBe(true);
});

test('a flipped bit never kills the process or yields other code', async () => {
  const child = start('opener', fixture('store-1/store.db'), folder(), 150);
  expect(await child.exited).toBe(0);
  expect(new Set(child.lines)).toEqual(new Set(['same code', 'store-damaged']));
});

test('a migration is one transaction, and an older rootswap refuses its result', async () => {
  const { dataDir, before } = await filled();
  const addNote = () => query('alter table rootswap.history add column note text');
  const migrate = (...steps) => SqliteDatabase.open(dataDir, silentLogger, [...migrations, ...steps]);
  await failure(migrate(addNote, () => query('select * from absent')));
  const store = await open({ dataDir });
  expect(await snapshot(store)).toEqual(before);
  await store.close();
  await (await migrate(addNote)).close();
  expect(await failure(open({ dataDir }))).toMatchObject({
    code: 'store-newer',
    message: expect.stringContaining('Upgrade rootswap'),
  });
});

test('the file stops growing once old generations and history are dropped', async () => {
  const dataDir = folder();
  const store = await open({ dataDir });
  const shop = await lead(store);
  const sizeAfter = async (commits) => {
    for (let left = commits; left > 0; left--) {
      await shop.commit({ 'a.js': `${shop.generation}`.padEnd(20_000) }, { drop: [shop.generation - 9] });
    }
    return fs.readdirSync(dataDir).reduce((sum, name) => sum + fs.statSync(path.join(dataDir, name)).size, 0);
  };
  const size = await sizeAfter(1100);
  expect(await sizeAfter(500)).toBeLessThan(size * 1.1);
});

test('a store and an export of format 1 open whole', async () => {
  const { registries } = (await filled()).before;
  const [copied, imported] = [folder(), folder()];
  fs.copyFileSync(fixture('store-1/store.db'), path.join(copied, 'store.db'));
  await importStore(fixture('store-1/export'), { dataDir: imported });
  const [first, second] = [await open({ dataDir: copied }), await open({ dataDir: imported })];
  expect((await snapshot(first)).registries).toEqual(registries);
  expect(await snapshot(second)).toEqual(await snapshot(first));
});

test('a spoilt export, or a store that is not empty, is refused with nothing changed', async () => {
  const { dataDir, before } = await filled();
  const backup = path.join(folder(), 'backup');
  await exportStore(backup, { dataDir });
  expect((await failure(importStore(backup, { dataDir }))).message).toContain('not empty');
  expect(await snapshot(await open({ dataDir }))).toEqual(before);
  fs.truncateSync(backup, fs.statSync(backup).size - 20);
  const fresh = folder();
  expect((await failure(importStore(backup, { dataDir: fresh }))).code).toBe('store-damaged');
  expect(fs.readdirSync(fresh)).toEqual([]);
});
