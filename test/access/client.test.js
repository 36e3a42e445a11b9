import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { build, connectClient, createOrchestrator, RootswapError } from '../../src/index.js';
import { folder, writeFiles } from '../support/folder.js';
import { skipPostgres, startPostgres } from '../support/postgres.js';
import { closing, failureOf, logic, relay, serveSockets, source, start, versionOn } from './support.js';

const bulk = (bytes) => `export default '${randomBytes(bytes / 2).toString('hex')}';`;
const methodOf = ({ message }) => message.body && JSON.parse(message.body).method;
const uploaded = (wire) =>
  wire.seen
    .splice(0)
    .reduce((sum, { direction, payload }) => sum + (direction === 'up' ? payload.length : 0), 0);

/** A client behind a relay, and one target. */
async function relayed(clientOptions, options) {
  const world = await start(options);
  const wire = await relay(world.url);
  const remote = await world.client({ url: wire.url, ...clientOptions });
  return { ...world, wire, remote, far: remote.registry('shop'), agent: await world.target({ name: 'web' }) };
}

describe('the remote client', () => {
  test('refuses a mistaken option with the same error as a registry in process', async () => {
    const { far, shop: registry } = await relayed();
    const mistakes = [
      (each) => each.rollback(undefined, { barrier: 'yes' }),
      (each) => each.rollback(undefined, { resetState: 'cart' }),
      (each) => each.rollback(undefined, { catalog: { app: 'version' } }),
      (each) => each.rollback(undefined, { prepareTimeoutMs: -1 }),
      (each) => each.rollback(-1),
      (each) => each.history({ limit: -1 }),
      (each) => each.call(7, 'version'),
      (each) => each.call('app', 'version', [], { timeoutMs: -1 }),
      (each) => each.abort({ generation: 'one' }),
    ];
    for (const mistake of mistakes) {
      const { message } = await failureOf(mistake(registry));
      expect(await failureOf(mistake(far))).toMatchObject({ code: 'invalid-option', message });
    }
  });

  test('previews, pushes, calls, reads and rolls back', async () => {
    const { far, agent, shop } = await relayed();
    const first = logic(1);
    expect(await far.preview(first)).toMatchObject({
      changes: { added: ['main.js'] },
      new: ['main.js'],
      targets: ['web'],
    });
    expect(agent.generation).toBe(null);

    const progress = [];
    const result = await far.push(first, {
      onProgress: ({ type, data }) => progress.push(data.phase ?? data.step ?? type),
    });
    expect(result).toMatchObject({ outcome: 'committed', generation: 1, targets: ['web'] });
    expect(result.timings.build).toBeGreaterThan(0);
    const steps = ['built', 'upload', 'prepared', 'commit', 'swapped'];
    expect([...new Set(progress)].filter((step) => steps.includes(step))).toEqual(steps);

    expect((await far.push(first)).outcome).toBe('unchanged');
    await far.push(await build(logic(2)));
    expect(await far.call('main', 'echo', [{ a: [1, 'é'] }])).toEqual({ a: [1, 'é'] });
    expect(await far.call('main', 'echo')).toBe(undefined);
    expect(await far.rollback()).toMatchObject({ generation: 3, restores: 1 });
    expect(versionOn(agent)).toBe(1);
    expect(await far.status()).toMatchObject({ generation: 3, targets: [{ name: 'web', generation: 3 }] });
    expect(await far.history({ limit: 2 })).toEqual(await shop.history({ limit: 2 }));
  });

  test('uploads only what the registry lacks, also on a new connection', async () => {
    const { far, wire, client, agent } = await relayed();
    const dir = logic(1, { 'a.js': bulk(400_000), 'b.js': bulk(400_000) });
    await far.push(dir);
    expect(uploaded(wire)).toBeGreaterThan(800_000);

    await far.push(writeFiles(dir, { 'main.js': source(2) }));
    expect(wire.seen.map(methodOf).filter(Boolean)).toEqual(['push']);
    expect(uploaded(wire)).toBeLessThan(5000);

    await (await client({ url: wire.url })).registry('shop').push(writeFiles(dir, { 'main.js': source(3) }));
    expect(uploaded(wire)).toBeLessThan(5000);
    expect(versionOn(agent)).toBe(3);
  });

  test('pushes whole when the manifest it last pushed is gone', async () => {
    const { far, shop, agent } = await relayed({}, { keep: 1 });
    const dir = logic(1, { 'a.js': bulk(100) });
    await far.push(dir);
    for (const version of [2, 3, 4]) await shop.push(logic(version));
    await far.push(writeFiles(dir, { 'main.js': source(5) }));
    expect(versionOn(agent)).toBe(5);
  });

  test('commits pushes in the order they were made', async () => {
    const { far, agent } = await relayed();
    const sources = [logic(1, { 'a.js': bulk(1_000_000) }), await build(logic(2)), logic(3)];
    const results = await Promise.all(sources.map((each) => far.push(each)));
    expect(results.map(({ generation }) => generation)).toEqual([1, 2, 3]);
    expect(versionOn(agent)).toBe(3);
  });

  test('reports bad code with its target and place', async () => {
    const { far } = await relayed();
    const failure = await failureOf(far.push(folder({ 'main.js': '\nthrow new Error("no");' })));
    expect(failure).toBeInstanceOf(RootswapError);
    expect(failure).toMatchObject({
      code: 'evaluation-failed',
      target: 'web',
      location: { file: 'main.js', line: 2 },
    });
    expect((await failureOf(far.push(`${folder()}/absent`))).code).toBe('folder-missing');
  });

  test('puts a folder that does not build into history, unless it was only previewed', async () => {
    const { far } = await relayed();
    const broken = folder({ 'main.js': 'export const = ;' });
    await failureOf(far.preview(broken));
    const failure = await failureOf(far.push(broken));
    expect(await far.history()).toMatchObject([
      {
        outcome: 'refused',
        by: expect.stringMatching(/^operator-/),
        failure: { code: 'build-failed', message: failure.message },
      },
    ]);
  });

  test('refuses misspelt options and values that JSON would distort', async () => {
    const { far } = await relayed();
    expect((await failureOf(far.push(logic(1), { minTarget: 2 }))).message).toContain('minTargets');
    expect((await failureOf(far.push(logic(1), { barrier: 'yes' }))).message).toContain(
      'barrier must be true or false',
    );
    expect((await failureOf(far.push(42))).code).toBe('invalid-option');
    expect((await failureOf(far.call('main', 'echo', [new Map()]))).message).toContain('Map');
  });

  test('watches a folder through a broken save', async () => {
    const { far, agent } = await relayed();
    const dir = logic(1);
    const [pushes, errors] = [[], []];
    await far.watch(dir, { onPush: (result) => pushes.push(result), onError: (error) => errors.push(error) });
    await expect.poll(() => pushes.length).toBe(1);
    writeFiles(dir, { 'main.js': 'export const = ;' });
    await expect.poll(() => errors.at(-1)?.code).toBe('build-failed');
    writeFiles(dir, { 'main.js': source(2) });
    await expect.poll(() => versionOn(agent)).toBe(2);
  });

  test('follows events of a registry made later, and across a reconnection', async () => {
    const { orchestrator, remote, wire } = await relayed();
    const events = [];
    const subscription = await remote.registry('blog').subscribe((event) => events.push(event));
    const seen = () =>
      events
        .filter(({ type }) => type === 'swap' || type === 'resumed')
        .map(({ data }) => data?.generation ?? 'resumed');
    await orchestrator.registry('blog').push(logic(1), { minTargets: 0 });
    await expect.poll(seen).toEqual([1]);
    wire.cut();
    await expect.poll(seen).toEqual([1, 'resumed']);
    await orchestrator.registry('blog').push(logic(2), { minTargets: 0 });
    await expect.poll(seen).toEqual([1, 'resumed', 2]);
    await subscription.close();
    await expect(subscription.ended).resolves.toBe(undefined);
  });

  test('takes its address and token from the environment', async ({ onTestFinished }) => {
    const { url, token } = await start();
    onTestFinished(() => vi.unstubAllEnvs());
    vi.stubEnv('ROOTSWAP_URL', url).stubEnv('ROOTSWAP_TOKEN', await token('viewer'));
    expect(closing(await connectClient()).role).toBe('viewer');
  });
});

describe('a lost connection', () => {
  test.for([
    ['during the upload', 'up', (passing) => methodOf(passing) === 'upload'],
    ['once the push is accepted', 'down', ({ message }) => message.event?.type === 'accepted'],
    ['just before the result', 'down', ({ message }) => message.result?.outcome],
  ])('%s: the key is repeated, and the push commits once', async ([, direction, when]) => {
    const { far, wire, shop } = await relayed();
    wire[direction] = (passing) => {
      if (!when(passing)) return true;
      wire[direction] = undefined;
      wire.cut();
      return false;
    };
    const progress = [];
    const result = await far.push(logic(1), { onProgress: ({ type }) => progress.push(type) });
    expect(result).toMatchObject({ outcome: 'committed', generation: 1 });
    expect(progress).toContain('retry');
    expect(await shop.history()).toHaveLength(1);
  });

  test('a rollback whose answer is lost does not walk back twice', async () => {
    const { far, wire, shop, agent } = await relayed();
    for (const version of [1, 2, 3]) await shop.push(logic(version));
    wire.down = ({ message }) => !message.result || (wire.cut(), (wire.down = undefined), false);
    expect(await far.rollback()).toMatchObject({ generation: 4, restores: 2 });
    expect(versionOn(agent)).toBe(2);
  });

  test('with no way back the outcome is unknown, and the key tells it later', async () => {
    const { far, wire, url } = await relayed({ reconnectMs: 100 });
    const hangsUp = await serveSockets((ws) => ws.terminate());
    wire.down = ({ message }) => !message.result?.outcome || ((wire.upstream = hangsUp), wire.cut(), false);
    const dir = logic(1);
    const failure = await failureOf(far.push(dir, { key: 'release-7' }));
    expect(failure).toMatchObject({ code: 'outcome-unknown', message: expect.stringContaining('release-7') });

    // One that was never sent is known not to have happened.
    expect((await failureOf(far.push(logic(2)))).code).toBe('unreachable');
    Object.assign(wire, { upstream: url, down: undefined });
    expect(await far.push(dir, { key: 'release-7' })).toMatchObject({ outcome: 'committed', generation: 1 });
  });

  test('the key holds across a restart of the orchestrator', async () => {
    const dataDir = folder();
    const { far, wire, orchestrator, remote } = await relayed({}, { dataDir });
    const hangsUp = await serveSockets((ws) => ws.terminate());
    wire.down = ({ message }) => {
      if (!message.result?.outcome) return true;
      Object.assign(wire, { upstream: hangsUp, down: undefined }).cut();
      void orchestrator.close().then(async () => (wire.upstream = (await start({ dataDir })).url));
      return false;
    };
    expect(await far.push(logic(1))).toMatchObject({ outcome: 'committed', generation: 1 });
    expect(await far.history()).toHaveLength(1);
    expect(await remote.registries()).toEqual(['shop']);
  });

  test('a call is never sent twice', async () => {
    const { far, wire, shop } = await relayed();
    await shop.push(folder({ 'main.js': 'let n = 0; export const next = () => ++n;' }));
    wire.down = ({ message }) => message.type !== 'result' || (wire.cut(), (wire.down = undefined), false);
    expect((await failureOf(far.call('main', 'next'))).code).toBe('outcome-unknown');
    expect(await far.call('main', 'next')).toBe(2);
  });

  test('an orchestrator that falls silent counts as lost', async () => {
    const { url, client } = await start({ leaseMs: 1000 });
    const wire = await relay(url);
    const remote = await client({ url: wire.url });
    wire.down = ({ message }) => message.type === 'challenge' && !(wire.down = undefined);
    expect(await remote.registries()).toEqual(['shop']);
    expect(wire.all('challenge').length).toBeGreaterThan(1);
  });

  test('closing the client in mid-push leaves the outcome unknown, and the push goes on', async () => {
    const { shop, client, target } = await start();
    const remote = await client();
    const onProgress = ({ type }) => type === 'phase' && remote.close();
    expect((await failureOf(remote.registry('shop').push(logic(1), { onProgress }))).code).toBe(
      'outcome-unknown',
    );
    expect((await failureOf(remote.registries())).code).toBe('closed');
    await target();
    await expect.poll(() => shop.status().generation).toBe(1);
  });
});

describe('several addresses', () => {
  test('those that hang up, stay silent or are strangers are passed over', async () => {
    const { url, client } = await start();
    const dead = [await serveSockets((ws) => ws.terminate()), await serveSockets(() => {})];
    const remote = await client({ url: [...dead, (await start()).url, url], connectTimeoutMs: 1500 });
    expect(remote.url).toBe(url);
    const failure = await failureOf(client({ url: dead, connectTimeoutMs: 100 }));
    expect(failure.code).toBe('unreachable');
    for (const address of dead) expect(failure.message).toContain(address);
  });

  test.each([502, 503, 504])('a load balancer that answers %i is waited for', async (status) => {
    let dials = 0;
    const balancer = closing(http.createServer((_, response) => (dials++, response.writeHead(status).end())));
    await once(balancer.listen(0, '127.0.0.1'), 'listening');
    const { port } = balancer.address();
    const dataDir = folder();
    const first = await start({ dataDir });
    const token = await first.token('operator');
    await first.orchestrator.close();
    const connecting = connectClient({ url: `ws://127.0.0.1:${port}`, token });
    connecting.catch(() => {});
    await expect.poll(() => dials).toBeGreaterThan(1);
    await start({ dataDir, server: balancer, path: '/' });
    expect(closing(await connecting).role).toBe('operator');
  });

  describe.skipIf(skipPostgres)('on PostgreSQL', () => {
    let postgres;
    beforeAll(async () => void (postgres = await startPostgres()));
    afterAll(() => postgres?.close());

    test('a standby leads the client to the leader, and a push follows a handover', async () => {
      const store = await postgres.createDatabase();
      const leader = await start({ store });
      const standby = closing(await createOrchestrator({ store, port: 0 }));
      expect([leader.orchestrator.leads, standby.leads]).toEqual([true, false]);
      const remote = await leader.client({ url: standby.url });
      expect(remote.url).toBe(leader.url);
      await remote.registry('shop').push(logic(1), { minTargets: 0 });

      await leader.orchestrator.close();
      expect((await remote.registry('shop').push(logic(2), { minTargets: 0 })).generation).toBe(2);
      expect(remote.url).toBe(standby.url);
    });

    test('a push that is waiting its turn follows a handover', async () => {
      const store = await postgres.createDatabase();
      const leader = await start({ store });
      const standby = closing(await createOrchestrator({ store, port: 0 }));
      const [url, token] = [[leader.url, standby.url], await leader.token('agent')];
      const pushing = (await leader.client({ url })).registry('shop').push(logic(1), { minTargets: 1 });
      pushing.catch(() => {});
      await expect.poll(() => leader.shop.status().queued).toBe(1);
      await leader.orchestrator.close();
      await leader.target({ url, token });
      expect(await pushing).toMatchObject({ outcome: 'committed', generation: 1 });
    });

    test('clients, old and new, wait out a database that is down for longer than the lease', async () => {
      const { orchestrator, client, token } = await start({
        store: await postgres.createDatabase(),
        leaseMs: 2000,
      });
      const [old, operator] = [await client(), await token('operator')];
      await postgres.stop();
      onTestFinished(() => postgres.start());
      await expect.poll(() => orchestrator.leads).toBe(false);
      await expect
        .poll(async () => (await failureOf(client({ token: operator, reconnectMs: 0 }))).message)
        .toContain('store is unavailable');
      const progress = [];
      const onProgress = ({ type }) => progress.push(type);
      const waiting = Promise.all([
        old.registry('shop').push(logic(1), { minTargets: 0, onProgress }),
        client({ token: operator }),
      ]);
      waiting.catch(() => {});
      await expect.poll(() => progress).toContain('retry');
      await postgres.start();
      expect(await waiting).toMatchObject([{ outcome: 'committed' }, { role: 'operator' }]);
    });
  });
});
