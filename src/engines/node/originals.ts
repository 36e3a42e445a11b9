// The target's own modules: built-ins, packages, files outside the folder, and what the host hands in.
import fs from 'node:fs';
import { createRequire, isBuiltin } from 'node:module';
import path from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { dataImport } from './data.js';
import { Foreign, isObject, offers } from './foreign.js';
import type { Settings } from './options.js';
import type { Script } from './script.js';

export const pathSpecifier = /^(\.\.?(\/|$)|\/|file:)/;

/** With other conditions than Node's own, a package could be loaded a second time. */
function processConditions(): Set<string> {
  const flags = `${process.env.NODE_OPTIONS ?? ''} ${process.execArgv.join(' ')}`;
  const conditions = new Set(['node', 'import']);
  if (Reflect.get(process.features, 'require_module')) conditions.add('module-sync');
  if (!flags.includes('--no-addons')) conditions.add('node-addons');
  for (const [, name] of flags.matchAll(/(?:^|\s)(?:-C|--conditions)[=\s]+"?([^\s"]+)/g))
    conditions.add(name!);
  return conditions;
}

/** The namespace of a host's object: its properties, live, and itself as the default. */
function namespaceOf(value: unknown): object {
  if (offers(value, 'default')) return value;
  const names = new Set<string>();
  for (let at = value; isObject(at) && at !== Object.prototype; at = Object.getPrototypeOf(at)) {
    if (at !== (Function.prototype as unknown))
      for (const name of Object.getOwnPropertyNames(at)) names.add(name);
  }
  const namespace = Object.assign(Object.create(null) as object, { default: value });
  for (const name of names) {
    const enumerable = Object.prototype.propertyIsEnumerable.call(value, name);
    Object.defineProperty(namespace, name, { enumerable, get: () => Reflect.get(value as object, name) });
  }
  return namespace;
}

let resolver: typeof import('import-meta-resolve') | undefined;

/** Most of the engine's weight would be this resolver, and many folders import no package. */
export async function loadResolver(): Promise<void> {
  resolver ??= await import('import-meta-resolve');
}

export class Originals {
  readonly #given = new Map<string, { value: unknown; module?: Foreign }>();
  readonly #bySpecifier = new Map<string, Foreign>();
  readonly #byNamespace = new WeakMap<object, Foreign>();
  readonly #conditions = processConditions();

  constructor({ base, originals }: Settings) {
    for (const [key, value] of Object.entries(originals)) this.#given.set(keyOf(key, base), { value });
  }

  /** The original, if it needs no loading. */
  known(specifier: string, from: Script, type?: string): Foreign | undefined {
    const directory = path.dirname(from.file);
    const given = this.#given.size > 0 ? this.#given.get(keyOf(specifier, directory)) : undefined;
    if (given) return (given.module ??= new Foreign(namespaceOf(given.value)));
    return this.#bySpecifier.get(`${type}\0${directory}\0${specifier}`);
  }

  async import(specifier: string, from: Script, type?: string): Promise<Foreign> {
    const known = this.known(specifier, from, type);
    if (known) return known;
    if (!isBuiltin(specifier) && !pathSpecifier.test(specifier)) await loadResolver();
    const url = this.resolve(specifier, from);
    if (type === 'text' || type === 'bytes') {
      return dataImport(specifier, new Uint8Array(await fs.promises.readFile(new URL(url))), type);
    }
    const namespace = (await (type === 'json' || /^file:[^?#]*\.json$/.test(url)
      ? import(url, { with: { type: 'json' } })
      : import(url))) as object;
    const module = this.#byNamespace.get(namespace) ?? new Foreign(namespace);
    this.#byNamespace.set(namespace, module);
    this.#bySpecifier.set(`${type}\0${path.dirname(from.file)}\0${specifier}`, module);
    return module;
  }

  require(specifier: string, from: Script, require: NodeJS.Require): unknown {
    const given = this.#given.get(keyOf(specifier, path.dirname(from.file)));
    return given ? given.value : require(specifier);
  }

  /** A package needs `loadResolver` first. */
  resolve(specifier: string, from: Script): string {
    if (isBuiltin(specifier)) return specifier.startsWith('node:') ? specifier : `node:${specifier}`;
    if (pathSpecifier.test(specifier)) {
      const url = new URL(specifier, from.url);
      if (!from.shape.typescript || fs.existsSync(url)) return url.href;
      const source = new URL(url.href.replace(/\.([cm]?)js$/, '.$1ts'));
      return fs.existsSync(source) ? source.href : (asRequired(specifier, from) ?? url.href);
    }
    try {
      return resolver!.moduleResolve(specifier, new URL(from.url), this.#conditions).href;
    } catch (error) {
      const required = from.shape.typescript ? asRequired(specifier, from) : undefined;
      if (required === undefined) throw error;
      return required;
    }
  }
}

/** TypeScript may have been written to compile to CommonJS, which needs no extensions. */
function asRequired(specifier: string, from: Script): string | undefined {
  try {
    return pathToFileURL(createRequire(from.file).resolve(specifier)).href;
  } catch {
    return undefined;
  }
}

/** One key for the ways in which a module can be named. */
function keyOf(specifier: string, directory: string): string {
  if (isBuiltin(specifier)) return specifier.replace(/^(node:)?/, 'node:');
  if (!pathSpecifier.test(specifier)) return specifier;
  const file = specifier.startsWith('file:') ? fileURLToPath(specifier) : path.resolve(directory, specifier);
  return file.replace(/([\\/]index)?(\.[cm]?[jt]sx?)?$/, '');
}
