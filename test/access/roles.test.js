import { describe, expect, test } from 'vitest';
import { connectClient } from '../../src/index.js';
import { systemClock, systemRandom } from '../../src/model/clock.js';
import { requests } from '../../src/protocol/requests.js';
import { newToken, parseToken } from '../../src/protocol/token.js';
import { openStore } from '../../src/store/open.js';
import { folder } from '../support/folder.js';
import { failureOf, logic, relay, start, versionOn } from './support.js';

/** A clock whose date a test can move. */
function movableClock() {
  const clock = { ...systemClock, aheadMs: 0, wall: () => Date.now() + clock.aheadMs };
  return clock;
}

const freshKey = () => newToken('', systemRandom).publicKey;

describe('roles', () => {
  const actions = {
    registries: (client) => client.registries(),
    status: (client) => client.registry('shop').status(),
    history: (client) => client.registry('shop').history(),
    subscribe: async (client) => (await client.registry('shop').subscribe(() => {})).close(),
    upload: (client) => client.request('upload', { registry: 'shop', sizes: [] }),
    preview: (client) => client.registry('shop').preview(logic('remote')),
    push: (client) => client.registry('shop').push(logic('remote')),
    rollback: (client) => client.registry('shop').rollback(),
    report: (client) =>
      client.request('report', {
        registry: 'shop',
        failure: { code: 'build-failed', phase: 'build', message: 'x' },
      }),
    call: (client) => client.registry('shop').call('main', 'version'),
    abort: (client) => client.registry('shop').abort(),
    adopt: (client) => client.registry('shop').adopt('nobody'),
    evict: (client) => client.registry('shop').evict('nobody'),
    'token.create': (client) => client.createToken({ role: 'viewer' }),
    'token.list': (client) => client.listTokens(),
    'token.revoke': (client) => client.revokeToken('spare'),
  };
  const reading = ['registries', 'status', 'history', 'subscribe'];
  const managing = ['token.create', 'token.list', 'token.revoke'];
  const all = Object.keys(actions);

  test.for([
    ['an operator', { role: 'operator' }, all],
    ['a viewer', { role: 'viewer' }, reading],
    [
      'an operator of this registry',
      { role: 'operator', registries: ['shop'] },
      all.filter((name) => !managing.includes(name)),
    ],
    ['an operator of another registry', { role: 'operator', registries: ['blog'] }, ['registries']],
    ['a viewer of another registry', { role: 'viewer', registries: ['blog'] }, ['registries']],
  ])('%s may do what its token allows, and no more', async ([, options, expected]) => {
    const { orchestrator, shop, token, client, target } = await start();
    await target();
    await shop.push(logic('first'));
    await token('viewer', { name: 'spare' });
    const remote = await client({ token: await orchestrator.createToken(options) });

    const outcomes = {};
    for (const [name, act] of Object.entries(actions)) {
      outcomes[name] = await act(remote).then(
        () => 'done',
        ({ code }) => (code === 'unknown-target' ? 'done' : code),
      );
    }
    expect(outcomes).toEqual(
      Object.fromEntries(all.map((name) => [name, expected.includes(name) ? 'done' : 'forbidden'])),
    );
    expect(shop.status().generation).toBe(expected.includes('push') ? 3 : 1);
    expect(await remote.registries()).toEqual(options.registries?.[0] === 'blog' ? [] : ['shop']);
  });

  test('every request that names no registry is one that is known to need none', () => {
    const unscoped = Object.keys(requests).filter((method) => !('registry' in requests[method].params.shape));
    expect(unscoped).toEqual(['registries', 'troubles', ...managing, 'ticket.redeem']);
  });

  test('an agent token connects targets only, and only an agent token does', async () => {
    const { token, client, target } = await start();
    const forbidden = { code: 'forbidden', message: expect.stringContaining('role') };
    expect(await failureOf(client({ token: await token('agent') }))).toMatchObject(forbidden);
    expect(await failureOf(target({ token: await token('operator') }))).toMatchObject(forbidden);
    expect(await failureOf(target({ token: await token('viewer') }))).toMatchObject(forbidden);
    const elsewhere = await failureOf(target({ token: await token('agent', { registries: ['blog'] }) }));
    expect(elsewhere).toMatchObject({ code: 'forbidden', message: expect.stringContaining('only: blog') });
  });

  test('reading a registry that does not exist makes none', async () => {
    const { orchestrator, token, client } = await start();
    const typo = (await client({ token: await token('viewer') })).registry('shpo');
    expect(await typo.status()).toMatchObject({
      name: 'shpo',
      state: 'empty',
      generation: null,
      targets: [],
    });
    expect(await typo.history()).toEqual([]);
    await typo.subscribe(() => {});
    expect(orchestrator.registries().map(({ name }) => name)).toEqual(['shop']);
  });

  test("a registry's artifacts cannot be pushed into another by their digests", async () => {
    const { orchestrator, shop, token, client } = await start();
    await shop.push(logic('private'), { minTargets: 0 });
    const remote = await client({ token: await token('operator', { registries: ['blog'] }) });
    const stolen = { manifest: shop.manifest(), artifacts: new Map() };
    const failure = await failureOf(remote.registry('blog').push(stolen, { minTargets: 0 }));
    expect(failure).toMatchObject({ code: 'invalid-bundle', module: 'main.js' });
    expect(orchestrator.registry('blog').status().generation).toBe(null);
  });

  test('history records who pushed, and a client cannot claim another name', async () => {
    const { shop, token, client } = await start();
    const remote = await client({ token: await token('operator', { name: 'ci' }) });
    await shop.push(logic(1), { minTargets: 0 });
    await remote.registry('shop').push(logic(2), { minTargets: 0 });
    await failureOf(remote.request('rollback', { registry: 'shop', options: { by: 'embedder' } }));
    await remote.registry('shop').rollback();
    expect((await shop.history()).map(({ by }) => by)).toEqual(['ci', 'ci', 'embedder']);
  });
});

describe('tokens', () => {
  test('one made through a client works, is listed without its secret, and outlives a restart', async () => {
    const dataDir = folder();
    const first = await start({ dataDir });
    const remote = await first.client();
    const token = await remote.createToken({ role: 'agent', name: 'web', registries: ['shop'] });
    expect((await remote.listTokens()).at(-1)).toEqual({
      id: parseToken(token).id,
      name: 'web',
      role: 'agent',
      registries: ['shop'],
      createdAt: expect.any(Number),
      expiresAt: null,
    });
    await first.orchestrator.close();
    const second = await start({ dataDir });
    expect((await second.target({ token })).status().connected).toBe(true);
  });

  test('a token cannot make one that outlives it', async () => {
    const { token, client } = await start();
    const remote = await client({ token: await token('operator', { expiresInMs: 3_600_000 }) });
    for (const expiresInMs of [undefined, 7_200_000]) {
      expect((await failureOf(remote.createToken({ role: 'agent', expiresInMs }))).code).toBe('forbidden');
    }
    await expect(remote.createToken({ role: 'agent', expiresInMs: 60_000 })).resolves.toMatch(/^rs1\./);
  });

  test("an existing token's key cannot be registered again with another role", async () => {
    const { token, client } = await start();
    const { publicKey } = parseToken(await token('viewer'));
    const again = (await client()).request('token.create', { publicKey, options: { role: 'operator' } });
    expect((await failureOf(again)).message).toContain('exists already');
  });

  test('a copy of the token table lets no one in', async () => {
    const dataDir = folder();
    const first = await start({ dataDir });
    const [, fingerprint, secret] = (await first.token('operator')).split('.');
    await first.orchestrator.close();
    const store = await openStore({ dataDir });
    const table = [...(await store.records('', 'token'))];
    await store.close();
    expect(JSON.stringify(table)).not.toContain(secret);

    const { url } = await start({ dataDir });
    const token = `rs1.${fingerprint}.${table[0][1].publicKey}`;
    expect((await failureOf(connectClient({ url, token }))).code).toBe('unauthorized');
  });

  test('expiry is checked for each request, and at the next handshake', async () => {
    const clock = movableClock();
    const { token, client, target } = await start({ clock });
    const [viewer, agent] = [
      await token('viewer', { expiresInMs: 600_000 }),
      await token('agent', { expiresInMs: 600_000 }),
    ];
    const remote = await client({ token: viewer });
    await remote.registries();
    clock.aheadMs = 600_001;
    const expired = { code: 'unauthorized', message: expect.stringContaining('expired') };
    expect(await failureOf(remote.registries())).toMatchObject(expired);
    expect(await failureOf(target({ token: agent }))).toMatchObject(expired);
  });

  test('expiry ends a live connection', async () => {
    const hourMs = 3_600_000;
    const clock = movableClock();
    const longTimers = [];
    clock.setTimeout = (run, ms) => (ms > hourMs / 2 ? void longTimers.push(run) : setTimeout(run, ms));
    const { token, target } = await start({ clock });
    const agent = await target({ token: await token('agent', { expiresInMs: hourMs }) });
    clock.aheadMs = hourMs;
    for (const run of longTimers.splice(0)) run();
    await expect.poll(() => agent.status().connected).toBe(false);
  });
});

describe('revocation', () => {
  test('a revoked agent keeps serving and dialling, and gets no more code', async () => {
    const { orchestrator, url, shop, token, target } = await start();
    const wire = await relay(url);
    const revoked = await token('agent');
    const agent = await target({ url: wire.url, token: revoked });
    await shop.push(logic(1));

    await orchestrator.revokeToken(revoked);
    await expect.poll(() => wire.all('refused').length).toBeGreaterThan(1);
    const sent = wire.all('prepare').length;
    expect((await shop.push(logic(2), { minTargets: 0 })).targets).toEqual([]);
    expect(versionOn(agent)).toBe(1);
    expect(wire.all('prepare')).toHaveLength(sent);
  });

  test('a revoked agent does not start from its cache while the orchestrator answers', async () => {
    const { orchestrator, shop, token, target } = await start();
    const options = { token: await token('agent'), cacheDir: folder() };
    const agent = await target(options);
    await shop.push(logic(1));
    await agent.close();
    await orchestrator.revokeToken(options.token);
    const failure = await failureOf(target({ ...options, connectTimeoutMs: 600_000 }));
    expect(failure).toMatchObject({ code: 'unauthorized', message: expect.stringContaining('revoked') });

    await orchestrator.close();
    expect(versionOn(await target(options))).toBe(1);
  });

  test("a revoked client's subscription ends, and it cannot push what it has uploaded", async () => {
    const { orchestrator, shop, token, client } = await start();
    const remote = await client({ token: await token('operator', { name: 'ci' }) });
    const { ended } = await remote.registry('shop').subscribe(() => {});
    const subscription = failureOf(ended);
    let revoking;
    const onProgress = ({ type, data }) => {
      if (type === 'upload' && data.sentBytes === data.bytes) revoking = orchestrator.revokeToken('ci');
    };
    const push = await failureOf(remote.registry('shop').push(logic(1), { minTargets: 0, onProgress }));
    await revoking;
    expect(['unauthorized', 'outcome-unknown']).toContain(push.code);
    expect(push.message).toContain('revoked');
    expect((await subscription).code).toBe('unauthorized');
    expect(await shop.history()).toEqual([]);
  });

  test('a client that revokes its own token is answered first', async () => {
    const { token, client } = await start();
    const own = await token('operator');
    const remote = await client({ token: own });
    expect(await remote.revokeToken(own)).toMatchObject({ id: parseToken(own).id });
    expect((await failureOf(remote.registries())).code).toBe('unauthorized');
  });
});

describe("the inspector's ticket", () => {
  const ticketIn = (url) => new URLSearchParams(new URL(url).hash.slice(1)).get('ticket');

  test('is an unlisted operator token that lasts fifteen minutes', async () => {
    const clock = movableClock();
    const { orchestrator, url, client } = await start({ clock });
    expect(orchestrator.inspectorUrl).toMatch(`${url.replace('ws', 'http')}/#ticket=rs1.`);
    const token = ticketIn(orchestrator.inspectorUrl);
    expect((await client({ token })).role).toBe('operator');
    expect(await orchestrator.listTokens()).toEqual([]);

    clock.aheadMs = 15 * 60_000 + 1;
    expect((await failureOf(client({ token }))).code).toBe('unauthorized');
    expect((await client({ token: ticketIn(orchestrator.inspectorUrl) })).role).toBe('operator');
  });

  test('can be exchanged for a longer key, which cannot be exchanged again', async () => {
    const clock = movableClock();
    const { orchestrator, client } = await start({ clock });
    const ticket = ticketIn(orchestrator.inspectorUrl);
    const token = ticket.replace(/[\w-]+$/, systemRandom(32).toString('base64url'));
    await (
      await client({ token: ticket })
    ).request('ticket.redeem', { publicKey: parseToken(token).publicKey });

    clock.aheadMs = 3_600_000;
    for (const remote of [await client({ token }), await client()]) {
      expect((await failureOf(remote.request('ticket.redeem', { publicKey: freshKey() }))).code).toBe(
        'forbidden',
      );
    }
  });
});
