import { hotSpecifier, type Imported, type ModuleRequest } from '../../model/shape.js';
import { dataImport } from './data.js';
import { type Resolved, resolveImport } from './exports.js';
import { describeThrown, failureAt } from './failures.js';
import { Foreign, type Reader } from './foreign.js';
import { hotModule } from './hot.js';
import type { Instance, Modules } from './instance.js';

/** A module as a request sees it: any file can be asked for as text or bytes. */
export function asType(module: Instance, type: string | undefined): Instance | Foreign {
  if ((type !== 'text' && type !== 'bytes') || type === module.script.shape.format) return module;
  return dataImport(module.script.name, module.script.bytes(), type);
}

function refuse(instance: Instance, at: ModuleRequest | Imported, why: string, cause?: unknown): Error {
  return failureAt('link-failed', 'prepare', { script: instance.script, at }, why, cause);
}

/** Points each request at its module, except for originals that are yet to be loaded. */
export function wire(instance: Instance, modules: Modules): void {
  const { script, surroundings } = instance;
  const { requests, targets, computed } = script.shape;
  if (computed) instance.modules = modules;
  instance.links = requests.map((request, index) => {
    const target = targets[index];
    if (!target) return undefined;
    if (target.name === hotSpecifier && target.wiring === 'original') return hotModule(instance);
    if (target.wiring === 'original') {
      return request.kind === 'import'
        ? surroundings.originals.known(target.name, script, request.type)
        : undefined;
    }
    const module = modules.get(target.name);
    if (!module) throw refuse(instance, request, `The generation has no module ${target.name}.`);
    instance.dependencies.push(module);
    module.importers.add(instance);
    return asType(module, request.type);
  });
}

function cannotLoad(instance: Instance, index: number, error: unknown): Error {
  const request = instance.script.shape.requests[index]!;
  const why = `This target cannot load ${JSON.stringify(request.specifier)}: ${describeThrown(error)}`;
  return refuse(instance, request, why, error);
}

export async function loadOriginal(instance: Instance, index: number): Promise<void> {
  const { script, surroundings } = instance;
  const { name } = script.shape.targets[index]!;
  try {
    instance.links[index] = await surroundings.originals.import(
      name,
      script,
      script.shape.requests[index]!.type,
    );
  } catch (error) {
    throw cannotLoad(instance, index, error);
  }
}

/** Loads an original synchronously, for an ES module that is loaded by `require` and so cannot wait. */
export function loadOriginalNow(instance: Instance, index: number): void {
  const { script, surroundings } = instance;
  const { name } = script.shape.targets[index]!;
  try {
    instance.links[index] = surroundings.originals.importNow(
      name,
      script,
      script.shape.requests[index]!.type,
    );
  } catch (error) {
    throw cannotLoad(instance, index, error);
  }
}

/** Links an original that has been loaded since `wire`, if it has. */
export function linkKnown(instance: Instance, index: number): boolean {
  const { script, surroundings } = instance;
  const { name } = script.shape.targets[index]!;
  const module = surroundings.originals.known(name, script, script.shape.requests[index]!.type);
  if (module) instance.links[index] = module;
  return module !== undefined;
}

function unresolved(instance: Instance, imported: Imported, resolved: Resolved): Error {
  const from = JSON.stringify(instance.script.shape.requests[imported.request]!.specifier);
  const name = JSON.stringify(imported.name);
  const why =
    resolved === 'ambiguous'
      ? `${from} gets ${name} from more than one \`export *\`.`
      : `${from} has no export named ${name}.`;
  return refuse(instance, imported, why);
}

function bind(instance: Instance, imported: Imported): Reader {
  let resolved = resolveImport(instance, imported);
  if (typeof resolved === 'function') return resolved;
  if (resolved !== 'late') {
    if (imported.maybeType && resolved === 'missing') return () => undefined;
    throw unresolved(instance, imported, resolved);
  }
  instance.checks.push(() => {
    resolved = resolveImport(instance, imported);
    if (typeof resolved === 'string' && resolved !== 'late' && !imported.maybeType) {
      throw unresolved(instance, imported, resolved);
    }
  });
  return () => {
    if (typeof resolved !== 'function') resolved = resolveImport(instance, imported);
    return typeof resolved === 'function' ? resolved() : undefined;
  };
}

/** Hands an ES module the readers of its imports. A module with top-level await takes a moment to pause. */
export function link(instance: Instance): unknown {
  const { reexports, imports } = instance.script.shape;
  for (const [, from] of reexports) bind(instance, from);
  return instance.body?.next(imports.map((imported) => bind(instance, imported)));
}
