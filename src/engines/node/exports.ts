// The language's ResolveExport and GetExportedNames, with CommonJS modules, whose names come late.
import type { Imported } from '../../model/shape.js';
import { type Bag, Foreign, isObject, offers, type Reader } from './foreign.js';
import { type Instance, lacksOriginal } from './instance.js';
import { exoticNamespace, openNamespace, plainNamespace } from './namespace.js';

/** `late`: only a CommonJS module that has not finished, or an original not yet loaded, could have it. */
export type Resolved = Reader | 'missing' | 'ambiguous' | 'late';
type Module = Instance | Foreign;
type Seen = Map<Instance, Set<string>>;

const isOpen = (module: Instance): boolean =>
  module.script.shape.format === 'commonjs' && module.status !== 'evaluated';

/** As in Node, the default of CommonJS is all its exports. The reader called `default` is its TypeScript source's. */
const wholeKey = '\0module.exports';

function resolveInValue(instance: Instance, name: string): Resolved {
  const module = instance.module!;
  let reader: Reader;
  if (name === 'default') reader = () => module.exports;
  else if (instance.script.shape.format !== 'commonjs') return 'missing';
  else if (offers(module.exports, name)) reader = () => (module.exports as Bag)[name];
  else return isOpen(instance) ? 'late' : 'missing';
  instance.readers.set(name === 'default' ? wholeKey : name, reader);
  return reader;
}

function resolveExport(module: Module, name: string, seen?: Seen): Resolved {
  if (module instanceof Foreign) return module.reader(name) ?? 'missing';
  const { format, reexports, stars } = module.script.shape;
  const own = module.readers.get(format !== 'esm' && name === 'default' ? wholeKey : name);
  if (own) return own;
  if (format !== 'esm') return resolveInValue(module, name);

  const from = reexports.find(([exported]) => exported === name)?.[1];
  if (!from && (stars.length === 0 || name === 'default')) return 'missing';
  const path: Seen = seen ?? new Map();
  if (path.get(module)?.has(name)) return 'missing';
  if (!path.get(module)?.add(name)) path.set(module, new Set([name]));

  let found: Resolved = from ? resolveImport(module, from, path) : 'missing';
  for (const request of from ? [] : stars) {
    const link = module.links[request];
    const next = link ? resolveExport(link, name, path) : lacksOriginal(module, request) ? 'late' : 'missing';
    if (next === 'missing' || (next === 'late' && found !== 'missing')) continue;
    if (next === 'ambiguous' || (typeof found === 'function' && found !== next)) return 'ambiguous';
    found = next;
  }
  // Part-way along a path, an answer may lack what the path has already passed.
  if (!seen && typeof found === 'function') module.readers.set(name, found);
  return found;
}

/** What `importer` gets for one name that it takes from another module. */
export function resolveImport(importer: Instance, imported: Imported, seen?: Seen): Resolved {
  const link = importer.links[imported.request];
  const { name } = imported;
  if (!link) return lacksOriginal(importer, imported.request) ? 'late' : 'missing';
  if (name === null) {
    if (link instanceof Foreign)
      return importer.script.shape.interop
        ? (link.readInterop ??= interopNamespace(link))
        : link.readNamespace;
    return imported.members
      ? () => link.members ?? membersOf(link)
      : (link.readNamespace ??= () => namespaceOf(link));
  }
  const { typescript, interop } = importer.script.shape;
  // With `allowJs`, tsc gives a .js file the same interop as the TypeScript beside it.
  if (name === 'default' && !(link instanceof Foreign) && /\.jsx?$/.test(importer.script.name)) {
    const declared = link.readers.get(name);
    if (declared) return declared;
  }
  const resolved = resolveExport(link, name, seen);
  if (name === 'default' ? !interop : !typescript || resolved !== 'missing') return resolved;
  if (!(link instanceof Foreign) && link.script.shape.format === 'esm') return resolved;

  // tsc goes by types, which list all of `module.exports` and of a JSON file.
  const whole = resolveExport(link, 'default');
  if (typeof whole !== 'function') return resolved;
  if (name !== 'default') return offers(whole(), name) ? () => (whole() as Bag)[name] : resolved;
  if (link instanceof Foreign && !isCompiled(whole())) return resolved;
  return () => {
    const exports = whole();
    return isCompiled(exports) ? exports.default : exports;
  };
}

function isCompiled(exports: unknown): exports is Bag {
  return offers(exports, '__esModule') && Boolean(exports.__esModule) && 'default' in exports;
}

/**
 * Node finds only some of a CommonJS package's names. tsc's `import * as` has them all and takes new ones, and
 * without `esModuleInterop` it can be called.
 */
function interopNamespace({ namespace, readNamespace }: Foreign): Reader {
  const exports = namespace.default;
  const names = Object.keys(namespace).filter((name) => name !== 'default' && name !== 'module.exports');
  if (!isObject(exports) || !names.every((name) => name in exports)) return readNamespace;
  const read = (name: PropertyKey): unknown => {
    if (name === 'default') return isCompiled(exports) ? exports.default : exports;
    // An ES module can look like CommonJS from here, and its bindings must stay live.
    return Reflect.get(name in namespace ? namespace : exports, name);
  };
  const whole =
    typeof exports === 'function'
      ? new Proxy(exports, { get: (_, name) => read(name) })
      : openNamespace(
          new Map(['default', ...names, ...Object.keys(exports)].map((name) => [name, () => read(name)])),
        );
  return () => whole;
}

/** Adds a module's names. False if more may come. */
function collectNames(module: Module, names: Set<string>, seen: Set<Module>): boolean {
  if (seen.has(module)) return true;
  seen.add(module);
  if (module instanceof Foreign) {
    for (const name of Object.keys(module.namespace)) names.add(name);
    return true;
  }
  const { format, locals, reexports, stars } = module.script.shape;
  if (format !== 'esm') {
    const { exports } = module.module!;
    names.add('default');
    if (format === 'commonjs' && isObject(exports)) for (const name of Object.keys(exports)) names.add(name);
    return !isOpen(module);
  }
  for (const [name] of [...locals, ...reexports]) names.add(name);
  return stars
    .map((request) =>
      module.links[request]
        ? collectNames(module.links[request], names, seen)
        : !lacksOriginal(module, request),
    )
    .every(Boolean);
}

function readersOf(instance: Instance): { readers: Map<string, Reader>; complete: boolean } {
  const names = new Set<string>();
  let complete = collectNames(instance, names, new Set());
  const readers = new Map<string, Reader>();
  for (const name of [...names].sort()) {
    const resolved = resolveExport(instance, name);
    if (typeof resolved === 'function') readers.set(name, resolved);
    else if (resolved === 'late') complete = false;
  }
  return { readers, complete };
}

/** A module's exports as plain properties, which is all that `namespace.member` needs. */
export function membersOf(instance: Instance): Bag {
  if (instance.members) return instance.members;
  const { readers, complete } = readersOf(instance);
  const members = plainNamespace(readers);
  if (complete) instance.members = members;
  return members;
}

/** What the host sees of a module. TypeScript has the exports of its source, also when compiled to CommonJS. */
export function exportsOf(instance: Instance): Bag {
  const exports = instance.module?.exports;
  if (!instance.script.shape.typescript || !offers(exports, '__esModule')) return membersOf(instance);
  const names = Object.keys(exports).sort();
  return plainNamespace(new Map(names.map((name) => [name, () => exports[name]])));
}

/** A module's namespace object, for code that may look at the object itself. */
export function namespaceOf(module: Module): Bag {
  if (module.namespace) return module.namespace;
  const { readers, complete } = readersOf(module as Instance);
  const namespace = exoticNamespace(readers);
  if (complete) (module as Instance).namespace = namespace;
  return namespace;
}
