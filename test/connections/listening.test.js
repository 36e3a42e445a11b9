import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { connect, freePort, get, handler, plainApp, requestFor, retire, supervisor } from './support.js';

const serving = `${handler} const serve = (...args) => require('http').createServer(handler).listen(...args);`;
const refused = (port) => get({ port }).catch((error) => error.code);

test('every form of listen() has the outcome that it has in plain Node', async () => {
  const taken = net.createServer().listen(0);
  onTestFinished(() => taken.close());
  const { dir, launch } = supervisor();
  const env = { PORT: await freePort(), TAKEN: taken.address().port, DIR: dir };
  const source = `
    const { PORT, TAKEN, DIR } = process.env, port = Number(PORT), net = require('net');
    const forms = [[], [0], [PORT], [port, 5], [port, '127.0.0.1'], [port, 'localhost', 5], [port, '::1'], [port, '0.0.0.0'],
      [{ port, exclusive: true }], [{ port, host: '::', ipv6Only: true }], [{ port, reusePort: true }], [DIR + '/a.sock'],
      [{ path: DIR + '/a.sock', writableAll: true }], [DIR + '/missing/a.sock'], [TAKEN], [TAKEN, '127.0.0.1'], [-1], [{}]];
    const show = (address) => address?.port && address.port !== port ? { ...address, port: 'any' } : address;
    (async () => {
      for (const form of forms) {
        const server = net.createServer(() => {});
        try {
          console.log(show(server.listen(...form).address()));
          await require('events').once(server, 'listening');
          console.log(show(server.address()), server.listening, form[0]?.path && require('fs').statSync(form[0].path).mode & 0o222);
          await new Promise((closed) => server.close(closed));
        } catch (error) {
          console.log(error.message, { ...error });
        }
      }
      const first = net.createServer().listen(port);
      net.createServer().listen(port).on('error', (error) => (console.log(error.message), first.close()));
    })();`;
  const plain = spawnSync(process.execPath, ['-e', source], {
    env: { ...process.env, ...env },
    encoding: 'utf8',
  });
  expect(plain.stdout).toContain('EADDRINUSE');
  const app = launch(source, env);
  expect([await app.exited, app.output]).toEqual([[0, null], plain.stdout]);
});

test('Fastify keeps every address of localhost through a swap', async () => {
  const source = `require('fastify')().get('/', () => process.env.VERSION).listen({ port: 0 }).then(() => process.send('ready'))`;
  const { serve, swap } = supervisor();
  const old = await serve(source);
  const app = await swap(old, source);
  await expect.poll(() => app.ready && app.link.addresses).toEqual(old.link.addresses);
  await retire(old);
  for (const { address, port } of app.link.addresses) expect(await get({ host: address, port })).toBe('2');
});

test('a generation can add a port, open one late and drop one', async () => {
  const { serve, swap } = supervisor({ unusedMs: 1000 });
  const [kept, late, dropped, added] = [
    await freePort(),
    await freePort(),
    await freePort(),
    await freePort(),
  ];
  const old = await serve(`${serving} serve(${kept}); serve(${late}); serve(${dropped});`, { servers: 3 });
  const source = `${serving} serve(${kept}); serve(${added}); waiting.push(() => serve(${late}));`;
  const app = await swap(old, source, { servers: 2 });
  const waiting = get({ port: late });
  app.finishSlow();
  expect(await Promise.all([waiting, get({ port: kept }), get({ port: added })])).toEqual([
    '2 0',
    '2 0',
    '2 0',
  ]);
  await retire(old);
  await expect.poll(() => refused(dropped)).toBe('ECONNREFUSED');
  expect(await get({ port: late })).toBe('2 0');
});

test('connections wait through a crash, and the port of a refused candidate is closed', async () => {
  const { serve, prepare } = supervisor({ unusedMs: 1 });
  const old = await serve(plainApp);
  const candidate = await prepare(`${serving} serve(${await freePort()})`);
  for (const app of [old, candidate]) await (app.child.kill('SIGKILL'), app.exited);
  expect(await refused(candidate.port)).toBe('ECONNREFUSED');
  const client = await connect(old.port);
  client.socket.write(requestFor('/'));
  await serve(plainApp);
  await client.expect('3 0');
});

test('a probe finds the port of the running generation free, and does not count as listening', async () => {
  const port = await freePort();
  const source = `${serving} (async () => {
    for (const host of [undefined, '0.0.0.0', '127.0.0.1']) for (const port of [0, ${port}]) {
      await new Promise((free) => { const probe = require('net').createServer().listen(port, host, () => probe.close(free)); });
    }
    serve(${port});
  })()`;
  const { serve, swap } = supervisor();
  const app = await swap(await serve(source), source);
  expect([app.link.addresses.length, app.warnings, await get({ port })]).toEqual([1, [], '2 0']);
});

test('a generation that changes the address of a port is told why it cannot', async () => {
  const { serve, launch } = supervisor();
  const { port } = await serve(plainApp);
  const app = launch(`${serving} serve(${port})`);
  expect(await app.exited).toEqual([1, null]);
  expect(app.output).toMatch(/EADDRINUSE.*running generation has port \d+ on 127\.0\.0\.1/);
  expect(await get({ port })).toBe('1 0');
});

test('a Unix socket outlasts an app that deletes its file at start and at exit', async () => {
  const { dir, serve, swap, prepare } = supervisor();
  const socketPath = path.join(dir, 'app.sock');
  const source = `${serving} const fs = require('fs'), file = process.env.DIR + '/app.sock';
    const remove = () => fs.rmSync(file, { force: true });
    remove();
    serve(file, () => fs.chmodSync(file, 0o660));
    process.on('SIGTERM', () => (remove(), process.exit()));`;
  const old = await serve(source);
  await prepare(source);
  expect(await get({ socketPath })).toBe('1 0');
  const app = await swap(old, source);
  await retire(old);
  await app.link.report();
  expect([await get({ socketPath }), fs.statSync(socketPath).mode & 0o777]).toEqual(['3 0', 0o660]);
});

test('the preload keeps no process alive, and does nothing in threads and children', async () => {
  const app = supervisor().launch(`
    const { Worker, isMainThread } = require('worker_threads'), net = require('net');
    const native = net.Server.prototype._listen2.name === 'setupListenHandle';
    if (!isMainThread || process.argv[2]) console.log(native);
    else {
      process.on('message', () => {});
      net.createServer(() => {}).listen(0).unref();
      console.log(native, process.execArgv);
      new Worker(__filename).on('exit', () => require('child_process').fork(__filename, ['child']));
    }`);
  expect([await app.exited, app.output]).toEqual([[0, null], 'false []\ntrue\ntrue\n']);
});

test("the app's messages and ours stay apart", async () => {
  const app = await supervisor().serve(`${plainApp}
    process.on('message', (message) => console.log(message));
    process.send({ type: 'warning', message: 'mine' });
    process.send('ready');
    process.disconnect();`);
  expect([await get({ port: app.port }), app.ready, app.warnings, app.output]).toEqual(['1 0', true, [], '']);
});

test.each([
  ['a port', '', 'serve(0)'],
  ['a port and host', '', "require('http').createServer().listen(0, '127.0.0.1')"],
  [
    'a shared socket',
    'cluster.schedulingPolicy = cluster.SCHED_NONE;',
    "require('http').createServer().listen(0, '127.0.0.1')",
  ],
])("the app's own cluster on %s is refused, with what to use in its place", async (_, setUp, listen) => {
  const app = supervisor().launch(`${serving} const cluster = require('cluster');
    ${setUp} if (cluster.isPrimary) cluster.fork(); else ${listen};`);
  expect(await app.exited).toEqual([1, null]);
  expect(app.output).toMatch(/node:cluster.*--instances/);
});

const listen =
  "require('net').createServer().listen(+process.env.PORT); process.stdin.on('end', process.exit).resume()";
test.for([
  ['UDP', "require('dgram').createSocket('udp4').bind(+process.env.PORT, '127.0.0.1')", /UDP port/],
  ['a relative Unix socket', `${serving} serve('app.sock')`, /changes with every push/],
  [
    'a worker thread',
    `new (require('worker_threads').Worker)("${listen}", { eval: true, stdin: true })`,
    /worker thread/,
  ],
  ['a child', `require('child_process').spawn(process.execPath, ['-e', "${listen}"])`, /child process/],
])('listening with %s is warned of', async ([, source, warning], { skip }) => {
  skip(source.includes(listen) && process.platform !== 'linux', 'needs /proc');
  const app = supervisor().launch(source, { PORT: await freePort() });
  await expect.poll(() => app.warnings).toEqual([expect.stringMatching(warning)]);
});
