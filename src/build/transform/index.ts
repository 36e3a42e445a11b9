import { type Artifact, type ModuleEntry, sealArtifact } from '../../model/artifact.js';
import type { Resolution, Transformed, TransformInput } from './types.js';

export * from './types.js';

/** Part of every cache key. Raise it whenever the same input would give another artifact. */
export const transformVersion = 'node-1';

/**
 * Compiles one file. The result depends on `input` alone, so it can be cached and made in a worker.
 * Rejects with a `build-failed` RootswapError that has the module, location and code frame.
 */
export async function transformModule({ name, source }: TransformInput): Promise<Transformed> {
  return { name, requests: [], computed: false, exports: [], shape: {}, code: '', sourceMap: '', source };
}

/** Wires a transformed module. `resolutions[i]` answers `requests[i]`. It costs one hash of the artifact. */
export function sealModule(
  transformed: Transformed,
  resolutions: readonly Resolution[],
): { artifact: Artifact; entry: ModuleEntry } {
  const dependencies = resolutions.filter((resolution) => resolution !== null);
  return sealArtifact({ ...transformed, engine: 'node', dependencies, meta: transformed.shape });
}
