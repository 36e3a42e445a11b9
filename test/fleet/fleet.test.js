import { describe, expect, test } from 'vitest';
import { failure, openFleet, root } from './support.js';

const typesOf = (messages) => messages.map(({ type }) => type);

describe('membership', () => {
  test('targets that arrive together are stored in one write, before any is connected', async () => {
    const { fleet, seen, dial, advance } = openFleet();
    for (const name of ['a', 'b']) dial().hello(name);
    expect(seen.counts).toEqual({ members: 2, lost: 2, available: 0, catchingUp: 0, owed: 0 });
    await advance();
    expect(seen.writes.map(({ put }) => put.map(({ id }) => id))).toEqual([['a', 'b']]);
    expect(seen.counts).toEqual({ members: 2, lost: 0, available: 2, catchingUp: 0, owed: 2 });
    expect(fleet.connected.size).toBe(2);
  });

  test('a target that cannot be stored is disconnected unanswered', async () => {
    const { fleet, term, join } = openFleet();
    term.write = () => Promise.reject(new Error('The disk is full.'));
    const agent = await join('a');
    fleet.answer();
    expect([agent.closed, agent.take(), fleet.counts.available]).toEqual([true, [], 0]);
  });

  test('a silent target is lost after its lease, and is no member after the drain timeout', async () => {
    const { seen, settings, join, advance } = openFleet();
    await join('a', { runs: 1 });
    await advance(settings.leaseMs - 1);
    expect(seen.told).toEqual([]);
    await advance(1);
    expect(seen.told).toEqual([['lost', 'a']]);
    expect(seen.counts).toMatchObject({ members: 1, available: 0 });
    await advance(settings.drainTimeoutMs);
    expect(seen.counts).toEqual({ members: 0, lost: 0, available: 0, catchingUp: 0, owed: 0 });
    expect(seen.writes.at(-1).remove).toEqual([{ kind: 'member', id: 'a' }]);
  });

  test('a heartbeat renews the lease and tells the listener nothing, and a repeated one does not renew it', async () => {
    const { fleet, seen, settings, join, advance } = openFleet();
    const agent = await join('a', { runs: 1 });
    const { changes } = seen;
    const ping = { type: 'ping', report: agent.report(), waiting: false };
    for (let round = 0; round < 2; round++) {
      await advance(settings.leaseMs - 1);
      agent.say(ping);
    }
    expect([fleet.connected.size, seen.changes]).toEqual([1, changes]);
    await advance(1);
    expect(fleet.connected.size).toBe(0);
  });

  test('a target that leaves is not lost', async () => {
    const { seen, join } = openFleet();
    (await join('a')).say({ type: 'leave' });
    expect(seen.told.map(([what]) => what)).toEqual(['left', 'settled']);
    expect(seen.counts.members).toBe(0);
  });

  test('a displaced target is told why, and again if it comes back', async () => {
    const { fleet, join } = openFleet();
    const first = await join('a', { incarnation: 'first' });
    await join('a', { incarnation: 'second' });
    const again = await join('a', { incarnation: 'first' });
    for (const agent of [first, again]) {
      expect(agent.take()).toMatchObject([{ type: 'dismissed', failure: { code: 'displaced' } }]);
    }
    expect([...fleet.members.keys()]).toEqual(['second']);
  });

  test('a slow hello does not displace one from a later socket', async () => {
    const { fleet, dial, join } = openFleet();
    const slow = dial();
    await join('a', { incarnation: 'new' });
    slow.hello('a', { incarnation: 'old' });
    expect([slow.closed, fleet.require('a').incarnation]).toEqual([true, 'new']);
  });
});

describe('a catch-up', () => {
  test('starts only when the fleet is told, and only for the targets named', async () => {
    const { fleet, seen, join, advance } = openFleet();
    const [a, b, current] = [await join('a'), await join('b'), await join('c', { runs: 1 })];
    await advance(5000);
    expect([a.take(), b.take(), current.take()]).toEqual([[], [], []]);

    fleet.answer([fleet.require('a')]);
    expect([typesOf(a.take()), b.take()]).toEqual([['prepare'], []]);
    expect(seen.counts).toEqual({ members: 3, lost: 0, available: 2, catchingUp: 1, owed: 2 });

    fleet.answer();
    expect([a, b, current].map((agent) => typesOf(agent.take()))).toEqual([[], ['prepare'], ['resume']]);
    expect(seen.encoded).toBe(1);
  });

  test.each([
    ['swaps at once', 1, 'swap'],
    ['holds first if it crosses a barrier', 2, 'hold'],
  ])('%s', async (_, lastBarrier, next) => {
    const { fleet, seen, join } = openFleet({ committed: 3, lastBarrier });
    const agent = await join('a', { runs: 1 });
    fleet.answer();
    agent.reply('prepared', agent.take()[0], 1);
    expect([typesOf(agent.take()), seen.told]).toEqual([[next], []]);
  });

  test('that is refused or times out shows why, and leaves the target open to a push', async () => {
    const { fleet, settings, join, advance } = openFleet();
    const [a, b] = [await join('a'), await join('b')];
    fleet.answer();
    a.say({ type: 'refused', turn: a.take()[0].turn, failure: failure('It threw.') });
    for (let ms = 0; ms < settings.prepareTimeoutMs; ms += 1000) {
      for (const agent of [a, b]) agent.say({ type: 'ping', report: agent.report(), waiting: false });
      await advance(1000);
    }
    expect(fleet.targets().map((target) => target.status())).toMatchObject([
      { reason: 'failed', failure: { message: 'It threw.', target: 'a' } },
      { reason: 'failed', failure: { message: 'It did not load generation 1 in time.', target: 'b' } },
    ]);
    expect(fleet.counts).toMatchObject({ available: 2, catchingUp: 0 });
  });

  test('of a target that was ahead waits for its adoption, even once the store has passed it', async () => {
    const { fleet, generations, join } = openFleet();
    await join('a', { runs: 5 });
    fleet.adopt();
    generations.committed = { ...root(6), lastBarrier: 0 };
    const before = await join('a', { runs: 5 });
    fleet.answer();
    expect(before.take()).toMatchObject([{ type: 'ahead', failure: { code: 'stale-root' } }]);

    fleet.adopt();
    expect([before.closed, fleet.require('a').barred]).toEqual([true, undefined]);
    const after = await join('a', { runs: 5 });
    fleet.answer();
    expect(after.take()).toMatchObject([{ type: 'prepare', root: root(6) }]);
  });
});

describe('a push', () => {
  test('hears the whole answer of its own turn, and none of an earlier turn', async () => {
    const { fleet, seen, join, push } = openFleet();
    const agent = await join('a', { runs: 1 });
    const earlier = push('a', agent, 2);
    fleet.require('a').tell({ type: 'discard' });
    const current = push('a', agent, 2);
    agent.reply('prepared', earlier, 1);
    expect(seen.told).toEqual([]);
    agent.reply('prepared', current, 1, { stageMs: 7 });
    expect(seen.told).toMatchObject([['answered', 'a', { type: 'prepared', stageMs: 7 }]]);
  });

  test('hears of a target lost in its swap, and that its next hello settles the doubt', async () => {
    const { fleet, seen, dial, join, push, advance } = openFleet();
    const agent = await join('a', { runs: 1 });
    agent.reply('prepared', push('a', agent, 2), 1);
    fleet.require('a').tell({ type: 'swap' });
    agent.close();
    await advance();
    expect(fleet.require('a').status().reason).toBe('in-doubt');
    expect(seen.told.map(([what]) => what)).toEqual(['answered', 'lost']);
    dial().hello('a', { runs: 1 });
    expect(seen.told.at(-1)).toEqual(['settled', 'a']);
  });

  test('sends only its discard once the term is over', async () => {
    const { fleet, term, join, push } = openFleet();
    const agent = await join('a', { runs: 1 });
    term.valid = false;
    expect(push('a', agent, 2)).toBeUndefined();
    fleet.require('a').tell({ type: 'discard' });
    expect(typesOf(agent.take())).toEqual(['discard']);
  });
});

describe('calls', () => {
  test('go round the targets on the committed generation', async () => {
    const { fleet, join } = openFleet({ committed: 2 });
    for (const [name, runs] of Object.entries({ a: 2, behind: 1, empty: 0, b: 2 }))
      await join(name, { runs });
    expect([1, 2, 3].map(() => fleet.choose().name)).toEqual(['a', 'b', 'a']);
  });

  test('go to a target that is about to swap, but never to one that is only behind', async () => {
    const { fleet, generations, join, push } = openFleet();
    const agent = await join('a', { runs: 1 });
    generations.committed = { ...root(2), lastBarrier: 0 };
    expect(() => fleet.choose()).toThrow('No connected target of app runs generation 2.');
    push('a', agent, 2);
    expect(fleet.choose().name).toBe('a');
  });

  test('resolve to their result, and are of unknown outcome if the target is lost', async () => {
    const { calls, join } = openFleet();
    const agent = await join('a', { runs: 1 });
    const [answered, lost] = [1, 2].map(() => calls.call('m.js', 'f', [], {}));
    agent.say({ type: 'result', id: agent.take()[0].id, value: 42 });
    agent.close();
    await expect(lost).rejects.toMatchObject({ code: 'outcome-unknown', target: 'a' });
    expect(await answered).toBe(42);
  });
});

test('a heartbeat that was answered renews the lease, in whichever order overdue timers run', async () => {
  const { fleet, clock, settings, advance, join } = openFleet();
  const { leaseMs } = settings;
  const agent = await join('web');
  const ping = () => agent.say({ type: 'ping', report: agent.report(), waiting: false });
  const link = () => fleet.require('web').status().link;
  ping();
  await advance(0.7 * leaseMs);
  // After a stall, Node may run this heartbeat's short timer after the lease's long one.
  const { setTimeout } = clock;
  clock.setTimeout = (run, ms) => setTimeout.call(clock, run, ms + leaseMs / 2);
  ping();
  clock.setTimeout = setTimeout;
  await advance(leaseMs - 1);
  expect(link()).toBe('connected');
  await advance(2);
  expect(link()).toBe('lost');
});
