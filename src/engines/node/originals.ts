// The target's own modules: built-ins, packages, files outside the folder, and what the host hands in.
import fs from 'node:fs';
import { createRequire, isBuiltin } from 'node:module';
import path from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { dataImport } from './data.js';
import { Foreign, isObject, offers } from './foreign.js';
import { importAt, importNowAt, resolveAt } from './native.js';
import type { Settings } from './options.js';
import type { Script } from './script.js';

export const pathSpecifier = /^(\.\.?(\/|$)|\/|file:)/;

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

export class Originals {
  readonly #given = new Map<string, { value: unknown; module?: Foreign }>();
  readonly #bySpecifier = new Map<string, Foreign>();
  readonly #byNamespace = new WeakMap<object, Foreign>();

  constructor({ base, originals }: Settings) {
    for (const [key, value] of Object.entries(originals)) this.#given.set(keyOf(key, base), { value });
  }

  /** The original, if it needs no loading. */
  known(specifier: string, from: Script, type?: string): Foreign | undefined {
    const directory = path.dirname(from.file);
    const given = this.#given.size > 0 ? this.#given.get(keyOf(specifier, directory)) : undefined;
    if (given) return (given.module ??= new Foreign(namespaceOf(given.value)));
    return this.#bySpecifier.get(cacheKey(specifier, from, type));
  }

  async import(specifier: string, from: Script, type?: string): Promise<Foreign> {
    const ready = this.known(specifier, from, type) ?? asData(specifier, from, type);
    if (ready) return ready;
    const load = (wanted: string): Promise<object> => importAt(from.file, wanted, isJson(wanted, type));
    const namespace = await load(specifier).catch((error: unknown) =>
      load(secondTry(specifier, from, error)),
    );
    return this.#remember(specifier, from, type, namespace);
  }

  importNow(specifier: string, from: Script, type?: string): Foreign {
    const ready = this.known(specifier, from, type) ?? asData(specifier, from, type);
    if (ready) return ready;
    const load = (wanted: string): object => importNowAt(from.file, wanted, isJson(wanted, type));
    try {
      return this.#remember(specifier, from, type, load(specifier));
    } catch (error) {
      return this.#remember(specifier, from, type, load(secondTry(specifier, from, error)));
    }
  }

  #remember(specifier: string, from: Script, type: string | undefined, namespace: object): Foreign {
    const module = this.#byNamespace.get(namespace) ?? new Foreign(namespace);
    this.#byNamespace.set(namespace, module);
    this.#bySpecifier.set(cacheKey(specifier, from, type), module);
    return module;
  }

  require(specifier: string, from: Script, require: NodeJS.Require): unknown {
    const given = this.#given.get(keyOf(specifier, path.dirname(from.file)));
    return given ? given.value : require(specifier);
  }
}

function cacheKey(specifier: string, from: Script, type: string | undefined): string {
  return `${type}\0${isBuiltin(specifier) ? '' : path.dirname(from.file)}\0${specifier}`;
}

/** JSON needs no import attribute here. A package's name may end in `.json` too. */
function isJson(specifier: string, type: string | undefined): boolean {
  return type === 'json' || (pathSpecifier.test(specifier) && /^[^?#]*\.json$/.test(specifier));
}

function asData(specifier: string, from: Script, type: string | undefined): Foreign | undefined {
  if (type !== 'text' && type !== 'bytes') return undefined;
  return dataImport(specifier, new Uint8Array(fs.readFileSync(new URL(locate(specifier, from)))), type);
}

const isFile = (url: string): boolean =>
  fs.statSync(new URL(url), { throwIfNoEntry: false })?.isFile() ?? false;

/** The URL of an original, which TypeScript may name as it would name a file to `require`. */
function locate(specifier: string, from: Script): string {
  const url = resolveAt(from.file, specifier);
  if (!from.shape.typescript || !url.startsWith('file:') || isFile(url)) return url;
  const source = url.replace(/\.([cm]?)js$/, '.$1ts');
  return isFile(source) ? source : (asRequired(specifier, from) ?? url);
}

const notFound = /^ERR_(MODULE_NOT_FOUND|UNSUPPORTED_DIR_IMPORT|PACKAGE_PATH_NOT_EXPORTED)$/;
const lacksAttribute = /^ERR_IMPORT_(ASSERTION_TYPE|ATTRIBUTE)_MISSING$/;

/** What to import in place of a specifier that only Node's stricter rules refused. Else throws `error`. */
function secondTry(specifier: string, from: Script, error: unknown): string {
  const code = String((error as NodeJS.ErrnoException | undefined)?.code);
  if (!lacksAttribute.test(code) && !(from.shape.typescript && notFound.test(code))) throw error;
  let url: string | undefined;
  try {
    url = locate(specifier, from);
  } catch {
    url = asRequired(specifier, from);
  }
  if (url === undefined || (url.startsWith('file:') && !isFile(url))) throw error;
  return url;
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
