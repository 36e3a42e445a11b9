import type { InspectionEvent } from 'xstate';
import { Agent } from '../agent/agent.js';
import type { Cache, CacheEntry } from '../agent/cache.js';
import { type AgentSettings, type ConnectOptions, resolveOptions } from '../agent/options.js';
import { Runtime } from '../agent/runtime.js';
import type { Engine, EngineHost } from '../engines/engine.js';
import { type Failure, messageOf, RootswapError } from '../model/errors.js';
import type { Bundle } from '../model/manifest.js';
import type { Socket } from '../protocol/socket.js';
import { formatToken } from '../protocol/token.js';
import type { Serving } from './checks/serving.js';
import { simulatedEngine } from './engine.js';
import { agentToken, storeSigner } from './keys.js';
import { Run, SimulatedProcess } from './process.js';
import { registryName, type Simulation } from './simulation.js';

export interface TargetOptions extends Pick<ConnectOptions, 'onLeaseLost' | 'base' | 'originals'> {
  /** It has a disk cache, which outlives its crashes. Default false. */
  cache?: boolean | undefined;
  /** @internal Stands for the folder of `connect({ fallback })`. */
  fallback?: Bundle | undefined;
  /** @internal It is given no orchestrator's address. */
  alone?: boolean | undefined;
  /** Makes the engine of each run. Default: the fleet's. */
  engine?: ((target: SimulatedTarget) => Engine) | undefined;
}

/** What a target needs of its fleet. */
export interface Surroundings {
  simulation: Simulation;
  addresses: string[];
  dial(from: AgentRun, address: string): Promise<Socket>;
  watch(run: AgentRun): Serving;
  inspect: ((event: InspectionEvent) => void) | undefined;
}

/** Parsing a token costs as much as a tenth of a seed, so the defaults are worked out once. */
let defaults: AgentSettings | undefined;

export class AgentRun extends Run {
  readonly runtime: Runtime;
  readonly agent: Agent;
  readonly serving: Serving;
  readonly engine: Engine & { host?: EngineHost };
  readonly holdsWithoutLease: boolean;
  dismissal: Failure | undefined;
  closing = false;

  constructor(fleet: Surroundings, target: SimulatedTarget, inner: Engine, cache: Cache | undefined) {
    const { simulation, addresses, inspect } = fleet;
    super(simulation, target);
    const { name, life } = this;
    const token = defaults ? '' : formatToken(storeSigner.publicKey, Buffer.alloc(32));
    defaults ??= resolveOptions({
      url: addresses,
      token,
      name,
      registry: registryName,
      connectTimeoutMs: 30_000,
    });
    this.holdsWithoutLease = target.options.onLeaseLost === 'hold';
    const { fallback, alone } = target.options;
    this.serving = fleet.watch(this);
    this.engine = simulatedEngine(inner, simulation, this, this.serving);
    const settings: AgentSettings = {
      ...defaults,
      ...{ name, addresses, inspect, token: agentToken, clock: life, random: simulation.dice.bytes },
      holdsWithoutLease: this.holdsWithoutLease,
      ...(alone && { addresses: [] }),
      fallback: fallback && { dir: 'logic', build: () => Promise.resolve(fallback) },
      closeTimeoutMs: simulation.settings.drainTimeoutMs,
      logger: simulation.loggerFor(name, life),
      dial: (address) => fleet.dial(this, address),
      adoptWorker: (pid) => simulation.workers.adopt(pid, life),
    };
    this.runtime = new Runtime(settings, this.engine, cache);
    this.agent = new Agent(this.runtime);
    this.runtime.actor.subscribe({
      error: (error) =>
        life.over || simulation.violated('bug', `The chart of ${name} died: ${messageOf(error)}`),
    });
    this.agent.on('dismissed', (failure) => void (this.dismissal = failure));
  }

  close(): void {
    this.closing = true;
    void this.agent.close().finally(() => this.end(false));
  }
}

/** A process with the real agent in it. */
export class SimulatedTarget extends SimulatedProcess {
  /** @internal */
  run: AgentRun | undefined;
  readonly options: TargetOptions;
  readonly #fleet: Surroundings;
  #cached: CacheEntry | undefined;

  /** @internal */
  constructor(fleet: Surroundings, name: string, options: TargetOptions) {
    super(fleet.simulation, name);
    this.#fleet = fleet;
    this.options = options;
  }

  /** The real agent of its present run. */
  get agent(): Agent {
    if (!this.alive) throw new RootswapError('closed', 'call', `${this.name} is not running.`);
    return this.run!.agent;
  }

  /** Null before its first generation, and while it is not running. */
  get generation(): number | null {
    return this.alive ? this.run!.agent.generation : null;
  }

  start(): void {
    if (this.alive) return;
    this.simulation.note(`${this.name} starts`);
    const sleep = (): Promise<void> =>
      new Promise((resolve) => run.life.setTimeout(resolve, this.simulation.latency()));
    const cache: Cache = {
      read: () => sleep().then(() => this.#cached),
      write: (entry) => sleep().then(() => void (this.#cached = entry)),
    };
    const engine = this.options.engine!(this);
    const run = new AgentRun(this.#fleet, this, engine, this.options.cache ? cache : undefined);
    this.run = run;
    void run.runtime.refused.promise.then(() => run.close());
    run.runtime.start().catch(() => run.close());
  }

  stop(): void {
    if (!this.run?.life.running || this.run.closing) return;
    this.befall('stop', 'closes');
    this.run.close();
  }

  /** Begins an operation that lasts `ms` and that the checks follow. It waits through a hold. */
  operate(ms: number): void {
    if (this.run?.life.running) this.run.serving.operate(ms);
  }

  /** As when the session behind an engine restarts. */
  loseRoots(): void {
    if (!this.run?.life.running || this.run.closing || !this.run.engine.host) return;
    this.befall('lost roots', 'loses its roots');
    this.run.serving.rootsLost();
    this.run.engine.host.rootsLost();
  }
}
