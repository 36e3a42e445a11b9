import fs from 'node:fs';
import path from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { describe, expect, test } from 'vitest';
import { build } from '../../src/build/index.js';
import { folder, writeFiles } from '../support/folder.js';
import { hosted, target } from './support.js';

const project = (files) => fs.realpathSync(folder({ 'package.json': '{ "type": "module" }', ...files }));

/** A project that has this repository's packages. */
function withPackages(files) {
  const dir = project(files);
  const packages = fileURLToPath(new URL('../../node_modules', import.meta.url));
  fs.symlinkSync(packages, path.join(dir, 'node_modules'), 'junction');
  return dir;
}

/** Builds the folder as it is, and after each edit. */
async function versions(dir, ...edits) {
  const bundles = [];
  for (const edit of [{}, ...edits]) {
    writeFiles(dir, edit);
    bundles.push(await build(`${dir}/logic`));
  }
  return bundles;
}

test('a later push runs a new set-up module before its new package', async () => {
  const dir = project({
    'node_modules/reads/index.js': 'exports.region = process.env.REGION;',
    'logic/main.js': `export const region = 'none';`,
  });
  const bundles = await versions(dir, {
    'logic/env.js': `process.env.REGION = 'north';`,
    'logic/main.js': `import './env.js'; export { region } from 'reads';`,
  });
  expect(await hosted(dir, bundles, `await push(0); print((await push(1)).module('main').region);`)).toBe(
    'north',
  );
});

test('a name that a package lacks is refused, also when it is asked for round a cycle', async () => {
  const error = await target().refusal({
    '../node_modules/few/index.js': 'exports.one = 1;',
    'a.js': `import { two } from './main.js'; export const get = () => two;`,
    'main.js': `import './a.js'; export * from 'few';`,
  });
  expect(error).toMatchObject({
    code: 'link-failed',
    message: 'a.js:1:10: "./main.js" has no export named "two".',
  });
});

test("a package's JSON needs no attribute, and TypeScript's imports no extension", async () => {
  const root = await target().push({
    '../package.json': '{ "type": "module" }',
    '../node_modules/kit/data.json': '[1]',
    '../node_modules/kit/lib/index.js': 'module.exports = 2;',
    'main.ts': `import data from 'kit/data.json'; import lib from 'kit/lib'; export default [data, lib];`,
  });
  expect(root.module('main').default).toEqual([[1], 2]);
});

test('hooks get the bare specifier and its importer, from import, import(), resolve and require', async () => {
  const dir = project({
    'hooks.js': `export const resolve = (specifier, { parentURL }, next) => specifier.startsWith('virtual-')
      ? { url: 'data:text/javascript,export default ' + JSON.stringify([specifier, parentURL]), shortCircuit: true }
      : next(specifier);`,
    'logic/old.cjs': `module.exports = require('virtual-c');`,
    'logic/main.js': `import a from 'virtual-a'; import c from './old.cjs';
      export default [a, (await import('virtual-b')).default, c, import.meta.resolve('virtual-d').includes('virtual-d')];`,
  });
  const script = `import Module from 'node:module';
    Module.register('./hooks.js', import.meta.url);
    const load = Module._load;
    Module._load = (name, parent) => name === 'virtual-c' ? [name, parent.filename] : load(name, parent);
    print((await push(0)).module('main').default);`;
  const main = pathToFileURL(`${dir}/logic/main.js`).href;
  expect(await hosted(dir, await versions(dir), script)).toEqual([
    ['virtual-a', main],
    ['virtual-b', main],
    ['virtual-c', path.join(dir, 'logic/old.cjs')],
    true,
  ]);
});

test.each([
  ['main.js', `import express from 'express'; export const app = express();`],
  ['main.cjs', `const express = require('express'); const app = (exports.app = express());`],
])("OpenTelemetry traces Express's routes in %s", async (name, head) => {
  const dir = withPackages({
    [`logic/${name}`]: `${head} app.get('/hello', (_, response) => response.end());`,
  });
  const script = `import { register } from 'node:module';
    import { once } from 'node:events';
    import { context, INVALID_SPAN_CONTEXT, ROOT_CONTEXT, trace } from '@opentelemetry/api';
    import { ExpressInstrumentation } from '@opentelemetry/instrumentation-express';
    register('@opentelemetry/instrumentation/hook.mjs', import.meta.url);
    const spans = [];
    const startSpan = (_, { attributes }) => (spans.push(attributes), trace.wrapSpanContext(INVALID_SPAN_CONTEXT));
    // Routes are traced only inside a request's span.
    const inRequest = trace.setSpanContext(ROOT_CONTEXT, INVALID_SPAN_CONTEXT);
    context.setGlobalContextManager({ active: () => inRequest, with: (_, work) => work(), bind: (_, it) => it });
    new ExpressInstrumentation().setTracerProvider({ getTracer: () => ({ startSpan }) });
    const server = (await push(0)).module('main').app.listen(0, '127.0.0.1');
    await once(server, 'listening');
    await fetch('http://127.0.0.1:' + server.address().port + '/hello');
    server.close();
    print(spans);`;
  expect(await hosted(dir, await versions(dir), script)).toMatchObject([
    { 'express.type': 'request_handler', 'http.route': '/hello' },
  ]);
});

describe('a file that Node itself has loaded from the folder', () => {
  test.each([
    ['a.js', (n) => `export default async (app) => app.get('/', () => ${n});`],
    ['a.cjs', (n) => `module.exports = async (app) => app.get('/', () => ${n});`],
  ])('is named by the push that changes it: %s, by @fastify/autoload', async (name, route) => {
    const dir = withPackages({
      [`logic/routes/${name}`]: route(1),
      'logic/other.js': 'export default 1;',
      'logic/main.js': `import Fastify from 'fastify'; import autoload from '@fastify/autoload';
        await Fastify().register(autoload, { dir: import.meta.dirname + '/routes' }).ready();`,
    });
    const bundles = await versions(
      dir,
      { 'logic/other.js': 'export default 2;' },
      { [`logic/routes/${name}`]: route(2) },
    );
    const script = 'print([(await push(0)).warnings, (await push(1)).warnings, (await push(2)).warnings]);';
    const message = expect.stringContaining(`routes/${name} changed, but Node itself has loaded ${dir}`);
    expect(await hosted(dir, bundles, script)).toMatchObject([
      [],
      [],
      [{ module: `routes/${name}`, message }],
    ]);
  });

  test('is found when base is left above the folder, and is not confused with a file of the same name', async () => {
    const files = (n) => ({
      'logic/entity.js': `export default ${n};`,
      'logic/db.js': `export default ${n};`,
    });
    const dir = project({ ...files(1), 'host/db.js': 'export default 0;' });
    const script = `const { push: pushHere } = drive(nodeEngine());
      await pushHere(bundles[0]);
      await import('./logic/entity.js'); await import('./host/db.js');
      print((await pushHere(bundles[1])).warnings.map(({ module }) => module));`;
    expect(await hosted(dir, await versions(dir, files(2)), script)).toEqual(['entity.js']);
  });

  test('is named when it is JSON, awaits or is removed, and asking does not spoil a later import', async () => {
    const files = (n) => ({
      'logic/data.json': `${n}`,
      'logic/waits.js': `await ${n};`,
      'logic/free.js': `export default ${n};`,
    });
    const dir = project({ ...files(1), 'logic/gone.cjs': '' });
    const first = await build(`${dir}/logic`);
    fs.rmSync(`${dir}/logic/gone.cjs`);
    const [, second] = await versions(dir, files(2));
    writeFiles(dir, { 'logic/gone.cjs': '' });
    const script = `await push(0);
      await import('./logic/data.json', { with: { type: 'json' } }); await import('./logic/waits.js'); await import('./logic/gone.cjs');
      print([(await push(1)).warnings.map(({ module }) => module).sort(), (await import('./logic/free.js')).default]);`;
    expect(await hosted(dir, [first, second], script)).toEqual([['data.json', 'gone.cjs', 'waits.js'], 2]);
  });
});

test('a createRequire of any path follows each push, and one of the own path keeps its instance', async () => {
  const { push } = target();
  const head = `import { createRequire } from 'module'; import { fileURLToPath } from 'url';`;
  const first = await push({
    'lib/n.cjs': 'module.exports = 1;',
    'any.js': `${head} export const n = () => createRequire(new URL('lib/', import.meta.url))('./n.cjs');`,
    'own.js': `${head} const file = fileURLToPath(import.meta.url); const require = createRequire(file);
      export const kept = [require('os')];`,
  });
  const second = await push({ 'lib/n.cjs': 'module.exports = 2;' });
  expect([first.module('any').n(), second.module('any').n()]).toEqual([1, 2]);
  expect(second.module('own').kept).toBe(first.module('own').kept);
});

test("a kept module's parent is the new version of its requirer", async () => {
  const { push } = target();
  const main = (n) => ({ 'main.cjs': `exports.n = ${n}; exports.child = require('./child.cjs');` });
  await push({ ...main(1), 'child.cjs': 'module.exports = () => module.parent.exports.n;' });
  expect((await push(main(2))).module('main').child()).toBe(2);
});

test('createRequire reaches the generation from TypeScript that compiles to CommonJS', async () => {
  const { push } = target();
  const first = await push({
    '../package.json': '{}',
    '../tsconfig.json': '{ "compilerOptions": { "module": "commonjs", "esModuleInterop": true } }',
    'lib/n.cjs': 'module.exports = 1;',
    'main.ts': `import { createRequire, createRequire as make } from 'node:module'; import * as all from 'module';
      export const n = () => [createRequire(__filename)('./lib/n.cjs'), make(__filename)('./lib/n.cjs'),
        all.createRequire(__dirname + '/lib/')('./n.cjs')];`,
  });
  const second = await push({ 'lib/n.cjs': 'module.exports = 2;' });
  expect(first.module('main').n()).toEqual([1, 1, 1]);
  expect(second.module('main').n()).toEqual([2, 2, 2]);
});
