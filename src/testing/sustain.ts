import { RootswapError } from '../model/errors.js';
import { invalidOption } from '../model/options.js';
import type { Registry } from '../orchestrator/api/registry.js';
import type { LastingFault } from './lasting.js';
import type { SimulatedProcess } from './process.js';
import type { Simulation } from './simulation.js';
import type { SimulatedTarget, TargetOptions } from './target.js';

/** What lasting faults need of their fleet. */
interface Afflicted {
  readonly simulation: Simulation;
  readonly registry: Registry;
  readonly orchestrators: readonly SimulatedProcess[];
  readonly targets: readonly SimulatedTarget[];
  addTarget(name: string, options: TargetOptions): SimulatedTarget;
  remove(target: SimulatedTarget): void;
}

type Of<Name> = Extract<LastingFault, { fault: Name }>;

/**
 * Begins a fault that acts on processes, and returns what ends it. The network, the store and the engines look
 * up the other lasting faults themselves.
 */
export function beginLasting(fleet: Afflicted, lasting: LastingFault): (() => void) | void {
  if (lasting.fault === 'frozen') return freeze(fleet, lasting);
  if (lasting.fault === 'crash-loop') return crashLoop(fleet, lasting);
  if (lasting.fault === 'order-burst') return burst(fleet, lasting);
}

function running<Process extends SimulatedProcess>(among: readonly Process[], on: string): Process {
  const found = among.find(({ name, alive }) => name === on && alive);
  if (found) return found;
  const names = among.flatMap(({ name, alive }) => (alive ? [name] : [])).join(', ');
  throw invalidOption(
    `on must name one of these running processes: ${names}. It is ${JSON.stringify(on)}.`,
    'start',
  );
}

function freeze({ orchestrators, targets }: Afflicted, { on }: Of<'frozen'>): () => void {
  return running([...orchestrators, ...targets], on).run!.life.suspend();
}

/** Each start has a new name, as a real target's has by default, so each leaves a member behind. */
function crashLoop(fleet: Afflicted, { on, upMs }: Of<'crash-loop'>): () => void {
  const original = running(fleet.targets, on);
  let starts = 0;
  let copy: SimulatedTarget | undefined;
  const start = (): void => {
    copy = fleet.addTarget(`${on}.${++starts}`, {
      onLeaseLost: original.options.onLeaseLost,
      engine: original.options.engine,
    });
    copy.start();
    fleet.simulation.time.after(upMs, () => {
      if (!copy) return;
      fleet.remove(copy);
      start();
    });
  };
  original.crash();
  start();
  return () => {
    fleet.remove(copy!);
    copy = undefined;
    if (fleet.targets.includes(original)) original.start();
  };
}

function burst({ registry, simulation }: Afflicted, { count, order }: Of<'order-burst'>): void {
  for (let number = 1; number <= count; number++) {
    registry.dispatch({ ...order, id: `${order.id}-${number}` }).catch((error: unknown) => {
      // Other faults may refuse an order. One that can never be dispatched is the test's mistake.
      const mistaken = !(error instanceof RootswapError) || mistakes.includes(error.code);
      if (mistaken) simulation.faults.thrown ??= { error };
    });
  }
}

const mistakes = ['internal', 'invalid-option', 'unknown-module', 'unknown-export'];
