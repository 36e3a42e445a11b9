// Asks Node's own loader on behalf of a file that need not exist, so that hooks such as OpenTelemetry's and
// Yarn's see the specifier as it was written, and who wrote it.
import Module from 'node:module';
import path from 'node:path';
import { pathToFileURL } from 'node:url';

interface Compilable extends Module {
  _compile(source: string, filename: string, format?: 'module'): void;
}

/**
 * The exports of `source`, run as if it lay at `file`. The public ways to name an importer need a flag or
 * print a warning. Node caches an ES module under `file` for good, so that must be no real module's path.
 */
function runAt<T>(file: string, source: string, format?: 'module'): T {
  const module = new Module(file) as Compilable;
  module.filename = file;
  module._compile(source, file, format);
  return module.exports as T;
}

type Import = (specifier: string, options?: ImportCallOptions) => Promise<object>;
const importers = new Map<string, Import>();

/** `import()` as `file` would have it. */
export function importAt(file: string, specifier: string, json: boolean): Promise<object> {
  if (!importers.has(file)) importers.set(file, runAt(file, 'module.exports = (s, o) => import(s, o);'));
  return importers.get(file)!(specifier, json ? { with: { type: 'json' } } : undefined);
}

let stubs = 0;

/** An import of `file`, loaded without waiting, as when Node's `require` meets an ES module. */
export function importNowAt(file: string, specifier: string, json: boolean): object {
  const source = `export * as namespace from ${JSON.stringify(specifier)}${json ? " with { type: 'json' }" : ''};`;
  // A process can hold several copies of this counter, but a name is never reused for another specifier.
  const stub = `${file}.${stubs++}.${Buffer.from(specifier).toString('hex')}.mjs`;
  return runAt<{ namespace: object }>(stub, source, 'module').namespace;
}

const resolvers = new Map<string, (specifier: string) => string>();

/** `import.meta.resolve` as `file` would have it. */
export function resolveAt(file: string, specifier: string): string {
  const directory = path.join(path.dirname(file), path.sep);
  // Bun's `_compile` takes no ES module.
  const bun = Reflect.get(globalThis, 'Bun') as
    { resolveSync(specifier: string, from: string): string } | undefined;
  if (bun) {
    const found = /^[./]/.test(specifier) ? specifier : bun.resolveSync(specifier, directory);
    return new URL(found, pathToFileURL(file)).href;
  }
  if (!resolvers.has(directory)) {
    const source = 'export const meta = import.meta;';
    const { meta } = runAt<{ meta: ImportMeta }>(directory, source, 'module');
    resolvers.set(directory, (wanted) => meta.resolve(wanted));
  }
  return resolvers.get(directory)!(specifier);
}

let commonjsCache: NodeJS.Dict<unknown> | undefined;

/** Whether Node has `file` in its cache of CommonJS or of ES modules. */
export function isLoadedByNode(file: string): boolean {
  commonjsCache ??= Module.createRequire(file).cache;
  if (commonjsCache[file]) return true;
  try {
    // The cache of ES modules cannot be read. Node looks in it before compiling, and this cannot compile.
    runAt(file, 'export {', 'module');
    return true;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ERR_REQUIRE_ASYNC_MODULE';
  }
}
