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

export class OrchestratorRun extends Run {
  host: OrchestratorCore | undefined;
  authenticator: Authenticator | undefined;

  /** Its registry, while it leads. Asking the term whether it is valid would end one that has run out. */
  session: RegistrySession | undefined;
}

/** The real core and authenticator, with a simulated store and sockets. */
export class SimulatedOrchestrator extends SimulatedProcess {
  /** @internal */
  run: OrchestratorRun | undefined;
  readonly #database: Database;
  readonly #opened: (host: OrchestratorCore, run: OrchestratorRun) => void;

  /** @internal */
  constructor(
    simulation: Simulation,
    name: string,
    database: Database,
    opened: (host: OrchestratorCore, run: OrchestratorRun) => void,
  ) {
    super(simulation, name);
    this.#database = database;
    this.#opened = opened;
  }

  /** Whether it believes that it leads. */
  get leads(): boolean {
    return this.alive && this.run!.session !== undefined && !this.run!.session.term.failure;
  }

  /** The real registry. What it promises settles only while the fleet runs: see `fleet.until`. */
  get registry(): Registry {
    const host = this.alive && this.run!.host;
    if (!host) throw new RootswapError('unreachable', 'connect', `${this.name} is not running.`);
    return host.registry(registryName);
  }

  start(): void {
    if (this.alive) return;
    const { simulation, name } = this;
    const run = (this.run = new OrchestratorRun(simulation, this));
    simulation.note(`${name} starts`);
    OrchestratorCore.open({
      store: this.#database.openFor(run),
      settings: simulation.settings,
      clock: run.life,
      random: simulation.dice.bytes,
      signer: storeSigner,
      logger: simulation.loggerFor(name, run.life),
      address: `ws://${name}`,
    }).then(
      (host) => {
        run.host = host;
        run.authenticator = new Authenticator(host);
        run.authenticator.tokens.lendTo(agentToken.publicKey, { role: 'agent' });
        this.#opened(host, run);
        run.session = host.term?.registry(registryName);
        host.events.on(
          'lead',
          (term) => void (run.session = term.failure ? undefined : term.registry(registryName)),
        );
      },
      () => {
        run.end(false);
        simulation.time.after(restartMs, () => this.run === run && this.start());
      },
    );
  }

  stop(): void {
    const { run } = this;
    if (!run?.host || !run.life.running || run.host.leadership.closed) return;
    this.befall('stop', 'closes');
    void run.host.close().then(() => {
      run.authenticator!.close();
      run.life.setTimeout(() => run.end(false), 0);
    });
  }
}
