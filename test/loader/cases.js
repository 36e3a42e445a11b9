/** Folders whose main.js has a default export to compare with Node's. */
const log = `export const log = [];`;
const logs = (name, before = '') => `import { log } from './log.js'; ${before} log.push('${name}');`;
const attempt = `const attempt = (f) => { try { return f() } catch (e) { return e.code ?? e.name } };`;

export const cases = {
  'live bindings, through re-exports and namespaces': {
    'count.js': 'export let n = 0; export function up() { n++ }',
    'all.js': `export * from './count.js'; export { n as m } from './count.js'; export * as inner from './count.js';`,
    'main.js': `import { n, m, up, inner } from './all.js'; import * as all from './all.js';
      up(); all.up(); export default [n, m, inner.n, all.n, { ...all }.m];`,
  },
  'a cycle, with hoisted functions and the dead zone': {
    'main.js': `import { seen } from './b.js'; export function early() { return 1 } export let late = 2; export var v = 3; export default seen;`,
    'b.js': `import { early, late, v } from './main.js'; ${attempt} export const seen = [early(), attempt(() => late), v];`,
  },
  'names that shadow an import': {
    'x.js': `export const x = 'import', $rs = 'dollar';`,
    'main.js': `import { x, $rs } from './x.js';
      x: for (;;) break x;
      class C { x = x; static [x] = 1; #x = 2; x2() { return this.#x } }
      export default [$rs, { x }, { x: 1 }.x, ((x) => x)(1), ((y = x) => { var x = 2; return y })(),
        (() => { { var x = 3 } return x })(), (() => { try { throw 4 } catch (x) { return x } })(),
        (function x() { return typeof x })(), (() => { for (const x of [5]) return x })(),
        (() => { switch (x) { case 0: let x; default: return 6 } })(), (({ x = 7 }) => x)({}), new C().x, C.import, \\u0078];`,
  },
  'calls, new, tags and assignments of imports': {
    'x.js': `export function self() { return typeof this } export class K { static Inner = class { a = 1 } } export const tag = (s) => s[0]; export let n = 1;`,
    'main.js': `import { self, K, tag, n } from './x.js'; import * as ns from './x.js'; ${attempt}
      export default [self(), self?.(), ns.self(), new K instanceof K, new K.Inner().a, new ns.K.Inner().a, tag\`t\`,
        attempt(() => n++), attempt(() => ([n] = [2])), attempt(() => ({ n } = {})), attempt(() => (ns.n = 2)), attempt(() => delete ns.n), n];`,
  },
  'code without semicolons': {
    'x.js': `export const log = []\nexport const f = (v) => log.push(v)\nexport default (1, 2)\n`,
    'main.js': `import two, { f, log } from './x.js'\nf(1)\n;(function () { f(2) })()\n;(function () { f(3) }())\nlet a = two\nf(a)\nif (a) f(4)\nelse f(5)\ndo f(6)\nwhile (0)\nfor (const i of [7]) f(i)\nvoid f(8)\nawait f(9)\nexport default log`,
  },
  'the names of default exports': {
    'a.js': 'export default function () {}',
    'b.js': 'export default class { static n = this.name }',
    'c.js': 'export default () => {}',
    'd.js': 'export /* a */ default async /* b */ function* () {}',
    'e.js': `const v = 1; export { v as 'not a name' }; export default function named() {}`,
    'main.js': `import a from './a.js'; import b from './b.js'; import c from './c.js'; import d from './d.js';
      import e, { 'not a name' as v } from './e.js'; export default [a.name, b.n, c.name, d.name, e.name, v, typeof this];`,
  },
  'the namespace object': {
    'x.js': `export const b = 1, a = 2; export * from './y.js'; export * from './z.js';`,
    'y.js': 'export const both = 1, y = 1; export default 1;',
    'z.js': 'export const both = 2;',
    'main.js': `import * as ns from './x.js';
      export default [Object.keys(ns), Object.getOwnPropertyDescriptor(ns, 'a'), Object.prototype.toString.call(ns),
        Object.getPrototypeOf(ns), Object.isExtensible(ns), ns === await import('./x.js')];`,
  },
  'the order of top-level await among siblings and in a cycle': {
    'log.js': log,
    'slow.js': logs('slow', `log.push('slow starts'); await new Promise((r) => setTimeout(r, 5));`),
    'quick.js': logs('quick', `for await (const x of [1]) log.push(x);`),
    'plain.js': logs('plain'),
    'after.js': logs('after', `import './slow.js'; import './loop.js';`),
    'loop.js': logs('loop', `import './after.js'; await 0;`),
    'main.js': logs(
      'main',
      `import './after.js'; import './quick.js'; import './plain.js'; export default log;`,
    ),
  },
  'no promise callback runs between two modules': {
    'log.js': log,
    'a.js': logs(
      'a',
      `Promise.resolve().then(() => log.push('callback')); for (const end = Date.now() + 8; Date.now() < end; );`,
    ),
    'b.js': logs('b'),
    'main.js': logs('main', `import './a.js'; import './b.js'; export default log;`),
  },
  'import(), literal and computed, while loading': {
    'log.js': log,
    'lazy/a.js': `import { log } from '../log.js'; await 0; log.push('a'); export const v = 'a';`,
    'lazy/b.js': `export const v = 'b';`,
    'main.js': `import { log } from './log.js'; const a = import('./lazy/a.js'); log.push('asked'); const b = 'b';
      export default [(await a).v, (await import(\`./lazy/\${b}.js\`)).v, (await import(new URL('./lazy/b.js', import.meta.url))).v,
        await import('./lazy/' + 'none.js').catch((e) => e.code), (await import('node:path')).sep, log];`,
  },
  'JSON, shared by import and require': {
    'd.json': '{ "a": [1], "__proto__": 2 }',
    'c.cjs': `module.exports = require('./d');`,
    'main.js': `import d from './d.json' with { type: 'json' }; import c from './c.cjs'; export default [Object.entries(d), c === d];`,
  },
  'CommonJS: names, cycles, this and sloppy mode': {
    'a.cjs': `exports.early = 1; const b = require('./b.cjs'); exports.fromB = b.saw; exports.self = this === exports;
      exports.sloppy = (function () { return this === globalThis })(); exports.main = require.main === module; return; exports.never = 1;`,
    'b.cjs': `'use strict'; exports.saw = Object.keys(require('./a.cjs')); exports.strict = (function () { return !this })();`,
    'star.js': `export * from './b.cjs';`,
    'main.js': `import a, { early } from './a.cjs'; import { strict } from './star.js'; export default [a, early, strict];`,
  },
  'require of an ES module': {
    'e.js': 'export default 1; export let n = 2;',
    'named.js': `const v = [3]; export { v as 'module.exports' };`,
    'waits.js': 'await 0;',
    'c.cjs': `${attempt} const e = require('./e.js');
      module.exports = [e.default, e.n, e.__esModule, require('./named.js'), attempt(() => require('./waits.js'))];`,
    'main.js': `export { default } from './c.cjs';`,
  },
  'require under other names': {
    'v.cjs': 'module.exports = 5;',
    'umd.cjs': `module.exports = (function (load) { return load('./v.cjs') })(require);`,
    'own.cjs': `${attempt} module.exports = [module.require('./v.cjs'), attempt(() => require('./' + 'none'))];`,
    'where.cjs': `module.exports = require.resolve('./v.cjs') === require('path').join(__dirname, 'v.cjs');`,
    'main.js': `import umd from './umd.cjs'; import own from './own.cjs'; import where from './where.cjs';
      import { createRequire } from 'node:module'; const load = createRequire(import.meta.url);
      export default [umd, own, where, load('./v.cjs'), createRequire(import.meta.url)('./v.cjs')];`,
  },
};
