import { SimulatedClock } from 'xstate';
import { silentLogger } from '../../src/model/logger.ts';
import { Actors } from '../../src/orchestrator/actors.ts';
import { admit } from '../../src/orchestrator/generations/admission.ts';
import { Generations } from '../../src/orchestrator/generations/generations.ts';
import { checkPushOptions } from '../../src/orchestrator/push/request.ts';
import { resolveSettings } from '../../src/orchestrator/settings.ts';
import { scriptedBundle } from '../../src/testing/index.ts';

const settings = resolveSettings({});

/** Lets every pending promise and microtask run. */
export const settle = () => new Promise(setImmediate);

/** What a scheduler and a candidate both need: a real registry chart, a clock that stands still, and no store. */
export function createParts() {
  const clock = Object.assign(new SimulatedClock(), { wall: () => 0 });
  const actors = new Actors(clock, silentLogger);
  const events = { emit() {} };
  const term = {
    valid: true,
    signal: new AbortController().signal,
    write: async () => {},
    invalidate: (failure) => (term.failure = failure),
    crashed(error) {
      throw error;
    },
  };
  const parts = { registry: 'shop', clock, actors, events, term, settings, logger: silentLogger };
  const stateChanged = () => parts.onStateChange?.();
  const stored = { reserved: 0, generations: [], artifacts: new Map() };
  parts.generations = new Generations({ ...parts, keep: 10, stateChanged }, stored);
  return parts;
}

export const manifestOf = (version) => admit(scriptedBundle({ version }), new Map(), settings.limits);

export const requestOf = (key, kind, options, more) => ({
  key,
  kind,
  by: 'test',
  at: 0,
  startedAt: 0,
  timings: {},
  options: checkPushOptions(kind, options, settings),
  ...more,
});
