/** Small projects. `logic/main.*` exports `check`, whose result is compared with Node's. */
const trace = (name) => `(globalThis.trace ??= []).push('${name}');`;
const checkTrace = `export const check = () => globalThis.trace;`;
const attempt = `const attempt = (f) => { try { return f() } catch (e) { return e.code ?? e.name } };`;

const commonjs = (name, source = '') => ({
  [`node_modules/${name}/package.json`]: '{}',
  [`node_modules/${name}/index.js`]: trace(name) + source,
});
const esm = (name, source = '') => ({
  [`node_modules/${name}/package.json`]: '{ "type": "module", "exports": "./index.js" }',
  [`node_modules/${name}/index.js`]: trace(name) + source,
});

const order = {
  'a set-up module runs before the package after it': {
    ...commonjs('reads', 'exports.region = process.env.REGION;'),
    'logic/env.js': `process.env.REGION = 'north';`,
    'logic/main.js': `import './env.js'; import { region } from 'reads'; export const check = () => region;`,
  },
  'packages, files outside and modules interleave, depth first': {
    ...{ ...commonjs('one'), ...esm('two'), ...esm('three') },
    'outside.js': trace('outside'),
    'logic/a.js': `import './b.js'; import 'two'; ${trace('a')}`,
    'logic/b.js': `import 'one'; ${trace('b')}`,
    'logic/main.js': `import './a.js'; import '../outside.js'; import 'three'; import 'one'; ${checkTrace}`,
  },
  'a cycle with packages inside it': {
    ...{ ...esm('one', 'export const one = 1;'), ...esm('two', 'export const two = 2;') },
    'logic/a.js': `import { one } from 'one'; import { two } from './main.js'; ${trace('a')} export const sum = () => one + two;`,
    'logic/main.js': `import { sum } from './a.js'; export { two } from 'two'; export const check = () => [globalThis.trace, sum()];`,
  },
  'a module that awaits does not start its importer while a package loads': {
    ...esm('one'),
    'logic/slow.js': `await 0; export const slow = 1;`,
    'logic/b.js': `${trace('b')} export const b = 2;`,
    'logic/main.js': `import { slow } from './slow.js'; import 'one'; import { b } from './b.js';
      ${trace('main')} const sum = slow + b; export const check = () => [globalThis.trace, sum];`,
  },
  'a package runs before an await in the module above it ends': {
    ...esm('one'),
    'logic/a.js': `${trace('a')} await 0; ${trace('a ends')}`,
    'logic/b.js': `${trace('b')} try { await Promise.reject(1) } catch { ${trace('b ends')} }`,
    'logic/c.js': trace('c'),
    'logic/main.js': `import './a.js'; import './b.js'; import 'one'; import './c.js'; ${checkTrace}`,
  },
  'a package with top-level await is waited for': {
    ...esm('slow', 'export const value = await new Promise((resolve) => setTimeout(resolve, 5, 7));'),
    'logic/env.js': trace('env'),
    'logic/main.js': `import './env.js'; import { value } from 'slow'; const seen = value; export const check = () => [globalThis.trace, seen];`,
  },
  'an awaited import() loads its packages after what came before it': {
    ...commonjs('reads', 'exports.region = process.env.REGION;'),
    'logic/app.js': `export { region } from 'reads';`,
    'logic/main.js': `process.env.REGION = await 'south'; const app = await import('./app.js'); export const check = () => app.region;`,
  },
  'an import() made while a package loads sees a finished module': {
    ...esm('slow', 'await new Promise((resolve) => setTimeout(resolve, 20));'),
    'logic/early.js': `globalThis.later = import('./late.js');`,
    'logic/late.js': `import { value } from './main.js'; export const seen = value;`,
    'logic/main.js': `import './early.js'; import 'slow'; export const value = 3; export const check = async () => (await later).seen;`,
  },
  'a required ES module loads its packages then': {
    ...commonjs('reads', 'exports.region = process.env.REGION;'),
    'logic/app.js': `export { region } from 'reads';`,
    'logic/main.cjs': `process.env.REGION = 'west'; const { region } = require('./app.js'); exports.check = () => region;`,
  },
  'export * and namespaces of a package': {
    ...esm('one', 'export let n = 1; export const up = () => n++; export default 0;'),
    'logic/all.js': `export * from 'one'; export * as inner from 'one'; export const own = 1;`,
    'logic/main.js': `import * as all from './all.js'; import { n, up } from './all.js'; import * as one from 'one';
      up(); export const check = () => [Object.keys(all), n, all.inner === one, one.n];`,
  },
};

const modules = {
  'module.parent is the first requirer, even one that requires later': {
    'logic/child.cjs': `exports.parent = module.parent.filename === require.resolve('./main.cjs'); exports.sees = module.parent.exports.early;`,
    'logic/lazy.cjs': `exports.started = !module.parent; exports.main = require.main === module;`,
    'logic/main.cjs': `exports.early = 1; const child = require('./child.cjs'); exports.check = () => [child, require('./lazy.cjs')];`,
  },
  'an import leaves module.parent unset, and createRequire sets it': {
    'logic/a.cjs': `module.exports = typeof module.parent;`,
    'logic/b.cjs': `module.exports = module.parent.filename;`,
    'logic/main.js': `import a from './a.cjs'; import { createRequire } from 'module';
      const b = createRequire(import.meta.url)('./b.cjs'); export const check = () => [a, b];`,
  },
  'children, loaded, paths, id and the constructor': {
    ...commonjs('one'),
    'logic/a.cjs': `module.exports = module.loaded;`,
    'logic/data.json': '1',
    'logic/main.cjs': `const a = require('./a.cjs'); require('one'); require('fs'); require('./data.json'); require('./a.cjs');
      exports.check = () => [a, module.loaded, module.children.map((child) => [child.id, child.loaded]), module.paths,
        module.id, module.path, module instanceof require('module'), module.require('./a.cjs')];`,
  },
  'import.meta.resolve': {
    ...esm('closed'),
    'node_modules/kit/package.json': '{}',
    'node_modules/kit/assets/logo.txt': '',
    'logic/x.js': '',
    'logic/main.js': `${attempt} const { resolve } = import.meta; export const check = () =>
      ['kit/assets', 'kit/assets/', 'kit/later.txt', './sub/later.txt', './x.js', './x.js?v=1', '../', 'closed', 'closed/index.js',
        'absent', 'fs', '#none', 'https://example.com/a', '/a b'].map((specifier) => attempt(() => resolve(specifier)));`,
  },
  'errors of import() for originals': {
    ...esm('closed'),
    'logic/main.js': `export const check = () => Promise.all(['absent', 'closed/x', '../none.js', '../node_modules']
      .map((specifier) => import(specifier).catch((error) => error.code)));`,
  },
};

/** Each must find the same box as an import does. */
const box = (head, made) => ({
  'logic/lib/box.cjs': 'module.exports = {};',
  'logic/main.js': `import box from './lib/box.cjs'; ${head}; export const check = async () => ${made} === box;`,
});
const named = `import { createRequire } from 'node:module'`;
const requires = {
  'a file name in a variable': box(
    `${named}; import { fileURLToPath } from 'url'; const __filename = fileURLToPath(import.meta.url); const require = createRequire(__filename)`,
    `require('./lib/box.cjs')`,
  ),
  'another directory': box(
    `${named}; const require = createRequire(new URL('./lib/', import.meta.url))`,
    `require('./box.cjs')`,
  ),
  'a place outside the folder': box(named, `createRequire(process.cwd() + '/')('./logic/lib/box.cjs')`),
  'a parameter that hides a variable': box(
    `${named}; const at = import.meta.url; const from = (at) => createRequire(at)('./box.cjs')`,
    `from(import.meta.dirname + '/lib/x.js')`,
  ),
  'another name': box(
    `import { createRequire as make } from 'module'`,
    `make(import.meta.url)('./lib/box.cjs')`,
  ),
  'a property taken from the default export': box(
    `import Module from 'module'; const { createRequire: make } = Module`,
    `make(import.meta.filename)('./lib/box.cjs')`,
  ),
  'import()': box(
    `const make = (await import('node:module'))['createRequire']`,
    `make(import.meta.url)('./lib/box.cjs')`,
  ),
  getBuiltinModule: box(
    '',
    `process.getBuiltinModule('module').createRequire(import.meta.dirname + '/lib/')('./box.cjs')`,
  ),
  'a variable in a function, named as one at the top level': box(
    `${named}; const require = createRequire(import.meta.url);
      function get() { const require = createRequire(import.meta.url); return require('./lib/box.cjs') }`,
    'get()',
  ),
  'a require that another module exports': {
    ...box(`import { require } from './lib/require.js'`, `require('./box.cjs')`),
    'logic/lib/require.js': `${named}; export const require = createRequire(import.meta.url);`,
  },
  'a require that another module lists as an export': {
    ...box(`import { load } from './lib/require.js'`, `load('./box.cjs')`),
    'logic/lib/require.js': `${named}; const load = createRequire(import.meta.url); export { load };`,
  },
  'a re-export under another name': {
    ...box(`import { make } from './tools.js'`, `make(import.meta.url)('./lib/box.cjs')`),
    'logic/tools.js': `export { createRequire as make } from 'module';`,
  },
  "tsc's CommonJS output": {
    ...box(`import old from './old.cjs'`, 'old.get()'),
    'logic/old.cjs': `const module_1 = require('module'); const load = (0, module_1.createRequire)(__filename);
      exports.get = () => load('./lib/box.cjs');`,
  },
  'another name in CommonJS': {
    ...box(`import old from './old.cjs'`, 'old.get()'),
    'logic/old.cjs': `const make = require('module').createRequire; exports.get = () => make(__dirname + '/lib/')('./box.cjs');`,
  },
};

export const projects = {
  ...order,
  ...modules,
  ...Object.fromEntries(Object.entries(requires).map(([how, files]) => [`createRequire: ${how}`, files])),
};
