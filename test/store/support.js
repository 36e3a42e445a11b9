import { onTestFinished } from 'vitest';
import { openStore } from '../../src/store/index.js';
import { claim, writerOver } from './writes.js';

export { claim, commitOf, fill, line, moduleOf, snapshot, writerOver } from './writes.js';

/** A store that is closed when the test ends. */
export async function open(options) {
  const store = await openStore(options);
  onTestFinished(() => store.close());
  return store;
}

/** Takes the lease, and gives a writer for the registry `shop`. */
export async function lead(store, holder = 'leader') {
  const { epoch } = await store.acquire(claim(holder));
  return writerOver(store, epoch, 'shop');
}

export const failure = (promise) =>
  promise.then(
    () => Promise.reject(new Error('expected a failure')),
    (error) => error,
  );
