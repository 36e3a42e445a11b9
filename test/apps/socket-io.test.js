import { once } from 'node:events';
import http from 'node:http';
import { Server } from 'socket.io';
import { io } from 'socket.io-client';
import { describe, expect, onTestFinished, test } from 'vitest';
import { socketIoHandler } from '../../src/agent/index.ts';
import { manual } from '../canary/fleet.js';
import { bundleOf, failureOf, fleet } from '../support/fleet.js';

const chat = `
  export function connection(socket) {
    socket.join('all');
    socket.use(([event], next) => next(event === 'late' ? new Error('no') : undefined));
    log.push('connection');
  }
  export const secret = () => log.push('secret');
  export const events = {
    ask: (socket, text, done) => done([v, text, socket.rooms.has('all')]),
    note: (socket, text) => log.push(text + v),
    early: () => log.push('early'),
    late: () => log.push('late'),
    quiz: async (socket) => { await socket.emitWithAck('question'); },
    async boom() { throw new Error('boom'); },
    fragile(socket, done) { done(); if (v === 2) throw new Error('fragile'); },
  };
  export const disconnecting = (socket, reason, rooms) => log.push('disconnecting ' + rooms.has('all'));
  export const disconnect = (socket, reason) => log.push(reason);`;

async function served(options, agentOptions) {
  const { registry, join } = await fleet();
  const [log, errors] = [[], []];
  const agent = await join('a', { originals: { host: { log } }, ...agentOptions });
  const server = http.createServer();
  const sockets = new Server(server);
  sockets
    .on('connection', (socket) =>
      socket.use(([event], next) => next(event === 'early' ? new Error('no') : undefined)),
    )
    .on(
      'connection',
      socketIoHandler(agent, 'chat', { onError: (error) => errors.push(error.message), ...options }),
    );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => (server.closeAllConnections(), sockets.close()));
  const push = async (v, more, source = chat) =>
    registry.push(
      await bundleOf({ 'chat.js': `import { log } from 'host'; const v = ${v}; ${source}` }),
      more,
    );
  const enter = async (more) => {
    const url = `http://127.0.0.1:${server.address().port}`;
    const client = io(url, { forceNew: true, reconnectionDelay: 10, transports: ['websocket'], ...more });
    onTestFinished(() => void client.close());
    await once(client, 'connect');
    return client;
  };
  /** Holds the agent for a barrier, until the function returned is called. */
  const hold = async () => {
    const pin = agent.pin();
    const pushing = push(2, { barrier: true });
    await expect.poll(() => agent.status().held).toBe(true);
    return () => (pin.release(), pushing);
  };
  await push(1);
  return { registry, agent, sockets, log, errors, push, enter, hold };
}

const versionOf = async (client) => (await client.emitWithAck('ask', ''))[0];

describe('socketIoHandler', () => {
  test.each(['websocket', 'polling'])(
    'runs the newest handlers, and keeps rooms, over %s',
    async (transport) => {
      const { enter, push, log, errors, agent } = await served();
      const client = await enter({ transports: [transport] });
      expect(await client.emitWithAck('ask', Buffer.from('a'))).toEqual([1, Buffer.from('a'), true]);
      await push(2, {}, `${chat} events.added = (socket, done) => done('new');`);
      client.emit('boom');
      expect([await client.emitWithAck('ask', 'b'), await client.emitWithAck('added')]).toEqual([
        [2, 'b', true],
        'new',
      ]);
      expect([log, errors, agent.status().draining]).toEqual([['connection'], ['boom'], []]);
    },
  );

  test('lets a client reach only the events, and only past the middleware', async () => {
    const { enter, log, errors } = await served();
    const client = await enter();
    for (const event of [
      'secret',
      'connection',
      '__proto__',
      '__defineGetter__',
      'error',
      7,
      'early',
      'late',
    ])
      client.emit(event);
    await versionOf(client);
    expect([log, errors]).toEqual([['connection'], []]);
  });

  test('keeps order, middleware and rooms for sockets that come and go during a hold', async () => {
    const { enter, hold, log, sockets } = await served();
    const leaver = await enter();
    const release = await hold();
    leaver.emit('note', 'a').emit('note', 'b').close();
    await expect.poll(() => sockets.sockets.sockets.size).toBe(0);
    const comer = await enter();
    const arrived = new Promise((resolve) =>
      sockets.sockets.sockets.get(comer.id).onAny((event) => event === 'note' && resolve()),
    );
    comer.emit('late').emit('note', 'c');
    await arrived;
    await release();
    await versionOf(comer);
    expect(log).toEqual([
      'connection',
      'a2',
      'b2',
      'disconnecting true',
      'client namespace disconnect',
      'connection',
      'c2',
    ]);
  });

  test('loses nothing of a socket whose whole visit falls in a hold', async () => {
    const { enter, hold, log, sockets } = await served();
    const release = await hold();
    (await enter()).emit('note', 'a').close();
    await expect.poll(() => sockets.sockets.sockets.size).toBe(0);
    await release();
    await expect
      .poll(() => log)
      .toEqual(['connection', 'a2', 'disconnecting false', 'client namespace disconnect']);
  });

  test('has a client connect again when its event cannot be queued', async () => {
    const { enter, hold, errors } = await served({}, { maxQueued: 1 });
    const client = await enter();
    const release = await hold();
    client.emit('note').emit('note');
    expect((await once(client, 'disconnect'))[0]).toBe('transport close');
    await release();
    await expect.poll(() => client.timeout(500).emitWithAck('ask', '')).toEqual([2, '', true]);
    expect(errors[0]).toContain('maxQueued');
  });

  test('lets go of a handler that waits for the answer of a client that has left', async () => {
    const { enter, push } = await served();
    const client = await enter();
    await once(client.emit('quiz'), 'question');
    client.close();
    expect((await push(2, { barrier: true })).generation).toBe(2);
  });

  test('keeps a pinned socket on its generation until an operator aborts it', async () => {
    const { enter, push, registry } = await served({ mode: 'pinned' });
    const client = await enter();
    await push(2);
    expect(await versionOf(client)).toBe(1);
    await Promise.all([once(client, 'connect'), registry.abort()]);
    expect(await versionOf(client)).toBe(2);
  });

  test.each([
    ['export const connection = 1;', /connection of chat.*must be a function/],
    ['export const events = { disconnect() {} };', /exports of their own/],
    ['export const events = new Map();', /plain object/],
    ['', /has no export events/],
  ])('refuses a push of %j', async (source, message) => {
    const { push } = await served();
    const rest = ['connection', 'events'].filter((name) => source && !source.includes(name));
    const whole = `${source} ${rest.map((name) => `export const ${name} = ${name === 'events' ? '{}' : '() => {}'};`)}`;
    expect((await failureOf(push(2, {}, whole))).message).toMatch(message);
  });
});

describe('socketIoHandler in a canary', () => {
  async function onTrial(options, count) {
    const parts = await served(options);
    const clients = await Promise.all(Array.from({ length: count }, () => parts.enter()));
    const versions = () => Promise.all(clients.map(versionOf));
    const outcome = parts.push(2, { canary: { ...manual, steps: [50] } }).catch((error) => error);
    await expect
      .poll(async () => (await versions(), parts.registry.status().candidate?.canary?.share))
      .toBe(50);
    return { ...parts, clients, versions, outcome };
  }

  test('keeps each socket on one side, obeys the header, and drops nobody at the end', async () => {
    const { versions, registry, enter, outcome, log } = await onTrial({}, 40);
    await expect.poll(versions).toContain(2);
    const sides = await versions();
    expect(sides).toContain(1);
    for (let round = 0; round < 5; round++) expect(await versions()).toEqual(sides);
    await registry.canary.set(0);
    await expect.poll(versions).not.toContain(2);
    expect(
      await versionOf(await enter({ extraHeaders: { 'rootswap-canary': await registry.canary.secret() } })),
    ).toBe(2);
    await registry.canary.promote();
    await outcome;
    expect([new Set(await versions()), new Set(log)]).toEqual([new Set([2]), new Set(['connection'])]);
  });

  test('gives the sockets of one key one side', async () => {
    const keyed = new Set();
    const { versions } = await onTrial({ key: (socket) => (keyed.add(socket.id), 'ann') }, 20);
    await versions();
    expect([new Set(await versions()).size, keyed.size]).toEqual([1, 20]);
  });

  test("fails for a handler's errors, and its sockets go on with the active code", async () => {
    const { clients, versions, outcome } = await onTrial({}, 60);
    let ended;
    void outcome.then((result) => (ended = result));
    while (!ended) await Promise.all(clients.map((client) => client.emitWithAck('fragile')));
    expect(ended).toMatchObject({ code: 'canary-failed', location: { file: 'chat.js' } });
    await expect.poll(versions).not.toContain(2);
  });
});
