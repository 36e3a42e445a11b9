import type { Artifact, ModuleEntry } from './artifact.js';
import { type Digest, sha256 } from './digest.js';
import { type Failure, RootswapError } from './errors.js';
import { compareNames, isModuleName } from './names.js';
import type { Origin } from './origin.js';

/** The sorted modules, wiring and exports of one version. Never changed once sealed. */
export interface Manifest {
  readonly engine: string;
  readonly digest: Digest;
  readonly modules: readonly ModuleEntry[];
}

/** A manifest with its artifacts. */
export interface Bundle {
  readonly manifest: Manifest;
  readonly artifacts: ReadonlyMap<Digest, Artifact>;
  /** What the build could not be sure of. A push adds them to its result. */
  readonly warnings?: readonly Failure[] | undefined;
  /** Where the build found the code. A push records it. */
  readonly origin?: Origin | undefined;
  /** What the build read besides its modules, such as tsconfig.json. It is kept with the generation, for patches. */
  readonly inputs?: Artifact | undefined;
}

/** What turns one manifest into another. Against no manifest, `set` is every module. */
export interface ManifestChange {
  readonly set: readonly ModuleEntry[];
  readonly remove: readonly string[];
}

/** A root is named by its generation and its manifest's digest. */
export interface RootId {
  readonly generation: number;
  readonly digest: Digest;
}

export function sameRoot(a: RootId | null | undefined, b: RootId | null | undefined): boolean {
  return a?.generation === b?.generation && a?.digest === b?.digest;
}

const entryDigests = new WeakMap<ModuleEntry, Digest>();

function entryDigest(entry: ModuleEntry): Digest {
  let digest = entryDigests.get(entry);
  if (digest === undefined) {
    if (!isModuleName(entry.name)) {
      const message = `${JSON.stringify(entry.name)} cannot name a module: a name is a path inside the folder.`;
      throw new RootswapError('invalid-name', 'build', message);
    }
    const wiring = entry.dependencies.map(({ name, wiring }) => [name, wiring]);
    digest = sha256(JSON.stringify([entry.name, entry.artifact, entry.exports, wiring]));
    entryDigests.set(entry, digest);
  }
  return digest;
}

/** Sorts and digests. An entry seen before is not hashed again, so reuse entry objects between versions. */
export function sealManifest(engine: string, entries: Iterable<ModuleEntry>): Manifest {
  const modules = [...entries].sort((a, b) => compareNames(a.name, b.name));
  let text = `rootswap-manifest-1 ${JSON.stringify(engine)} `;
  let last: string | undefined;
  for (const entry of modules) {
    if (entry.name === last) {
      throw new RootswapError('invalid-bundle', 'build', `Two modules are named ${last}.`, { module: last });
    }
    last = entry.name;
    text += entryDigest(entry);
  }
  return Object.freeze({ engine, digest: sha256(text), modules });
}

export function findModule(manifest: Manifest, name: string): ModuleEntry | undefined {
  let low = 0;
  let high = manifest.modules.length - 1;
  while (low <= high) {
    const middle = (low + high) >>> 1;
    const entry = manifest.modules[middle]!;
    if (entry.name === name) return entry;
    if (entry.name < name) low = middle + 1;
    else high = middle - 1;
  }
  return undefined;
}

export function diffManifests(from: Manifest | undefined, to: Manifest): ManifestChange {
  const before = from?.modules ?? [];
  const set: ModuleEntry[] = [];
  const remove: string[] = [];
  let at = 0;
  for (const entry of to.modules) {
    if (before[at] === entry) {
      at++;
      continue;
    }
    while (at < before.length && before[at]!.name < entry.name) remove.push(before[at++]!.name);
    const old = before[at]?.name === entry.name ? before[at++] : undefined;
    if (!old || entryDigest(old) !== entryDigest(entry)) set.push(entry);
  }
  while (at < before.length) remove.push(before[at++]!.name);
  return { set, remove };
}

/** The manifest that `change` makes of `base`. Entries that did not change keep their identity. */
export function applyChange(engine: string, base: Manifest | undefined, change: ManifestChange): Manifest {
  const replaced = new Set([...change.remove, ...change.set.map((entry) => entry.name)]);
  const kept = base?.modules.filter((entry) => !replaced.has(entry.name)) ?? [];
  return sealManifest(engine, kept.concat(change.set));
}
