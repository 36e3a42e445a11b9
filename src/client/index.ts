// client/ drives an orchestrator on another machine. It imports model/, protocol/ and build/.
import type { Role, TokenInfo, TokenOptions } from '../model/api.js';
import { systemRandom } from '../model/clock.js';
import { checkName } from '../model/names.js';
import { checkNumber, checkOptions } from '../model/options.js';
import { type Method, type Params, requests, type Result } from '../protocol/requests.js';
import type { Dial } from '../protocol/socket.js';
import { checkTokenOptions, holdsToken, newToken, parseToken } from '../protocol/token.js';
import { type DialTls, parseAddresses, websocketDial } from '../protocol/websocket.js';
import type { RequestOptions } from './connection.js';
import { Link } from './link.js';
import { Turns } from './offers.js';
import { RemoteRegistry } from './registry.js';

export type { RequestOptions } from './connection.js';
export type { UploadProgress } from './offers.js';
export type * from './registry.js';
export type { Subscription } from './subscription.js';

export interface ClientOptions {
  /** One address or several; the client finds the leader. Default: `ROOTSWAP_URL`. */
  url?: string | readonly string[] | undefined;
  /** An operator's or a viewer's. Default: `ROOTSWAP_TOKEN`. */
  token?: string | undefined;
  tls?: DialTls | undefined;
  /** How long one address may take to answer. Default 5,000. */
  connectTimeoutMs?: number | undefined;
  /** How long to look for a leader after losing one. Default 30,000. */
  reconnectMs?: number | undefined;
  /** @internal */
  dial?: Dial | undefined;
}

/** An orchestrator as seen from another process. It keeps this one alive until it is closed. */
export class Client {
  readonly #link: Link;
  readonly #turns = new Turns();
  readonly #registries = new Map<string, RemoteRegistry>();

  /** @internal */
  constructor(link: Link) {
    this.#link = link;
  }

  /** The leader's address, as last reached. */
  get url(): string {
    return this.#link.address;
  }

  get role(): Role {
    return this.#link.welcome.role;
  }

  /** @internal */
  get storeId(): string {
    return this.#link.welcome.storeId;
  }

  registry(name: string): RemoteRegistry {
    checkName("A registry's name", name, 'begin');
    let registry = this.#registries.get(name);
    if (!registry) this.#registries.set(name, (registry = new RemoteRegistry(name, this.#link, this.#turns)));
    return registry;
  }

  /** The names of those that the token may see. */
  registries(): Promise<string[]> {
    return this.request('registries', {});
  }

  /** The secret is made here, and only its public key is sent. */
  async createToken(options: TokenOptions): Promise<string> {
    checkTokenOptions(options);
    const { text, publicKey } = newToken(this.#link.welcome.verifier.publicKey, systemRandom);
    const registries = options.registries && [...options.registries];
    await this.request('token.create', { publicKey, options: { ...options, registries } });
    return text;
  }

  listTokens(): Promise<TokenInfo[]> {
    return this.request('token.list', {});
  }

  /** `which` is a token's id, its name if no other has it, or the token itself, of which only the id is sent. */
  async revokeToken(which: string): Promise<TokenInfo> {
    return this.request('token.revoke', { which: holdsToken(which) ? parseToken(which).id : which });
  }

  /** Sends any request of the protocol. One that a viewer may make changes nothing, and is repeated if it is lost. */
  request<M extends Method>(method: M, params: Params<M>, options?: RequestOptions): Promise<Result<M>> {
    const repeatable = requests[method]?.role === 'viewer' || method === 'token.list';
    return this.#link.run(method, repeatable, (connection) => connection.request(method, params, options));
  }

  /** Ends watchers and subscriptions too. A push that has begun goes on in the orchestrator. */
  async close(): Promise<void> {
    this.#link.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/**
 * Connects to an orchestrator. Rejects at once if nothing answers, the token is refused or the key does not match.
 *
 * @example
 * const client = await connectClient({ url: 'wss://deploy.example.com', token });
 * await client.registry('shop').push('./logic', { onProgress: console.log });
 * await client.close();
 */
export async function connectClient(options: ClientOptions = {}): Promise<Client> {
  const known = ['url', 'token', 'tls', 'connectTimeoutMs', 'reconnectMs', 'dial'];
  checkOptions('connectClient', options, known, 'connect');
  const { url = process.env.ROOTSWAP_URL ?? [], token = process.env.ROOTSWAP_TOKEN, tls } = options;
  const link = new Link({
    addresses: parseAddresses(url),
    token: parseToken(token),
    dial: options.dial ?? websocketDial({ tls }),
    connectTimeoutMs: checkNumber('connectTimeoutMs', options.connectTimeoutMs ?? 5000, 1, 'connect'),
    reconnectMs: checkNumber('reconnectMs', options.reconnectMs ?? 30_000, 0, 'connect'),
  });
  await link.open();
  return new Client(link);
}
