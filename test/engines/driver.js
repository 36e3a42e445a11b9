import { diffManifests } from '../../src/model/manifest.js';

/** Calls an engine in the order that an agent does, one step at a time. */
export async function driverOf(engine) {
  const manifests = new WeakMap();
  let generation = 0;
  const driver = {
    engine,
    active: undefined,
    warnings: [],
    losses: 0,
    async prepare({ manifest, artifacts }, request = {}) {
      const root = await engine.prepare({
        generation: ++generation,
        digest: manifest.digest,
        manifest,
        change: diffManifests(driver.active && manifests.get(driver.active), manifest),
        artifact: (digest) => artifacts.get(digest),
        previous: driver.active,
        resetState: [],
        timeoutMs: 60_000,
        signal: new AbortController().signal,
        ...request,
      });
      manifests.set(root, manifest);
      return root;
    },
    /** Gives the previous root, which stays pinned until the caller disposes of it. */
    async swap(root) {
      const previous = driver.active;
      await engine.swap?.(root, previous);
      driver.active = root;
      await engine.activate?.(root, previous);
      return previous;
    },
    async push(bundle) {
      const previous = await driver.swap(await driver.prepare(await bundle));
      if (previous) await engine.dispose(previous, 'retired');
      return driver.active;
    },
  };
  await engine.open?.({
    warn: (failure) => driver.warnings.push(failure),
    setTrouble: (failure) => (driver.trouble = failure),
    rootsLost() {
      driver.losses++;
      driver.active = undefined;
    },
  });
  return driver;
}
