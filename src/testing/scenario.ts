import type { Registry } from '../orchestrator/api/registry.js';
import type { PushOptions } from '../model/api.js';
import { RootswapError } from '../model/errors.js';
import type { Bundle } from '../model/manifest.js';
import type { PushResult } from '../model/push.js';
import { Chaos } from './chaos.js';
import { Dice } from './dice.js';
import type { FleetOptions, SimulatedFleet } from './fleet.js';
import { incidentFleet } from './incident.js';
import { SimulatedOrders } from './orders.js';
import { bundleOf } from './scripted.js';
import type { SimulatedTarget } from './target.js';
import { SimulatedTrial } from './trial.js';

/** Short, so that a seed spends its steps on the protocol and not on heartbeats. */
const timing = {
  heartbeatMs: 1000,
  leaseMs: 2400,
  drainTimeoutMs: 600,
  prepareTimeoutMs: 1200,
  swapTimeoutMs: 800,
  waitTimeoutMs: 4000,
  decisionTimeoutMs: 500,
};

/** Every eighth seed plays an incident. */
export const isIncident = (seed: number): boolean => seed % 8 === 0;

/** Another eighth begin with a canary, so that whatever else happens meets a trial. */
export const hasTrial = (seed: number): boolean => seed % 8 === 4;

export function fleetOptionsFor(seed: number): FleetOptions {
  const dice = new Dice(~seed);
  return {
    seed,
    orchestrators: dice.pick([1, 1, 2]),
    latencyMs: dice.pick([2, 10, 40]),
    settings: { ...timing, keep: dice.pick([1, 2, 2, 10]) },
    ...(isIncident(seed) && incidentFleet),
  };
}

/** One seed's story: operators at work while things fail, then healing, and at times one more push that must work. */
export class Scenario {
  readonly #fleet: SimulatedFleet;
  readonly #dice: Dice;
  readonly #chaos: Chaos;
  readonly #workOrders: SimulatedOrders;
  /** The share of pushes that have a barrier, and of steps that are about orders. */
  readonly #barriers: number;
  readonly #orders: number;
  readonly #twins: SimulatedTarget[] = [];
  readonly #trial: SimulatedTrial | undefined;
  #version = 0;
  #state = 1;
  #keys = 0;

  constructor(fleet: SimulatedFleet, withTrial: boolean) {
    this.#fleet = fleet;
    this.#trial = withTrial ? new SimulatedTrial(fleet, this.#tolerate) : undefined;
    this.#dice = fleet.simulation.dice;
    this.#chaos = new Chaos(fleet);
    this.#workOrders = new SimulatedOrders(fleet);
    this.#barriers = this.#dice.pick([0, 0.5, 0.9]);
    this.#orders = this.#dice.pick([0, 0, 0, 0.8]);
  }

  async play(): Promise<void> {
    const fleet = this.#fleet;
    const dice = this.#dice;
    const { simulation } = fleet;
    const holders = dice.pick([0, 0.5, 1]);
    for (let left = dice.pick([1, 1, 2, 2, 2, 3]); left > 0; left--) this.#addTarget(holders);
    if (dice.chance(0.2)) fleet.faults.chaos = this.#chaos.decide;
    this.#push(bundleOf({ version: 0 }), {});
    await fleet.advance(simulation.latencyMs * dice.between(5, 25));
    await this.#trial?.begin((words, begin) => this.#submit(words, begin, true));
    fleet.faults.chaos = this.#chaos.decide;

    for (let left = dice.chance(0.05) ? dice.between(4, 10) : dice.between(1, 3); left > 0; left--) {
      for (const target of fleet.targets) {
        if (dice.chance(0.4)) target.operate(dice.between(1, dice.pick([50, 300, 300, 1500])));
      }
      if (fleet.leader?.run!.life.running && dice.chance(this.#orders)) {
        this.#workOrders.act();
        await fleet.advance(dice.between(0, simulation.latencyMs * 8));
      }
      if (fleet.leader?.run!.life.running) this.#act(holders);
      await this.#trial?.goOn();
      await fleet.advance(
        dice.chance(0.6) ? dice.between(0, simulation.latencyMs * 12) : simulation.duration() >> 1,
      );
    }

    if (dice.chance(0.07) && fleet.leader?.run!.life.running) await this.#outage();

    await this.#trial?.end();
    for (const twin of this.#twins) fleet.remove(twin);
    await (dice.chance(0.15) ? this.#finish() : fleet.heal());
    await this.#workOrders.finish();
    await this.#trial?.afterwards();
  }

  /** A barrier is asked for while a lease runs out. */
  async #outage(): Promise<void> {
    this.#chaos.outage();
    for (const waitMs of [200, timing.leaseMs, timing.leaseMs]) {
      const options = { barrier: waitMs > 200 };
      if (this.#fleet.leader?.run!.life.running) this.#push(this.#nextBundle(), options);
      await this.#fleet.advance(waitMs);
    }
  }

  /** What was on its way when the faults ended may still spoil a push, so it gets a few tries. */
  async #finish(): Promise<void> {
    const fleet = this.#fleet;
    const bundle = bundleOf({ version: 99, state: this.#state });
    for (let tries = 1; ; tries++) {
      await fleet.heal();
      const failure = await fleet.push(bundle).then(
        () => undefined,
        (error: unknown) => (error instanceof RootswapError ? error : Promise.reject(error)),
      );
      if (!failure) return fleet.heal();
      if (tries === 3) fleet.simulation.violated('P3', `A healed fleet refuses a push: ${failure.message}`);
      await fleet.advance(timing.leaseMs * 2);
    }
  }

  #addTarget(holders: number, name = `web-${this.#fleet.targets.length + 1}`): SimulatedTarget {
    const dice = this.#dice;
    const onLeaseLost = dice.chance(holders) ? 'hold' : 'serve';
    const target = this.#fleet.addTarget(name, {
      onLeaseLost,
      cache: dice.chance(0.5),
      engine: this.#workOrders.engine,
    });
    target.start();
    return target;
  }

  #act(holders: number): void {
    const fleet = this.#fleet;
    const dice = this.#dice;
    const { registry, simulation } = fleet;
    const { name } = dice.pick(fleet.targets);
    // A second push only waits behind a trial, so most of those rolls go to what can disturb one.
    const roll = dice.between(this.#trial ? 50 : 1, 100);
    if (roll <= 56) return this.#push(this.#nextBundle(), this.#options());
    if (roll <= 66) {
      const options = this.#options();
      return this.#submit('rolls back', (registry, key) => registry.rollback({ ...options, key }));
    }
    if (roll <= 71) return this.#stepwise(this.#nextBundle(), this.#options());
    if (roll <= 84) return this.#chaos.strike();
    if (roll <= 88) return void this.#addTarget(holders);
    if (roll <= 91) return void this.#twins.push(this.#addTarget(holders, name));
    if (roll <= 94) {
      simulation.note(`an operator evicts ${name}`);
      return void registry.evict(name).catch(this.#tolerate);
    }
    if (roll <= 97) return void registry.call('app', 'version').catch(this.#tolerate);
    this.#pin(registry);
  }

  readonly #tolerate = (error: unknown): void => {
    if (error instanceof RootswapError && error.code !== 'internal') return;
    this.#fleet.simulation.violated('bug', `A call threw ${String(error)}`);
  };

  #nextBundle(): Bundle {
    const dice = this.#dice;
    if (dice.chance(0.25)) this.#state = 3 - this.#state;
    const version = dice.chance(0.1) ? this.#version : ++this.#version;
    // Code that can never migrate would keep a target that missed it behind for good, and rightly so.
    return bundleOf({ version, state: this.#state, fails: dice.chance(0.08) ? 'prepare' : undefined });
  }

  #options(): PushOptions {
    const dice = this.#dice;
    if (dice.chance(this.#barriers)) return { barrier: true };
    return dice.pick([{}, {}, { tolerate: 1 }, { minTargets: 2 }]);
  }

  #push(bundle: Bundle, options: PushOptions): void {
    this.#submit(`pushes ${JSON.stringify(options)}`, (registry, key) =>
      registry.push(bundle, { ...options, key }),
    );
  }

  #stepwise(bundle: Bundle, options: PushOptions): void {
    const { life } = this.#fleet.leader!.run!;
    const thinkMs = this.#dice.between(0, timing.decisionTimeoutMs * 1.2);
    this.#submit('prepares, to commit later', async (registry, key) => {
      const candidate = await registry.prepare(bundle, { ...options, key });
      await new Promise<void>((resolve) => life.setTimeout(resolve, thinkMs));
      return registry.commit(candidate);
    });
  }

  /** A caller that is told `unknown` repeats its key, as the error advises. */
  #submit(
    words: string,
    begin: (registry: Registry, key: string) => Promise<PushResult>,
    canary = false,
  ): void {
    const fleet = this.#fleet;
    const { simulation } = fleet;
    const key = `key-${++this.#keys}`;
    if (!canary) fleet.facts.plain.add(key);
    simulation.note(`an operator ${words}, as ${key}`);
    fleet.submit(begin, key).catch((error: RootswapError) => {
      if (error.code !== 'outcome-unknown') return;
      simulation.time.after(simulation.duration(), () => {
        if (!fleet.faults.chaos || !fleet.leader?.run!.life.running) return;
        simulation.note(`an operator repeats ${key}`);
        fleet.submit(begin, key).catch(() => {});
      });
    });
  }

  #pin(registry: Registry): void {
    const { simulation, leader } = this.#fleet;
    const { life, session } = leader!.run!;
    const attempt = (work: () => void): void => {
      try {
        work();
      } catch (error) {
        this.#tolerate(error);
      }
    };
    attempt(() => {
      const pin = registry.pin();
      life.setTimeout(() => {
        if (!session!.term.failure && !session!.generations.find(pin.generation)) {
          simulation.violated('P5', `Generation ${pin.generation} was released while it was pinned.`);
        }
        attempt(() => registry.release(pin));
      }, simulation.duration());
    });
  }
}
