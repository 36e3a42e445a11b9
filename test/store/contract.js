import fc from 'fast-check';
import { expect, test } from 'vitest';
import { claim, commitOf, failure, lead, line, moduleOf, snapshot, writerOver } from './support.js';

const numbers = async (store) => (await store.load('shop')).generations.map(({ generation }) => generation);
const keys = async (store, limit = Infinity) => (await store.history('shop', limit)).map(({ key }) => key);

/** What every store does. `place()` makes an empty one, and gives a function that opens a handle on it. */
export function storeContract(place) {
  const fresh = () => place()();

  test('a new store is empty, and has an identity of its own', async () => {
    const [store, other] = [await fresh(), await fresh()];
    expect(await store.registries()).toEqual([]);
    expect(await store.load('shop')).toEqual({ reserved: 0, generations: [], artifacts: new Map() });
    expect(await store.history('shop', 10)).toEqual([]);
    expect(await store.findPush('shop', 'key')).toBeUndefined();
    expect(store.identity.keySeed).toHaveLength(32);
    expect(store.identity.storeId).not.toBe(other.identity.storeId);
    expect(store.identity.keySeed).not.toEqual(other.identity.keySeed);
  });

  test('the next handle finds everything, and a higher epoch', async () => {
    const open = place();
    const store = await open();
    const shop = await lead(store);
    const first = await shop.commit({ 'a.js': '1', 'b.js': '1' });
    const second = await shop.commit({ 'a.js': '2', 'b.js': null, 'c.js': '1' });
    await store.write(shop.epoch, '', { put: [{ kind: 'token', id: 't', value: { role: 'agent' } }] });
    const before = await snapshot(store);
    await store.release(shop.epoch);
    await store.close();

    const next = await open();
    expect(await snapshot(next)).toEqual(before);
    expect(await next.registries()).toEqual(['shop']);
    expect((await next.load('shop')).generations).toEqual([first, second]);
    expect(await next.records('', 'token')).toEqual(new Map([['t', { role: 'agent' }]]));
    expect(await next.acquire(claim('next'))).toMatchObject({ taken: true, epoch: shop.epoch + 1 });
  });

  test('a module that did not change is one entry object in every generation', async () => {
    const store = await fresh();
    const shop = await lead(store);
    await shop.commit({ 'a.js': '1', 'b.js': '1' });
    await shop.commit({ 'b.js': '2' });
    const [first, second] = (await store.load('shop')).generations;
    expect(second.manifest.modules[0]).toBe(first.manifest.modules[0]);
  });

  test("a build's inputs are kept for as long as a generation has them", async () => {
    const store = await fresh();
    const { epoch } = await lead(store);
    const [one, two] = ['one', 'two'].map((code) => moduleOf('inputs', code).artifact);
    const kept = async () => {
      const { generations, artifacts } = await store.load('shop');
      return [
        generations.map(({ inputs }) => inputs),
        [one, two].filter(({ digest }) => artifacts.has(digest)),
      ];
    };
    let base;
    for (const generation of [1, 2, 3]) {
      const { write, manifest } = commitOf(base, generation, { 'a.js': `${generation}` });
      write.commit.generation.inputs = one.digest;
      write.commit.artifacts.push(one);
      await store.write(epoch, 'shop', write);
      base = manifest;
    }
    await store.write(epoch, 'shop', { amend: { generation: 3, inputs: two }, drop: [1] });
    expect(await kept()).toEqual([
      [one.digest, two.digest],
      [one, two],
    ]);
    await store.write(epoch, 'shop', { drop: [2] });
    expect(await kept()).toEqual([[two.digest], [two]]);
    await store.write(epoch, 'shop', { amend: { generation: 3, inputs: one } });
    expect(await kept()).toEqual([[one.digest], [one]]);
  });

  test('only the epoch that holds the lease writes or renews', async () => {
    const store = await fresh();
    expect(await failure(store.write(0, 'shop', { reserve: 1 }))).toMatchObject({ code: 'not-leader' });
    const old = await lead(store);
    const { epoch } = await store.acquire(claim('leader', { above: 2 ** 40 }));
    expect(epoch).toBe(2 ** 40 + 1);
    expect(await failure(old.commit({ 'a.js': '1' }))).toMatchObject({ code: 'not-leader', phase: 'store' });
    expect(await failure(store.renew(old.epoch, 1000))).toMatchObject({ code: 'not-leader' });
    await store.release(old.epoch);
    await store.renew(epoch, 60_000);
    await store.release(epoch);
    expect(await failure(store.renew(epoch, 1000))).toMatchObject({ code: 'not-leader' });
    expect(await failure(store.write(epoch, 'shop', { reserve: 1 }))).toMatchObject({ code: 'not-leader' });
    expect(await store.registries()).toEqual([]);
    expect((await store.acquire(claim('leader', { above: 1 }))).epoch).toBe(epoch + 1);
  });

  test('reservations and commits raise the highest number, and nothing lowers it', async () => {
    const store = await fresh();
    const shop = await lead(store);
    await shop.commit({ 'a.js': '1' });
    expect((await store.load('shop')).reserved).toBe(1);
    await shop.write({ reserve: 2 ** 40 });
    await shop.write({ reserve: 3 });
    await shop.commit({ 'a.js': '2' });
    expect((await store.load('shop')).reserved).toBe(2 ** 40);
  });

  test('a write that fails leaves nothing behind', async () => {
    const store = await fresh();
    const shop = await lead(store);
    await shop.commit({ 'a.js': '1' });
    const before = await snapshot(store);
    const { write } = commitOf(shop.manifest, 2, { 'a.js': '2' });
    const refused = {
      'invalid-bundle': [{ ...write, commit: { ...write.commit, artifacts: [] } }],
      internal: [
        { ...write, put: [{ kind: 'order', id: 'big', value: 1n }] },
        { reserve: 9, ...commitOf(shop.manifest, 1, { 'a.js': '2' }).write },
      ],
    };
    for (const [code, writes] of Object.entries(refused)) {
      for (const each of writes) expect(await failure(shop.write(each))).toMatchObject({ code });
    }
    expect(await snapshot(store)).toEqual(before);
    await shop.write(write);
    expect(await numbers(store)).toEqual([1, 2]);
  });

  test('writes to a registry take effect in the order of their calls', async () => {
    const store = await fresh();
    const shop = await lead(store);
    const put = (value) => shop.write({ put: [{ kind: 'order', id: 'o', value }], push: line(`k${value}`) });
    await Promise.all(Array.from({ length: 20 }, (_, value) => put(value)));
    expect(await keys(store)).toEqual(Array.from({ length: 20 }, (_, index) => `k${19 - index}`));
    expect((await store.records('shop', 'order')).get('o')).toBe(19);
  });

  test('a rollback needs no artifact that the store has, and the last generation is never dropped', async () => {
    const store = await fresh();
    const shop = await lead(store);
    await shop.commit({ 'a.js': '1' });
    await shop.commit({ 'a.js': '2' });
    const { write } = commitOf(shop.manifest, 3, { 'a.js': '1' });
    await shop.write({ commit: { ...write.commit, artifacts: [] }, drop: [1, 2, 3, 99] });
    expect(await numbers(store)).toEqual([3]);
    expect([...(await store.load('shop')).artifacts.values()]).toEqual([moduleOf('a.js', '1').artifact]);
  });

  test('registries share nothing, even an artifact that both have', async () => {
    const store = await fresh();
    const shop = await lead(store);
    const kept = await writerOver(store, shop.epoch, 'Shop').commit({ 'a.js': '1' });
    await shop.commit({ 'a.js': '1' });
    await shop.commit({ 'a.js': '2' }, { drop: [1] });
    expect((await store.load('Shop')).generations).toEqual([kept]);
    expect(await store.registries()).toEqual(['Shop', 'shop']);
  });

  test('any commits and drops leave exactly the remaining manifests and their artifacts', async () => {
    const store = await fresh();
    const { epoch } = await lead(store);
    const files = fc.dictionary(
      fc.constantFrom('a.js', 'b.js', 'c.js'),
      fc.constantFrom('1', '2', '3', null),
    );
    const step = fc.record({ files, skip: fc.nat(1), drop: fc.array(fc.nat(12), { maxLength: 2 }) });
    let runs = 0;
    const property = fc.asyncProperty(fc.array(step, { minLength: 8, maxLength: 14 }), async (steps) => {
      const registry = `run-${runs++}`;
      const writer = writerOver(store, epoch, registry);
      let expected = [];
      for (const { files, skip, drop } of steps) {
        writer.generation += skip;
        const made = await writer.commit(files, { drop });
        expected = [...expected.filter(({ generation }) => !drop.includes(generation)), made];
        const { generations, artifacts } = await store.load(registry);
        expect(generations).toEqual(expected);
        const needed = expected.flatMap(({ manifest }) => manifest.modules.map((entry) => entry.artifact));
        expect(new Set(artifacts.keys())).toEqual(new Set(needed));
      }
    });
    await fc.assert(property, { seed: 3, numRuns: 15 });
  });

  test('many modules and large artifacts come back byte for byte', async () => {
    const store = await fresh();
    const shop = await lead(store);
    const files = Object.fromEntries(Array.from({ length: 200 }, (_, n) => [`m${n}.js`, `${n}`]));
    const large = Buffer.alloc(9 * 1024 * 1024, Buffer.from(Array.from({ length: 256 }, (_, n) => n)));
    const made = await shop.commit({ ...files, 'large.js': large });
    const { generations, artifacts } = await store.load('shop');
    expect(generations).toEqual([made]);
    const { digest, bytes } = moduleOf('large.js', large).artifact;
    expect(Buffer.compare(artifacts.get(digest).bytes, bytes)).toBe(0);
    await shop.commit(Object.fromEntries(Object.keys(files).map((name) => [name, null])), { drop: [1] });
    expect([...(await store.load('shop')).artifacts.keys()]).toEqual([digest]);
  });

  test('retention changes in place', async () => {
    const store = await fresh();
    const shop = await lead(store);
    const made = await shop.commit({ 'a.js': '1' });
    await shop.write({ retain: [1, 7].map((generation) => ({ generation, retention: 'explicit' })) });
    expect((await store.load('shop')).generations).toEqual([{ ...made, retention: 'explicit' }]);
  });

  test('a line of history is replaced where it stands', async () => {
    const store = await fresh();
    const shop = await lead(store);
    for (const key of ['a', 'b', 'c', 'c']) await shop.write({ push: line(key) });
    await shop.write({ push: line('a', { targets: ['web-1'] }) });
    expect(await keys(store)).toEqual(['c', 'b', 'a']);
    expect(await keys(store, 2)).toEqual(['c', 'b']);
    expect(await keys(store, 0)).toEqual([]);
    expect(await store.findPush('shop', 'a')).toEqual(line('a', { targets: ['web-1'] }));
  });

  test('history keeps the newest 1,000 lines, and the line of each generation it still has', async () => {
    const store = await fresh();
    const shop = await lead(store);
    await shop.commit({ 'a.js': '1' });
    await shop.commit({ 'a.js': '2' });
    for (let n = 0; n < 1005; n++) {
      await shop.write({ push: line(`same-${n}`, { outcome: 'unchanged', generation: 2 }) });
    }
    await shop.write({ push: line('same-500') });
    expect((await keys(store)).slice(999)).toEqual(['same-5', 'push-2', 'push-1']);
    await shop.write({ drop: [1] });
    expect((await keys(store)).slice(999)).toEqual(['same-5', 'push-2']);
  });

  test('records are replaced and removed by kind and id', async () => {
    const store = await fresh();
    const shop = await lead(store);
    const put = (kind, id, value) => ({ kind, id, value });
    await shop.write({ put: [put('member', 'x', 1), put('order', 'x', 2), put('order', 'y', 3)] });
    await shop.write({ put: [put('order', 'y', 4), put('order', 'y', null)], remove: [put('order', 'x')] });
    expect([...(await store.records('shop', 'member'))]).toEqual([['x', 1]]);
    expect([...(await store.records('shop', 'order'))]).toEqual([['y', null]]);
  });

  test("users' text comes back as it went in", async () => {
    const store = await fresh();
    const { epoch } = await lead(store);
    const texts = [
      'a\0b',
      'a\0c',
      '\ud800',
      '\udc00',
      '__proto__',
      "'); --",
      '\\',
      '"',
      '? $1 rootswap.',
      '1',
      '1.0',
      '😀',
    ];
    const long = Array.from({ length: 1020 }, (_, n) =>
      String.fromCharCode(0x4e00 + ((n * 7919) % 20_000)),
    ).join('');
    for (const text of [...texts, long.slice(0, 200)]) {
      const value = JSON.parse(`{${JSON.stringify(text)}: [${JSON.stringify(text)}]}`);
      const made = await writerOver(store, epoch, text).commit(
        { [`${long}.js`]: '1', ['__proto__']: '2', '\ud800.js': '3', '\udc00.js': '4' },
        { push: line(text, { by: text }), put: [{ kind: 'order', id: text, value }] },
      );
      expect((await store.load(text)).generations).toEqual([made]);
      expect(await store.findPush(text, text)).toEqual(line(text, { by: text }));
      expect(JSON.stringify([...(await store.records(text, 'order'))])).toBe(JSON.stringify([[text, value]]));
    }
    expect(await store.registries()).toEqual([...texts, long.slice(0, 200)].sort());
  });

  test('a closed store says so, and can be closed again', async () => {
    const store = await fresh();
    const shop = await lead(store);
    await Promise.all([store.close(), store.close()]);
    for (const call of [
      () => shop.write({}),
      () => store.load('shop'),
      () => store.acquire(claim('leader')),
    ]) {
      expect(await failure(call())).toMatchObject({ code: 'closed' });
    }
  });
}

/** What a store that several orchestrators open does besides. */
export function leaseContract(place) {
  test('one leads, and the others learn where it is', async () => {
    const open = place();
    const stores = await Promise.all([open(), open(), open()]);
    expect(stores.map((store) => store.identity)).toEqual(Array(3).fill(stores[0].identity));
    const leases = await Promise.all(stores.map((store, n) => store.acquire(claim(`it's \\${n}`))));
    expect(leases.filter(({ taken }) => taken)).toHaveLength(1);
    const address = `ws://it's \\${leases.findIndex(({ taken }) => taken)}`;
    for (const lease of leases) {
      expect(lease).toMatchObject({ epoch: 1, address });
      expect(lease.remainingMs).toBeGreaterThan(30_000);
      expect(lease.remainingMs).toBeLessThanOrEqual(60_000);
    }
  });

  test('a released lease passes at once', async () => {
    const open = place();
    const [leader, standby] = [await open(), await open()];
    await leader.release((await lead(leader)).epoch);
    expect(await standby.acquire(claim('standby'))).toMatchObject({ taken: true, epoch: 2 });
  });

  test('a lease passes once it runs out, and the old leader can then commit nothing', async () => {
    const open = place();
    const [leader, standby] = [await open(), await open()];
    await leader.acquire(claim('leader', { leaseMs: 1 }));
    await leader.renew(1, 60_000);
    const shop = writerOver(leader, 1, 'shop');
    await shop.commit({ 'a.js': '1' });
    expect((await standby.acquire(claim('standby'))).taken).toBe(false);
    await leader.renew(1, 20);
    await expect.poll(async () => (await standby.acquire(claim('standby'))).taken).toBe(true);
    expect(await failure(shop.commit({ 'a.js': '2' }))).toMatchObject({ code: 'not-leader' });
    await leader.release(1);
    expect(await leader.acquire(claim('leader'))).toMatchObject({ taken: false, epoch: 2 });
    expect(await numbers(standby)).toEqual([1]);
  });
}
