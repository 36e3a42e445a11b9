import { execFile } from 'node:child_process';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { inProcess } from '../loader/support.js';
import { corpus } from './corpus.js';
import { compilers, project, tsc } from './support.js';

const write = (names, typescript) =>
  Object.fromEntries(
    names.map((name) => [name, project(corpus[name].files, { ...corpus[name], typescript })]),
  );

/** What each project gives when tsc compiles it and Node runs that. */
async function byTsc(dirs, typescript) {
  const mains = Object.entries(dirs).map(([name, dir]) => {
    tsc(dir, typescript, corpus[name].config);
    return [name, pathToFileURL(path.join(dir, 'dist/main.js'))];
  });
  const script = `const results = {};
    for (const [name, url] of ${JSON.stringify(mains)}) results[name] = await (await import(url)).check();
    console.log(JSON.stringify(results));`;
  return JSON.parse(
    (await promisify(execFile)(process.execPath, ['--input-type=module', '-e', script])).stdout,
  );
}

const bySwap = (dirs) =>
  inProcess(`const results = {}, warned = [];
    for (const [name, dir] of ${JSON.stringify(Object.entries(dirs))}) {
      try {
        const bundle = await build(dir + '/logic');
        if (bundle.warnings) warned.push(name);
        const root = await drive(nodeEngine({ base: dir + '/logic' })).push(bundle);
        results[name] = await root.module('main').check();
      } catch (error) { results[name] = error.message; }
    }
    console.log(JSON.stringify({ results, warned }));`);

const all = Object.keys(corpus);

test.each(Object.keys(compilers))(
  'each project gives what TypeScript %s and Node give',
  async (typescript) => {
    const dirs = write(all, typescript);
    const { results, warned } = await bySwap(dirs);
    expect(results).toEqual(await byTsc(dirs, typescript));
    expect(warned).toEqual([]);
  },
  120_000,
);

test('without TypeScript, names are kept, and a result that may differ is warned of', async () => {
  const { results, warned } = await bySwap(write(all));
  const alone = all.filter((name) => corpus[name].alone);
  const expected = await byTsc(write(alone, 6), 6);
  expect(Object.fromEntries(alone.map((name) => [name, results[name]]))).toEqual(expected);
  expect(warned).toEqual(expect.arrayContaining(all.filter((name) => corpus[name].warns)));
  expect(warned).not.toContain('hidden names beside enums and parameter properties');
}, 120_000);
