import { expect, test } from 'vitest';
import { createActor, createMachine } from 'xstate';
import { cover } from './follow.js';

const machine = createMachine({
  id: 'job',
  initial: 'live',
  states: {
    live: {
      initial: 'running',
      on: { cancel: 'cancelled' },
      states: { running: { on: { pause: 'paused' } }, paused: {} },
    },
    cancelled: {},
  },
});

/** A system around the chart that does not pass on `cancel` in the state `refusesIn`. */
const model = (refusesIn, impossible) => ({
  machine,
  impossible,
  cases: [{}],
  moves: {
    pause: { event: () => ({ type: 'pause' }), cause: ({ actor }) => actor.send({ type: 'pause' }) },
    cancel: {
      event: () => ({ type: 'cancel' }),
      cause: ({ actor }) => actor.getSnapshot().value.live === refusesIn || actor.send({ type: 'cancel' }),
    },
  },
  setUp(rig) {
    rig.watchNext();
    createActor(machine, { inspect: rig.inspect }).start();
  },
  observe() {},
});
const onlyWhenPaused = {
  'A job must be paused first.': ({ name, from }) => name === 'cancel' && from.matches({ live: 'running' }),
};

test('a refused event fails a model, although another path reaches its transition', async () => {
  await expect(cover(model('running'))).rejects.toThrow(
    /^A step was not taken, .*"cancel" in \{"live":"running"\}.*took nothing$/,
  );
});

test('a refused event passes once a rule gives its reason', async () => {
  await expect(cover(model('running', onlyWhenPaused))).resolves.toBeUndefined();
});

test('a rule that is never needed fails a model', async () => {
  await expect(cover(model('no state', onlyWhenPaused))).rejects.toThrow(
    /never needed: A job must be paused first\.$/,
  );
});
