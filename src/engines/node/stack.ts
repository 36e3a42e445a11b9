// Node maps no stack trace of `vm` code, so this does, holding each script only as long as its code lives.
import type { Digest } from '../../model/digest.js';
import type { Position } from '../../model/shape.js';
import type { Script } from './script.js';

/** A frame of swapped code, as plain data. */
export interface Origin extends Position {
  name: string;
  digest: Digest;
}

type Format = (error: Error, sites: NodeJS.CallSite[]) => unknown;

const scripts = new Map<string, Set<WeakRef<Script>>>();
const collected = new FinalizationRegistry<{ filename: string; ref: WeakRef<Script> }>(
  ({ filename, ref }) => {
    const versions = scripts.get(filename);
    if (versions?.delete(ref) && versions.size === 0) scripts.delete(filename);
  },
);
const origins = new WeakMap<object, Origin[]>();
const mapped = new WeakSet<NodeJS.CallSite>();
let installed: Format | undefined;

export function registerScript(script: Script): void {
  const { filename } = script;
  const ref = new WeakRef(script);
  if (!scripts.get(filename)?.add(ref)) scripts.set(filename, new Set([ref]));
  collected.register(script, { filename, ref });
}

/** Every generation of a module has the same file name, and the host may have loaded that file too. */
function scriptOf(site: NodeJS.CallSite): Script | undefined {
  const versions = scripts.get(site.getFileName() ?? '');
  if (!versions || mapped.has(site)) return undefined;
  const alive = [...versions].flatMap((ref) => ref.deref() ?? []);
  // Bun's call sites have no hash. Among several versions, a guess could point into the wrong one.
  if (typeof site.getScriptHash !== 'function') return alive.length === 1 ? alive[0] : undefined;
  const hash = site.getScriptHash();
  return alive.findLast((script) => script.hash === hash);
}

function moved(site: NodeJS.CallSite, { line, column }: Position): NodeJS.CallSite {
  const overrides: Record<PropertyKey, unknown> = {
    getLineNumber: () => line,
    getColumnNumber: () => column,
    toString: () => String(site).replace(/:\d+:\d+(\)?)$/, `:${line}:${column}$1`),
  };
  // Other formatters copy a site by the methods of its prototype.
  const methods: Record<string, unknown> = {};
  for (const key of Object.getOwnPropertyNames(Object.getPrototypeOf(site))) {
    const method: unknown = Reflect.get(site, key);
    if (typeof method === 'function') methods[key] = method.bind(site);
  }
  const copy = Object.create(Object.assign(methods, overrides)) as NodeJS.CallSite;
  mapped.add(copy);
  return copy;
}

function mapSites(error: Error, sites: NodeJS.CallSite[]): NodeJS.CallSite[] {
  const found: Origin[] = [];
  const result = sites.map((site) => {
    const script = scriptOf(site);
    if (!script) return site;
    const at = script.locate({ line: site.getLineNumber() ?? 1, column: site.getColumnNumber() ?? 1 });
    found.push({ name: script.name, digest: script.digest, ...at });
    return moved(site, at);
  });
  if (found.length > 0) origins.set(error, found);
  return result;
}

const plainFormat: Format = (error, sites) =>
  [Error.prototype.toString.call(error), ...sites].join('\n    at ');

/** Goes in front of whichever formatter the process has now. */
export function mapStackTraces(): void {
  if (installed && Error.prepareStackTrace === installed) return;
  const next = Error.prepareStackTrace ?? plainFormat;
  const format: Format = (error, sites) => next.call(Error, error, mapSites(error, sites));
  // Under --frozen-intrinsics this fails, and traces keep their lines but not their columns.
  if (Reflect.set(Error, 'prepareStackTrace', format)) installed = format;
}

/** The frames of swapped code in a thrown value's stack, innermost first. */
export function originsOf(thrown: unknown): readonly Origin[] {
  if (typeof thrown !== 'object' || thrown === null) return [];
  try {
    // V8 formats a stack when it is first read, and only then lets go of the code in it.
    Reflect.get(thrown, 'stack');
  } catch {
    return [];
  }
  return origins.get(thrown) ?? [];
}
