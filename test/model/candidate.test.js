import { expect, test } from 'vitest';
import { candidateMachine } from '../../machines/index.ts';
import { RootswapError } from '../../src/model/errors.ts';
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

/** A participant goes: `how` is `disconnect` or `stop`. */
const departure = (type, how, awaited, first) => ({
  event: ({ context, value }) => {
    const exists = awaited ? context.awaited > 0 : context.participants > context.awaited;
    const fits = !awaited || value.preparing === undefined || first === (value.preparing === 'first');
    return exists && fits && { type, target: 'any', awaited, first };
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

const moves = {
  reserved: { event: () => done('reserve'), cause: (rig) => rig.release('store.reserve') },
  'not reserved': { event: () => failed('reserve'), cause: (rig) => rig.release('store.reserve', 'full') },
  prepared: {
    event: (_, { migrates }) => ({ type: 'prepared', target: 'any', migrates }),
    cause: (rig) => answer(rig, ['engine.prepare']),
  },
  refused: {
    event: ({ value, context }) =>
      value !== 'staging' && context.participants > 0 && !context.force && { type: 'refused', target: 'any' },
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
};

const impossible = {
  'A lone participant is the first, so there is no other to go.': ({ name, one }) =>
    name.startsWith('other ') && one.input.participants === 1,
};

async function setUp(rig, { input, migrates }) {
  const { participants, minTargets, tolerate, barrier, manual, force } = input;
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
  else rig.begin({ minTargets, tolerate, barrier, migrates }, manual ? stepwise : undefined);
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
    ],
    moves,
    impossible,
    setUp,
    observe,
    // The orchestrator hangs up on a target that refuses during the commit, so the chart hears of a loss instead.
    uncaused: ['candidate.committing on refused'],
  });
});
