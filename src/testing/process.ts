import { deferred } from '../model/clock.js';
import type { Connection, Party } from './network.js';
import type { Life } from './time.js';
import type { Simulation } from './simulation.js';

/** One run of a simulated process. */
export class Run implements Party {
  readonly life: Life;
  readonly connections = new Set<Connection>();
  readonly ended = deferred();
  readonly #process: SimulatedProcess;

  constructor(simulation: Simulation, process: SimulatedProcess) {
    this.life = simulation.newLife();
    this.#process = process;
  }

  get name(): string {
    return this.#process.name;
  }

  get isolated(): boolean {
    return this.#process.isolated;
  }

  /** `silently`: its machine went with it, so no peer sees its sockets close. */
  end(silently: boolean): void {
    this.life.over = true;
    this.ended.resolve();
    for (const connection of this.connections) {
      if (silently) connection.silent = true;
      (connection.agent === this ? connection.agentEnd : connection.orchestratorEnd).close();
    }
  }
}

/** What can befall an orchestrator or a target. */
export abstract class SimulatedProcess {
  isolated = false;
  /** @internal */
  abstract run: Run | undefined;
  /** @internal */
  protected readonly simulation: Simulation;

  /** @internal */
  constructor(
    simulation: Simulation,
    readonly name: string,
  ) {
    this.simulation = simulation;
  }

  get alive(): boolean {
    return this.run?.life.over === false;
  }

  /** Starts it, unless it is alive. */
  abstract start(): void;

  /** Closes it in good order, which takes virtual time. */
  abstract stop(): void;

  /** As `kill -9`. With `silently`, as a power cut: its peers' sockets stay half open. */
  crash({ silently = false }: { silently?: boolean } = {}): void {
    if (!this.alive) return;
    this.befall('crash', silently ? 'loses power' : 'crashes');
    this.run!.end(silently);
  }

  /** As `SIGSTOP` and, `ms` later, `SIGCONT`. */
  freeze(ms: number): void {
    if (!this.alive) return;
    this.befall('freeze', `freezes for ${ms} ms`);
    const { life } = this.run!;
    life.frozenUntil = Math.max(life.frozenUntil, this.simulation.time.now + Math.ceil(ms));
  }

  /** Cuts it off from its peers, and from a shared store, until `rejoin`. Nobody is told. */
  isolate(): void {
    this.befall('partition', 'is cut off');
    this.isolated = true;
  }

  rejoin(): void {
    if (this.isolated) this.simulation.note(`${this.name} can be reached again`);
    this.isolated = false;
  }

  /** Resets its connections. */
  disconnect(): void {
    this.befall('disconnect', 'loses its connections');
    for (const connection of this.run?.connections ?? []) connection.cut();
    this.run?.connections.clear();
  }

  /** @internal */
  protected befall(kind: string, words: string): void {
    this.simulation.faults.count(kind);
    this.simulation.note(`${this.name} ${words}`);
  }
}
