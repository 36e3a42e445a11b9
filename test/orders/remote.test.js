import { expect, onTestFinished, test } from 'vitest';
import { connectClient, createOrchestrator, receiptDigest } from '../../src/index.ts';
import { failureOf, fleet } from '../support/fleet.js';
import { folder } from '../support/folder.js';
import { cli, finish } from '../support/launch.js';
import { skipPostgres, startPostgres } from '../support/postgres.js';
import { jobs, workshop } from './support.js';

async function remote({ orchestrator, url }, options) {
  const client = await connectClient({ url, token: await orchestrator.createToken(options) });
  onTestFinished(() => client.close());
  return client.registry('shop');
}

const request = { id: 'job', module: 'jobs', export: 'count', args: [3] };

test('a client dispatches an order, and waits for it through a restart', async () => {
  const shop = await workshop();
  const registry = await remote(shop, { role: 'operator', name: 'deploy' });
  expect(await registry.dispatch(request)).toMatchObject({ state: 'running', by: 'deploy' });
  expect((await shop.start()).by).toBe('deploy');
  const waiting = registry.observe('job', { waitMs: 60_000 });
  await registry.inventory();
  await shop.restart();
  shop.world.allow();
  const { state, receipt } = await waiting;
  expect([state, receiptDigest(receipt)]).toEqual(['done', receipt.digest]);
});

test('a viewer sees states and progress, no data, and changes nothing', async () => {
  const shop = await workshop();
  const viewer = await remote(shop, { role: 'viewer' });
  const events = [];
  await viewer.subscribe(({ type, data }) => type === 'order' && events.push(data));
  await shop.start('echo', ['a secret']);
  const seen = [await viewer.observe('job', { waitMs: 30_000 }), ...(await viewer.inventory())];
  expect(seen).toMatchObject([{ state: 'done' }, { state: 'done' }]);
  expect(events.at(-1).state).toBe('done');
  expect(JSON.stringify([seen, events])).not.toContain('secret');
  const stranger = await remote(shop, { role: 'operator', registries: ['other'] });
  for (const registry of [viewer, stranger]) {
    expect(await failureOf(registry.dispatch({ ...request, id: 'new' }))).toMatchObject({
      code: 'forbidden',
    });
    for (const method of ['hold', 'rebind', 'revoke']) {
      expect(await failureOf(registry[method]('job'))).toMatchObject({ code: 'forbidden' });
    }
  }
  expect(await failureOf(stranger.observe('job'))).toMatchObject({ code: 'forbidden' });
});

test('the CLI dispatches, lists, holds, rebinds, shows and revokes', async () => {
  const more = `export async function tick(name, order) {
    order.progress('ticking');
    for (;;) await order.checkpoint(await new Promise((resolve) => setTimeout(resolve, 20, name)));
  }`;
  const { orchestrator, registry, url, until } = await workshop({ more });
  const token = await orchestrator.createToken({ role: 'operator' });
  const env = { ROOTSWAP_URL: url, ROOTSWAP_TOKEN: token, ROOTSWAP_REGISTRY: 'shop' };
  const cwd = folder();
  const order = (...args) => finish([cli, 'order', ...args], { cwd, env });
  expect((await order('dispatch', 'jobs', 'tick', 'clock', '--id', 'job')).text).toMatch(/^job is running/);
  await until({ progress: 'ticking' });
  expect((await order('hold', 'job')).text).toMatch(/^job is held[^]*checkpoint +"clock"/);
  expect((await order('list', '--state', 'held')).text).toMatch(/job +held +jobs.tick +a +1 .*"ticking"/);
  await registry.push(await jobs(2, more));
  expect((await order('rebind', 'job', '--json')).json()).toMatchObject({ state: 'running', generation: 2 });
  expect((await order('revoke', 'job')).text).toMatch(/^job is revoked[^]*receipt +[0-9a-f]{64}/);
  expect(await order('dispatch', 'jobs', 'fail', '--wait')).toMatchObject({
    code: 1,
    text: expect.stringContaining('no such customer'),
  });
  expect(await order('show', 'other')).toMatchObject({
    code: 1,
    text: expect.stringContaining('unknown-order'),
  });
});

test.skipIf(skipPostgres)('on PostgreSQL, a standby that takes over finishes the order', async () => {
  const postgres = await startPostgres();
  onTestFinished(() => postgres.close());
  const store = await postgres.createDatabase();
  const leader = await fleet({ store });
  const standby = await createOrchestrator({ store, port: 0, leaseMs: 4000 });
  onTestFinished(() => standby.close());
  let finishJob;
  const world = { turn: () => new Promise((resolve) => (finishJob = resolve)) };
  await leader.join('a', { url: [leader.url, standby.url], originals: { 'test:world': world } });
  await leader.registry.push(await jobs(1));
  const { lease } = await leader.registry.dispatch({ ...request, export: 'deaf', args: [] });
  await expect.poll(() => finishJob).toBeDefined();
  await leader.orchestrator.close();
  finishJob('text with \0 in it');
  await expect.poll(() => standby.leads).toBe(true);
  const order = await standby.registry('shop').observe('job', { waitMs: 30_000 });
  expect(order).toMatchObject({ state: 'done', lease, result: 'text with \0 in it' });
});
