import path from 'node:path';
import { inspect } from 'node:util';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { exportStore, importStore } from '../../src/store/index.js';
import { PostgresDatabase } from '../../src/store/postgres/database.js';
import { query } from '../../src/store/sql/database.js';
import { migrations } from '../../src/store/sql/format.js';
import { folder } from '../support/folder.js';
import { skipPooler, skipPostgres, startPooler, startPostgres } from '../support/postgres.js';
import { leaseContract, storeContract } from './contract.js';
import { start } from './processes.js';
import { relayTo } from './relay.js';
import { claim, failure, fill, lead, open, snapshot, writerOver } from './support.js';

describe.skipIf(skipPostgres)('PostgreSQL', () => {
  let postgres;
  let schemas = 0;
  beforeAll(async () => (postgres = await startPostgres()).close);

  const place = (url = postgres.url) => ({ store: url, schema: `s${++schemas}` });
  const opener = (options) => () => open(options);
  const numbers = async (store) => (await store.load('shop')).generations.map(({ generation }) => generation);
  const takeOver = async (store) => {
    let lease;
    await expect.poll(async () => (lease = await store.acquire(claim('successor'))).taken).toBe(true);
    return writerOver(store, lease.epoch, 'shop', (await store.load('shop')).generations.at(-1));
  };

  async function frozenLeaderIsReplaced(options, successorUrl = options.store) {
    const leader = start('committer', JSON.stringify({ ...options, leaseMs: 500, freezeIn: 3 }));
    await leader.printed(3);
    const successor = await open({ ...options, store: successorUrl });
    const shop = await takeOver(successor);
    const third = await shop.commit({ 'new.js': '1' });
    leader.kill('SIGCONT');
    expect(await leader.exited).toBe(0);
    expect(leader.lines).toEqual(['1', '2', 'freezing', 'store-unavailable not-leader']);
    expect((await successor.load('shop')).generations.at(-1)).toEqual({ ...third, generation: 3 });
  }

  describe('the contract', () => {
    storeContract(() => opener(place()));
    leaseContract(() => opener(place()));
  });

  describe.skipIf(skipPooler())('through a transaction pooler', () => {
    let pooler;
    beforeAll(async () => void (pooler = await startPooler(postgres)));
    afterAll(() => pooler?.close());

    leaseContract(() => opener(place(pooler.url)));

    test('it stores what a direct connection reads', async () => {
      const options = place(pooler.url);
      const store = await open(options);
      await fill(store);
      expect(await snapshot(store)).toEqual(await snapshot(await open({ ...options, store: postgres.url })));
    });

    test('a frozen leader is replaced', () => frozenLeaderIsReplaced(place(pooler.url)));
  });

  describe('a leader frozen in mid-transaction is replaced, and commits nothing', () => {
    test('between two statements', () => frozenLeaderIsReplaced(place()));

    test("when its successor has no right to end the leader's session", async () => {
      await postgres.query(
        `create role junior login password 'junior' in role pg_read_all_data, pg_write_all_data`,
      );
      await frozenLeaderIsReplaced(place(), postgres.url.replace(/\/\/.*@/, '//junior:junior@'));
    });

    test('halfway through sending a statement', async () => {
      const relay = await relayTo(postgres);
      const options = place();
      const leader = await open({ ...options, store: relay.url });
      const shop = await lead(leader);
      let stalled = false;
      relay.stall = (chunk) => (stalled = chunk.includes('xxxxxxxx')) && chunk.indexOf('xxxxxxxx');
      const lost = failure(shop.commit({ 'a.js': 'x'.repeat(1000) }));
      await expect.poll(() => stalled).toBe(true);
      relay.stall = () => false;
      await leader.renew(shop.epoch, 1);
      const successor = await open({ ...options, timeoutMs: 5000 });
      const made = await (await takeOver(successor)).commit({ 'b.js': '1' });
      expect((await successor.load('shop')).generations).toEqual([made]);
      await leader.close();
      expect(await lost).toMatchObject({ code: 'closed' });
    });
  });

  test.each([
    ['never arrived', true, []],
    ['was not answered', Infinity, [1]],
  ])('a commit that %s is unknown, until the lease is taken again', async (_, verdict, expected) => {
    const relay = await relayTo(postgres);
    const store = await open({ ...place(relay.url), timeoutMs: 1500 });
    const shop = await lead(store);
    relay.stall = (chunk) => chunk.toString('latin1', 5) === 'commit\0' && verdict;
    expect(await failure(shop.commit({ 'a.js': '1' }))).toMatchObject({ code: 'store-unavailable' });
    relay.stall = () => false;
    expect(await store.acquire(claim('leader'))).toMatchObject({ taken: true, epoch: 2 });
    expect(await numbers(store)).toEqual(expected);
  });

  test('every call to a silent server ends, and closing leaves no socket', async () => {
    const relay = await relayTo(postgres);
    const options = { ...place(relay.url), timeoutMs: 1000 };
    const store = await open(options);
    const shop = await lead(store);
    relay.stall = () => true;
    const calls = [
      ...Array.from({ length: 200 }, () => shop.write({ reserve: 1 })),
      ...[
        store.renew(1, 1000),
        store.release(1),
        store.acquire(claim('leader')),
        store.load('shop'),
        open(options),
      ],
    ];
    for (const error of await Promise.all(calls.map(failure))) expect(error.code).toBe('store-unavailable');
    await store.close();
    await expect.poll(() => relay.clients).toBe(0);
  });

  test.each(['stop', 'kill'])('a handle outlives the database (%s), and so do its commits', async (how) => {
    const store = await open(place());
    const shop = await lead(store);
    const committing = failure(
      (async () => {
        for (;;) await shop.commit({ 'a.js': `${shop.generation}` });
      })(),
    );
    await expect.poll(() => shop.generation).toBeGreaterThan(3);
    onTestFinished(() => postgres.start());
    await postgres[how]();
    expect(await committing).toMatchObject({ code: 'store-unavailable' });
    expect((await failure(store.renew(1, 1000))).message).toContain('ECONNREFUSED');
    await postgres.start();
    await store.renew(1, 60_000);
    expect((await numbers(store)).at(-1) - shop.generation).toBeOneOf([0, 1]);
  });

  test('a connection that cannot write is not kept', async () => {
    const url = await postgres.createDatabase();
    const name = new URL(url).pathname.slice(1);
    await (await open({ store: url })).close();
    await postgres.query(`alter database ${name} set default_transaction_read_only = on`);
    const store = await open({ store: url });
    expect((await failure(store.acquire(claim('leader')))).message).toContain('read-only');
    await postgres.query(`alter database ${name} reset default_transaction_read_only`);
    expect(await store.acquire(claim('leader'))).toMatchObject({ taken: true });
  });

  test("a standby's poll is one statement, and writes nothing", async () => {
    const relay = await relayTo(postgres);
    const options = place();
    await lead(await open(options));
    const standby = await open({ ...options, store: relay.url });
    await standby.acquire(claim('standby'));
    const version = () => postgres.query(`select xmin::text, xmax::text from ${options.schema}.store`);
    const before = await version();
    relay.sent.length = 0;
    await standby.acquire(claim('standby'));
    expect(relay.sent.map((chunk) => chunk.toString('latin1', 5, 11))).toEqual(['select']);
    expect(await version()).toEqual(before);
  });

  test('commits are synchronous whatever the defaults, and leave no setting behind', async () => {
    const url = `${postgres.url}?options=-c%20synchronous_commit%3Doff`;
    const database = new PostgresDatabase(url, {});
    onTestFinished(() => database.close());
    const setting = (access) => database.transact(access, query('show synchronous_commit'));
    expect(await setting('write')).toEqual([{ synchronous_commit: 'on' }]);
    expect(await setting('read')).toEqual([{ synchronous_commit: 'off' }]);
  });

  test('openers that migrate together do it once, and shut out a leader of the old format', async () => {
    const options = place();
    const old = await open(options);
    const shop = await lead(old);
    const steps = [...migrations, () => query('alter table rootswap.history add column note text')];
    const databases = [1, 2, 3].map(() => new PostgresDatabase(options.store, options));
    onTestFinished(() => Promise.all(databases.map((database) => database.close())));
    await Promise.all(databases.map((database) => database.prepare(steps)));
    expect(await failure(shop.write({ reserve: 1 }))).toMatchObject({ code: 'not-leader' });
    expect(await failure(old.acquire(claim('leader')))).toMatchObject({ code: 'store-newer' });
    expect(await failure(open(options))).toMatchObject({ code: 'store-newer' });
  });

  test('it works in a schema made for a role with no other right, but not among the tables of others', async () => {
    await postgres.query(
      `create role tenant login password 'tenant'; create schema "Own-1" authorization tenant`,
    );
    await fill(await open({ store: postgres.url.replace(/\/\/.*@/, '//tenant:tenant@'), schema: 'Own-1' }));
    await postgres.query('create schema used; create table used.customers ()');
    expect((await failure(open({ store: postgres.url, schema: 'used' }))).message).toContain(
      "not rootswap's",
    );
  });

  test('a store that was wiped under a leader takes nothing from it', async () => {
    const options = place();
    const store = await open(options);
    const shop = await lead(store);
    await postgres.query(`drop schema ${options.schema} cascade`);
    expect(await failure(shop.write({ reserve: 1 }))).toMatchObject({ code: 'store-damaged' });
    expect((await lead(await open(options), 'other')).epoch).toBe(shop.epoch);
    expect(await failure(shop.write({ reserve: 1 }))).toMatchObject({ code: 'not-leader' });
    expect((await failure(store.acquire(claim('leader')))).message).toContain('replaced');
  });

  test('a full disk is reported as such, and nothing is written', async () => {
    const options = place();
    const store = await open(options);
    await postgres.query(`
      create function ${options.schema}.refuse() returns trigger language plpgsql as 'begin raise disk_full; end';
      create trigger refuse before insert on ${options.schema}.history execute function ${options.schema}.refuse()`);
    expect(await failure((await lead(store)).commit({ 'a.js': '1' }))).toMatchObject({ code: 'store-full' });
    expect(await store.registries()).toEqual([]);
  });

  test('errors name the cause, and nothing shows the password', async () => {
    const logged = [];
    const logger = { debug: (...entry) => logged.push(entry) };
    const at = `127.0.0.1:${postgres.port}`;
    const cases = [
      [`postgres://rootswap:secret-wrong@${at}/postgres`, /password authentication failed/],
      [`postgresql://rootswap@${at}/postgres?password=secret-wrong`, /password authentication failed/],
      [`postgres://rootswap@${at}/postgres`, /asks for a password/],
      [`${postgres.url}_missing`, /"postgres_missing" does not exist/],
      [`${postgres.url}?sslrootcert=/missing.pem`, /missing\.pem/],
      [`postgres://127.0.0.1:${postgres.port}/secret-half@${at}/postgres`, /ambiguous/],
      [`postgres://rootswap:secret-1@127.0.0.1:port/postgres`, /URL cannot be used/],
      [`postgress://rootswap:secret-1@${at}/postgres`, /must be a postgres:\/\/ URL/],
    ];
    for (const [store, cause] of cases) {
      logged.push(await failure(open({ store, logger })));
      expect(logged.at(-1).message).toMatch(cause);
    }
    const store = await open({ ...place(`${postgres.url}?application_name=cut`), logger });
    await postgres.query(
      `select pg_terminate_backend(pid) from pg_stat_activity where application_name = 'cut'`,
    );
    await expect.poll(() => logged.length).toBe(cases.length + 1);
    expect(inspect([store, logged], { depth: null, showHidden: true })).not.toContain('secret-');
    expect((await failure(open({ ...place(), schema: 'a"; drop' }))).code).toBe('invalid-option');
  });

  test('a URL in the place of a path is refused, and not repeated', async () => {
    const dataDir = folder();
    await open({ dataDir });
    for (const mistake of [
      () => exportStore(postgres.url, { dataDir }),
      () => importStore(postgres.url, { dataDir: folder() }),
      () => exportStore(path.join(folder(), 'export'), { dataDir: postgres.url }),
    ]) {
      const { code, message } = await failure(mistake());
      expect([code, message]).toEqual(['invalid-option', expect.stringContaining('not a URL')]);
      expect(message).not.toContain('secret-');
    }
  });

  test('a store moves from SQLite to PostgreSQL and back unchanged', async () => {
    const [dataDir, back, file] = [folder(), folder(), path.join(folder(), 'export')];
    const source = await open({ dataDir });
    const { epoch } = await fill(source);
    const options = place();
    expect((await failure(exportStore(file, options))).message).toContain('does not exist');
    const summary = await exportStore(file, { dataDir });
    expect(await importStore(file, options)).toEqual(summary);
    expect((await failure(importStore(file, options))).message).toContain('not empty');
    const moved = await open(options);
    expect(await snapshot(moved)).toEqual(await snapshot(source));
    expect(await moved.acquire(claim('next'))).toMatchObject({ taken: true, epoch: epoch + 1 });
    await exportStore(file, options);
    await importStore(file, { dataDir: back });
    expect(await snapshot(await open({ dataDir: back }))).toEqual(await snapshot(source));

    const led = place();
    await lead(await open(led));
    expect(await failure(importStore(file, led))).toMatchObject({ code: 'store-locked' });
  });
});
