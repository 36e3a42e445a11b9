import { decodedMappings, type SourceMapInput, TraceMap } from '@jridgewell/trace-mapping';
import { type Dependency, sealArtifact } from '../../model/artifact.js';
import { messageOf, RootswapError } from '../../model/errors.js';
import { defaultLimits } from '../../model/limits.js';
import { type Bundle, sealManifest } from '../../model/manifest.js';
import { compareNames, isName } from '../../model/names.js';
import { checkOptions } from '../../model/options.js';
import { type BslMeta, checkModules, readModule } from './modules.js';
import { checkIdentifier, defaultContext, engineName, fold } from './names.js';

export interface BslModule {
  /** A BSL identifier. Case does not matter to look-ups; `Modules.Получить` in 1C needs this spelling. */
  name: string;
  /** A prebuilt external data processor (`.epf`). */
  bytes: Uint8Array;
  /** Exported methods, such as `Сумма`. At least one. */
  exports: readonly string[];
  /** Those of `exports` that are procedures: 1C refuses to take a value from one. Default: none. */
  procedures?: readonly string[] | undefined;
  /** A name is overloaded if the bundle has such a module, and otherwise an original. Default: none. */
  dependencies?: readonly (string | Dependency)[] | undefined;
  /** A label that goes into the root's hash. Default 1. */
  revision?: number | string | undefined;
  /** A version 3 source map, from the object module's lines to the author's. */
  sourceMap?: string | object | undefined;
  /** The object module's text, for code frames and the inspector's diff. */
  source?: string | undefined;
}

export const moduleFields = [
  'name',
  'exports',
  'procedures',
  'dependencies',
  'revision',
  'sourceMap',
  'source',
];

function refuse(module: string, why: string): RootswapError {
  return new RootswapError('invalid-bundle', 'build', `${module}: ${why}.`, { module });
}

function listOf<Item>(module: string, field: string, list: readonly Item[]): readonly Item[] {
  if (Array.isArray(list)) return list;
  throw refuse(module, `${field} must be a list of names`);
}

function sourceMapOf({ name, sourceMap }: BslModule): string | undefined {
  if (sourceMap === undefined) return undefined;
  try {
    const text = typeof sourceMap === 'string' ? sourceMap : JSON.stringify(sourceMap);
    const map = new TraceMap(text as SourceMapInput);
    if (map.version !== 3) throw new Error('its version is not 3');
    decodedMappings(map);
    return text;
  } catch (error) {
    throw refuse(name, `sourceMap is not a version 3 source map (${messageOf(error)})`);
  }
}

function dependencyOf(module: string, given: string | Dependency, declared: Map<string, string>): Dependency {
  const described = typeof given === 'object' && given ? given : { name: given, wiring: undefined };
  checkOptions(`A dependency of ${module}`, described, ['name', 'wiring'], 'build');
  const { name, wiring } = described;
  const inBundle = declared.get(fold(checkIdentifier(`A dependency of ${module}`, name, 'build', module)));
  if (wiring === 'original' || (wiring === undefined && !inBundle)) return { name, wiring: 'original' };
  if (wiring === 'overloaded' || wiring === undefined)
    return { name: inBundle ?? name, wiring: 'overloaded' };
  throw refuse(module, `the wiring of ${name} must be "overloaded" or "original"`);
}

function seal(module: BslModule, declared: Map<string, string>): ReturnType<typeof sealArtifact> {
  const { name, bytes, revision = 1, source } = module;
  if (!(bytes instanceof Uint8Array)) throw refuse(name, 'bytes must be a Buffer or Uint8Array');
  if (bytes.length === 0) throw refuse(name, 'the .epf is empty');
  if (bytes.length > defaultLimits.moduleBytes) {
    const message = `${name} is larger than ${defaultLimits.moduleBytes} bytes.`;
    throw new RootswapError('limit-exceeded', 'build', message, { module: name });
  }
  if (typeof revision === 'number' ? !Number.isSafeInteger(revision) || revision < 0 : !isName(revision)) {
    throw refuse(name, 'revision must be a whole number or a short text');
  }
  if (source !== undefined && typeof source !== 'string') throw refuse(name, 'source must be text');
  const unqualified = (method: string): string =>
    typeof method === 'string' && fold(method).startsWith(fold(`${name}.`))
      ? method.slice(name.length + 1)
      : method;
  const methods = (field: string, list: readonly string[]): string[] =>
    listOf(name, field, list).map((method) =>
      checkIdentifier(`An export of ${name}`, unqualified(method), 'build', name),
    );
  const exports = methods('exports', module.exports);
  const procedures = methods('procedures', module.procedures ?? []).map((procedure) => {
    const exported = exports.find((method) => fold(method) === fold(procedure));
    if (exported === undefined) throw refuse(name, `the procedure ${procedure} is not among its exports`);
    return exported;
  });
  return sealArtifact<BslMeta>({
    engine: engineName,
    name,
    exports,
    dependencies: listOf(name, 'dependencies', module.dependencies ?? []).map((given) =>
      dependencyOf(name, given, declared),
    ),
    meta: { format: 1, revision, procedures: [...new Set(procedures)].sort(compareNames) },
    code: bytes,
    sourceMap: sourceMapOf(module),
    source,
  });
}

/**
 * Makes a bundle for targets that run `bslEngine`.
 *
 * @example
 * await registry.push(await bslBundle([{ name: 'Расчет', bytes, exports: ['Сумма'], dependencies: [] }]));
 */
export async function bslBundle(modules: readonly BslModule[]): Promise<Bundle> {
  if (!Array.isArray(modules)) {
    throw new RootswapError('invalid-bundle', 'build', 'bslBundle takes a list of modules.');
  }
  const declared = new Map<string, string>();
  for (const [index, module] of modules.entries()) {
    checkOptions(`Module ${index + 1}`, module, ['bytes', ...moduleFields], 'build');
    declared.set(fold(checkIdentifier(`The name of module ${index + 1}`, module.name, 'build')), module.name);
  }
  const sealed = modules.map((module) => seal(module, declared));
  checkModules(
    sealed.map(({ artifact }) => readModule(artifact, 'build')),
    defaultContext,
    'build',
  );
  return {
    manifest: sealManifest(
      engineName,
      sealed.map(({ entry }) => entry),
    ),
    artifacts: new Map(sealed.map(({ artifact }) => [artifact.digest, artifact])),
  };
}
