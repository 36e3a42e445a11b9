// `import()` and `require`, which a module calls while it runs.
import Module, { createRequire } from 'node:module';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { hotSpecifier, type ModuleRequest } from '../../model/shape.js';
import { adopt } from './commonjs.js';
import { evaluate, faultOf, staticImports, waitFor } from './evaluate.js';
import { membersOf, namespaceOf } from './exports.js';
import { nodeError } from './failures.js';
import { type Bag, Foreign } from './foreign.js';
import { hotModule } from './hot.js';
import type { Instance } from './instance.js';
import { asType } from './link.js';
import { lookUp } from '../../model/lookup.js';
import { plainNamespace } from './namespace.js';
import { pathSpecifier } from './originals.js';

type Kind = Exclude<ModuleRequest['kind'], 'import'>;

/** A module of the generation, or the specifier of an original. A `require` may start at another `directory`. */
function find(
  from: Instance,
  specifier: string,
  kind: Kind,
  type?: string,
  directory?: string,
): Instance | Foreign | string {
  const { script, links, modules, surroundings } = from;
  const { requests, targets } = script.shape;
  const index = directory
    ? -1
    : requests.findIndex((request) => request.specifier === specifier && request.type === type);
  const target = targets[index];
  if (
    target &&
    (target.wiring === 'overloaded' || !pathSpecifier.test(specifier) || target.name !== specifier)
  ) {
    return target.wiring === 'overloaded' || target.name === hotSpecifier ? links[index]! : target.name;
  }
  if (specifier === hotSpecifier) return hotModule(from);
  if (!pathSpecifier.test(specifier) && !path.isAbsolute(specifier)) return specifier;

  const asPath = path.resolve(directory ?? path.dirname(script.file), specifier);
  const files = kind === 'require' ? [asPath] : [fileURLToPath(new URL(specifier, script.url)), asPath];
  const names = files.map((file) =>
    path.relative(surroundings.settings.base, file).replaceAll(path.sep, '/'),
  );
  const name = names[0]!;
  if (/^\.\.(\/|$)|(^|\/)node_modules\/|\.node$/.test(name) || path.isAbsolute(name)) return specifier;
  for (const spelling of names) {
    const module = modules && lookUp(modules, spelling);
    if (module) return asType(module, type);
  }
  // Code that starts from somewhere else, such as the working directory, means the disk's other files too.
  if (directory) return specifier;
  // The target's disk may have such a file, but of no generation in particular.
  throw nodeError(
    kind === 'require' ? 'MODULE_NOT_FOUND' : 'ERR_MODULE_NOT_FOUND',
    `Cannot find module '${specifier}' imported from ${script.name}: this generation has no ${name}.`,
  );
}

export async function importFrom(
  from: Instance,
  specifier: unknown,
  options?: { with?: { type?: string } },
): Promise<Bag> {
  const type = options?.with?.type;
  const module = find(from, `${specifier as string}`, 'dynamic', type);
  if (typeof module === 'string')
    return seenBy(from, await from.surroundings.originals.import(module, from.script, type)).namespace;
  if (module instanceof Foreign) return module.namespace;
  if (module.status !== 'evaluated') {
    // As in Node, the module that asks goes on first.
    await new Promise(setImmediate);
    if (module.load) await module.load.start(module);
    else evaluate(module);
    await waitFor(module);
  }
  const fault = faultOf(module);
  if (fault) throw fault.error;
  return namespaceOf(module);
}

function needsWaiting(module: Instance, seen = new Set<Instance>()): boolean {
  if (module.status === 'evaluated' || module.status === 'evaluating' || seen.has(module)) return false;
  seen.add(module);
  return (
    module.script.shape.async ||
    module.status === 'waiting' ||
    staticImports(module).some((next) => needsWaiting(next, seen))
  );
}

const required = new WeakMap<Bag, Bag>();

function requireModule(from: Instance, module: Instance): unknown {
  if (needsWaiting(module)) {
    const message = `${from.script.name} cannot require ${module.script.name}, which waits for a top-level await. Use import().`;
    throw nodeError('ERR_REQUIRE_ASYNC_MODULE', message);
  }
  if (module.status === 'linked') adopt(module, from);
  (from.required ??= new Set()).add(module);
  evaluate(module);
  const fault = faultOf(module);
  if (fault) throw fault.error;
  if (module.module) return module.module.exports;
  const members = membersOf(module);
  if ('module.exports' in members) return members['module.exports'];
  if (!('default' in members) || '__esModule' in members) return members;
  // As in Node, the mark tells compiled code that `default` is the default export.
  if (!required.has(members)) {
    const readers = new Map(Object.keys(members).map((name) => [name, () => members[name]]));
    required.set(members, plainNamespace(readers.set('__esModule', () => true)));
  }
  return required.get(members);
}

/** `native` is Node's `require` for the same place: the module's own, unless `createRequire` was given another. */
export function requireFor(from: Instance, native = createRequire(from.script.file)): NodeJS.Require {
  const { script, surroundings } = from;
  const [start] = native.resolve.paths('./') ?? [];
  const directory = start && path.relative(start, path.dirname(script.file)) !== '' ? start : undefined;
  const require = (specifier: string): unknown => {
    if (typeof specifier !== 'string') return native(specifier);
    const module = find(from, specifier, 'require', undefined, directory);
    if (module instanceof Foreign) return module.namespace;
    if (typeof module !== 'string') return requireModule(from, module);
    try {
      const exports = surroundings.originals.require(module, script, native);
      (from.required ??= new Set()).add(module);
      return exports === Module && script.shape.computed ? moduleBuiltinFor(from) : exports;
    } catch (error) {
      // Node's own frames can fill the stack trace before it reaches this module.
      from.at = script.shape.requests.find((request) => request.specifier === specifier);
      throw error;
    }
  };
  const resolve = (specifier: string, options?: { paths?: string[] }): string => {
    try {
      const module = options ? specifier : find(from, specifier, 'require', undefined, directory);
      if (typeof module !== 'string' && !(module instanceof Foreign)) return module.script.file;
    } catch {
      // A file that is no module may still be on the target's disk, and only its path is wanted.
    }
    return native.resolve(specifier, options);
  };
  return Object.assign(require, native, { resolve: Object.assign(resolve, native.resolve) });
}

/** Makes a `require` of Node's reach the generation. Another function named `createRequire` may have made it. */
export function reroute(from: Instance, made: unknown): unknown {
  const { cache, resolve } = Object(made) as Partial<NodeJS.Require>;
  const isNodes = cache === Reflect.get(Module, '_cache') && typeof resolve?.paths === 'function';
  return isNodes ? requireFor(from, made as NodeJS.Require) : made;
}

const moduleBuiltins = new WeakMap<Instance, typeof Module>();

/** `node:module`, with a `createRequire` that reaches the generation under whatever name it is called. */
function moduleBuiltinFor(from: Instance): typeof Module {
  if (moduleBuiltins.has(from)) return moduleBuiltins.get(from)!;
  const own = (place: string | URL): NodeJS.Require => requireFor(from, createRequire(place));
  const builtin: typeof Module = new Proxy(Module, {
    get: (_, name): unknown =>
      name === 'createRequire' ? own : name === 'Module' ? builtin : Reflect.get(Module, name),
  });
  moduleBuiltins.set(from, builtin);
  return builtin;
}

/** An original as `from` gets it. The build marks a module as computed if it cannot follow its `createRequire`. */
function seenBy(from: Instance, original: Foreign): Foreign {
  if (!from.script.shape.computed || original.namespace.default !== Module) return original;
  const builtin = moduleBuiltinFor(from);
  return new Foreign({
    ...original.namespace,
    default: builtin,
    Module: builtin,
    createRequire: builtin.createRequire,
  });
}

/** Applies `seenBy` to a module's static imports, once the built-ins among them are loaded. */
export function showCreateRequire(instance: Instance): void {
  if (!instance.script.shape.computed) return;
  instance.links = instance.links.map((link) => (link instanceof Foreign ? seenBy(instance, link) : link));
}
