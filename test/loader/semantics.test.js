import { beforeAll, describe, expect, test } from 'vitest';
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';
import { writeFiles } from '../support/folder.js';
import { cases } from './cases.js';
import { load, target } from './support.js';

describe('gives the answer that Node gives', () => {
  let native;
  beforeAll(async () => {
    const dir = fs.mkdtempSync(path.join(os.tmpdir(), 'rootswap-'));
    Object.values(cases).forEach((files, index) => writeFiles(path.join(dir, `${index}`), files));
    writeFiles(dir, {
      'package.json': '{ "type": "module" }',
      'all.js': `const results = [];
        for (let index = 0; index < ${Object.keys(cases).length}; index++) {
          results.push(await (await import('./' + index + '/main.js')).default);
        }
        console.log(JSON.stringify(results));`,
    });
    native = JSON.parse((await promisify(execFile)(process.execPath, [path.join(dir, 'all.js')])).stdout);
    return () => fs.rmSync(dir, { recursive: true });
  });

  test.each(Object.keys(cases).map((title, index) => [title, index]))('%s', async (title, index) => {
    const main = await load({ ...cases[title], 'package.json': '{ "type": "module" }' });
    expect(JSON.parse(JSON.stringify(await main.default))).toEqual(native[index]);
  });
});

test('import.meta names the place under base', async () => {
  const { push, base } = target();
  const root = await push({
    'a b/main.js': `export const meta = import.meta, found = ['./x.js', 'fs', './none.txt'].map((s) => import.meta.resolve(s));`,
  });
  const { meta, found } = root.module('a b/main');
  const url = `file://${base}/a%20b`;
  expect(meta).toMatchObject({
    url: `${url}/main.js`,
    filename: `${base}/a b/main.js`,
    dirname: `${base}/a b`,
  });
  expect(found).toEqual([`${url}/x.js`, 'node:fs', `${url}/none.txt`]);
});

test('a cycle is entered from the module that imports it, whatever the names', async () => {
  const main = await load({
    'a.js': `import { Base } from './z.js'; export class Derived extends Base {}`,
    'z.js': `export class Base { static make() { return new Derived() } }\nimport { Derived } from './y.js';`,
    'y.js': `export { Derived } from './a.js';`,
    'main.js': `import './a.js'; import { Base } from './z.js'; export const made = Base.make().constructor.name;`,
    'b.js': `import './main.js'; import './z.js';`,
  });
  expect(main.made).toBe('Derived');
});

test('a query makes no second instance, and eval sees an import as its reader', async () => {
  const main = await load({
    'x.js': 'export const x = {};',
    'main.js': `import { x } from './x.js'; import { x as y } from './x.js?v=2';
      export default [x === y, x === (await import('./x.js?v=' + 3)).x, eval('x()') === x];`,
  });
  expect(main.default).toEqual([true, true, true]);
});

test('an import assertion counts as an attribute', async () => {
  const main = await load({
    'd.json': '[1]',
    'main.js': `export { default } from './d.json' assert { type: 'json' };`,
  });
  expect(main.default).toEqual([1]);
});

test('a chain of 2,000 imports loads', async () => {
  const files = { 'main.js': `export { depth } from './m0.js';`, 'm2000.js': 'export const depth = 0;' };
  for (let at = 0; at < 2000; at++) {
    files[`m${at}.js`] = `import { depth as below } from './m${at + 1}.js'; export const depth = below + 1;`;
  }
  expect((await load(files)).depth).toBe(2000);
});

describe('a look-up by name', () => {
  test('may leave out what an import could', async () => {
    const root = await target().push({
      'config.ts': `export const from = 'ts';`,
      'config.json': '{ "from": "json" }',
      'shop/index.mjs': `export const from = 'index';`,
      'old.cjs': `exports.from = 'cjs';`,
    });
    const names = ['config', './config.js', 'config.ts', 'shop', 'shop/', 'old'];
    expect(names.map((name) => root.module(name).from)).toEqual(['ts', 'ts', 'ts', 'index', 'index', 'cjs']);
    expect(root.module('config.json').default).toEqual({ from: 'json' });
  });

  test('finds modules named constructor and __proto__, and only if they exist', async () => {
    const { push } = target();
    const before = await push({ 'main.js': 'export {};' });
    for (const name of ['constructor', '__proto__', 'toString', '../main', undefined]) {
      expect(() => before.module(name)).toThrow(expect.objectContaining({ code: 'unknown-module' }));
    }
    const root = await push({
      'constructor.js': `export { __proto__ as constructor } from './__proto__.js';`,
      '__proto__.js': 'export const __proto__ = 7;',
    });
    expect([root.module('constructor').constructor, root.module('__proto__').__proto__]).toEqual([7, 7]);
  });
});

describe('files as people save them', () => {
  const text = `#!/usr/bin/env node\nimport { b } from './b.js';\nexport const word = 'żółw' + b;\nexport function fail() {\n  throw new Error(word);\n}\n`;
  const utf16 = Buffer.from(`\uFEFF${text}`, 'utf16le');
  const forms = {
    'a shebang': text,
    'a BOM': `\uFEFF${text}`,
    CRLF: text.replaceAll('\n', '\r\n'),
    'CR alone': text.replaceAll('\n', '\r'),
    'UTF-16': utf16,
    'big-endian UTF-16': Buffer.from(utf16).swap16(),
    'a comment and no line break at the end': `${text}// end`,
  };
  for (const extension of ['js', 'ts']) {
    test.each(Object.keys(forms))(`%s, in .${extension}`, async (form) => {
      const main = await load({ [`main.${extension}`]: forms[form], 'b.js': 'export const b = 1;' });
      expect(main.word).toBe('żółw1');
      expect(main.fail).toThrow(
        expect.objectContaining({ stack: expect.stringContaining(`main.${extension}:5:9`) }),
      );
    });
  }

  test('JSON with a BOM', async () => {
    expect((await load({ 'main.json': '\uFEFF{"a": 1}\r\n' })).default).toEqual({ a: 1 });
  });

  test.each([
    ['UTF-16 with no mark', Buffer.from('export const a = 1;', 'utf16le'), /main\.js:1:1: .*UTF-16/],
    [
      'Latin-1',
      Buffer.from(`export const a = 1;\nexport const b = 'café';`, 'latin1'),
      /main\.js:2:22: .*not UTF-8/,
    ],
  ])('%s is refused by name', async (_, bytes, message) => {
    expect((await target().refusal({ 'main.js': bytes })).message).toMatch(message);
  });

  test.each(['data.JSON', 'lib.Ts'])('%s is refused rather than taken for text', async (name) => {
    const error = await target().refusal({ [name]: '1', 'main.js': `import './${name}';` });
    expect(error.message).toContain(`${name} must end in`);
  });

  test('Latin-1 in JSON is refused at its place', async () => {
    const error = await target().refusal({ 'main.json': Buffer.from('["é"]', 'latin1') });
    expect(error.message).toMatch(/^main\.json:1:3: .*not UTF-8/);
  });

  test('Latin-1 in a comment does no harm', async () => {
    const source = Buffer.from('// © Café\nexport const a = 1;', 'latin1');
    expect((await load({ 'main.js': source })).a).toBe(1);
  });
});

test('text and bytes swap with the code', async () => {
  const { push } = target();
  const main = `import sql from './q.sql' with { type: 'text' };
    import wasm from './m.wasm' with { type: 'bytes' };
    import raw from './d.json' with { type: 'text' };
    import data from './d.json';
    export const all = async () => [sql, [...wasm], raw, data, [...(await import('./q.sql', { with: { type: 'bytes' } })).default]];`;
  const first = await push({
    'main.js': main,
    'q.sql': '`${',
    'm.wasm': Buffer.from([0, 255]),
    'd.json': '[1]',
  });
  const second = await push({ 'q.sql': 'b', 'd.json': '[2]' });
  expect(await first.module('main').all()).toEqual(['`${', [0, 255], '[1]', [1], [96, 36, 123]]);
  expect(await second.module('main').all()).toEqual(['b', [0, 255], '[2]', [2], [98]]);
});
