// memory/ builds files that are given as values, whole or as a patch, by the same passes as a folder.
import { type Artifact, openArtifact } from '../../model/artifact.js';
import { type Failure, RootswapError } from '../../model/errors.js';
import type { Files, Patch } from '../../model/files.js';
import { lookUp } from '../../model/lookup.js';
import { type Bundle, type Manifest, sealManifest } from '../../model/manifest.js';
import { recall, remember } from '../cache.js';
import { type Inputs, maxInputBytes, openInputs, sealInputs } from '../inputs.js';
import type { Settings } from '../options.js';
import type { BuiltModule, Pass } from '../pass-types.js';
import { runPass } from '../pass.js';
import { MemoryVolume, ownTypeScript } from './volume.js';

/** What a patch is applied to. */
export interface PatchBase {
  readonly manifest: Manifest;
  readonly inputs: Artifact;
  artifactOf(entry: Manifest['modules'][number]): Artifact;
}

type Module = Pick<BuiltModule, 'entry' | 'artifact'>;

let lastPass: Promise<unknown> = Promise.resolve();

/** Passes in memory have the same paths, and so share a TypeScript compiler. They take turns with it. */
function passOver(settings: Settings, inputs: Inputs, cacheKey: string): Promise<Pass> {
  const volume = new MemoryVolume(inputs);
  const key = `\0${settings.app !== undefined} ${cacheKey}`;
  const pass = lastPass.then(async () => {
    const made = await runPass(settings, { previous: recall(key), volume });
    if (made.proven.size > 0) remember(key, made);
    return made;
  });
  lastPass = pass.then(
    () => {},
    () => {},
  );
  return pass;
}

/** Keeps every file that no artifact holds, since a later patch may import it. */
function inputsBeside(
  inputs: Inputs,
  isHeld: (name: string) => boolean,
  { moduleBytes }: Settings,
): Artifact {
  const files = new Map([...inputs.files].filter(([name]) => !isHeld(name)));
  const bytes = [...files.values()].reduce((sum, { length }) => sum + length, 0);
  if (bytes <= maxInputBytes(moduleBytes)) return sealInputs({ ...inputs, files });
  const message = `The files that are not modules are ${bytes} bytes, and may be ${maxInputBytes(moduleBytes)} together. Leave some out, or raise limits.moduleBytes.`;
  throw new RootswapError('limit-exceeded', 'build', message);
}

/** Builds with the same `cacheKey` compile only what differs. */
export async function buildFiles(files: Files, settings: Settings, cacheKey: string): Promise<Bundle> {
  const { include, exclude, entries } = settings;
  const typescript = ownTypeScript() !== undefined;
  const inputs = { place: '', include, exclude, entries, typescript, onTargets: [], files };
  const { bundle, failure, modules } = await passOver(settings, inputs, cacheKey);
  if (failure) throw RootswapError.from(failure);
  if (settings.app !== undefined) return bundle;
  return Object.freeze({ ...bundle, inputs: inputsBeside(inputs, (name) => modules.has(name), settings) });
}

const cannotPatch = (why: string): RootswapError =>
  new RootswapError(
    'build-failed',
    'build',
    `The active generation cannot be patched here, so push all its files. ${why}`,
  );

const some = (names: string[]): string =>
  names.slice(0, 5).join(', ') + (names.length > 5 ? ' and more' : '');

function patched(files: Files, patch: Patch): { files: Files; warnings: Failure[] } {
  const all = new Map(files);
  const absent = [];
  for (const [name, bytes] of patch) {
    if (bytes) all.set(name, bytes);
    else if (!all.delete(name)) absent.push(name);
  }
  const message = `The patch removes ${some(absent)}, which the active generation does not have.`;
  return {
    files: all,
    warnings: absent.length > 0 ? [{ code: 'invalid-name', phase: 'build', message }] : [],
  };
}

/**
 * Builds the generation's files twice: as they are, and patched. A module that comes out the same both times keeps
 * the generation's artifact. So a patch changes only what it affects, though the generation was built with other
 * compilers, or with the types of packages.
 */
export async function buildPatch(
  base: PatchBase,
  patch: Patch,
  given: Settings,
  cacheKey: string,
): Promise<Bundle> {
  const kept = openInputs(base.inputs);
  const settings = { ...given, include: kept.include, exclude: kept.exclude, entries: kept.entries };
  const live = new Map(
    base.manifest.modules.map((entry) => [entry.name, { entry, artifact: base.artifactOf(entry) }]),
  );
  const sources = [...live].map(([name, { artifact }]) => [name, openArtifact(artifact).source] as const);
  const all = new Map([...sources, ...kept.files]);
  const before = await passOver(settings, { ...kept, files: all }, cacheKey);
  if (before.failure) throw cannotPatch(before.failure.message);
  const odd = [...live.keys(), ...before.modules.keys()].filter(
    (name) => live.has(name) !== before.modules.has(name),
  );
  if (odd.length > 0) throw cannotPatch(`Its inputs do not lead to the same modules: ${some(odd)}.`);

  const { files, warnings } = patched(all, patch);
  const after = await passOver(settings, { ...kept, files }, cacheKey);
  if (after.failure) throw RootswapError.from(after.failure);
  const differs = (a: Module | undefined, b: Module | undefined): boolean =>
    a?.entry.artifact !== b?.entry.artifact;
  const changed = new Map(
    [...after.modules].filter(([name, module]) => differs(module, before.modules.get(name))),
  );
  const modules = [...after.modules.keys()].map((name): Module => changed.get(name) ?? live.get(name)!);
  const [lost] = modules.flatMap(({ entry }) =>
    entry.dependencies.filter(({ name, wiring }) => wiring === 'overloaded' && !after.modules.has(name)),
  );
  if (lost) throw cannotPatch(`Its code imports ${lost.name}, and its inputs do not say so.`);

  for (const [name, bytes] of patch) {
    // `agent.module()` takes a name without its extension, so people expect a patch to.
    const meant = bytes && !after.modules.has(name) && lookUp(after.modules, name);
    if (!meant) continue;
    const message = `The patch sets ${name}, which is no module. To change ${meant.name}, give that path.`;
    warnings.push({ code: 'invalid-name', phase: 'build', message });
  }

  const doubtful = [...changed.values()].filter(
    ({ lacks, doubts }) => lacks === 'typescript' && doubts?.length,
  );
  if (kept.typescript && doubtful.length > 0) {
    const message = `${some(doubtful.map(({ name }) => name))} must be compiled by TypeScript, as the active generation was. Install typescript beside rootswap on the orchestrator, or push all the files.`;
    throw new RootswapError('build-failed', 'build', message, { module: doubtful[0]!.name });
  }
  if (!kept.typescript || ownTypeScript()) warnings.push(...(after.bundle.warnings ?? []));
  const drifted = new Set(
    [...live.keys()].filter((name) => differs(live.get(name), before.modules.get(name))),
  );
  const unsure = [...changed.keys()].filter(
    (name) => drifted.has(name) || (drifted.size > 0 && !live.has(name)),
  );
  if (unsure.length > 0) {
    const message = `${some(unsure)} may be compiled differently from a push of the folder, whose build had other compilers, links or the types of packages. That matters for decorator metadata and const enums.`;
    warnings.push({ code: 'build-failed', phase: 'build', message, module: unsure[0] });
  }

  // An artifact that was kept holds the generation's source, which for a link is not the text that was built.
  const isHeld = (name: string): boolean =>
    changed.has(name) || (after.modules.has(name) && !kept.files.has(name));
  return {
    manifest: sealManifest(
      base.manifest.engine,
      modules.map(({ entry }) => entry),
    ),
    artifacts: new Map(modules.map(({ artifact }) => [artifact.digest, artifact])),
    inputs: inputsBeside({ ...kept, files }, isHeld, settings),
    warnings,
  };
}
