import { expect, test } from 'vitest';
import { folder } from '../support/folder.js';
import { inProcess, load, target } from './support.js';

const tsconfig = (compilerOptions) => ({ 'tsconfig.json': JSON.stringify({ compilerOptions }) });

test('enums, namespaces, parameter properties and using', async () => {
  const main = await load({
    'kinds.ts': `export enum Colour { Red, Blue } export const enum Size { Big = 9 }
      export namespace Shapes { export const sides = 3; export namespace Deep { export const v = 1 } }`,
    'ambient.d.ts': 'export declare const enum Level { High = 2 }\nexport interface Other {}',
    'main.ts': `import { Colour, Size, Shapes } from './kinds'; import { Level } from './ambient';
      import Deep = Shapes.Deep;
      class Point { constructor(public x: number, private readonly y = <number>2) {} }
      const closed: string[] = [];
      { using _ = { [Symbol.dispose]: () => closed.push('closed') }; }
      export default [Colour[1], Size.Big, Shapes.sides, Deep.v, Level.High, { ...new Point(1) }, closed];`,
  });
  expect(main.default).toEqual(['Blue', 9, 3, 1, 2, { x: 1, y: 2 }, ['closed']]);
});

test('types are imported and passed on without the type keyword', async () => {
  const main = await load({
    'types.ts':
      'export interface A {} export type B = 1; export const value = 1; export default interface D {}',
    'only.d.ts': 'export interface C {}',
    'local.ts': 'interface L {} type M = 1; export { M }; export default L;',
    'main.ts': `import D, { A, value } from './types.js'; import { Absent } from 'not-installed';
      export { B } from './types.js'; export { C } from './only.js'; export * from './local.js'; export { A, D, value };
      export const use = (a: A, b: Absent) => value;`,
  });
  expect(Object.keys(main)).toEqual(['use', 'value']);
});

test('a value that is missing is still refused', async () => {
  const error = await target().refusal({
    'types.ts': 'export interface A {}',
    'main.ts': `import { A, gone } from './types';\nexport const a: A = gone;`,
  });
  expect(error.message).toBe('main.ts:1:13: "./types" has no export named "gone".');
});

test('standard decorators', async () => {
  const main = await load({
    'main.ts': `const twice = (method: any, _: ClassMethodDecoratorContext) => () => 2 * method();
      export class A { @twice n() { return 2 } accessor v = 1 }`,
  });
  expect([new main.A().n(), new main.A().v]).toEqual([4, 1]);
});

test('experimental decorators, with metadata and exact stack traces', async () => {
  const { push, log } = target();
  const root = await push({
    ...tsconfig({ experimentalDecorators: true, emitDecoratorMetadata: true, target: 'es2020' }),
    'db.ts': 'export class Db {} export interface Options {}',
    'main.ts': `import { log } from 'host'; import { Db, Options } from './db';
(Reflect as any).metadata = (key: string, value: any) => () => void log.push([key, [value].flat().map((type) => type?.name)]);
const mark = (...args: any[]) => void log.push(args[2] === 0 ? 'parameter' : args[1] ?? 'class');
@mark export class Service {
  @mark name: string;
  constructor(@mark private db: Db, options: Options) {}
  fail(): never { throw new Error('no') }
}
delete (Reflect as any).metadata;`,
  });
  expect(log).toEqual([
    ['design:type', ['String']],
    'name',
    ['design:paramtypes', ['Db', 'Object']],
    'parameter',
    'class',
  ]);
  const service = new (root.module('main').Service)(1);
  expect({ ...service }).toEqual({ db: 1 });
  expect(service.fail).toThrow(expect.objectContaining({ stack: expect.stringContaining('main.ts:7:25') }));
});

test('export = and import = require', async () => {
  const main = await load({
    'old.ts': 'function f() { return 1 } export = f;',
    'c.cts': 'export const named: number = 2;',
    'main.ts': `import f = require('./old'); import g from './old'; import { named } from './c.cjs'; export default [f(), g(), named];`,
  });
  expect(main.default).toEqual([1, 1, 2]);
});

test.each([
  ['commonjs', 1],
  ['module', { default: 1, hidden: 2 }],
])('in a package of type %s, a compiled package is imported as tsc has it', async (type, expected) => {
  const base = JSON.stringify(
    folder({
      'package.json': JSON.stringify({ type }),
      'node_modules/compiled/index.js': `Object.defineProperty(exports, '__esModule', { value: true }); Object.assign(exports, { default: 1, hidden: 2 });`,
      'main.ts': `import whole, { hidden } from 'compiled'; export { whole, hidden };`,
    }),
  );
  // Vitest's own import() unwraps compiled packages.
  const main =
    await inProcess(`const root = await drive(nodeEngine({ base: ${base} })).push(await build(${base}));
    console.log(JSON.stringify(root.module('main')));`);
  expect(main).toEqual({ whole: expected, hidden: 2 });
});

test('import * as of CommonJS has every name, takes new ones and can be called', async () => {
  const base = JSON.stringify(
    folder({
      'node_modules/callable/index.js': 'module.exports = (n) => n * 2;',
      'node_modules/bag/index.js': 'Object.assign(exports, { hidden: 3 });',
      'main.ts': `import * as twice from 'callable'; import * as bag from 'bag';
      (twice as any).mark = (bag as any).mark = 4;
      export default [twice(1), twice.default(1), twice.mark, bag.hidden, bag.default.hidden, bag.mark];`,
    }),
  );
  const result =
    await inProcess(`const root = await drive(nodeEngine({ base: ${base} })).push(await build(${base}));
    console.log(JSON.stringify(root.module('main').default));`);
  expect(result).toEqual([2, 2, 4, 3, 3, 4]);
});

test('module.exports beside import and export statements', async () => {
  const main = await load({
    'n.ts': 'export const n = 1; export const isMain = require.main === module;',
    'assigns.ts': `import { n } from './n';\nexport interface T {}\nmodule.exports = { m: n + 1 };`,
    'both.ts': 'export class A {}\nmodule.exports = exports = A;\nexport default A;',
    'main.ts': `import { isMain } from './n'; import { m } from './assigns'; import D, { A } from './both';
      export default [isMain, m, D === A];`,
  });
  expect(main.default).toEqual([false, 2, true]);
});

test('JSX, automatic and classic', async () => {
  const originals = { 'ui/jsx-runtime': { jsx: (type, props) => [type, props] } };
  const automatic = await target({ originals }).push({
    ...tsconfig({ jsx: 'react-jsx', jsxImportSource: 'ui' }),
    'main.tsx': 'const n: number = 1; export default <b id="x">{n}</b>;',
  });
  expect(automatic.module('main').default).toEqual(['b', { id: 'x', children: 1 }]);
  const classic = await load({
    'h.js': 'export const h = (...parts) => parts;',
    'main.jsx': `/** @jsx h */ import { h } from './h.js'; export default <i>a</i>;`,
  });
  expect(classic.default).toEqual(['i', null, 'a']);
});
