// What the two sides of a connection sign. The inspector's page shares this file, so it may not need Node.

/** What is signed: a purpose, so that no signature can stand for another kind, and then the facts. */
export type Statement = readonly [purpose: string, ...facts: (string | number | boolean | null)[]];

/** What a dialler asks to connect as. */
interface Claim {
  purpose: string;
  registry: string | null;
}

/** The version of the wire protocol. Every version keeps `challenge.protocols` and `prove.protocol`. */
export const protocolVersion = 1;

export const textOf = (statement: Statement): string => `rootswap ${JSON.stringify(statement)}`;

export const sessionOf = (challenged: string, answered: string): string => `${challenged}.${answered}`;

export function proofStatement(storeKey: string, session: string, { purpose, registry }: Claim): Statement {
  return ['prove', protocolVersion, storeKey, session, purpose, registry];
}

export function welcomeStatement(
  session: string,
  { key, purpose, registry }: Claim & { key: string },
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
