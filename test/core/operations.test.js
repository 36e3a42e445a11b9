import v8 from 'node:v8';
import vm from 'node:vm';
import { describe, expect, test } from 'vitest';
import { deferred } from '../../src/model/clock.ts';
import { bundleOf, failureOf, fleet, targetOf, versioned, versionOn } from '../support/fleet.js';

v8.setFlagsFromString('--expose-gc');
const gc = vm.runInNewContext('gc');

const app = (v) =>
  bundleOf({
    'lazy.js': `export const v = ${v};`,
    'app.js': `
      export const limit = ${v}, marker = {};
      export const version = () => ${v};
      export async function slow(until) { await until; return [${v}, (await import('./lazy.js')).v]; }
      export async function* count() { yield ${v}; yield (await import('./lazy.js')).v; }
      export function fail(error) { throw error; }
      export class Cart { v = ${v}; }`,
  });

async function running(options) {
  const { registry, join } = await fleet();
  const agent = await join('a', options);
  return { registry, agent, push: async (v) => registry.push(await app(v)) };
}

describe('an operation', () => {
  test('stays on its generation through awaits and lazy imports, while any number drain', async () => {
    const { agent, push, registry } = await running();
    const until = deferred();
    const calls = [];
    for (const v of [1, 2, 3, 4]) {
      await push(v);
      calls.push(agent.module('app').slow(until.promise));
      calls.push(agent.run((root) => root.module('app').slow(until.promise), { label: `job ${v}` }));
    }
    expect(
      targetOf(registry, 'a').draining.map(({ count, pins }) => [count, ...pins.map(({ label }) => label)]),
    ).toEqual([1, 2, 3].map((v) => [2, `job ${v}`, 'app.slow']));
    until.resolve();
    expect(await Promise.all(calls)).toEqual([1, 1, 2, 2, 3, 3, 4, 4].map((v) => [v, v]));
    await expect.poll(() => targetOf(registry, 'a').draining).toEqual([]);
  });

  test.each([
    ['a variable', 'export let f = () => 1;', 'f = next'],
    ['a function', 'export function f() { return 1 }', 'f = next'],
    ['a function, in a pattern', 'export function f() { return 1 }', '({ f } = { f: next })'],
    ['a function, in a loop', 'export function f() { return 1 }', 'for (f of [next]);'],
    ['a function, by eval', 'export function f() { return 1 }', `eval('F = next'.toLowerCase())`],
    ['a function, by an escape', 'export function f() { return 1 }', '\\u0066 = next'],
  ])('calls the present value of an export that was assigned to: %s', async (_, declared, assigned) => {
    const { agent, registry } = await running();
    const code = `${declared} export const change = (next) => { ${assigned} };`;
    await registry.push(await bundleOf({ 'm.js': code }));
    const handle = agent.module('m');
    expect(handle.f()).toBe(1);
    handle.change(() => 2);
    expect([handle.f(), await agent.run((root) => root.module('m').f())]).toEqual([2, 2]);
  });

  test('waits for the first generation, where a synchronous call throws', async () => {
    const { agent, push } = await running();
    const { version } = agent.module('app');
    const waiting = versionOn(agent);
    expect(version).toThrow(expect.objectContaining({ code: 'no-generation' }));
    await push(1);
    expect([await waiting, version(), agent.generation]).toEqual([1, 1, 1]);
  });

  test('waits only so long, and only so many do', async () => {
    const { agent } = await running({ maxQueued: 1, queueTimeoutMs: 5 });
    const errors = await Promise.all([versionOn(agent), versionOn(agent)].map(failureOf));
    expect(errors.map(({ code }) => code)).toEqual(['no-generation', 'limit-exceeded']);
  });

  test("passes on the user's error unchanged, and counts it", async () => {
    const { agent, push, registry } = await running();
    await push(1);
    const error = new TypeError('mine');
    expect(await failureOf(agent.run((root) => root.module('app').fail(error)))).toBe(error);
    expect(await failureOf((async () => agent.module('app').fail(error))())).toBe(error);
    await versionOn(agent);
    await expect.poll(() => targetOf(registry, 'a').counts).toEqual([{ generation: 1, calls: 3, errors: 2 }]);
  });

  test('hears an operator through its signal, on a draining generation only', async () => {
    const { agent, push, registry } = await running();
    await push(1);
    const old = agent.pin();
    await push(2);
    const current = agent.pin();
    expect(await registry.abort()).toBe(1);
    expect([old.signal.reason.code, current.signal.aborted]).toEqual(['aborted', false]);
    old[Symbol.dispose]();
    old.release();
    expect(agent.status()).toMatchObject({ pins: 1, draining: [] });
    expect(() => old.module('app')).toThrow(expect.objectContaining({ code: 'stale-root' }));
    current.release();
  });
});

test('a module handle follows the active generation: functions, values and classes', async () => {
  const { agent, push, registry } = await running();
  const handle = agent.module('app');
  for (const v of [1, 2]) {
    await push(v);
    expect([handle.version(), handle.limit, new handle.Cart().v, await handle]).toEqual([v, v, v, handle]);
  }
  const { slow } = handle;
  await registry.push(await bundleOf({ 'app.js': 'export const version = 3, limit = () => 4;' }));
  expect([handle.version, handle.limit()]).toEqual([3, 4]);
  expect(slow).toThrow('app exports no function slow. It has: limit.');
});

describe('an async iterator', () => {
  test('keeps its pin until it ends or is left', async () => {
    const { agent, push } = await running();
    await push(1);
    const [whole, left] = [
      agent.module('app').count(),
      await agent.run((root) => root.module('app').count()),
    ];
    await push(2);
    expect(agent.status().draining).toMatchObject([{ generation: 1, count: 2 }]);
    const seen = [];
    for await (const v of whole) seen.push(v);
    for await (const v of left) if (seen.push(v)) break;
    expect(seen).toEqual([1, 1, 1]);
    expect(agent.status().draining).toEqual([]);
  });

  test('that is dropped lets go', async () => {
    const { agent, push } = await running();
    await push(1);
    agent.module('app').count();
    await expect.poll(() => (gc(), agent.status().pins)).toBe(0);
  });
});

test('a replaced root is freed, though its handle and an ended pin are kept', async () => {
  const { agent, push } = await running();
  await push(1);
  const handle = agent.module('app');
  const pin = agent.pin();
  const marker = new WeakRef(handle.marker);
  await handle.slow();
  pin.release();
  await push(2);
  await expect.poll(() => (gc(), marker.deref())).toBeUndefined();
  expect(pin.generation).toBe(1);
});

test('a target keeps a bounded number of artifacts', async () => {
  const { agent, registry } = await running();
  for (let v = 0; v < 25; v++) await registry.push(await versioned(v));
  expect(agent.status().artifacts).toBe(11);
});
