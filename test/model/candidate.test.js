import { expect, test } from 'vitest';
import { candidateMachine } from '../../machines/index.ts';
import { RootswapError } from '../../src/model/errors.ts';
import { scriptedEngine } from '../../src/testing/index.ts';
import { cover, done, failed, nameOf } from './follow.js';

const timeouts = { prepareTimeoutMs: 1, decisionTimeoutMs: 1, drainTimeoutMs: 1, swapTimeoutMs: 1 };
const push = (participants, { migrates = false, ...more } = {}) => ({
  migrates,
  input: {
    key: 'k',
    generation: 2,
    participants,
    minTargets: 0,
    tolerate: 0,
    barrier: false,
    manual: false,
    ...timeouts,
    ...more,
  },
});

/** A push with a canary. The recruit's engine finds state to migrate, if the path asks for that. */
function tried(participants, { onTimeout = 'abort', ...more } = {}) {
  const canary = { steps: [50, 90], stepMs: 60_000, timeoutMs: 600_000, manual: false, onTimeout };
  function engine({ name }) {
    const plain = scriptedEngine();
    const prepare = async (offer) => ({ ...(await plain.prepare(offer)), migrates: offer.generation === 2 });
    return name === 'stateful' ? { ...plain, prepare } : plain;
  }
  return { ...push(participants, { canary, ...more }), options: { engine } };
}

/** A participant goes: `how` is `disconnect` or `stop`. */
const departure = (type, how, awaited, first) => ({
  event: ({ context, value }) => {
    const exists = awaited ? context.awaited > 0 : context.participants > context.awaited;
    const fits = !awaited || value.preparing === undefined || first === (value.preparing === 'first');
    return exists && fits && !value.trying && { type, target: 'any', awaited, first };
  },
  cause(rig) {
    const { participants } = rig.live.candidate;
    const chosen = [...participants.present].find(
      (one) => participants.awaited.has(one) === awaited && (one === participants.first) === first,
    );
    rig.fleet.targets.find(({ name }) => name === chosen?.name)?.[how]();
  },
});

/** Lets one participant that is still awaited get past `points`. */
const answer = (rig, points, fault) => {
  for (const { name } of rig.live.candidate.participants.awaited) {
    const at = points.find((point) => rig.parked(point, name));
    if (at) return rig.release(at, fault, name);
  }
};

const sharing = (rig) => rig.registry.status().candidate.canary.targets;

/** Once a trial has no target left, a new one joins, catches up, and is asked to prepare the candidate. */
const recruit = (name, event, fault) => ({
  event: ({ value, context }) => value.trying && context.participants === 0 && { ...event, target: name },
  async cause(rig) {
    rig.fleet.addTarget(name).start();
    for (const [at, outcome] of [['engine.prepare'], ['engine.swap'], ['engine.prepare', fault]]) {
      await rig.settle();
      rig.release(at, outcome, name);
    }
  },
});

const trialMoves = {
  measured: {
    event: ({ context }) => context.participants > 0 && { type: 'measured' },
    cause: (rig) => rig.traffic(10),
  },
  passes: {
    event: ({ context }) => context.participants > 0 && { type: 'judged', passing: true },
    cause: (rig) => rig.traffic(1000),
  },
  fails: {
    event: ({ value, context }) =>
      value.trying?.stepping && context.participants > 0 && { type: 'failed', fault: 'errors' },
    cause: (rig) => rig.traffic(100, 2),
  },
  'left the trial': {
    event: ({ value, context }) =>
      value.trying && context.participants > 0 && { type: 'left', target: 'any' },
    cause: (rig) => rig.fleet.targets.findLast(({ alive }) => alive).stop(),
  },
  'lost with a share': {
    event: ({ value, context }) =>
      value.trying?.stepping && context.participants > 0 && { type: 'lost', target: 'any', tried: true },
    cause: (rig) => rig.fleet.targets.find(({ name }) => sharing(rig).includes(name)).crash(),
  },
  'lost with no share': {
    event: ({ value, context }) =>
      value.trying && context.participants > 1 && { type: 'lost', target: 'any' },
    cause: (rig) => rig.fleet.targets.find(({ name }) => !sharing(rig).includes(name)).crash(),
  },
  enlisted: recruit('recruit', { type: 'enlisted', migrates: false }),
  'enlisted, migrates': recruit('stateful', { type: 'enlisted', migrates: true }),
  'recruit refuses': recruit('recruit', { type: 'refused' }, 'fail'),
  set: { event: () => ({ type: 'set', share: 95 }), cause: (rig) => rig.steer('set', 95) },
  promote: { event: () => ({ type: 'promote' }), cause: (rig) => rig.steer('promote') },
  abort: { event: () => ({ type: 'abort' }), cause: (rig) => rig.steer('abort') },
};

const moves = {
  reserved: { event: () => done('reserve'), cause: (rig) => rig.release('store.reserve') },
  'not reserved': { event: () => failed('reserve'), cause: (rig) => rig.release('store.reserve', 'full') },
  prepared: {
    event: (_, { migrates }) => ({ type: 'prepared', target: 'any', migrates }),
    cause: (rig) => answer(rig, ['engine.prepare']),
  },
  refused: {
    event: ({ value, context }) =>
      value !== 'staging' &&
      !value.trying &&
      context.participants > 0 &&
      !context.force && { type: 'refused', target: 'any' },
    cause: (rig) => answer(rig, ['engine.prepare', 'engine.migrate', 'engine.swap'], 'fail'),
  },
  'refused, with force': {
    event: ({ context }) =>
      context.force && context.awaited > 0 && { type: 'refused', target: 'any', awaited: true },
    cause: (rig) => answer(rig, ['engine.prepare', 'engine.migrate', 'engine.swap'], 'fail'),
  },
  held: {
    event: () => ({ type: 'held', target: 'any' }),
    cause: (rig) => answer(rig, ['engine.migrate', 'held']),
  },
  swapped: {
    event: () => ({ type: 'swapped', target: 'any' }),
    cause: (rig) => answer(rig, ['engine.swap']),
  },
  'first lost': departure('lost', 'disconnect', true, true),
  'awaited lost': departure('lost', 'disconnect', true, false),
  'other lost': departure('lost', 'disconnect', false, false),
  'prepared first lost': departure('lost', 'disconnect', false, true),
  'first left': departure('left', 'stop', true, true),
  'other left': departure('left', 'stop', false, false),
  'prepared first left': departure('left', 'stop', false, true),
  settled: {
    event: ({ context }) => context.doubtful > 0 && { type: 'settled', target: 'any' },
    cause(rig) {
      const [name] = rig.live.candidate.doubtful();
      const { actor } = rig.fleet.targets.find((target) => target.name === name).run.runtime;
      rig.release('engine.swap', undefined, name);
      rig.fire(actor, 'backoff');
    },
  },
  commit: { event: () => ({ type: 'commit' }), cause: (rig) => rig.decide('commit') },
  discard: { event: () => ({ type: 'discard' }), cause: (rig) => rig.decide('discard') },
  stored: { event: () => done('commit', true), cause: (rig) => rig.release('store.commit') },
  'not stored': { event: () => done('commit', false), cause: (rig) => rig.release('store.commit', 'full') },
  'no reply': { event: () => failed('commit'), cause: (rig) => rig.release('store.commit', 'lose-reply') },
  interrupt: { event: () => ({ type: 'interrupt' }), cause: (rig) => rig.newTerm() },
  recover: { event: () => ({ type: 'recover' }), cause: (rig) => rig.registry.recover() },
  ...trialMoves,
};

const impossible = {
  'A lone participant is the first, so there is no other to go.': ({ name, one }) =>
    name.startsWith('other ') && one.input.participants === 1,
};

async function setUp(rig, { input, migrates }) {
  const { participants, minTargets, tolerate, barrier, manual, force } = input;
  const canary = input.canary && { ...input.canary, slowMs: 1000 };
  // A rollback's targets join on the generation that it undoes.
  if (input.undoes) await rig.push().then(() => rig.push({ migrates }));
  for (let n = 1; n <= participants; n++) await rig.fleet.join(`web-${n}`);
  if (!input.undoes) await rig.push();
  rig.park(
    'store.reserve',
    'store.commit',
    'engine.prepare',
    'engine.migrate',
    'engine.swap',
    !migrates && 'held',
  );
  rig.watchNext();
  const stepwise = (registry, bundle, options) =>
    new Promise((resolve, reject) => {
      registry.on('push', ({ failure }) => failure && reject(RootswapError.from(failure)));
      registry.prepare(bundle, options).then((candidate) => {
        rig.decide = (how) =>
          void registry[how](candidate).then((result) => result && resolve(result), reject);
      }, reject);
    });
  if (input.undoes)
    rig.begin({ minTargets, tolerate, force }, (registry, _, options) => {
      if (force) rig.fleet.facts.forced.add(options.key);
      return registry.rollback(options);
    });
  else rig.begin({ minTargets, tolerate, barrier, migrates, canary }, manual ? stepwise : undefined);
}

/** The fleet itself objects to an operation that reaches the candidate with no permit. */
async function observeTrial(rig, { value, context }) {
  const { facts, targets } = rig.fleet;
  if (value.trying) {
    const { step, share } = value.trying.stepping ? context : { step: 0, share: 0 };
    expect(rig.registry.status().candidate.canary).toMatchObject({ step, share });
  } else if (context.verdict && rig.outcome) {
    const [{ canary }] = await rig.fleet.until(rig.registry.history());
    expect([canary.verdict, canary.cause ?? null]).toEqual([context.verdict, context.fault]);
  }
  // Until the swap arrives, the last permit holds.
  if (value === 'committing' || value === 'swapping') return;
  const before = facts.triedOperations;
  for (const { alive, run } of targets) for (let n = 0; alive && n < 30; n++) run.serving.call();
  expect(facts.triedOperations > before).toBe(Boolean(value.trying?.stepping) && context.participants > 0);
}

async function observe(rig, { value, context }, { told }) {
  const state = nameOf(value);
  const [old, next] = [context.generation - 1, context.generation];
  // The refusal goes into history behind the write that was under way.
  if (state === 'discarded') await (rig.release('store.reserve'), rig.settle());
  const status = rig.registry.status();
  const agents = rig.fleet.targets.filter(({ alive }) => alive).map(({ agent }) => agent.status());
  const committed = ['swapping', 'doubting', 'confirmed'].includes(state);
  const over = ['confirmed', 'discarded', 'unknown'].includes(state);

  expect(status.candidate?.state).toBe(over ? undefined : state);
  expect(status.state).toBe(over ? 'ready' : state === 'doubting' ? 'broken' : 'preparing');
  if (context.canary) await observeTrial(rig, { value, context });
  if (state !== 'unknown') expect(status.generation).toBe(committed ? next : old);
  if (!committed) expect(agents.filter(({ generation }) => generation !== old)).toEqual([]);
  const connected = agents.filter(({ connected }) => connected);
  if (state === 'holding' || (state === 'committing' && (context.barrier || context.migrates))) {
    const leftBehind = context.undoes ? context.lost : 0;
    expect(connected.filter(({ held }) => !held).length).toBeLessThanOrEqual(leftBehind);
  }
  if (state === 'discarded') {
    expect(connected.filter(({ held }) => held)).toEqual([]);
    expect(rig.outcome.message).toMatch(
      new RegExp(`Generation ${next} was discarded|refused generation ${next}`),
    );
  } else if (state === 'doubting') {
    expect(rig.outcome.inDoubt.length).toBeGreaterThanOrEqual(context.doubtful);
    expect(() => rig.registry.pin()).toThrow('in doubt');
  } else if (state === 'confirmed') {
    expect(rig.outcome).toMatchObject({ outcome: 'committed', generation: next });
    for (const name of rig.outcome.targets)
      expect(agents.find((one) => one.name === name)?.generation ?? next).toBe(next);
  } else if (state === 'unknown') {
    // The next epoch has read the store by now, and the caller has been told what it found.
    expect(rig.outcome.generation ?? old).toBe(status.generation);
  } else if (!told) expect(rig.outcome).toBeUndefined();
}

test('pushes take every transition of the candidate', async () => {
  await cover({
    machine: candidateMachine,
    cases: [
      push(1),
      push(2, { barrier: true, minTargets: 2 }),
      push(2, { tolerate: 1, minTargets: 2 }),
      push(2, { tolerate: 1, manual: true }),
      push(1, { manual: true, migrates: true }),
      push(0),
      push(0, { manual: true }),
      push(2, { generation: 3, undoes: 2, tolerate: 2, force: true }),
      push(2, { generation: 3, undoes: 2, tolerate: 2, minTargets: 2 }),
      push(2, { generation: 3, undoes: 2, tolerate: 2, migrates: true }),
      tried(0),
      tried(1),
      tried(1, { migrates: true }),
      tried(1, { manual: true }),
      tried(1, { manual: true, migrates: true }),
      tried(2, { onTimeout: 'commit' }),
    ],
    moves,
    impossible,
    setUp,
    observe,
    tidy: (rig) => rig.steer('abort'),
    // The orchestrator hangs up on a target that refuses during the commit, so the chart hears of a loss instead.
    uncaused: ['candidate.committing on refused'],
  });
});
