import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { fleet, versioned, versionOn } from '../support/fleet.js';
import { folder, writeFiles } from '../support/folder.js';

const app = (version, more = '') => `${more}\nexport const version = () => ${version};\n`;

/** A real target that runs a watched folder. */
async function running(files, options) {
  const dir = folder(files);
  const { registry, join } = await fleet();
  const warnings = [];
  registry.on('warning', ({ message }) => warnings.push(message));
  const agent = await join('a', { base: dir, originals: { host: { dir } } });
  await registry.watch(dir, options);
  return {
    ...{ dir, agent, registry, warnings },
    warned: (pattern) => expect.poll(() => warnings.join()).toMatch(pattern),
    async saved(version, more) {
      writeFiles(dir, { 'app.js': app(version, more) });
      await expect.poll(() => versionOn(agent)).toBe(version);
    },
    holds: (name, value) => expect.poll(() => agent.run((root) => root.module(name).default)).toEqual(value),
  };
}

function every(ms, write) {
  let count = 0;
  const timer = setInterval(() => write(String(++count)), ms);
  onTestFinished(() => clearInterval(timer));
  return () => (clearInterval(timer), count);
}

describe('a JSON file that the app writes starts no pushes', () => {
  const renaming = (temporary) => (dir, text) => {
    fs.writeFileSync(`${dir}/${temporary}`, text);
    fs.renameSync(`${dir}/${temporary}`, `${dir}/state.json`);
  };
  const inPlace = (dir, text) => fs.writeFileSync(`${dir}/state.json`, text);

  test.each([
    ['in place', inPlace],
    ['in a polled folder', inPlace, { pollMs: 20 }],
    ['by rename', renaming('state.json.tmp')],
    ['by rename from another JSON file', renaming('next.json')],
    ['with the same contents', (dir) => inPlace(dir, '0')],
    ['under a new name each time', (dir, text) => fs.writeFileSync(`${dir}/session-${text}.json`, text)],
  ])('at each request, %s, and saves still go live', async (_, write, options) => {
    const files = { 'app.js': app(1), 'state.json': '0', 'rates.json': '1' };
    const { dir, agent, warned, saved, holds } = await running(files, options);
    every(10, (text) => write(dir, text));
    await warned(/(state|\*)\.json is written .* start no push .* outside the watched folder/);
    await saved(2);
    const { generation } = agent;
    await sleep(300);
    writeFiles(dir, { 'rates.json': '2' });
    await holds('rates.json', 2);
    expect(agent.generation).toBe(generation + 1);
    expect(generation).toBeLessThan(7);
  });

  test('on a slow timer, until it comes to rest', async () => {
    const { dir, agent, warned, holds } = await running({ 'app.js': app(1), 'state.json': '0' });
    const stop = every(1100, (text) => inPlace(dir, text));
    await warned(/state\.json is written on a timer/);
    const { generation } = agent;
    await sleep(1200);
    await holds('state.json', stop());
    expect(agent.generation).toBe(generation + 1);
  });

  test('at load, though it is imported, until it is edited', async () => {
    const counting = `import fs from 'node:fs'; import { dir } from 'host'; import loads from './state.json';
      fs.writeFileSync(dir + '/state.json', String(loads + 1));`;
    const { dir, agent, warned, saved, holds } = await running({
      'app.js': app(1, counting),
      'state.json': '0',
    });
    await warned(/state\.json is written whenever the code loads/);
    await holds('state.json', 2);
    await sleep(1500);
    expect(agent.generation).toBe(3);
    inPlace(dir, '100');
    await holds('state.json', 100);
    await saved(2, counting);
    expect(agent.generation).toBe(5);
  });

  test('just after each load', async () => {
    const counting = `import fs from 'node:fs'; import { dir } from 'host'; import loads from './state.json';
      import { onActivate } from 'rootswap/hot';
      onActivate(() => void setTimeout(() => fs.writeFileSync(dir + '/state.json', String(loads + 1)), 100));`;
    const { agent, warned } = await running({ 'app.js': app(1, counting), 'state.json': '0' });
    await warned(/whenever the code loads/);
    await sleep(1500);
    expect(agent.generation).toBeLessThan(10);
  });
});

test("a person's edits of a JSON file that nothing imports go live at once", async () => {
  const { dir, warnings, holds } = await running({ 'app.js': app(1), 'rates.json': '0' });
  for (const [rate, pauseMs] of [0, 200, 1100, 200].entries()) {
    await sleep(pauseMs);
    writeFiles(dir, { 'rates.json': String(rate + 1) });
    await holds('rates.json', rate + 1);
  }
  expect(warnings).toEqual([]);
});

test('a script that edits a JSON file as soon as its last edit is live sees each go live', async () => {
  const { dir, agent } = await running({ 'app.js': app(1), 'rates.json': '0' });
  for (let rate = 1; rate <= 9; rate++) {
    writeFiles(dir, { 'rates.json': String(rate) });
    const live = () => agent.run((root) => root.module('rates.json').default);
    await expect.poll(live, { timeout: 40_000 }).toBe(rate);
    await sleep(100);
  }
}, 90_000);

test('generations that change only JSON push no code out of those retained', async () => {
  const { registry, join } = await fleet({ keep: 3 });
  await join('a');
  for (const version of [1, 2, 3, 4]) await registry.push(await versioned(version));
  for (const count of '12345') await registry.push(await versioned(4, { 'state.json': count }));
  expect(registry.status().generations.map(({ generation }) => generation)).toEqual([9, 8, 7, 3, 2]);
  await registry.rollback(2);
});
