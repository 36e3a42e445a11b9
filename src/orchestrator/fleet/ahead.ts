import type { Failure } from '../../model/errors.js';
import type { RootId } from '../../model/manifest.js';

/** What the store knows of a registry's generations. */
export interface KnownGenerations {
  readonly committed: RootId | undefined;
  /** `reserved` is the highest generation number that was ever handed out. */
  readonly ledger: { readonly reserved: number };
  find(generation: number): RootId | undefined;
}

interface Seen {
  name: string;
  epoch: number;
  root: RootId | null;
}

/** Why a target knows of more than the store does, as after a restored backup. Undefined if it does not. */
export function whyAhead(
  target: Seen,
  storeEpoch: number,
  generations: KnownGenerations,
): Failure | undefined {
  const { name, epoch, root } = target;
  if (epoch <= storeEpoch && !(root && isUnknownRoot(root, generations))) return undefined;
  const message =
    `It is ahead of the store, as after a restored backup: it has seen epoch ${epoch} and runs generation ` +
    `${root?.generation ?? 'none'}, and the store is at epoch ${storeEpoch} and generation ` +
    `${generations.committed?.generation ?? 'none'}. It takes no code until \`rootswap target adopt\`.`;
  return { code: 'stale-root', phase: 'connect', message, target: name };
}

function isUnknownRoot(root: RootId, generations: KnownGenerations): boolean {
  const { committed, ledger } = generations;
  if (!committed) return root.generation > ledger.reserved;
  const known = generations.find(root.generation);
  return root.generation > committed.generation || (known !== undefined && known.digest !== root.digest);
}
