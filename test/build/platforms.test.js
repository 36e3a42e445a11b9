// These run the watcher's choices for other systems on this one, with their file events imitated.
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { folder, writeFiles } from '../support/folder.js';
import { sourceOf, watched } from './support.js';

const system = vi.hoisted(() => ({ name: 'linux' }));
vi.mock('../../src/build/watch/platform.ts', async (original) => {
  const { platformOf } = await original();
  return { platformOf: () => platformOf(system.name) };
});

const v = (stamp) => `export const v = ${stamp};\n`;

function imitate(name, watch) {
  system.name = name;
  const spy = vi.spyOn(fs, 'watch');
  onTestFinished(() => spy.mockRestore());
  return watch ? spy.mockImplementation(watch) : spy;
}

test('on macOS, a save of two files whose events come 50 ms apart is one push', async () => {
  const listeners = new Map();
  imitate('darwin', (directory, _, listener) => {
    listeners.set(directory, listener);
    const watcher = { on: () => watcher, close() {} };
    return watcher;
  });
  const dir = fs.realpathSync(folder({ 'a.js': v(1), 'b.js': v(1) }));
  const { bundles, pushed } = await watched(dir);
  writeFiles(dir, { 'a.js': v(2), 'b.js': v(2) });
  listeners.get(dir)('change', 'a.js');
  await sleep(50);
  listeners.get(dir)('change', 'b.js');
  await pushed('b.js', v(2));
  expect(bundles.map((bundle) => sourceOf(bundle, 'b.js'))).toEqual([v(1), v(2)]);
});

test('on Windows, no subfolder has a watch of its own, and changes in them are still pushed', async () => {
  const watch = imitate('win32');
  const dir = fs.realpathSync(folder({ 'x/y/a.js': v(1) }));
  const { pushed } = await watched(dir);
  writeFiles(dir, { 'x/y/a.js': v(2) });
  await pushed('x/y/a.js', v(2));
  fs.renameSync(`${dir}/x`, `${dir}/z`);
  await pushed('z/y/a.js', v(2));
  // On Linux, Node makes a recursive watch out of plain ones, for which it gives no `recursive` option.
  const inFolder = watch.mock.calls.filter(
    ([directory, options]) => directory.startsWith(dir) && 'recursive' in options,
  );
  expect(new Set(inFolder.map(([directory, { recursive }]) => `${directory} ${recursive}`))).toEqual(
    new Set([`${dir} true`]),
  );
});

test('no npm script sets a variable in a way that cmd.exe does not know', () => {
  const { scripts } = JSON.parse(fs.readFileSync(new URL('../../package.json', import.meta.url), 'utf8'));
  expect(Object.values(scripts).filter((script) => /(^|&& )\w+=/.test(script))).toEqual([]);
});
