// What operators, other pushes and a changing fleet do to a trial.
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';

import { connectClient, createOrchestrator } from '../../src/index.ts';
import { failureOf, fleet, targetOf } from '../support/fleet.js';
import { skipPostgres, startPostgres } from '../support/postgres.js';
import { brisk, loadedFleet, manual, working } from './fleet.js';

describe('an operator', () => {
  test('holds a manual trial at its step, sets its share and promotes it', async () => {
    const { registry, begin, trial, met } = await loadedFleet({ a: 8, b: 1 });
    const { outcome } = await begin();
    await expect.poll(() => trial().candidate.calls).toBeGreaterThan(450);
    expect(trial()).toMatchObject({ share: 25, targets: ['a'], evidence: { errors: { pass: 1 } } });
    expect(registry.status().candidate.state).toBe('trying');
    expect(met(2)).toEqual(['a']);

    await registry.canary.set(60);
    expect(trial()).toMatchObject({ step: 1, share: 60, trying: 2, evidence: { errors: { pass: 0 } } });
    await expect.poll(() => met(2)).toEqual(['a', 'b']);
    await expect(registry.canary.set(100)).rejects.toMatchObject({ code: 'invalid-option' });
    expect(JSON.stringify(registry.status())).not.toContain(await registry.canary.secret());

    await registry.canary.promote();
    expect(registry.status()).toMatchObject({ generation: 2, candidate: null });
    expect((await outcome).canary.verdict).toBe('promoted');
    for (const command of ['promote', 'abort', 'secret']) {
      await expect(registry.canary[command]()).rejects.toMatchObject({ code: 'no-canary' });
    }
  });

  test('aborts a trial that has outlived the client that began it', async () => {
    const { orchestrator, registry, url, trial } = await loadedFleet({ a: 4 });
    const client = await connectClient({ url, token: await orchestrator.createToken({ role: 'operator' }) });
    client
      .registry('shop')
      .push(await working(2), { canary: manual })
      .catch(() => {});
    await expect.poll(trial).toBeDefined();
    await client.close();
    await expect.poll(() => trial().candidate.calls).toBeGreaterThan(50);

    await registry.canary.abort();
    await expect
      .poll(async () => (await registry.history())[0])
      .toMatchObject({ failure: { code: 'canary-aborted' }, canary: { verdict: 'aborted' } });
  });

  test('cannot keep bad code on trial by making it manual', async () => {
    const { registry } = await loadedFleet({ a: 4 });
    const error = await failureOf(registry.push(await working(2, 'null.price;'), { canary: manual }));
    expect(error.code).toBe('canary-failed');
  });

  test('starts the trial of a prepared candidate by committing it', async () => {
    const { registry } = await loadedFleet({ a: 4 });
    const candidate = await registry.prepare(await working(2, 'null.price;'), { canary: brisk });
    expect((await failureOf(registry.commit(candidate))).code).toBe('canary-failed');
  });
});

describe('during a trial', () => {
  test('calls, work orders and a new target get the committed code', async () => {
    const { registry, begin, start } = await loadedFleet({ a: 4 });
    const { outcome } = await begin();
    await start('late');
    expect(await registry.call('app', 'work', [], { target: 'late' })).toBe(1);
    await registry.dispatch({ id: 'job', module: 'app', export: 'work', args: [], target: 'a' });
    expect(await registry.observe('job', { waitMs: 30_000 })).toMatchObject({ state: 'done', result: 1 });

    await registry.canary.promote();
    expect(await outcome).toMatchObject({ targets: ['a'], behind: ['late'] });
    await expect.poll(() => targetOf(registry, 'late').generation).toBe(2);
  });

  test('a rollback ends it and goes ahead, even of a canary that was waiting', async () => {
    const { registry, begin, trial } = await loadedFleet({ a: 4 });
    await registry.push(await working(0));
    const { outcome } = await begin();
    const waiting = failureOf(registry.push(await working(3), { canary: manual }));
    await expect.poll(() => registry.status().waiting?.[0].waitsFor).toBe('push');

    expect((await failureOf(registry.rollback(99))).code).toBe('unknown-generation');
    expect(trial()).toBeDefined();

    expect(await registry.rollback()).toMatchObject({ outcome: 'committed', restores: 1 });
    expect(await outcome).toMatchObject({
      code: 'canary-aborted',
      message: expect.stringContaining('A rollback ended'),
    });
    expect((await waiting).code).toBe('superseded');
    expect(await registry.call('app', 'work')).toBe(1);
  });

  test('targets may restart, be evicted, or die without having had a share', async () => {
    const { registry, begin, start, trial, workers } = await loadedFleet({ a: 4, b: 4, c: 4, idle: 0 });
    const { outcome } = await begin(manual, { minTargets: 4 });
    // The busiest target has the share, and which one that is depends on the machine.
    const [first] = trial().targets;
    workers.idle.signal('SIGKILL');
    await expect.poll(() => targetOf(registry, 'idle')?.link).not.toBe('connected');
    workers[first].signal('SIGTERM');
    await workers[first].exited;
    await start(first);
    const others = ['a', 'b', 'c'].filter((name) => name !== first);
    await expect.poll(() => trial().targets).toEqual([expect.toBeOneOf(others)]);
    const [second] = trial().targets;
    await registry.evict(second);
    const last = others.filter((name) => name !== second);
    expect(trial().targets).toEqual(last);

    await registry.canary.promote();
    expect(await outcome).toMatchObject({ outcome: 'committed', targets: last });
    await expect.poll(() => targetOf(registry, first).generation).toBe(2);
  });

  test('the only target may restart, and then tries the candidate again', async () => {
    const { registry, begin, start, trial, workers } = await loadedFleet({ a: 4 });
    const { outcome } = await begin();
    workers.a.signal('SIGTERM');
    await expect.poll(() => trial().waitsFor).toContain('for a target');
    await workers.a.exited;
    await (await start('a')).printed(/^met 2$/m);
    expect(trial()).toMatchObject({ share: 25, targets: ['a'] });

    await registry.canary.promote();
    expect(await outcome).toMatchObject({ outcome: 'committed', targets: ['a'], inDoubt: [] });
  });

  test('a target that dies as it loads the candidate, in place of those that left, fails it', async () => {
    const { registry, start, trial, workers } = await loadedFleet({ a: 0 });
    const deadly = await working(2, '', 'if (process.env.FRAGILE) process.exit(7);');
    const outcome = failureOf(registry.push(deadly, { canary: manual }));
    await expect.poll(trial).toBeDefined();
    workers.a.signal('SIGTERM');
    await workers.a.exited;
    await start('b', 0, { FRAGILE: '1' });
    expect(await outcome).toMatchObject({ code: 'canary-failed', target: 'b' });
  });
});

describe('a canary is refused', () => {
  test('when nothing is active, or no target is there to try it', async () => {
    const { registry } = await fleet();
    const options = { canary: true, minTargets: 0 };
    const first = await failureOf(registry.push(await working(1), options));
    expect(first.code).toBe('canary-unsupported');
    expect(first.message).toContain('nothing is active yet');
    await registry.push(await working(1), { minTargets: 0 });
    expect((await failureOf(registry.push(await working(2), options))).message).toContain(
      'no target can give',
    );
    expect(registry.status().generation).toBe(2);
  });

  test('for a barrier, and for code that migrates state', async () => {
    const { registry } = await loadedFleet({ a: 0 });
    const stateful = (version) =>
      working(
        version,
        '',
        `import { state } from 'rootswap/hot';
         state('cart', () => ({}), { version: ${version}, migrations: { 3: { up: (old) => ({ ...old }) } } });`,
      );
    await registry.push(await stateful(2));
    const barrier = await failureOf(registry.push(await working(3), { canary: true, barrier: true }));
    expect(barrier.code).toBe('invalid-option');
    const migration = await failureOf(registry.push(await stateful(3), { canary: true }));
    expect(migration.code).toBe('canary-unsupported');
    expect(migration.message).toContain('it migrates or revives state()');
    expect(await registry.call('app', 'work')).toBe(2);
  });
});

/** Ends the leader in a trial, and has `succeed` give the orchestrator that takes its place. */
async function expectOldCodeAfter({ orchestrator, begin, join, trial }, succeed, url) {
  const agent = await join('near', url && { url });
  await agent.ready;
  const versions = async () => {
    const calls = Array.from({ length: 200 }, () => agent.run((root) => root.module('app').work()));
    return [...new Set(await Promise.all(calls))].sort();
  };
  const begun = begin();
  await expect.poll(async () => (await versions(), trial()?.candidate.calls)).toBeGreaterThan(0);
  const { outcome } = await begun;
  expect(await versions()).toEqual([1, 2]);

  await orchestrator.close();
  expect((await outcome).code).toBe('closed');
  await expect.poll(versions).toEqual([1]);

  const registry = (await succeed()).registry('shop');
  await expect.poll(() => targetOf(registry, 'near')).toMatchObject({ link: 'connected', state: 'ready' });
  expect(registry.status()).toMatchObject({ generation: 1, candidate: null });
  expect((await registry.history())[0]).toMatchObject({ outcome: 'refused', canary: { verdict: 'aborted' } });
  expect(await versions()).toEqual([1]);
}

async function another(options) {
  const orchestrator = await createOrchestrator(options);
  onTestFinished(() => orchestrator.close());
  return orchestrator;
}

test('a restart of the orchestrator ends a trial with the old code serving, and history keeps it', async () => {
  const parts = await loadedFleet({});
  const port = Number(new URL(parts.url).port);
  await expectOldCodeAfter(parts, () => another({ dataDir: parts.dataDir, port }));
});

describe.skipIf(skipPostgres)('on PostgreSQL', () => {
  let postgres;
  beforeAll(async () => void (postgres = await startPostgres()));
  afterAll(() => postgres?.close());

  test('a failover ends a trial with the old code serving', async () => {
    const store = await postgres.createDatabase();
    const parts = await loadedFleet({}, { store });
    const standby = await another({ store, port: 0 });
    await expectOldCodeAfter(parts, () => standby, [parts.url, standby.url]);
  });
});
