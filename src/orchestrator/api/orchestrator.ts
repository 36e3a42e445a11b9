// api/ holds `Orchestrator` and `Registry` as users see them. It may import any part, the server and the agent.
import type { InspectionEvent } from 'xstate';
import { type Agent, connect, type ConnectOptions } from '../../agent/index.js';
import { Authenticator } from '../access/authenticator.js';
import { OrchestratorCore } from '../core.js';
import type { Registry as CoreRegistry } from './registry.js';
import { defaultSettings, resolveSettings, type SettingsOptions } from '../settings.js';
import type { TokenInfo, TokenOptions } from '../../model/api.js';
import type { Clock, Random } from '../../model/clock.js';
import { RootswapError, toFailure } from '../../model/errors.js';
import { checkLogger, type Logger } from '../../model/logger.js';
import { checkNumber, checkOptions } from '../../model/options.js';
import { socketPair } from '../../protocol/socket.js';
import { resolveServerSettings, serverOptionNames, type ServerOptions } from '../../server/options.js';
import { LostUploads } from '../../server/lost-uploads.js';
import { serveClient } from '../../server/session.js';
import { Server } from '../../server/server.js';
import { Tickets } from '../../server/tickets.js';
import type { StoreOptions } from '../../store/location.js';
import { openStore } from '../../store/open.js';

export interface OrchestratorOptions
  extends SettingsOptions, ServerOptions, Pick<StoreOptions, 'dataDir' | 'store' | 'schema'> {
  /** How long PostgreSQL may take to accept a connection or to answer a statement. Default 10,000. */
  storeTimeoutMs?: number | undefined;
  /** A pino logger, or anything of its shape. Default: nothing is logged. */
  logger?: Logger | undefined;
  /** Sees the statecharts' inspection events. Default: none. */
  inspect?: ((event: InspectionEvent) => void) | undefined;
  /** @internal */
  clock?: Clock | undefined;
  /** @internal */
  random?: Random | undefined;
}

export type AttachOptions = Omit<ConnectOptions, 'url' | 'token' | 'tls' | 'registry'>;

/** The core knows nothing of agents, so `attach` is added here. */
export interface Registry extends CoreRegistry {
  /**
   * Makes this process a target, with no socket and no token.
   *
   * @example
   * const agent = await registry.attach({ base: './logic' });
   */
  attach(options?: AttachOptions): Promise<Agent>;
}

const optionNames = [
  ...Object.keys(defaultSettings),
  ...serverOptionNames,
  ...['limits', 'dataDir', 'store', 'schema', 'storeTimeoutMs', 'logger', 'inspect', 'clock', 'random'],
];

const closed = (): RootswapError => new RootswapError('closed', 'close', 'The orchestrator is closed.');

/** Holds registries, their store and the ways in. `createOrchestrator` makes one. */
export class Orchestrator {
  readonly #core: OrchestratorCore;
  readonly #server: Server;
  readonly #authenticator: Authenticator;
  readonly #tickets: Tickets;
  readonly #attached = new Set<Promise<Agent>>();
  /** For the agents in this process. */
  #ownToken: string | undefined;
  /** What closing has yet to do, in order. Undefined until it begins. */
  #closeSteps: (() => unknown)[] | undefined;
  #closing: Promise<void> | undefined;

  /** @internal */
  constructor(core: OrchestratorCore, server: Server) {
    this.#core = core;
    this.#server = server;
    const lostUploads = new LostUploads();
    this.#authenticator = new Authenticator(core, {
      serveClient: (channel, caller) =>
        serveClient(channel, caller, {
          orchestrator: core,
          tokens: this.#authenticator.tokens,
          tickets: this.#tickets,
          lostUploads,
        }),
    });
    this.#tickets = new Tickets(this.#authenticator.tokens, core.clock);
    server.endpoint.serve(core, this.#authenticator);
  }

  /** What agents and clients on this machine dial, such as `ws://127.0.0.1:7070`. Undefined if nothing listens. */
  get url(): string | undefined {
    return this.#server.url;
  }

  /** Opens as it is for at least ten minutes: an operator's ticket rides in its fragment. Read it again for a new one. */
  get inspectorUrl(): string | undefined {
    const page = this.#server.pageUrl;
    return page && `${page}#ticket=${this.#tickets.current()}`;
  }

  /** False on a standby, which refuses requests until it takes over. */
  get leads(): boolean {
    return this.#core.term !== undefined;
  }

  /** The registry of that name, made if it is new. */
  registry(name: string): Registry {
    if (this.#closeSteps) throw closed();
    return this.#attachable(this.#core.registry(name));
  }

  registries(): Registry[] {
    return this.#core.registries().map((registry) => this.#attachable(registry));
  }

  /** The token is returned once and kept nowhere. */
  createToken(options: TokenOptions): Promise<string> {
    return this.#authenticator.tokens.create(options);
  }

  listTokens(): Promise<TokenInfo[]> {
    return this.#authenticator.tokens.list();
  }

  /** Ends the token's connections too. `which` is its id, its name if no other has it, or the token itself. */
  revokeToken(which: string): Promise<TokenInfo> {
    return this.#authenticator.tokens.revoke(which);
  }

  /**
   * Closes attached agents, registries, sockets and the store. Remote targets keep serving. Callers share one
   * close; a `signal` ends its caller's wait and nothing else. After a failure, another call retries what failed.
   */
  close({ signal }: { signal?: AbortSignal | undefined } = {}): Promise<void> {
    const closing = (this.#closing ??= this.#close());
    if (!signal) return closing;
    return new Promise((resolve, reject) => {
      const giveUp = (): void => {
        const message = 'The wait was given up; the orchestrator goes on closing.';
        reject(new RootswapError('aborted', 'close', message, { cause: signal.reason }));
      };
      if (signal.aborted) giveUp();
      signal.addEventListener('abort', giveUp);
      void closing.then(resolve, reject).then(() => signal.removeEventListener('abort', giveUp));
    });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #attachable(registry: CoreRegistry & Partial<Registry>): Registry {
    registry.attach ??= (options) => this.#attach(registry.name, options);
    return registry as Registry;
  }

  /** The same agent and handshake as any other, over a pair of sockets in memory. */
  async #attach(registry: string, options: AttachOptions = {}): Promise<Agent> {
    if (this.#closeSteps) throw closed();
    const { clock, random, logger } = this.#core;
    const attaching = connect({
      logger,
      ...options,
      registry,
      url: 'unix:in-process',
      token: (this.#ownToken ??= this.#authenticator.tokens.lend({ role: 'agent' })),
      clock,
      random,
      dial: async () => {
        // A refusal, so that an agent still waiting for this orchestrator to lead stops at once.
        if (this.#closeSteps) throw new RootswapError('forbidden', 'connect', closed().message);
        const [near, far] = socketPair();
        void this.#authenticator.accept(far, { local: true, peer: 'in-process' });
        return near;
      },
    });
    this.#attached.add(attaching);
    try {
      const agent = await attaching;
      const close = agent.close.bind(agent);
      agent.close = () => close().then(() => void this.#attached.delete(attaching));
      return agent;
    } catch (error) {
      this.#attached.delete(attaching);
      throw this.#closeSteps ? closed() : error;
    }
  }

  async #close(): Promise<void> {
    const closeAgent = async (attaching: Promise<Agent>): Promise<void> =>
      (await attaching.catch(() => undefined))?.close();
    const steps = (this.#closeSteps ??= [
      () => this.#server.endpoint.stop(),
      () => Promise.all([...this.#attached].map(closeAgent)),
      // Before the authenticator, so that clients hear how their pushes ended.
      () => this.#core.close(),
      () => new Promise(setImmediate),
      () => this.#authenticator.close(),
      () => this.#server.close(),
      () => this.#core.store.close(),
    ]);
    const failures: unknown[] = [];
    // One step's failure must not leave a later one's socket or timer keeping the process alive.
    for (const step of steps.splice(0)) {
      try {
        await step();
      } catch (error) {
        failures.push(error);
        steps.push(step);
      }
    }
    if (failures.length === 0) return;
    // Yields, so that `close` has stored this promise in `#closing` before the next line clears it.
    await undefined;
    this.#closing = undefined;
    throw RootswapError.from(toFailure(failures[0], 'internal', 'close'), failures[0]);
  }
}

/**
 * Opens the store and starts listening. With a shared store it resolves for a standby too.
 *
 * @example
 * const orchestrator = await createOrchestrator({ dataDir: '.rootswap', port: 0 });
 * const token = await orchestrator.createToken({ role: 'agent' });
 * await orchestrator.registry('shop').push('./logic');
 */
export async function createOrchestrator(options: OrchestratorOptions = {}): Promise<Orchestrator> {
  checkOptions('createOrchestrator', options, optionNames, 'start');
  const { dataDir, schema, storeTimeoutMs, inspect, clock, random } = options;
  const logger = checkLogger(options.logger, 'start');
  const settings = resolveSettings(options);
  const serverSettings = resolveServerSettings(options);
  const timeoutMs =
    storeTimeoutMs === undefined ? undefined : checkNumber('storeTimeoutMs', storeTimeoutMs, 1, 'start');

  const store = await openStore({ store: options.store, dataDir, schema, timeoutMs, logger });
  let server: Server | undefined;
  let core: OrchestratorCore | undefined;
  try {
    server = await Server.open(serverSettings, logger);
    core = await OrchestratorCore.open({
      store,
      settings,
      clock,
      random,
      logger,
      address: server.address,
      inspect,
    });
    const orchestrator = new Orchestrator(core, server);
    if (server.url) logger.info({ url: server.url }, 'listening');
    return orchestrator;
  } catch (error) {
    for (const opened of [core, server, store]) await opened?.close().catch(() => {});
    throw error;
  }
}
