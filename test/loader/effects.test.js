import { once } from 'node:events';
import net from 'node:net';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import * as outside from '../../src/hot/index.js';
import { hot, target } from './support.js';

const hooked = (name, imports = '') =>
  hot(`${imports} onActivate(() => { log.push('+${name}'); return () => log.push('-${name}') });`);
const messages = (warnings) => warnings.map(({ message }) => message);

describe('onDispose', () => {
  const closing = (name, imports = '') => hot(`${imports} onDispose(() => log.push('${name}'));`);

  test('waits until the last root that has the instance has drained', async () => {
    const { push, prepare, swap, engine, log } = target();
    const first = await push({ 'a.js': closing('a1'), 'kept.js': closing('kept') });
    await swap(await prepare({ 'a.js': closing('a2') }), { pinned: true });
    expect(log).toEqual([]);
    await engine.dispose(first);
    expect(log).toEqual(['a1']);
    await engine.close();
    expect(log.sort()).toEqual(['a1', 'a2', 'kept']);
  });

  test('runs importers first and one at a time, after the signal and before state ends', async () => {
    const { push, engine, log } = target();
    await push({
      'a.js': hot(`import './z.js';
        state('pool', () => 1, () => log.push('state'));
        onDispose(async () => { await new Promise(setImmediate); log.push('first'); });
        onDispose({ [Symbol.dispose]: () => log.push(signal.aborted) });`),
      'z.js': closing('z'),
    });
    await engine.close();
    expect(log).toEqual([true, 'first', 'z', 'state']);
  });

  test('runs for a refused or discarded candidate, even if it is asked for too late', async () => {
    const { prepare, refusal, engine, log } = target();
    await refusal({ 'a.js': `${closing('refused')} throw 1;` });
    const late = `export const late = () => onDispose(() => log.push('late'));`;
    const root = await prepare({ 'a.js': closing('discarded', late) });
    await engine.dispose(root);
    root.module('a').late();
    await expect.poll(() => log).toEqual(['refused', 'discarded', 'late']);
  });

  test('refuses what is no clean-up, and warns of one that fails', async () => {
    const { push, refusal, warnings } = target();
    expect((await refusal({ 'a.js': hot('onDispose({});') })).message).toMatch(/a function or a disposable/);
    await push({ 'a.js': hot(`onDispose(() => { throw new Error('busy'); });`) });
    await push({ 'a.js': '' });
    expect(messages(warnings)).toEqual([expect.stringMatching(/a\.js:2.*onDispose failed: .*busy/)]);
  });
});

describe('generation', () => {
  test('follows a kept instance, and stays with a replaced one', async () => {
    const { push, prepare, swap, log } = target();
    const main = (tag) =>
      hot(`import { now as ask } from './kept.js'; log.push(ask()); // ${tag}
      export const now = generation;`);
    const first = await push({ 'main.js': main('a'), 'kept.js': hot('export const now = generation;') });
    const second = await prepare({ 'main.js': `${main('b')} export {};` });
    const seen = (root) => ['main', 'kept'].map((name) => root.module(name).now());
    expect([log, seen(first), seen(second)]).toEqual([
      [1, 2],
      [1, 1],
      [2, 1],
    ]);
    await swap(second, { pinned: true });
    expect([seen(first), seen(second)]).toEqual([
      [1, 2],
      [2, 2],
    ]);
  });

  test("is null outside rootswap, and the supervisor's number in an app", () => {
    expect(outside.generation()).toBe(null);
    vi.stubEnv('ROOTSWAP_GENERATION', '7');
    onTestFinished(() => void vi.unstubAllEnvs());
    expect(outside.generation()).toBe(7);
  });
});

describe('onActivate', () => {
  test('starts dependencies first, stops them last, and leaves kept instances alone', async () => {
    const { push, engine, log } = target();
    await push({ 'a.js': hooked('a', `import './z.js';`), 'z.js': hooked('z1') });
    await push({ 'kept.js': hooked('kept') });
    expect(log.splice(0)).toEqual(['+z1', '+a', '+kept']);
    await push({ 'z.js': hooked('z2') });
    expect(log.splice(0)).toEqual(['-a', '-z1', '+z2', '+a']);
    await push({ 'a.js': null });
    await engine.close();
    expect(log).toEqual(['-a', '-z2', '-kept']);
  });

  test('runs only at the swap, and cleans up once while the old root still drains', async () => {
    const { push, prepare, refusal, swap, engine, log } = target();
    const first = await push({ 'a.js': hooked(1) });
    await refusal({ 'a.js': `${hooked(2)} throw 1;` });
    await engine.dispose(await prepare({ 'a.js': hooked(3) }));
    const candidate = await prepare({ 'a.js': hooked(4) });
    expect(log).toEqual(['+1']);
    await swap(candidate, { pinned: true });
    expect(log).toEqual(['+1', '-1', '+4']);
    await engine.dispose(first);
    expect(log).toHaveLength(3);
  });

  test('lets a listener rebind its port, even when swaps come faster than it starts', async () => {
    const spare = net.createServer().listen(0, '127.0.0.1');
    await once(spare, 'listening');
    const { port } = spare.address();
    await once(spare.close(), 'close');
    const { prepare, swap, warnings, log } = target();
    const swaps = [];
    for (let version = 1; version <= 5; version++) {
      const source = hot(`import net from 'node:net'; import { once } from 'node:events';
        onActivate(async () => {
          const server = net.createServer((socket) => socket.end('${version}')).listen(${port}, '127.0.0.1');
          await once(server, 'listening');
          await new Promise((resolve) => setTimeout(resolve, 20));
          log.push(${version});
          return () => new Promise((resolve) => server.close(resolve));
        });`);
      swaps.push(swap(await prepare({ 'main.js': source })));
    }
    await Promise.all(swaps);
    await expect.poll(() => log).toContain(5);
    expect(String(await once(net.connect(port, '127.0.0.1'), 'data'))).toBe('5');
    expect(warnings).toEqual([]);
  });

  test('fires its signal before the clean-up, which may be a disposable', async () => {
    const { push, log } = target();
    await push({ 'a.js': hot(`onActivate((own) => ({ [Symbol.dispose]: () => log.push(own.aborted) }));`) });
    await push({ 'a.js': 'export {};' });
    expect(log).toEqual([true]);
  });

  test('belongs to the module that is loading, when a helper calls it', async () => {
    const { push, log } = target();
    const main = (tag) => ({ 'main.js': `import { start } from './helper.js'; await 0; start(${tag});` });
    const helper = hot(`export const start = (n) => onActivate(() => (log.push(n), () => log.push(-n)));`);
    await push({ ...main(1), 'helper.js': helper });
    await push(main(2));
    expect(log).toEqual([1, -1, 2]);
  });

  test('reports a start or clean-up that fails or hangs, and the swap goes on', async () => {
    const { push, warnings, log } = target({ cleanupTimeoutMs: 20 });
    await push({
      'a.js': hot(`onActivate(() => { throw new Error('start') });
onActivate(() => () => new Promise(() => {}));
onActivate(() => async () => { throw new Error('stop') });`),
    });
    await push({ 'a.js': hooked(2) });
    expect(messages(warnings)).toEqual([
      'a.js:2:26: onActivate failed: start',
      'a.js:4:38: The clean-up of onActivate failed: stop',
      'a.js:3:1: The clean-up of onActivate did not finish within 20 ms.',
    ]);
    expect(log).toEqual(['+2']);
  });
});

describe('a probe', () => {
  test('runs once the whole candidate has loaded, and not again for a kept instance', async () => {
    const { push, log } = target();
    await push({ 'a.js': hot(`probe(() => log.push('probe'));`), 'b.js': hot(`await 0; log.push('b');`) });
    await push({ 'b.js': 'export {};' });
    expect(log).toEqual(['b', 'probe']);
  });

  test.each([
    ['() => false', 'main.js:2:1: The probe returned false.'],
    [`async () => { throw new Error('no') }`, 'main.js:2:27: The probe failed: no'],
    ['() => new Promise(() => {}), { timeoutMs: 50 }', 'main.js:2:1: The probe did not finish within 50 ms.'],
    ['() => { for (;;); }, { timeoutMs: 50 }', expect.stringMatching(/^main\.js:2:1: The probe blocked/)],
  ])('of %s refuses the candidate', async (args, message) => {
    const { refusal, log } = target();
    const error = await refusal({ 'main.js': hot(`probe(${args}); log.push(signal);`) });
    expect(error).toMatchObject({ code: 'probe-failed', message });
    expect(log[0].aborted).toBe(true);
  });
});

test('signal fires once a replaced instance has drained, and not for a kept one', async () => {
  const { push, prepare, swap, engine } = target();
  const first = await push({ 'a.js': hot('export { signal };'), 'kept.js': hot('export { signal };') });
  const aborted = () => ['a', 'kept'].map((name) => first.module(name).signal.aborted);
  await swap(await prepare({ 'a.js': 'export {};' }), { pinned: true });
  expect(aborted()).toEqual([false, false]);
  await engine.dispose(first);
  expect(aborted()).toEqual([true, false]);
});

describe('setInterval', () => {
  const ticking = (timers) => timers.map((timer) => !timer._destroyed);
  const timed = () => {
    const made = target();
    onTestFinished(() => made.log.forEach(clearInterval));
    return made;
  };
  const start = 'log.push(setInterval(() => {}, 1e6))';

  test.each([
    ['at the top level', start],
    ['after an await', `await 0; ${start}`],
    ['in a function that the top level calls', `function main() { ${start} } main()`],
    ['in an async function that it waits for', `async function main() { await 0; ${start} } await main()`],
    ['through globalThis', 'log.push(globalThis.setInterval(() => {}, 1e6))'],
    ['from node:timers', `import { setInterval } from 'node:timers'; ${start}`],
  ])('%s stops with its instance, and with a refused one', async (_, source) => {
    const { push, refusal, log, warnings } = timed();
    await push({ 'a.js': hot(source) });
    await refusal({ 'a.js': hot(`${source}; throw 1;`) });
    expect(ticking(log)).toEqual([true, false]);
    await push({ 'a.js': hot(`${source};`) });
    expect(ticking(log)).toEqual([false, false, true]);
    expect(warnings).toEqual([]);
  });

  test.each([
    ['a call', `export const call = () => ${start};`, 'a.js:2:36'],
    ['onActivate', `export const call = () => {}; onActivate(() => void ${start});`, 'a.js:2:62'],
  ])('that %s leaves running is reported at its place', async (_, source, place) => {
    const { push, warnings } = timed();
    (await push({ 'a.js': hot(source) })).module('a').call();
    await push({ 'a.js': 'export {};' });
    expect(messages(warnings)).toEqual([expect.stringContaining(`${place}: A timer from this setInterval`)]);
  });

  test('in a kept helper is reported when the module that called it goes', async () => {
    const { push, warnings } = timed();
    const main = `import { every } from './helper.js'; every();`;
    await push({ 'main.js': main, 'helper.js': hot(`export const every = () => ${start};`) });
    await push({ 'main.js': `${main};` });
    expect(messages(warnings)).toEqual([expect.stringMatching(/^helper\.js:2:37: .*outlives main\.js/)]);
  });

  test('that an async init may have started is left running, and reported', async () => {
    const { push, log, warnings } = timed();
    const source = `async function open() { await 0; ${start} } await state('t', open)`;
    await push({ 'a.js': hot(source) });
    await push({ 'a.js': hot(`${source};`) });
    expect([ticking(log), warnings.length]).toEqual([[true], 1]);
  });

  test.each([
    ['init', `state('t', () => ${start})`],
    ['an async init', `await state('t', async () => { await 0; ${start} })`],
    ['an async init that nothing waits for', `state('t', async () => { await 0; ${start} })`],
  ])('in %s belongs to the state', async (_, source) => {
    const { push, log, warnings } = timed();
    await push({ 'a.js': hot(source) });
    await push({ 'a.js': hot(`${source};`) });
    expect([ticking(log), warnings]).toEqual([[true], []]);
  });
});

test('CommonJS can require rootswap/hot', async () => {
  const { push } = target();
  const main = `exports.list = require('rootswap/hot').state('list', () => []);`;
  const { list } = (await push({ 'main.cjs': main })).module('main');
  expect((await push({ 'main.cjs': `${main};` })).module('main').list).toBe(list);
});

test('outside rootswap, state is kept, onActivate starts after the top level, and no probe runs', async () => {
  const log = [];
  expect(outside.state('key', () => log)).toBe(outside.state('key', () => []));
  outside.probe(() => log.push('probe'));
  outside.onActivate((signal) => void log.push(signal.aborted));
  log.push('top level');
  await new Promise(setImmediate);
  expect([log, outside.signal.aborted]).toEqual([['top level', false], false]);
});
