import type { Digest } from '../model/digest.js';

/** Where some bytes belong in an artifact of `size` bytes. */
export interface Part {
  artifact: Digest;
  offset: number;
  size: number;
}

/** The start of a large artifact. It outlives a connection, so that a transfer can resume. */
export class Parts {
  #digest: Digest | undefined;
  #parts: Buffer[] = [];
  #bytes = 0;

  /** The artifact that has arrived in part, and how much of it. */
  get progress(): { artifact: Digest; offset: number } | undefined {
    return this.#digest === undefined ? undefined : { artifact: this.#digest, offset: this.#bytes };
  }

  /** Returns the whole artifact's bytes with its last part. A part that is late or repeated changes nothing. */
  add({ artifact, offset, size }: Part, payload: Buffer): Buffer | undefined {
    if (offset === 0 && artifact !== this.#digest) {
      this.clear();
      this.#digest = artifact;
    }
    if (artifact !== this.#digest || offset !== this.#bytes) return undefined;
    this.#parts.push(payload);
    if ((this.#bytes += payload.length) < size) return undefined;
    const whole = Buffer.concat(this.#parts);
    this.clear();
    return whole;
  }

  clear(): void {
    this.#digest = undefined;
    this.#parts = [];
    this.#bytes = 0;
  }
}
