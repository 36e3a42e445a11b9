import { describe, expect, onTestFinished, test } from 'vitest';
import { RootswapError } from '../../src/model/errors.ts';
import { connectClient } from '../../src/index.ts';
import { createFleet, scriptedBundle, scriptedEngine } from '../../src/testing/index.ts';
import { failureOf, fleet as realFleet, versioned, versionOn } from '../support/fleet.js';
import { folder } from '../support/folder.js';

const never = Symbol('hangs');
const fail = (code, message) => () => Promise.reject(new RootswapError(code, 'prepare', message));

/** Targets on generation 2, in virtual time. `before.prepare[name]` is `never`, or runs before a target prepares. */
async function onBadCode(names, { state = 1 } = {}) {
  const before = { prepare: {}, migrate: {} };
  function engine({ name }) {
    const scripted = scriptedEngine();
    async function prepare(request) {
      if (before.prepare[name] !== never) await before.prepare[name]?.();
      return scripted.prepare(request);
    }
    return { ...scripted, prepare };
  }
  const fleet = await createFleet({ engine });
  fleet.faults.chaos = ({ at, on }) => (before[at.split('engine.')[1]]?.[on] === never ? 'hang' : undefined);
  onTestFinished(() => fleet.close());
  for (const name of names) await fleet.join(name);
  await fleet.push(scriptedBundle({ version: 1 }));
  await fleet.push(scriptedBundle({ version: 2, state }));
  const generations = () => fleet.targets.map(({ agent }) => agent.generation);
  return { fleet, before, generations };
}

describe('a rollback passes within seconds of virtual time, and names who is behind', () => {
  const hungProbe = fail('probe-failed', 'app.js:3: The probe did not finish within 29995 ms.');
  test.each([
    ['one hangs', ['a', 'b', 'c'], ['a'], never, 1100],
    ['all hang', ['a', 'b'], ['a', 'b'], never, 3100],
    ['the only one hangs', ['a'], ['a'], never, 3100],
    ['one reports a timeout', ['a', 'b'], ['a'], fail('timeout', 'Loading took more than 9 ms.'), 100],
    ['one reports that its probe timed out', ['a', 'b'], ['b'], hungProbe, 100],
  ])('when %s', async (_, names, silent, fault, limitMs) => {
    const { fleet, before, generations } = await onBadCode(names);
    for (const name of silent) before.prepare[name] = fault;
    const result = await fleet.rollback();
    const targets = names.filter((name) => !silent.includes(name));
    expect(result).toMatchObject({ restores: 1, targets, behind: silent, inDoubt: [], warnings: [] });
    expect(result.timings.total).toBeLessThan(limitMs);
    before.prepare = {};
    await fleet.heal();
    expect(generations()).toEqual(names.map(() => 3));
  });

  test('when one hangs while it migrates state', async () => {
    const { fleet, before } = await onBadCode(['a', 'b'], { state: 2 });
    before.migrate.a = never;
    const result = await fleet.rollback();
    expect(result).toMatchObject({ targets: ['b'], behind: ['a'] });
    expect(result.timings.total).toBeLessThan(3100);
  });

  test('when one is stuck in a catch-up', async () => {
    const { fleet, before } = await onBadCode(['a']);
    before.prepare.late = never;
    fleet.addTarget('late').start();
    await fleet.advance(100);
    const result = await fleet.rollback();
    expect(result).toMatchObject({ targets: ['a'], behind: ['late'] });
    expect(result.timings.total).toBeLessThan(2100);
  });
});

test('history and a repeated key name the targets that a rollback left behind', async () => {
  const { fleet, before } = await onBadCode(['a', 'b']);
  before.prepare.b = never;
  const rollback = () => fleet.until(fleet.registry.rollback({ key: 'once' }));
  for (const result of [await rollback(), await rollback()])
    expect(result).toMatchObject({ generation: 3, targets: ['a'], behind: ['b'] });
  const history = await fleet.until(fleet.registry.history());
  expect(history.map(({ behind }) => behind)).toEqual([['b'], undefined, undefined]);
});

test.each([{ barrier: true }, { minTargets: 2 }, { tolerate: 0 }])(
  'a silent target stops a rollback with %o',
  async (options) => {
    const { fleet, before, generations } = await onBadCode(['a', 'b']);
    before.prepare.b = never;
    expect(await failureOf(fleet.rollback(options))).toMatchObject({ code: 'timeout', target: 'b' });
    expect(generations()).toEqual([2, 2]);
  },
);

test('an error refuses a rollback, even if it speaks of time, and the message offers force', async () => {
  const { fleet, before } = await onBadCode(['a', 'b']);
  before.prepare.b = fail(
    'probe-failed',
    'app.js:3: The probe failed: The probe did not finish within 5 ms.',
  );
  const message = expect.stringContaining('--force');
  expect(await failureOf(fleet.rollback())).toMatchObject({ code: 'probe-failed', target: 'b', message });
});

// The orchestrator knows a probe's timeout by its words, so these use the words of the real engine.
test.each([
  ['outlasts its own timeout', 'new Promise(() => {})', '{ timeoutMs: 50 }', {}],
  ['blocks the event loop', '(() => { for (;;); })()', '{ timeoutMs: 50 }', {}],
  ['outlasts the prepare timeout', 'new Promise(() => {})', '{}', { prepareTimeoutMs: 1000 }],
])("a real agent's probe that %s does not refuse a rollback", async (_, hang, limit, options) => {
  const { registry, join } = await realFleet();
  onTestFinished(() => delete globalThis.probeHangs);
  const agent = await join('a');
  const probe = `import { probe } from 'rootswap/hot';
    probe(() => !globalThis.probeHangs || ${hang}, ${limit});`;
  await registry.push(await versioned(1, { 'check.js': probe }));
  await registry.push(await versioned(2));
  globalThis.probeHangs = true;
  expect(await registry.rollback(options)).toMatchObject({ behind: ['a'], warnings: [] });
  globalThis.probeHangs = false;
  await expect.poll(() => versionOn(agent)).toBe(1);
});

describe('a forced rollback', () => {
  test('leaves a target that refuses behind, and says why', async () => {
    const { fleet, before, generations } = await onBadCode(['a', 'b']);
    before.prepare.b = fail('link-failed', 'No such package.');
    fleet.facts.forced.add('forced');
    const warning = { target: 'b', message: 'b refused the rollback, and was left behind: No such package.' };
    const result = await fleet.until(fleet.registry.rollback({ force: true, key: 'forced' }));
    expect(result).toMatchObject({ targets: ['a'], behind: ['b'], warnings: [warning] });
    expect(generations()).toEqual([3, 2]);
  });

  test('cannot leave a target behind under a barrier', async () => {
    const { fleet, before } = await onBadCode(['a', 'b']);
    before.prepare.b = fail('link-failed', 'No such package.');
    expect(await failureOf(fleet.rollback({ force: true, barrier: true }))).toMatchObject({ target: 'b' });
  });

  async function behindStuckPush() {
    const parts = await onBadCode(['a']);
    const { fleet, before } = parts;
    before.prepare.a = never;
    const pushes = [4, 6].map((version) =>
      fleet.registry.push(scriptedBundle({ version })).catch((error) => error),
    );
    await fleet.advance(100);
    before.prepare = {};
    return { ...parts, pushes: Promise.all(pushes) };
  }

  test('ends a stuck push, and those queued behind it', async () => {
    const { fleet, pushes, generations } = await behindStuckPush();
    const result = await fleet.until(fleet.registry.rollback({ force: true }));
    expect(result).toMatchObject({ generation: 4, restores: 1, targets: ['a'] });
    expect(result.timings.total).toBeLessThan(100);
    expect(await fleet.until(pushes)).toMatchObject([{ code: 'superseded' }, { code: 'superseded' }]);
    expect(generations()).toEqual([4]);
  });

  test('to a generation that does not exist ends no push', async () => {
    const { fleet, pushes } = await behindStuckPush();
    const error = await failureOf(fleet.until(fleet.registry.rollback(99, { force: true })));
    expect(error.code).toBe('unknown-generation');
    expect(await fleet.until(pushes)).toMatchObject([{ code: 'timeout' }, { outcome: 'committed' }]);
  });

  test('is not undone by an earlier push that was still being built', async () => {
    const { registry, join } = await realFleet();
    const agent = await join('a');
    for (const version of [1, 2]) await registry.push(await versioned(version));
    const building = failureOf(registry.push(folder({ 'app.js': 'export const version = () => 3;' })));
    await registry.rollback({ force: true });
    expect([(await building).code, await versionOn(agent)]).toEqual(['superseded', 1]);
  });

  test('from a client ends a candidate that waits for a decision, and only a rollback takes force', async () => {
    const { orchestrator, registry, join, url } = await realFleet();
    const agent = await join('a');
    for (const version of [1, 2]) await registry.push(await versioned(version));
    await registry.prepare(await versioned(3));
    const client = await connectClient({ url, token: await orchestrator.createToken({ role: 'operator' }) });
    onTestFinished(() => client.close());
    const remote = client.registry('shop');
    expect(await remote.rollback(undefined, { force: true })).toMatchObject({ generation: 4, restores: 1 });
    await expect.poll(() => versionOn(agent)).toBe(1);
    for (const one of [registry, remote]) {
      await expect(one.push(await versioned(5), { force: true })).rejects.toThrow('force');
      await expect(one.rollback(1, { force: 'yes' })).rejects.toThrow('force must be true or false');
    }
  });
});
