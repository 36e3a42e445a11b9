// `rootswap-files` outlives an upgrade, and holds the only copy of what an app wrote. The fixture is the base of a
// supervisor that was killed in its second generation, with `<base>` and `<inode of …>` for what differs by machine.
// It is never made again: a new format gets a new fixture.
import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { inodeOf } from '../../dist/src/engines/process/directories/links.js';
import { has, read, supervisor } from '../support/directories.js';
import { folder } from '../support/folder.js';

const pushed = { 'db.json': 'pushed', 'untouched.txt': 'pushed', 'seed.json': 'seed' };

function restore(fixture) {
  const base = fs.realpathSync(folder({}));
  const at = (name) => path.join(base, name);
  const text = fs.readFileSync(path.join(import.meta.dirname, '../store/fixtures', fixture), 'utf8');
  const entries = Object.entries(JSON.parse(text.replaceAll('<base>', base)));
  for (const [name, entry] of entries) {
    fs.mkdirSync(path.dirname(at(name)), { recursive: true });
    if (entry.symlink) fs.symlinkSync(entry.symlink, at(name));
    else if (entry.hardLink) fs.linkSync(at(entry.hardLink), at(name));
    else fs.writeFileSync(at(name), entry);
  }
  for (const [name, entry] of entries.filter(([name]) => name.endsWith('.record.json'))) {
    const record = entry.replace(/<inode of (.*?)>/g, (_, file) => inodeOf(at(file)));
    fs.writeFileSync(at(name), record);
  }
  return base;
}

async function restarted() {
  const base = restore('rootswap-files-1');
  const next = supervisor(base, { shared: ['seed.json'] });
  return { base, next, directory: await next.push(pushed) };
}

test('linked.json of format 1 keeps a path linked that is no longer ignored', async () => {
  const { directory } = await restarted();
  expect(read(directory, 'uploads/photo.txt')).toBe('photo');
});

test('seeded.json of format 1 keeps a shared file deleted that the app has deleted', async () => {
  const { base, directory } = await restarted();
  expect([has(base, 'seed.json'), has(directory, 'seed.json')]).toEqual([false, false]);
});

test("a record of format 1 tells what a killed supervisor's app created and changed", async () => {
  const { base, next, directory } = await restarted();
  const names = ['notes.txt', 'late.txt', 'db.json', 'untouched.txt'];
  expect(names.map((name) => read(directory, name))).toEqual([
    'from generation 1',
    'from generation 2',
    'written',
    'pushed',
  ]);
  const listed = (name) => fs.readdirSync(path.join(base, 'rootswap-files', name));
  expect([listed('kept'), listed('changed')]).toEqual([['late.txt', 'notes.txt'], ['db.json']]);
  expect(has(base, 'rootswap-files/set-aside')).toBe(false);
  expect(listed('run')).toHaveLength(1);
  await expect(next.prepare(pushed)).rejects.toThrow('The app has changed db.json');
});
