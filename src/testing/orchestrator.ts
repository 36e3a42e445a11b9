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
  core: OrchestratorCore | undefined;
  authenticator: Authenticator | undefined;

  /** Its registry, while it leads. Asking the term whether it is valid would end one that has run out. */
  session: RegistrySession | undefined;
}

/** The real core and authenticator, with a simulated store and sockets. */
export class SimulatedOrchestrator extends SimulatedProcess {
  /** @internal */
  run: OrchestratorRun | undefined;
  readonly #database: Database;
  readonly #opened: (core: OrchestratorCore, run: OrchestratorRun) => void;

  /** @internal */
  constructor(
    simulation: Simulation,
    name: string,
    database: Database,
    opened: (core: OrchestratorCore, run: OrchestratorRun) => void,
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
    const core = this.alive && this.run!.core;
    if (!core) throw new RootswapError('unreachable', 'connect', `${this.name} is not running.`);
    return core.registry(registryName);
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
      building: (work) => simulation.time.waitFor(work),
      logger: simulation.loggerFor(name, run.life),
      address: `ws://${name}`,
    }).then(
      (core) => {
        run.core = core;
        run.authenticator = new Authenticator(core);
        run.authenticator.tokens.lendTo(agentToken.publicKey, { role: 'agent' });
        this.#opened(core, run);
        run.session = core.term?.registry(registryName);
        core.events.on(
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
    if (!run?.core || !run.life.running || run.core.leadership.closed) return;
    this.befall('stop', 'closes');
    void run.core.close().then(() => {
      run.authenticator!.close();
      run.life.setTimeout(() => run.end(false), 0);
    });
  }
}
