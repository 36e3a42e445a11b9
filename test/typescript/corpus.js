// Small projects whose `main` exports `check`. What it returns is not written here: tsc and Node say.
// `alone` marks those that give the same without TypeScript, and `warns` those that then warn.
const esm = { manifest: { type: 'module' }, options: { module: 'nodenext' } };
const legacy = { experimentalDecorators: true, emitDecoratorMetadata: true };
const marks = {
  'logic/marks.ts': `export const seen: string[] = [];
    const nameOf = (type: any): string => (Array.isArray(type) ? type.map(nameOf).join() : String(type?.name));
    (Reflect as any).metadata = (key: string, type: any) => () => void seen.push(key + ' ' + nameOf(type));
    export const Mark = (..._: unknown[]): any => (target: any) => void seen.push(target.name ?? 'member');`,
};
const dual = {
  'node_modules/dual/package.json': '{ "exports": { "import": "./a.mjs", "require": "./a.cjs" } }',
  'node_modules/dual/a.cjs': "exports.build = 'require';",
  'node_modules/dual/a.mjs': "export const build = 'import';",
};
const compiled = "Object.defineProperty(exports, '__esModule', { value: true }); exports.default = 1;";

const names = {
  'logic/main.ts': `const seen: unknown[] = [];
    const keep = (value: any, context: any) => void seen.push(context.name);
    export class Bill { static own = Bill.name; static self = this.name; label = Bill.name; @keep run() {} }
    @keep export class Tax { static own = Tax.name; }
    const Unnamed = class { @keep run() {} };
    function job() {}
    function inner() { function job() {} class Bill {} const Tax = () => {}; return [job.name, Bill.name, Tax.name]; }
    export const check = () => [Bill.own, Bill.self, new Bill().label, Tax.own, Tax.name, Unnamed.name, job.name, inner(), seen];`,
};
const decorated = {
  ...marks,
  'logic/main.ts': `import { Mark, seen } from './marks.js';
    @Mark() export class Customer { static own = Customer.name; }
    @Mark() class Plain {}
    export const check = () => [Customer.name, Customer.own, Plain.name, seen];`,
};

export const corpus = {
  'names under standard decorators': { ...esm, files: names, alone: true },
  'names under standard decorators, as CommonJS': { files: names, alone: true },
  'names under metadata': { options: legacy, files: decorated, alone: true, warns: true },
  'names under metadata, as ES modules': {
    ...{ ...esm, options: { ...esm.options, ...legacy } },
    ...{ files: decorated, alone: true, warns: true },
  },
  'names beside using': {
    ...esm,
    alone: true,
    files: {
      'logic/main.ts': `using held = { [Symbol.dispose]() {} };
        export class Pool { static own = Pool.name; }
        export function open() {}
        export const check = () => [Pool.name, Pool.own, open.name];`,
    },
  },
  'hidden names beside enums and parameter properties': {
    ...esm,
    alone: true,
    files: {
      'logic/main.ts': `enum Kind { A } class Row { static own = Row.name; constructor(public id: number) {} }
        const make = () => 1;
        namespace Deep { export class Row {} export function check() {} }
        function inner() { class Row {} const make = (a: number, b = 2) => a; return [Row.name, make.name]; }
        function late() { let make; make ??= async (a = { b: 1 }) => a; return make.name; }
        export const check = () => [late(), Kind[0], Row.own, make.name, Deep.Row.name, Deep.check.name, inner()];`,
    },
  },
  'metadata of types from other files': {
    options: { ...legacy, strict: false },
    warns: true,
    files: {
      ...marks,
      'logic/kinds.ts': `export enum Size { S = 's' } export enum Rank { Low } export type Id = string;
        export interface Shape {} export class Db {} export type Pair = [1, 2];`,
      'logic/main.ts': `import { Mark, seen } from './marks'; import { Size, Rank, Id, Shape, Db, Pair } from './kinds';
        @Mark() class Shirt {
          @Mark() size: Size; @Mark() rank: Rank; @Mark() id: Id; @Mark() note: string | null;
          @Mark() due: Date | null; @Mark() tags: ReadonlyArray<string>; @Mark() pair: Pair;
          constructor(db: Db, shape: Shape) {}
        }
        export const check = () => seen;`,
    },
  },
  'entities that name each other': {
    options: legacy,
    warns: true,
    files: {
      ...marks,
      'logic/a.ts': `import { Mark } from './marks'; import { B } from './b'; export class A { @Mark(() => B) b!: B; }`,
      'logic/b.ts': `import { Mark } from './marks'; import { A } from './a'; export class B { @Mark(() => A) a!: A; }`,
      'logic/main.ts': `import { seen } from './marks'; import { B } from './b'; export const check = () => [B.name, seen];`,
    },
  },
  ...Object.fromEntries(
    [
      ['CommonJS', {}],
      ['ES modules', esm],
    ].map(([kind, settings]) => [
      `const enums from declarations, as ${kind}`,
      {
        ...settings,
        warns: true,
        files: {
          'typings/globals.d.ts': 'declare const enum Level { High = 2 }',
          'node_modules/modes/package.json': '{}',
          'node_modules/modes/index.js': 'exports.same = (mode) => mode;',
          'node_modules/modes/index.d.ts':
            'export const enum Mode { Up = 3 } export function same(a: Mode): Mode;',
          'logic/word.ts': "export const word = 'w';",
          'logic/words.ts': "import { word } from './word.js'; export enum Words { One = word }",
          'logic/level.ts': 'export const level = Level.High;',
          'logic/space.ts': "import * as modes from 'modes'; export const up = modes.Mode['Up'];",
          'logic/main.ts': `import { Mode, same } from 'modes'; import { level } from './level.js';
            import { up } from './space.js'; import { Words } from './words.js';
            export const check = () => [same(Mode.Up), level, up, Words];`,
        },
      },
    ]),
  ),
  'const enums that another file passes on, and import = require, as ES modules': {
    ...esm,
    warns: true,
    files: {
      'node_modules/modes/package.json': '{}',
      'node_modules/modes/index.js': '',
      'node_modules/modes/index.d.ts': 'export const enum Mode { Up = 3 }',
      'logic/all.ts': "export { Mode } from 'modes';",
      'logic/old.cts': 'export = 4;',
      'logic/main.ts': `import { Mode as mode } from './all.js'; import old = require('./old.cjs');
        export const check = () => [mode.Up, old];`,
    },
  },
  'metadata of a class that only typings declare': {
    options: legacy,
    files: {
      ...marks,
      'node_modules/db/index.js': '',
      'node_modules/db/index.d.ts': 'export class Session {}',
      'logic/main.ts': `import { Mark, seen } from './marks'; import { Session } from 'db';
        class Job { @Mark() session: Session; } export const check = () => seen;`,
    },
  },
  'statements between imports': {
    warns: true,
    files: {
      'logic/reads.ts': 'export const read = (globalThis as any).between;',
      'logic/main.ts': `(globalThis as any).between = 'set';
        import { read } from './reads';
        export const check = () => read;`,
    },
  },
  'interop with packages, JSON and import()': {
    options: { esModuleInterop: true, resolveJsonModule: true },
    warns: true,
    files: {
      ...dual,
      'node_modules/marked/index.js': compiled,
      'node_modules/plain/index.js': 'module.exports = { a: 1 };',
      'logic/rate.json': '{ "rate": 19 }',
      'logic/later.ts': 'export default 5;',
      'logic/main.ts': `import { build } from 'dual'; import one from 'marked'; import plain from 'plain';
        import * as all from './rate.json'; import { rate } from './rate.json';
        export const check = async () => [build, one, plain, all.rate, rate, (await import('marked')).default,
          (await import('./later')).default, await import('./absent').catch(() => 'absent')];`,
    },
  },
  'defaults of the version': {
    options: { target: undefined, module: undefined, lib: ['es2015'] },
    warns: true,
    files: {
      ...dual,
      'node_modules/plain/index.js': 'module.exports = () => 1;',
      'logic/main.ts': `import { build } from 'dual';
        class Base { constructor() { (this as any).title = 'kept'; } } class Row extends Base { title!: string; }
        export const check = () => [build, new Row().title ?? 'lost'];`,
    },
  },
  'the default of esModuleInterop': {
    files: {
      'node_modules/plain/index.js': 'module.exports = () => 1;',
      'logic/main.ts': `import * as plain from 'plain'; export const check = () => typeof plain;`,
    },
  },
  'node16 with both kinds of module': {
    options: { module: 'node16' },
    files: {
      ...dual,
      'logic/c.cts': `import { build } from 'dual'; export default build;`,
      'logic/t.ts': `export default 'inner';`,
      'logic/m.mts': `import { build } from 'dual'; import c from './c.cjs'; import t from './t.js';
        export const all = [build, c.default, t.default];`,
      'logic/main.ts': `import { build } from 'dual';
        export const check = async () => [build, (await import('dual')).build, (await import('./m.mjs')).all];`,
    },
  },
  'barrels, live bindings, export = and patched exports': {
    files: {
      'logic/count.ts':
        'export let n = 0; export const up = () => n++; export interface T {} export const f = () => 1;',
      'logic/old.ts': 'export = { old: true };',
      'logic/shape.d.ts': 'export interface Shape {}',
      'logic/all.ts': `export * from './count'; export { T as U } from './count'; export { Shape } from './shape';`,
      'logic/main.ts': `import * as all from './all'; import old = require('./old'); import { f } from './count';
        declare const require: any; require('./count').f = () => 2;
        export const check = () => (all.up(), [all.n, Object.keys(all).sort(), old, f()]);`,
    },
  },
  'a script is strict only if tsc says so': {
    files: {
      'logic/script.ts':
        '(globalThis as any).sloppy = (function (this: any) { return this !== undefined; })();',
      'logic/main.ts': `import './script'; export const check = () => (globalThis as any).sloppy;`,
    },
  },
  'type errors, extends, comments and importHelpers': {
    uses: ['tslib'],
    files: {
      'tsconfig.json': '\uFEFF// A comment\r\n{ "extends": "./config/base.json", "include": ["logic"], }',
      'config/base.json': JSON.stringify({
        compilerOptions: {
          ...{ module: 'commonjs', target: 'es2016', importHelpers: true, lib: ['es5'], types: [] },
          ...{ rootDir: '../logic', outDir: '../dist' },
        },
      }),
      'logic/main.ts': `\uFEFF#!/usr/bin/env node\r\nconst n: string = 1;\r\nexport const check = async () => ({ ...{ n } });`,
    },
  },
  'options of a referenced project': {
    config: 'tsconfig.app.json',
    files: {
      ...decorated,
      'tsconfig.json': '{ "files": [], "references": [{ "path": "./tsconfig.app.json" }] }',
      'tsconfig.app.json': JSON.stringify({
        include: ['logic'],
        compilerOptions: {
          ...{ ...legacy, composite: true, module: 'commonjs', target: 'es2020', lib: ['es5'], types: [] },
          ...{ rootDir: 'logic', outDir: 'dist' },
        },
      }),
    },
  },
  'const enums with no capital letter, and in templates': {
    ...esm,
    files: {
      'node_modules/modes/package.json': '{}',
      'node_modules/modes/index.js': 'exports.other = 1;',
      'node_modules/modes/index.d.ts': 'export const enum mode { up = 3 } export const enum Mode { Up = 4 }',
      'typings/all.d.ts':
        'declare const enum level { high = 2 } declare namespace api { const enum Kind { A = 5 } }',
      'logic/named.ts': `import { mode } from 'modes'; export default +mode['up'];`,
      'logic/all.ts': `import * as modes from 'modes'; export default modes.mode.up;`,
      'logic/global.ts': 'const row: { level: level } = { level: level.high }; export default row;',
      'logic/typed.ts': 'export default ((of: level) => of === level.high)(2);',
      'logic/nested.ts': 'export default api.Kind.A;',
      'logic/quoted.ts': "import { Mode } from 'modes'; export default `it's ${Mode.Up}, isn't it`;",
      'logic/slashes.ts': 'export default `see //host/${level.high}`;',
      'logic/main.ts': `import a from './named.js'; import b from './all.js'; import c from './global.js';
        import d from './typed.js'; import e from './nested.js'; import f from './quoted.js';
        import g from './slashes.js'; export const check = () => [a, b, c, d, e, f, g];`,
    },
  },
  'enum members that are computed from constants': {
    ...esm,
    warns: true,
    files: {
      'logic/own.ts': `const word = 's'; export const n = 4; export enum Own { A = word, B = n, C }`,
      'logic/main.ts': `import { n, Own } from './own.js'; enum Sum { A = 1 + n, B }
        export const check = () => [Own, Sum];`,
    },
  },
  'a namespace that is declared twice': {
    ...esm,
    warns: true,
    files: {
      'logic/main.ts': `namespace Count { export let n = 1; } namespace Count { export const next = () => ++n; }
        export const check = () => [Count.next(), Count.n];`,
    },
  },
  JSX: {
    options: { module: 'nodenext', jsx: 'react-jsx', jsxImportSource: 'ui' },
    files: {
      'node_modules/ui/jsx-runtime.js': 'exports.jsx = (type, props) => [type, props];',
      'logic/view.tsx': 'export const view = <b id="x">  a &amp; b</b>;',
      'logic/main.ts': `import { view } from './view'; export const check = () => view;`,
    },
  },
  'imports and exports that point into outDir': {
    manifest: {
      type: 'module',
      name: 'shop',
      imports: { '#app/*': './dist/*' },
      exports: { './tax': './dist/tax.js' },
    },
    options: esm.options,
    alone: true,
    files: {
      'dist/tax.js': 'export const tax = 7;',
      'logic/tax.ts': 'export const tax = 19;',
      'logic/deep/fee.ts': 'export const fee = 2;',
      'logic/main.ts': `import { tax } from '#app/tax.js'; import { fee } from '#app/deep/fee.js';
        import { tax as own } from 'shop/tax'; export const check = () => [tax, fee, own];`,
    },
  },
};
