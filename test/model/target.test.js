import { expect, test } from 'vitest';
import { targetMachine } from '../../machines/index.ts';
import { cover, nameOf } from './follow.js';

const root = (generation) => (generation ? { generation, digest: `digest ${generation}` } : null);
const next = ({ root, failedOn }) => Math.max(root?.generation ?? 0, failedOn ?? 0) + 1;
const timeouts = { leaseMs: 1, prepareTimeoutMs: 1, drainTimeoutMs: 1, swapTimeoutMs: 1 };
const input = (holdsWithoutLease = false) => ({ name: 'web', holdsWithoutLease, ...timeouts });

const connected = (event) => (snapshot, one) =>
  snapshot.matches({ link: 'connected' }) && event(snapshot, one);
const plain = (type) => connected(() => ({ type }));
const receipt = (type, more) =>
  connected(({ context }) => ({ type, root: context.offered, previous: context.root, ...more }));
const hello =
  (pick, ahead = false) =>
  (snapshot, one) =>
    snapshot.matches({ link: 'lost' }) && { type: 'hello', root: pick(snapshot.context, one), ahead };

/** The agent dials. If the path has it catch up next, there is a commit to miss first. */
async function dial(rig, ahead) {
  const answer = ahead.find((name) => name.startsWith('answer') || name.startsWith('hello'));
  if (answer === 'answer, newer') await rig.push({ migrates: ahead.includes('prepared, migrates') });
  rig.web.start();
  rig.fire(rig.web.run.runtime.actor, 'backoff');
}

const moves = {
  hello: { event: hello((context, one) => context.root ?? root(one.hasRoot)), cause: dial },
  'hello, ahead': {
    event: hello((context, one) => context.root ?? root(one.hasRoot), true),
    cause(rig, ahead) {
      rig.web.start();
      rig.web.run.runtime.link.highestEpoch = 9;
      return dial(rig, ahead);
    },
  },
  joined: { event: () => ({ type: 'joined' }), cause: (rig) => rig.release('store.member') },
  heartbeat: { event: plain('heartbeat'), cause: (rig) => rig.fire(rig.web.run.runtime.actor, 'heartbeat') },
  disconnected: {
    event: ({ value }) =>
      typeof value.link === 'string' && value.link !== 'dismissed' && { type: 'disconnected' },
    cause: (rig) => rig.web.disconnect(),
  },
  leave: { event: plain('leave'), cause: (rig) => rig.web.stop() },
  'answer, same': {
    event: connected(({ context }) => ({
      type: 'answer',
      committed: context.failedOn ? root(context.failedOn) : context.root,
    })),
    cause: () => {},
  },
  'answer, newer': {
    // A connected target takes part in each push, so it can miss a commit only while it is away.
    event: connected(({ context }) => ({ type: 'answer', committed: root(next(context)) })),
    detour: true,
    async cause(rig) {
      if (rig.registry.status().targets[0]?.reason !== 'failed') return;
      rig.web.disconnect();
      await rig.settle();
      await dial(rig, ['answer, newer']);
    },
  },
  prepare: {
    event: connected(({ context }) => ({ type: 'prepare', root: root(next(context)) })),
    cause: (rig, ahead) =>
      rig.begin({ barrier: ahead.includes('hold'), canary: ahead.includes('try') && { slowMs: 1000 } }),
  },
  prepared: {
    event: receipt('prepared', { migrates: false }),
    cause: (rig) => rig.release('engine.prepare'),
  },
  'prepared, migrates': {
    event: (snapshot) => snapshot.hasTag('catching-up') && receipt('prepared', { migrates: true })(snapshot),
    cause: (rig) => rig.release('engine.prepare'),
  },
  refused: {
    event: plain('refused'),
    cause: (rig) => rig.release(rig.parked('engine.swap') ? 'engine.swap' : 'engine.prepare', 'fail'),
  },
  // The first permit follows by itself. The next comes once the active code has been measured.
  try: { event: plain('try'), cause: (rig) => rig.traffic(10) },
  hold: { event: plain('hold'), cause: () => {} },
  held: { event: plain('held'), cause: (rig) => rig.release('held') },
  swap: {
    event: plain('swap'),
    async cause(rig) {
      if (rig.live.candidate?.trial) await (rig.steer('promote'), rig.settle());
      rig.release('store.commit');
    },
  },
  swapped: { event: receipt('swapped'), cause: (rig) => rig.release('engine.swap') },
  'swapped, wrongly': {
    event: receipt('swapped', { previous: root(77) }),
    cause(rig) {
      const { link, actor } = rig.web.run.runtime;
      const { offered } = rig.actor.getSnapshot().context;
      const wrong = { root: offered, previous: offered, warnings: [], report: rig.web.run.runtime.report() };
      link.send({ type: 'swapped', turn: actor.getSnapshot().context.slotTurn, ...wrong });
    },
  },
  discard: {
    event: plain('discard'),
    cause: (rig) => rig.live.candidate?.interrupt({ code: 'closed', phase: 'close', message: 'Enough.' }),
  },
  preempt: {
    event: plain('preempt'),
    cause: (rig) => (rig.begin(), rig.fleet.advance(2000)),
  },
  // `registry.adopt` begins a new term, and so a new actor. test/fleet and test/core cover the real cause.
  adopt: { event: plain('adopt') },
  evict: { event: () => ({ type: 'evict' }), cause: (rig) => rig.registry.evict('web').catch(() => {}) },
  displace: {
    event: () => ({ type: 'displace' }),
    cause: (rig) => (rig.twin ??= rig.fleet.addTarget('web')).start(),
  },
};

const impossible = {
  'A member is in the store already, so its handshake waits for no write.': ({ past, instead, one }) =>
    (one.hasRoot || past.includes('joined')) && instead === 'target.link.handshaking on joined',
  'A target that is no member has no actor until its first hello.': ({ name, past, one }) =>
    !one.hasRoot && past.length === 0 && !name.startsWith('hello'),
};

/** With `hasRoot` it is a member from an earlier term, whose agent runs generation 1. */
async function setUp(rig, { input, hasRoot }) {
  rig.web = rig.fleet.addTarget('web', { onLeaseLost: input.holdsWithoutLease ? 'hold' : 'serve' });
  if (hasRoot) {
    rig.web.start();
    await rig.push({ minTargets: 1 });
    rig.newTerm();
  }
  rig.watchNext();
  rig.park('store.member', 'store.commit', 'engine.prepare', 'engine.swap', 'held');
}

function observe(rig, snapshot) {
  const { code, link } = snapshot.value;
  const shown = rig.registry.status().targets.find(({ name }) => name === 'web');
  if (rig.twin) return;
  if (code === 'closed') return expect(shown).toBeUndefined();
  expect(shown).toMatchObject({ state: nameOf(code), link: link === 'dismissed' ? 'lost' : nameOf(link) });
  expect(shown.reason).toBe(
    { inDoubt: 'in-doubt', failed: 'failed', ahead: 'ahead' }[nameOf(code.broken ?? '')],
  );
  if (shown.reason === 'failed' || shown.reason === 'ahead') expect(shown.failure.message).not.toBe('');

  const agent = rig.web.agent.status();
  expect(agent.connected).toBe(link === 'connected');
  if (link === 'connected') expect(shown.generation).toBe(agent.generation);
  if (link === 'connected' && code === 'ready') expect(agent.held).toBe(false);
  if (nameOf(code.preparing?.pushed ?? code.preparing?.catchingUp ?? '') === 'holding')
    expect(agent.held).toBe(true);
}

function tidy(rig) {
  rig.steer('abort');
  if (rig.twin) rig.fleet.remove(rig.twin);
  if (rig.web.run?.runtime.link.highestEpoch === 9) rig.web.crash();
}

test('a real agent takes its target through every transition', async () => {
  await cover({
    machine: targetMachine,
    cases: [
      { input: input(), hasRoot: 1 },
      { input: input(true), hasRoot: 0 },
    ],
    abstract: ({ root, failedOn }) => [root !== null, failedOn !== null],
    options: { settings: { heartbeatMs: 4000 } },
    moves,
    impossible,
    uncaused: ['target.code.broken.ahead on adopt'],
    setUp,
    observe,
    tidy,
  });
});
