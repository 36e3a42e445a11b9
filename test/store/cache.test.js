import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { AgentCache } from '../../src/agent/cache.js';
import { sha256 } from '../../src/model/digest.js';
import { folder } from '../support/folder.js';
import { entryOf, rotating } from './entries.js';
import { start } from './processes.js';
import { failure } from './support.js';

const first = entryOf(1, { 'a.js': '1', 'lib/b.js': '1' });
const second = entryOf(2, { 'a.js': '1', 'lib/b.js': '2' });
const read = (dir, registry = 'shop') => new AgentCache(dir, registry).read();

async function filled(entry = first) {
  const dir = folder();
  const cache = new AgentCache(dir, 'shop');
  await cache.write(entry);
  const own = path.join(dir, fs.readdirSync(dir)[0]);
  const artifacts = path.join(own, 'artifacts');
  const artifact = path.join(artifacts, entry.manifest.modules[0].artifact);
  return { dir, cache, own, artifacts, artifact, entry: path.join(own, 'entry') };
}

test('there is nothing before the first write, and reading makes nothing', async () => {
  const dir = folder();
  expect(await read(path.join(dir, 'missing'))).toBeUndefined();
  expect(fs.readdirSync(dir)).toEqual([]);
});

test('a write adds only the artifacts it lacks, and removes those it no longer needs', async () => {
  const { dir, own, artifacts, artifact } = await filled();
  expect(await read(dir)).toEqual(first);
  const { ino } = fs.statSync(artifact);
  await new AgentCache(dir, 'shop').write(second);
  expect(await read(dir)).toEqual(second);
  expect(fs.statSync(artifact).ino).toBe(ino);
  expect(fs.readdirSync(artifacts)).toEqual([...second.artifacts.keys()].sort());
  expect(fs.readdirSync(own)).toEqual(['.gitignore', 'artifacts', 'entry']);
});

test('of writes that overlap, the last stays', async () => {
  const { dir, cache } = await filled();
  await Promise.all(Array.from({ length: 50 }, (_, n) => cache.write(rotating(n))));
  expect(await read(dir)).toEqual(rotating(49));
});

test('a write that fails leaves the last entry, and nothing of its own', async () => {
  const { dir, cache, own, artifacts } = await filled();
  const lacking = entryOf(2, { 'x.js': '1', 'y.js': '1' });
  lacking.artifacts.delete(lacking.manifest.modules[1].artifact);
  expect((await failure(cache.write(lacking))).message).toContain('lacks artifact');
  expect(await read(dir)).toEqual(first);
  expect([fs.readdirSync(own).length, fs.readdirSync(artifacts).length]).toEqual([3, 2]);
  await cache.write(second);
  expect(await read(dir)).toEqual(second);
});

describe('an entry is refused, and then repaired, when', () => {
  const edit = (file, change) => fs.writeFileSync(file, change(fs.readFileSync(file, 'latin1')), 'latin1');
  const forge = (file, change) => {
    const body = JSON.stringify(change(JSON.parse(fs.readFileSync(file, 'utf8').split('\n')[1])));
    fs.writeFileSync(file, `rootswap-cache 1 ${sha256(body)}\n${body}`);
  };
  const directory = (file) => (fs.rmSync(file), fs.mkdirSync(file));
  test.each([
    ['it is empty', ({ entry }) => fs.truncateSync(entry), /half-written/],
    ['it is cut short', ({ entry }) => fs.truncateSync(entry, 200), /half-written/],
    ['its number is altered', ({ entry }) => edit(entry, (text) => text.replace('n":1', 'n":9')), /altered/],
    [
      'it is newer',
      ({ entry }) => edit(entry, (text) => text.replace(' 1 ', ' 2 ')),
      /format 2/,
      'store-newer',
    ],
    ['it is a directory', ({ entry }) => directory(entry), /EISDIR/],
    ['it has another shape', ({ entry }) => forge(entry, () => null), /cannot be used/],
    [
      "it is another registry's",
      ({ entry }) => forge(entry, (e) => ({ ...e, registry: 'x' })),
      /another registry/,
    ],
    [
      'it names a path',
      ({ entry }) => forge(entry, (e) => ({ ...e, artifacts: ['../entry'] })),
      /other than/,
    ],
    [
      'it lacks a module',
      ({ entry }) => forge(entry, (e) => ({ ...e, artifacts: [e.artifacts[0]] })),
      /manifest/,
    ],
    ['an artifact is missing', ({ artifact }) => fs.rmSync(artifact), /artifact \w+ is missing/],
    [
      'an artifact is altered',
      ({ artifact }) => edit(artifact, (text) => `${text.slice(0, -1)}9`),
      /altered/,
    ],
    ['an artifact is a directory', ({ artifact }) => directory(artifact), /EISDIR/],
  ])('%s', async (_, harm, message, code = 'store-damaged') => {
    for (const restarted of [false, true]) {
      const made = await filled();
      harm(made);
      expect(await failure(made.cache.read())).toMatchObject({
        code,
        message: expect.stringMatching(message),
      });
      await (restarted ? new AgentCache(made.dir, 'shop') : made.cache).write(second);
      expect(await read(made.dir)).toEqual(second);
    }
  });
});

test('registries of any name stay apart, inside the directory and private', async () => {
  const outer = folder();
  const dir = path.join(outer, 'cache');
  const names = ['shop', 'Shop', '..', '../../x', '/etc', 'a\0', '\ud800', '\udc00', 'CON', 'x'.repeat(500)];
  await Promise.all(names.map((name, n) => new AgentCache(dir, name).write(rotating(n))));
  for (const [n, name] of names.entries()) expect(await read(dir, name)).toEqual(rotating(n));
  expect(fs.readdirSync(outer)).toEqual(['cache']);
  if (process.platform === 'win32') return;
  for (const name of fs.readdirSync(outer, { recursive: true })) {
    expect(fs.statSync(path.join(outer, name)).mode & 0o077, name).toBe(0);
  }
});

test('a link in place of its directory is not followed', async () => {
  const { dir, cache, artifacts } = await filled();
  const other = folder({ 'precious.txt': 'mine' });
  fs.rmSync(artifacts, { recursive: true });
  fs.symlinkSync(other, artifacts, 'junction');
  await cache.write(second);
  expect(fs.readdirSync(other)).toEqual(['precious.txt']);
  expect(await read(dir)).toEqual(second);
});

test('what a dead writer left is cleared in time', async () => {
  const { cache, own, artifacts, entry } = await filled();
  const left = ['dead.pending', 'dead.sweep', `artifacts/${sha256('')}.dead`].map((name) =>
    path.join(own, name),
  );
  for (const file of left) {
    fs.copyFileSync(entry, file);
    fs.utimesSync(file, 1, 1);
  }
  await cache.write(second);
  expect([fs.readdirSync(own).length, fs.readdirSync(artifacts).length]).toEqual([3, 2]);
});

test('processes that write and read together always find a whole entry', async () => {
  const dir = folder();
  const writers = [0, 1001, 2002].map((from) => start('cache-writer', dir, from, 100));
  expect(await Promise.all(writers.map(({ exited }) => exited))).toEqual([0, 0, 0]);
});

test('a writer killed at any instant leaves the entry it confirmed, or the next', async () => {
  for (let round = 1; round <= 6; round++) {
    const dir = folder();
    const writer = start('cache-writer', dir, 1, 10_000);
    await writer.printed(round);
    writer.kill();
    await writer.exited;
    const found = await read(dir);
    expect(found.generation - writer.lines.length).toBeOneOf([0, 1]);
    expect(found).toEqual(rotating(found.generation));
  }
});

test('a cache of format 1 is still read', async () => {
  expect(await read(path.join(import.meta.dirname, 'fixtures/cache-1'))).toEqual(first);
});
