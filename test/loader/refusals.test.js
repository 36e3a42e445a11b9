import { describe, expect, onTestFinished, test } from 'vitest';
import { folder } from '../support/folder.js';
import { inProcess, target } from './support.js';

const good = { 'main.js': 'export const v = 1;', 'lib.js': 'export function boom() {\n  null.x;\n}' };

describe('bad code is refused at its place', () => {
  test.each([
    ['a syntax error', 'bad.js', '\nexport const = ;', 'build-failed', 'bad.js:2:14'],
    ['one in TypeScript', 'bad.ts', `const é: string = 'é' +;`, 'build-failed', 'bad.ts:1:24'],
    ['one in JSON', 'bad.json', '{\n  "a": 1,\n}', 'build-failed', 'bad.json:3:1'],
    [
      'a pattern that V8 refuses',
      'bad.js',
      `export const a = 1;\nexport const r = /(/;`,
      'link-failed',
      'bad.js:2:18',
    ],
    ['a throw', 'bad.js', `import './lib.js'; throw new Error('no');`, 'evaluation-failed', 'bad.js:1:26'],
    ['a throw of no error', 'bad.js', `export {};\n  throw 'no';`, 'evaluation-failed', 'bad.js:2:3'],
    [
      'a throw after an enum',
      'bad.ts',
      `enum A {\n  B }\n\n\nthrow new Error(A[0]);`,
      'evaluation-failed',
      'bad.ts:5:7',
    ],
    ['a throw in CommonJS', 'bad.cjs', `exports.a = missing;`, 'evaluation-failed', 'bad.cjs:1:13'],
    [
      'a throw in a module that is kept',
      'bad.js',
      `import { boom } from './lib.js';\nboom();`,
      'evaluation-failed',
      'lib.js:2:8',
    ],
    ['a rejected await', 'bad.js', `\nawait Promise.reject(1);`, 'evaluation-failed', 'bad.js:2:1'],
    [
      'a rejection that nothing awaits',
      'bad.js',
      `export {};\nPromise.reject('no');`,
      'evaluation-failed',
      'bad.js:2:1',
    ],
    ['a missing export', 'bad.js', `import { gone } from './lib.js';`, 'link-failed', 'bad.js:1:10'],
    ['one of a built-in', 'bad.js', `export { gone } from 'node:fs';`, 'link-failed', 'bad.js:1:10'],
    ['a missing package', 'bad.js', `\nimport 'not-installed';`, 'link-failed', 'bad.js:2:8'],
    ['a missing file outside', 'bad.js', `import '../outside.js';`, 'link-failed', 'bad.js:1:8'],
  ])('%s', async (_, name, source, code, place) => {
    const { push, refusal } = target();
    const active = await push(good);
    const error = await refusal({ [name]: source });
    const [file, line, column] = place.split(':');
    expect(error.message).toMatch(new RegExp(`^${place}: `));
    expect(error).toMatchObject({ code, module: file, location: { file, line: +line, column: +column } });
    expect(error.phase).toBe(code === 'build-failed' ? 'build' : 'prepare');
    expect(error.frame).toMatch(new RegExp(`^> ${line} \\| .*\\n.*\\| {${column}}\\^`, 'm'));
    expect((await push({ [name]: null })).module('main')).toBe(active.module('main'));
  });

  test.each([10, 1])('a missing required package, with stack traces of %i frames', async (limit) => {
    const usual = Error.stackTraceLimit;
    onTestFinished(() => void (Error.stackTraceLimit = usual));
    Error.stackTraceLimit = limit;
    const error = await target().refusal({ 'bad.cjs': `\n  require('not-installed');` });
    // The call if the trace reaches it, and otherwise its argument.
    expect(error.message).toMatch(/^bad\.cjs:2:(3|11): Cannot find module 'not-installed'/);
  });

  test('in a module that is only imported lazily', async () => {
    const error = await target().refusal({
      'main.js': `export const later = () => import('./lazy.js');`,
      'lazy.js': `throw new RangeError('hidden');`,
    });
    expect(error.message).toBe('lazy.js:1:7: RangeError: hidden');
    expect(error.cause).toBeInstanceOf(RangeError);
  });

  test('a name that CommonJS turns out not to have', async () => {
    const error = await target().refusal({
      'c.cjs': 'exports.a = 1;',
      'main.js': `import { a, b } from './c.cjs';`,
    });
    expect(error.message).toBe('main.js:1:13: "./c.cjs" has no export named "b".');
  });

  test('a name that two stars offer', async () => {
    const error = await target().refusal({
      ...{ 'a.js': 'export const v = 1;', 'b.js': 'export const v = 2;' },
      'both.js': `export * from './a.js'; export * from './b.js';`,
      'main.js': `import { v } from './both.js';`,
    });
    expect(error.message).toMatch(/^main\.js:1:10: .*more than one/);
  });
});

describe('a load that never ends', () => {
  test.each([
    ['a loop', 'export {};\nwhile (true) {}', /^main\.js:2:1: This top-level loop/],
    [
      'a loop after an await',
      'await 0;\nfor (;;) try { for (;;); } catch {}',
      /^main\.js:2:\d+: This top-level loop/,
    ],
    ['a loop of awaits', '\nwhile (true) await 0;', /^main\.js:2:1: This top-level loop/],
    ['a loop in a function', 'function spin() { for (;;); }\nspin();', /^main\.js: Its top level blocked/],
    ['a pattern that backtracks', `/(a+)+$/.test('a'.repeat(60) + 'b');`, /^main\.js: Its top level blocked/],
  ])('%s is stopped', async (_, source, message) => {
    const { refusal, push } = target({ blockTimeoutMs: 300 });
    expect(await refusal({ 'main.js': source })).toMatchObject({
      code: 'timeout',
      message: expect.stringMatching(message),
    });
    expect((await push(good)).module('main').v).toBe(1);
  });

  test('an await is named, and goes no further when it ends after all', async () => {
    let open;
    const gate = new Promise((resolve) => (open = resolve));
    const { refusal, log } = target({ originals: { gate: { gate } } });
    const files = {
      'main.js': `import './stuck.js'; import { log } from 'host'; log.push('main');`,
      'stuck.js': `import { gate } from 'gate'; import { log } from 'host';\n  await gate; log.push('stuck');`,
    };
    const error = await refusal(files, { timeoutMs: 1000 });
    expect(error).toMatchObject({
      code: 'timeout',
      message: 'stuck.js:2:3: This top-level await did not finish within 1000 ms.',
    });
    open();
    await new Promise(setImmediate);
    expect(log).toEqual([]);
  });

  test('is given up when the candidate is discarded, or the engine closed', async () => {
    const { refusal, log, engine } = target();
    const main = `import { signal } from 'rootswap/hot'; import { log } from 'host';
      log.push(signal); await new Promise(() => {});`;
    const controller = new AbortController();
    for (const [index, end] of [() => controller.abort(), () => engine.close()].entries()) {
      const refused = refusal({ 'main.js': main }, index === 0 ? { signal: controller.signal } : {});
      await expect.poll(() => log.length).toBe(index + 1);
      await end();
      expect((await refused).code).toBe('discarded');
      expect(log[index].aborted).toBe(true);
    }
  });
});

describe('in a process of its own', () => {
  const push = (files, options = '') => `
    const push = async () => drive(nodeEngine({ ${options} })).push(await build(${JSON.stringify(folder(files))}));`;

  test('a rejection that would end the process refuses the candidate instead', async () => {
    const main = `async function start() { await 0; throw new Error('late') }\nexport const a = start(), b = start();`;
    const message = await inProcess(`${push({ 'main.js': main })}
      await push().catch((error) => setTimeout(() => console.log(JSON.stringify(error.message)), 20));`);
    expect(message).toBe('main.js:1:41: Unhandled rejection: late');
  });

  test("the host's own rejection during a load is still Node's to act on", async () => {
    const script = `${push({ 'main.js': 'globalThis.during(); await new Promise((r) => setTimeout(r, 50));' })}
      globalThis.during = () => setImmediate(() => void Promise.reject(new Error('of the host')));
      await push(); console.log(1);`;
    await expect(inProcess(script)).rejects.toThrow('of the host');
  });

  test.each(['spin()', 'storage.run(1, spin)', 'new AsyncResource("x").runInAsyncScope(spin)'])(
    'a host that uses AsyncLocalStorage survives %s being stopped',
    async (call) => {
      const main = `import { AsyncResource } from 'node:async_hooks'; function spin() { for (;;); } ${call};`;
      const result = await inProcess(`${push({ 'main.js': main }, 'blockTimeoutMs: 200')}
        globalThis.storage = new (await import('node:async_hooks')).AsyncLocalStorage();
        const code = await storage.run(0, push).catch((error) => error.code);
        setTimeout(() => console.log(JSON.stringify(code)));`);
      expect(result).toBe('timeout');
    },
  );
});
