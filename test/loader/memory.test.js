import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { folder } from '../support/folder.js';
import { inProcess } from './support.js';

test('only the live instance of a module stays in memory, whatever the others used', async () => {
  const dir = folder({ 'kept.js': `export const later = () => import('./leaf.js');`, 'leaf.js': '' });
  const main = `import { onActivate, probe, signal, state } from 'rootswap/hot';
    import './kept.js'; import { watch } from 'host';
    const mine = watch({});
    export const read = () => mine;
    setInterval(read, 1e6); onActivate(() => read); probe(read); signal.addEventListener('abort', read);
    state('shared', Object, read); new Error().stack;`;
  const alive = await inProcess(
    `import fs from 'node:fs';
    const refs = [], errors = [];
    const engine = nodeEngine({ originals: { host: { watch: (value) => (refs.push(new WeakRef(value)), value) } } });
    const { push } = drive(engine);
    for (let round = 0; round < 10; round++) {
      const ending = round % 3 === 1 ? 'throw new Error()' : '';
      fs.writeFileSync(${JSON.stringify(dir)} + '/main.js', ${JSON.stringify(main)} + round + ';' + ending);
      await push(await build(${JSON.stringify(dir)})).catch((error) => errors.push(error));
    }
    for (let round = 0; round < 5; round++) { await new Promise(setImmediate); gc(); }
    console.log(JSON.stringify({ refused: errors.length, rounds: refs.flatMap((ref, round) => ref.deref() ? round : []) }));
    await engine.close();`,
    ['--expose-gc'],
  );
  expect(alive).toEqual({ refused: 3, rounds: [9] });
});

test('the heap does not grow with reloads of every module', async () => {
  const script = fileURLToPath(new URL('heap.mjs', import.meta.url));
  const { stdout } = await promisify(execFile)(process.execPath, ['--expose-gc', script, 'all', '4']);
  const { before, after } = JSON.parse(stdout);
  expect(after - before).toBeLessThan(3);
});

test('a kept CommonJS module does not hold the module that first required it', async () => {
  const dir = folder({ 'child.cjs': 'exports.parent = () => module.parent;' });
  const script = `import fs from 'node:fs';
    const base = ${JSON.stringify(dir)};
    const { push } = drive(nodeEngine({ base }));
    const version = async (n) => {
      fs.writeFileSync(base + '/main.cjs', 'exports.held = [' + n + ']; require("./child.cjs").parent();');
      return new WeakRef((await push(await build(base))).module('main').held);
    };
    const first = await version(0);
    for (const n of [1, 2, 3]) await version(n);
    await new Promise(setImmediate);
    gc();
    console.log(first.deref() === undefined);`;
  expect(await inProcess(script, ['--expose-gc'])).toBe(true);
});
