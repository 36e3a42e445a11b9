import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { describe, expect, onTestFinished, test } from 'vitest';
import { WebSocket } from 'ws';
import { build } from '../../src/index.js';
import { systemRandom } from '../../src/model/clock.js';
import { Channel } from '../../src/protocol/channel.js';
import { introduce } from '../../src/protocol/handshake.js';
import { requestStatement } from '../../src/protocol/statements.js';
import { parseToken } from '../../src/protocol/token.js';
import { adaptWebSocket } from '../../src/protocol/websocket.js';
import { folder } from '../support/folder.js';
import { failureOf, logic, read, speak, start, versionOn } from './support.js';

const bulk = (bytes) => `export default '${randomBytes(bytes / 2).toString('hex')}';`;
const nested = (depth) => Array.from({ length: depth }).reduce((inner) => [inner], 0);
const exceeded = (words) => ({ code: 'limit-exceeded', message: expect.stringContaining(words) });

/** An orchestrator with a target and a client that must come through unharmed. */
async function limited(limits, options) {
  const world = await start({ limits, ...options });
  const agent = await world.target();
  const far = (await world.client()).registry('shop');
  const expectUnharmed = async () => {
    await far.push(logic('unharmed'));
    expect(versionOn(agent)).toBe('unharmed');
  };
  return { ...world, agent, far, expectUnharmed };
}

/** A connection that has been challenged and says nothing. `refusal` resolves with why it was ended. */
async function stranger(url) {
  const ws = new WebSocket(url).on('error', () => {});
  onTestFinished(() => ws.terminate());
  let last;
  ws.on('message', (frame) => (last = read(frame).message));
  const refusal = new Promise((resolve) => ws.on('close', () => resolve(last.failure)));
  await once(ws, 'message');
  return { ws, refusal };
}

function request({ channel, token, welcome }, id, method, params) {
  const body = JSON.stringify({ method, params });
  channel.send({
    type: 'request',
    id,
    body,
    signature: token.sign(requestStatement(welcome.session, id, body)),
  });
}

describe('limits', () => {
  test('an artifact larger than a frame travels in parts, and a larger frame ends its connection', async () => {
    const { url, token, far, agent, expectUnharmed } = await limited({ frameBytes: 4096 });
    await far.push(logic(1, { 'big.js': bulk(100_000) }));
    expect(await agent.run((root) => root.module('big').default.length)).toBe(100_000);

    const { channel, ended } = await speak(url, await token('viewer'));
    channel.sendFrames([Buffer.alloc(4097)]);
    expect((await ended).message).toContain('frame was larger');
    await expectUnharmed();
  });

  test('a module and a bundle are bounded, whether built by the client or handed to it', async () => {
    const { far, expectUnharmed } = await limited({ moduleBytes: 1000, bundleModules: 2 });
    const [large, many] = [logic(1, { 'big.js': bulk(6000) }), logic(1, { 'a.js': '', 'b.js': '' })];
    for (const source of [large, await build(large)])
      expect(await failureOf(far.push(source))).toMatchObject(exceeded('big.js'));
    for (const source of [many, await build(many)])
      expect(await failureOf(far.push(source))).toMatchObject(exceeded('modules'));
    await expectUnharmed();
  });

  test('uploads that are not yet pushed are bounded', async () => {
    const { far, expectUnharmed } = await limited({ uploadBytes: 50_000 });
    expect(await failureOf(far.push(logic(1, { 'big.js': bulk(60_000) })))).toMatchObject(
      exceeded('uploadBytes'),
    );
    await expectUnharmed();
  });

  test('JSON nests as deep as the limit, and no deeper', async () => {
    const { url, token, far, expectUnharmed } = await limited({ jsonDepth: 16 });
    await far.push(logic(1));
    expect(await far.call('main', 'echo', [nested(15)])).toEqual(nested(15));
    expect(await failureOf(far.call('main', 'echo', [nested(16)]))).toMatchObject(exceeded('16 levels'));

    const raw = await speak(url, await token('operator'));
    request(raw, 1, 'call', {
      registry: 'shop',
      module: 'main',
      export: 'echo',
      args: nested(2000),
      options: {},
    });
    await expect.poll(() => raw.heard.find(({ id }) => id === 1)?.failure).toMatchObject(exceeded('levels'));
    await expectUnharmed();
  });

  test('silent handshakes make room for one that answers', async () => {
    const { url, client, expectUnharmed } = await limited(
      { pendingHandshakes: 3, handshakeMs: 60_000 },
      { leaseMs: 120_000 },
    );
    const silent = [await stranger(url), await stranger(url), await stranger(url)];
    await client();
    expect(await silent[0].refusal).toMatchObject(exceeded('pendingHandshakes'));
    expect(silent[2].ws.readyState).toBe(WebSocket.OPEN);
    await expectUnharmed();
  });

  test('a handshake times out', async () => {
    const { url } = await start({ limits: { handshakeMs: 50 } });
    expect(await (await stranger(url)).refusal).toMatchObject({
      code: 'timeout',
      message: expect.stringContaining('handshakeMs'),
    });
  });

  test('a stranger is cut off in the middle of a large frame', async () => {
    const { url, expectUnharmed } = await limited({ handshakeMs: 600_000 }, { leaseMs: 1_200_000 });
    const { ws, refusal } = await stranger(url);
    ws.send(Buffer.alloc(100_000), { fin: false });
    await refusal;
    await expectUnharmed();
  });

  test('queued pushes are bounded', async () => {
    const { shop, far, expectUnharmed } = await limited({ queuedPushes: 2 });
    const candidate = await shop.prepare(logic('held'));
    const queued = [far.push(logic(1)), far.push(logic(2))];
    expect(await failureOf(far.push(logic(3)))).toMatchObject(exceeded('queuedPushes'));
    await shop.discard(candidate);
    expect((await Promise.all(queued)).map(({ outcome }) => outcome)).toEqual(['committed', 'committed']);
    await expectUnharmed();
  });

  test("a client's unanswered requests are bounded", async () => {
    const { client, expectUnharmed } = await limited({ pendingRequests: 2 });
    const greedy = (await client()).registry('shop');
    const [first] = [await greedy.subscribe(() => {}), await greedy.subscribe(() => {})];
    expect(await failureOf(greedy.status())).toMatchObject(exceeded('pendingRequests'));
    await expectUnharmed();
    await first.close();
    expect((await greedy.status()).generation).toBe(1);
  });

  test('a reader that stops reading is cut off', async () => {
    const warnings = [];
    const ignore = () => {};
    const logger = {
      debug: ignore,
      info: ignore,
      error: ignore,
      warn: (_, text) => warnings.push(text),
      child: () => logger,
    };
    const { url, shop, token: make, expectUnharmed } = await limited({ bufferedBytes: 100_000 }, { logger });
    await shop.attach({ name: 'local' });
    await shop.push(folder({ 'main.js': "export const big = () => 'x'.repeat(1_000_000);" }));
    const token = parseToken(await make('operator'));
    const ws = new WebSocket(url);
    onTestFinished(() => ws.terminate());
    const channel = new Channel(adaptWebSocket(ws));
    const welcome = await introduce(channel, { token, purpose: 'client', random: systemRandom });
    ws.pause();
    const params = {
      registry: 'shop',
      module: 'main',
      export: 'big',
      args: [],
      options: { target: 'local' },
    };
    for (let id = 0; id < 40; id++) request({ channel, token, welcome }, id, 'call', params);
    await expect.poll(() => warnings.join()).toContain('slow reader');
    await expectUnharmed();
  });

  test("a module's name cannot lead out of its folder", async () => {
    const { shop, far } = await limited({});
    const { manifest, artifacts } = await build(logic(1));
    for (const name of [
      '../main.js',
      '/etc/main.js',
      'a/../../main.js',
      'a\\main.js',
      'C:/main.js',
      'a\0.js',
      '',
    ]) {
      const bundle = { artifacts, manifest: { ...manifest, modules: [{ ...manifest.modules[0], name }] } };
      expect((await failureOf(far.push(bundle))).message, name).toContain('name');
      expect((await failureOf(shop.push(bundle))).code, name).toMatch(/^invalid-(name|bundle)$/);
    }
    expect(shop.status().generation).toBe(null);
  });
});
