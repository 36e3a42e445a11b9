import { expect, test } from 'vitest';
import { leadershipMachine } from '../../machines/index.ts';
import { OrchestratorCore } from '../../src/orchestrator/core.ts';
import { resolveSettings } from '../../src/orchestrator/settings.ts';
import { Database } from '../../src/testing/database.ts';
import { storeSigner } from '../../src/testing/keys.ts';
import { Life } from '../../src/testing/time.ts';
import { cover, done, failed, nameOf } from './follow.js';

// The orchestrator under test has a shared store of its own, on the rig's virtual clock. Each of its calls to
// that store waits until a move answers it. Its lease is shorter than the time that closing may take.
const leaseMs = 1000;
const me = 'subject';
const down = { code: 'store-unavailable', phase: 'store', message: 'The store did not answer.' };
const takenOver = { code: 'not-leader', phase: 'store', message: 'Another orchestrator leads.' };
const answer = (type) => ({ type, epoch: 1, leader: null, remainingMs: leaseMs });

const holds = (snapshot) => snapshot.matches('loading') || snapshot.hasTag('serving');
const when = (applies, event, cause) => ({ event: (snapshot) => applies(snapshot) && event, cause });
const move = (event, cause) => ({ event: () => event, cause });

/** Ends the leader's lease in the database, whoever holds it, as if its time had run out there. */
const freeLease = (rig) => rig.database.release(rig.epoch);

async function letRivalLead(rig) {
  await freeLease(rig);
  rig.epoch = (await rig.database.acquire({ holder: 'rival', address: 'ws://rival', leaseMs })).epoch;
}

async function answerAll(rig, at, fault) {
  while (rig.parked(at, me)) {
    rig.release(at, fault, me);
    await rig.settle();
  }
}

/** A renewal is due a quarter of a lease after the grant. */
async function renewalDue(rig) {
  if (!rig.parked('store.renew', me)) await rig.fleet.until(() => rig.parked('store.renew', me), leaseMs);
}

const answerRenewal = (fault, before) => async (rig) => {
  await renewalDue(rig);
  await before?.(rig);
  rig.release('store.renew', fault, me);
};

const moves = {
  granted: move(
    answer('granted'),
    async (rig) => (await freeLease(rig), rig.release('store.acquire', undefined, me)),
  ),
  denied: move(
    answer('denied'),
    async (rig) => (await letRivalLead(rig), rig.release('store.acquire', undefined, me)),
  ),
  failed: move({ type: 'failed', failure: down }, (rig) => rig.release('store.acquire', 'fail', me)),
  loaded: move(done('load'), (rig) => answerAll(rig, 'store.read')),
  'not loaded': move({ ...failed('load'), error: down }, (rig) => answerAll(rig, 'store.read', 'fail')),
  'renewal due': when(holds, { type: 'renewal.due' }, renewalDue),
  renewed: when(holds, { type: 'renewed', remainingMs: leaseMs }, answerRenewal()),
  'renewal unanswered': when(holds, { type: 'renewal.failed', failure: down }, answerRenewal('fail')),
  'renewal refused': when(
    holds,
    { type: 'renewal.failed', failure: takenOver },
    answerRenewal(undefined, letRivalLead),
  ),
  lost: when(holds, { type: 'lost', failure: takenOver }, (rig) => rig.fleet.advance(leaseMs)),
  raise: move({ type: 'raise', above: 99 }, (rig) => void rig.core.leadership.raiseAbove(99).catch(() => {})),
  close: move({ type: 'close' }, (rig) => {
    // A write that is under way keeps it in `finishing`.
    rig.core?.term?.write('', { put: [] }).catch(() => {});
    void rig.core?.close();
  }),
  finished: move(done('finish'), (rig) => answerAll(rig, 'store.write')),
  yielded: move(done('yield'), (rig) => answerAll(rig, 'store.release')),
  released: move(done('release'), (rig) => answerAll(rig, 'store.release')),
};

const impossible = {
  'Nobody holds an orchestrator, to close it, before it has led or stood by.': ({ name, from }) =>
    name === 'close' && !from.context.started,
};

function setUp(rig) {
  const { simulation, faults } = rig.fleet;
  const witness = { asked() {}, written() {}, leased: (epoch) => (rig.epoch = epoch) };
  const database = new Database(simulation, true, witness);
  const life = new Life(simulation.time, 0);
  rig.database = database.direct;
  faults.chaos = ({ on }) => (on === me ? 'park' : undefined);
  rig.watchNext();
  OrchestratorCore.open({
    store: database.openFor({ name: me, life }),
    settings: resolveSettings({ leaseMs }),
    clock: life,
    signer: storeSigner,
    address: `ws://${me}`,
    inspect: rig.inspect,
  }).then(
    (core) => (rig.core = core),
    (error) => (rig.startError = error),
  );
}

/** However the path ended, closing comes to an end and leaves the store to another. */
async function tidy(rig) {
  const { fleet } = rig;
  fleet.faults.clear();
  await fleet.until(() => rig.core ?? rig.startError);
  if (rig.core) await fleet.until(rig.core.close());
  const claim = { holder: 'rival', address: null, leaseMs };
  expect(await rig.database.acquire(claim)).toMatchObject({ taken: true });
}

function observe(rig, state) {
  const name = nameOf(state.value);
  if (!state.context.started) {
    expect(rig.core).toBeUndefined();
    return expect(rig.startError?.code).toBe(name === 'closed' ? 'store-unavailable' : undefined);
  }
  const { leadership, term } = rig.core;
  expect(term !== undefined, 'has a term').toBe(
    name === 'leading' || state.matches({ closing: 'finishing' }),
  );
  expect(leadership.failing).toBe(state.context.failure !== null);
  if (name === 'standby') expect(leadership.refusal().message).toContain('the leader is ws://rival');
  if (name === 'retrying') expect(leadership.refusal().code).toBe('store-unavailable');
  if (name === 'closing' || name === 'closed') expect(leadership.refusal().code).toBe('closed');
}

test('an orchestrator takes every transition of the leadership', async () => {
  await cover({
    machine: leadershipMachine,
    cases: [{ input: { leaseMs } }],
    abstract: ({ started, failure }) => [started, failure !== null],
    moves,
    impossible,
    setUp,
    observe,
    tidy,
  });
});
