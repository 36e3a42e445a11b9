import { describe, expect, test } from 'vitest';
import { bundleOf, failureOf, fleet } from '../support/fleet.js';
import { hot, target } from './support.js';

const pool = (tag, key = 'pool') =>
  hot(`export const pool = state('${key}', () => (log.push('make ${tag}'), { tag: '${tag}' }),
    (pool) => log.push('end ' + pool.tag + ' by ${tag}'));`);

describe('state', () => {
  test('is made once, and shared by generations and modules', async () => {
    const { push, log } = target();
    const first = await push({ 'a.js': pool(1) });
    const second = await push({ 'a.js': pool(2), 'b.js': pool(3) });
    expect(second.module('a').pool).toBe(first.module('a').pool);
    expect(second.module('b').pool).toBe(first.module('a').pool);
    expect(log).toEqual(['make 1']);
  });

  test('is ended by its newest disposer, once the last generation that uses it has drained', async () => {
    const { push, prepare, swap, engine, log } = target();
    await push({ 'a.js': pool(1) });
    const last = await push({ 'a.js': pool(2) });
    await swap(await prepare({ 'a.js': 'export {};' }), { pinned: true });
    expect(log).toEqual(['make 1']);
    await engine.dispose(last);
    await push({ 'a.js': pool(3) });
    await engine.close();
    expect(log).toEqual(['make 1', 'end 1 by 2', 'make 3', 'end 3 by 3']);
  });

  test('is ended by its newest disposer when an older generation drains last', async () => {
    const { push, prepare, swap, engine, log } = target();
    const oldest = await push({ 'a.js': pool(1) });
    await swap(await prepare({ 'a.js': pool(2) }), { pinned: true });
    await push({ 'a.js': 'export {};' });
    await engine.dispose(oldest);
    expect(log).toEqual(['make 1', 'end 1 by 2']);
  });

  test('of a refused or discarded candidate is ended, and what was there stays', async () => {
    const { push, prepare, refusal, engine, log } = target();
    await push({ 'a.js': pool(1) });
    await refusal({ 'a.js': pool(2), 'b.js': `${pool(3, 'new')} throw 1;` });
    await engine.dispose(await prepare({ 'b.js': pool(4, 'new') }));
    await engine.close();
    expect(log).toEqual(['make 1', 'make 3', 'end 3 by 3', 'make 4', 'end 4 by 4', 'end 1 by 1']);
  });

  test('may be a promise: the candidate waits for it, and the disposer gets its value', async () => {
    const { push, refusal, engine, log } = target();
    const main = (init) => ({
      'main.js': hot(`export const db = state('db', async () => ${init}, (db) => log.push(db));`),
    });
    const error = await refusal(main(`{ throw new Error('no route') }`));
    expect(error.message).toMatch(/^main\.js:2:\d+: Making state "db" failed: no route/);
    await push(main(`'open'`));
    await engine.close();
    expect(log).toEqual(['open']);
  });

  test('that a call made and whose promise was rejected is made again', async () => {
    const root = await target().push({
      'main.js': hot(`let tries = 0;
        export const db = () => state('db', async () => { if (++tries < 2) throw new Error('down'); return tries });`),
    });
    await expect(root.module('main').db()).rejects.toThrow('down');
    expect([await root.module('main').db(), await root.module('main').db()]).toEqual([2, 2]);
  });

  test('that is asked for inside a function survives swaps between the calls', async () => {
    const { push } = target();
    const main = (tag) => ({
      'main.js': hot(`export const hit = () => ++state('n', () => ({ n: 0 })).n; ${tag}`),
    });
    (await push(main(1))).module('main').hit();
    await push(main(2));
    expect((await push(main(3))).module('main').hit()).toBe(2);
  });

  test('is made afresh by resetState, but not if that push is refused', async () => {
    const { push, refusal, log } = target();
    const first = await push({ 'a.js': pool(1) });
    await refusal({ 'b.js': `import './a.js'; throw 1;` }, { resetState: ['pool'] });
    expect((await push({ 'b.js': pool(2) })).module('b').pool).toBe(first.module('a').pool);
    log.length = 0;
    const fresh = await push({}, { resetState: ['pool'] });
    expect(fresh.module('a').pool).not.toBe(first.module('a').pool);
    expect(fresh.module('b').pool).toBe(fresh.module('a').pool);
    expect(log.map((line) => line.split(' ')[0])).toEqual(['make', 'end']);
  });

  test('whose disposer throws or hangs is reported, and the others still end', async () => {
    const { push, warnings, log } = target({ cleanupTimeoutMs: 20 });
    await push({
      'a.js': hot(`state('a', () => 1, () => log.push('ended'));
state('b', () => 1, () => new Promise(() => {}));
state('c', () => 1, () => { throw new Error('no') });`),
    });
    await push({ 'a.js': 'export {};' });
    expect(warnings.map(({ message }) => message)).toEqual([
      'a.js:4:35: Disposing of state "c" failed: no',
      'a.js:3:1: Disposing of state "b" did not finish within 20 ms.',
    ]);
    expect(log).toEqual(['ended']);
  });

  test.each([
    [`state('', () => 1)`, 'takes a name'],
    [`state('a', new Map())`, 'must be a function that makes the value'],
    [`state('a', () => 1, { migrate() {} })`, 'migrate is not an option'],
    [`state('a', () => 1, { version: 0 })`, 'whole number from 1'],
    [`state('a', () => 1, { migrations: () => 1 })`, 'migrations must be an object'],
  ])('%s is refused', async (source, why) => {
    const { message } = await target().refusal({ 'main.js': hot(source) });
    expect(message).toMatch(new RegExp(`^main\\.js:2:1: .*${why}`));
  });
});

const steps = {
  2: '2: { up: ({ n }) => ({ count: n }), down: ({ count }) => ({ n: count }) }',
  3: '3: { up: ({ count }) => ({ total: count }), down: ({ total }) => ({ count: total }) }',
};
const tally = (version, migrations = '') => ({
  'tally.js': hot(`export const tally = state('tally', () => ({ n: 0 }),
    { version: ${version}, migrations: { ${migrations} }, dispose: (value) => log.push(value) });`),
  'main.js': `export { tally } from './tally.js';`,
});

describe('a migration', () => {
  test('goes up and down by steps, from the value as it is at the swap', async () => {
    const { push, prepare, swap, engine, log } = target();
    const { tally: first } = (await push(tally(1))).module('main');
    const candidate = await prepare(tally(3, `${steps[2]}, ${steps[3]}`));
    expect(candidate.migrates).toBe(true);
    first.n = 7;
    const { tally: third } = (await swap(candidate)).module('main');
    expect(third).toEqual({ total: 7 });
    third.total++;
    expect((await push(tally(1))).module('main').tally).toEqual({ n: 8 });
    await engine.close();
    expect(log).toEqual([{ n: 8 }]);
  });

  test('may be async', async () => {
    const { push } = target();
    await push(tally(1));
    const root = await push(tally(3, `2: { up: async ({ n }) => ({ count: n + 1 }) }, ${steps[3]}`));
    expect(await root.module('main').tally).toEqual({ total: 1 });
  });

  test.each([
    ['is missing', '', /no migrations\[2\]\.up.*resetState/],
    ['throws', `2: { up() { throw new Error('no') } }`, /^tally\.js:3:\d+: Migrating .* 1 to 2 failed: no/],
    ['rejects', `2: { async up() { throw new Error('no') } }`, /Migrating state "tally" failed: no/],
    ['returns nothing', '2: { up() {} }', /returned nothing/],
  ])('that %s refuses the candidate and leaves the state', async (_, migrations, message) => {
    const { push, refusal, log } = target();
    const first = await push(tally(1));
    const error = await refusal(tally(2, migrations));
    expect(error).toMatchObject({ code: 'migration-failed', message: expect.stringMatching(message) });
    expect((await push(tally(1, ' '))).module('main').tally).toBe(first.module('main').tally);
    expect(log).toEqual([]);
  });

  test.each([
    ['returns it', 'up(old) { spoil(old); return old; }', /changed its argument/],
    ['throws', `up(old) { spoil(old); throw new Error('no'); }`, /failed: no/],
    ['rejects', `async up(old) { spoil(old); throw new Error('no'); }`, /changed its argument/],
  ])('that changes its argument and %s is refused, and the change is undone', async (_, up, message) => {
    const data = (options) => ({
      'main.js': hot(`const spoil = (old) => {
        old.users.get('ann').cents *= 100;
        old.users.set('bob', {});
        old.queue.unshift(0);
        old.seen.clear();
        delete old.name;
        old.added = true;
      };
      export const data = state('data', () => {
        const value = { name: 'a', users: new Map([['ann', { cents: 2 }]]), queue: [1], seen: new Set([NaN]) };
        return Object.assign(value, { self: value });
      }, ${options});`),
    });
    const { push, refusal } = target();
    const live = (await push(data('{}'))).module('main').data;
    const [copy, ann] = [structuredClone(live), live.users.get('ann')];
    const error = await refusal(data(`{ version: 2, migrations: { 2: { ${up} } } }`));
    expect(error).toMatchObject({ code: 'migration-failed', message: expect.stringMatching(message) });
    expect(live).toEqual(copy);
    expect(Object.keys(live)).toEqual(Object.keys(copy));
    expect(live.users.get('ann')).toBe(ann);
  });

  test('may use the resources and getters in its argument, and pass them on', async () => {
    const pool = (options) => ({
      'main.js': hot(`class Pool { uses = 0 }
      export const kept = state('kept', () => ({ pool: new Pool(), get now() { return {}; } }), ${options});`),
    });
    const { push } = target();
    const first = (await push(pool('{}'))).module('main').kept;
    const up = 'up: (old) => (old.pool.uses++, { ...old })';
    const second = await push(pool(`{ version: 2, migrations: { 2: { ${up} } } }`));
    expect(second.module('main').kept.pool).toBe(first.pool);
  });

  test('down needs the running code to know the way, or resetState', async () => {
    const { push, refusal } = target();
    await push(tally(2));
    expect((await refusal(tally(1))).message).toContain('The running code has no migrations[2].down.');
    expect((await push({}, { resetState: ['tally'] })).migrates).toBe(false);
  });

  test('is refused while another module declares the old version', async () => {
    const { push, refusal } = target();
    await push({ ...tally(1), 'other.js': hot(`state('tally', () => ({}));`) });
    expect((await refusal(tally(2, steps[2]))).message).toMatch(/^other\.js:2:1: .*version 2 at tally\.js:2/);
  });

  test('on a real target waits for running operations, and a rollback undoes it', async () => {
    const { registry, join } = await fleet();
    await registry.push(await bundleOf(tally(1)), { minTargets: 0 });
    const agent = await join('one', { originals: { host: { log: [] } } });
    const now = () => agent.run((root) => root.module('main').tally);
    let finish;
    const running = agent.run(async (root) => {
      await new Promise((resolve) => (finish = resolve));
      root.module('main').tally.n = 5;
    });
    const pushed = registry.push(await bundleOf(tally(2, steps[2])));
    await expect.poll(() => agent.status().held).toBe(true);
    finish();
    await Promise.all([running, pushed]);
    expect(await now()).toEqual({ count: 5 });
    await registry.rollback();
    expect(await now()).toEqual({ n: 5 });
  });

  test('that throws only while held leaves every target on the old code and state', async () => {
    const { registry, join } = await fleet();
    await registry.push(await bundleOf(tally(1)), { minTargets: 0 });
    const logs = [[], []];
    const agents = await Promise.all(logs.map((log, at) => join(`t${at}`, { originals: { host: { log } } })));
    const values = () => Promise.all(agents.map((agent) => agent.run((root) => root.module('main').tally)));
    const before = await values();
    logs[1].allowed = 1;
    const up = `2: { up() { if (log.allowed-- === 0) throw new Error('held'); return {} } }`;
    const error = await failureOf(registry.push(await bundleOf(tally(2, up))));
    expect(error).toMatchObject({ code: 'migration-failed', message: expect.stringMatching(/t1.*held/) });
    (await values()).forEach((value, at) => expect(value).toBe(before[at]));
    expect(logs.flat()).toEqual([]);
  });
});
