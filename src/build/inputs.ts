// All that a build read, so that a patch can build it again anywhere. A module's artifact holds its source, so
// what is kept with a generation is the rest.
import * as z from '../model/zod.js';
import { type Artifact, inputsEngine, openArtifact, sealArtifact } from '../model/artifact.js';
import { RootswapError } from '../model/errors.js';
import type { Files } from '../model/files.js';
import { defaultLimits } from '../model/limits.js';
import { compareNames } from '../model/names.js';

const texts = z.readonly(z.array(z.string()));

const description = z.object({
  format: z.literal(1),
  /** The end of the folder's path, as far up as files were read: those may name the way back down. */
  place: z.string(),
  include: texts,
  exclude: texts,
  entries: texts,
  /** The build had a TypeScript to use. */
  typescript: z.boolean(),
  /** The paths that the code imports, and that targets load from their own disks. */
  onTargets: texts,
  /** In the order of their bytes in the artifact. */
  sizes: z.array(z.tuple([z.string(), z.int()])),
});

export interface Inputs extends Omit<z.infer<typeof description>, 'format' | 'sizes'> {
  /** By their paths from the folder, which may begin with `../`. */
  files: Files;
}

/** The most bytes that are kept besides the modules. */
export const maxInputBytes = (moduleBytes: number): number =>
  Math.max(moduleBytes, defaultLimits.moduleBytes);

export function sealInputs({
  place,
  include,
  exclude,
  entries,
  typescript,
  onTargets,
  files,
}: Inputs): Artifact {
  const sorted = [...files].sort(([a], [b]) => compareNames(a, b));
  const sizes = sorted.map(([name, bytes]) => [name, bytes.length]);
  return sealArtifact({
    engine: inputsEngine,
    name: '',
    exports: [],
    dependencies: [],
    meta: { format: 1, place, include, exclude, entries, typescript, onTargets, sizes },
    code: '',
    source: Buffer.concat(sorted.map(([, bytes]) => bytes)),
  }).artifact;
}

export function openInputs(artifact: Artifact): Inputs {
  const { meta, source } = openArtifact(artifact);
  const { data } = description.safeParse(meta);
  if (!data) {
    const message =
      "The active generation's inputs are from a newer rootswap. Upgrade the orchestrator, or push all the files.";
    throw new RootswapError('invalid-bundle', 'build', message);
  }
  let offset = 0;
  const files = data.sizes.map(([name, size]) => [name, source.subarray(offset, (offset += size))] as const);
  return { ...data, files: new Map(files) };
}
