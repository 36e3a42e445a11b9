import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { failureOf, fleet, targetOf, versioned, versionOn } from '../support/fleet.js';
import { folder } from '../support/folder.js';
import { tap } from '../support/tap.js';

async function pair(options) {
  const parts = await fleet(options);
  const link = tap();
  const a = await parts.join('a');
  const b = await parts.join('b', { dial: link.dial });
  await parts.registry.push(await versioned(1));
  return { ...parts, a, b, link };
}

const again = ({ dataDir, url }) => fleet({ dataDir, port: Number(new URL(url).port) });

describe('a participant that is lost', () => {
  test('before the commit discards the candidate everywhere', async () => {
    const { registry, a, b, link } = await pair();
    link.cutAt.add('prepared');
    expect(await failureOf(registry.push(await versioned(2)))).toMatchObject({
      code: 'target-lost',
      target: 'b',
      message: expect.stringMatching(/b was lost before the commit.$/),
    });
    expect([await versionOn(a), await versionOn(b)]).toEqual([1, 1]);
  });

  test('as the first to load the code puts that code under suspicion', async () => {
    const { registry, a, link } = await pair();
    await a.close();
    await expect.poll(() => targetOf(registry, 'a')).toBeUndefined();
    link.cutAt.add('prepared');
    expect((await failureOf(registry.push(await versioned(2)))).message).toContain('may have killed it');
  });

  test('can be tolerated, and catches up', async () => {
    const { registry, b, link } = await pair();
    link.cutAt.add('prepared');
    expect(await registry.push(await versioned(2), { tolerate: 1 })).toMatchObject({
      targets: ['a'],
      behind: ['b'],
    });
    link.down = false;
    await expect.poll(() => versionOn(b)).toBe(2);
  });

  test.each(['swap', 'swapped'])('at %s breaks the registry until it reports its root', async (message) => {
    const { registry, b, link } = await pair();
    link.cutAt.add(message);
    expect(await registry.push(await versioned(2))).toMatchObject({ targets: ['a'], inDoubt: ['b'] });
    expect(registry.status()).toMatchObject({
      state: 'broken',
      generation: 2,
      generations: [{ quarantined: true }, {}],
    });
    expect(targetOf(registry, 'b')).toMatchObject({ state: 'broken', reason: 'in-doubt' });
    const waiting = registry.push(await versioned(3));
    await expect.poll(() => registry.status().queued).toBe(1);
    link.down = false;
    await waiting;
    await expect.poll(() => versionOn(b)).toBe(3);
  });

  test('at the swap is waited for no longer than its lease, and not at all by a rollback', async () => {
    const { registry, a, link } = await pair({ leaseMs: 600_000 });
    link.cutAt.add('swap');
    await registry.push(await versioned(2));
    expect(await registry.rollback()).toMatchObject({ generation: 3, targets: ['a'] });
    expect([registry.status().state, await versionOn(a)]).toEqual(['ready', 1]);

    const brief = await pair({ leaseMs: 1500 });
    brief.link.cutAt.add('swap');
    await brief.registry.push(await versioned(2));
    await expect.poll(() => brief.registry.status().state).toBe('ready');
  });
});

test('a silent participant is named when the push times out, and the next push works', async () => {
  const { registry, b, link } = await pair();
  link.lose.add('prepare');
  const error = await failureOf(registry.push(await versioned(2), { prepareTimeoutMs: 1500 }));
  expect(error).toMatchObject({ code: 'timeout', phase: 'prepare', target: 'b' });
  link.lose.clear();
  await registry.push(await versioned(2));
  expect(await versionOn(b)).toBe(2);
});

test('code that never finishes loading is refused in round figures, and the next push works', async () => {
  const { registry, b } = await pair();
  const hanging = await versioned(2, { 'hang.js': 'await new Promise(() => {});' });
  const error = await failureOf(registry.push(hanging, { prepareTimeoutMs: 1001 }));
  expect(error).toMatchObject({ code: 'timeout', message: expect.stringMatching(/within \d+ ms/) });
  await registry.push(await versioned(3));
  expect(await versionOn(b)).toBe(3);
});

test('a target is sent only what it lacks: nothing for a rollback, or for a second try', async () => {
  const { registry, link } = await pair();
  const big = await versioned(2, { 'big.js': `export default '${'x'.repeat(50_000)}'` });
  const sent = async (work) => {
    link.seen.length = 0;
    await work();
    return link.seen.reduce((sum, { bytes }) => sum + bytes, 0);
  };
  expect(await sent(async () => registry.discard(await registry.prepare(big)))).toBeGreaterThan(50_000);
  expect(await sent(() => registry.push(big))).toBeLessThan(5000);
  await registry.rollback();
  expect(await sent(() => registry.rollback(3))).toBeLessThan(5000);
});

test('a restarted orchestrator goes on from its store, and never reuses a number', async () => {
  const first = await pair();
  await first.registry.prepare(await versioned(2));
  await first.orchestrator.close();
  expect(await versionOn(first.a)).toBe(1);
  const { registry } = await again(first);
  expect(registry.status()).toMatchObject({
    state: 'ready',
    generation: 1,
    epoch: 2,
    targets: [{ name: 'a' }, { name: 'b' }],
  });
  expect((await registry.push(await versioned(3), { minTargets: 2 })).generation).toBe(3);
});

test.each([
  ['displaced', ({ join }) => join('a')],
  ['evicted', ({ registry }) => registry.evict('a')],
])('a target that is %s is told, keeps serving and takes no more code', async (code, dismiss) => {
  const parts = await pair();
  const told = new Promise((resolve) => parts.a.once('dismissed', resolve));
  await dismiss(parts);
  expect((await told).code).toBe(code);
  const { targets, behind } = await parts.registry.push(await versioned(2));
  // Only the newcomer of that name may still catch up.
  expect(behind).toEqual(code === 'displaced' && !targets.includes('a') ? ['a'] : []);
  expect([await versionOn(parts.a), parts.a.status().connected]).toEqual([1, false]);
});

test('a target ahead of a restored backup takes no code until it is adopted', async () => {
  const first = await pair();
  await first.orchestrator.close();
  const backup = path.join(folder(), 'backup');
  fs.cpSync(first.dataDir, backup, { recursive: true });
  const second = await again(first);
  for (const v of [2, 3]) await second.registry.push(await versioned(v), { minTargets: 2 });
  await first.b.close();
  await second.orchestrator.close();

  const { registry } = await again({ ...first, dataDir: backup });
  await expect
    .poll(() => targetOf(registry, 'a'))
    .toMatchObject({ state: 'broken', reason: 'ahead', generation: 3 });
  const tooFew = await failureOf(registry.push(await versioned('restored'), { waitTimeoutMs: 10 }));
  expect(tooFew.message).toContain('a is ahead of the store, and needs `rootswap target adopt`');
  expect(await registry.push(await versioned('restored'), { minTargets: 0 })).toMatchObject({
    generation: 2,
    targets: [],
    behind: expect.not.arrayContaining(['a']),
    warnings: [{ target: 'a', message: expect.stringContaining('rootswap target adopt') }],
  });
  expect(await versionOn(first.a)).toBe(3);
  expect(await registry.adopt('a')).toBe(4);
  await expect.poll(() => versionOn(first.a)).toBe('restored');
  expect(registry.status().epoch).toBe(3);
});

describe('with cacheDir', () => {
  async function cached() {
    const parts = await fleet();
    const cacheDir = folder();
    // Closing waits for the cache to be written only for closeTimeoutMs, and a busy disk is slow to sync.
    const agent = await parts.join('a', { cacheDir, closeTimeoutMs: 60_000 });
    await parts.registry.push(await versioned(1));
    await agent.close();
    return { ...parts, cacheDir };
  }

  test('an agent starts while no orchestrator answers, and catches up when one does', async () => {
    const first = await cached();
    await first.registry.push(await versioned(2), { minTargets: 0 });
    await first.orchestrator.close();
    const agent = await first.join('a', { cacheDir: first.cacheDir });
    expect(await versionOn(agent)).toBe(1);
    await again(first);
    await expect.poll(() => versionOn(agent)).toBe(2);
  });

  test('an agent dials first, so it never runs stale code while one answers', async () => {
    const { registry, join, cacheDir } = await cached();
    await registry.push(await versioned(2), { minTargets: 0 });
    expect(await versionOn(await join('a', { cacheDir }))).toBe(2);
  });

  test('an agent does not start on what another store signed', async () => {
    const { cacheDir } = await cached();
    const other = await fleet();
    await other.orchestrator.close();
    expect(await failureOf(other.join('a', { cacheDir, connectTimeoutMs: 2000 }))).toMatchObject({
      code: 'unreachable',
      message: expect.stringContaining("Also: The cached generation is not signed by the token's store"),
    });
  });
});
