import { hash } from 'node:crypto';
import type { Role, TokenOptions } from '../model/api.js';
import type { Random } from '../model/clock.js';
import { RootswapError } from '../model/errors.js';
import { checkName } from '../model/names.js';
import { checkOptions, invalidOption } from '../model/options.js';
import { Signer, type Verifier } from './keys.js';
import type { Statement } from './statements.js';

export const roles = ['agent', 'operator', 'viewer'] as const satisfies Role[];
/** A hundred years. */
const maxLifeMs = 100 * 365 * 24 * 3600 * 1000;

const form = /^rs1\.([\w-]{43})\.([\w-]{43})$/;

export const fingerprintOf = (publicKey: string): string => hash('sha256', publicKey, 'base64url');

/** The public name of the token whose secret has this public key. */
export const tokenId = (publicKey: string): string => hash('sha256', publicKey, 'hex').slice(0, 16);

/** A parsed token. Its secret lies in a private field, out of reach of `util.inspect` and JSON. */
export class Token {
  readonly id: string;
  readonly #fingerprint: string;
  readonly #signer: Signer;

  constructor(fingerprint: string, signer: Signer) {
    this.#fingerprint = fingerprint;
    this.#signer = signer;
    this.id = tokenId(this.#signer.publicKey);
  }

  /** What the token table keeps in place of the secret. */
  get publicKey(): string {
    return this.#signer.publicKey;
  }

  /** Whether this is the key of the store that issued the token. */
  trusts(publicKey: string): boolean {
    return fingerprintOf(publicKey) === this.#fingerprint;
  }

  sign(statement: Statement): string {
    return this.#signer.sign(statement);
  }

  verifierOf(publicKey: string): Verifier {
    return this.#signer.verifierOf(publicKey);
  }
}

/** `rs1.<fingerprint of the store's public key>.<the holder's Ed25519 seed>` */
export function formatToken(storeKey: string, seed: Buffer): string {
  return `rs1.${fingerprintOf(storeKey)}.${seed.toString('base64url')}`;
}

export function newToken(storeKey: string, random: Random): { text: string; publicKey: string } {
  const seed = random(32);
  return { text: formatToken(storeKey, seed), publicKey: new Signer(seed).publicKey };
}

/** For text that may be a token given in the wrong place, and so must not be repeated in an error. */
export function holdsToken(text: string): boolean {
  return /rs\d+\.[\w-]{20,}\./.test(text);
}

export function parseToken(text: unknown): Token {
  if (typeof text !== 'string' || text.trim() === '') {
    throw invalidOption(
      'A token is needed, as a string: pass `token` or set ROOTSWAP_TOKEN. `rootswap token create` makes one.',
      'connect',
    );
  }
  const [, fingerprint, secret = ''] = form.exec(text.trim()) ?? [];
  const seed = Buffer.from(secret, 'base64url');
  // Base64 has spare bits at its end; a token has one spelling.
  if (fingerprint && seed.toString('base64url') === secret) return new Token(fingerprint, new Signer(seed));
  const why = /^rs(?!1\.)\d+\./.test(text.trim())
    ? 'was made by a newer rootswap: upgrade this side'
    : 'is not a rootswap token, or was not copied whole: one starts with "rs1." and has 91 characters';
  throw new RootswapError('unauthorized', 'connect', `The token ${why}.`);
}

export function checkTokenOptions(options: TokenOptions): void {
  checkOptions('createToken', options, ['role', 'name', 'registries', 'expiresInMs'], 'start');
  const { role, name, registries, expiresInMs } = options;
  if (!roles.includes(role)) throw invalidOption("role must be 'agent', 'operator' or 'viewer'.", 'start');
  if (name !== undefined) checkName("A token's name", name, 'start');
  if (registries !== undefined) {
    if (!Array.isArray(registries) || registries.length === 0) {
      throw invalidOption('registries must list at least one name. Leave it out to allow all.', 'start');
    }
    for (const registry of registries) checkName("A registry's name", registry, 'start');
  }
  if (
    expiresInMs !== undefined &&
    !(Number.isFinite(expiresInMs) && expiresInMs > 0 && expiresInMs <= maxLifeMs)
  ) {
    throw invalidOption('expiresInMs must be a number of milliseconds above 0, up to 100 years.', 'start');
  }
}
