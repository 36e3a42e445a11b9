import { Authenticator } from '../orchestrator/access/authenticator.js';
import { OrchestratorCore } from '../orchestrator/core.js';
import type { RegistrySession } from '../orchestrator/session.js';
import type { Registry } from '../orchestrator/api/registry.js';
import { RootswapError } from '../model/errors.js';
import type { Database } from './database.js';
import { agentToken, storeSigner } from './keys.js';
import { Run, SimulatedProcess } from './process.js';
import { registryName, type Simulation } from './simulation.js';

/** How long its supervisor waits after a start that failed. */
const restartMs = 200;

export class HostRun extends Run {
  host: OrchestratorCore | undefined;
  door: Authenticator | undefined;

  /** Its registry, while it leads. Asking the term whether it is valid would end one that has run out. */
  live: RegistrySession | undefined;
}

/** The real host and door, with a simulated store and sockets. */
export class SimulatedOrchestrator extends SimulatedProcess {
  /** @internal */
  run: HostRun | undefined;
  readonly #database: Database;
  readonly #opened: (host: OrchestratorCore, run: HostRun) => void;

  /** @internal */
  constructor(
    world: Simulation,
    name: string,
    database: Database,
    opened: (host: OrchestratorCore, run: HostRun) => void,
  ) {
    super(world, name);
    this.#database = database;
    this.#opened = opened;
  }

  /** Whether it believes that it leads. */
  get leads(): boolean {
    return this.alive && this.run!.live !== undefined && !this.run!.live.term.failure;
  }

  /** The real registry. What it promises settles only while the fleet runs: see `fleet.until`. */
  get registry(): Registry {
    const host = this.alive && this.run!.host;
    if (!host) throw new RootswapError('unreachable', 'connect', `${this.name} is not running.`);
    return host.registry(registryName);
  }

  start(): void {
    if (this.alive) return;
    const { world, name } = this;
    const run = (this.run = new HostRun(world, this));
    world.note(`${name} starts`);
    OrchestratorCore.open({
      store: this.#database.openFor(run),
      settings: world.settings,
      clock: run.life,
      random: world.dice.bytes,
      signer: storeSigner,
      logger: world.loggerFor(name, run.life),
      address: `ws://${name}`,
    }).then(
      (host) => {
        run.host = host;
        run.door = new Authenticator(host);
        run.door.tokens.lendTo(agentToken.publicKey, { role: 'agent' });
        this.#opened(host, run);
        run.live = host.term?.registry(registryName);
        host.events.on(
          'lead',
          (term) => void (run.live = term.failure ? undefined : term.registry(registryName)),
        );
      },
      () => {
        run.end(false);
        world.time.after(restartMs, () => this.run === run && this.start());
      },
    );
  }

  stop(): void {
    const { run } = this;
    if (!run?.host || !run.life.running || run.host.leadership.closed) return;
    this.befall('stop', 'closes');
    void run.host.close().then(() => {
      run.door!.close();
      run.life.setTimeout(() => run.end(false), 0);
    });
  }
}
