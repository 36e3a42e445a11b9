/** Reads the head of a request before Node's parser does, to choose the process that serves it. */

import { canaryHeader } from '../../../model/canary.js';
import { hashKey, sideOf } from '../../../model/trial-side.js';
import type { Offer, TrialTerms } from '../messages.js';
import { sessionOf } from './sessions.js';

type Header = (name: string) => string | undefined;

/** Undefined for a request that belongs to no session. */
export function keyOf({ key }: TrialTerms, header: Header, address: string | undefined): string | undefined {
  if (key?.from === 'address') return address?.replace(/^::ffff:/, '');
  if (key?.from === 'header') {
    // Each proxy appends to X-Forwarded-For, so only its first entry is the same for every path of a client.
    const value = header(key.name);
    return (key.name === 'x-forwarded-for' ? value?.split(',', 1)[0]!.trim() : value) || undefined;
  }
  if (!key) return undefined;
  const cookies = (header('cookie') ?? '').split(';').map((cookie) => cookie.trim());
  return cookies.find((cookie) => cookie.startsWith(`${key.name}=`))?.slice(key.name.length + 1) || undefined;
}

/** Reads `rawHeaders`, which unlike `headers` the app does not change. */
export const headerIn =
  (raw: readonly string[]): Header =>
  (name) =>
    raw.filter((_, index) => index % 2 === 1 && raw[index - 1]!.toLowerCase() === name).join('; ');

export function carriesSecret({ secret }: TrialTerms, header: Header): boolean {
  const given = header(canaryHeader);
  if (!given) return false;
  const [a, b] = [Buffer.from(given), Buffer.from(secret)];
  // Importing node:crypto would slow every start.
  return a.length === b.length && process.getBuiltinModule('node:crypto').timingSafeEqual(a, b);
}

/** Why the request that begins with `head` should go to the candidate, if it should. */
export function offerFor(terms: TrialTerms, head: string, address: string | undefined): Offer | undefined {
  const session = sessionOf(head.trimStart().split('\r\n', 1)[0]!);
  if (session) return { session };
  const raw = [...head.matchAll(/\r\n([^:\r\n]+):([^\r\n]*)/g)].flatMap(([, name, value]) => [
    name!,
    value!.trim(),
  ]);
  const header = headerIn(raw);
  if (carriesSecret(terms, header)) return { forced: true };
  const key = keyOf(terms, header, address);
  if (key === undefined) return Math.random() * 100 < terms.share ? {} : undefined;
  return sideOf(hashKey(key, terms.salt), terms.share) === 'candidate' ? { key } : undefined;
}
