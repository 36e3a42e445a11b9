import { diffManifests } from '../../dist/src/model/manifest.js';

/** Calls an engine as an agent would. */
export function drive(engine) {
  const warnings = [];
  const manifests = new WeakMap();
  let generation = 0;
  let active;
  engine.open({ warn: (failure) => warnings.push(failure), rootsLost() {} });

  async function prepare({ manifest, artifacts }, request) {
    const root = await engine.prepare({
      ...{ generation: ++generation, digest: manifest.digest, manifest, previous: active },
      change: diffManifests(manifests.get(active), manifest),
      artifact: (digest) => artifacts.get(digest),
      ...{ resetState: [], timeoutMs: 60_000, signal: new AbortController().signal },
      ...request,
    });
    manifests.set(root, manifest);
    return root;
  }

  /** With `pinned`, the caller disposes of the root that is replaced. */
  async function swap(root, { pinned = false } = {}) {
    if (root.migrates) await engine.migrate(root);
    const previous = active;
    active = root;
    await engine.activate(root, previous);
    if (previous && !pinned) await engine.dispose(previous, 'retired');
    return root;
  }

  return { warnings, prepare, swap, push: async (bundle, request) => swap(await prepare(bundle, request)) };
}
