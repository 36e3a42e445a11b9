import { expect, test } from 'vitest';
import { registryMachine } from '../../machines/index.ts';
import { transitionsOf } from '../../src/testing/index.ts';
import { cover } from './follow.js';

const modules = [{ name: 'app', artifact: 'new', dependencies: [] }];
const rootOf = (one) => (one ? { generation: one.generation, digest: one.digest } : null);
const candidateOf = ({ ledger }) => ledger.pending ?? ledger.quarantined;
const firstPin = ({ ledger }) => Number(Object.keys(ledger.pins)[0] ?? 0);
const attempt = async (work) => {
  try {
    await work();
  } catch (error) {
    expect(error.name).toBe('RootswapError');
  }
};

function receiptOf(context, acknowledged) {
  const root = rootOf(candidateOf(context)) ?? { generation: 0, digest: '' };
  const previous = rootOf(context.ledger.live.find(({ generation }) => generation === context.ledger.active));
  return { acknowledged, ...root, root, previous };
}

/** A move with no `cause` is a question that the host never asks, since it checks first. */
const move = (event, cause) => ({
  event: ({ context }) => (typeof event === 'function' ? event(context) : event),
  cause: cause && ((rig) => void (rig.fleet.leader && attempt(() => cause(rig)))),
});
const confirm = (acknowledged) => (context) => {
  const receipt = receiptOf(context, acknowledged);
  return { type: 'confirm', generation: receipt.generation, receipt };
};
const active =
  (type) =>
  ({ ledger }) => ({ type, generation: ledger.active ?? 0 });
const onPin = (type) => (context) => firstPin(context) > 0 && { type, pin: firstPin(context) };

/** The host checks these things before it asks, and stops the actor once its fence has moved or it is closed. */
const uncaused = transitionsOf(registryMachine).filter(
  (name) =>
    ![
      /^registry on (preview #4|pin #[234]|release-pin #3|retain-generation #3|release-generation #[23])$/,
      /^registry on (retain-unknown #3|mark-broken #2|move-fence|teardown|recover)$/,
      /^registry\.(empty always|(empty|ready) on prepare #4|preparing on (preview|confirm #3|discard #[34]))$/,
      /^registry\.broken on (recover #[24]|move-fence|teardown|\*)$/,
    ].some((caused) => caused.test(name)),
);

const moves = {
  prepare: move(
    ({ ledger }) => ledger.live.length < 2 && { type: 'prepare', digest: 'new', modules },
    (rig) => rig.begin(),
  ),
  'prepare nothing': move({ type: 'prepare', digest: 'new', modules: [] }),
  'prepare twins': move({ type: 'prepare', digest: 'new', modules: [...modules, ...modules] }),
  preview: move({ type: 'preview', modules }, (rig) => rig.registry.preview(rig.bundle())),
  'preview nothing': move({ type: 'preview', modules: [] }),
  'preview twins': move({ type: 'preview', modules: [...modules, ...modules] }),
  confirm: move(confirm(true), (rig) => rig.release('store.commit')),
  'confirm, unacknowledged': move(confirm(false)),
  'confirm another': move((context) => ({ ...confirm(true)(context), generation: 77 })),
  discard: move(
    (context) => ({ type: 'discard', generation: candidateOf(context)?.generation ?? 0 }),
    (rig) => rig.release('store.commit', 'full'),
  ),
  'discard another': move({ type: 'discard', generation: 77 }),
  pin: move(
    (context) => !firstPin(context) && { type: 'pin' },
    (rig) => (rig.pin = rig.registry.pin()),
  ),
  'pin another': move({ type: 'pin', generation: 77 }, (rig) => rig.registry.pin(77)),
  'release pin': move(onPin('release-pin'), (rig) => rig.registry.release(rig.pin)),
  'release no pin': move({ type: 'release-pin', pin: 77 }),
  retain: move(active('retain-generation'), (rig) => rig.registry.retain(rig.registry.status().generation)),
  release: move(active('release-generation'), (rig) =>
    rig.registry.releaseGeneration(rig.registry.status().generation),
  ),
  'retain unknown': move(onPin('retain-unknown'), (rig) => rig.registry.retainUnknown(rig.pin)),
  'retain no pin': move({ type: 'retain-unknown', pin: 77 }),
  break: move({ type: 'mark-broken' }, (rig) => {
    rig.fleet.faults.inject({ at: 'swap', fault: 'cut' });
    rig.release('store.commit');
  }),
  'break another': move({ type: 'mark-broken', generation: 77 }),
  recover: move({ type: 'recover' }, (rig) => rig.registry.recover()),
  'recover with a receipt': move(
    (context) => candidateOf(context) && { type: 'recover', receipt: receiptOf(context, true) },
    (rig) => rig.registry.recover(),
  ),
  'recover with a wrong one': move((context) => ({ type: 'recover', receipt: receiptOf(context, false) })),
  'read active': move({ type: 'read-active' }),
  // The host stops the actor right after each of these, so what follows them can only be told.
  'move the fence': move({ type: 'move-fence' }),
  teardown: move({ type: 'teardown' }),
  'end the term': move({ type: 'move-fence' }, (rig) => rig.newTerm()),
  close: move({ type: 'teardown' }, (rig) => rig.fleet.leader.stop()),
};

const impossible = {
  'Only a commit that leaves a target in doubt breaks the registry, and that takes a candidate.': ({
    name,
    from,
  }) => name === 'break' && !from.matches('preparing'),
  'A push waits in the queue while the registry is broken.': ({ name, from, instead }) =>
    name === 'prepare' && from.matches('broken') && !instead,
  'The end of a term first ends the candidate that is in doubt, which recovers the registry.': ({
    name,
    from,
    instead,
  }) =>
    ['close', 'end the term'].includes(name) &&
    from.matches('broken') &&
    instead.startsWith('registry.broken on recover'),
};

async function setUp(rig, { input }) {
  if (input) await rig.push();
  rig.watchNext();
  rig.newTerm();
  await rig.settle();
  await rig.fleet.join('web');
  rig.held = rig.registry;
  rig.park('store.commit');
}

/** P5's check knows nothing of candidates that no push made, so told events go past the host's books. */
function beforeTelling(rig) {
  rig.fleet.orchestrators[0].run.session = undefined;
}

function observe(rig, { value, context }, { told }) {
  const status = rig.held.status();
  if (rig.actor.getSnapshot().status !== 'active') {
    return expect(status).toMatchObject(value === 'closed' ? { state: 'closed' } : { epoch: 3 });
  }
  expect(status.state).toBe(value);
  expect(rig.actor.getSnapshot().context.outcome.result).toBe(context.outcome.result);
  if (told) return;
  const { live, quarantined } = context.ledger;
  const expected = [
    ...(quarantined && rig.outcome?.inDoubt ? [{ quarantined: true, active: true }] : []),
    ...live.map(({ retained, pins }) => ({ retained, pins, quarantined: false })),
  ];
  expect(status.generations).toMatchObject(expected);
  const [web] = rig.fleet.targets;
  if (value === 'ready' && web.agent.status().connected) expect(web.generation).toBe(status.generation);
}

test('the registry of a real orchestrator takes every transition', async () => {
  const stored = {
    reserved: 1,
    generations: [{ generation: 1, digest: 'old', modules: [{ ...modules[0], artifact: 'old' }] }],
  };
  await cover({
    machine: registryMachine,
    cases: [{ input: stored }, {}],
    abstract: ({ ledger, fenceMoved }) => [
      fenceMoved,
      ledger.live.map(({ retained, pins }) => [retained, pins]),
      [ledger.pending, ledger.quarantined].map(Boolean),
    ],
    moves,
    impossible,
    setUp,
    beforeTelling,
    uncaused,
    observe,
    tidy: (rig) =>
      void (rig.fleet.leader && rig.registry.status().state === 'broken' && rig.registry.recover()),
  });
});
