import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { bundleOf, failureOf, fleet, targetOf } from '../support/fleet.js';

const copy = '(old) => new Counter(old.count)';
const counter = (version, { revive = copy, options = '', more = '' } = {}) => `
  import { onActivate, state } from 'rootswap/hot';
  import { log } from 'host';
  class Counter {
    #count;
    constructor(count) { this.#count = count; }
    get count() { return this.#count; }
    add(by) { this.#count += by; return ${version}; }
  }
  export const counter = state('counter', () => new Counter(0), { revive: ${revive}, ${options} });
  export const add = (by = 1) => counter.add(by);
  export const read = () => [add(0), counter.count, counter instanceof Counter];
  export async function addAfter(promise, by) { await promise; return add(by); }
  ${more}`;
const atMost = (most) =>
  `(old) => { log.push(old.count); if (old.count > ${most}) throw new Error('too many'); return new Counter(old.count); }`;

async function counting(first = {}, files = {}) {
  const parts = await fleet();
  const log = [];
  const join = (name) => parts.join(name, { originals: { host: { log } } });
  const agent = await join('a');
  const push = async (version, { files: others = files, revive, options, more, ...rest } = {}) =>
    parts.registry.push(
      await bundleOf({ 'app.js': counter(version, { revive, options, more }), ...others }),
      rest,
    );
  await push(1, first);
  return { ...parts, join, log, agent, push, app: agent.module('app') };
}

function latch() {
  let open;
  return Object.assign(new Promise((resolve) => (open = resolve)), { open });
}

/** Calls `step` again and again until the function returned is called, which gives how often. */
function repeat(step) {
  let going = true;
  onTestFinished(() => void (going = false));
  const done = (async () => {
    let count = 0;
    for (; going; count++) await step();
    return count;
  })();
  done.catch(() => {});
  return () => ((going = false), done);
}
const nextTurn = () => new Promise(setImmediate);

describe('revive', () => {
  test('gives objects the new class at a push and a rollback, twice each, and never in a kept module', async () => {
    const revive = atMost(9);
    const { app, push, registry, log } = await counting({ revive });
    app.add(3);
    expect(await push(2, { revive })).toMatchObject({
      warnings: [],
      timings: expect.not.objectContaining({ hold: expect.anything() }),
    });
    expect(app.read()).toEqual([2, 3, true]);
    await push(2, { revive, files: { 'other.js': '' } });
    app.add();
    await registry.rollback(1);
    expect([app.read(), log]).toEqual([
      [1, 4, true],
      [3, 3, 4, 4],
    ]);
  });

  test('runs when only an import has changed', async () => {
    const more = "import './rate.js';";
    const { app, push } = await counting({ more }, { 'rate.js': '1' });
    await push(1, { more, files: { 'rate.js': '2' } });
    expect(app.read()).toEqual([1, 0, true]);
  });

  test('loses no call and no tick, and agent.module() and agent.pin() never throw', async () => {
    const more = `onActivate(() => { const timer = setInterval(() => log.push(add()), 1); return () => clearInterval(timer); });`;
    // Enough modules that an ordinary load would give the event loop turns, and a package and a probe after the state.
    const files = Object.fromEntries(
      Array.from({ length: 40 }, (_, n) => [
        `user${n}.js`,
        `import './app.js'; import 'host'; import 'node:os'; import { probe } from 'rootswap/hot';
         probe(() => new Promise(setImmediate)); for (const end = performance.now() + 0.2; performance.now() < end; );`,
      ]),
    );
    const { agent, app, push, log } = await counting({ more }, files);
    const stops = [
      repeat(() => (app.add(), nextTurn())),
      repeat(() => {
        const pin = agent.pin();
        pin.module('app').add();
        pin.release();
        return nextTurn();
      }),
    ];
    for (const version of [2, 3, 4]) await push(version, { more });
    const [calls, pins] = await Promise.all(stops.map((stop) => stop()));
    expect(app.read()).toEqual([4, calls + pins + log.length, true]);
  });

  test('loses nothing under operations that always overlap', async () => {
    const { agent, app, push } = await counting();
    const stops = [7, 11, 13].flatMap((ms) => [
      repeat(() => app.addAfter(sleep(ms))),
      repeat(() => agent.run((root) => root.module('app').addAfter(sleep(ms)))),
      // A call from inside an operation must not wait for that operation.
      repeat(() => agent.run(() => sleep(ms).then(() => app.addAfter()))),
    ]);
    for (const version of [2, 3, 4]) expect((await push(version)).warnings).toEqual([]);
    const counts = await Promise.all(stops.map((stop) => stop()));
    expect(app.read()).toEqual([4, counts.reduce((sum, count) => sum + count), true]);
  });

  test('runs again if a call came in while a top level waited', async () => {
    const { app, push, log } = await counting();
    const loaded = [() => {}, () => app.add(5)];
    log.loaded = () => nextTurn().then(loaded.shift());
    await push(2, { more: 'await log.loaded();' });
    expect(app.read()).toEqual([2, 5, true]);
  });

  test('refuses calls rather than lose them, if every load is spoilt', async () => {
    const { app, push, log } = await counting();
    const codes = [];
    log.loaded = () =>
      nextTurn()
        .then(() => app.add())
        .catch(({ code }) => codes.push(code));
    await push(2, { more: 'await log.loaded();' });
    expect([app.read(), codes]).toEqual([[2, 4, true], ['held']]);
  });

  test('lets the load itself call agent.module(), through the host', async () => {
    const { app, push, log } = await counting();
    app.add(3);
    log.ask = () => log.push(app.read()[0]);
    const revive = '(old) => (log.ask(), new Counter(old.count))';
    expect(await push(2, { revive, more: 'log.ask();' })).toMatchObject({ behind: [], warnings: [] });
    expect([app.read(), [...log]]).toEqual([
      [2, 3, true],
      [1, 1, 1, 1],
    ]);
  });

  test('loses no tick while another clean-up takes its time', async () => {
    const more = `onActivate(() => { const timer = setInterval(() => log.push(add()), 1); return () => clearInterval(timer); });`;
    const server = `import './app.js'; import { onActivate } from 'rootswap/hot';
      onActivate(() => () => new Promise((resolve) => setTimeout(resolve, 30)));`;
    const { app, push, log } = await counting({ more }, { 'server.js': server });
    await push(2, { more });
    await expect.poll(() => log.at(-1)).toBe(2);
    expect(app.read()).toEqual([2, log.length, true]);
  });

  test('waits for a long operation, and pauses no target meanwhile', async () => {
    const { agent, app, push, join, log } = await counting();
    const other = await join('b');
    await other.ready;
    const slow = latch();
    const running = app.addAfter(slow, 5);
    const pushing = push(2, { revive: atMost(9) });
    await expect.poll(() => log.length).toBeGreaterThan(0);
    for (const each of [agent, other]) expect(await each.run((root) => root.module('app').add())).toBe(1);
    slow.open();
    await Promise.all([running, pushing]);
    expect([app.read(), other.module('app').read()]).toEqual([
      [2, 6, true],
      [2, 1, true],
    ]);
  });

  test('pauses only the target that is busy at the swap', async () => {
    const { agent, app, registry, join } = await counting();
    const other = await join('b');
    await other.ready;
    const prepared = await registry.prepare(await bundleOf({ 'app.js': counter(2) }));
    const pin = agent.pin();
    const committing = registry.commit(prepared);
    await expect.poll(() => other.generation).toBe(2);
    await expect
      .poll(() => agent.tryPin()?.release() ?? (agent.run(() => {}), agent.status().queued))
      .toBeGreaterThan(0);
    const queued = agent.run((root) => root.module('app').read());
    expect([app.add(), pin.module('app').add()]).toEqual([1, 1]);
    pin.release();
    await committing;
    expect(await queued).toEqual([2, 2, true]);
  });

  test.each([false, true])('is refused for an operation that never ends (barrier: %s)', async (barrier) => {
    const { agent, app, push } = await counting();
    const stuck = latch();
    void app.addAfter(stuck);
    const stop = repeat(() => (barrier ? sleep(2) : app.addAfter(sleep(2))));
    const error = await failureOf(push(2, { drainTimeoutMs: 1000, barrier }));
    expect(error).toMatchObject({ code: 'drain-timeout', phase: barrier ? 'hold' : 'prepare' });
    expect(error.message).toContain('app.addAfter');
    await stop();
    stuck.open();
    expect(agent.generation).toBe(1);
  });

  test.each([false, true])(
    'is refused for what a running operation leaves (barrier: %s)',
    async (barrier) => {
      const { app, push, log } = await counting();
      const slow = latch();
      void app.addAfter(slow, 10);
      const pushing = failureOf(push(2, { revive: atMost(9), barrier }));
      await expect.poll(() => log).toEqual([0]);
      slow.open();
      expect(await pushing).toMatchObject({ code: 'migration-failed', location: { file: 'app.js' } });
      await expect.poll(app.read).toEqual([1, 10, true]);
    },
  );

  test('that throws only after the commit keeps the old code and state, says so, and catches up when it can', async () => {
    const { agent, app, registry } = await counting();
    const prepared = await registry.prepare(await bundleOf({ 'app.js': counter(2, { revive: atMost(9) }) }));
    app.add(10);
    const { warnings } = await registry.commit(prepared);
    expect(warnings).toMatchObject([{ code: 'migration-failed', phase: 'swap', target: 'a' }]);
    expect([app.read(), targetOf(registry, 'a').state]).toEqual([[1, 10, true], 'broken']);
    app.add(-2);
    await expect.poll(() => agent.generation, { timeout: 30_000 }).toBe(2);
    expect(app.read()).toEqual([2, 8, true]);
  });

  test('that throws in a rollback names --reset-state, which gets past it', async () => {
    const { app, push, registry } = await counting({ revive: atMost(9) });
    await push(2);
    app.add(10);
    expect((await failureOf(registry.rollback())).message).toMatch(
      /"counter" failed: too many[^]*--reset-state counter/,
    );
    expect(app.read()).toEqual([2, 10, true]);
    await registry.rollback(undefined, { resetState: ['counter'] });
    expect(app.read()).toEqual([1, 0, true]);
  });

  test('follows a migration of the same state, and joins that of another', async () => {
    const versioned = (key, version) => `
      import { state } from 'rootswap/hot';
      export const value = state('${key}', () => [], { version: ${version}, migrations: { 2: { up: (old) => [...old, 'up'] } } });`;
    const { agent, app, push } = await counting({}, { 'list.js': versioned('list', 1) });
    app.add(4);
    const options = 'version: 2, migrations: { 2: { up: (old) => ({ count: old.count * 10 }) } }';
    await push(2, { options, more: "import './list.js';", files: { 'list.js': versioned('list', 2) } });
    expect([app.read(), agent.module('list').value]).toEqual([[2, 40, true], ['up']]);
  });

  test('rules out a canary', async () => {
    const { app, push } = await counting();
    const error = await failureOf(push(2, { canary: true }));
    expect(error).toMatchObject({ code: 'canary-unsupported', message: expect.stringContaining('revives') });
    expect(app.read()).toEqual([1, 0, true]);
  });
});
