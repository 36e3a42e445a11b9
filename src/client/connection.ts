import { type Deferred, deferred, systemRandom } from '../model/clock.js';
import { type Failure, RootswapError } from '../model/errors.js';
import { Channel } from '../protocol/channel.js';
import { introduce, type Welcome } from '../protocol/handshake.js';
import { type Method, type Params, type Result, toClient, type ToClient } from '../protocol/requests.js';
import { replyRoute, requestRoute } from '../protocol/routes.js';
import { requestStatement } from '../protocol/statements.js';
import type { Dial } from '../protocol/socket.js';
import type { Token } from '../protocol/token.js';

export interface RequestOptions {
  /** Sees the events that come before the answer. */
  onEvent?: ((event: unknown) => void) | undefined;
  /** Asks the orchestrator to end a request that streams events. Other requests run on. */
  signal?: AbortSignal | undefined;
  /** @internal */
  payload?: readonly Uint8Array[] | undefined;
}

/** A request was sent and its connection ended before the answer, so it may have been carried out. */
export class Unanswered extends Error {
  readonly why: Failure;

  constructor(why: Failure) {
    super(why.message);
    this.why = why;
  }
}

/** A listener's throw is its own bug. It surfaces as one, and does not disturb the request. */
export function tell<T>(listener: ((value: T) => void) | undefined, value: T): void {
  try {
    listener?.(value);
  } catch (error) {
    process.emitWarning(error instanceof Error ? error : String(error));
  }
}

interface Pending extends Deferred<unknown> {
  onEvent: RequestOptions['onEvent'];
}

/** One welcomed channel to a leader. It never dials again. */
export class Connection {
  readonly address: string;
  readonly welcome: Welcome;
  readonly #channel: Channel;
  readonly #token: Token;
  readonly #pending = new Map<number, Pending>();
  #nextId = 0;
  #silentBeats = 0;

  private constructor(address: string, channel: Channel, welcome: Welcome, token: Token) {
    this.address = address;
    this.welcome = welcome;
    this.#channel = channel;
    this.#token = token;
    // Beats are counted rather than timed, so that a pause of this process is not blamed on the other.
    const watchdog = setInterval(() => {
      if (++this.#silentBeats * welcome.heartbeatMs <= welcome.leaseMs) return;
      channel.close({ code: 'unreachable', phase: 'connect', message: 'the orchestrator fell silent' });
    }, welcome.heartbeatMs);
    channel.listen({
      schema: toClient,
      message: (message) => this.#receive(message),
      close: (why) => {
        clearInterval(watchdog);
        for (const { reject } of this.#pending.values()) reject(new Unanswered(why));
      },
    });
  }

  /** Gives up when the signal fires. */
  static async open(
    address: string,
    { dial, token }: { dial: Dial; token: Token },
    signal: AbortSignal,
    onLeader: (address: string) => void,
  ): Promise<Connection> {
    const channel = new Channel(await dial(address, signal));
    const giveUp = (): void =>
      channel.close({ code: 'unreachable', phase: 'connect', message: 'it did not answer in time' });
    signal.addEventListener('abort', giveUp);
    if (signal.aborted) giveUp();
    try {
      const welcome = await introduce(channel, { token, purpose: 'client', random: systemRandom, onLeader });
      return new Connection(address, channel, welcome, token);
    } catch (error) {
      if (!(error instanceof RootswapError) || error.code !== 'unreachable') throw error;
      throw new RootswapError('unreachable', 'connect', `Cannot reach ${address}: ${error.message}.`);
    } finally {
      signal.removeEventListener('abort', giveUp);
    }
  }

  get closed(): boolean {
    return this.#channel.closed;
  }

  /** Rejects with the orchestrator's RootswapError, or with `Unanswered`. */
  async request<M extends Method>(
    method: M,
    params: Params<M>,
    options: RequestOptions = {},
  ): Promise<Result<M>> {
    const { onEvent, signal, payload = [] } = options;
    const channel = this.#channel;
    if (channel.failure) {
      throw new RootswapError('unreachable', 'connect', `Lost ${this.address}: ${channel.failure.message}`);
    }
    const id = this.#nextId++;
    const body = JSON.stringify({ method, params });
    const signature = this.#token.sign(requestStatement(this.welcome.session, id, body));
    const pending = { ...deferred<unknown>(), onEvent };
    const cancel = (): void => channel.send({ type: 'cancel', id }, [], replyRoute(id, body));
    channel.sendChecked(
      { type: 'request', id, body, signature },
      payload,
      `The ${method} request`,
      requestRoute(id, body),
    );
    this.#pending.set(id, pending);
    signal?.addEventListener('abort', cancel);
    if (signal?.aborted) cancel();
    try {
      return (await pending.promise) as Result<M>;
    } finally {
      this.#pending.delete(id);
      signal?.removeEventListener('abort', cancel);
    }
  }

  close(): void {
    this.#channel.close({ code: 'closed', phase: 'close', message: 'the client was closed' });
  }

  #receive(message: ToClient): void {
    this.#silentBeats = 0;
    if (message.type === 'beat') return;
    if (message.type === 'refused') return this.#channel.close(message.failure);
    const pending = this.#pending.get(message.id);
    if (message.type === 'event') tell(pending?.onEvent, message.event);
    else if (message.type === 'result') pending?.resolve(message.result);
    else pending?.reject(RootswapError.from(message.failure));
  }
}
