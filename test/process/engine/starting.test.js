import { processEngine } from 'rootswap/process';
import { expect, onTestFinished, test, vi } from 'vitest';
import { driverOf } from '../../engines/driver.js';
import { folder } from '../../support/folder.js';
import { bundleOf, collected, eventually, getFrom, isAlive, server, target } from './support.js';

const refusal = (push) =>
  push.then(
    () => expect.unreachable('it should be refused'),
    (error) => error,
  );

test('an app that throws or exits at start is refused with its own words, and the old one serves', async () => {
  const { push, get } = await target();
  await push(server('one'));
  expect(await refusal(push(`\nthrow new Error('no database');`))).toMatchObject({
    code: 'evaluation-failed',
    message: expect.stringMatching(/exited with code 1[^]*Error: no database/),
    location: { file: 'app.js', line: 2, column: 7 },
  });
  expect(await refusal(push('\n\nconst = 1;'))).toMatchObject({ location: { file: 'app.js', line: 3 } });
  expect(await refusal(push(`require('absent')`))).toMatchObject({ code: 'link-failed' });
  const logged = await refusal(push(`console.log('{"level":50,"msg":"no key"}'); process.exit(3)`));
  expect(logged.message).toMatch(/code 3[^]*no key/);
  expect((await refusal(push('1'))).message).toContain('exited with code 0');
  const late = server('two', `server.on('listening', () => { throw new Error('after listening'); })`);
  expect((await refusal(push(late))).message).toContain('after listening');
  const long = await refusal(push(`console.error('noise\\n'.repeat(2000)); throw new Error('the end')`));
  expect(long.message).toContain('Error: the end');
  expect(await get()).toBe('one');
});

test.each([
  ['loops', 'for (;;);', 'event loop is blocked'],
  ['listens and then loops', server('two', 'for (;;);'), 'event loop is blocked'],
  ['never listens', 'setInterval(() => {}, 1000)', 'did not listen on'],
])('an app that %s is refused in time, and killed', async (_, code, why) => {
  const SOCKET = `${folder()}/a.sock`;
  const engine = processEngine({ base: folder(), env: { SOCKET }, output: collected(), readyAfterMs: 50 });
  onTestFinished(() => engine.close());
  const driver = await driverOf(engine);
  await driver.push(bundleOf(server('one')));
  const stuck = await bundleOf(`process.on('SIGTERM', () => {}); console.error('pid', process.pid); ${code}`);
  const error = await refusal(driver.prepare(stuck, { timeoutMs: 5000 }));
  expect(error).toMatchObject({ code: 'timeout', message: expect.stringContaining(why) });
  expect(await isAlive(Number(/pid (\d+)/.exec(error.message)[1]))).toBe(false);
  expect(await getFrom(SOCKET)).toBe('one');
});

test('the ready path is asked until it answers 2xx, and a lasting failure refuses', async () => {
  const SOCKET = `${folder()}/a.sock`;
  const engine = processEngine({ base: folder(), env: { SOCKET }, output: collected(), ready: '/health' });
  onTestFinished(() => engine.close());
  const driver = await driverOf(engine);
  const answering = (status) =>
    bundleOf(`let asked = 0;
      require('http').createServer((_, response) => response.writeHead(${status}).end(String(++asked))).listen(process.env.SOCKET)`);
  await driver.push(answering('asked < 3 ? 503 : 200'));
  const error = await refusal(driver.prepare(await answering(503), { timeoutMs: 3000 }));
  expect(error).toMatchObject({
    code: 'probe-failed',
    message: expect.stringContaining('GET /health was answered with 503'),
  });
  expect(await getFrom(SOCKET)).toBe('5');
});

test('a push waits for every port that the running app has', async () => {
  const { push, get, env } = await target();
  const second = (version, first = '') =>
    server(
      version,
      `setTimeout(() => { ${first}
      require('http').createServer((_, response) => response.end('${version}')).listen(process.env.OTHER) }, 400)`,
    );
  await push(second('one'));
  await eventually(() => getFrom(env.OTHER).catch(() => {})).toBe('one');
  expect((await refusal(push(second('two', `throw new Error('between ports');`)))).message).toContain(
    'between ports',
  );
  await push(second('three'));
  expect([await get(), await getFrom(env.OTHER)]).toEqual(['three', 'three']);
});

test('a new port that opens first does not stand in for the one that serves', async () => {
  const { push, get } = await target();
  await push(server('one'));
  const early = `require('http').createServer().listen(process.env.OTHER);
    setTimeout(() => { throw new Error('no database'); }, 600);`;
  expect((await refusal(push(early))).message).toContain('no database');
  expect(await get()).toBe('one');
});

test('a worker is ready when it says so, or has stayed up', async () => {
  const stays = await target({ readyAfterMs: 50 });
  await stays.push('setInterval(() => {}, 1000)');
  const says = await target({ readyAfterMs: Infinity });
  await says.push(`setInterval(() => {}, 1000); process.send('ready')`);
  expect([stays.agent.generation, says.agent.generation]).toEqual([1, 1]);
});

test('the app is started as node would start it, with its generation and no token', async () => {
  vi.stubEnv('ROOTSWAP_TOKEN', 'secret');
  onTestFinished(() => vi.unstubAllEnvs());
  const { push, output } = await target({
    args: ['--port', '1'],
    nodeArgs: ['--no-deprecation'],
    instances: 2,
  });
  await push(
    server(
      'one',
      `const { env, argv, execArgv } = process;
    console.log(JSON.stringify([env.ROOTSWAP_INSTANCE, env.ROOTSWAP_GENERATION, env.ROOTSWAP_TOKEN, require.main === module,
      argv[1] === __filename, process.cwd() === __dirname, argv.slice(2), execArgv]));`,
    ),
  );
  const seen = (instance) => [instance, '1', null, true, true, true, ['--port', '1'], ['--no-deprecation']];
  expect(
    output.text
      .trim()
      .split('\n')
      .sort()
      .map((line) => JSON.parse(line)),
  ).toEqual([seen('0'), seen('1')]);
});

test('a candidate that dies before the swap does not take the ports', async () => {
  const SOCKET = `${folder()}/a.sock`;
  const output = collected();
  const engine = processEngine({ base: folder(), env: { SOCKET }, output });
  onTestFinished(() => engine.close());
  const driver = await driverOf(engine);
  await driver.push(bundleOf(server('one')));
  const candidate = await driver.prepare(await bundleOf(server('two', 'console.log(String(process.pid))')));
  process.kill(Number(output.text), 'SIGKILL');
  await candidate.instances[0].app.ended;
  expect(await refusal(driver.swap(candidate))).toMatchObject({ code: 'swap-failed' });
  expect(await getFrom(SOCKET)).toBe('one');
});

test.each([
  ['app.js', server('disk')],
  [
    'app.ts',
    `import http from 'node:http'; enum From { Disk = 'disk' }
    http.createServer((request, response) => response.end(request.url === '/pid' ? String(process.pid) : From.Disk)).listen(process.env.SOCKET!);`,
  ],
])('the fallback %s yields its port and connections to the first generation', async (entry, code) => {
  const { engine, push, get, keptAlive } = await target({}, { [entry]: code });
  await engine.startFallback(entry);
  expect(await get('/', keptAlive)).toBe('disk');
  const pid = Number(await get('/pid'));
  const [socket] = Object.values(keptAlive.freeSockets).flat();
  await push(server('one'));
  expect(await get('/', keptAlive)).toBe('one');
  await eventually(() => isAlive(pid)).toBe(false);
  expect(socket.destroyed).toBe(false);
});

test.each([
  [{ instance: 2 }, 'Did you mean instances?'],
  [{ instances: 0 }, 'at least 1'],
  [{ ready: 'health' }, 'such as /health'],
  [{ inspect: 'soon' }, 'host:port'],
  [{ nodeArgs: ['--inspect-brk'] }, '--inspect-brk cannot be used'],
  [{ args: 'a b' }, 'list of strings'],
])('%j is refused at once', (options, message) => {
  expect(() => processEngine(options)).toThrow(message);
});
