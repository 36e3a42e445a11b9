import type { ChildProcess, SendHandle } from 'node:child_process';
import { createInterface } from 'node:readline';
import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { cmd, questionsFd } from './messages.js';
import type { Address, AppReport, Binding, Command, FromApp } from './messages.js';
import type { Handle, ListenAnswer, Offer, Outcome, Question, ToApp, TrialTerms } from './messages.js';
import type { Moving, Port, PortUser } from './port.js';
import { listeningPorts } from './stray-ports.js';

export interface LinkHandlers {
  /** A server of the app listens. A probe for a free port, which closes at once, does not count. */
  listening?(address: Address): void;
  /** The app called `process.send('ready')`. */
  ready?(): void;
  /** Comes a few times a second while anything changes or is pinned. */
  report?(report: AppReport): void;
  /** The app did something that a swap cannot carry over. */
  warning?(message: string): void;
  /** `require` has loaded these files, which are in no package. */
  loaded?(files: string[]): void;
}

interface TrialHandlers {
  admits(offer: Offer): boolean;
  outcomes(outcomes: Outcome[]): void;
  opened(session: string): void;
  /** Calls `then` once `admits` can tell whether a session that a client has named is the candidate's. */
  whenPlaced(then: () => void): void;
}

export interface PortTable {
  open(binding: Binding, owner: object): { answer: ListenAnswer; port?: Port };
  leave(port: Port, user: PortUser): void;
  ended(): void;
}

/** A worker thread or child takes an unknown time to start listening. */
const strayPortPausesMs = [200, 500, 1000, 3000, 10_000];

type Done = Omit<Extract<FromApp, { type: 'done' }>, 'type' | 'id'>;

interface Server extends PortUser {
  port: Port;
  movable?: boolean;
  state: 'opening' | 'listening' | 'closed';
}

/**
 * The supervisor's end of one process. Every promise also settles when the process ends. None has a time limit
 * of its own, and a process in an endless loop answers nothing.
 */
export class AppLink {
  /** Resolves once the process has been released and has no connection left, or has ended. */
  readonly drained: Promise<void>;
  lastReport: AppReport = { calls: 0, errors: 0, pinned: 0, pins: [] };
  trial: TrialHandlers | undefined;
  readonly #child: ChildProcess;
  readonly #table: PortTable;
  readonly #handlers: LinkHandlers;
  /** A closed server stays if it has listened, because its connections may still move. */
  readonly #servers = new Map<number, Server>();
  readonly #commands = new Map<number, (done: Done) => void>();
  /** Connections that are not yet written to the process, and so can go elsewhere if it dies. */
  readonly #unsent = new Map<Moving, Port>();
  /**
   * Connections for a candidate, which gets the next only once it has answered since the last. A write to a blocked
   * process cannot be taken back, whereas these can still go to the active code.
   */
  #loans: { connection: Moving; server: Server }[] = [];
  #lending = false;
  #state: 'waiting' | 'trying' | 'accepting' | 'held' | 'released' | 'ended' = 'waiting';
  #lastCommand = 0;
  #onDrained!: () => void;

  constructor(child: ChildProcess, table: PortTable, handlers: LinkHandlers) {
    this.#child = child;
    this.#table = table;
    this.#handlers = handlers;
    this.drained = new Promise((resolve) => (this.#onDrained = resolve));
    child.on('internalMessage', (message: FromApp & { cmd: string }, handle: Handle) => {
      if (message.cmd === cmd) this.#receive(message, handle);
    });
    child.on('message', (message) => message === 'ready' && handlers.ready?.());
    child.once('exit', () => this.#end()).once('close', () => this.#end());
    const questions = child.stdio?.[questionsFd] as Duplex | undefined;
    if (!questions) return;
    // The pipe breaks only when the process dies, which `exit` reports.
    questions.on('error', () => {});
    createInterface({ input: questions })
      .on('error', () => {})
      .on('line', (line) => {
        if (this.#state !== 'ended') questions.write(`${JSON.stringify(this.#answer(JSON.parse(line)))}\n`);
      });
  }

  get addresses(): Address[] {
    return this.#listening().map((server) => server.port.address);
  }

  /** It serves HTTP/1 without TLS, which alone a trial can share by request. */
  get canShare(): boolean {
    return this.#listening().some(({ movable }) => movable);
  }

  /** The process accepts connections, or is only held by a barrier. */
  get active(): boolean {
    return this.#state === 'accepting' || this.#state === 'held';
  }

  /** Asks this process alone for `path`. Gives the status, a 2xx if any of its HTTP servers answers with one. */
  async check(path: string): Promise<number> {
    const { status, error } = await this.#command({ type: 'check', path });
    if (status === undefined) throw new Error(error ?? 'the process ended');
    return status;
  }

  /** Starts accepting, on ports that the app opens later too. */
  async accept(): Promise<void> {
    if (this.#state === 'ended' || this.#state === 'accepting') return;
    this.#state = 'accepting';
    // The sockets follow the command, and the second command confirms that they have arrived.
    void this.#command({ type: 'accept' });
    for (const server of this.#listening()) this.#serve(server);
    await this.#command({ type: 'report' });
  }

  /** Resolves once it accepts no more. Its connections move, as they become idle, to the processes that accept. */
  async release(): Promise<void> {
    if (this.#state === 'ended') return;
    this.#state = 'released';
    await this.#command({ type: 'release' });
  }

  /**
   * A barrier: connections wait in the supervisor, kept-alive ones too. Resolves once no request runs, or at
   * `accept()`. WebSockets and plain TCP connections stay open and are not waited for.
   */
  async hold(): Promise<void> {
    if (this.#state === 'accepting') this.#state = 'held';
    if (this.#state !== 'waiting') await this.#command({ type: 'hold' });
  }

  /** Destroys the connection of one pin, or of all. */
  async abort(pin?: number): Promise<void> {
    await this.#command({ type: 'abort', pin });
  }

  /** Resolves once the process's event loop has turned. */
  async ping(): Promise<void> {
    await this.#command({ type: 'ping' });
  }

  /** Without `terms` the trial is over. A candidate finishes the requests that it has, and gets no more. */
  setTrial(terms: TrialTerms | undefined): void {
    if (terms?.side === 'candidate' && (this.#state === 'waiting' || this.#state === 'held'))
      this.#state = 'trying';
    if (!terms && this.#state === 'trying') this.#state = 'held';
    if (!terms) this.trial = undefined;
    void this.#command({ type: 'trial', terms });
    this.#recallLoans();
  }

  async report(): Promise<AppReport> {
    await this.#command({ type: 'report' });
    return this.lastReport;
  }

  #admits({ offer }: Moving, server: Server): boolean {
    if (this.#state !== 'trying' || server.state !== 'listening' || !server.movable) return false;
    return this.trial?.admits(offer!) ?? false;
  }

  #recallLoans(): void {
    for (const loan of this.#loans.splice(0)) {
      if (this.#admits(loan.connection, loan.server)) this.#loans.push(loan);
      else loan.server.port.route(loan.connection);
    }
  }

  async #lend(): Promise<void> {
    if (this.#lending) return;
    this.#lending = true;
    for (let loan; (loan = this.#loans.shift());) {
      const { connection, server } = loan;
      if (!this.#admits(connection, server)) server.port.route(connection);
      else {
        server.take(connection);
        await this.ping();
      }
    }
    this.#lending = false;
  }

  #listening(): Server[] {
    return [...this.#servers.values()].filter((server) => server.state === 'listening');
  }

  #serve(server: Server): void {
    server.port.served = true;
    server.port.noteFile();
    server.offer();
    server.port.routeWaiting();
  }

  #send(message: ToApp, handle?: Handle, sent: (error: Error | null) => void = () => {}): void {
    if (this.#child.connected) this.#child.send({ cmd, ...message }, handle as unknown as SendHandle, sent);
  }

  #command(command: Command): Promise<Done> {
    if (this.#state === 'ended') return Promise.resolve({});
    const id = ++this.#lastCommand;
    this.#send({ ...command, id });
    return new Promise((resolve) => this.#commands.set(id, resolve));
  }

  #answer(question: Question): ListenAnswer | null {
    if (question.type === 'alive') return null;
    const id = question.server;
    if (question.type === 'close') {
      this.#closeServer(id);
      return null;
    }
    const { answer, port } = this.#table.open(question.binding, this);
    if (!port) return answer;
    const server: Server = {
      port,
      owner: this,
      state: 'opening',
      accepts: () => this.#state === 'accepting' && server.state === 'listening',
      offer: () => port.closed || this.#send({ type: 'port', server: id }, port.handle),
      take: (connection) => {
        this.#unsent.set(connection, port);
        const { used, head } = connection;
        this.#send({ type: 'connection', server: id, used, head }, connection.handle, (error) => {
          if (!error && this.#unsent.delete(connection)) connection.handle.close();
        });
      },
      borrow: (connection) => {
        if (!this.#admits(connection, server)) return false;
        this.#loans.push({ connection, server });
        void this.#lend();
        return true;
      },
    };
    this.#servers.set(id, server);
    port.users.add(server);
    return answer;
  }

  #closeServer(id: number): void {
    const server = this.#servers.get(id);
    if (!server || server.state === 'closed') return;
    if (server.state === 'opening') this.#servers.delete(id);
    server.state = 'closed';
    this.#table.leave(server.port, server);
  }

  #receive(message: FromApp, handle: Handle): void {
    switch (message.type) {
      case 'done':
        this.#commands.get(message.id)?.(message);
        this.#commands.delete(message.id);
        return;
      case 'listening': {
        const server = this.#servers.get(message.server);
        if (server?.state !== 'opening') return;
        server.state = 'listening';
        server.movable = message.movable;
        if (this.#state === 'accepting') this.#serve(server);
        else server.offer();
        return this.#handlers.listening?.(server.port.address);
      }
      case 'connection': {
        const port = this.#servers.get(message.server)?.port;
        const { used, head, offer } = message;
        const route = () => (port ? port.route({ handle, used, head, offer }) : handle.close());
        return offer?.session && this.trial ? this.trial.whenPlaced(route) : route();
      }
      case 'session':
        return this.trial?.opened(message.session);
      case 'outcomes':
        return this.trial?.outcomes(message.outcomes);
      case 'report':
        this.lastReport = message.report;
        return this.#handlers.report?.(message.report);
      case 'warning':
        return this.#handlers.warning?.(message.message);
      case 'loaded':
        return this.#handlers.loaded?.(message.files);
      case 'spawned':
        return void this.#warnOfStrayPorts(message.inspectorPort);
      case 'drained':
        return this.#onDrained();
    }
  }

  async #warnOfStrayPorts(inspectorPort: number): Promise<void> {
    const known = new Set([inspectorPort]);
    for (const pauseMs of strayPortPausesMs) {
      await sleep(pauseMs, undefined, { ref: false });
      if (this.#state === 'ended') return;
      // A ready check opens a port of its own for a moment, so a port must be seen twice.
      const seen = await listeningPorts(this.#child.pid!);
      for (const { port } of this.#servers.values()) {
        if (typeof port.address !== 'string') known.add(port.address.port);
      }
      if (seen.every((port) => known.has(port))) continue;
      for (const port of await listeningPorts(this.#child.pid!)) {
        if (known.has(port) || !seen.includes(port)) continue;
        known.add(port);
        this.#handlers.warning?.(
          `A worker thread or child process of the app listens on port ${port}, which cannot be handed over: ` +
            'the next generation gets EADDRINUSE if it asks for the same port. Listen in the main thread of the entry.',
        );
      }
    }
  }

  #end(): void {
    if (this.#state === 'ended') return;
    this.#state = 'ended';
    for (const id of this.#servers.keys()) this.#closeServer(id);
    this.#table.ended();
    for (const [connection, port] of this.#unsent) port.route(connection);
    this.#unsent.clear();
    this.#recallLoans();
    for (const resolve of this.#commands.values()) resolve({});
    this.#commands.clear();
    this.#onDrained();
  }
}
