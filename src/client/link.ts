import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { type ErrorCode, RootswapError } from '../model/errors.js';
import type { Welcome } from '../protocol/handshake.js';
import type { Dial } from '../protocol/socket.js';
import type { Token } from '../protocol/token.js';
import { parseAddresses } from '../protocol/websocket.js';
import { Connection, Unanswered } from './connection.js';

export interface LinkSettings {
  addresses: readonly string[];
  token: Token;
  dial: Dial;
  connectTimeoutMs: number;
  reconnectMs: number;
}

/** Another try, here or at another address, may succeed. */
const passing: readonly ErrorCode[] = ['unreachable', 'not-leader', 'timeout', 'closed', 'store-unavailable'];
const firstPauseMs = 25;
const longestPauseMs = 500;

const clientClosed = (): RootswapError => new RootswapError('closed', 'close', 'The client is closed.');

/** Paces the tries at one thing. Its time starts at the first failure. */
class Backoff {
  readonly #ms: number;
  readonly #signal: AbortSignal;
  #deadline: number | undefined;
  #pauseMs = firstPauseMs;

  constructor(ms: number, signal: AbortSignal) {
    this.#ms = ms;
    this.#signal = signal;
  }

  /** Waits a little. False when the time is spent or the client was closed. */
  async again(): Promise<boolean> {
    const left = (this.#deadline ??= performance.now() + this.#ms) - performance.now();
    if (left <= 0) return false;
    const pauseMs = Math.min(left, this.#pauseMs * (0.5 + Math.random() / 2));
    this.#pauseMs = Math.min(this.#pauseMs * 2, longestPauseMs);
    return sleep(pauseMs, true, { signal: this.#signal }).catch(() => false);
  }

  reset(): void {
    this.#deadline = undefined;
    this.#pauseMs = firstPauseMs;
  }
}

/** A client's connection to whichever orchestrator leads, dialled again when it is needed and lost. */
export class Link {
  readonly #settings: LinkSettings;
  readonly #closer = new AbortController();
  #connection: Connection | undefined;
  #dialling: Promise<Connection> | undefined;
  /** Whether the last round met a sign that an orchestrator may soon lead. */
  #leaderExpected = false;

  constructor(settings: LinkSettings) {
    this.#settings = settings;
    // Every request that waits for a reconnection listens to it.
    setMaxListeners(0, this.signal);
  }

  /** The latest connection's. Only after `open`. */
  get welcome(): Welcome {
    return this.#connection!.welcome;
  }

  get address(): string {
    return this.#connection!.address;
  }

  /** Whether it was given more than one address, so that another may take over from one that closes. */
  get hasOthers(): boolean {
    return this.#settings.addresses.length > 1;
  }

  get signal(): AbortSignal {
    return this.#closer.signal;
  }

  patience(until?: AbortSignal): Backoff {
    return new Backoff(
      this.#settings.reconnectMs,
      until ? AbortSignal.any([this.signal, until]) : this.signal,
    );
  }

  /** Where nothing answers, the address is probably wrong, and that is said at once. A failover is waited out. */
  async open(): Promise<void> {
    const patience = this.patience();
    for (;;) {
      try {
        return void (await this.connection());
      } catch (error) {
        if (!this.#leaderExpected || !isPassing(error) || !(await patience.again())) throw error;
      }
    }
  }

  /** The live connection, or one try at each address. */
  async connection(): Promise<Connection> {
    if (this.signal.aborted) throw clientClosed();
    if (this.#connection && !this.#connection.closed) return this.#connection;
    return (this.#dialling ??= this.#dialRound().finally(() => (this.#dialling = undefined)));
  }

  /** Carries out `work` at the leader. Unless it is `repeatable`, it is not sent again once it may have run. */
  async run<T>(
    subject: string,
    repeatable: boolean,
    work: (connection: Connection) => Promise<T>,
  ): Promise<T> {
    const patience = this.patience();
    for (;;) {
      let connection: Connection | undefined;
      try {
        connection = await this.connection();
        return await work(connection);
      } catch (error) {
        if (error instanceof Unanswered && !repeatable) {
          const message = `The connection ended before ${subject} was answered (${reasonOf(error)}), so it may or may not have been carried out.`;
          throw new RootswapError('outcome-unknown', 'call', message);
        }
        const retry = error instanceof Unanswered || (connection ? neverBegan(error) : isPassing(error));
        if (!retry || !(await patience.again())) throw this.explain(error);
      }
    }
  }

  /** The error that a caller is given once tries have ended. */
  explain(error: unknown): unknown {
    if (this.signal.aborted) return clientClosed();
    if (!(error instanceof Unanswered)) return error;
    return new RootswapError(error.why.code, 'connect', `Lost ${this.address}: ${reasonOf(error)}.`);
  }

  close(): void {
    this.#closer.abort();
    this.#connection?.close();
  }

  async #dialRound(): Promise<Connection> {
    const { addresses } = this.#settings;
    const last = this.#connection?.address;
    // The one that was just lost may be frozen, and would cost a whole time-out.
    const queue = [
      ...addresses.filter((each) => each !== last),
      ...addresses.filter((each) => each === last),
    ];
    const tried = new Set<string>();
    const failures: RootswapError[] = [];
    for (let address; (address = queue.shift()) !== undefined;) {
      if (tried.has(address)) continue;
      tried.add(address);
      try {
        return (this.#connection = await this.#dial(address, (leader) => queue.unshift(leader)));
      } catch (error) {
        if (this.signal.aborted) throw clientClosed();
        if (!(error instanceof RootswapError)) throw error;
        failures.push(error);
      }
    }
    const metStandby = failures.some(({ code }) => code === 'not-leader');
    this.#leaderExpected = failures.some(awaitsLeader);
    // A standby knows the key, so a stranger at another address is no reason to give up.
    const telling = metStandby
      ? failures.find(({ code }) => code === 'unauthorized' || code === 'forbidden')
      : failures.find((failure) => !isPassing(failure));
    if (telling || failures.length === 1) throw telling ?? failures[0];
    const message = failures.map((failure) => failure.message).join(' ');
    throw new RootswapError(metStandby ? 'not-leader' : 'unreachable', 'connect', message);
  }

  async #dial(address: string, onLeader: (address: string) => void): Promise<Connection> {
    const attempt = new AbortController();
    const giveUp = (): void => attempt.abort();
    const timer = setTimeout(giveUp, this.#settings.connectTimeoutMs);
    this.signal.addEventListener('abort', giveUp);
    try {
      const connection = await Connection.open(address, this.#settings, attempt.signal, (given) => {
        const [leader] = parseAddresses(given);
        // A client that dialled with TLS never follows a standby to a leader's address without TLS.
        if (leader!.startsWith('wss:') || !address.startsWith('wss:')) onLeader(leader!);
      });
      if (!this.signal.aborted) return connection;
      connection.close();
      throw clientClosed();
    } finally {
      clearTimeout(timer);
      this.signal.removeEventListener('abort', giveUp);
    }
  }
}

/** An orchestrator answered but cannot lead yet, or a load balancer has none that is ready. */
const awaitsLeader = (error: RootswapError): boolean =>
  error.code === 'unreachable' ? /: it answered HTTP 50[234];/.test(error.message) : isPassing(error);

/** For a failure to connect. */
export const isPassing = (error: unknown): boolean =>
  error instanceof RootswapError && passing.includes(error.code);

/** For a request's failure: it was not sent, or was turned away by an orchestrator that does not lead. */
export const neverBegan = (error: unknown): boolean =>
  error instanceof RootswapError && (error.code === 'unreachable' || error.code === 'not-leader');

export const reasonOf = (error: Error): string => error.message.replace(/\.$/, '');
