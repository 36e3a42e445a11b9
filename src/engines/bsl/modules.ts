// A BSL module as the engine sees it, and the rules that a generation's modules must keep.
import { type Artifact, type ArtifactHeader, type Dependency, openArtifact } from '../../model/artifact.js';
import { type Digest, sha256 } from '../../model/digest.js';
import { type ErrorCode, type Phase, RootswapError } from '../../model/errors.js';
import { compareNames } from '../../model/names.js';
import { bslBinding, checkIdentifier, fold, isPlatformName, nameDigest, registrationName } from './names.js';

export interface BslMeta {
  format: 1;
  revision: number | string;
  /** The exports that return nothing. */
  procedures: readonly string[];
}

export interface Module {
  readonly name: string;
  readonly revision: number | string;
  readonly exports: readonly string[];
  readonly procedures: readonly string[];
  readonly dependencies: readonly Dependency[];
  /** The hash of the `.epf` bytes alone, so that new exports or wiring need no new registration. */
  readonly epf: Digest;
  readonly registration: string;
  /** What the truncated registration name stands for, in full. */
  readonly identity: string;
  readonly sourceMap: string;
  readonly source: string;
}

export function readModule(artifact: Artifact, phase: Phase): Module {
  const { name, exports, dependencies, meta, code, sourceMap, source } =
    openArtifact<Partial<BslMeta> | null>(artifact);
  if (meta?.format !== 1 || meta.revision === undefined || !Array.isArray(meta.procedures)) {
    const message = `The artifact of ${name} is in a BSL format that this rootswap does not know.`;
    throw new RootswapError('invalid-bundle', phase, message, { module: name });
  }
  const epf = sha256(code);
  return {
    name,
    revision: meta.revision,
    exports,
    procedures: meta.procedures,
    dependencies,
    epf,
    registration: registrationName(name, epf),
    identity: `${nameDigest(name)}:${epf}`,
    sourceMap: sourceMap.toString(),
    source: source.toString(),
  };
}

/** The first two items that share a key. */
export function clash<Item>(items: readonly Item[], key: (item: Item) => string): [Item, Item] | undefined {
  const seen = new Map<string, Item>();
  for (const item of items) {
    const earlier = seen.get(key(item));
    if (earlier !== undefined) return [earlier, item];
    seen.set(key(item), item);
  }
  return undefined;
}

function checkModule(
  { name, exports, dependencies }: Omit<ArtifactHeader, 'engine' | 'meta'>,
  names: ReadonlySet<string>,
  context: string,
  phase: Phase,
): void {
  const refuse = (code: ErrorCode, why: string): RootswapError =>
    new RootswapError(code, phase, `${name} ${why}.`, { module: name });
  checkIdentifier("A module's name", name, phase);
  if (exports.length === 0) throw refuse('invalid-bundle', 'exports nothing: list at least one method');
  for (const method of exports) checkIdentifier(`An export of ${name}`, method, phase, name);
  const methods = clash(exports, fold);
  if (methods) throw refuse('invalid-bundle', `exports ${methods.join(' and ')}, which are one name in BSL`);

  for (const { name: target, wiring } of dependencies) {
    checkIdentifier(`A dependency of ${name}`, target, phase, name);
    if (wiring === 'overloaded' && !names.has(target)) {
      throw refuse('invalid-bundle', `depends on ${target}, which is not in the bundle`);
    }
    if (wiring === 'original' && (isPlatformName(target) || fold(target) === fold(context))) {
      throw refuse('invalid-name', `cannot have ${target} as an original: the instructions use that name`);
    }
  }
  const targets = clash(
    dependencies.map(({ name }) => name),
    bslBinding,
  );
  if (targets) {
    throw refuse(
      'invalid-bundle',
      `would reach both ${targets.join(' and ')} through ${bslBinding(targets[0])}`,
    );
  }
}

/** Runs on the target too: names go into instructions as code, and a bundle can be made by hand. */
export function checkModules(modules: readonly Module[], context: string, phase: Phase): void {
  const refuse = (message: string, module?: string): RootswapError =>
    new RootswapError('invalid-bundle', phase, message, { module });
  if (modules.length === 0) throw refuse('A BSL bundle needs at least one module.');
  const names = new Set(modules.map(({ name }) => name));
  for (const module of modules) checkModule(module, names, context, phase);
  const named = clash(
    modules.map(({ name }) => name),
    fold,
  );
  if (named) throw refuse(`The modules ${named.join(' and ')} have one name in BSL.`, named[1]);
  const [first, second] = clash(modules, ({ registration }) => registration) ?? [];
  if (first && second) {
    const message = `The registration names of ${first.name} and ${second.name} collide as ${first.registration}. Rename or rebuild one.`;
    throw refuse(message, second.name);
  }
}

/** JSON with sorted keys and no spaces. */
export function canonicalDigest(value: unknown): Digest {
  const sorted = (_key: string, item: unknown): unknown =>
    typeof item === 'object' && item !== null && !Array.isArray(item)
      ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => compareNames(a, b)))
      : item;
  return sha256(JSON.stringify(value, sorted));
}

/** Sorts by each field in turn, in the order that the rows list them. */
function sortRows<Row extends object>(rows: Row[]): Row[] {
  const key = (row: Row): string => Object.values(row).join('\0');
  return rows.sort((a, b) => compareNames(key(a), key(b)));
}

/** The `ManifestSha256` of a root. Unlike a manifest's digest, it covers the generation. */
export function rootDigest(generation: number, modules: readonly Module[]): Digest {
  return canonicalDigest({
    schema: 'onec-worker-universe-manifest-v1',
    generation,
    modules: sortRows(
      modules.map(({ name, revision, epf, registration }) => ({
        logical_name: fold(name),
        revision,
        artifact_sha256: epf,
        registration_name: registration,
      })),
    ),
    wiring: sortRows(
      modules.flatMap(({ name, dependencies }) =>
        dependencies.map((target) => ({
          source_module: fold(name),
          export_variable: fold(bslBinding(target.name)),
          target_kind: target.wiring,
          target_module: fold(target.name),
        })),
      ),
    ),
    exports: sortRows(
      modules.flatMap(({ name, exports }) =>
        exports.map((method) => ({
          public_path: fold(`${name}.${method}`),
          method: fold(method),
          receiver_module: fold(name),
        })),
      ),
    ),
  });
}
