import { RootswapError } from '../model/errors.js';

// `where` finishes "The store …": "in /srv/.rootswap", "at db:5432/shop (schema rootswap)". It holds no password.

export function notLeader(epoch: number): RootswapError {
  return new RootswapError('not-leader', 'store', `Epoch ${epoch} no longer holds the store's lease.`);
}

export function closed(where: string): RootswapError {
  return new RootswapError('closed', 'store', `The store ${where} is closed.`);
}

export function locked(where: string, holder: string): RootswapError {
  const message = `The store ${where} is in use by ${holder}. Stop it, or use another data directory.`;
  return new RootswapError('store-locked', 'store', message);
}

export function damaged(where: string, why: string): RootswapError {
  const message = `The store ${where} is damaged: ${why}. Restore a backup into an empty store with \`rootswap store import\`.`;
  return new RootswapError('store-damaged', 'store', message);
}

export function full(where: string): RootswapError {
  const message = `The store ${where} has no room: its disk is full. Nothing was written. Free some space and try again.`;
  return new RootswapError('store-full', 'store', message);
}

export function newer(subject: string, format: number, known: number): RootswapError {
  const message = `${subject} has format ${format}, and this rootswap knows formats up to ${known}. Upgrade rootswap.`;
  return new RootswapError('store-newer', 'store', message);
}

export function unavailable(where: string, why: string): RootswapError {
  return new RootswapError('store-unavailable', 'store', `The store ${where} is unavailable: ${why}.`);
}
