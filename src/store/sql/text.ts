import { sha256 } from '../../model/digest.js';
import { Damage } from '../generations.js';

/** Neither database keeps a NUL or a lone surrogate in text, so names are stored with JSON's escapes. */
export function toKey(name: string): string {
  return JSON.stringify(name).slice(1, -1);
}

export function fromKey(key: string): string {
  try {
    return JSON.parse(`"${key}"`) as string;
  } catch {
    throw new Damage('a name cannot be read');
  }
}

const sumLength = 8;

/** JSON behind a checksum. SQLite has none of its own, and would hand back a flipped bit as data. */
export function pack(value: unknown): string {
  const json = JSON.stringify(value) ?? 'null';
  return sha256(json).slice(0, sumLength) + json;
}

export function unpack<T>(text: unknown, subject: string): T {
  if (typeof text === 'string') {
    const json = text.slice(sumLength);
    if (sha256(json).slice(0, sumLength) === text.slice(0, sumLength)) return JSON.parse(json) as T;
  }
  throw new Damage(`${subject} does not match its checksum`);
}
