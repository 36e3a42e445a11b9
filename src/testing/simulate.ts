import fs from 'node:fs';
import path from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { messageOf } from '../model/errors.js';
import { checkNumber, checkOptions } from '../model/options.js';
import { createFleet, type FleetOptions, type SimulatedFleet } from './fleet.js';
import { Incident } from './incident.js';
import { fleetOptionsFor, hasTrial, isIncident, Scenario } from './scenario.js';

export interface SimulateOptions extends Pick<FleetOptions, 'trace' | 'inspect'> {
  /** How many seeds to run. Default 100. */
  seeds?: number | undefined;
  /** The first of them. Default 1. */
  from?: number | undefined;
  /** Where a failure's recording is written. Default: `.rootswap/simulations`. */
  recordings?: string | undefined;
  /** The fleet of a story of your own. Default: that of `createFleet`. */
  fleet?: Omit<FleetOptions, 'seed' | 'record' | 'trace' | 'inspect'> | undefined;
  /** A story of your own, played once for each seed. Default: rootswap's, with scripted code. */
  play?: ((fleet: SimulatedFleet, seed: number) => Promise<void>) | undefined;
}

export interface Summary {
  seeds: number;
  steps: number;
  virtualMs: number;
  commits: number;
  barriers: number;
  /** Operations that a candidate served, in a trial. */
  tried: number;
  /** How often each fault struck. */
  faults: Record<string, number>;
}

/** A seed failed. `cause` is the `Violation`, or whatever else was thrown. */
export class SeedFailure extends Error {
  override readonly name = 'SeedFailure';

  constructor(
    readonly seed: number,
    /** The path of a file that `rootswap inspect` opens. */
    readonly recording: string,
    cause: unknown,
  ) {
    super(
      `Seed ${seed} failed: ${messageOf(cause)}\n` +
        `Replay it with { from: ${seed}, seeds: 1 }, or watch it: rootswap inspect ${recording}`,
      { cause },
    );
  }
}

async function playSeed(seed: number, options: SimulateOptions, more: FleetOptions) {
  const { play } = options;
  const fleet = await createFleet({ ...(play ? options.fleet : fleetOptionsFor(seed)), ...more, seed });
  let failure: { error: unknown } | undefined;
  try {
    await (play
      ? play(fleet, seed)
      : (isIncident(seed) ? new Incident(fleet) : new Scenario(fleet, hasTrial(seed))).play());
    // A story may have caught a violation along with the errors that it expected.
    if (fleet.simulation.violation) throw fleet.simulation.violation;
  } catch (error) {
    failure = { error };
  }
  if (failure) fleet.simulation.note(messageOf(failure.error));
  const recording = more.record ? fleet.recording() : '';
  await fleet.close();
  return { fleet, failure, recording };
}

/**
 * Plays seed after seed. The first that fails is played again with a recorder, and rejects with a `SeedFailure`.
 *
 * @example
 * const { steps } = await simulate({ seeds: 500 });
 */
export async function simulate(options: SimulateOptions = {}): Promise<Summary> {
  checkOptions(
    'simulate',
    options,
    ['seeds', 'from', 'recordings', 'fleet', 'play', 'trace', 'inspect'],
    'start',
  );
  const { seeds = 100, from = 1, recordings = '.rootswap/simulations', trace, inspect } = options;
  checkNumber('seeds', seeds, 1, 'start');
  checkNumber('from', from, 0, 'start');
  const summary: Summary = { seeds, steps: 0, virtualMs: 0, commits: 0, barriers: 0, tried: 0, faults: {} };
  for (let seed = from; seed < from + seeds; seed++) {
    const { fleet, failure } = await playSeed(seed, options, { trace, inspect });
    if (failure) {
      const file = path.resolve(recordings, `seed-${seed}.rootswap.json`);
      fs.mkdirSync(recordings, { recursive: true });
      fs.writeFileSync(file, (await playSeed(seed, options, { record: true })).recording);
      throw new SeedFailure(seed, file, failure.error);
    }
    summary.steps += fleet.steps;
    summary.virtualMs += fleet.now;
    summary.commits += fleet.facts.commits.size;
    summary.barriers += fleet.facts.barriers.length;
    summary.tried += fleet.facts.triedOperations;
    for (const [fault, count] of Object.entries(fleet.faults.counts)) {
      summary.faults[fault] = (summary.faults[fault] ?? 0) + count;
    }
    // A seed never leaves the microtask queue, and the rest of the process must get its turn.
    await setImmediate();
  }
  return summary;
}
