import { expect, test } from 'vitest';
import { leaseMachine } from '../../machines/index.ts';
import { cover, done, failed, nameOf } from './follow.js';
import { command, dispatch, finishJob, joinWorker } from './job.js';

const move = (event, cause) => ({ event: () => event, cause });
/** The orchestrator's commands, whatever state it believes the order to be in. */
const say = (rig, type, more) => rig.forge(rig.web, { type, order: 'job', key: rig.key, ...more });
const whileRunning = (event) => (snapshot) => snapshot.matches({ armed: 'running' }) && event;
const byItself = () => {};

async function hold(rig) {
  if (!rig.live.candidate) rig.begin({ barrier: true });
  await rig.settle();
}

const moves = {
  'gate opens': {
    event: ({ context }) => !context.open && { type: 'gate', open: true },
    cause(rig) {
      if (rig.parked('store.commit')) rig.release('store.commit', 'full');
      else if (rig.live.candidate) rig.fire(rig.web.run.runtime.actor, 'drainTimeout');
    },
  },
  'gate holds': { event: ({ context }) => context.open && { type: 'gate', open: false }, cause: hold },
  outdated: {
    event: ({ context }) => !context.open && { type: 'outdated' },
    cause: async (rig) => (await hold(rig), rig.release('store.commit')),
  },
  checked: move(done('check'), byItself),
  'not checked': move(failed('check'), byItself),
  arm: move({ type: 'arm', signed: true }, (rig) => rig.release('order.arm')),
  'taken over': move(done('takeOver'), byItself),
  hold: move({ type: 'hold', timeoutMs: 1 }, (rig) =>
    say(rig, 'order.hold', { turn: (rig.turn += 1), timeoutMs: 100 }),
  ),
  'hold expires': {
    event: ({ context }) => context.holdAsked && { type: 'hold.expired' },
    cause: (rig) => rig.fleet.advance(100),
  },
  stopped: move(done('stop'), (rig) => (rig.worker ? rig.fleet.advance(5) : rig.job('checkpoint'))),
  adopted: {
    event: (snapshot) =>
      snapshot.matches({ armed: 'stopping' }) && snapshot.context.open && { type: 'adopted' },
    cause: (rig) => rig.job('adopt'),
  },
  'handed on': {
    event: (snapshot) => snapshot.matches({ armed: 'held' }) && snapshot.context.open && { type: 'handedOn' },
    async cause(rig) {
      // The forged hold has used up turns that the orchestrator has yet to reach.
      rig.web.run.runtime.orders.greeted();
      rig.park();
      rig.release('order.report');
      await rig.settle();
      command(rig, 'rebind');
    },
  },
  'not stopped': move(failed('stop')),
  settled: { event: whileRunning({ type: 'settled' }), cause: (rig) => rig.job('return') },
  revoke: {
    event: whileRunning({ type: 'revoke', graceMs: 1 }),
    cause: (rig) => say(rig, 'order.revoke', { graceMs: 9000 }),
  },
  drop: move({ type: 'drop' }, (rig) => say(rig, 'order.drop')),
  sealed: move(done('seal'), async (rig) => (rig.job('return'), rig.settle())),
};

const impossible = {
  'A new lease is told at once that the gate is open, unless a barrier holds the agent.': ({
    past,
    instead,
    one,
  }) => past.length === 0 && !one.held && instead.startsWith('lease on gate'),
  'With no process or worktree, checking and taking over wait for nothing, so no event comes between.': ({
    instead,
  }) => /^\S+ on done\.actor\.(check|takeOver)\b/.test(instead),
  'Sealing waits only through the grace of a revoke.': ({ past, instead }) =>
    !past.includes('revoke') && instead.startsWith('lease.sealing on done.actor.seal'),
};

async function setUp(rig, { held }, path) {
  await joinWorker(rig, { adopts: path.some(({ name }) => name === 'handed on') });
  rig.turn = 100;
  rig.watchNext();
  rig.park('order.arm', 'order.report', 'store.commit');
  if (held) await hold(rig);
  const { orders } = rig.web.run.runtime;
  const receive = orders.receive.bind(orders);
  orders.receive = (message) => ((rig.key ??= message.key), receive(message));
  dispatch(rig, path.some(({ name }) => name === 'not checked') ? 'missing' : 'job');
}

function observe(rig, { value }) {
  const state = nameOf(value.armed ?? value);
  if (rig.worker) {
    // The one call lasts through a hold, and goes on under the next lease.
    expect([rig.calls, rig.worker.resumed !== undefined]).toEqual([1, state === 'held']);
    if (state === 'gone') expect(rig.worker).toMatchObject({ signalled: false, owner: expect.anything() });
    return;
  }
  if (state !== 'sealing')
    expect(rig.calls).toBe(Number(['running', 'stopping', 'unstopped'].includes(state)));
  if (state === 'gone') expect(rig.web.run.runtime.orders.find(rig.key)).toBeUndefined();
  // A barrier can pass only what does not run.
  if (['paused', 'held', 'outdated', 'ended'].includes(state)) expect(rig.web.agent.status().pins).toBe(0);
}

test('work orders take every transition of the lease', async () => {
  await cover({
    machine: leaseMachine,
    cases: [{}, { held: true }],
    moves,
    impossible,
    setUp,
    observe,
    tidy: finishJob,
    // Only a process group can fail to stop, and test/orders has real ones.
    uncaused: ['lease.armed.stopping on error.actor.stop', 'lease.armed.unstopped on after.retry'],
  });
});
