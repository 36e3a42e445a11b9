import { hash } from 'node:crypto';

/** A full SHA-256 in lowercase hex. */
export type Digest = string;

export const digestPattern = /^[0-9a-f]{64}$/;

export function sha256(data: string | Uint8Array): Digest {
  return hash('sha256', data, 'hex');
}
