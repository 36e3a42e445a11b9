// Tokens as `src/protocol/token.ts` has them. Web Crypto is missing on a plain http address, so it is not used.
import * as ed from '@noble/ed25519';
import { sha256, sha512 } from '@noble/hashes/sha2.js';
import type { Statement } from '../../src/protocol/statements.js';
import { textOf } from '../../src/protocol/statements.js';

ed.hashes.sha512 = sha512;

const utf8 = (text: string): Uint8Array => new TextEncoder().encode(text);
const toText = (bytes: Uint8Array): string =>
  btoa(String.fromCharCode(...bytes))
    .replaceAll('+', '-')
    .replaceAll('/', '_')
    .replaceAll('=', '');
const toBytes = (text: string): Uint8Array =>
  Uint8Array.from(atob(text.replaceAll('-', '+').replaceAll('_', '/')), (char) => char.charCodeAt(0));

export const randomText = (bytes: number): string => toText(crypto.getRandomValues(new Uint8Array(bytes)));

export const verify = (publicKey: string, statement: Statement, signature: string): boolean =>
  ed.verify(toBytes(signature), utf8(textOf(statement)), toBytes(publicKey));

export interface Token {
  text: string;
  publicKey: string;
  trusts(storeKey: string): boolean;
  sign(statement: Statement): string;
  /** A token for the same store with a new secret, which the orchestrator does not know yet. */
  sibling(): Token;
}

export function parseToken(given: string): Token | undefined {
  const [text, fingerprint, secret] = /^rs1\.([\w-]{43})\.([\w-]{43})$/.exec(given.trim()) ?? [];
  if (!text || !secret) return undefined;
  const seed = toBytes(secret);
  return {
    text,
    publicKey: toText(ed.getPublicKey(seed)),
    trusts: (storeKey) => toText(sha256(utf8(storeKey))) === fingerprint,
    sign: (statement) => toText(ed.sign(utf8(textOf(statement)), seed)),
    sibling: () => parseToken(`rs1.${fingerprint}.${randomText(32)}`)!,
  };
}
