import { expect, test } from 'vitest';
import { agentMachine } from '../../machines/index.ts';
import { scriptedBundle, scriptedEngine } from '../../src/testing/index.ts';
import { cover, done, failed, nameOf } from './follow.js';

const input = (more) => ({
  name: 'web',
  addresses: 1,
  hasCache: false,
  holdsWithoutLease: false,
  connectTimeoutMs: 1,
  ...more,
});
const live = (event) => (snapshot) =>
  snapshot.matches({ link: { connected: 'live' } }) && event(snapshot.context);
const parked = ['welcome', 'pong', 'trial', 'hold', 'store.commit', 'engine.prepare', 'engine.migrate'];
const contextOf = (rig) => rig.actor.getSnapshot().context;
const someRoot = { generation: 1, digest: '0'.repeat(64) };

/** As one that is repeated or late would, it names the turn that the agent knows. */
const reset = (type, reached) => ({
  event: live(({ turn, generation }) => ({ type, turn, floor: generation + (reached ? 0 : 1) })),
  cause(rig) {
    const { turn, generation } = contextOf(rig);
    rig.forge(rig.web, { type, turn: turn || 1, floor: generation + (reached ? 0 : 1) });
  },
});
const unprovenSwap = (turn) => ({ type: 'swap', turn, root: someRoot, previous: null, proof: 'guess' });
const engineStep = (id, output) => ({
  [`${id} ends`]: { event: () => done(id, output), cause: (rig) => rig.release(`engine.${id}`) },
  [`${id} fails`]: { event: () => failed(id), cause: (rig) => rig.release(`engine.${id}`, 'fail') },
});

const moves = {
  welcomed: {
    event: (_, { empty }) => done('dial', { outcome: 'welcomed', heartbeatMs: 1, leaseMs: 1, empty }),
    cause: (rig) => rig.release('welcome'),
  },
  unanswered: { event: () => done('dial', { outcome: 'unanswered' }), cause: (rig) => rig.web.disconnect() },
  'turned away': {
    event: () => done('dial', { outcome: 'refused' }),
    cause: (rig) =>
      rig.forge(rig.web, {
        type: 'refused',
        failure: { code: 'unauthorized', phase: 'connect', message: 'No.' },
      }),
  },
  restored: { event: () => done('restore', 1), cause: (rig) => rig.release('engine.prepare') },
  'not restored': {
    event: (_, { empty }) => ({ ...failed('restore'), ...(empty && { error: { code: 'no-generation' } }) }),
    cause: (rig) => rig.release('engine.prepare', 'fail'),
  },
  'fallen back': { event: () => done('fallBack'), cause: (rig) => rig.release('engine.prepare') },
  'not fallen back': {
    event: () => failed('fallBack'),
    cause: (rig) => rig.release('engine.prepare', 'fail'),
  },
  pong: {
    event: (snapshot) => snapshot.matches({ link: 'connected' }) && { type: 'pong', leaseLeftMs: 1 },
    async cause(rig) {
      if (!rig.parked('pong')) await (rig.fire(rig.actor, 'heartbeat'), rig.settle());
      rig.release('pong');
    },
  },
  prepare: {
    event: live(({ turn }) => ({ type: 'prepare', turn: turn + 1 })),
    async cause(rig, rest) {
      // Only the steps before the next push say what kind this one must be.
      const ahead = rest.includes('prepare') ? rest.slice(0, rest.indexOf('prepare')) : rest;
      if (rig.live.candidate) {
        const offer = { ...someRoot, commitHash: someRoot.digest, resetState: [], signature: 'x'.repeat(86) };
        const rest = {
          engine: 'scripted',
          base: null,
          change: { set: [], remove: [] },
          timeoutMs: 1,
          sizes: [],
        };
        return rig.forge(rig.web, { type: 'prepare', turn: contextOf(rig).turn + 1, offer, ...rest });
      }
      // An order is in the way of a barrier whose code lacks its export.
      rig.lacksJob = false;
      if (ahead.includes('not drained') && rig.web.generation) {
        rig.registry.dispatch({ module: 'app', export: 'job' }).catch(() => {});
        await rig.settle();
        rig.lacksJob = true;
      }
      const canary = ahead.includes('permit') && rig.web.generation > 0 && { steps: [50], slowMs: 1000 };
      rig.begin({
        canary,
        barrier: ahead.includes('hold'),
        migrates: ahead.includes('prepare ends, migrates'),
      });
    },
  },
  ...engineStep('prepare', { migrates: false }),
  'prepare ends, migrates': {
    event: ({ context }) => context.generation > 0 && done('prepare', { migrates: true }),
    cause: (rig) => rig.release('engine.prepare'),
  },
  hold: {
    event: live(({ slotTurn }) => slotTurn > 0 && { type: 'hold', turn: slotTurn, timeoutMs: 1 }),
    cause(rig, ahead) {
      if (ahead[0] !== 'drained') rig.pin = rig.web.agent.tryPin();
      rig.release('hold');
    },
  },
  permit: {
    event: (snapshot) => {
      const { slotTurn, generation, migrates } = snapshot.context;
      const ready =
        snapshot.matches({ link: { connected: 'live' }, gate: 'open' }) && generation > 0 && !migrates;
      return ready && slotTurn > 0 && { type: 'permit', turn: slotTurn };
    },
    // The first permit only measures the active code. The second, with a share, follows once that has had calls.
    async cause(rig) {
      if (!rig.parked('trial')) await rig.traffic(10);
      rig.release('trial');
    },
  },
  'own counts fail': {
    event: (snapshot) => snapshot.matches({ slot: 'trying' }) && { type: 'trial.failed' },
    async cause(rig) {
      await rig.traffic(10);
      rig.release('trial');
      await rig.settle();
      rig.park('tried', ...parked);
      rig.operate(100, rig.web.generation + 1);
    },
  },
  drained: { event: () => done('drain'), cause: (rig) => rig.pin?.release() },
  'not drained': { event: ({ context }) => context.generation > 0 && failed('drain'), cause: () => {} },
  ...engineStep('migrate'),
  swap: {
    event: live(({ slotTurn }) => slotTurn > 0 && { type: 'swap', turn: slotTurn, proven: true }),
    async cause(rig) {
      if (rig.live.candidate?.trial) await (rig.steer('promote'), rig.settle());
      rig.release('store.commit');
    },
  },
  'swap, unproven': {
    event: live(({ slotTurn }) => slotTurn > 0 && { type: 'swap', turn: slotTurn, proven: false }),
    cause: (rig) => rig.forge(rig.web, unprovenSwap(contextOf(rig).slotTurn || 1)),
  },
  'swap, again': {
    event: live(({ swappedTurn }) => swappedTurn > 0 && { type: 'swap', turn: swappedTurn, proven: false }),
    cause: (rig) => rig.forge(rig.web, unprovenSwap(contextOf(rig).swappedTurn || 1)),
  },
  ...engineStep('swap', 1),
  discard: reset('discard', true),
  'discard, below the floor': reset('discard', false),
  resume: reset('resume', true),
  'resume, below the floor': reset('resume', false),
  dismissed: {
    event: (snapshot) => snapshot.matches({ link: 'connected' }) && { type: 'dismissed' },
    cause: (rig) => rig.registry.evict('web').catch(() => {}),
  },
  'token revoked': {
    event: (snapshot) =>
      snapshot.matches({ link: { connected: 'live' } }) && { type: 'dismissed', refused: true },
    cause: (rig) =>
      rig.forge(rig.web, {
        type: 'dismissed',
        failure: { code: 'unauthorized', phase: 'connect', message: 'No.' },
      }),
  },
  disconnected: { event: () => ({ type: 'disconnected' }), cause: (rig) => rig.web.disconnect() },
  'roots lost': { event: () => ({ type: 'roots.lost' }), cause: (rig) => rig.web.loseRoots() },
  close: { event: () => ({ type: 'close' }), cause: (rig) => (rig.pin?.release(), rig.web.stop()) },
};

const impossible = {
  'An agent that has failed to start is closed at once.': ({ from, instead }) =>
    from.matches({ life: 'failed' }) && instead.includes('agent.life on close'),
  'With no generation there is no operation to wait for, so a drain ends at once.': ({ from, instead }) =>
    from.context.generation === 0 && instead.includes('on done.actor.drain'),
  'A push sends its swap once, to a slot that holds its candidate. "swap, again" is the repeat.': ({
    name,
    from,
    instead,
  }) => name === 'swap' && from.matches({ slot: 'free' }) && !instead,
  'Once a generation is committed, an agent that says hello with none is offered it at once.': ({
    from,
    instead,
    one,
  }) => one.input.hasCache && from.context.generation === 0 && instead === 'agent.slot on prepare',
};

async function setUp(rig, { input, empty }) {
  const { hasCache: cache, holdsWithoutLease } = input;
  const job = () => new Promise((resolve) => (rig.endJob = resolve));
  const engine = () => scriptedEngine(() => (rig.lacksJob ? {} : { job }));
  const disk = input.fallback && {
    fallback: scriptedBundle({ version: 1, state: 1 }),
    alone: input.addresses === 0,
  };
  rig.web = rig.fleet.addTarget('web', {
    ...disk,
    cache,
    engine,
    onLeaseLost: holdsWithoutLease ? 'hold' : 'serve',
  });
  if (cache && !empty) {
    rig.web.start();
    await rig.push({ minTargets: 1 });
    rig.web.crash();
  }
  // Neither a restore nor a fallback has a step at which its swap waits.
  const swap = !cache && !disk && 'engine.swap';
  rig.park(...parked, swap);
  if (holdsWithoutLease) rig.fleet.faults.inject({ at: 'resume', fault: 'drop', times: Infinity });
  rig.watchNext();
  rig.web.start();
}

async function observe(rig, snapshot) {
  const { life, link, gate, slot } = snapshot.value;
  if (life === 'failed' || life === 'closed') return expect(rig.web.alive).toBe(false);
  if (life === 'refused') return expect(() => rig.web.run.agent.pin()).toThrow('serves no more');
  const { agent } = rig.web;
  const onDisk = snapshot.context.fallback === 'serving';
  const serves = onDisk || snapshot.context.generation > 0;
  expect(agent.status()).toMatchObject({ connected: link.connected === 'live', held: gate === 'held' });
  expect([agent.generation !== null, 'fallback' in agent.status()]).toEqual([serves && !onDisk, onDisk]);
  if (snapshot.matches({ lease: 'lapsed' }) && snapshot.context.holdsWithoutLease) return;
  if (serves && gate === 'open') expect(agent.module('app').version()).toBeGreaterThan(0);
  else expect(() => agent.pin()).toThrow(serves ? 'held' : 'No generation');
  if (nameOf(slot) !== 'trying' || slot.trying === 'paused') {
    const { triedOperations } = rig.fleet.facts;
    for (let n = 0; gate === 'open' && n < 30; n++) rig.web.run.serving.call();
    expect(rig.fleet.facts.triedOperations).toBe(triedOperations);
  }
  // At most one candidate exists beside the active root, and none once the slot is free.
  const candidates = rig.web.run.serving.roots.size - Number(serves);
  expect(candidates).toBe(['free', 'preparing'].includes(nameOf(slot)) ? 0 : 1);
}

test('a real orchestrator takes its agent through every transition', async () => {
  await cover({
    machine: agentMachine,
    cases: [
      { input: input() },
      { input: input({ hasCache: true, holdsWithoutLease: true }) },
      { input: input({ addresses: 2 }), options: { orchestrators: 2 } },
      { input: input({ fallback: 'ready' }), empty: true },
      { input: input({ fallback: 'ready', hasCache: true }), empty: true },
      { input: input({ fallback: 'ready', addresses: 0 }) },
    ],
    abstract: (context) => [
      Math.min(context.failedDials, context.addresses - 1),
      context.fallback && [context.fallback, context.failedDials > 0].join(),
      ...[context.generation, context.slotTurn, context.swappedTurn, context.migrates].map(Boolean),
    ],
    moves,
    impossible,
    setUp,
    observe,
    tidy(rig) {
      rig.steer('abort');
      rig.pin?.release();
      rig.endJob?.();
      // Healing restarts it, and waits for every target to connect.
      if (rig.web.options.alone) rig.web.stop();
      rig.web.options.alone = false;
    },
  });
});
