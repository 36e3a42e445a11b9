import type { Bag, Reader } from './foreign.js';

function propertyFor(get: Reader): PropertyDescriptor {
  try {
    if (get.fixed) return { enumerable: true, value: get() };
  } catch {
    // The binding is not initialised yet.
  }
  return { enumerable: true, get };
}

/** Constants and getters, on an object that can still be given other properties. */
export function openNamespace(readers: ReadonlyMap<string, Reader>): Bag {
  // A class of its own keeps the object in V8's fast mode, where a getter costs a twentieth.
  const namespace = Object.setPrototypeOf(new (class {})(), null) as Bag;
  for (const [name, get] of readers) Object.defineProperty(namespace, name, propertyFor(get));
  return Object.defineProperty(namespace, Symbol.toStringTag, { value: 'Module' });
}

export function plainNamespace(readers: ReadonlyMap<string, Reader>): Bag {
  return Object.preventExtensions(openNamespace(readers));
}

/** Behaves as the language's module namespace object: its live bindings look like data properties. */
export function exoticNamespace(readers: ReadonlyMap<string, Reader>): Bag {
  const target = Object.create(null) as Bag;
  for (const [name, read] of readers) {
    Object.defineProperty(target, name, { enumerable: true, writable: true });
    try {
      // `console.log` shows a proxy's target.
      target[name] = read();
    } catch {
      // The binding is not initialised yet.
    }
  }
  Object.defineProperty(target, Symbol.toStringTag, { value: 'Module' });

  const describe = (key: string | symbol): PropertyDescriptor | undefined => {
    if (typeof key === 'string' && readers.has(key)) target[key] = readers.get(key)!();
    return Reflect.getOwnPropertyDescriptor(target, key);
  };
  return new Proxy(Object.preventExtensions(target), {
    get: (_, key) => (typeof key === 'string' ? readers.get(key)?.() : Reflect.get(target, key)),
    set: () => false,
    ownKeys: () => [...readers.keys(), Symbol.toStringTag],
    getOwnPropertyDescriptor: (_, key) => describe(key),
    defineProperty(_, key, wanted) {
      const actual = describe(key);
      const fields = Object.keys(wanted) as (keyof PropertyDescriptor)[];
      return !!actual && fields.every((field) => field in actual && Object.is(actual[field], wanted[field]));
    },
  });
}
