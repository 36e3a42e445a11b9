import type { Artifact, ModuleEntry } from '../model/artifact.js';
import type { Digest } from '../model/digest.js';
import { RootswapError } from '../model/errors.js';
import { sealManifest } from '../model/manifest.js';
import type { PushRecord } from '../model/push.js';
import type { GenerationRecord, StoredRegistry } from './store.js';

/** Lines of history kept for each registry, besides older ones that made a generation it still has. */
export const historyLines = 1000;

/**
 * One version of one module, part of every generation from `born` up to but not including `died`. Storing
 * spans instead of manifests makes a commit, and a drop, cost what changed.
 */
export interface Span {
  entry: ModuleEntry;
  born: number;
  /** Null while the module is in the last commit. */
  died: number | null;
}

/** The generation that a line made. Refused and unchanged pushes name one too, but can repeat without end. */
export function generationMadeBy(push: PushRecord): number | null {
  return push.outcome === 'committed' ? push.generation : null;
}

/** Thrown where the store's name is not known; the store turns it into `store-damaged`. */
export class Damage extends Error {}

/** Rebuilds each generation's manifest, and checks that it is the one committed and has its artifacts. */
export function assemble(
  registry: string,
  records: readonly GenerationRecord[],
  spans: readonly Span[],
  artifacts: ReadonlyMap<Digest, Artifact>,
): StoredRegistry['generations'] {
  const of = `of registry ${JSON.stringify(registry)}`;
  for (const { entry } of spans) {
    if (!artifacts.has(entry.artifact)) {
      throw new Damage(`the artifact of ${entry.name} ${of} is missing or does not match its digest`);
    }
  }
  return records.map((record) => {
    const { generation } = record;
    const entries = spans
      .filter(({ born, died }) => born <= generation && (died === null || generation < died))
      .map((span) => span.entry);
    const distinct = new Set(entries.map((entry) => entry.name)).size === entries.length;
    const manifest = distinct ? sealManifest(record.engine, entries) : undefined;
    if (manifest?.digest !== record.digest) {
      throw new Damage(`the manifest of generation ${generation} ${of} does not match its digest`);
    }
    return { ...record, manifest };
  });
}

export function outOfOrder(generation: number, last: number): RootswapError {
  return new RootswapError('internal', 'store', `Generation ${generation} cannot follow generation ${last}.`);
}

export function lacksArtifact({ name }: ModuleEntry): RootswapError {
  const message = `The commit lacks the artifact of ${name}, and so does the store.`;
  return new RootswapError('invalid-bundle', 'store', message, { module: name });
}
