import type { Dice } from './dice.js';
import { type Crossing, type Fault, faultsOf } from './faults.js';
import type { SimulatedFleet } from './fleet.js';
import type { SimulatedProcess } from './process.js';
import { SimulatedTarget } from './target.js';

const mishaps = ['crash', 'power', 'stop', 'freeze', 'isolate', 'disconnect', 'roots', 'store'] as const;
/** These are most of the traffic and little of the protocol, so they are struck less often. */
const routine = new Set([
  'ping',
  'pong',
  'challenge',
  'prove',
  'welcome',
  'store.renew',
  'store.acquire',
  'store.read',
]);
/** The moments on which the protocol turns. */
const decisive = new Set(['store.commit', 'swap', 'swapped', 'hold', 'held', 'engine.swap']);

/** Each seed has its own few kinds of fault: all of them at once would let nothing get far. */
export class Chaos {
  readonly #fleet: SimulatedFleet;
  readonly #dice: Dice;
  readonly #rate: number;
  readonly #faults: Record<Crossing['seam'], Fault[]>;
  readonly #mishaps: (typeof mishaps)[number][];
  #left: number;

  constructor(fleet: SimulatedFleet) {
    const { dice } = fleet.simulation;
    const some = <Item>(items: readonly Item[]): Item[] => items.filter(() => dice.chance(0.5));
    this.#fleet = fleet;
    this.#dice = dice;
    this.#rate = dice.pick([0.06, 0.12, 0.2]);
    this.#left = dice.between(1, 7);
    this.#faults = {
      message: some(faultsOf.message),
      store: some(faultsOf.store),
      engine: some(faultsOf.engine),
    };
    this.#mishaps = some(mishaps);
  }

  readonly decide = ({ seam, at, on }: Crossing): Fault | void => {
    const dice = this.#dice;
    const weight = routine.has(at) ? 0.15 : decisive.has(at) ? 2 : 1;
    if (this.#left <= 0 || !dice.chance(this.#rate * weight)) return;
    this.#left--;
    if (this.#faults[seam].length > 0 && dice.chance(0.65)) return dice.pick(this.#faults[seam]);
    // In a step of its own, just before or after this crossing arrives.
    const { time, latencyMs } = this.#fleet.simulation;
    time.after(dice.between(0, latencyMs * 2), () => this.#fleet.faults.chaos && this.strike(on));
  };

  /** A process is out of reach for about as long as it takes to give up on it, which chance seldom brings. */
  outage(): void {
    const dice = this.#dice;
    const { targets, leader, simulation } = this.#fleet;
    const { leaseMs, drainTimeoutMs } = simulation.settings;
    const ms = leaseMs + dice.between(-drainTimeoutMs, drainTimeoutMs * 3);
    const victim = dice.chance(0.7) ? dice.pick(targets) : leader!;
    if (victim === leader && dice.chance(0.5)) return this.#loseStore(ms);
    if (dice.chance(0.3)) return victim.freeze(ms);
    if (dice.chance(0.3))
      simulation.faults.inject({ at: 'engine.swap', on: victim.name, fault: 'delay', ms });
    // Part of the way into whatever comes next.
    simulation.time.after(
      dice.between(0, simulation.latencyMs * 10),
      () => simulation.faults.chaos && victim.isolate(),
    );
    simulation.time.after(ms, () => victim.rejoin());
  }

  /** The leader cannot reach the store, and its targets can reach the leader. */
  #loseStore(ms: number): void {
    const { leader, faults, simulation } = this.#fleet;
    if (!leader) return;
    const calls = ['renew', 'acquire', 'reserve', 'commit', 'member'];
    const undo = calls.map((call) =>
      faults.inject({ at: `store.${call}`, on: leader.name, fault: 'fail', times: Infinity }),
    );
    simulation.time.after(ms, () => undo.forEach((remove) => remove()));
  }

  /** Something befalls a process: most often the one named, or the leader. */
  strike(near?: string): void {
    const dice = this.#dice;
    const { orchestrators, targets, leader, simulation } = this.#fleet;
    const all: SimulatedProcess[] = [...orchestrators, ...targets];
    const victim = dice.pick([all.find(({ name }) => name === near), leader, undefined]) ?? dice.pick(all);
    const later = (undo: () => void): unknown =>
      simulation.time.after(
        simulation.duration(),
        () => [...orchestrators, ...targets].some((one) => one === victim) && undo(),
      );
    const mishap = this.#mishaps.length > 0 ? dice.pick(this.#mishaps) : 'disconnect';
    switch (mishap) {
      case 'crash':
      case 'power':
        victim.crash({ silently: mishap === 'power' });
        return void later(() => victim.start());
      case 'stop':
        victim.stop();
        return void victim.run?.ended.promise.then(() => later(() => victim.start()));
      case 'freeze':
        return victim.freeze(simulation.duration());
      case 'isolate':
        victim.isolate();
        return void later(() => victim.rejoin());
      case 'roots':
        return victim instanceof SimulatedTarget ? victim.loseRoots() : victim.disconnect();
      case 'store':
        return this.#loseStore(simulation.duration());
      case 'disconnect':
        return victim.disconnect();
    }
  }
}
