import { loadTrialCode } from '../agent/trials.js';
import type { InspectionEvent } from 'xstate';
import type { Engine } from '../engines/engine.js';
import { nodeEngine } from '../engines/node/index.js';
import { Recorder } from '../orchestrator/inspection/recorder.js';
import type { Source, SourceOptions } from '../orchestrator/push/pusher.js';
import type { Registry } from '../orchestrator/api/registry.js';
import { resolveSettings, type SettingsOptions } from '../orchestrator/settings.js';
import { RootswapError } from '../model/errors.js';
import { checkName } from '../model/names.js';
import { checkNumber, checkOptions, invalidOption } from '../model/options.js';
import type { PushResult } from '../model/push.js';
import type { RollbackOptions } from '../model/registry-options.js';
import type { Socket } from '../protocol/socket.js';
import { shortfallOf } from './checks/convergence.js';
import { Facts } from './checks/facts.js';
import { checkLedger } from './checks/ledger.js';
import { Serving } from './checks/serving.js';
import { Wire } from './checks/wire.js';
import { Database } from './database.js';
import type { Faults } from './faults.js';
import { Connection } from './network.js';
import { SimulatedOrchestrator } from './orchestrator.js';
import { beginLasting } from './sustain.js';
import { type AgentRun, SimulatedTarget, type TargetOptions } from './target.js';
import { registryName, Simulation } from './simulation.js';

export interface FleetOptions {
  /** Decides every delay and every random byte. Default 1. */
  seed?: number | undefined;
  /** With more than one they share a store, as on PostgreSQL. Default 1. */
  orchestrators?: number | undefined;
  /** As for `createOrchestrator`: `leaseMs`, `keep` and so on. */
  settings?: SettingsOptions | undefined;
  /** The longest that a message or a call to the store takes without a fault. Default 5. */
  latencyMs?: number | undefined;
  /** Makes the engine of each run of each target. Default: the Node engine. */
  engine?: ((target: SimulatedTarget) => Engine) | undefined;
  /** Keeps what `recording()` returns. Default false. */
  record?: boolean | undefined;
  /** Given a line for each message, fault and call to the store. Default: none. */
  trace?: ((line: string) => void) | undefined;
  /** Sees the inspection events of every statechart. Default: none. */
  inspect?: ((event: InspectionEvent) => void) | undefined;
}

const optionNames = [
  'seed',
  'orchestrators',
  'settings',
  'latencyMs',
  'engine',
  'record',
  'trace',
  'inspect',
];
/** Longer than the longest pause between two tries of a catch-up, with every time-out on top. */
const patienceMs = 300_000;

/**
 * Real orchestrators and agents on a virtual clock, network and store. Time passes only inside the methods
 * that return a promise, and each of them rejects with a `Violation` if a step breaks a promise.
 */
export class SimulatedFleet implements AsyncDisposable {
  readonly orchestrators: SimulatedOrchestrator[];
  readonly targets: SimulatedTarget[] = [];
  readonly faults: Faults;
  steps = 0;
  /** @internal */
  readonly simulation: Simulation;
  /** @internal */
  readonly facts: Facts;
  readonly #options: FleetOptions;
  readonly #wire: Wire;
  readonly #recorder: Recorder | undefined;
  readonly #engines: Engine[] = [];
  readonly #removed = new Set<string>();
  /** The newest barrier beyond which an operation has begun. */
  #front = 0;
  #keys = 0;
  #running = false;

  /** @internal */
  constructor(options: FleetOptions) {
    checkOptions('createFleet', options, optionNames, 'start');
    const { seed = 1, orchestrators = 1, latencyMs = 5, record, trace, inspect } = options;
    checkNumber('seed', seed, 0, 'start');
    checkNumber('orchestrators', orchestrators, 1, 'start');
    checkNumber('latencyMs', latencyMs, 0, 'start');
    const simulation = (this.simulation = new Simulation(
      seed,
      resolveSettings(options.settings ?? {}),
      latencyMs,
    ));
    this.#options = options;
    this.faults = simulation.faults;
    this.faults.begin = (lasting) => beginLasting(this, lasting);
    this.facts = new Facts(simulation);
    this.#wire = new Wire(simulation, this.facts);
    const recorder = record ? new Recorder({ registry: registryName, title: `seed ${seed}` }) : undefined;
    this.#recorder = recorder;
    simulation.onNote = recorder && ((text) => recorder.note(text));
    simulation.trace = trace && ((text) => trace(`${String(simulation.time.now).padStart(7)} ${text}`));

    const database = new Database(simulation, orchestrators > 1, this.facts);
    this.orchestrators = Array.from(
      { length: orchestrators },
      (_, index) =>
        new SimulatedOrchestrator(simulation, `orchestrator-${index + 1}`, database, (core, run) => {
          if (recorder) void run.ended.promise.then(recorder.watch(core));
          if (inspect) core.actors.watch((_, event) => inspect(event));
        }),
    );
  }

  /** Virtual milliseconds since it was made. */
  get now(): number {
    return this.simulation.time.now;
  }

  /** The orchestrator that leads in the highest epoch. */
  get leader(): SimulatedOrchestrator | undefined {
    let best: SimulatedOrchestrator | undefined;
    for (const one of this.orchestrators) {
      if (one.leads && (!best || one.run!.session!.term.epoch > best.run!.session!.term.epoch)) best = one;
    }
    return best;
  }

  /** The leader's real registry. Give its promises to `until`. */
  get registry(): Registry {
    const { leader } = this;
    if (leader) return leader.registry;
    throw new RootswapError('not-leader', 'begin', 'No orchestrator leads. Start one, or heal the fleet.');
  }

  /** Starts a target, and runs until it is connected and has caught up as far as it can. */
  async join(name: string, options: TargetOptions = {}): Promise<SimulatedTarget> {
    const target = this.addTarget(name, options);
    target.start();
    await this.until(() => {
      const fleet = this.leader?.run!.session!.fleet;
      const seen = fleet?.find(name);
      return target.run!.runtime.online && seen !== undefined && fleet!.available.has(seen);
    });
    await this.advance(this.simulation.latencyMs);
    return target;
  }

  /** A target that is yet to be started. */
  addTarget(name: string, options: TargetOptions = {}): SimulatedTarget {
    checkOptions(
      'addTarget',
      options,
      ['onLeaseLost', 'base', 'originals', 'cache', 'engine', 'fallback', 'alone'],
      'start',
    );
    if (!['serve', 'hold'].includes(options.onLeaseLost ?? 'serve')) {
      throw invalidOption("onLeaseLost must be 'serve' or 'hold'.", 'start');
    }
    const { simulation, facts } = this;
    const { base = '.', originals } = options;
    const make = options.engine ?? this.#options.engine ?? (() => nodeEngine({ base, originals }));
    const surroundings = {
      simulation,
      addresses: this.orchestrators.map(({ name }) => `ws://${name}`),
      dial: (from: AgentRun, address: string) => this.#dial(from, address),
      watch: (run: AgentRun) => new Serving(simulation, facts, run),
      inspect: this.#options.inspect,
    };
    const engine = (target: SimulatedTarget): Engine => this.#engines[this.#engines.push(make(target)) - 1]!;
    const target = new SimulatedTarget(surroundings, checkName('name', name, 'start'), {
      ...options,
      engine,
    });
    this.targets.push(target);
    return target;
  }

  /** Pushes through the leader, and runs until the outcome. If the leader dies first, that is unknown. */
  async push(source: Source, options: SourceOptions = {}): Promise<PushResult> {
    return this.until(
      this.submit((registry, key) => registry.push(source, { ...options, key }), options.key),
    );
  }

  rollback(options: RollbackOptions = {}): Promise<PushResult> {
    const begin = (registry: Registry, key: string): Promise<PushResult> => {
      if (options.force) this.facts.forced.add(key);
      return registry.rollback({ ...options, key });
    };
    return this.until(this.submit(begin, options.key));
  }

  /** @internal Begins a push whose outcome is checked. */
  submit(
    begin: (registry: Registry, key: string) => Promise<PushResult>,
    key = `push-${++this.#keys}`,
  ): Promise<PushResult> {
    const { registry, leader } = this;
    const outcome = new Promise<PushResult>((resolve, reject) => {
      const message = `${leader!.name} went away during the push. Repeat it with the key ${key} to find out.`;
      void leader!.run!.ended.promise.then(() =>
        reject(new RootswapError('outcome-unknown', 'commit', message)),
      );
      begin(registry, key).then(resolve, reject);
    });
    this.facts.follow(key, outcome);
    return outcome;
  }

  async advance(ms: number): Promise<void> {
    await this.#run(() => false, checkNumber('ms', ms, 0, 'start'));
  }

  /** Runs until a condition holds or a promise settles, for at most `limitMs` of virtual time. */
  until(condition: () => unknown, limitMs?: number): Promise<void>;
  until<T>(promise: Promise<T>, limitMs?: number): Promise<T>;
  async until(goal: Promise<unknown> | (() => unknown), limitMs = patienceMs): Promise<unknown> {
    let settled = false;
    const settle = (): void => void (settled = true);
    if (typeof goal !== 'function') goal.then(settle, settle);
    if (!(await this.#run(typeof goal === 'function' ? goal : () => settled, limitMs))) {
      throw new RootswapError('timeout', 'call', `That did not happen within ${limitMs} ms of virtual time.`);
    }
    return typeof goal === 'function' ? undefined : goal;
  }

  /** Ends every fault, starts what is down, and demands that all targets come to serve the last commit. */
  async heal(): Promise<void> {
    const { simulation, facts, orchestrators, targets } = this;
    simulation.note('the faults end');
    this.faults.clear();
    const processes = [...orchestrators, ...targets];
    for (const process of processes) process.rejoin();
    const shortfall = () => {
      for (const { run } of targets) {
        // An operator restarts a target that was evicted, or that lost its name to a twin.
        if (run?.dismissal && (run.dismissal.code === 'evicted' || this.#removed.has(run.name)))
          run.end(false);
      }
      for (const process of processes) if (!process.alive) simulation.time.after(0, () => process.start());
      return shortfallOf(facts, this.leader?.run!.session, targets);
    };
    if (await this.#run(() => !shortfall(), patienceMs)) return;
    const [promise, what] = shortfall()!;
    simulation.violated(promise, `${patienceMs / 1000} s after the last fault, ${what}.`);
    throw simulation.violation;
  }

  /** Takes a target out for good, as if it had crashed. */
  remove(target: SimulatedTarget): void {
    target.crash();
    if (!this.targets.includes(target)) return;
    this.targets.splice(this.targets.indexOf(target), 1);
    this.#removed.add(target.name);
  }

  /** The text of a file that `rootswap inspect` opens. */
  recording(): string {
    if (!this.#recorder) throw invalidOption('Make the fleet with record: true.', 'start');
    return this.#recorder.text();
  }

  /** Ends every process, and whatever the swapped code started on the real clock. */
  async close(): Promise<void> {
    for (const { run } of [...this.orchestrators, ...this.targets]) run?.end(true);
    await Promise.allSettled(this.#engines.splice(0).map(async (engine) => engine.close?.()));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #run(done: () => unknown, limitMs: number): Promise<boolean> {
    const { time } = this.simulation;
    if (this.#running) throw invalidOption('The fleet is running already: await one call at a time.', 'call');
    this.#running = true;
    try {
      const deadline = time.now + limitMs;
      do {
        await time.quiet();
        this.#check();
        if (done()) return true;
        this.steps++;
      } while (time.step(deadline));
      return false;
    } finally {
      this.#running = false;
    }
  }

  #check(): void {
    const { simulation, facts } = this;
    this.#wire.check();
    for (const { run } of this.orchestrators)
      if (run?.session && !run.life.over) checkLedger(simulation, facts, run.session);
    for (let front = -1; front !== this.#front;) {
      front = this.#front;
      for (const { run } of this.targets) {
        run?.serving.check(front);
        this.#front = Math.max(this.#front, run?.serving.front ?? 0);
      }
    }
    if (simulation.faults.thrown) throw simulation.faults.thrown.error;
    if (simulation.violation) throw simulation.violation;
  }

  #dial(from: AgentRun, address: string): Promise<Socket> {
    const { simulation } = this;
    const orchestrator = this.orchestrators.find(({ name }) => address === `ws://${name}`)!;
    return new Promise((resolve, reject) => {
      from.life.setTimeout(() => {
        const { run } = orchestrator;
        if (from.isolated || orchestrator.isolated) return;
        if (!run?.authenticator || run.life.over)
          return reject(new Error(`${address} refused the connection`));
        const connection = new Connection(simulation, this.#wire, from, run);
        for (const party of [from, run]) party.connections.add(connection);
        simulation.time.after(
          0,
          () => void run.authenticator!.accept(connection.orchestratorEnd, { peer: from.name }),
          run.life,
        );
        resolve(connection.agentEnd);
      }, simulation.latency());
    });
  }
}

/**
 * A simulated fleet with a leader and no targets yet.
 *
 * @example
 * const fleet = await createFleet({ seed: 7 });
 * const web = await fleet.join('web-1');
 * fleet.faults.inject({ at: 'swap', on: 'web-1', fault: 'cut' });
 * await fleet.push('./logic');
 * await fleet.heal();
 */
export async function createFleet(options: FleetOptions = {}): Promise<SimulatedFleet> {
  // A simulated agent cannot wait for the disk.
  await loadTrialCode();
  const fleet = new SimulatedFleet(options);
  for (const orchestrator of fleet.orchestrators) orchestrator.start();
  await fleet.until(() => fleet.leader);
  return fleet;
}
