// What the two sides of a connection sign. The inspector's page shares this file, so it may not need Node.
import type { Proof } from './handshake.js';
import type { Statement } from './keys.js';

/** The version of the wire protocol. Every version keeps `challenge.protocols` and `prove.protocol`. */
export const protocolVersion = 1;

export const textOf = (statement: Statement): string => `rootswap ${JSON.stringify(statement)}`;

export const sessionOf = (challenged: string, answered: string): string => `${challenged}.${answered}`;

export function proofStatement(
  storeKey: string,
  session: string,
  { purpose, registry }: Pick<Proof, 'purpose' | 'registry'>,
): Statement {
  return ['prove', protocolVersion, storeKey, session, purpose, registry];
}

export function welcomeStatement(
  session: string,
  { key, purpose, registry }: Pick<Proof, 'key' | 'purpose' | 'registry'>,
  terms: string,
): Statement {
  return ['welcome', protocolVersion, session, key, purpose, registry, terms];
}

export const leaderStatement = (session: string, address: string): Statement => ['leader', session, address];

export const requestStatement = (session: string, id: number, body: string): Statement => [
  'request',
  session,
  id,
  body,
];
