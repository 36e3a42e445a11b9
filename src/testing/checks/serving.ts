import type { Root } from '../../agent/pin.js';
import type { EngineRoot } from '../../engines/engine.js';
import type { Manifest } from '../../model/manifest.js';
import type { EngineWitness } from '../engine.js';
import type { Agent } from '../../agent/agent.js';
import type { Runtime } from '../../agent/runtime.js';
import type { Run } from '../process.js';
import type { PromiseName, Simulation } from '../simulation.js';
import type { Facts } from './facts.js';
import { Permission } from './permission.js';

/** What the checks read of one run of a simulated target. */
interface WatchedAgent extends Run {
  readonly runtime: Runtime;
  readonly agent: Agent;
  readonly engine: { host?: unknown };
  readonly holdsWithoutLease: boolean;
  readonly closing: boolean;
}

export interface Work {
  generation: number;
  startedAt: number;
  /** P8 was not promised for it. */
  excused: boolean;
  /** The candidate that it runs on, in a trial. */
  tried?: EngineRoot | undefined;
}

/** Checks what one run of a target does with its roots and its operations. */
export class Serving implements EngineWitness {
  readonly running = new Set<Work>();
  /** The newest barrier beyond which it has begun an operation. */
  front = 0;
  /** Roots that were made and are not yet disposed of, with the name of one module. */
  readonly roots = new Map<EngineRoot, string>();
  active: EngineRoot | undefined;
  /** It started from its cache or was evicted, and has not caught up since. */
  outside = false;
  /** An orchestrator has sent it code, so what it activates is not from its cache. */
  offered = false;
  /** What it has been told since its gate last moved. */
  toldToHold = false;
  toldToGoOn = false;
  /** When it sent its last heartbeat that was answered. */
  leasedAt = -Infinity;
  readonly permission = new Permission();
  isMember: () => boolean = () => false;
  readonly #lost = new Set<EngineRoot>();
  readonly #simulation: Simulation;
  readonly #facts: Facts;
  readonly #run: WatchedAgent;
  #migrated: EngineRoot | undefined;
  #held: boolean;
  #probed = 0;
  /** Whether it is probed while it has no link. An admission can itself begin a hold, and so hide a fault. */
  readonly #busy: boolean;

  constructor(simulation: Simulation, facts: Facts, run: WatchedAgent) {
    this.#simulation = simulation;
    this.#facts = facts;
    this.#run = run;
    this.#held = run.holdsWithoutLease;
    this.#busy = !run.holdsWithoutLease || simulation.dice.chance(0.5);
  }

  prepared(root: EngineRoot, manifest: Manifest): void {
    this.roots.set(root, manifest.modules[0]!.name);
  }

  migrating(root: EngineRoot): void {
    this.#migrated = root;
    if (this.running.size > 0) this.#violated('P8', 'migrated its state while an operation ran');
  }

  activated(root: EngineRoot): void {
    const { generation, digest } = root;
    const facts = this.#facts;
    this.#simulation.trace?.(`${this.#run.name} activates generation ${generation}`);
    if (
      generation === 0 &&
      !this.active &&
      !this.#run.holdsWithoutLease &&
      this.#run.runtime.settings.fallback
    ) {
      // No orchestrator knows of the code on disk, so it stands outside the promises, as a cached start does.
      this.outside = true;
      return void (this.active = root);
    }
    if (facts.commits.get(generation)?.digest !== digest) {
      this.#violated('P2', `activated generation ${generation}, which is not committed`);
    }
    if (!this.roots.has(root)) this.#violated('P5', `activated generation ${generation} after its disposal`);
    if (generation <= (this.active?.generation ?? 0))
      this.#violated('P6', `went back to generation ${generation}`);
    if (root.migrates && this.#migrated !== root) this.#violated('P8', 'swapped without migrating its state');
    if (!this.offered) this.outside = true;
    else this.caughtUp(generation);
    this.#migrated = undefined;
    this.active = root;
    facts.activations.add(`${this.#run.name} ${generation}`);
  }

  disposed(root: EngineRoot, reason: 'discarded' | 'retired'): void {
    const { generation } = root;
    if (this.#migrated === root) this.#migrated = undefined;
    if (!this.roots.delete(root) && !this.#lost.has(root)) {
      this.#violated('P5', `disposed of generation ${generation} twice`);
    }
    const used = [...this.running].some(
      (work) => work.tried === root || (reason === 'retired' && work.generation === generation),
    );
    if (root === this.active || used)
      this.#violated('P5', `disposed of generation ${generation} while in use`);
  }

  rootsLost(): void {
    for (const root of this.roots.keys()) this.#lost.add(root);
    this.roots.clear();
    this.running.clear();
    this.active = this.#migrated = undefined;
    this.#probed = 0;
  }

  evicted(): void {
    this.outside = true;
    if (!this.#run.holdsWithoutLease) for (const work of this.running) work.excused = true;
  }

  caughtUp(generation: number | undefined): void {
    if (generation === this.#facts.last && this.isMember()) this.outside = false;
  }

  begin(generation: number): Work {
    const { time, settings } = this.#simulation;
    const { holdsWithoutLease, name } = this.#run;
    const work: Work = { generation, startedAt: time.now, excused: this.outside && !holdsWithoutLease };
    if (generation !== this.active?.generation && !this.#facts.activations.has(`${name} ${generation}`)) {
      work.tried = [...this.roots.keys()].findLast((root) => root.generation === generation);
      this.#facts.triedOperations++;
      const leased = time.now <= this.leasedAt + settings.leaseMs;
      const objection = this.permission.objection(generation, leased);
      if (objection) this.#violated('P2', `ran an operation on candidate ${generation} ${objection}`);
    }
    if (this.#migrated) this.#violated('P8', 'began an operation on state that was already migrated');
    this.running.add(work);
    this.front = Math.max(this.front, this.#facts.barrierOf(generation));
    return work;
  }

  operate(ms: number): void {
    const { agent, life } = this.#run;
    const pin = agent.tryPin();
    const follow = (root: Root & { release(): void }): void => {
      if (life.over || !this.active) return root.release();
      const name = this.roots.get(this.active)!;
      const { generation } = root;
      const work = this.#admitted(generation);
      const first = root.module(name);
      life.setTimeout(() => {
        const followed = this.running.delete(work) && !this.#run.closing;
        if (followed && (root.generation !== generation || !sees(root, name, first))) {
          this.#violated('P1', `changed generation ${generation} under a running operation`);
        }
        root.release();
      }, ms);
    };
    if (pin) follow(pin);
    else agent.acquire().then(follow, () => {});
  }

  /** An operation that calls `app.version()` and ends at once, failing if that does. */
  call(key?: string): void {
    if (!this.active) return;
    const work = (root: Root): unknown => {
      if (this.#run.life.over) return undefined;
      this.running.delete(this.#admitted(root.generation));
      return root.module<{ version(): number }>('app').version();
    };
    void (async () => this.#run.agent.run(work, { key }))().catch(() => {});
  }

  /** After each step. `front`: the newest barrier beyond which any target has begun an operation. */
  check(front: number): void {
    const { runtime, life, closing, holdsWithoutLease } = this.#run;
    if (life.over) return;
    const { held } = runtime.gate;
    if (held !== this.#held && this.#run.engine.host) this.#gateMoved(held);
    for (const work of this.running) this.#checkOverlap(work, front);
    if (closing || !this.active || !life.running || held) return;

    // The worst load there could be: an operation begins whenever one would break a promise.
    const { generation } = this.active;
    const suspect = generation < front && (holdsWithoutLease || !this.outside);
    if (!suspect && generation === this.#probed && runtime.online) return;
    if (!this.#busy && !runtime.online) return;
    this.#probed = generation;
    const pin = this.#run.agent.tryPin();
    if (!pin) return holdsWithoutLease ? undefined : this.#violated('P7', 'stopped serving');
    const work = this.#admitted(pin.generation);
    this.#checkOverlap(work, front);
    this.running.delete(work);
    pin.release();
  }

  #admitted(generation: number): Work {
    const { time, settings } = this.#simulation;
    if (this.#run.holdsWithoutLease && time.now >= this.leasedAt + settings.leaseMs) {
      this.#violated('P8', 'began an operation without a lease');
    }
    return this.begin(generation);
  }

  #gateMoved(held: boolean): void {
    if (held && !this.toldToHold && !this.#run.holdsWithoutLease) this.#violated('P7', 'held unasked');
    if (!held && !this.toldToGoOn) this.#violated('P8', 'ended a hold with no swap, discard or resume');
    this.#held = held;
    this.toldToHold = false;
    // A swap that is under way ends whatever hold there is by then.
    this.toldToGoOn &&= this.#run.runtime.actor.getSnapshot().matches({ slot: 'swapping' });
  }

  #checkOverlap(work: Work, front: number): void {
    if (work.generation >= front || work.excused) return;
    const { time, settings } = this.#simulation;
    // An eviction waits for the drain time-out, and no longer.
    if (this.outside && time.now - work.startedAt >= settings.drainTimeoutMs)
      return void (work.excused = true);
    this.#violated('P8', `ran generation ${work.generation} after the barrier of generation ${front}`);
  }

  #violated(promise: PromiseName, what: string): void {
    if (!this.#run.life.over) this.#simulation.violated(promise, `${this.#run.name} ${what}.`);
  }
}

function sees(root: Root, name: string, exports: unknown): boolean {
  try {
    return root.module(name) === exports;
  } catch {
    return false;
  }
}
