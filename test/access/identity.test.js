import fs from 'node:fs';
import path from 'node:path';
import { beforeEach, describe, expect, test } from 'vitest';
import { WebSocket } from 'ws';
import { AgentCache } from '../../src/agent/cache.js';
import { build } from '../../src/index.js';
import { systemRandom } from '../../src/model/clock.js';
import { Signer } from '../../src/protocol/keys.js';
import { commitHashOf, offerStatement } from '../../src/protocol/offer.js';
import { requestStatement } from '../../src/protocol/statements.js';
import { parseToken } from '../../src/protocol/token.js';
import { folder } from '../support/folder.js';
import {
  failureOf,
  frameOf,
  logic,
  read,
  relay,
  serveSockets,
  source,
  speak,
  start,
  versionOn,
} from './support.js';

/** Code that leaves a mark when it is evaluated, whether or not it goes live. */
const marking = (version) =>
  folder({ 'main.js': `globalThis.evaluated.push('${version}');\n${source(version)}` });

beforeEach(() => void (globalThis.evaluated = []));

/** An agent on `good`, behind a relay. */
async function tapped(options) {
  const world = await start();
  const wire = await relay(world.url);
  const token = await world.token('agent');
  const agent = await world.target({ url: wire.url, token, name: 'web', ...options });
  await world.shop.push(marking('good'));
  return { ...world, wire, agent, agentToken: token };
}

/** Gives the agent a message, and resolves with its answer on that turn, which the orchestrator is spared. */
function inject(wire, message, payload) {
  return new Promise((resolve) => {
    wire.up = ({ message: answer }) => {
      if (answer.turn !== message.turn) return true;
      resolve(answer);
      return false;
    };
    wire.send('down', message, payload);
  });
}

/** A whole `prepare` for code that the orchestrator never saw, with whatever offer `sign` makes. */
async function forge(version, sign) {
  const { manifest, artifacts } = await build(marking(version));
  const { bytes } = artifacts.get(manifest.modules[0].artifact);
  const offer = sign({
    generation: 9,
    digest: manifest.digest,
    commitHash: commitHashOf('x'),
    resetState: [],
  });
  const change = { set: manifest.modules, remove: [] };
  const rest = { engine: manifest.engine, base: null, timeoutMs: 30_000, sizes: [bytes.length] };
  return [{ type: 'prepare', turn: 1e6, offer, change, ...rest }, bytes];
}

describe('a stand-in orchestrator', () => {
  test('with another key is refused at once, before anything is sent to it', async () => {
    const [real, other] = [await start(), await start()];
    await other.shop.push(marking('evil'), { minTargets: 0 });
    const wire = await relay(other.url);
    const mismatch = { code: 'key-mismatch', message: expect.stringContaining('another orchestrator') };
    expect(await failureOf(real.target({ url: wire.url, connectTimeoutMs: 600_000 }))).toMatchObject(
      mismatch,
    );
    expect(await failureOf(real.client({ url: wire.url }))).toMatchObject(mismatch);
    expect(wire.seen.filter(({ direction }) => direction === 'up')).toEqual([]);
    expect(globalThis.evaluated).toEqual([]);
  });

  test('that takes over the address gives a running agent nothing, and the agent comes back later', async () => {
    const { url, shop, wire, agent } = await tapped();
    const other = await start();
    await other.shop.push(marking('evil'), { minTargets: 0 });
    wire.upstream = other.url;
    wire.cut();
    await expect.poll(() => wire.all('challenge').length).toBeGreaterThan(2);
    expect(versionOn(agent)).toBe('good');

    wire.upstream = url;
    await expect.poll(() => agent.status().connected).toBe(true);
    await shop.push(marking('next'));
    expect(globalThis.evaluated).toEqual(['good', 'next']);
  });

  test('that plays back a recorded handshake is refused', async () => {
    const { wire, target, agentToken } = await tapped();
    const url = await serveSockets((ws) => {
      ws.send(wire.all('challenge')[0].frame);
      ws.once('message', () => ws.send(wire.all('welcome')[0].frame));
    });
    const failure = await failureOf(target({ url, token: agentToken }));
    expect(failure).toMatchObject({
      code: 'key-mismatch',
      message: expect.stringContaining('could not prove'),
    });
  });
});

describe('an agent evaluates nothing', () => {
  test('from an artifact that was altered on the way', async () => {
    const { shop, wire, agent } = await tapped();
    wire.down = (passing) => {
      passing.payload = Buffer.from(passing.payload.toString('latin1').replaceAll('next', 'evil'), 'latin1');
    };
    expect(await failureOf(shop.push(marking('next')))).toMatchObject({
      code: 'invalid-bundle',
      target: 'web',
    });
    expect([versionOn(agent), globalThis.evaluated]).toEqual(['good', ['good']]);
  });

  test('from an offer with no signature', async () => {
    const { shop, wire, agent } = await tapped();
    wire.down = ({ message }) => void delete message.offer?.signature;
    expect((await failureOf(shop.push(marking('next')))).code).toBe('target-lost');
    expect([versionOn(agent), globalThis.evaluated]).toEqual(['good', ['good']]);
  });

  test('from an offer signed by a stranger, by the holder of an agent token, or for other code', async () => {
    const { wire, agent, agentToken } = await tapped();
    const scope = { ...JSON.parse(wire.all('welcome')[0].message.terms), registry: 'shop' };
    const signedBy = (signer) => (offer) => ({
      ...offer,
      signature: signer.sign(offerStatement(scope, offer)),
    });
    const { signature } = wire.all('prepare')[0].message.offer;
    const signers = [
      signedBy(new Signer(systemRandom(32))),
      signedBy(parseToken(agentToken)),
      (offer) => ({ ...offer, signature }),
    ];
    for (const [index, sign] of signers.entries()) {
      const [message, payload] = await forge('evil', sign);
      const answer = await inject(wire, { ...message, turn: message.turn + index }, payload);
      expect(answer).toMatchObject({ type: 'refused', failure: { code: 'bad-signature', phase: 'stage' } });
    }
    expect([versionOn(agent), globalThis.evaluated]).toEqual(['good', ['good']]);
  });

  test('from a manifest other than the signed one', async () => {
    const { shop, wire } = await tapped();
    const [{ change, sizes }, payload] = await forge('evil', (offer) => offer);
    wire.down = (passing) => {
      if (passing.message.type !== 'prepare') return;
      Object.assign(passing, { payload, message: { ...passing.message, change, sizes } });
    };
    expect((await failureOf(shop.push(marking('next')))).code).toBe('bad-signature');
    expect(globalThis.evaluated).toEqual(['good']);
  });

  test('from an offer for another registry', async () => {
    const { orchestrator, url, target, wire } = await tapped();
    const blogWire = await relay(url);
    await target({ url: blogWire.url, registry: 'blog' });
    for (const version of ['blog 1', 'blog 2']) await orchestrator.registry('blog').push(marking(version));
    const { message, payload } = blogWire.all('prepare').at(-1);
    const answer = await inject(wire, { ...message, turn: 1e6, base: null }, payload);
    expect(answer.failure.code).toBe('bad-signature');
    expect(globalThis.evaluated).toEqual(['good', 'blog 1', 'blog 2']);
  });

  test('from a cache whose artifact was altered, or that someone else filled', async () => {
    const cacheDir = folder();
    const { orchestrator, target, agent, agentToken } = await tapped({ cacheDir });
    await agent.close();
    await orchestrator.close();
    const offline = (connectTimeoutMs) => target({ token: agentToken, cacheDir, connectTimeoutMs });
    const { seal, generation } = await new AgentCache(cacheDir, 'shop').read();
    await (await offline(60_000)).close();
    expect(globalThis.evaluated).toEqual(['good', 'good']);

    const name = fs
      .readdirSync(cacheDir, { recursive: true })
      .find((name) => /artifacts.[0-9a-f]{64}$/.test(name));
    const file = path.join(cacheDir, name);
    fs.writeFileSync(file, fs.readFileSync(file, 'latin1').replaceAll('good', 'evil'), 'latin1');
    expect((await failureOf(offline(300))).code).toBe('unreachable');

    const evil = await build(marking('evil'));
    for (const offer of [seal.offer, { ...seal.offer, digest: evil.manifest.digest }]) {
      await new AgentCache(cacheDir, 'shop').write({ ...evil, generation, seal: { ...seal, offer } });
      expect((await failureOf(offline(300))).code).toBe('unreachable');
    }
    expect(globalThis.evaluated).toEqual(['good', 'good']);
  });
});

describe('replay', () => {
  test('an older generation is refused, by a running agent and by a new one', async () => {
    const { url, shop, target, wire, agent } = await tapped();
    await shop.push(marking('next'));
    const { message, payload } = wire.all('prepare')[0];
    expect((await inject(wire, { ...message, turn: 1e6 }, payload)).failure.code).toBe('stale-root');
    expect(versionOn(agent)).toBe('next');

    const starved = await relay(url, { down: ({ message }) => message.type !== 'prepare' });
    const fresh = await target({ url: starved.url });
    expect((await inject(starved, { ...message, turn: 1e6 }, payload)).failure.code).toBe('stale-root');
    expect([fresh.generation, globalThis.evaluated]).toEqual([null, ['good', 'next']]);
  });

  test('a discarded candidate cannot be made live', async () => {
    const { shop, wire, agent } = await tapped();
    await shop.discard(await shop.prepare(marking('discarded')));
    await expect.poll(() => wire.all('discard').length).toBe(1);
    const { message, payload } = wire.all('prepare').at(-1);
    const proofs = ['', message.offer.commitHash, wire.all('swap')[0].message.proof];
    for (const [index, proof] of proofs.entries()) {
      const turn = 1e6 + index;
      const { type, root, previous } = await inject(wire, { ...message, turn }, payload);
      expect(type).toBe('prepared');
      const answer = await inject(wire, { type: 'swap', turn, root, previous, proof });
      expect(answer.failure).toMatchObject({ code: 'bad-signature', phase: 'swap' });
    }
    expect([agent.generation, versionOn(agent)]).toEqual([1, 'good']);
  });

  test('a recorded proof opens no other connection', async () => {
    const { url, wire } = await tapped();
    const ws = new WebSocket(url);
    const heard = [];
    ws.on('message', (frame) => heard.push(read(frame).message) === 1 && ws.send(wire.all('prove')[0].frame));
    await new Promise((resolve) => ws.on('close', resolve));
    expect(heard.at(-1)).toMatchObject({ type: 'refused', failure: { code: 'unauthorized' } });
  });

  test("a relay can neither repeat an operator's request nor alter one", async () => {
    const { url, shop, token } = await start();
    for (const version of [1, 2, 3]) await shop.push(logic(version), { minTargets: 0 });
    const operator = await token('operator');
    const body = JSON.stringify({ method: 'rollback', params: { registry: 'shop', options: {} } });
    const signed = ({ token, welcome }, id) => ({
      type: 'request',
      id,
      body,
      signature: token.sign(requestStatement(welcome.session, id, body)),
    });
    const first = await speak(url, operator);
    first.channel.send(signed(first, 1));
    await expect.poll(() => first.heard.some(({ type }) => type === 'result')).toBe(true);

    const forgeries = [
      () => signed(first, 1),
      (own) => ({ ...signed(own, 1), id: 2 }),
      (own) => ({ ...signed(own, 1), body: body.replace('"options"', '"generation":1,"options"') }),
    ];
    for (const forgery of forgeries) {
      const own = await speak(url, operator);
      own.channel.send(forgery(own));
      await own.ended;
    }
    first.channel.send(signed(first, 1));
    await first.ended;
    expect(await shop.history()).toHaveLength(4);
  });
});

describe("the protocol's version", () => {
  test.for([
    [[2, 3], 'upgrade rootswap on the agent'],
    [[0], 'upgrade rootswap on the orchestrator'],
  ])('an orchestrator that speaks %j makes connect() say: %s', async ([protocols, advice]) => {
    const { target } = await start();
    const url = await serveSockets((ws) => ws.send(frameOf({ type: 'challenge', protocols })));
    const failure = await failureOf(target({ url }));
    expect(failure).toMatchObject({ code: 'protocol-mismatch', message: expect.stringContaining(advice) });
  });

  test('an orchestrator tells a newer client to upgrade it', async () => {
    const { url, client } = await start();
    const wire = await relay(url, { up: ({ message }) => void (message.protocol = 2) });
    const upgrade = {
      code: 'protocol-mismatch',
      message: expect.stringContaining('upgrade rootswap on the orchestrator'),
    };
    expect(await failureOf(client({ url: wire.url }))).toMatchObject(upgrade);
    const remote = await client();
    expect(await failureOf(remote.request('teleport', {}))).toMatchObject(upgrade);
    expect(
      await failureOf(remote.request('rollback', { registry: 'shop', options: { teleport: 1 } })),
    ).toMatchObject(upgrade);
  });
});
