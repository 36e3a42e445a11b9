import type { Artifact } from '../model/artifact.js';
import type { Digest } from '../model/digest.js';
import { findModule, type Manifest, type ManifestChange } from '../model/manifest.js';
import { Parts } from '../protocol/parts.js';
import { sizeOf } from './packed.js';

/** As many as an orchestrator retains by default, so that a rollback needs no transfer. */
const spareRounds = 10;
const spareBytes = 64 * 1024 * 1024;

/** The artifacts of the active root, and a bounded cache of those that a rollback or a retry would need. */
export class Staging {
  readonly active = new Map<Digest, Artifact>();
  readonly parts = new Parts();
  /** Oldest first. */
  readonly #spare = new Map<Digest, { artifact: Artifact; round: number }>();
  #bytes = 0;
  #round = 0;

  get size(): number {
    return this.active.size + this.#spare.size;
  }

  find(digest: Digest): Artifact | undefined {
    return this.active.get(digest) ?? this.#spare.get(digest)?.artifact;
  }

  /** Keeps what a discarded candidate had staged, or what a swap replaced. */
  setAside(artifacts: Iterable<Artifact>): void {
    this.#round++;
    for (const artifact of artifacts) {
      if (this.active.has(artifact.digest)) continue;
      this.#forget(artifact.digest);
      this.#spare.set(artifact.digest, { artifact, round: this.#round });
      this.#bytes += sizeOf(artifact);
    }
    for (const [digest, { round }] of this.#spare) {
      if (round > this.#round - spareRounds && this.#bytes <= spareBytes) break;
      this.#forget(digest);
    }
  }

  activate(from: Manifest | undefined, change: ManifestChange, staged: ReadonlyMap<Digest, Artifact>): void {
    const replaced: Artifact[] = [];
    for (const name of [...change.remove, ...change.set.map((entry) => entry.name)]) {
      const digest = from && findModule(from, name)?.artifact;
      if (!digest) continue;
      replaced.push(this.active.get(digest)!);
      this.active.delete(digest);
    }
    for (const { artifact: digest } of change.set) {
      this.#forget(digest);
      this.active.set(digest, staged.get(digest)!);
    }
    this.parts.clear();
    this.setAside(replaced);
  }

  clear(): void {
    this.parts.clear();
    this.active.clear();
    this.#spare.clear();
    this.#bytes = 0;
  }

  #forget(digest: Digest): void {
    const spare = this.#spare.get(digest);
    if (spare) this.#bytes -= sizeOf(spare.artifact);
    this.#spare.delete(digest);
  }
}
