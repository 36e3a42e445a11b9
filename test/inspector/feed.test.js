import { createInspector } from '@statelyai/inspect';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { connectClient } from '../../src/client/index.ts';
import { Log } from '../../src/feed/log.ts';
import { maxBacklogWeight, stream } from '../../src/orchestrator/inspection/stream.ts';
import { OrchestratorCore } from '../../src/orchestrator/core.ts';
import { resolveSettings } from '../../src/orchestrator/settings.ts';
import { weightOf } from '../../src/feed/types.ts';
import { openStore } from '../../src/store/open.ts';
import { workshop } from '../orders/support.js';
import { failureOf, fleet, versioned } from '../support/fleet.js';
import { folder } from '../support/folder.js';
import { tap } from '../support/tap.js';

/** Reads the feed as a viewer, from its sync on. */
async function follow({ orchestrator, url }, registry = 'shop') {
  const token = await orchestrator.createToken({ role: 'viewer' });
  const client = await connectClient({ url, token });
  onTestFinished(() => client.close());
  const [entries, log] = [[], new Log()];
  const onEvent = (batch) => (entries.push(...batch), log.add(batch));
  client.request('feed', { registry, events: true }, { onEvent }).catch(() => {});
  await expect.poll(() => entries[0]?.type).toBe('rootswap.sync');
  return { token, entries, world: log.head };
}

const statusOf = ({ summary, targets }) => ({ ...summary, targets: [...targets.values()] });

describe('the feed', () => {
  test("has Stately's events, with causes before their effects", async () => {
    const parts = await fleet();
    await parts.join('a');
    const { entries, world } = await follow(parts);
    await parts.registry.push(await versioned(1));
    await expect.poll(() => world.pushes.length).toBe(1);

    const born = entries.find(({ type, actor }) => type === '@xstate.actor' && actor.kind === 'candidate');
    expect(born).toMatchObject({ _version: expect.any(String), createdAt: expect.stringMatching(/^\d+$/) });
    expect(JSON.parse(born.definition)).toMatchObject({ id: 'candidate', initial: 'staging' });
    const theirs = [];
    const inspector = createInspector({ send: (event) => theirs.push(event) });
    const ours = ['actor', 'event', 'snapshot'].map((kind) =>
      entries.find(({ type }) => type === `@xstate.${kind}`),
    );
    inspector.actor(ours[0].sessionId, ours[0].snapshot);
    inspector.event(ours[1].sessionId, ours[1].event);
    inspector.snapshot(ours[2].sessionId, ours[2].snapshot, { event: ours[2].event });
    const text = expect.any(String);
    const own = { id: text, createdAt: text, rootId: text };
    const [actor, ...rest] = JSON.parse(JSON.stringify(theirs)).map((event) => ({ ...event, ...own }));
    expect(ours).toMatchObject([{ ...actor, name: text }, ...rest]);
    const moves = entries.filter(({ transitions }) => transitions?.length > 0);
    const ofPush = moves.filter(({ actor }) => actor.kind !== 'scheduler');
    expect(ofPush.map(({ actor, event }) => `${actor.kind} ${event.type}`)).toEqual([
      'registry prepare',
      'candidate xstate.done.actor.reserve',
      'target prepare',
      'target prepared',
      'candidate prepared',
      'candidate xstate.done.actor.commit',
      'target swap',
      'target swapped',
      'candidate swapped',
      'registry confirm',
    ]);
    for (const move of moves) {
      const { sessionId, event } = move;
      expect(entries[entries.indexOf(move) - 1]).toMatchObject({ type: '@xstate.event', sessionId, event });
    }
  });

  test('carries no token, argument, result or source, and only plain fields of an actor', async () => {
    const shop = await workshop();
    const { entries, world, token } = await follow(shop);
    await shop.join('b');
    expect(await shop.registry.call('jobs', 'echo', ['SECRET of a call'])).toBe('SECRET of a call');
    await shop.start('echo', ['SECRET of an order']);
    expect((await shop.ended()).result).toBe('SECRET of an order');
    await shop.registry.push(await versioned('SECRET in source'), { barrier: true });
    await expect.poll(() => [world.pushes.length, world.orders[0]?.state]).toEqual([2, 'done']);

    const text = JSON.stringify(entries);
    const secrets = [shop.token, token, shop.orchestrator.inspectorUrl].map((each) => each.slice(-43));
    const { key } = (await shop.ended()).lease;
    for (const secret of ['SECRET', 'rs1.', key, ...secrets]) expect(text).not.toContain(secret);
    // Keys, commit proofs and signatures are written in base64url, and digests in hex.
    expect(text.match(/"([\w-]{43}|[\w-]{86})"/g)).toBeNull();
    const fields = entries.flatMap(({ event, snapshot }) =>
      Object.values({ ...event, ...snapshot?.context }),
    );
    expect(new Set(fields.map((value) => typeof value))).toEqual(new Set(['string', 'number', 'boolean']));
  });

  test('tells one who comes late what one who saw it all knows, which is the status', async () => {
    const parts = await fleet({ leaseMs: 600_000, heartbeatMs: 100 });
    const { registry } = parts;
    const early = await follow(parts);
    const link = tap();
    await parts.join('a');
    await parts.join('b', { dial: link.dial });
    const leaver = await parts.join('c');
    await registry.push(await versioned(1));
    await leaver.close();
    await failureOf(registry.push(await versioned(2, { 'bad.js': 'throw 1' })));
    link.cutAt.add('swap');
    await registry.push(await versioned(3));
    const late = await follow(parts);

    const states = ({ actors }) => new Map([...actors].map(([slot, { snapshot }]) => [slot, snapshot]));
    for (const { world } of [early, late]) {
      await vi.waitFor(() => expect(statusOf(world)).toEqual(registry.status()), 30_000);
      await expect.poll(() => world.pushes).toEqual(await registry.history());
    }
    expect(late.world.summary.state).toBe('broken');
    expect(states(late.world)).toEqual(states(early.world));
  });

  test('makes no registry by watching one', async () => {
    const parts = await fleet();
    const { world } = await follow(parts, 'later');
    expect(parts.orchestrator.registries().map(({ name }) => name)).toEqual(['shop']);
    await parts.orchestrator.registry('later').push(await versioned(1), { minTargets: 0 });
    await expect.poll(() => [world.summary.generation, world.pushes.length]).toEqual([1, 1]);
  });
});

describe('a stream', () => {
  async function opened() {
    const store = await openStore({ dataDir: folder() });
    const core = await OrchestratorCore.open({ store, settings: resolveSettings({}) });
    onTestFinished(() => core.close().then(() => store.close()));
    const registry = core.registry('shop');
    const push = async (version) => registry.push(await versioned(version), { minTargets: 0 });
    await push(0);
    const open = () => {
      const stop = new AbortController();
      const reader = { waiting: 0, entries: [] };
      const emit = (batch) => batch.forEach((entry) => reader.entries.push(entry));
      const ended = stream(core, 'shop', false, {
        emit,
        waitingBytes: () => reader.waiting,
        signal: stop.signal,
      });
      reader.close = () => (stop.abort(), ended);
      onTestFinished(reader.close);
      return reader;
    };
    return { core, registry, push, open };
  }

  test('drops what a stalled reader cannot take, holds no push up, and begins again with the truth', async () => {
    const { registry, push, open } = await opened();
    const stalled = Object.assign(open(), { waiting: Infinity });
    const healthy = open();
    const failure = { code: 'internal', phase: 'swap', message: 'x'.repeat(255 << 8) };
    const flood = Math.ceil((3 * maxBacklogWeight) / 256);
    const warnings = ({ entries }) => entries.filter(({ type }) => type === 'rootswap.warning').length;
    for (let sent = 1; sent <= flood; sent++) {
      registry.events.emit('warning', failure);
      if (sent % 50 === 0 || sent === flood) await expect.poll(() => warnings(healthy)).toBe(sent);
    }
    await push(1);
    expect(stalled.entries).toEqual([]);

    stalled.waiting = 0;
    await expect.poll(() => stalled.entries.at(-1)?.type).toBe('rootswap.history');
    expect(stalled.entries[0]).toMatchObject({ type: 'rootswap.sync', status: { generation: 2 } });
    expect(stalled.entries[0].dropped).toBeGreaterThan(flood);
    // The sync holds the repeated warning once.
    expect(stalled.entries.reduce((sum, entry) => sum + weightOf(entry), 0)).toBeLessThan(256 + 100);
  });

  test('leaves no listener, and no actor inspected, once its last reader has gone', async () => {
    const { core, registry, push, open } = await opened();
    const { actor } = [...core.actors.live()].find(({ info }) => info.kind === 'registry');
    let inspections = 0;
    const { inspect } = actor.system;
    actor.system.inspect = (observer) => inspect((event) => (inspections++, observer(event)));
    const costs = async (version) => {
      inspections = 0;
      await push(version);
      return [inspections > 0, registry.events.has('phase')];
    };
    expect(await costs(1)).toEqual([false, false]);
    const [first, second] = [open(), open()];
    await first.close();
    expect(await costs(2)).toEqual([true, true]);
    await second.close();
    expect(await costs(3)).toEqual([false, false]);
  });
});

test("an embedder's observer sees XState's events, and cannot harm a push by throwing", async () => {
  const seen = new Set();
  const inspect = ({ type, actorRef }) => {
    seen.add(`${type} ${actorRef.id}`);
    throw new Error('a careless observer');
  };
  const { registry, join } = await fleet({ inspect });
  await join('a');
  expect(await registry.push(await versioned(1))).toMatchObject({ targets: ['a'] });
  for (const kind of ['registry', 'candidate', 'target']) expect(seen).toContain(`@xstate.snapshot ${kind}`);
});
