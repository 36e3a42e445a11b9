import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { watchFolder } from '../../src/build/index.js';
import { deferred } from '../../src/model/clock.js';
import { folder, writeFiles } from '../support/folder.js';
import { inProcess, namesOf, sourceOf, watched, wiringOf } from './support.js';

const v = (stamp) => `export const v = ${stamp};\n`;
const many = (stamp, length = 200) =>
  Object.fromEntries(Array.from({ length }, (_, at) => [`d${at % 5}/m${at}.js`, v(stamp)]));
const stampsOf = (bundle) => [...new Set(namesOf(bundle).map((name) => sourceOf(bundle, name)))];

describe('a watcher pushes', () => {
  test('at once, and after each save, reading only the saved file', async () => {
    const dir = folder(many(1));
    const { bundles, pushed } = await watched(dir);
    expect(bundles).toHaveLength(1);
    const read = vi.spyOn(fs, 'openSync');
    onTestFinished(() => read.mockRestore());
    writeFiles(dir, { 'd0/m0.js': v(2) });
    await pushed('d0/m0.js', v(2));
    const files = read.mock.calls.map(([file]) => String(file)).filter((file) => file.startsWith(dir));
    expect(new Set(files)).toEqual(new Set([`${dir}/d0/m0.js`]));
    const [before, after] = bundles.map((bundle) => bundle.manifest.modules);
    expect(after.filter((entry, at) => entry !== before[at])).toHaveLength(1);
  });

  test('saves by rename, time after time, and nothing for litter or an unchanged file', async () => {
    const dir = folder({ 'a.ts': v(0) });
    const { bundles, failures, pushed } = await watched(dir);
    for (const stamp of [1, 2, 3]) {
      writeFiles(dir, { 'a.ts': v(stamp - 1), '.a.ts.swp': 'x', 'app.log': 'x', 'a.ts.tmp': v(stamp) });
      if (stamp === 2) fs.renameSync(`${dir}/a.ts`, `${dir}/a.ts~`);
      await sleep(20);
      fs.renameSync(`${dir}/a.ts.tmp`, `${dir}/a.ts`);
      await pushed('a.ts', v(stamp));
    }
    expect([bundles.length, failures]).toEqual([4, []]);
  });

  test('files and directories that come, move and go', async () => {
    const dir = folder({ 'a.js': v(1) });
    const { bundles, pushed } = await watched(dir);
    writeFiles(dir, { 'x/y/b.js': v(1) });
    await pushed('x/y/b.js', v(1));
    fs.renameSync(`${dir}/x`, `${dir}/z`);
    await pushed('z/y/b.js', v(1));
    writeFiles(dir, { 'z/y/b.js': v(2) });
    await pushed('z/y/b.js', v(2));
    fs.rmSync(`${dir}/z`, { recursive: true });
    await expect.poll(() => namesOf(bundles.at(-1))).toEqual(['a.js']);
  });

  test('a change to an imported file that is set aside, or behind a link', async () => {
    const dir = folder({ 'src/a.js': '', 'src/.sql/q.sql': '1', 'far/b.js': v(1), 'far/c.js': v(3) });
    fs.symlinkSync('../far/b.js', `${dir}/src/b.js`);
    const { pushed } = await watched(`${dir}/src`);
    writeFiles(dir, { 'src/a.js': "import './.sql/q.sql';" });
    await pushed('.sql/q.sql', '1');
    writeFiles(dir, { 'src/.sql/q.sql': '2' });
    await pushed('.sql/q.sql', '2');
    writeFiles(dir, { 'far/b.js': v(2) });
    await pushed('b.js', v(2));
    fs.symlinkSync('../far/c.js', `${dir}/b.js`);
    fs.renameSync(`${dir}/b.js`, `${dir}/src/b.js`);
    await pushed('b.js', v(3));
  });

  test('a change to the tsconfig above the folder', async () => {
    const paths = (to) => JSON.stringify({ compilerOptions: { paths: { x: [`./app/src/${to}`] } } });
    const files = { 'app/src/main.ts': "import 'x';", 'app/src/a.ts': '', 'app/src/b.ts': '' };
    const dir = folder({ ...files, 'tsconfig.json': paths('a') });
    const { bundles } = await watched(`${dir}/app/src`);
    writeFiles(dir, { 'tsconfig.json': paths('b') });
    await expect.poll(() => wiringOf(bundles.at(-1), 'main.ts')).toEqual(['b.ts']);
  });

  test('a folder that a link above it now leads to', async () => {
    const dir = folder({ 'one/src/a.js': v(1), 'two/src/a.js': v(2) });
    fs.symlinkSync('one', `${dir}/current`);
    const { pushed } = await watched(`${dir}/current/src`);
    fs.symlinkSync('two', `${dir}/next`);
    fs.renameSync(`${dir}/next`, `${dir}/current`);
    await pushed('a.js', v(2));
    writeFiles(dir, { 'two/src/a.js': v(3) });
    await pushed('a.js', v(3));
  });

  test('with pollMs, a change that makes no event', async () => {
    const dir = folder({ 'src/a.js': v(1) });
    fs.linkSync(`${dir}/src/a.js`, `${dir}/same-inode`);
    const { pushed } = await watched(`${dir}/src`, { pollMs: 20 });
    fs.writeFileSync(`${dir}/same-inode`, v(2));
    await pushed('a.js', v(2));
  });

  test('by polling when the system has no watches left', async () => {
    const watch = vi.spyOn(fs, 'watch').mockImplementation(() => {
      throw Object.assign(new Error('limit reached'), { code: 'ENOSPC' });
    });
    onTestFinished(() => watch.mockRestore());
    const dir = folder({ 'a.js': v(1) });
    const { pushed } = await watched(dir);
    writeFiles(dir, { 'a.js': v(2) });
    await pushed('a.js', v(2));
  });
});

describe('a watcher holds back', () => {
  test('a burst until it has ended', async () => {
    const dir = folder(many(1));
    const { bundles, pushed } = await watched(dir);
    for (const [at, [name, text]] of Object.entries(many(2)).entries()) {
      writeFiles(dir, { [name]: text });
      if (at % 10 === 9) await sleep(5);
    }
    await pushed('d4/m199.js', v(2));
    expect(bundles.map(stampsOf)).toEqual([[v(1)], [v(2)]]);
  });

  test('while git holds its lock, however slowly it writes', async () => {
    const dir = folder({ '.git/HEAD': '', 'src/a.js': v(1), 'src/b.js': v(1) });
    const { bundles, pushed } = await watched(`${dir}/src`);
    writeFiles(dir, { '.git/index.lock': '', 'src/a.js': v(2) });
    await sleep(300);
    writeFiles(dir, { 'src/b.js': v(2) });
    fs.rmSync(`${dir}/.git/index.lock`);
    await pushed('b.js', v(2));
    expect(bundles.map(stampsOf)).toEqual([[v(1)], [v(2)]]);
  });

  test('a real branch switch until it is whole', async () => {
    const dir = folder(many(1, 60));
    const git = (...args) =>
      execFileSync('git', ['-c', 'user.name=t', '-c', 'user.email=t@example.com', ...args], { cwd: dir });
    const commit = () => (git('add', '-A'), git('commit', '-qm', 'x', '--no-gpg-sign'));
    git('init', '-qb', 'one');
    commit();
    git('checkout', '-qb', 'two');
    writeFiles(dir, many(2, 80));
    commit();
    const { bundles, pushed } = await watched(dir);
    await inProcess(`
      (await import('node:child_process')).execFileSync('git', ['checkout', '-q', 'one'], { cwd: ${JSON.stringify(dir)} });
      console.log(0);
    `);
    await pushed('d0/m0.js', v(1));
    expect(bundles.map((bundle) => [namesOf(bundle).length, ...stampsOf(bundle)])).toEqual([
      [80, v(2)],
      [60, v(1)],
    ]);
  });

  test.each([
    ['nothing', 0],
    ['half a statement', 30],
    ['whole statements', v(2).length],
  ])('a file of which %s has been written', async (_, length) => {
    const text = (stamp) => `${v(stamp)}export const w = ${stamp};\n`;
    const dir = folder({ 'a.js': text(1) });
    const { bundles, pushed } = await watched(dir);
    fs.writeFileSync(`${dir}/a.js`, text(2).slice(0, length));
    await sleep(50);
    fs.appendFileSync(`${dir}/a.js`, text(2).slice(length));
    await pushed('a.js', text(2));
    expect(bundles).toHaveLength(2);
  });

  test('a file that stays empty, and says how to go on', async () => {
    const dir = folder({ 'a.js': v(1) });
    const { bundles, failed, pushed } = await watched(dir);
    writeFiles(dir, { 'a.js': '' });
    await failed('a.js has become empty');
    expect(bundles).toHaveLength(1);
    writeFiles(dir, { 'a.js': '\n' });
    await pushed('a.js', '\n');
  });

  test('saves for as long as settleMs says', async () => {
    const dir = folder({ 'a.js': v(1), 'b.js': v(1) });
    const { bundles, pushed } = await watched(dir, { settleMs: 400 });
    writeFiles(dir, { 'a.js': v(2) });
    await sleep(100);
    writeFiles(dir, { 'b.js': v(2) });
    await pushed('b.js', v(2));
    expect(bundles).toHaveLength(2);
  });
});

describe('a watcher recovers', () => {
  test('from bad code at the start, and from a missing file', async () => {
    const dir = folder({ 'a.js': 'const = ;' });
    const { failures, failed, pushed } = await watched(dir);
    expect(failures).toMatchObject([{ code: 'build-failed', module: 'a.js' }]);
    writeFiles(dir, { 'a.js': "import './sql/q.sql';" });
    await failed('Cannot find "./sql/q.sql"');
    fs.mkdirSync(`${dir}/sql`);
    await sleep(20);
    writeFiles(dir, { 'sql/q.sql': 'select 1' });
    await pushed('sql/q.sql', 'select 1');
  });

  test('from its folder being removed', async () => {
    const dir = folder({ 'app/src/a.js': v(1) });
    const { failed, pushed } = await watched(`${dir}/app/src`);
    fs.rmSync(`${dir}/app`, { recursive: true });
    await failed('does not exist');
    for (const stamp of [2, 3]) {
      writeFiles(dir, { 'app/src/a.js': v(stamp) });
      await pushed('a.js', v(stamp));
    }
  });

  test('from a rejected push: saving again tries again', async () => {
    const dir = folder({ 'a.js': v(1) });
    const { bundles } = await watched(dir, { push: () => Promise.reject(new Error('refused')) });
    writeFiles(dir, { 'a.js': v(1) });
    await expect.poll(() => bundles.length).toBe(2);
  });
});

test('a save does not wait behind pushes that never end, and a storm of saves is thinned', async () => {
  const dir = folder({ 'a.js': v(0) });
  const { bundles, pushed } = await watched(dir, { push: () => deferred().promise });
  const begunAt = performance.now();
  for (let stamp = 1; stamp <= 40; stamp++) {
    writeFiles(dir, { 'a.js': v(stamp) });
    await sleep(10);
  }
  await pushed('a.js', v(40));
  expect(bundles.length).toBeLessThanOrEqual(3 + (performance.now() - begunAt) / 250);
});

test('close ends it without waiting for a push, and leaves nothing running', async () => {
  const pushes = await inProcess(`
    const dir = ${JSON.stringify(folder({ 'a.ts': v(1) }))};
    let pushes = 0;
    const watcher = await watchFolder(dir, {}, { push: () => new Promise(() => pushes++), failed() {} });
    fs.writeFileSync(dir + '/a.ts', 'export const v = 22222;');
    await watcher.close();
    await watcher.close();
    process.on('exit', () => console.log(pushes));
  `);
  expect(pushes).toBe(1);
});

test('only a missing folder or a bad option is rejected', async () => {
  const dir = folder();
  await expect(watchFolder(`${dir}/nope`, {}, {})).rejects.toMatchObject({ code: 'folder-missing' });
  await expect(watchFolder(dir, { pollMs: 0 }, {})).rejects.toMatchObject({ code: 'invalid-option' });
  expect((await watched(dir)).failures).toMatchObject([{ code: 'folder-empty' }]);
});
