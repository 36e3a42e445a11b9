import type { Registry } from '../orchestrator/api/registry.js';
import { type Artifact, copyArtifact } from '../model/artifact.js';
import type { Digest } from '../model/digest.js';
import { RootswapError } from '../model/errors.js';
import { type Limits, messageBytes } from '../model/limits.js';
import { applyChange, type Bundle, type Manifest } from '../model/manifest.js';
import { splitPayload } from '../protocol/frames.js';
import { type Part, Parts } from '../protocol/parts.js';
import type { BundleOffer, Lack } from '../protocol/requests.js';

/** What an artifact costs to hold besides its bytes, so that tiny ones are bounded too. */
const overheadBytes = 512;

function findManifest(registry: Registry, digest: Digest): Manifest | undefined {
  const active = registry.manifest();
  if (active?.digest === digest) return active;
  const kept = registry.status().generations.find((generation) => generation.digest === digest);
  return kept && registry.manifest(kept.generation);
}

/** The artifacts that one connection has sent for its next push. Each is named by the hash of what arrived. */
export class Uploads {
  readonly #limits: Limits;
  #artifacts = new Map<Digest, Artifact>();
  #parts = new Parts();
  #bytes = 0;

  constructor(limits: Limits) {
    this.#limits = limits;
  }

  add(payload: Buffer, sizes: readonly number[]): void {
    const { uploadBytes, bundleModules } = this.#limits;
    if (sizes.length > bundleModules) throw this.#tooMany(sizes.length);
    for (const part of splitPayload(payload, sizes)) {
      const artifact = copyArtifact(part);
      if (this.#artifacts.has(artifact.digest)) continue;
      if ((this.#bytes += part.length + overheadBytes) > uploadBytes) {
        throw this.#refuse(`The push needs more than ${uploadBytes} bytes uploaded (limits.uploadBytes).`);
      }
      this.#artifacts.set(artifact.digest, artifact);
    }
  }

  addPart(part: Part, payload: Buffer): void {
    const { uploadBytes } = this.#limits;
    if (part.size > uploadBytes) {
      throw this.#refuse(`The push needs more than ${uploadBytes} bytes uploaded (limits.uploadBytes).`);
    }
    if (part.size > messageBytes(this.#limits))
      throw this.#refuse('An artifact is too large (limits.moduleBytes).');
    const whole = this.#parts.add(part, payload);
    if (whole) this.add(whole, [whole.length]);
  }

  /** The bundle holds every artifact, so none can be released from under it while it waits its turn. */
  assemble(registry: Registry, offer: BundleOffer, payload: Buffer): Bundle | Lack {
    this.add(payload, offer.sizes);
    const base = offer.base === null ? undefined : findManifest(registry, offer.base);
    if (offer.base !== null && !base) return { lacks: 'base' };
    const manifest = applyChange(offer.engine, base, offer.change);
    if (manifest.modules.length > this.#limits.bundleModules) throw this.#tooMany(manifest.modules.length);
    if (manifest.digest !== offer.digest) {
      this.clear();
      throw new RootswapError('invalid-bundle', 'begin', 'The manifest does not match its digest.');
    }
    const artifacts = new Map<Digest, Artifact>();
    const digests: Digest[] = [];
    for (const { artifact: digest } of manifest.modules) {
      const artifact = registry.artifact(digest) ?? this.#artifacts.get(digest);
      if (artifact) artifacts.set(digest, artifact);
      else digests.push(digest);
    }
    const inputs = offer.inputs
      ? (registry.artifact(offer.inputs) ?? this.#artifacts.get(offer.inputs))
      : undefined;
    if (offer.inputs && !inputs) digests.push(offer.inputs);
    if (digests.length > 0) return { lacks: 'artifacts', digests, begun: this.#parts.progress };
    this.clear();
    return { manifest, artifacts, inputs };
  }

  get empty(): boolean {
    return this.#bytes === 0 && !this.#parts.progress;
  }

  /** Goes on from where a lost connection's uploads stopped. */
  resume(lost: Uploads): void {
    this.#artifacts = lost.#artifacts;
    this.#parts = lost.#parts;
    this.#bytes = lost.#bytes;
  }

  clear(): void {
    this.#artifacts.clear();
    this.#parts.clear();
    this.#bytes = 0;
  }

  #tooMany(modules: number): RootswapError {
    const most = this.#limits.bundleModules;
    return this.#refuse(`The bundle has ${modules} modules, more than ${most} (limits.bundleModules).`);
  }

  #refuse(message: string): RootswapError {
    this.clear();
    return new RootswapError('limit-exceeded', 'begin', message);
  }
}
