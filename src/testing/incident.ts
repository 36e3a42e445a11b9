import { messageOf, type RootswapError } from '../model/errors.js';
import type { PushResult } from '../model/push.js';
import { barrierBoundMs, joinBoundMs, type Pace, rollbackBoundMs } from './checks/deadlines.js';
import type { Dice } from './dice.js';
import type { FleetOptions, SimulatedFleet } from './fleet.js';
import { SimulatedOrders } from './orders.js';
import { bundleOf } from './scripted.js';
import type { SimulatedTarget } from './target.js';

const incidents = ['rollback', 'force', 'busy', 'join', 'full', 'bulk', 'barrier'] as const;
type IncidentName = (typeof incidents)[number];

/** Time-outs are far longer than the bounds, so that whatever waits for one is caught. */
export const incidentFleet: FleetOptions = {
  orchestrators: 1,
  settings: { heartbeatMs: 1000, leaseMs: 5000, drainTimeoutMs: 600, prepareTimeoutMs: 12_000 },
};

const bulkBytes = 1_000_000;

/** One seed's story in which faults last, and a rollback, a join or a barrier must still finish in time. */
export class Incident {
  readonly #fleet: SimulatedFleet;
  readonly #dice: Dice;
  readonly #orders: SimulatedOrders;
  readonly #pace: Pace;

  constructor(fleet: SimulatedFleet) {
    const { dice, latencyMs } = fleet.simulation;
    this.#fleet = fleet;
    this.#dice = dice;
    this.#orders = new SimulatedOrders(fleet);
    this.#pace = { hopMs: latencyMs, storeMs: 2 * latencyMs };
  }

  async play(name: IncidentName = this.#pick()): Promise<void> {
    const fleet = this.#fleet;
    const dice = this.#dice;
    fleet.simulation.note(`an incident: ${name}`);
    for (let left = name === 'bulk' ? 1 : dice.between(2, 3); left > 0; left--) this.#start();
    await fleet.heal();
    await fleet.push(bundleOf({ version: 1, bytes: name === 'bulk' ? bulkBytes : 0 }));
    if (['rollback', 'force', 'busy'].includes(name)) await fleet.push(bundleOf({ version: 2 }));
    if (dice.chance(0.5)) this.#slowLinks(dice.between(1, 100));
    if (name === 'busy' || dice.chance(0.5)) this.#slowStore(dice.between(name === 'busy' ? 100 : 1, 150));
    await {
      rollback: () => this.#rollBackPastSickTargets(false),
      force: () => this.#rollBackPastSickTargets(true),
      busy: () => this.#workThroughBurst(),
      join: () => this.#joinBehindStuckPush(),
      full: () => this.#joinWithFullStore(),
      bulk: () => this.#joinOverNarrowLink(),
      barrier: () => this.#passCrashLoop(),
    }[name]();
    await fleet.heal();
    await this.#orders.finish();
  }

  /** A burst and a large bundle each cost as much as several other seeds, so they are rarer. */
  #pick(): IncidentName {
    const name = this.#dice.pick(incidents);
    return (name === 'busy' || name === 'bulk') && this.#dice.chance(0.6) ? this.#pick() : name;
  }

  async #rollBackPastSickTargets(force: boolean): Promise<void> {
    const fleet = this.#fleet;
    const dice = this.#dice;
    const { faults } = fleet;
    const healthy = dice.pick(fleet.targets);
    for (const { name: on } of fleet.targets.filter((target) => target !== healthy)) {
      const fault = dice.pick([
        'frozen',
        'hanging-probe',
        'crash-loop',
        force ? 'refuses' : 'frozen',
      ] as const);
      if (fault === 'refuses') faults.inject({ at: 'engine.prepare', on, fault: 'fail', times: Infinity });
      else
        faults.sustain(fault === 'crash-loop' ? { fault, on, upMs: dice.between(300, 900) } : { fault, on });
    }
    if (dice.chance(0.25)) faults.sustain({ fault: 'hanging-probe', on: this.#start().name });
    if (force && dice.chance(0.6)) this.#push(3).catch(() => {});
    await fleet.advance(dice.between(0, 1000));
    await this.#rollBack([healthy], force);
  }

  async #workThroughBurst(): Promise<void> {
    const fleet = this.#fleet;
    this.#orders.burst(this.#dice.between(20, 30));
    await fleet.advance(this.#dice.between(0, 600));
    await (this.#dice.chance(0.5) ? this.#rollBack([...fleet.targets], false) : this.#join());
  }

  async #joinBehindStuckPush(): Promise<void> {
    const fleet = this.#fleet;
    const dice = this.#dice;
    fleet.faults.sustain({
      fault: dice.pick(['frozen', 'hanging-probe']),
      on: dice.pick(fleet.targets).name,
    });
    for (let left = dice.between(1, 2); left > 0; left--) this.#push(2 + left).catch(() => {});
    await fleet.advance(dice.between(0, 1000));
    await this.#join();
  }

  async #joinWithFullStore(): Promise<void> {
    const fleet = this.#fleet;
    fleet.faults.sustain({ fault: 'full-store' });
    const target = this.#start();
    const answered = (): boolean =>
      target.generation === fleet.facts.last ||
      target.run!.runtime.warnings.early.some(({ code }) => code === 'store-full');
    await this.#within(joinBoundMs(this.#pace), `${target.name} got neither code nor store-full`, answered);
  }

  /** The code takes longer than a lease to arrive, so heartbeats must get past it. */
  async #joinOverNarrowLink(): Promise<void> {
    const { faults, simulation } = this.#fleet;
    const transferMs = simulation.settings.leaseMs + this.#dice.between(500, 2500);
    const bytesPerSecond = Math.ceil((bulkBytes * 1000) / transferMs);
    faults.sustain({
      fault: 'slow-link',
      latencyMs: this.#pace.hopMs - simulation.latencyMs,
      bytesPerSecond,
    });
    await this.#join(transferMs);
  }

  async #passCrashLoop(): Promise<void> {
    const fleet = this.#fleet;
    const upMs = joinBoundMs(this.#pace) / 2 + this.#dice.between(300, 900);
    const [sick, ...healthy] = fleet.targets;
    fleet.faults.sustain({ fault: 'crash-loop', on: sick!.name, upMs: Math.ceil(upMs) });
    await fleet.advance(this.#dice.between(0, 2500));
    const boundMs = barrierBoundMs(this.#pace, fleet.simulation.settings, Math.ceil(upMs));
    // A participant that crashes before the commit discards any push. Repeating it must still meet the bound.
    const outcome = this.#push(2, true).catch((error: RootswapError) => {
      if (error.code !== 'target-lost' || error.target !== sick!.name) throw error;
      return this.#push(2, true);
    });
    await this.#commits('A barrier', outcome, healthy, boundMs);
  }

  #rollBack(healthy: SimulatedTarget[], force: boolean): Promise<void> {
    const fleet = this.#fleet;
    const what = force ? 'A forced rollback' : 'A rollback';
    fleet.simulation.note(`${what} is asked for`);
    const behindCatchUp = !force && fleet.targets.some(({ generation }) => generation !== fleet.facts.last);
    const outcome = fleet.submit((registry, key) => {
      if (force) fleet.facts.forced.add(key);
      return registry.rollback({ key, force });
    });
    return this.#commits(what, outcome, healthy, rollbackBoundMs(this.#pace, behindCatchUp));
  }

  #join(transferMs = 0): Promise<void> {
    const target = this.#start();
    const served = (): boolean => target.generation !== null;
    return this.#within(joinBoundMs(this.#pace, transferMs), `${target.name} got no code`, served);
  }

  async #commits(
    what: string,
    outcome: Promise<PushResult>,
    on: SimulatedTarget[],
    boundMs: number,
  ): Promise<void> {
    const { simulation } = this.#fleet;
    let result: PushResult | undefined;
    outcome.then(
      (value) => (result = value),
      (error: unknown) => simulation.violated('time', `${what} failed: ${messageOf(error)}`),
    );
    const runs = (): boolean => on.every(({ generation }) => generation === result?.generation);
    await this.#within(boundMs, `${what} did not finish`, runs);
  }

  async #within(boundMs: number, what: string, done: () => boolean): Promise<void> {
    const fleet = this.#fleet;
    const { simulation } = fleet;
    let met = false;
    simulation.time.after(
      boundMs + 1,
      () => met || simulation.violated('time', `${what} within ${boundMs} ms.`),
    );
    await fleet.until(done);
    met = true;
  }

  #push(version: number, barrier = false): Promise<PushResult> {
    return this.#fleet.submit((registry, key) => registry.push(bundleOf({ version }), { key, barrier }));
  }

  #start(): SimulatedTarget {
    const fleet = this.#fleet;
    const onLeaseLost = this.#dice.pick(['serve', 'hold'] as const);
    const target = fleet.addTarget(`web-${fleet.targets.length + 1}`, {
      onLeaseLost,
      engine: this.#orders.engine,
    });
    target.start();
    return target;
  }

  #slowLinks(latencyMs: number): void {
    this.#fleet.faults.sustain({ fault: 'slow-link', latencyMs });
    this.#pace.hopMs += latencyMs;
  }

  #slowStore(latencyMs: number): void {
    this.#fleet.faults.sustain({ fault: 'slow-store', latencyMs });
    this.#pace.storeMs += latencyMs;
  }
}
