import { describe, expect, test } from 'vitest';
import { failureOf, fleet, versioned, versionOn } from '../support/fleet.js';
import { tap } from '../support/tap.js';

async function pair(options, second) {
  const parts = await fleet(options);
  const link = tap();
  const a = await parts.join('a');
  const b = await parts.join('b', { dial: link.dial, ...second });
  await parts.registry.push(await versioned(1));
  const barrier = async (v, more) => parts.registry.push(await versioned(v), { barrier: true, ...more });
  return { ...parts, a, b, link, barrier };
}

describe('a barrier', () => {
  test('begins nothing new anywhere until the old has ended everywhere', async () => {
    const { a, b, barrier } = await pair();
    const old = a.pin();
    const pushing = barrier(2);
    await expect.poll(() => a.status().held && b.status().held).toBe(true);
    const waiting = versionOn(b);
    expect(b.module('app').version).toThrow(expect.objectContaining({ code: 'held' }));
    expect(await a.run((root) => root.module('app').version(), { within: old })).toBe(1);
    expect(b.generation).toBe(1);
    old.release();
    expect((await pushing).timings).toHaveProperty('hold');
    expect(await waiting).toBe(2);
  });

  test('that cannot drain names what is in the way, and resumes everyone', async () => {
    const { a, b, barrier } = await pair();
    const stuck = b.pin({ label: 'nightly export' });
    const error = await failureOf(barrier(2, { drainTimeoutMs: 3000 }));
    expect(error).toMatchObject({ code: 'drain-timeout', phase: 'hold', target: 'b' });
    expect(error.message).toContain('nightly export (generation 1');
    expect([await versionOn(a), await versionOn(b)]).toEqual([1, 1]);
    stuck.release();
  });

  test('tells a target that is evicted while held that it must be restarted', async () => {
    const { a, b, barrier, registry } = await pair();
    const old = a.pin();
    const refused = failureOf(barrier(2));
    await expect.poll(() => b.status().held).toBe(true);
    const told = [a, b].map((agent) => new Promise((resolve) => agent.once('dismissed', resolve)));
    await registry.evict('b');
    expect((await refused).code).toBe('target-lost');
    expect(await versionOn(a)).toBe(1);
    expect([(await told[1]).message, b.status().held]).toEqual([expect.stringContaining('restarted'), true]);
    await registry.evict('a');
    expect((await told[0]).message).toContain('It keeps serving.');
    old.release();
  });

  test('needs every member, also one from before a restart', async () => {
    const { link, orchestrator, dataDir, url } = await pair();
    link.cut();
    await orchestrator.close();
    const { registry } = await fleet({ dataDir, port: Number(new URL(url).port) });
    await expect.poll(() => registry.status().targets[0].link).toBe('connected');
    const error = await failureOf(registry.push(await versioned(2), { barrier: true, waitTimeoutMs: 5 }));
    expect(error.message).toMatch(/A barrier needs every member.*: b\./);
  });

  test('keeps a target that missed the swap held until it has caught up', async () => {
    const { b, link, barrier } = await pair();
    link.cutAt.add('swap');
    await barrier(2);
    const waiting = versionOn(b);
    expect(b.status()).toMatchObject({ held: true, queued: 1 });
    link.down = false;
    expect(await waiting).toBe(2);
  });

  test('lets a target go on whose discard was lost', async () => {
    const { a, b, link, barrier } = await pair({ heartbeatMs: 20 });
    const stuck = a.pin();
    link.lose.add('discard');
    await failureOf(barrier(2, { drainTimeoutMs: 500 }));
    await expect.poll(() => link.seen.some(({ type }) => type === 'discard')).toBe(true);
    link.lose.clear();
    expect(await versionOn(b)).toBe(1);
    stuck.release();
  });

  test('passes a partitioned target only once that one holds by itself', async () => {
    const { b, link, barrier, registry } = await pair(
      { leaseMs: 2000, drainTimeoutMs: 1000 },
      { onLeaseLost: 'hold' },
    );
    link.cut();
    await expect.poll(() => registry.status().targets[1]?.link).not.toBe('connected');
    expect((await barrier(2)).targets).toEqual(['a']);
    const waiting = versionOn(b);
    expect(b.status().held).toBe(true);
    link.down = false;
    expect(await waiting).toBe(2);
  });
});
