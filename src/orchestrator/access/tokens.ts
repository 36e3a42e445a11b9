import * as z from '../../model/zod.js';
import type { TokenInfo, TokenOptions } from '../../model/api.js';
import type { Clock, Random } from '../../model/clock.js';
import type { Logger } from '../../model/logger.js';
import { clip, RootswapError } from '../../model/errors.js';
import { invalidOption } from '../../model/options.js';
import { checkTokenOptions, holdsToken, newToken, parseToken, roles, tokenId } from '../../protocol/token.js';
import type { Store, Write } from '../../store/store.js';

/** What the token table needs of a term. */
export interface TokenTerm {
  write(registry: string, write: Write): Promise<void>;
}

export interface TokenNeeds {
  store: Pick<Store, 'records'>;
  signer: { publicKey: string };
  clock: Clock;
  random: Random;
  logger: Logger;
  leading(): Promise<TokenTerm>;
}

const storedToken = z.object({
  format: z.literal(1),
  publicKey: z.string(),
  name: z.string(),
  role: z.enum(roles),
  registries: z.nullable(z.array(z.string())),
  createdAt: z.number(),
  expiresAt: z.nullable(z.number()),
});
type StoredToken = z.infer<typeof storedToken>;
type Table = Map<string, StoredToken>;

function infoOf(id: string, { name, role, registries, createdAt, expiresAt }: StoredToken): TokenInfo {
  return { id, name, role, registries: registries && [...registries], createdAt, expiresAt };
}

const keyInUse = (): RootswapError => invalidOption('A token with that key exists already.', 'start');

export function checkRegistryAllowed(token: TokenInfo, registry: string): void {
  if (!token.registries || token.registries.includes(registry)) return;
  const allowed = clip(token.registries.join(', '), 300);
  const message = `The token is not allowed to use the registry ${registry}, only: ${allowed}.`;
  throw new RootswapError('forbidden', 'connect', message);
}

/** The token table. It holds public keys only, and is read from the store again for each term. */
export class Tokens {
  readonly #needs: TokenNeeds;
  readonly #revoked: (id: string) => void;
  readonly #tables = new WeakMap<TokenTerm, Promise<Table>>();
  /** Tokens that are not stored: see `lend`. */
  readonly #lent: Table = new Map();

  constructor(needs: TokenNeeds, revoked: (id: string) => void) {
    this.#needs = needs;
    this.#revoked = revoked;
  }

  /** The token is returned once and kept nowhere. */
  async create(options: TokenOptions): Promise<string> {
    const { text, publicKey } = newToken(this.#needs.signer.publicKey, this.#needs.random);
    await this.register(publicKey, options);
    return text;
  }

  /** Admits a token that a client made, so that its secret need not cross the wire. */
  async register(publicKey: string, options: TokenOptions): Promise<TokenInfo> {
    const { id, stored } = this.#describe(publicKey, options);
    const term = await this.#needs.leading();
    const table = await this.#table(term);
    if (table.has(id)) throw keyInUse();
    const expired = this.#expired(table);
    await term.write('', {
      put: [{ kind: 'token', id, value: stored }],
      remove: expired.map((id) => ({ kind: 'token', id })),
    });
    for (const id of expired) table.delete(id);
    table.set(id, stored);
    this.#needs.logger.info({ tokenId: id, role: stored.role }, 'token created');
    return infoOf(id, stored);
  }

  /** A token that only this process knows, for its own agents and tickets. It is not listed. */
  lend(options: TokenOptions): string {
    const { text, publicKey } = newToken(this.#needs.signer.publicKey, this.#needs.random);
    this.lendTo(publicKey, options);
    return text;
  }

  lendTo(publicKey: string, options: TokenOptions): TokenInfo {
    const { id, stored } = this.#describe(publicKey, options);
    for (const id of this.#expired(this.#lent)) this.#lent.delete(id);
    this.#lent.set(id, stored);
    return infoOf(id, stored);
  }

  /** Those that have not expired, oldest first. */
  async list(): Promise<TokenInfo[]> {
    const table = await this.#table(await this.#needs.leading());
    return [...table]
      .filter(([, stored]) => !this.#hasExpired(stored))
      .map(([id, stored]) => infoOf(id, stored))
      .sort((a, b) => a.createdAt - b.createdAt);
  }

  /** `which` is a token's id, its name if no other has it, or the token itself. */
  async revoke(which: string): Promise<TokenInfo> {
    if (typeof which !== 'string') throw invalidOption("Give a token's id or name to revoke it.", 'start');
    const wanted = holdsToken(which) ? parseToken(which).id : which;
    const term = await this.#needs.leading();
    const table = await this.#table(term);
    const matches = table.has(wanted)
      ? [wanted]
      : [...table.keys()].filter((id) => table.get(id)!.name === wanted && !this.#hasExpired(table.get(id)!));
    if (matches.length !== 1) {
      // What was given is not repeated: it may be part of a secret.
      const message = matches.length
        ? `Several tokens have that name. Give one id: ${clip(matches.join(', '), 300)}.`
        : 'No token has that id or name. `rootswap token list` shows them.';
      throw invalidOption(message, 'start');
    }
    const id = matches[0]!;
    const info = infoOf(id, table.get(id)!);
    await term.write('', { remove: [{ kind: 'token', id }] });
    table.delete(id);
    this.#needs.logger.info({ tokenId: id, role: info.role }, 'token revoked');
    this.#revoked(id);
    return info;
  }

  /** The check for one term. It is synchronous, so nothing can be revoked between a check and its use. */
  async checker(term: TokenTerm): Promise<(publicKey: string) => TokenInfo> {
    const table = await this.#table(term);
    return (publicKey) => {
      const id = tokenId(publicKey);
      const stored = table.get(id) ?? this.#lent.get(id);
      if (stored?.publicKey !== publicKey) {
        const message = 'The token was refused: it was revoked, has expired, or was never issued here.';
        throw new RootswapError('unauthorized', 'connect', message);
      }
      if (this.#hasExpired(stored)) {
        const message = `The token expired at ${new Date(stored.expiresAt!).toISOString()}.`;
        throw new RootswapError('unauthorized', 'connect', message);
      }
      return infoOf(id, stored);
    };
  }

  #describe(publicKey: string, options: TokenOptions): { id: string; stored: StoredToken } {
    checkTokenOptions(options);
    const { role, name, registries, expiresInMs } = options;
    const id = tokenId(publicKey);
    if (this.#lent.has(id)) throw keyInUse();
    const createdAt = this.#needs.clock.wall();
    const stored: StoredToken = {
      format: 1,
      publicKey,
      name: name ?? `${role}-${id}`,
      role,
      registries: registries ? [...new Set(registries)] : null,
      createdAt,
      expiresAt: expiresInMs === undefined ? null : createdAt + Math.ceil(expiresInMs),
    };
    return { id, stored };
  }

  #hasExpired({ expiresAt }: StoredToken): boolean {
    return expiresAt !== null && expiresAt <= this.#needs.clock.wall();
  }

  #expired(table: Table): string[] {
    return [...table].filter(([, stored]) => this.#hasExpired(stored)).map(([id]) => id);
  }

  #table(term: TokenTerm): Promise<Table> {
    let table = this.#tables.get(term);
    if (!table) {
      table = this.#load();
      this.#tables.set(term, table);
      table.catch(() => this.#tables.delete(term));
    }
    return table;
  }

  async #load(): Promise<Table> {
    const table: Table = new Map();
    for (const [id, value] of await this.#needs.store.records('', 'token')) {
      const { data } = storedToken.safeParse(value);
      if (data) table.set(id, data);
      else
        this.#needs.logger.warn({ tokenId: id }, 'a token in the store cannot be read, and lets no one in');
    }
    return table;
  }
}
