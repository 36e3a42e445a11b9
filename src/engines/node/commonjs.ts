// The `module` that CommonJS code sees.
import Module from 'node:module';
import type { Instance } from './instance.js';

const { _nodeModulePaths: searchPaths } = Module as unknown as { _nodeModulePaths(from: string): string[] };

function bareModule(file: string): Module {
  const module = new Module(file);
  return Object.assign(module, { filename: file, paths: searchPaths(module.path) });
}

/** Gives `name` a getter, which an assignment replaces. */
function defineLazily(module: Module, name: string, get: () => unknown): void {
  const set = (value: unknown): unknown => Object.defineProperty(module, name, { value, writable: true });
  Object.defineProperty(module, name, { configurable: true, get, set });
}

function asks(importer: Instance, instance: Instance, kind: string): boolean {
  const { requests } = importer.script.shape;
  return importer.links.some((link, index) => link === instance && requests[index]!.kind === kind);
}

/**
 * Who loads `instance`, when no `require` is doing so now. A module that would be required later runs during
 * prepare, but is still its requirer's child. One that nothing imports is loaded by the host.
 */
function loaderOf(instance: Instance): Instance | 'import' | 'host' {
  const importers = [...instance.importers];
  if (importers.some((importer) => importer.status === 'evaluating' && asks(importer, instance, 'import')))
    return 'import';
  const requirer = importers.find((importer) => asks(importer, instance, 'require'));
  return requirer ?? (importers.length > 0 ? 'import' : 'host');
}

let host: Module | undefined;

function hostModule(): Module {
  return (host ??= process.mainModule ?? bareModule(process.argv[1] ?? process.execPath));
}

/** A kept instance must not hold its first parent, which would hold a whole old generation. */
function parentGetter(instance: Instance, first: WeakRef<Instance>): () => Module {
  const { file } = first.deref()!.script;
  return () => {
    const parent = [first.deref(), ...instance.importers].find(
      (candidate) => candidate?.script.file === file && candidate.life !== 'ended',
    );
    return parent ? moduleOf(parent) : bareModule(file);
  };
}

const adopted = new WeakSet<Module>();

/** Sets `module.parent`, just before the module runs. As in Node, an `import` leaves it undefined. */
export function adopt(instance: Instance, requirer?: Instance): void {
  const module = moduleOf(instance);
  if (adopted.has(module)) return;
  adopted.add(module);
  const parent = requirer ?? loaderOf(instance);
  if (typeof parent !== 'string') defineLazily(module, 'parent', parentGetter(instance, new WeakRef(parent)));
  else defineLazily(module, 'parent', parent === 'host' ? hostModule : () => undefined);
}

/** An ES module has one too, as the parent of what it loads through `createRequire`. */
export function moduleOf(instance: Instance): Module {
  if (instance.nodeModule) return instance.nodeModule;
  const { file } = instance.script;
  const module = (instance.nodeModule = bareModule(file));
  defineLazily(module, 'children', () => {
    const children = [...(instance.required ?? [])].map((child) =>
      typeof child === 'string' ? cachedModule(file, child) : moduleOf(child),
    );
    return [...new Set(children)].filter((child) => child !== undefined);
  });
  return module;
}

function cachedModule(from: string, specifier: string): Module | undefined {
  const require = Module.createRequire(from);
  try {
    return require.cache[require.resolve(specifier)];
  } catch {
    // The host handed it over, so it has no file.
    return undefined;
  }
}
