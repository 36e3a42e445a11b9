// Which side of a trial a key is on. Every target must agree, so this depends only on its arguments.

export type TrialSide = 'active' | 'candidate';

/** 53 well-mixed bits of `key`. `salt` is the candidate's digest, so each candidate is tried on other keys. */
export function hashKey(key: string, salt: string): number {
  const text = `${salt}\n${key}`;
  let high = 0x811c9dc5;
  let low = 0x9e3779b9;
  for (let index = 0; index < text.length; index++) {
    const unit = text.charCodeAt(index);
    high = Math.imul(high ^ unit, 0x01000193) ^ (low >>> 15);
    low = Math.imul(low ^ unit, 0x85ebca6b) ^ (high >>> 13);
  }
  return mix(high) * 2 ** 21 + (mix(low) >>> 11);
}

function mix(word: number): number {
  word = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
  word = Math.imul(word ^ (word >>> 13), 0xc2b2ae35);
  return (word ^ (word >>> 16)) >>> 0;
}

/** The side of a key with this hash, at a share in percent. As the share rises, keys only join the candidate. */
export const sideOf = (hash: number, share: number): TrialSide =>
  (hash / 2 ** 53) * 100 < share ? 'candidate' : 'active';
