import type { Role } from '../../src/model/api.js';
import { type ErrorCode, RootswapError, toFailure } from '../../src/model/errors.js';
import type { Terms } from '../../src/protocol/handshake.js';
import type { Method, Params, Result, ToClient } from '../../src/protocol/requests.js';
import * as statements from '../../src/protocol/statements.js';
import { decoder, encode } from './frames.js';
import { randomText, type Token, verify } from './token.js';

type Incoming =
  | ToClient
  | { type: 'challenge'; protocols: number[]; key: string; nonce: string }
  | { type: 'welcome'; terms: string; signature: string };

interface Refusal {
  leader?: { address: string; signature: string } | undefined;
}

interface Pending {
  resolve(result: unknown): void;
  reject(error: Error): void;
  onEvent?: ((event: unknown) => void) | undefined;
}

const failure = (code: ErrorCode, message: string): RootswapError =>
  new RootswapError(code, 'connect', message);

/** A request was sent and the connection ended before its answer, so it may have been carried out. */
export class Unanswered extends Error {
  declare readonly cause: RootswapError;
}

interface Following {
  onEvent?(event: unknown): void;
  /** Ends a request that sends events for ever. It then resolves. */
  signal?: AbortSignal;
}

/** One socket to the orchestrator that served this page, with the handshake of any client. */
export class Connection {
  role: Role = 'viewer';
  /** Set if a standby refused the handshake. `leader` is there if the store's key vouches for the address. */
  standby: { leader: string | undefined } | undefined;
  /** Resolves at the welcome. */
  readonly opened: Promise<unknown>;
  readonly #token: Token;
  readonly #socket: WebSocket;
  /** The handshake waits under the id 0. */
  readonly #pending = new Map<number, Pending>();
  #lastId = 0;
  #proved: { session: string; storeKey: string } | undefined;
  #welcomed = false;
  #silenceLimitMs = 10_000;
  #watchdog: number | undefined;
  #ended: RootswapError | undefined;

  constructor(token: Token) {
    this.#token = token;
    this.opened = new Promise((resolve, reject) => this.#pending.set(0, { resolve, reject }));
    this.#socket = new WebSocket(new URL('.', location.href).href.replace(/^http/, 'ws'));
    this.#socket.binaryType = 'arraybuffer';
    this.#socket.onclose = () => this.close(failure('unreachable', 'The orchestrator cannot be reached.'));
    const decode = decoder();
    this.#socket.onmessage = ({ data }: MessageEvent<ArrayBuffer>) => {
      try {
        const message = decode(new Uint8Array(data));
        if (message) this.#receive(message as Incoming);
        this.#expectMore();
      } catch (error) {
        this.close(RootswapError.from(toFailure(error, 'invalid-message', 'connect')));
      }
    };
    this.#expectMore();
  }

  request<M extends Method>(
    method: M,
    params: Params<M>,
    { onEvent, signal }: Following = {},
  ): Promise<Result<M>> {
    if (this.#ended) return Promise.reject(this.#ended);
    const id = ++this.#lastId;
    const body = JSON.stringify({ method, params });
    const signature = this.#token.sign(statements.requestStatement(this.#proved!.session, id, body));
    this.#socket.send(encode({ type: 'request', id, body, signature }));
    return new Promise((resolve, reject) => {
      this.#pending.set(id, { resolve: resolve as Pending['resolve'], reject, onEvent });
      signal?.addEventListener('abort', () => {
        if (!this.#pending.delete(id)) return;
        this.#socket.send(encode({ type: 'cancel', id }));
        resolve(undefined as Result<M>);
      });
    });
  }

  close(why = failure('closed', 'The connection was closed.')): void {
    this.#ended ??= why;
    clearTimeout(this.#watchdog);
    this.#socket.onmessage = null;
    this.#socket.close();
    const unanswered = new Unanswered(this.#ended.message, { cause: this.#ended });
    for (const [id, { reject }] of this.#pending) reject(id === 0 ? this.#ended : unanswered);
    this.#pending.clear();
  }

  /** The orchestrator sends beats, so silence means that what the page shows is no longer live. */
  #expectMore(): void {
    clearTimeout(this.#watchdog);
    const giveUp = (): void => this.close(failure('unreachable', 'The orchestrator has gone silent.'));
    this.#watchdog = window.setTimeout(giveUp, this.#silenceLimitMs);
  }

  #receive(message: Incoming): void {
    if (message.type === 'refused') {
      if (message.failure.code === 'not-leader' && !this.#welcomed) this.#noteStandby(message as Refusal);
      throw RootswapError.from(message.failure);
    }
    if (!this.#welcomed) return this.#shakeHands(message);
    if (!('id' in message)) return;
    const pending = this.#pending.get(message.id);
    if (message.type === 'event') return pending?.onEvent?.(message.event);
    this.#pending.delete(message.id);
    if (message.type === 'result') pending?.resolve(message.result);
    else pending?.reject(RootswapError.from(message.failure));
  }

  #noteStandby({ leader }: Refusal): void {
    if (!this.#proved) return;
    const { session, storeKey } = this.#proved;
    const signed =
      leader && verify(storeKey, statements.leaderStatement(session, leader.address), leader.signature);
    this.standby = { leader: signed ? leader.address : undefined };
  }

  #shakeHands(message: Incoming): void {
    const { protocolVersion: protocol } = statements;
    const claim = { key: this.#token.publicKey, purpose: 'client', registry: null } as const;
    if (message.type === 'challenge') {
      if (!message.protocols.includes(protocol)) {
        throw failure('protocol-mismatch', 'The orchestrator was upgraded: reload this page.');
      }
      if (!this.#token.trusts(message.key)) {
        throw failure('key-mismatch', 'The token is for another orchestrator, or its store was replaced.');
      }
      const nonce = randomText(16);
      const session = statements.sessionOf(message.nonce, nonce);
      this.#proved = { session, storeKey: message.key };
      const signature = this.#token.sign(statements.proofStatement(message.key, session, claim));
      return this.#socket.send(encode({ type: 'prove', protocol, ...claim, nonce, signature }));
    }
    if (message.type !== 'welcome' || !this.#proved) throw new Error('The handshake is out of order.');
    const { session, storeKey } = this.#proved;
    if (!verify(storeKey, statements.welcomeStatement(session, claim, message.terms), message.signature)) {
      throw failure('key-mismatch', "The orchestrator could not prove that it holds the token's key.");
    }
    const { role, leaseMs } = JSON.parse(message.terms) as Terms;
    this.role = role;
    this.#silenceLimitMs = Math.max(leaseMs, 5000);
    this.#welcomed = true;
    this.#pending.get(0)?.resolve(undefined);
    this.#pending.delete(0);
  }
}
