import fs from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { folder } from '../support/folder.js';
import { launch, project } from '../support/launch.js';
import { clone, env, git, slow, succeed } from './tarball.js';

/** Saves, refuses, loses a target, rolls back and presses Ctrl-C in the running example. */
async function tryService(dir, running) {
  const url = await running.printed(/Service +(\S+)/, slow);
  const ask = async () => (await fetch(url, { headers: { connection: 'close' } })).json();
  const pids = new Set();
  await expect.poll(async () => pids.add((await ask()).pid).size).toBe(3);
  const page = await fetch(await running.printed(/Inspector +(\S+)/));
  expect([page.status, page.headers.get('content-type')]).toEqual([
    200,
    expect.stringContaining('text/html'),
  ]);

  const greeting = path.join(dir, 'examples/service/logic/greeting.ts');
  fs.writeFileSync(greeting, fs.readFileSync(greeting, 'utf8').replace('Hello', 'Howdy'));
  await running.printed(/generation 2 is live on 3 targets/);
  await running.printed(/says "Howdy, world!" \(\d+ answered, 0 failed\)/);
  running.child.stdin.write('refuse\n');
  await running.printed(/refused: .*app\.ts:4:\d+/);
  expect(await ask()).toMatchObject({ message: 'Howdy, world!', generation: 2 });
  running.child.stdin.write('canary\n');
  await running.printed(/failed on errors[^]*greeting\.ts:4[^]*canary-failed/, { timeout: 60_000 });
  expect(await ask()).toMatchObject({ message: 'Howdy, world!', generation: 2 });
  running.child.stdin.write('rollback\n');
  await running.printed(/a rollback to 1/);
  expect((await ask()).message).toBe('Hello, world!');
  running.child.stdin.write('lose\n');
  await running.printed(/web-3 was lost[^]*web-3 joined/);

  running.signal('SIGINT');
  await running.exited;
  await expect.poll(() => [...pids].filter(isRunning)).toEqual([]);
  await expect(ask()).rejects.toThrow();
}

function isRunning(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

const consumer = `
import { build, createOrchestrator, RootswapError } from 'rootswap';
import { connect } from 'rootswap/agent';
import { bslEngine } from 'rootswap/bsl';
import { state } from 'rootswap/hot';
import { registryMachine } from 'rootswap/machines';

const orchestrator = await createOrchestrator({ dataDir: 'data', port: 0 });
const token: string = await orchestrator.createToken({ role: 'agent' });
const agent = await connect({ url: orchestrator.url, token, registry: 'shop' });
const { generation } = await orchestrator.registry('shop').push(await build('logic'));
const pricing = agent.module<typeof import('./logic/pricing.js')>('pricing');
const total: number = pricing.quote(state('quantity', () => 3));
// @ts-expect-error: the handle has the module's own types.
void (() => pricing.quote('three'));
console.log(generation, total, typeof bslEngine, registryMachine.id, RootswapError.name);
await agent.close();
await orchestrator.close();
`;

/** Installs the package in a new project, then type-checks and runs a program there. */
async function install(spec) {
  const dir = folder({
    'package.json': '{ "type": "module" }',
    'main.ts': consumer,
    'logic/pricing.ts': 'export const quote = (quantity: number): number => quantity * 12;',
  });
  await succeed(dir, 'npm', 'install', spec);
  const tsc = path.join(project, 'node_modules/typescript/bin/tsc');
  const options = ['--strict', '--module', 'nodenext', '--target', 'es2022', '--outDir', 'out'];
  await succeed(dir, process.execPath, tsc, ...options, 'main.ts');
  expect(await succeed(dir, process.execPath, 'out/main.js')).toBe('1 36 function registry RootswapError');
  return dir;
}

test('`npm start` works alone in a fresh clone, and so does its packed tarball', slow, async () => {
  const dir = clone();
  await tryService(dir, launch(['start'], { program: 'npm', cwd: dir, env: { ...env, PORT: '0' } }));

  await succeed(dir, 'npm', 'pack');
  const tarball = path.join(
    dir,
    fs.readdirSync(dir).find((name) => name.endsWith('.tgz')),
  );
  await succeed(dir, 'npx', 'publint', 'run', '--strict', tarball);
  const user = await install(tarball);
  const workerExample = 'node_modules/rootswap/examples/worker/main.js';
  expect(await succeed(user, process.execPath, workerExample)).toContain(
    'done, under lease 2: 60 files changed',
  );
  fs.cpSync(path.join(project, 'examples/service'), path.join(user, 'examples/service'), { recursive: true });
  const dev = ['rootswap', 'dev', 'examples/service/logic', '--', 'node', 'examples/service/main.js'];
  await tryService(user, launch(dev, { program: 'npx', cwd: user, env: { PORT: '0' } }));
});

test('the package installs from a git URL', slow, async () => {
  const dir = clone();
  git(dir, 'init', '-q');
  git(dir, 'add', '.');
  git(dir, '-c', 'user.name=test', '-c', 'user.email=test@example.com', 'commit', '-qm', 'A copy');
  const user = await install(`git+${pathToFileURL(dir)}`);
  expect(await succeed(user, 'npx', 'rootswap', '--version')).toMatch(/^\d+\.\d+\.\d+$/m);
});
