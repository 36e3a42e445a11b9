// One story for each rule that closes a known counterexample. The fleet checks P1 to P8 throughout.
import { describe, expect, it } from 'vitest';
import { begin, fleetOf, parked, shown, version } from './support.js';

const hold = { onLeaseLost: 'hold' };
const [leaseMs, drainTimeoutMs] = [10_000, 10_000];
const connectionsOf = (target) => [...target.run.connections];

/** The agent alone learns that its connection is gone. */
function dropQuietly(target) {
  const connection = connectionsOf(target).at(-1);
  connection.cut([connection.agentEnd]);
  return connection;
}

describe('one current socket', () => {
  it('is the newest: the old one is closed, and its close changes nothing', async () => {
    const { fleet, a } = await fleetOf({ a: {} });
    const old = dropQuietly(a);
    await fleet.advance(500);
    expect(old.orchestratorEnd.closed).toBe(true);
    expect(connectionsOf(a)).toHaveLength(2);
    expect((await fleet.push(version(2))).targets).toEqual(['a']);
  });

  it('outlives the close of one that the agent gave up on', async () => {
    const { fleet, a } = await fleetOf({ a: {} });
    const { link, actor } = a.run.runtime;
    // A close is told in a microtask, by which time the next socket may be there.
    let lost = 0;
    actor.system.inspect(
      ({ type, event }) => type === '@xstate.event' && event.type === 'disconnected' && lost++,
    );
    link.close();
    await fleet.advance(0);
    expect(lost).toBe(0);
  });

  it('is not taken by the slow hello of a process that has since been restarted', async () => {
    const { fleet, inject } = await fleetOf({});
    inject({ at: 'hello', fault: 'delay', ms: 500 });
    const a = fleet.addTarget('a');
    a.start();
    await fleet.advance(100);
    a.crash();
    a.start();
    await fleet.advance(1000);
    expect((await fleet.push(version(2))).targets).toEqual(['a']);
    expect(a.generation).toBe(2);
  });

  it('tells a displaced incarnation, which keeps serving and stops dialling', async () => {
    const { fleet, a } = await fleetOf({ a: {} });
    const twin = await fleet.join('a');
    await fleet.advance(30_000);
    await fleet.push(version(2));
    expect([a.agent.module('app').version(), twin.generation]).toEqual([1, 2]);
    expect(connectionsOf(a)).toHaveLength(1);
  });
});

it('counts a participant that says hello again as lost', async () => {
  const { fleet, inject, a } = await fleetOf({ a: {}, b: {} });
  inject({ at: 'engine.prepare', on: 'b', fault: 'delay', ms: 2000 });
  const outcome = begin(fleet, version(2));
  await fleet.advance(200);
  dropQuietly(a);
  expect(await fleet.until(outcome)).toMatchObject({ code: 'target-lost', target: 'a' });
  await fleet.heal();
  expect(a.generation).toBe(1);
});

describe('the one candidate slot', () => {
  it.each(['discard', 'resume', 'prepare'])(
    'is emptied by %s, and a late result is disposed of',
    async (by) => {
      const { fleet, inject, a } = await fleetOf({ a: {} }, { settings: { heartbeatMs: 5000 } });
      inject({ at: 'engine.prepare', fault: 'delay', ms: 1000 });
      if (by === 'prepare') inject({ at: 'discard', fault: 'drop' });

      const outcome = begin(fleet, version(2), { prepareTimeoutMs: 300 });
      if (by === 'resume') await fleet.advance(100).then(() => a.disconnect());
      await fleet.until(outcome);
      if (by === 'prepare') await fleet.push(version(3));
      await fleet.advance(300);
      expect(a.run.runtime.actor.getSnapshot().value.slot).toBe('free');
      await fleet.advance(1000);
      expect([...a.run.serving.roots.keys()].map((root) => root.generation)).toEqual([
        by === 'prepare' ? 3 : 1,
      ]);
    },
  );

  it('lets go of a prepared root when another prepare comes', async () => {
    const { fleet, inject, a } = await fleetOf({ a: {} }, { settings: { heartbeatMs: 5000 } });
    inject({ at: 'store.commit', fault: 'full' });
    inject({ at: 'discard', fault: 'drop' });
    await fleet.until(begin(fleet, version(2)));
    await fleet.push(version(3));
    expect([...a.run.serving.roots.keys()].map((root) => root.generation)).toEqual([3]);
  });
});

describe('a hello', () => {
  it('is answered only once no push is under way', async () => {
    const { fleet, inject, a, b } = await fleetOf({ a: {}, b: {} });
    inject({ at: 'store.commit', fault: 'park' });
    const outcome = begin(fleet, version(2), { barrier: true });
    const commit = await parked(fleet, 'store.commit');
    b.disconnect();
    await fleet.advance(3000);
    expect(b.agent.status()).toMatchObject({ connected: true, held: true });
    commit.release();
    await fleet.until(outcome);
    await fleet.advance(500);
    expect([a, b].map(({ agent }) => agent.status())).toMatchObject(
      Array(2).fill({ generation: 2, held: false }),
    );
  });

  it('is answered with resume when the target has the last commit', async () => {
    const { fleet, inject, a } = await fleetOf({ a: {} });
    inject({ at: 'held', fault: 'cut' });
    expect(await fleet.until(begin(fleet, version(2), { barrier: true }))).toMatchObject({
      code: 'target-lost',
    });
    await fleet.advance(500);
    expect(a.agent.status()).toMatchObject({ generation: 1, held: false });
  });
});

describe('catching up', () => {
  it('follows a commit that a connected target missed', async () => {
    const { fleet, inject, b } = await fleetOf({ a: {}, b: {} });
    b.isolate();
    b.disconnect();
    await fleet.advance(100);
    await fleet.push(version(2));
    inject({ at: 'engine.prepare', on: 'b', fault: 'delay', ms: 4000 });
    inject({ at: 'store.commit', fault: 'park' });
    b.rejoin();
    await fleet.until(() => shown(fleet, 'b').state === 'preparing');
    const outcome = begin(fleet, version(3));
    const commit = await parked(fleet, 'store.commit');
    await fleet.until(() => b.generation === 2);
    commit.release();
    expect((await fleet.until(outcome)).behind).toEqual(['b']);
    await fleet.advance(500);
    expect(b.generation).toBe(3);
  });

  it('begins again if a commit overtakes it', async () => {
    const { fleet, inject, b } = await fleetOf({ a: {}, b: {} });
    b.crash();
    await fleet.advance(100);
    await fleet.push(version(2));
    inject({ at: 'engine.prepare', on: 'b', fault: 'delay', ms: 4000 });
    b.start();
    await fleet.until(() => shown(fleet, 'b').state === 'preparing');
    expect((await fleet.push(version(3))).behind).toEqual(['b']);
    await fleet.advance(4000);
    expect(b.generation).toBe(3);
  });

  it('comes before the next push', async () => {
    const { fleet, inject, b } = await fleetOf({ a: {}, b: {} });
    inject({ at: 'store.commit', fault: 'park' });
    void begin(fleet, version(2));
    const next = begin(fleet, version(3));
    const commit = await parked(fleet, 'store.commit');
    b.disconnect();
    await fleet.advance(500);
    commit.release();
    expect((await fleet.until(next)).targets).toEqual(['a', 'b']);
    expect(fleet.facts.activations.has('b 2')).toBe(true);
  });

  it('never gives way to the cache, even if no heartbeat has been answered yet', async () => {
    const { fleet, inject, a } = await fleetOf({ a: { cache: true } });
    a.crash();
    await fleet.advance(100);
    await fleet.push(version(2), { minTargets: 0 });
    inject({ at: 'pong', fault: 'drop' });
    inject({ at: 'swapped', fault: 'cut' });
    a.start();
    await fleet.advance(1000);
    await fleet.heal();
    expect(a.generation).toBe(2);
  });
});

describe('a commit whose outcome is unknown', () => {
  it('is found to have landed, and no target was told to discard it', async () => {
    const { fleet, inject, a } = await fleetOf({ a: {} });
    inject({ at: 'store.commit', fault: 'lose-reply' });
    expect(await fleet.push(version(2), { barrier: true })).toMatchObject({ generation: 2, inDoubt: ['a'] });
    await fleet.heal();
    expect([a.generation, fleet.registry.status().epoch]).toEqual([2, 2]);
  });

  it('cannot land once the epoch has been raised, and no target was told to swap', async () => {
    const { fleet, inject, a } = await fleetOf({ a: {} });
    inject({ at: 'store.commit', fault: 'land-late', ms: 2000 });
    await expect(fleet.push(version(2))).rejects.toThrow('was not committed');
    await fleet.advance(3000);
    await fleet.heal();
    expect(a.generation).toBe(1);
  });
});

describe('leases', () => {
  it('are counted from when the heartbeat was sent', async () => {
    const { fleet, inject, a } = await fleetOf({ a: hold });
    let sentAt;
    inject({ at: 'ping', fault: () => void (sentAt = fleet.now) });
    inject({ at: 'pong', fault: 'delay', ms: 4000 });
    await fleet.until(() => sentAt);
    inject({ at: 'ping', fault: 'drop', times: Infinity });
    await fleet.advance(leaseMs - 10);
    expect(a.agent.status().held).toBe(false);
    await fleet.advance(20);
    expect(a.agent.status().held).toBe(true);
  });

  it('are not renewed by a leader whose own has run out', async () => {
    const { fleet, inject, a } = await fleetOf({ a: hold }, { orchestrators: 2 });
    const { leader } = fleet;
    inject({ at: 'store.renew', on: leader.name, fault: 'fail', times: Infinity });
    inject({ at: 'store.acquire', on: leader.name, fault: 'fail', times: Infinity });
    await fleet.advance(leaseMs + 3000);
    expect(fleet.leader).not.toBe(leader);
    expect((await fleet.push(version(2))).targets).toEqual(['a']);
    expect(a.generation).toBe(2);
  });

  it('are not renewed by a leader that wakes after its own has run out', async () => {
    const { fleet } = await fleetOf({ a: hold }, { orchestrators: 2 });
    fleet.leader.freeze(leaseMs + 500);
    await fleet.advance(leaseMs + 3000);
    expect((await fleet.push(version(2))).targets).toEqual(['a']);
  });
});

describe('a barrier', () => {
  it('holds through a lost connection and a new hello', async () => {
    const { fleet, inject, a } = await fleetOf({ a: {} });
    inject({ at: 'store.commit', fault: () => fleet.leader.crash() });
    await fleet.until(begin(fleet, version(2), { barrier: true }));
    await fleet.advance(leaseMs * 3);
    expect(a.agent.status().held).toBe(true);
    inject({ at: 'resume', fault: 'park' });
    fleet.orchestrators[0].start();
    const resume = await parked(fleet, 'resume');
    await fleet.advance(100);
    expect(a.agent.status()).toMatchObject({ connected: true, held: true });
    resume.release();
    await fleet.advance(100);
    expect(a.agent.status().held).toBe(false);
  });

  it('bounds its queue in length and time', async () => {
    const { fleet, inject, a } = await fleetOf({ a: {} });
    inject({ at: 'store.commit', fault: () => fleet.leader.crash() });
    await fleet.until(begin(fleet, version(2), { barrier: true }));
    const codes = Array.from({ length: 10_001 }, () => a.agent.run(() => 'ran').catch(({ code }) => code));
    const ended = await fleet.until(Promise.all(codes), 61_000);
    expect([new Set(ended.slice(0, -1)), ended.at(-1)]).toEqual([new Set(['held']), 'limit-exceeded']);
  });

  it('has a target stored as a member before it is answered, until it leaves', async () => {
    const { fleet, inject } = await fleetOf({});
    inject({ at: 'store.member', fault: 'park' });
    const a = fleet.addTarget('a');
    a.start();
    const write = await parked(fleet, 'store.member');
    await fleet.advance(500);
    expect(a.agent.status()).toMatchObject({ connected: false, generation: null });
    write.release();
    await fleet.heal();
    a.stop();
    await fleet.advance(500);
    expect(fleet.facts.members.size).toBe(0);
  });

  it('needs every member, and forbids tolerate', async () => {
    const { fleet, b } = await fleetOf({ a: {}, b: {} });
    await expect(fleet.push(version(2), { barrier: true, tolerate: 1 })).rejects.toThrow('tolerate');
    b.isolate();
    b.disconnect();
    await fleet.advance(100);
    await expect(fleet.push(version(2), { barrier: true, waitTimeoutMs: 1000 })).rejects.toThrow(
      'every member',
    );
  });

  it('waits, under a new leader, a full lease and the drain time-out for a member', async () => {
    const { fleet, b } = await fleetOf({ a: {}, b: hold });
    b.operate(leaseMs + drainTimeoutMs - 1000);
    b.isolate();
    fleet.leader.crash();
    fleet.orchestrators[0].start();
    await fleet.until(() => fleet.leader);
    const ledAt = fleet.now;
    expect((await fleet.push(version(2), { barrier: true })).targets).toEqual(['a']);
    expect(fleet.now - ledAt).toBeGreaterThan(leaseMs + drainTimeoutMs - 100);
    b.rejoin();
    await fleet.heal();
  });
});

describe("an agent with onLeaseLost: 'hold'", () => {
  it('starts held, even on its cache', async () => {
    const { fleet, a } = await fleetOf({ a: { ...hold, cache: true } });
    await fleet.advance(100);
    a.crash();
    a.isolate();
    a.start();
    await fleet.until(() => a.generation === 1);
    expect(a.agent.status().held).toBe(true);
    a.crash();
    await fleet.advance(leaseMs * 3);
    await fleet.push(version(2), { barrier: true, minTargets: 0 });
    await fleet.join('b');
    // Its first heartbeat is answered before it has caught up.
    a.start();
    await fleet.until(() => a.generation === 1);
    await fleet.heal();
  });

  it('checks its lease at each admission, since a timer can be late', async () => {
    const { fleet, a } = await fleetOf({ a: hold });
    a.freeze(leaseMs + 1);
    await fleet.advance(leaseMs);
    expect(() => a.agent.pin()).toThrow('held');
  });

  it('holds when its lease has run out', async () => {
    const { fleet, a } = await fleetOf({ a: hold, b: {} });
    a.isolate();
    await fleet.advance(leaseMs);
    expect(a.agent.status().held).toBe(true);
  });

  it.each([1, 2, 3, 4])('stays held when a swap ends after its lease has (seed %i)', async (seed) => {
    const { fleet, inject, a } = await fleetOf({ a: hold, b: {} }, { seed });
    inject({ at: 'engine.swap', on: 'a', fault: 'park' });
    await fleet.push(version(2));
    a.isolate();
    await fleet.push(version(3), { barrier: true, waitTimeoutMs: 60_000 });
    a.rejoin();
    await fleet.until(() => a.run.runtime.actor.getSnapshot().matches({ link: 'connected' }));
    await fleet.heal();
  });
});
