import type { Pin } from './pin.js';

type Iterator = AsyncIterableIterator<unknown>;

/** An iterator that is dropped before its end would otherwise pin its root for good. */
const abandoned = new FinalizationRegistry<Pin>((pin) => pin.release());

export function releaseWhenDropped(holder: object, pin: Pin): void {
  abandoned.register(holder, pin);
}

export function isAsyncIterator(value: unknown): value is Iterator {
  return (
    typeof value === 'object' &&
    value !== null &&
    Symbol.asyncIterator in value &&
    typeof (value as Partial<Iterator>).next === 'function'
  );
}

/** Ends an operation that gave `value`, unless that is an iterator, which is the rest of it. */
export function finish<T>(pin: Pin, value: T): T {
  if (isAsyncIterator(value)) return pinIterator(value, pin) as T;
  pin.release();
  return value;
}

/** The same iterator, which now releases `pin` when it ends, fails or is left. */
export function pinIterator(iterator: Iterator, pin: Pin): Iterator {
  const step = (method: 'next' | 'return' | 'throw') => async (value?: unknown) => {
    try {
      if (!iterator[method] && method === 'throw') throw value;
      const result = (await iterator[method]?.(value)) ?? { done: true, value };
      if (result.done) pin.release();
      return result;
    } catch (error) {
      pin.release(true, error);
      throw error;
    }
  };
  const own: Record<PropertyKey, unknown> = Object.assign(Object.create(null), {
    next: step('next'),
    return: step('return'),
    throw: step('throw'),
    [Symbol.asyncIterator]: () => pinned,
    [Symbol.asyncDispose]: async () => void (await step('return')()),
  });
  const pinned: Iterator = new Proxy(iterator, {
    get(target, key) {
      if (key in own) return own[key];
      // The iterator's own methods may use private fields, which a proxy does not have.
      const value: unknown = Reflect.get(target, key);
      return typeof value === 'function' && key !== 'constructor' ? value.bind(target) : value;
    },
  });
  releaseWhenDropped(pinned, pin);
  return pinned;
}
