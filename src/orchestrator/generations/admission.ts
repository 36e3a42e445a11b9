import { posix } from 'node:path';
import {
  type Artifact,
  checkArtifact,
  copyArtifact,
  inputsEngine,
  type ModuleEntry,
  openArtifact,
} from '../../model/artifact.js';
import type { Digest } from '../../model/digest.js';
import { RootswapError } from '../../model/errors.js';
import type { Limits } from '../../model/limits.js';
import { lookUp } from '../../model/lookup.js';
import { type Bundle, findModule, type Manifest, sealManifest } from '../../model/manifest.js';
import { isName } from '../../model/names.js';

/** An admitted entry holds its artifact, so whoever has a manifest has all that it needs. */
const admitted = new WeakMap<ModuleEntry, { artifact: Artifact; engine: string }>();

export const artifactOf = (entry: ModuleEntry): Artifact => admitted.get(entry)!.artifact;

/** For what the store has checked already. */
export function admitStored(manifest: Manifest, artifacts: ReadonlyMap<Digest, Artifact>): void {
  for (const entry of manifest.modules) {
    if (admitted.has(entry)) continue;
    admitted.set(entry, { artifact: artifacts.get(entry.artifact)!, engine: manifest.engine });
  }
}

const invalid = (message: string, module?: string): RootswapError =>
  new RootswapError('invalid-bundle', 'begin', message, { module });

/** A private, checked copy of a bundle. What the registry holds already is neither copied nor hashed again. */
export function admit(bundle: Bundle, held: ReadonlyMap<Digest, ModuleEntry>, limits: Limits): Manifest {
  const { manifest, artifacts } = (bundle ?? {}) as Partial<Bundle>;
  if (!Array.isArray(manifest?.modules) || !isName(manifest.engine) || typeof artifacts?.get !== 'function') {
    throw invalid("Push a folder's path, { files }, { patch }, or a bundle from build().");
  }
  const { engine, modules } = manifest as Manifest;
  if (modules.length === 0) throw invalid('The bundle has no modules.');
  if (modules.length > limits.bundleModules) {
    const message = `The bundle has ${modules.length} modules; limits.bundleModules is ${limits.bundleModules}.`;
    throw new RootswapError('limit-exceeded', 'begin', message);
  }
  const entries = modules.map((given) => {
    const known = held.get(given?.artifact);
    return known && admitted.get(known)!.engine === engine
      ? known
      : admitEntry(given, artifacts, engine, limits);
  });
  const sealed = sealManifest(engine, entries);
  if (sealed.digest !== manifest.digest) throw invalid('The manifest does not match its digest.');
  return sealed;
}

/** A private copy of a bundle's inputs, or the one that the registry holds. */
export function admitInputs(
  { inputs }: Bundle,
  held: (digest: Digest) => Artifact | undefined,
): Artifact | undefined {
  if (!inputs) return undefined;
  const artifact =
    held(inputs.digest) ?? (inputs.bytes instanceof Uint8Array ? copyArtifact(inputs.bytes) : undefined);
  if (artifact && artifact.digest === inputs.digest && openArtifact(artifact).engine === inputsEngine)
    return artifact;
  throw invalid("The bundle's inputs are not those that build() made.");
}

function admitEntry(given: ModuleEntry, artifacts: Bundle['artifacts'], engine: string, limits: Limits) {
  if (
    typeof given?.name !== 'string' ||
    !Array.isArray(given.exports) ||
    !Array.isArray(given.dependencies)
  ) {
    throw invalid('The manifest lists something that is not a module.');
  }
  const entry: ModuleEntry = {
    name: given.name,
    artifact: given.artifact,
    exports: [...given.exports],
    dependencies: given.dependencies.map(({ name, wiring }) => ({ name, wiring })),
  };
  const bytes = artifacts.get(entry.artifact)?.bytes;
  if (!(bytes instanceof Uint8Array))
    throw invalid(`The bundle lacks the artifact of ${entry.name}.`, entry.name);
  // An artifact holds its module's source, code and map.
  if (bytes.length > limits.moduleBytes * 5 - 1024 && bytes.length > limits.moduleBytes) {
    const message = `${entry.name} is too large for limits.moduleBytes (${limits.moduleBytes}).`;
    throw new RootswapError('limit-exceeded', 'begin', message, { module: entry.name });
  }
  const artifact = copyArtifact(bytes);
  checkArtifact(artifact, entry, engine, 'begin');
  admitted.set(entry, { artifact, engine });
  return entry;
}

const withoutExtension = (name: string): string => name.slice(0, name.length - posix.extname(name).length);

/** The module that a target would find by this name. Another engine's modules may have any extension. */
function entryFor(
  engine: string,
  entries: ReadonlyMap<string, ModuleEntry>,
  name: string,
): ModuleEntry | undefined {
  const found = lookUp(entries, name);
  if (found || engine === 'node') return found;
  return [...entries.values()].find((entry) =>
    [name, `${name}/index`].includes(withoutExtension(entry.name)),
  );
}

function exportsName(manifest: Manifest, entry: ModuleEntry, name: string, seen = new Set()): boolean {
  if (entry.exports.includes(name)) return true;
  if (!entry.exports.includes('*') || seen.has(entry)) return false;
  seen.add(entry);
  return entry.dependencies.some((dependency) => {
    const other = dependency.wiring === 'overloaded' && findModule(manifest, dependency.name);
    return other && exportsName(manifest, other, name, seen);
  });
}

export function checkCatalog(manifest: Manifest, catalog: Readonly<Record<string, readonly string[]>>): void {
  const entries = new Map(manifest.modules.map((entry) => [entry.name, entry]));
  const missing = Object.entries(catalog).flatMap(([module, names]) => {
    const entry = entryFor(manifest.engine, entries, module);
    if (!entry) return [{ module, what: `the module ${module}` }];
    return names
      .filter((name) => !exportsName(manifest, entry, name))
      .map((name) => ({ module: entry.name, what: `${name} in ${entry.name}` }));
  });
  if (missing.length === 0) return;
  const message = `The catalog names what the bundle lacks: ${missing.map(({ what }) => what).join(', ')}.`;
  throw new RootswapError('catalog-mismatch', 'begin', message, { module: missing[0]!.module });
}
