import { expect, test } from 'vitest';
import { orderMachine } from '../../machines/index.ts';
import { cover, done, failed } from './follow.js';
import { command, dispatch, finishJob, joinWorker } from './job.js';

const input = (leased) => ({ id: 'job', leased, stageTimeoutMs: 1 });
const move = (event, cause) => ({
  event: () => (typeof event === 'string' ? { type: event } : event),
  cause,
});
const online = (rig) => rig.web.alive && rig.web.agent.status().connected;

/** Observing may read the store, which answers only as the simulation runs. */
async function observed(rig) {
  const status = rig.registry.observe('job').catch((error) => error);
  await rig.settle();
  return status;
}

/** The agent says where the order stands, as it does on each new connection. */
function report(rig) {
  const { actor, orders } = rig.web.run.runtime;
  if (online(rig)) orders.repeat('new');
  else rig.fire(actor, 'backoff');
}

async function barrier(rig) {
  if (!rig.live.candidate) rig.begin({ barrier: true });
  await rig.settle();
  rig.job('checkpoint');
}

const end = (how) => (rig) => (online(rig) ? rig.job(how) : (rig.job(how), report(rig)));
const sealed = (outcome) => move(done('storeReceipt', outcome), (rig) => rig.release('store.order'));

const moves = {
  staged: move('staged', (rig) => rig.release('order.staged')),
  refused: move('refused', (rig) => rig.web.disconnect()),
  leased: move(done('storeLease', true), (rig, ahead) => {
    if (ahead.includes('unarmed')) rig.fleet.faults.inject({ at: 'order.arm', fault: 'drop' });
    rig.release('store.order');
  }),
  'leased, and its target lost': {
    ...move(done('storeLease', false), async (rig) => {
      rig.web.disconnect();
      await rig.settle();
      rig.release('store.order');
    }),
  },
  'not leased': move(failed('storeLease'), (rig) => rig.release('store.order', 'full')),
  unarmed: move('unarmed', async (rig) => {
    report(rig);
    await rig.settle();
    rig.release('order.staged');
  }),
  running: move('running', report),
  paused: move('paused', barrier),
  held: move('held', async (rig) => {
    const { lease } = await observed(rig);
    if (rig.parked('order.hold')) rig.release('order.hold');
    // A hold of an earlier term, which this one knows nothing of.
    else rig.forge(rig.web, { type: 'order.hold', order: 'job', key: lease.key, turn: 99, timeoutMs: 9000 });
    rig.job('checkpoint');
  }),
  outdated: {
    ...move('outdated', async (rig) => {
      await barrier(rig);
      await rig.settle();
      rig.release('store.commit');
    }),
    detour: true,
  },
  'hold refused': move('hold.refused', (rig) => (rig.release('order.hold'), rig.fleet.advance(100))),
  ended: move('ended', async (rig, ahead) => {
    if (rig.parked('order.revoke')) await (rig.release('order.revoke'), rig.settle());
    end(ahead[0] === 'failed' ? 'throw' : 'return')(rig);
  }),
  lost: move('lost', (rig) => rig.web.disconnect()),
  hold: move({ type: 'hold', timeoutMs: 1 }, (rig) => command(rig, 'hold', { timeoutMs: 100 })),
  revoke: move({ type: 'revoke', timeoutMs: 1 }, (rig) => command(rig, 'revoke')),
  rebind: move({ type: 'rebind', abandoned: false }, (rig) => command(rig, 'rebind')),
  'rebind, abandoned': move({ type: 'rebind', abandoned: true }, async (rig, ahead) => {
    if (ahead[0] === 'ended') {
      // It is evicted, and comes back with the result while another target is offered the order.
      const { actor } = rig.live.fleet.require('web');
      for (const delay of ['lease', 'drainTimeout']) rig.fire(actor, delay);
      await rig.fleet.join('web-2');
      rig.fleet.faults.inject({ at: 'order.stage', fault: 'drop' });
    } else {
      rig.web.crash();
      rig.web.start();
    }
    await rig.settle();
    command(rig, 'rebind');
  }),
  done: sealed('done'),
  failed: sealed('failed'),
  revoked: sealed('revoked'),
  'not sealed': move(failed('storeReceipt'), (rig) => rig.release('store.order', 'full')),
};

const impossible = {
  'Only the target of a stored lease is "lost". Before that, a disconnect fails the staging or the write.': ({
    name,
    from,
  }) => name === 'lost' && !from.context.leased,
  'An export cannot end if it never started, or if a barrier has stopped it.': ({ name, from, past }) =>
    name === 'ended' &&
    from.matches('staging') &&
    (!from.context.leased || past.includes('leased, and its target lost') || past.includes('outdated')),
  'A barrier waits for a member that is lost, so it passes only after the target has reported again.': ({
    name,
    from,
  }) => name === 'outdated' && from.matches({ leased: 'unknown' }),
};

async function setUp(rig, { input }) {
  await joinWorker(rig);
  if (input.leased) await (dispatch(rig), rig.settle());
  rig.watchNext();
  rig.park('order.staged', 'order.hold', 'order.revoke', 'store.commit');
  const { chaos } = rig.fleet.faults;
  const writing = () => rig.actor?.getSnapshot().hasTag('writing');
  rig.fleet.faults.chaos = (crossing) =>
    crossing.at === 'store.order' && writing() ? 'park' : chaos(crossing);
  if (input.leased) rig.newTerm();
  else dispatch(rig);
}

async function observe(rig, snapshot) {
  if (snapshot.hasTag('writing') || snapshot.matches('staging')) return;
  const shown = await observed(rig);
  if (snapshot.matches('refused')) return expect([shown.code, rig.calls]).toEqual(['unknown-order', 0]);
  const live = snapshot.hasTag('running') ? 'running' : snapshot.hasTag('held') ? 'held' : 'unknown';
  expect(shown.state).toBe(snapshot.status === 'done' ? snapshot.value : live);
  expect(shown.receipt?.outcome).toBe(snapshot.status === 'done' ? snapshot.value : undefined);
  if (shown.state === 'done') expect(shown.result).toBe('result');
  if (shown.state === 'failed') expect(shown.failure.message).toBe('It broke.');
  if (shown.state === 'held') expect(rig.calls).toBe(0);
  const pins = rig.registry
    .status()
    .generations.find(({ generation }) => generation === shown.generation)?.pins;
  expect(pins).toBe(shown.receipt ? 0 : 1);
}

test('work orders take every transition of the order', async () => {
  await cover({
    machine: orderMachine,
    cases: [{ input: input(false) }, { input: input(true) }],
    abstract: ({ leased, heard, outdated }) => [leased, heard, outdated],
    moves,
    impossible,
    setUp,
    observe,
    tidy: finishJob,
  });
});
