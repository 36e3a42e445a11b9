// Keeps a migration from changing the value that the running code still uses.
import { types } from 'node:util';

/** Watching costs about as much as migrating, and happens while the target is held. The nearest are watched. */
const maxWatched = 50_000;

/** One kind of plain data. Instances of other classes are resources, which a migration may use. */
interface Kind<Value> {
  /** Its keys and values, in one flat list. */
  read(value: Value): unknown[];
  refill(value: Value, contents: unknown[]): void;
}

function inPairs(contents: unknown[], take: (key: never, value: unknown) => unknown): void {
  for (let at = 0; at < contents.length; at += 2) take(contents[at] as never, contents[at + 1]);
}

const record: Kind<Record<string, unknown>> = {
  read(value) {
    const contents = [];
    for (const key of Object.keys(value)) {
      // A getter is not run: it may have effects, and give something new each time.
      const property = Object.getOwnPropertyDescriptor(value, key)!;
      if ('value' in property) contents.push(key, property.value);
    }
    return contents;
  },
  refill(value, contents) {
    inPairs(record.read(value), (key) => Reflect.deleteProperty(value, key));
    const open = { writable: true, enumerable: true, configurable: true };
    inPairs(
      contents,
      (key, inner) =>
        Reflect.defineProperty(value, key, { ...open, value: inner }) || Reflect.set(value, key, inner),
    );
  },
};

const list: Kind<unknown[]> = {
  read: (value) => [...value],
  refill(value, contents) {
    contents.forEach((inner, at) => Reflect.set(value, at, inner));
    Reflect.set(value, 'length', contents.length);
  },
};

const map: Kind<Map<unknown, unknown>> = {
  read(value) {
    const contents: unknown[] = [];
    value.forEach((inner, key) => contents.push(key, inner));
    return contents;
  },
  refill(value, contents) {
    value.clear();
    inPairs(contents, (key, inner) => value.set(key, inner));
  },
};

const set: Kind<Set<unknown>> = {
  read: (value) => [...value],
  refill(value, contents) {
    value.clear();
    for (const inner of contents) value.add(inner);
  },
};

const kinds = new Map<unknown, Kind<never>>([
  [null, record],
  [Object.prototype, record],
  [Array.prototype, list],
  [Map.prototype, map],
  [Set.prototype, set],
]);

function kindOf(value: unknown): Kind<unknown> | undefined {
  if (typeof value !== 'object' || value === null) return undefined;
  if (types.isProxy(value) || types.isModuleNamespaceObject(value)) return undefined;
  return kinds.get(Object.getPrototypeOf(value)) as Kind<unknown> | undefined;
}

/** Notes the plain data that `root` reaches. The function returned undoes any change, and says if there was one. */
export function remember(root: unknown): () => boolean {
  const before = new Map<unknown, { kind: Kind<unknown>; contents: unknown[] }>();
  const note = (value: unknown): void => {
    const kind = before.size < maxWatched && kindOf(value);
    if (kind && !before.has(value)) before.set(value, { kind, contents: kind.read(value) });
  };
  note(root);
  for (const { contents } of before.values()) contents.forEach(note);
  return () => {
    let changed = false;
    for (const [value, { kind, contents }] of before) {
      const now = kind.read(value);
      if (now.length === contents.length && now.every((inner, at) => Object.is(inner, contents[at])))
        continue;
      kind.refill(value, contents);
      changed = true;
    }
    return changed;
  };
}
