// Free of vitest and importing dist/, so that child processes can use it too.
import { sealArtifact } from '../../dist/src/model/artifact.js';
import { applyChange } from '../../dist/src/model/manifest.js';

export const claim = (holder, more) => ({ holder, address: `ws://${holder}`, leaseMs: 60_000, ...more });

export const moduleOf = (name, code) =>
  sealArtifact({ engine: 'node', name, code, exports: ['default'], dependencies: [], meta: null });

export const line = (key, more) => ({
  key,
  kind: 'push',
  outcome: 'refused',
  generation: null,
  previous: null,
  digest: null,
  by: 'embedder',
  at: 1_800_000_000_000,
  barrier: false,
  changes: { added: [], changed: [], removed: [] },
  targets: [],
  inDoubt: [],
  timings: { total: 1.5 },
  ...more,
});

/** The write that commits `files` (name to code, or to null for a removal) on top of `base`. */
export function commitOf(base, generation, files) {
  const modules = Object.entries(files).flatMap(([name, code]) =>
    code === null ? [] : [moduleOf(name, code)],
  );
  const change = {
    set: modules.map(({ entry }) => entry),
    remove: Object.keys(files).filter((name) => files[name] === null),
  };
  const manifest = applyChange('node', base, change);
  const { digest } = manifest;
  const record = {
    generation,
    digest,
    engine: 'node',
    proof: `proof-${generation}`,
    undoTo: null,
    lastBarrier: 0,
    resetState: [],
    retention: 'policy',
    at: 1_800_000_000_000 + generation,
  };
  const write = {
    commit: { generation: record, change, artifacts: modules.map(({ artifact }) => artifact) },
    push: line(`push-${generation}`, { outcome: 'committed', generation, digest }),
  };
  return { manifest, record, write };
}

/** Commits one generation after another, as an orchestrator does. */
export function writerOver(store, epoch, registry, last) {
  const writer = {
    epoch,
    generation: last?.generation ?? 0,
    manifest: last?.manifest,
    write: (write) => store.write(epoch, registry, write),
    async commit(files, more) {
      const made = commitOf(writer.manifest, writer.generation + 1, files);
      await writer.write({ ...made.write, ...more });
      writer.generation++;
      writer.manifest = made.manifest;
      return { ...made.record, manifest: made.manifest };
    },
  };
  return writer;
}

/** Everything that can be read from a store, as plain data. */
export async function snapshot(store) {
  const registries = [];
  for (const name of ['', ...(await store.registries())]) {
    const { reserved, generations, artifacts } = await store.load(name);
    const records = [];
    for (const kind of ['token', 'member', 'order']) records.push([...(await store.records(name, kind))]);
    const bytes = [...artifacts.values()].map(({ bytes }) => Buffer.from(bytes).toString('base64')).sort();
    registries.push({
      name,
      reserved,
      generations,
      bytes,
      records,
      history: await store.history(name, Infinity),
    });
  }
  const { storeId, keySeed } = store.identity;
  return { storeId, keySeed: Buffer.from(keySeed).toString('hex'), registries };
}

/** Puts some of everything into a store. The fixtures hold what this wrote, so it stays as it is. */
export async function fill(store) {
  const { epoch } = await store.acquire(claim('filler', { above: 41 }));
  const shop = writerOver(store, epoch, 'shop');
  await shop.commit({ 'a.js': '1', 'b.js': '1', 'lib/цена.js': '1' });
  await shop.commit({ 'a.js': '2', 'c.js': '1' });
  await shop.commit({ 'a.js': '3', 'b.js': null }, { retain: [{ generation: 1, retention: 'explicit' }] });
  await shop.commit({ 'a.js': '1' }, { drop: [2] });
  const put = [
    { kind: 'member', id: 'web-1', value: { incarnation: 'i' } },
    { kind: 'order', id: '__proto__', value: ['a\0\ud800\u2028\n', null] },
  ];
  await shop.write({ reserve: 7, push: line('refused', { generation: 7 }), put });
  await store.write(epoch, 'it\'s "idle"', { reserve: 1 });
  await store.write(epoch, '', { put: [{ kind: 'token', id: 't1', value: { role: 'agent' } }] });
  return shop;
}
