// Starts and stops instances as roots come and go, one change after another.
import type { Instance, Modules } from './instance.js';
import { closeServers, noteServed } from './servers.js';

type Steps = Iterable<Promise<void> | undefined>;

const dependenciesFirst = (a: Instance, b: Instance): number =>
  (a.order || Infinity) - (b.order || Infinity) || 0;

export class Lifecycle {
  #active: Modules = new Map();
  /** Set while an earlier change waits for a clean-up. */
  #busy: Promise<void> | undefined;

  retain(modules: Modules): void {
    for (const instance of modules.values()) instance.roots++;
  }

  /** The clean-ups of `urgent` instances all begin in this tick, whatever an earlier one waits for. */
  activate(modules: Modules, generation: number, urgent?: ReadonlySet<Instance>): Promise<void> | undefined {
    const leaving: Instance[] = [];
    const arriving: Instance[] = [];
    for (const [name, instance] of this.#active) {
      if (instance.life !== 'active' || modules.get(name) === instance) continue;
      instance.life = 'replaced';
      closeServers(instance);
      if (instance.effects) leaving.push(instance);
    }
    for (const instance of modules.values()) {
      instance.generation = generation;
      if (instance.life === 'active') continue;
      instance.life = 'active';
      noteServed(instance);
      if (instance.effects) arriving.push(instance);
    }
    this.#active = modules;
    leaving.sort(dependenciesFirst).reverse();
    const begun = leaving.flatMap((instance) => (urgent?.has(instance) ? [...instance.effects!.stop()] : []));
    return this.#run(handOver(begun, leaving, arriving));
  }

  /** Lets go of a root's instances, and ends those that no other root has. */
  release(instances: Iterable<Instance>): Promise<void> | undefined {
    const ending: Instance[] = [];
    for (const instance of instances) if (--instance.roots <= 0) ending.push(instance);
    ending.sort(dependenciesFirst).reverse();
    // Claims go at once, so that the next candidate cannot be handed a refused one's state.
    const disposals = ending.flatMap((instance) => {
      const served = instance.life !== 'candidate';
      instance.life = 'ended';
      closeServers(instance);
      for (const dependency of instance.dependencies) dependency.importers.delete(instance);
      return instance.surroundings.states.release(instance, served);
    });
    return this.#run(end(ending, disposals));
  }

  /** Resolves once every clean-up so far has finished or timed out. */
  idle(): Promise<void> | undefined {
    return this.#busy;
  }

  /** Stays in this tick for as long as the steps do. */
  #run(steps: Steps): Promise<void> | undefined {
    const iterator = steps[Symbol.iterator]();
    const advance = (): Promise<void> | undefined => {
      for (let step = iterator.next(); !step.done; step = iterator.next())
        if (step.value) return step.value.then(advance);
      return undefined;
    };
    const busy = (this.#busy ? this.#busy.then(advance) : advance())?.then(() => {
      if (this.#busy === busy) this.#busy = undefined;
    });
    return (this.#busy = busy);
  }
}

function* handOver(begun: Steps, leaving: Instance[], arriving: Instance[]): Steps {
  yield* begun;
  for (const { effects } of leaving) yield* effects!.stop();
  for (const { effects } of arriving.sort(dependenciesFirst)) effects!.start();
}

function* end(
  instances: readonly Instance[],
  disposals: readonly (() => Promise<void> | undefined)[],
): Steps {
  for (const { effects } of instances) if (effects) yield* effects.end();
  for (const dispose of disposals) yield dispose();
  for (const { effects } of instances) effects?.reportIntervals();
}
