import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { SqliteFile } from '../../src/store/sqlite/file.ts';
import { bundleOf, failureOf, fleet, targetOf, versioned, versionOn } from '../support/fleet.js';
import { folder } from '../support/folder.js';
import { queryAt, skipPostgres, startPostgres } from '../support/postgres.js';
import { full, long, patient, report, start } from './support.js';

const readiness = async (url) => {
  const response = await fetch(`${url.replace('ws', 'http')}/readyz`);
  return `${response.status} ${(await response.text()).trim()}`;
};

/** A fleet whose one target, web, runs version 1. */
async function running(options) {
  const rig = await fleet(options);
  const web = await rig.join('web');
  await rig.registry.push(await versioned(1));
  return { ...rig, web };
}

/** Keeps an operation running on the agent until the returned function is called. */
function occupy(agent) {
  let end;
  void agent.run(() => new Promise((resolve) => (end = resolve)));
  return () => end();
}

describe('a new target', () => {
  test('gets the committed code while a push hangs in prepare', async () => {
    const { registry, join } = await running({ prepareTimeoutMs: 600_000 });
    registry.push(await bundleOf({ 'app.js': 'await new Promise(() => {});' })).catch(() => {});
    await expect.poll(() => registry.status().candidate?.state, patient).toBe('preparing');
    const agents = await Promise.all(Array.from({ length: full ? 50 : 2 }, (_, n) => join(`new-${n}`)));
    await Promise.all(agents.map((agent) => agent.ready));
    expect(new Set(await Promise.all(agents.map(versionOn)))).toEqual(new Set([1]));
    expect(registry.status().candidate.state).toBe('preparing');
  });

  test('gets the committed code while a push awaits its decision, and catches up with the commit', async () => {
    const { registry, join } = await running();
    const candidate = await registry.prepare(await versioned(2));
    const agent = await join('new');
    await agent.ready;
    expect(await versionOn(agent)).toBe(1);
    expect(await registry.commit(candidate)).toMatchObject({ targets: ['web'], behind: ['new'] });
    await expect.poll(() => versionOn(agent), patient).toBe(2);
  });

  test('that hangs while it loads bad code gets the code of a rollback', async () => {
    const { registry, join } = await running({ prepareTimeoutMs: 600_000 });
    vi.stubEnv('JOINS_HANG', '');
    onTestFinished(() => vi.unstubAllEnvs());
    await registry.push(
      await bundleOf({ 'app.js': 'if (process.env.JOINS_HANG) await new Promise(() => {});' }),
    );
    vi.stubEnv('JOINS_HANG', 'yes');
    const agent = await join('new');
    await expect.poll(() => targetOf(registry, 'new').state, patient).toBe('preparing');
    await registry.rollback();
    await agent.ready;
    expect([agent.generation, await versionOn(agent)]).toEqual([3, 1]);
  });

  test('waits throughout a barrier, and never runs the old code', async () => {
    const { registry, join, web } = await running({ drainTimeoutMs: 600_000 });
    const candidate = await registry.prepare(await versioned(2), { barrier: true });
    const agent = await join('new');
    const end = occupy(web);
    const committed = registry.commit(candidate);
    await expect.poll(() => web.status().held, patient).toBe(true);
    expect(targetOf(registry, 'new')).toMatchObject({ state: 'empty', link: 'connected' });
    end();
    await committed;
    await agent.ready;
    expect(await versionOn(agent)).toBe(2);
  });
});

test('status says why a push waits, and its timeout names what is in the way by then', async () => {
  const { registry, join } = await running();
  const pushed = failureOf(
    registry.push(await versioned(2), { key: 'two', minTargets: 2, waitTimeoutMs: 3000 }),
  );
  const waiting = () => registry.status().waiting;
  await expect
    .poll(waiting)
    .toEqual([
      { key: 'two', kind: 'push', waitsFor: 'targets', reason: 'for 2 targets (minTargets), with 1 ready' },
    ]);
  await registry.prepare(await versioned(3));
  await join('new');
  const reason = 'for generation 2 to be committed or discarded';
  expect(waiting()).toMatchObject([{ waitsFor: 'push', reason }]);
  expect(await pushed).toMatchObject({ code: 'timeout', message: expect.stringContaining(reason) });
  expect(waiting()).toBeUndefined();
});

test.each([
  ['a new name at each start', (starts) => ({ name: `loop-${starts}` })],
  ['one name, holding without a lease', () => ({ name: 'loop', onLeaseLost: 'hold' })],
  ['one name', () => ({ name: 'loop' })],
])('a barrier passes a crash-looping target with %s', long, async (kind, optionsOf) => {
  const { registry, url, token, web } = await running(full ? {} : { leaseMs: 2500, drainTimeoutMs: 1500 });
  let [starts, looping] = [0, true];
  const crash = async () => {
    const { child, exited } = await start('target', { url, token, loops: 0, ...optionsOf(++starts) });
    child.kill('SIGKILL');
    await exited;
  };
  const bundle = await versioned(2);
  await crash();
  await expect.poll(() => registry.status().targets.some(({ link }) => link === 'lost'), patient).toBe(true);
  const began = performance.now();
  const pushed = registry.push(bundle, { barrier: true }).finally(() => (looping = false));
  pushed.catch(() => {});
  while (looping) await crash().then(() => sleep(500));
  expect(await pushed).toMatchObject({ generation: 2, targets: ['web'] });
  expect([starts > 1, await versionOn(web)]).toEqual([true, 2]);
  report({ kind, starts, barrierMs: Math.round(performance.now() - began) });
});

test(
  'a target that starts while a barrier waits for a lost member runs neither its cache nor the old code',
  long,
  async () => {
    const { registry, join, url, token } = await running({ leaseMs: 2000, drainTimeoutMs: 1500 });
    const cacheDir = folder();
    const earlier = await join('new', { cacheDir });
    await earlier.ready;
    await earlier.close();
    const bundle = await versioned(2);
    (await start('target', { url, token, name: 'lost', loops: 0 })).child.kill('SIGKILL');
    await expect.poll(() => targetOf(registry, 'lost-0').link, patient).toBe('lost');
    const pushed = registry.push(bundle, { barrier: true });
    await expect.poll(() => registry.status().waiting?.[0].waitsFor).toBe('members');
    const agent = await join('new', { cacheDir });
    expect(targetOf(registry, 'new')).toBeUndefined();
    await agent.ready;
    expect(await versionOn(agent)).toBe(2);
    await pushed;
  },
);

describe('with the disk of the store full, new targets and /readyz say so, and both recover', () => {
  /** `fill` makes the store refuse a new member, and resolves to a function that frees the space. */
  async function check({ url, join, registry, web }, fill) {
    const free = await fill();
    const refusal = await failureOf(join('early', { connectTimeoutMs: 2000 }));
    expect(refusal).toMatchObject({ code: 'store-full', message: expect.stringContaining('is full') });
    expect([await readiness(url), await versionOn(web)]).toEqual(['503 store full', 1]);
    await free();
    await expect.poll(() => readiness(url), patient).toBe('200 leading');
    const agent = await join('late');
    await agent.ready;
    expect([await versionOn(agent), registry.status().generation]).toEqual([1, 1]);
  }

  test('on SQLite', long, async () => {
    const exec = vi.spyOn(SqliteFile.prototype, 'exec');
    const rig = await running();
    const file = exec.mock.contexts.at(-1);
    exec.mockRestore();
    await check(rig, async () => {
      // SQLite reports this limit exactly as it does a full disk. Members fill the room left in its pages.
      file.exec('pragma rootswap.max_page_count = 1');
      for (let n = 0; (await readiness(rig.url)) === '200 leading'; n++) {
        await rig.join(`fills-${n}`, { connectTimeoutMs: 1000 }).catch(() => {});
      }
      return () => file.exec('pragma rootswap.max_page_count = 1000000');
    });
  });

  test.skipIf(skipPostgres).each([
    ['its records', ['records']],
    ["the leader's lease too", ['records', 'store']],
  ])('on a PostgreSQL that refuses %s', long, async (_, tables) => {
    const postgres = await startPostgres();
    onTestFinished(() => postgres.close());
    const store = await postgres.createDatabase();
    const rig = await running({ store, leaseMs: 3000 });
    await check(rig, async () => {
      const trigger = (table) =>
        `create trigger refuse before insert or update on rootswap.${table} execute function refuse();`;
      await queryAt(
        store,
        `create function refuse() returns trigger language plpgsql as 'begin raise disk_full; end';
        ${tables.map(trigger).join('')}`,
      );
      if (tables.includes('store'))
        await expect.poll(() => readiness(rig.url), patient).toBe('503 store full');
      return () => queryAt(store, 'drop function refuse cascade');
    });
  });
});
