import { expect, test } from 'vitest';
import { schedulerMachine } from '../../machines/index.ts';
import { cover } from './follow.js';

const graceMs = 2000;

/** Every case starts with one target on generation 2, which follows generation 1. */
const usual = {
  members: 1,
  lost: 0,
  available: 1,
  catchingUp: 0,
  owed: 0,
  broken: false,
  committed: { digest: 'active', undoTo: 1 },
  retained: { 1: 'old', 2: 'active' },
};

/** `arrange` brings the real system to `facts`. Where there is a `change`, it brings it on to `changed`. */
const cases = [
  { facts: usual, waitTimeoutMs: 500 },
  {
    facts: { ...usual, broken: true },
    arrange: (rig) => rig.registry.retainUnknown(rig.registry.pin()),
  },
  {
    facts: { ...usual, members: 2, lost: 1 },
    arrange: async (rig) => (rig.late = await rig.fleet.join('web-2')).disconnect(),
  },
  {
    facts: { ...usual, members: 2, catchingUp: 1 },
    async beforePush(rig) {
      rig.late = await rig.fleet.join('web-2');
      rig.late.disconnect();
      await rig.settle();
    },
    arrange(rig) {
      rig.park('engine.prepare');
      rig.fire(rig.late.run.runtime.actor, 'backoff');
    },
    changed: { ...usual, members: 2, available: 2, owed: 1 },
    change: (rig) => rig.release('engine.prepare'),
  },
];

const settled = ({ value }) => value.free !== 'checking';
const canChange = ({ context }, one) => one.changed && context.facts.available !== one.changed.available;

/** `needs` is what the chart is told of the request, and `submit` makes the real one. */
const request = (needs, submit) => ({
  event(snapshot, { waitTimeoutMs = 30_000 }) {
    const { queue, running } = snapshot.context;
    const id = Math.max(running?.id ?? 0, ...queue.map((push) => push.id)) + 1;
    const plain = { kind: 'push', digest: 'new', wanted: null, series: null, minTargets: 1, barrier: false };
    const push = { id, key: `push-${id}`, ...plain, waitTimeoutMs, ...needs };
    return settled(snapshot) && id <= 2 && { type: 'queue', push };
  },
  cause(rig, _, { waitTimeoutMs = 30_000 }) {
    const { minTargets, barrier } = needs;
    rig.begin({ minTargets, barrier, waitTimeoutMs }, submit);
  },
});

const rollbackTo = (wanted) =>
  request({ kind: 'rollback', digest: null, wanted, minTargets: 0 }, (registry, _, options) =>
    registry.rollback(wanted, options),
  );

/** The scheduler reads the facts by itself, so nothing needs to be done to bring that about. */
const reading = (facts) => ({
  event(snapshot, one) {
    const read = facts(snapshot, one);
    return read && { type: 'facts', facts: read };
  },
  cause() {},
});

const moves = {
  push: request({}),
  'push to three': request({ minTargets: 3 }),
  barrier: request({ barrier: true }),
  patch: request({ digest: null, patch: true }, (registry, _, options) =>
    registry.push({ patch: {} }, options),
  ),
  // A scripted generation has no inputs, so the patch fails by itself.
  'the patch fails': {
    event({ context }) {
      const push = context.queue.find(({ applying }) => applying);
      return push && { type: 'applied', id: push.id, digest: null };
    },
    cause() {},
  },
  'roll back': rollbackTo(1),
  'roll back to the active generation': rollbackTo(2),
  'roll back to an unknown generation': rollbackTo(9),
  changed: {
    event: (snapshot, one) => settled(snapshot) && canChange(snapshot, one) && { type: 'changed' },
    cause: (rig, _, one) => one.change(rig),
  },
  reads: reading(({ context }, one) => (context.facts.committed ? { ...context.facts, owed: 0 } : one.facts)),
  'reads the change': reading((snapshot, one) => canChange(snapshot, one) && one.changed),
  'wait expires': {
    event(snapshot) {
      const push = snapshot.context.queue.find(({ obstacle }) => obstacle);
      return settled(snapshot) && push?.waitTimeoutMs < graceMs && { type: 'wait.expired', id: push.id };
    },
    cause: (rig, _, one) => rig.fleet.advance(one.waitTimeoutMs),
  },
  'grace expires': {
    event(snapshot) {
      const push = snapshot.context.queue.find(({ grace }) => grace === 'running');
      return settled(snapshot) && push && { type: 'grace.expired', id: push.id };
    },
    cause: (rig) => rig.fleet.advance(graceMs),
  },
  'a lost member returns': {
    event: ({ value }, { facts }) =>
      value === 'pushing' && facts.lost > 0 && { type: 'bystanders', deciding: false },
    cause: (rig) => rig.fire(rig.late.run.runtime.actor, 'backoff'),
  },
  committed: { event: () => ({ type: 'committed' }), cause: (rig) => rig.release('store.reserve') },
  finished: { event: () => ({ type: 'finished' }), cause: (rig) => rig.release('store.reserve', 'full') },
  close: { event: () => ({ type: 'close' }), cause: (rig) => rig.newTerm() },
};

const impossible = {
  'The fleet has new facts only after it has said that it changed.': ({ name, past }) =>
    name === 'reads the change' && past.at(-1) !== 'changed',
};

async function setUp(rig, one, path) {
  await rig.fleet.join('web-1');
  await rig.push();
  await one.beforePush?.(rig);
  await rig.push();
  await one.arrange?.(rig);
  await rig.settle();
  rig.park('store.reserve');
  const { actors } = rig.fleet.leader.run.core;
  rig.actor = [...actors.live()].find(({ info }) => info.kind === 'scheduler').actor;
  rig.value = JSON.stringify(rig.actor.getSnapshot().value);
  rig.ended = [];
  rig.registry.on('push', ({ outcome, failure }) => rig.ended.push(failure?.code ?? outcome));
  rig.lastStep = path.at(-1);
}

function observe(rig, { value, context }) {
  if (value === 'closed') return;
  const status = rig.registry.status();
  const reasons = ({ queue }) => queue.map(({ waitsFor }) => waitsFor);
  expect(reasons(rig.actor.getSnapshot().context)).toEqual(reasons(context));
  expect(status.queued).toBe(context.queue.length);
  expect(status.candidate !== null).toBe(value === 'pushing');
  expect(status.state).toBe(value === 'pushing' ? 'preparing' : context.facts.broken ? 'broken' : 'ready');
}

/** What history shows after a path that ends in one of these transitions. */
const outcomes = {
  'scheduler.free.choosing always #2': 'unknown-generation',
  'scheduler.free.choosing always #3': 'unchanged',
  'scheduler.free on wait.expired': 'not-enough-targets',
  'scheduler.pushing on committed': 'committed',
  'scheduler.pushing on finished': 'store-full',
};

function tidy(rig) {
  const outcome = outcomes[rig.lastStep.transitions.at(-1)];
  if (outcome) expect(rig.ended).toEqual([outcome]);
  // Only an operator ends the doubt that `retainUnknown` began.
  rig.registry.recover().catch(() => {});
}

test('pushes, rollbacks and catch-ups take every transition of the scheduler', async () => {
  await cover({ machine: schedulerMachine, cases, moves, impossible, setUp, observe, tidy });
});
