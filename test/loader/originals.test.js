import path from 'node:path';
import { expect, test } from 'vitest';
import { nodeEngine } from '../../src/engines/index.js';
import { bundleOf, failureOf, fleet } from '../support/fleet.js';
import { folder, writeFiles } from '../support/folder.js';
import { inProcess, target } from './support.js';

test("the host's objects answer import, import() and require, and their members are live", async () => {
  const db = { rows: 1 };
  const { push } = target({ originals: { 'app:db': db, 'app:port': 80 } });
  const root = await push({
    'main.js': `import db, { rows } from 'app:db'; import port from 'app:port';
      export const all = async () => [db, rows, port, (await import('app:db')).default];`,
    'old.cjs': `exports.db = require('app:db');`,
  });
  db.rows = 2;
  expect(await root.module('main').all()).toEqual([db, 2, 80, db]);
  expect(root.module('old').db).toBe(db);
});

test('they stand in for a package, a built-in or a file outside, however that is spelled', async () => {
  const originals = { pg: { v: 1 }, os: { v: 2 }, '../lib/index.ts': { v: 3 }, ns: { default: 4 } };
  const root = await target({ originals }).push({
    'deep/main.ts': `import { v as a } from 'pg'; import { v as b } from 'node:os';
      import { v as c } from '../../lib'; import d from 'ns'; export default [a, b, c, d];`,
  });
  expect(root.module('deep/main').default).toEqual([1, 2, 3, 4]);
});

test('a name that one lacks is refused, and so is a Map of them', async () => {
  const error = await target().refusal({ 'main.js': `import { toString } from 'host';` });
  expect(error.message).toBe('main.js:1:10: "host" has no export named "toString".');
  expect(() => nodeEngine({ originals: new Map() })).toThrow('originals must be a plain object');
});

test('an agent takes a Node engine with options of its own', async () => {
  const { registry, join } = await fleet();
  await join('one', { engine: nodeEngine({ originals: { 'app:on': true }, blockTimeoutMs: 50 }) });
  const bundle = await bundleOf({ 'main.js': `import on from 'app:on'; while (on);` });
  const error = await failureOf(registry.push(bundle, { prepareTimeoutMs: 600_000 }));
  expect(error).toMatchObject({ code: 'timeout', target: 'one', module: 'main.js' });
});

test('a package that was missing is found once it is installed', async () => {
  const dir = folder({ 'logic/main.js': `export { default } from 'late';` });
  const base = JSON.stringify(path.join(dir, 'logic'));
  writeFiles(dir, {
    'away/late/package.json': '{ "main": "lib.js" }',
    'away/late/lib.js': 'module.exports = 1;',
  });
  const result = await inProcess(`import fs from 'node:fs';
    const { push } = drive(nodeEngine({ base: ${base} }));
    const code = await push(await build(${base})).catch((error) => error.code);
    fs.renameSync(${base} + '/../away', ${base} + '/../node_modules');
    console.log(JSON.stringify([code, (await push(await build(${base}))).module('main').default]));`);
  expect(result).toEqual(['link-failed', 1]);
});

test("packages and files outside are the host's own copies, under its conditions", async () => {
  const exports = { custom: './custom.js', default: './plain.js' };
  const dir = folder({
    'node_modules/dual/package.json': JSON.stringify({ type: 'module', exports }),
    'node_modules/dual/custom.js': `export default { from: 'custom' };`,
    'node_modules/dual/plain.js': `export default { from: 'plain' };`,
    'shared.mjs': `export { default as dual } from 'dual'; export const own = {};`,
    'logic/main.js': `export { default as dual } from 'dual'; export { own } from '../shared.mjs';`,
  });
  const base = JSON.stringify(path.join(dir, 'logic'));
  const script = `const host = await import(${base} + '/../shared.mjs');
    const main = (await drive(nodeEngine({ base: ${base} })).push(await build(${base}))).module('main');
    console.log(JSON.stringify([main.dual.from, main.dual === host.dual, main.own === host.own]));`;
  expect(await inProcess(script, ['-C', 'custom'])).toEqual(['custom', true, true]);
});
