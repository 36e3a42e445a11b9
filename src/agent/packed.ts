// A target reads an artifact to load it, and after that only for an error's frame, the disk cache or an order.
// In a very large generation the artifacts are half of its memory, so there they are kept compressed.
import type { Artifact } from '../model/artifact.js';
import type { Digest } from '../model/digest.js';
import type { Manifest } from '../model/manifest.js';

/** Packing makes a load about a tenth slower, which a few dozen megabytes are not worth. */
const minModules = 4000;
/** A larger artifact would hold up the event loop. */
const maxBytes = 256 * 1024;
/** zlib takes no smaller chunk. */
const minChunk = 64;

/** Loaded only by a target that packs. */
const zlib = () => process.getBuiltinModule('node:zlib');

/** Readers take an artifact's sections one after another. */
let last: { of: Packed; bytes: Buffer } | undefined;

class Packed implements Artifact {
  readonly digest: Digest;
  readonly size: number;
  declare readonly bytes: Uint8Array;
  /** A string, since V8 compacts its heap: small buffers would pin the freed memory between them. */
  readonly #compressed: string;

  /** An own property, so that a structured clone gets the bytes. One getter for all keeps the objects small. */
  static readonly #bytes: PropertyDescriptor = {
    enumerable: true,
    get(this: Packed): Buffer {
      if (last?.of === this) return last.bytes;
      const compressed = Buffer.from(this.#compressed, 'latin1');
      const bytes = zlib().brotliDecompressSync(compressed, { chunkSize: this.size + minChunk });
      last = { of: this, bytes };
      return bytes;
    },
  };

  constructor({ digest, bytes }: Artifact) {
    this.digest = digest;
    this.size = bytes.length;
    const chunkSize = (bytes.length >> 2) + minChunk;
    const { brotliCompressSync, constants } = zlib();
    // Twice as fast as the fastest deflate, and its window reaches from a module's source back to its code.
    const params = { [constants.BROTLI_PARAM_QUALITY]: 1, [constants.BROTLI_PARAM_LGWIN]: 18 };
    this.#compressed = brotliCompressSync(bytes, { params, chunkSize }).toString('latin1');
    Object.defineProperty(this, 'bytes', Packed.#bytes);
  }
}

/** The form in which to keep an artifact of `manifest`. Another engine may hold on to the bytes that it reads. */
export function toKeep(artifact: Artifact, { engine, modules }: Manifest): Artifact {
  const packs = engine === 'node' && modules.length >= minModules && artifact.bytes.length <= maxBytes;
  return packs ? new Packed(artifact) : artifact;
}

/** The length of an artifact's bytes, found without unpacking them. */
export function sizeOf(artifact: Artifact): number {
  return artifact instanceof Packed ? artifact.size : artifact.bytes.length;
}
