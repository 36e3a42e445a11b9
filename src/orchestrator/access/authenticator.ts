// access/ decides who may connect: the token table and the handshake. It may import model/, protocol/ and store/.
import type { TokenInfo } from '../../model/api.js';
import { maxDelayMs } from '../../model/clock.js';
import { type Failure, RootswapError, toFailure } from '../../model/errors.js';
import { Channel } from '../../protocol/channel.js';
import { invalidMessage } from '../../protocol/frames.js';
import {
  channelLimits,
  fromDialler,
  newNonce,
  proof,
  type Proof,
  protocolMismatch,
  type Purpose,
  type Terms,
} from '../../protocol/handshake.js';
import {
  leaderStatement,
  proofStatement,
  protocolVersion,
  sessionOf,
  welcomeStatement,
} from '../../protocol/statements.js';
import type { Signer, Verifier } from '../../protocol/keys.js';
import type { Socket } from '../../protocol/socket.js';
import type { Store } from '../../store/store.js';
import type { Settings } from '../settings.js';
import { checkRegistryAllowed, type TokenNeeds, Tokens, type TokenTerm } from './tokens.js';

/** What the handshake needs of a term. */
interface AdmittingTerm extends TokenTerm {
  epoch: number;
  signal: AbortSignal;
  find(registry: string): { committedGeneration: number } | undefined;
  registry(name: string): { join(channel: Channel, local: boolean): void };
}

interface AuthenticatorNeeds extends TokenNeeds {
  store: Pick<Store, 'records' | 'identity' | 'shared'>;
  signer: Signer;
  settings: Pick<Settings, 'heartbeatMs' | 'leaseMs' | 'limits'>;
  /** The leader's address, if it is known. */
  leader: string | null;
  leading(): Promise<AdmittingTerm>;
  events: {
    on(name: 'lead', listener: (term: AdmittingTerm) => void): unknown;
    on(name: 'follow', listener: () => void): unknown;
  };
}

/** Who is at the other end of a client's channel. */
export interface Caller {
  session: string;
  /** Checks the signatures of the token's holder. */
  verifier: Verifier;
  /** The token as it stands now. Rejects once it is revoked or has expired, or this orchestrator does not lead. */
  token(): Promise<TokenInfo>;
}

export interface AuthenticatorOptions {
  /** Takes over a client's channel right after its welcome. Default: clients are refused. */
  serveClient?: ((channel: Channel, caller: Caller) => void) | undefined;
}

export interface Arrival {
  /** The agent runs in this process. */
  local?: boolean | undefined;
  /** For the log. */
  peer?: string | undefined;
  /** Called as the welcome is sent. Until then the peer is not authenticated. */
  welcomed?: (() => void) | undefined;
}

interface Admitted {
  purpose: Purpose;
  publicKey: string;
  tokenId: string;
}

const failure = (code: Failure['code'], message: string): Failure => ({ code, phase: 'connect', message });
const closing = failure('closed', 'The orchestrator is closing.');
const cutOff = failure('not-leader', 'This orchestrator no longer leads: its store is unavailable.');
/** The longest that clients stay for a new term. A leader whose store answers has one well within this. */
const longestGapMs = 1000;

function refuse(channel: Channel, why: Failure, leader?: { address: string; signature: string }): void {
  channel.send({ type: 'refused', failure: why, leader });
  channel.close(why);
}

/** The orchestrator's side of the handshake. A connection lasts only as long as its token holds. */
export class Authenticator {
  readonly tokens: Tokens;
  readonly #needs: AuthenticatorNeeds;
  readonly #serveClient: AuthenticatorOptions['serveClient'];
  /** Oldest first. */
  readonly #pending = new Set<Channel>();
  readonly #admitted = new Map<Channel, Admitted>();
  #closed = false;
  /** A term has ended and the store has not said who leads, so clients are sent to look elsewhere. */
  #cutOff = false;
  #gapTimer: unknown;
  readonly #watched = new WeakSet<AbortSignal>();
  /** Each turns away a client's handshake or request that waits for a term. */
  readonly #waiting = new Set<(error: RootswapError) => void>();

  constructor(needs: AuthenticatorNeeds, { serveClient }: AuthenticatorOptions = {}) {
    this.#needs = needs;
    this.#serveClient = serveClient;
    this.tokens = new Tokens(needs, (id) => this.#revoked(id));
    needs.events.on('lead', (term) => {
      this.#endGap();
      this.#watch(term);
      void this.#review(term);
    });
    needs.events.on('follow', () => {
      this.#endGap();
      this.#refuseClients(failure('not-leader', 'This orchestrator no longer leads.'));
    });
  }

  /** Resolves with whether the peer was let in. Never rejects. */
  accept(socket: Socket, arrival: Arrival = {}): Promise<boolean> {
    const { clock, random, signer, logger, settings } = this.#needs;
    const { handshakeMs, pendingHandshakes } = settings.limits;
    const channel = new Channel(socket);
    const nonce = newNonce(random);

    // Drop the oldest pending handshake, not the newest, so that silent connections cannot lock out a real one.
    if (this.#pending.size >= pendingHandshakes) {
      const [oldest] = this.#pending;
      this.#pending.delete(oldest!);
      const message = `More than ${pendingHandshakes} handshakes are pending (limits.pendingHandshakes).`;
      refuse(oldest!, failure('limit-exceeded', message));
    }
    this.#pending.add(channel);
    const timer = clock.setTimeout(() => {
      refuse(channel, failure('timeout', `The handshake took over ${handshakeMs} ms (limits.handshakeMs).`));
    }, handshakeMs);

    return new Promise((resolve) => {
      const settle = (admitted: boolean): void => {
        clock.clearTimeout(timer);
        this.#pending.delete(channel);
        resolve(admitted);
      };
      let answered = false;
      channel.listen({
        schema: fromDialler,
        message: (message) => {
          if (answered) throw invalidMessage('the handshake is out of order');
          answered = true;
          this.#admit(channel, nonce, message, arrival).then(
            () => settle(!channel.closed),
            (error: unknown) => refuse(channel, toFailure(error, 'internal', 'connect')),
          );
        },
        close: ({ code, message }) => {
          settle(false);
          const routine = code === 'unreachable' || code === 'not-leader' || code === 'closed';
          logger[routine ? 'debug' : 'warn']({ peer: arrival.peer, code }, `connection refused: ${message}`);
        },
      });
      if (this.#closed) refuse(channel, closing);
      else channel.send({ type: 'challenge', protocols: [protocolVersion], key: signer.publicKey, nonce });
    });
  }

  /** Ends every connection, and refuses new ones. */
  close(): void {
    this.#closed = true;
    this.#endGap();
    for (const channel of this.#pending) refuse(channel, closing);
    for (const channel of this.#admitted.keys()) this.#dismiss(channel, closing);
  }

  #watch({ signal }: AdmittingTerm): void {
    // Only a shared store can have another leader.
    if (!this.#needs.store.shared || this.#watched.has(signal)) return;
    this.#watched.add(signal);
    signal.addEventListener('abort', () => this.#beginGap());
  }

  #beginGap(): void {
    if (this.#closed) return;
    const { clock, settings } = this.#needs;
    const sendAway = (): void => {
      this.#cutOff = true;
      for (const reject of this.#waiting) reject(RootswapError.from(cutOff));
      // Requests that never began are told so first, which lets their clients send them to the next leader.
      this.#gapTimer = clock.setTimeout(() => this.#refuseClients(cutOff), 0);
    };
    this.#gapTimer = clock.setTimeout(sendAway, Math.min(longestGapMs, settings.leaseMs / 4));
  }

  #endGap(): void {
    this.#cutOff = false;
    if (this.#gapTimer !== undefined) this.#needs.clock.clearTimeout(this.#gapTimer);
    this.#gapTimer = undefined;
  }

  #refuseClients(why: Failure): void {
    for (const [channel, { purpose }] of this.#admitted) if (purpose === 'client') refuse(channel, why);
  }

  #termForClient(): Promise<AdmittingTerm> {
    if (this.#cutOff) return Promise.reject(RootswapError.from(cutOff));
    return new Promise((resolve, reject) => {
      this.#waiting.add(reject);
      void this.#needs
        .leading()
        .then(resolve, reject)
        .finally(() => this.#waiting.delete(reject));
    });
  }

  async #admit(
    channel: Channel,
    nonce: string,
    message: { protocol: number },
    arrival: Arrival,
  ): Promise<void> {
    const { signer, store, settings } = this.#needs;
    if (message.protocol !== protocolVersion) {
      throw protocolMismatch(protocolVersion, message.protocol, 'agent or client');
    }
    const { data: claim } = proof.safeParse(message);
    if (!claim || (claim.purpose === 'target') !== (claim.registry !== null)) {
      throw invalidMessage('its proof has no known form');
    }
    const session = sessionOf(nonce, claim.nonce);
    const verifier = signer.verifierOf(claim.key);
    if (!verifier.verify(proofStatement(signer.publicKey, session, claim), claim.signature)) {
      throw new RootswapError('unauthorized', 'connect', 'The token was refused: its proof is wrong.');
    }

    const leading = claim.purpose === 'client' ? this.#termForClient() : this.#needs.leading();
    const term = await leading.catch((error: unknown) => {
      const address = this.#cutOff ? null : this.#needs.leader;
      const leader = address
        ? { address, signature: signer.sign(leaderStatement(session, address)) }
        : undefined;
      refuse(channel, toFailure(error, 'not-leader', 'connect'), leader);
    });
    if (!term) return;
    // The first term begins before there is an authenticator to hear of it.
    this.#watch(term);
    const check = await this.tokens.checker(term);
    if (channel.closed) return;
    if (term.signal.aborted) throw new RootswapError('not-leader', 'connect', 'The leader is changing.');
    const token = check(claim.key);
    this.#checkPurpose(token, claim);

    const { heartbeatMs, leaseMs, limits } = settings;
    const terms = JSON.stringify({
      storeId: store.identity.storeId,
      epoch: term.epoch,
      role: token.role,
      floor: claim.registry === null ? 0 : (term.find(claim.registry)?.committedGeneration ?? 0),
      heartbeatMs,
      leaseMs,
      ...(claim.purpose === 'client' && { origins: true, patches: true }),
      limits,
      flow: claim.flow,
    } satisfies Terms);
    channel.send({ type: 'welcome', terms, signature: signer.sign(welcomeStatement(session, claim, terms)) });
    channel.limits = channelLimits(limits);
    if (claim.flow) channel.controlFlow(this.#needs.clock, leaseMs);
    arrival.welcomed?.();
    this.#track(
      channel,
      { purpose: claim.purpose, publicKey: claim.key, tokenId: token.id },
      token.expiresAt,
    );

    if (claim.registry !== null) return term.registry(claim.registry).join(channel, arrival.local ?? false);
    this.#serveClient?.(channel, {
      session,
      verifier,
      token: async () => (await this.tokens.checker(await this.#termForClient()))(claim.key),
    });
  }

  #checkPurpose(token: TokenInfo, { registry }: Proof): void {
    const forbidden = (message: string): RootswapError => new RootswapError('forbidden', 'connect', message);
    if (registry !== null) {
      if (token.role !== 'agent') {
        throw forbidden(`A target needs a token with the role agent; this one has the role ${token.role}.`);
      }
      checkRegistryAllowed(token, registry);
    } else if (token.role === 'agent') {
      throw forbidden(
        'A token with the role agent can only connect a target. Use an operator or viewer token.',
      );
    } else if (!this.#serveClient) throw forbidden('This orchestrator serves no clients.');
  }

  #track(channel: Channel, admitted: Admitted, expiresAt: number | null): void {
    const { clock } = this.#needs;
    let timer: unknown;
    const watchExpiry = (at: number): void => {
      const left = at - clock.wall();
      if (left > 0) timer = clock.setTimeout(() => watchExpiry(at), Math.min(left, maxDelayMs));
      else this.#dismiss(channel, failure('unauthorized', 'The token has expired.'));
    };
    this.#admitted.set(channel, admitted);
    channel.onClose(() => {
      this.#admitted.delete(channel);
      if (timer !== undefined) clock.clearTimeout(timer);
    });
    if (expiresAt !== null) watchExpiry(expiresAt);
  }

  /** A target is not told why: it dials again, and the handshake tells it. */
  #dismiss(channel: Channel, why: Failure): void {
    if (this.#admitted.get(channel)?.purpose === 'client') refuse(channel, why);
    else channel.close(why);
  }

  #revoked(id: string): void {
    const why = failure('unauthorized', 'The token was revoked.');
    for (const [channel, { tokenId, purpose }] of this.#admitted) {
      if (tokenId !== id) continue;
      // A client that revoked its own token gets its answer first. It can ask nothing more meanwhile.
      if (purpose === 'client') this.#needs.clock.setTimeout(() => this.#dismiss(channel, why), 0);
      else this.#dismiss(channel, why);
    }
  }

  /**
   * Checks every open connection's token again in a new term. Clients stay connected across terms, and a
   * revocation whose write went unanswered shows only in the table that the new term reads.
   */
  async #review(term: TokenTerm): Promise<void> {
    if (this.#admitted.size === 0) return;
    const check = await this.tokens.checker(term).catch((error: unknown) => () => {
      throw error;
    });
    for (const [channel, { publicKey }] of this.#admitted) {
      try {
        check(publicKey);
      } catch (error) {
        this.#dismiss(channel, toFailure(error, 'store-unavailable', 'connect'));
      }
    }
  }
}
