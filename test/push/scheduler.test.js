import { expect, test, vi } from 'vitest';
import { RootswapError } from '../../src/model/errors.ts';
import { Scheduler } from '../../src/orchestrator/push/scheduler.ts';
import { createParts, manifestOf, requestOf, settle } from './parts.js';

/** A scheduler whose fleet is four numbers, and whose candidates do nothing until `commit` or `discard`. */
function open(counts) {
  const parts = createParts();
  const { generations, actors } = parts;
  const fleet = {
    counts: { members: 1, lost: 0, available: 1, catchingUp: 0, owed: 0, ...counts },
    members: new Map(),
    available: new Set(),
    owed: new Set(),
    newcomers: { defer() {}, admit() {} },
    answer: vi.fn(() => Object.assign(fleet.counts, { catchingUp: fleet.counts.owed, owed: 0 })),
    preempt: vi.fn(),
  };
  const begun = [];
  const ended = {};
  const scheduler = new Scheduler({
    ...parts,
    fleet,
    comparePackages: () => [],
    notRunning: () => [],
    brokenError: () => new RootswapError('broken', 'begin', 'It is broken.'),
    createCandidate: ({ request }, { generation, manifest, previous }, listener) => ({
      start: () => begun.push(request.key),
      finish() {},
      commit() {
        const undoTo = previous?.generation ?? null;
        generations.noteCommit({ generation, manifest, digest: manifest.digest, undoTo });
        listener.committed();
        generations.confirm();
        listener.finished();
        listener.ended('confirmed');
        return settle();
      },
    }),
  });
  parts.onStateChange = () => scheduler.changed();
  const { actor } = [...actors.live()].find(({ info }) => info.kind === 'scheduler');
  let version = 0;
  function run(request) {
    scheduler.run(request).then(({ type, record, result }) => {
      ended[request.key] = record?.failure.code ?? result?.outcome ?? type;
    });
    return settle();
  }
  return {
    ...parts,
    ...{ scheduler, fleet, begun, ended },
    push: (key, options = {}, more = {}) =>
      run(requestOf(key, 'push', options, { manifest: manifestOf(++version), ...more })),
    rollback: (key, wanted) => run(requestOf(key, 'rollback', {}, { wanted })),
    commit: () => scheduler.candidate.commit(),
    change: (counts) => (Object.assign(fleet.counts, counts), scheduler.changed(), settle()),
    advance: (ms) => (parts.clock.increment(ms), settle()),
    state: () => actor.getSnapshot().value,
    waits: () => actor.getSnapshot().context.queue.map(({ key, waitsFor }) => `${key}: ${waitsFor}`),
  };
}

test('pushes begin one at a time, in the order of their calls', async () => {
  const rig = open();
  for (const key of ['a', 'b', 'c']) await rig.push(key);
  expect([rig.state(), rig.begun, rig.waits()]).toEqual(['pushing', ['a'], ['b: push', 'c: push']]);
  await rig.commit();
  expect([rig.begun, rig.waits()]).toEqual([['a', 'b'], ['c: push']]);
});

test('a push waits for minTargets, and a barrier for every member', async () => {
  const rig = open({ members: 2, available: 0 });
  await rig.push('a', { barrier: true });
  expect([rig.state(), rig.waits()]).toEqual([{ free: 'waitingForTargets' }, ['a: targets']]);
  await rig.change({ available: 1 });
  expect([rig.state(), rig.waits()]).toEqual([{ free: 'waitingForMembers' }, ['a: members']]);
  await rig.change({ available: 2 });
  expect(rig.begun).toEqual(['a']);
});

test('a push that lacks targets lets a later one by, and is superseded when that one commits', async () => {
  const rig = open();
  await rig.push('a', { minTargets: 2 });
  await rig.push('b');
  expect([rig.begun, rig.ended]).toEqual([['b'], {}]);
  await rig.commit();
  expect([rig.state(), rig.ended]).toEqual([{ free: 'idle' }, { a: 'superseded' }]);
});

test('a change in the fleet does not restart the timeout of a waiting push', async () => {
  const rig = open();
  await rig.push('a', { minTargets: 3, waitTimeoutMs: 100 });
  await rig.advance(99);
  await rig.change({ members: 2, available: 2 });
  expect(rig.ended).toEqual({});
  await rig.advance(1);
  expect(rig.ended).toEqual({ a: 'not-enough-targets' });
});

test('catch-ups wait for the push under way, and start before the next', async () => {
  const rig = open();
  await rig.push('a');
  await rig.push('b');
  await rig.change({ owed: 1 });
  expect(rig.fleet.answer).not.toHaveBeenCalled();
  await rig.commit();
  expect(rig.fleet.answer).toHaveBeenCalledOnce();
  expect([rig.state(), rig.waits()]).toEqual([{ free: 'waitingForCatchUps' }, ['b: catch-ups']]);
  await rig.change({ catchingUp: 0 });
  expect(rig.begun).toEqual(['a', 'b']);
});

test('targets that keep joining hold a push back for two seconds at most', async () => {
  const rig = open({ catchingUp: 1 });
  await rig.push('a');
  await rig.advance(1999);
  await rig.change({ owed: 2 });
  expect(rig.begun).toEqual([]);
  await rig.advance(1);
  expect(rig.fleet.preempt).toHaveBeenCalledOnce();
  expect(rig.begun).toEqual(['a']);
});

test('a push waits for a doubt, and a rollback ends it', async () => {
  const rig = open();
  for (const key of ['a', 'b']) await rig.push(key).then(rig.commit);
  rig.generations.doubt();
  await rig.push('c', { waitTimeoutMs: 10 });
  expect([rig.state(), rig.waits()]).toEqual([{ free: 'waitingForDoubt' }, ['c: doubt']]);
  await rig.advance(10);
  await rig.rollback('undo');
  expect([rig.ended, rig.begun.at(-1)]).toEqual([{ c: 'broken' }, 'undo']);
});

test('a rollback finds its generation when its turn comes', async () => {
  const rig = open();
  await rig.push('a');
  await rig.rollback('to the active', 1);
  await rig.rollback('too far');
  await rig.commit();
  expect(rig.ended).toEqual({ 'to the active': 'unchanged', 'too far': 'unknown-generation' });
});

test('a newer save replaces only the waiting push of its own folder', async () => {
  const rig = open({ available: 0 });
  const series = {};
  await rig.push('old', {}, { series });
  await rig.push('other', {}, { series: {} });
  await rig.push('new', {}, { series });
  expect([rig.ended, rig.waits()]).toEqual([{ old: 'superseded' }, ['other: targets', 'new: targets']]);
});

test('a leader whose lease has run out starts nothing, and hands its queue back', async () => {
  const rig = open({ owed: 1 });
  rig.term.valid = false;
  await rig.push('a');
  await rig.scheduler.finish();
  await rig.push('b');
  expect(rig.fleet.answer).not.toHaveBeenCalled();
  expect([rig.begun, rig.ended]).toEqual([[], { a: 'unbegun', b: 'unbegun' }]);
});

test('a push costs the scheduler as many events for 1,000 targets as for one', async () => {
  async function eventsFor(targets) {
    const rig = open({ members: targets, available: targets });
    const seen = [];
    rig.actors.watch((_, { type, event, actorRef }) => {
      if (actorRef.id === 'scheduler' && type === '@xstate.event') seen.push(event.type);
    });
    await rig.push('a');
    for (let left = targets; left > 0; left--) await rig.change({ available: left - 1 });
    await rig.commit();
    return seen;
  }
  expect(await eventsFor(1)).toEqual(['queue', 'facts', 'committed', 'finished', 'facts']);
  expect(await eventsFor(1000)).toEqual(await eventsFor(1));
});
