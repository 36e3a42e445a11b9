import { once } from 'node:events';
import http from 'node:http';
import { expect, test } from 'vitest';
import WebSocket from 'ws';
import { eventually, freePort, isAlive, server, target } from './support.js';

test('a request in flight is a pin, ends on the old code, and only then is SIGTERM sent', async () => {
  const { push, get, release, status, output, agent } = await target();
  await push(server('one', `process.on('SIGTERM', () => server.close(() => console.log('goodbye')))`));
  const pid = Number(await get('/pid'));
  const slow = get('/slow');
  await eventually(() => agent.status().pins).toBe(1);
  await push(server('two'));
  expect(await get()).toBe('two');
  await eventually(async () => (await status()).draining).toMatchObject([
    { generation: 1, count: 1, pins: [{ label: 'GET /slow' }] },
  ]);
  expect(output.text).toBe('');
  release();
  expect(await slow).toBe('one');
  await eventually(() => isAlive(pid)).toBe(false);
  await eventually(() => output.text).toBe('goodbye\n');
  await eventually(async () => (await status()).draining).toEqual([]);
});

test('abort ends one pin, or all', async () => {
  const { push, get, registry, agent } = await target();
  await push(server('one'));
  const slow = [1, 2, 3].map(() => get('/slow').catch((error) => error.code));
  await eventually(() => agent.status().pins).toBe(3);
  await push(server('two'));
  await registry.abort({ pin: agent.status().draining[0].pins[0].id, target: 'one' });
  await eventually(() => agent.status().pins).toBe(2);
  await registry.abort({ generation: 1 });
  expect(await Promise.all(slow)).toEqual(Array(3).fill('ECONNRESET'));
  await eventually(() => agent.status().draining).toEqual([]);
});

test('at the drain limit an app that ignores SIGTERM is killed, with its children', async () => {
  const { push, get, output, agent } = await target({ drainTimeoutMs: 100, stopTimeoutMs: 200 });
  const warnings = [];
  agent.on('warning', ({ message }) => warnings.push(message));
  await push(
    server(
      'one',
      `process.on('SIGTERM', () => {});
    const start = (detached) => require('child_process').spawn('sh', ['-c', 'trap "" TERM; exec sleep 100'], { detached }).pid;
    console.log(JSON.stringify([process.pid, start(false), start(true)]));`,
    ),
  );
  const slow = get('/slow').catch((error) => error.code);
  await eventually(() => agent.status().pins).toBe(1);
  await push(server('two'));
  expect(await slow).toBe('ECONNRESET');
  for (const pid of JSON.parse(output.text)) await eventually(() => isAlive(pid)).toBe(false);
  expect(warnings.join()).toMatch(/did not drain.*GET \/slow/);
});

test('under a barrier no request begins, even on a kept-alive connection, until the old ones have ended', async () => {
  const { push, get, release, agent, keptAlive } = await target();
  await push(server('one'));
  await get('/', keptAlive);
  const order = [];
  const slow = get('/slow').then((text) => order.push(text));
  await eventually(() => agent.status().pins).toBe(1);
  const pushed = push(server('two'), { barrier: true });
  await eventually(() => agent.status().held).toBe(true);
  await new Promise((resolve) => setTimeout(resolve, 100));
  const waiting = [get('/', keptAlive), get()].map((answer) => answer.then((text) => order.push(text)));
  await new Promise((resolve) => setTimeout(resolve, 100));
  expect([order, agent.generation]).toEqual([[], 1]);
  release();
  await Promise.all([slow, pushed, ...waiting]);
  expect(order).toEqual(['one', 'two', 'two']);
});

test('a barrier names the WebSocket that is in its way, and the old app then serves on', async () => {
  const { push, get, env } = await target();
  await push(
    server(
      'one',
      `server.on('upgrade', (_, socket) =>
    socket.write('HTTP/1.1 101 OK\\r\\nConnection: Upgrade\\r\\nUpgrade: websocket\\r\\n\\r\\n'))`,
    ),
  );
  const headers = { connection: 'Upgrade', upgrade: 'websocket' };
  const [, socket] = await once(http.get({ socketPath: env.SOCKET, path: '/chat', headers }), 'upgrade');
  const error = await push(server('two'), { barrier: true, drainTimeoutMs: 1000 }).catch((error) => error);
  expect(error).toMatchObject({ code: 'drain-timeout', message: expect.stringContaining('WebSocket /chat') });
  expect(await get()).toBe('one');
  socket.destroy();
});

test('an app that crashes is started again while connections wait, and status says so', async () => {
  const { push, get, release, status } = await target();
  await push(server('one'));
  await push(`const fs = require('fs'), ran = process.env.RELEASE + '.ran';
    if (fs.existsSync(ran) && !fs.existsSync(process.env.RELEASE)) throw new Error('still broken');
    fs.writeFileSync(ran, ''); { ${server('two')} }`);
  await get('/error');
  await get('/crash').catch(() => {});
  await eventually(async () => (await status()).trouble?.message).toMatch(
    /^Down and restarting[^]*still broken/,
  );
  const waiting = get();
  release();
  expect(await waiting).toBe('two');
  await eventually(async () => (await status()).trouble.message).toMatch(
    /^Restarted once.*exited with code 1/,
  );
  await eventually(async () => (await status()).counts).toEqual([{ generation: 2, calls: 3, errors: 1 }]);
  await push(server('three'));
  await eventually(async () => (await status()).trouble).toBeUndefined();
});

test('call and work orders are refused, with the reason', async () => {
  const { push, registry } = await target();
  await push(server('one'));
  await expect(registry.call('app.js', 'main', [])).rejects.toThrow('runs a whole app');
  const order = { id: 'one', module: 'app.js', export: 'main' };
  await expect(registry.dispatch(order)).rejects.toThrow('runs a whole app');
});

test('a debugger reaches the active generation at one port', async () => {
  const port = await freePort();
  const { push, get } = await target({ inspect: port });
  for (const generation of [1, 2]) {
    await push(server(String(generation)));
    const [{ webSocketDebuggerUrl }] = await (await fetch(`http://127.0.0.1:${port}/json/list`)).json();
    expect(webSocketDebuggerUrl).toContain(`:${port}/`);
    const session = new WebSocket(webSocketDebuggerUrl).on('error', () => {});
    await once(session, 'open');
    const params = { expression: 'process.env.ROOTSWAP_GENERATION' };
    session.send(JSON.stringify({ id: 1, method: 'Runtime.evaluate', params }));
    expect(JSON.parse((await once(session, 'message'))[0]).result.result.value).toBe(String(generation));
  }
  // Node waits for an attached debugger before it exits, which must not keep a crashed app down.
  await get('/crash').catch(() => {});
  expect(await get()).toBe('2');
});

test('closing the agent lets requests end, and leaves no process', async () => {
  const { push, get, release, agent } = await target();
  await push(server('one'));
  const pid = Number(await get('/pid'));
  const slow = get('/slow');
  await eventually(() => agent.status().pins).toBe(1);
  const closed = agent.close();
  release();
  expect(await slow).toBe('one');
  await closed;
  expect(await isAlive(pid)).toBe(false);
});

test.runIf(process.platform === 'linux')('a crash leaves no child behind, even a detached one', async () => {
  const { push, get, output } = await target();
  await push(
    server(
      'one',
      `console.log(String(require('child_process').spawn('sleep', ['100'], { detached: true }).pid))`,
    ),
  );
  const child = parseInt(output.text);
  expect(await isAlive(child)).toBe(true);
  await get('/crash').catch(() => {});
  await eventually(() => isAlive(child)).toBe(false);
});
