import { describe, expect, test } from 'vitest';
import { failureOf, fleet, targetOf, versioned, versionOn } from '../support/fleet.js';

const stale = expect.objectContaining({ code: 'stale-handle' });

async function started(options) {
  const parts = await fleet(options);
  const agent = await parts.join('a');
  await parts.registry.push(await versioned(1, { 'shared.js': '' }));
  const next = (v) => versioned(v, { 'shared.js': '' });
  return {
    ...parts,
    agent,
    next,
    kept: () => parts.registry.status().generations.map(({ generation }) => generation),
  };
}

test('a preview tells what a push would do, and takes no number', async () => {
  const { registry, next } = await started();
  expect(await registry.preview(await next(2))).toMatchObject({
    generation: 2,
    unchanged: false,
    changes: { added: [], changed: ['app.js'], removed: [] },
    new: ['app.js'],
    targets: ['a'],
  });
  expect(await registry.preview(await next(1))).toMatchObject({ generation: 1, unchanged: true });
  expect((await registry.push(await next(2))).generation).toBe(2);
});

describe('a prepared candidate', () => {
  test('goes live at its commit, and its handle works once and only as itself', async () => {
    const { registry, agent, next } = await started();
    const candidate = await registry.prepare(await next(2));
    expect([registry.status().state, targetOf(registry, 'a').state, await versionOn(agent)]).toEqual([
      'preparing',
      'preparing',
      1,
    ]);
    await expect(registry.commit({ ...candidate })).rejects.toEqual(stale);
    expect((await registry.commit(candidate)).generation).toBe(2);
    expect(await versionOn(agent)).toBe(2);
    await expect(registry.discard(candidate)).rejects.toEqual(stale);
  });

  test('makes later pushes wait until it is discarded', async () => {
    const { registry, agent, next } = await started();
    const candidate = await registry.prepare(await next(2));
    const later = registry.push(await next(3));
    await expect.poll(() => registry.status().queued).toBe(1);
    await registry.discard(candidate);
    expect((await later).generation).toBe(3);
    expect(await versionOn(agent)).toBe(3);
  });

  test('is discarded when nobody decides, and its commit says so', async () => {
    const { registry, next } = await started({ decisionTimeoutMs: 5 });
    const candidate = await registry.prepare(await next(2));
    await expect.poll(() => registry.status().state).toBe('ready');
    expect((await failureOf(registry.commit(candidate))).code).toBe('timeout');
  });
});

describe('retention', () => {
  test('a pin keeps a generation past keep, and its release frees what only that one needed', async () => {
    const { registry, next, kept } = await started({ keep: 1 });
    const pin = registry.pin();
    const { artifact } = registry.manifest().modules[0];
    await registry.push(await next(2));
    expect(kept()).toEqual([2, 1]);
    expect(() => registry.release({ ...pin })).toThrow(stale);
    expect(registry.release(pin)).toEqual([artifact]);
    expect(kept()).toEqual([2]);
    expect(() => registry.release(pin)).toThrow(stale);
  });

  test('retain and release outlive a restart', async () => {
    const first = await started({ keep: 2 });
    await first.registry.retain(1);
    for (const v of [2, 3, 4]) await first.registry.push(await first.next(v));
    expect(first.kept()).toEqual([4, 3, 1]);
    expect(first.registry.previewRelease(3).modules).toEqual(['app.js']);
    expect(await first.registry.releaseGeneration(3)).toHaveLength(1);
    await first.orchestrator.close();
    const { registry } = await fleet({ dataDir: first.dataDir, keep: 2 });
    expect(registry.status().generations.map(({ generation }) => generation)).toEqual([4, 1]);
    expect((await registry.rollback(1)).generation).toBe(5);
  });

  test('an unknown outcome breaks the registry, which takes no pin or push until it recovers', async () => {
    const { registry, next, agent } = await started();
    registry.retainUnknown(registry.pin());
    expect(() => registry.pin()).toThrow(expect.objectContaining({ code: 'broken' }));
    expect((await failureOf(registry.push(await next(2), { waitTimeoutMs: 5 }))).code).toBe('broken');
    const waiting = registry.push(await next(2));
    await registry.recover();
    await waiting;
    expect(await versionOn(agent)).toBe(2);
  });
});

test('events tell of each phase and answer, in order', async () => {
  const { registry, next } = await started();
  const told = [];
  registry.on('phase', ({ phase }) => told.push(phase));
  registry.on('progress', ({ target, step }) => told.push(`${target} ${step}`));
  registry.on('state', ({ state }) => told.push(`[${state}]`));
  registry.once('swap', ({ generation }) => told.push(generation));
  await registry.push(await next(2));
  expect(told).toEqual([
    '[preparing]',
    'stage',
    'prepare',
    'a prepared',
    'commit',
    'swap',
    'a swapped',
    '[ready]',
    2,
  ]);
});

test('closing refuses what waits, discards what is prepared, and leaves targets serving', async () => {
  const { orchestrator, registry, next, agent } = await started();
  const candidate = await registry.prepare(await next(2));
  const waiting = failureOf(registry.push(await next(3)));
  await Promise.all([orchestrator.close(), orchestrator.close()]);
  expect([(await waiting).code, (await failureOf(registry.commit(candidate))).code]).toEqual([
    'closed',
    'closed',
  ]);
  expect(registry.status().state).toBe('closed');
  expect(await versionOn(agent)).toBe(1);
});

test('an inspect observer sees every kind of actor, and its throw harms nothing', async () => {
  const kinds = new Set();
  const inspect = (event) => {
    if (event.type === '@xstate.snapshot') kinds.add(event.actorRef.id);
    throw new Error('mine');
  };
  const { agent } = await started({ inspect });
  expect([...kinds]).toEqual(expect.arrayContaining(['registry', 'candidate', 'target']));
  expect(await versionOn(agent)).toBe(1);
});
