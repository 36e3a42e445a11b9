import * as z from '../model/zod.js';
import { sha256 } from '../model/digest.js';
import { signature } from './handshake.js';
import type { Statement } from './statements.js';
import { count, digest, text } from './schemas.js';

/** A candidate, as the store's key vouches for it. */
export const offer = z.object({
  generation: count,
  digest,
  /** The hash of a secret that is revealed only once the commit is durable. */
  commitHash: digest,
  resetState: z.array(text),
  signature,
});
export type Offer = z.infer<typeof offer>;

/** Where an offer holds. It is signed with the offer, and each side knows it from the handshake. */
export interface Scope {
  storeId: string;
  epoch: number;
  registry: string;
}

export function offerStatement(scope: Scope, offered: Omit<Offer, 'signature'>): Statement {
  const { generation, digest, commitHash, resetState } = offered;
  return ['offer', scope.storeId, scope.epoch, scope.registry, generation, digest, commitHash, ...resetState];
}

export const commitHashOf = (proof: string): string => sha256(`rootswap commit ${proof}`);
