// What becomes of good and bad code, on processes under load.
import { describe, expect, test } from 'vitest';
import { failureOf } from '../support/fleet.js';
import { brisk, loadedFleet, working } from './fleet.js';

const fleetOf = (size) => Object.fromEntries(Array.from({ length: size }, (_, index) => [`w${index}`, 4]));

describe('with default settings', () => {
  test.each([1, 4])('code that always throws costs at most 20 calls in a fleet of %i', async (size) => {
    const { registry, failedCalls } = await loadedFleet(fleetOf(size));
    const bad = await working(2, 'throw new Error(`No price for item ${calls}.`);');
    const error = await failureOf(registry.push(bad, { canary: true }));

    const location = { file: 'app.js', line: 3 };
    expect(error).toMatchObject({ code: 'canary-failed', phase: 'trial', location });
    expect(error.frame).toContain('> 3 | throw new Error(');
    expect(error.message).toMatch(/candidate \(generation 2\): (\d+) calls, \1 failed \(100%\)/);
    expect(error.message).toMatch(/active \(generation 1\): \d+ calls, 0 failed/);
    const [{ canary }] = await registry.history();
    expect(error.message).toContain(`${canary.candidate.errors} × app.js:3: No price for item 1.`);
    expect(canary).toMatchObject({ verdict: 'failed', cause: 'errors', share: 5, trying: 1 });

    expect(await registry.call('app', 'work')).toBe(1);
    await expect.poll(failedCalls).toBeGreaterThanOrEqual(canary.candidate.errors);
    expect(failedCalls()).toBeLessThanOrEqual(20);
    expect(registry.status()).toMatchObject({ state: 'ready', generation: 1, candidate: null });
  });

  test.each([
    ['fails one call in ten', 'errors', "if (calls % 10 === 0) throw new Error('Unlucky.');"],
    ['is 50 ms slower', 'slowness', 'await new Promise((resolve) => setTimeout(resolve, 50));'],
    ['never answers', 'slowness', 'await new Promise(() => {});'],
    ['blocks the event loop', 'stall', 'Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 4000);'],
  ])('code that %s is thrown out', async (_, cause, body) => {
    const { registry } = await loadedFleet({ a: 8, b: 8 });
    const error = await failureOf(registry.push(await working(2, body), { canary: true }));
    expect(error.code).toBe('canary-failed');
    expect((await registry.history())[0].canary).toMatchObject({ verdict: 'failed', cause, step: 0 });
    expect(registry.status().generation).toBe(1);
  });

  test('code that kills its process kills one', async () => {
    const { registry, workers } = await loadedFleet(fleetOf(3));
    const error = await failureOf(registry.push(await working(2, 'process.exit(7);'), { canary: true }));
    expect(error.code).toBe('canary-failed');
    expect(error.message).toContain(`${error.target} crashed or was lost while it tried the code`);
    expect((await registry.history())[0].canary).toMatchObject({ verdict: 'failed', cause: 'crash' });
    expect(await workers[error.target].exited).toBe(7);
    for (const target of Object.keys(workers).filter((name) => name !== error.target)) {
      expect(await registry.call('app', 'work', [], { target })).toBe(1);
    }
  });
});

test('good code starts on one target that has traffic, steps up and commits', async () => {
  const { registry, failedCalls, met } = await loadedFleet({ idle: 0, busy: 8, quiet: 1 });
  const steps = new Set();
  registry.on('canary', ({ share, targets }) => steps.add(`${share}% ${targets}`));
  const result = await registry.push(await working(2), { canary: brisk });

  expect([...steps]).toEqual(['0% ', '25% busy', '50% busy,idle,quiet']);
  expect(result).toMatchObject({ outcome: 'committed', targets: ['busy', 'idle', 'quiet'] });
  expect(result.canary).toMatchObject({
    verdict: 'passed',
    step: 1,
    candidate: { generation: 2, errors: 0 },
  });
  expect(result.canary.candidate.calls).toBeGreaterThan(600);
  expect(result.canary.timeline.at(-1).share).toBe(50);
  expect(result.timings.trial).toBeGreaterThan(200);
  expect((await registry.history())[0].canary).toEqual(result.canary);
  await expect.poll(() => met(2)).toEqual(['busy', 'quiet']);
  expect(failedCalls()).toBe(0);
});

test('with no traffic a trial is inconclusive, and commits only if that was asked for', async () => {
  const { registry } = await loadedFleet({ idle: 0 });
  const canary = { steps: [50], stepMs: 10, timeoutMs: 200 };
  const error = await failureOf(registry.push(await working(2), { canary }));
  expect(error.code).toBe('canary-inconclusive');
  expect(error.message).toContain('too little traffic to measure the active code');

  const result = await registry.push(await working(2), { canary: { ...canary, onTimeout: 'commit' } });
  expect(result).toMatchObject({ outcome: 'committed', canary: { verdict: 'timed-out' } });
});
