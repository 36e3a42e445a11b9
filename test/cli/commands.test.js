import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { Platform } from '../bsl/platform/index.js';
import { returning, serve } from '../bsl/support.js';
import { fleet, targetOf, versioned } from '../support/fleet.js';
import { folder, writeFiles } from '../support/folder.js';
import { cli, finish, launch } from '../support/launch.js';

const app = (version) => ({
  'logic/app.ts': `export const version = (suffix = ''): string => '${version}' + suffix;\n`,
});

/** A project with `rootswap serve` and one target, and no flags to find them by. */
async function project() {
  const cwd = folder(app('one'));
  const server = launch([cli, 'serve', '--port', '0'], { cwd });
  await server.printed(/Orchestrator +ws:/);
  const target = launch([cli, 'run', '--no-http', '--name', 'web'], { cwd });
  await target.printed(/web joined/);
  return { cwd, server, target, rootswap: (...args) => finish([cli, ...args], { cwd }) };
}

/** The CLI, pointed by variables at an orchestrator in this process. */
async function remote(role = 'operator') {
  const parts = await fleet();
  const token = await parts.orchestrator.createToken({ role, name: 'deploy' });
  const env = { ROOTSWAP_URL: parts.url, ROOTSWAP_TOKEN: token, ROOTSWAP_REGISTRY: 'shop' };
  const cwd = folder(app('one'));
  return { ...parts, cwd, env, rootswap: (...args) => finish([cli, ...args], { cwd, env }) };
}

test('in one project, push, call, status, history and rollback need no flags', async () => {
  const { cwd, rootswap, server, target } = await project();
  expect((await rootswap('push', 'logic')).text).toMatch(/^generation 1 is live on 1 target/);
  writeFiles(cwd, { ...app('two'), 'logic/more.json': '1' });
  expect((await rootswap('push', 'logic', '--dry-run')).text).toMatch(
    /^\+ more.json\n~ app.ts\n.*generation 2/,
  );
  const pushed = await rootswap('push', 'logic', '--json', '--progress');
  expect(pushed.json()).toMatchObject({ generation: 2, targets: ['web'], changes: { changed: ['app.ts'] } });
  expect(pushed.text).toMatch(/prepare[^]*commit[^]*swap/);
  expect((await rootswap('call', 'app', 'version', '!')).json()).toBe('two!');
  expect((await rootswap('rollback')).text).toMatch(/^generation 3, a rollback to 1,/);
  expect((await rootswap('status')).text).toMatch(/on generation 3[^]*web +ready +connected +3/);
  expect((await rootswap('history', '--json')).json().map(({ kind }) => kind)).toEqual([
    'rollback',
    'push',
    'push',
  ]);
  for (const { child, exited } of [target, server]) {
    child.kill('SIGTERM');
    expect(await exited).toBe(0);
  }
  expect(await rootswap('status')).toMatchObject({
    code: 4,
    text: expect.stringContaining('No orchestrator runs'),
  });
});

test('bad code exits with 1, and shows the target, the place and a code frame', async () => {
  const { cwd, rootswap, join } = await remote();
  await join('web');
  writeFiles(cwd, { 'logic/app.ts': "type A = 1;\n\nthrow new Error('boom \\x1b[31m');\n" });
  const { code, text } = await rootswap('push', 'logic');
  expect(code).toBe(1);
  expect(text).toMatch(/web.*app\.ts:3:7[^]*> +3 \| throw new Error/);
  expect(text).not.toContain('\x1b');
  const missing = await rootswap('push', 'absent', '--json');
  expect([missing.code, missing.json().error.code]).toEqual([1, 'folder-missing']);
});

test('a push whose caller is interrupted exits with 3, and its key tells the outcome', async () => {
  const { cwd, env, rootswap, registry, join } = await remote();
  const waiting = launch([cli, 'push', 'logic', '--key', 'release-7', '--progress'], { cwd, env });
  await expect.poll(() => registry.status().queued).toBe(1);
  waiting.signal('SIGINT');
  expect(await waiting.exited).toBe(3);
  await waiting.printed(/unknown: .*release-7/);
  const agent = await join('web');
  await agent.ready;
  const again = await rootswap('push', 'logic', '--key', 'release-7', '--json');
  expect(again.json()).toMatchObject({ outcome: 'committed', generation: 1 });
  expect(await registry.history()).toMatchObject([{ by: 'deploy' }]);
});

test('a repeated key does not call a generation live once another has replaced it', async () => {
  const { rootswap, registry, join } = await remote();
  await join('web');
  await registry.push(await versioned(1));
  const push = (...args) => rootswap('push', 'logic', '--key', 'release-7', ...args);
  const rollback = () => rootswap('rollback', '--key', 'undo-7');
  expect((await push()).text).toMatch(/^generation 2 is live on 1 target/);
  expect((await rollback()).text).toMatch(/^generation 3, a rollback to 1, is live/);

  const again = await push();
  expect(again.code).toBe(0);
  expect(again.text).toContain('generation 2 was committed, but generation 3 has replaced it');
  expect(again.text).not.toContain('is live');
  expect((await push('--json')).json()).toMatchObject({ outcome: 'committed', generation: 2, replacedBy: 3 });
  await registry.push(await versioned(4));
  expect((await rollback()).text).toContain('generation 3 was committed, but generation 4 has replaced it');
});

test('a push that changes nothing names the targets that do not run its code', async () => {
  const { cwd, rootswap, registry, join } = await remote();
  writeFiles(cwd, { 'logic/app.ts': "export { name } from 'app:site';" });
  await join('web', { originals: { 'app:site': { name: 'Oslo' } } });
  await rootswap('push', 'logic');
  expect((await rootswap('push', 'logic')).text).toBe('generation 1 has this code already; nothing was done');

  await join('lacking');
  await expect.poll(() => targetOf(registry, 'lacking')?.state).toBe('broken');
  expect((await rootswap('push', 'logic')).text).toContain('nothing was done; not on it: lacking');
  expect((await rootswap('push', 'logic', '--json')).json()).toMatchObject({
    outcome: 'unchanged',
    behind: ['lacking'],
  });
  expect(await registry.push(`${cwd}/logic`)).toMatchObject({ outcome: 'unchanged', behind: ['lacking'] });
});

test('a push that stands behind another says what it waits for', async () => {
  const { cwd, env, registry, join } = await remote();
  await join('web');
  const candidate = await registry.prepare(await versioned(1));
  const waiting = launch([cli, 'push', 'logic'], { cwd, env });
  await waiting.printed(/wait +for generation 1 to be committed or discarded/);
  await registry.commit(candidate);
  expect(await waiting.exited).toBe(0);
  expect(waiting.out).toEqual([expect.stringMatching(/^generation 2 is live/)]);
});

test("--token wins over ROOTSWAP_TOKEN_FILE, and so does dev's token for its command", async () => {
  const { cwd, env } = await remote();
  writeFiles(cwd, { other: 'no token' });
  const ROOTSWAP_TOKEN_FILE = path.join(cwd, 'other');
  const status = (...args) => finish([cli, 'status', ...args], { cwd, env: { ...env, ROOTSWAP_TOKEN_FILE } });
  expect((await status()).code).toBe(5);
  expect((await status('--token', env.ROOTSWAP_TOKEN)).code).toBe(0);

  const command = [process.execPath, cli, 'run', '--no-http'];
  const dev = launch([cli, 'dev', 'logic', '--', ...command], { cwd, env: { ROOTSWAP_TOKEN_FILE } });
  await dev.printed(/runs generation 1/);
});

test('a wrong command line exits with 2, and a role that may not push with 5', async () => {
  const { rootswap } = await remote('viewer');
  expect((await rootswap('push', 'logic', '--min-targets', 'many')).code).toBe(2);
  expect((await rootswap('push', 'logic')).code).toBe(5);
});

test('status names what keeps old code alive, abort ends it, and evict dismisses the target', async () => {
  const { rootswap, registry, join } = await remote();
  const agent = await join('web');
  await registry.push(await versioned(1));
  const pin = agent.pin({ label: 'match 17' });
  pin.signal.addEventListener('abort', () => pin.release());
  await registry.push(await versioned(2));
  expect((await rootswap('status')).text).toMatch(/DRAINING.*\n1 +web +\d+ .* match 17/);
  expect((await rootswap('abort')).text).toBe('Asked 1 operation to stop.');
  expect(agent.status().draining).toEqual([]);
  const dismissed = new Promise((resolve) => agent.on('dismissed', resolve));
  expect((await rootswap('target', 'evict', 'web')).code).toBe(0);
  expect((await dismissed).code).toBe('evicted');
});

test('status counts each call of one export once', async () => {
  const { rootswap, registry, join } = await remote();
  const agent = await join('web');
  const slow = { 'slow.js': 'export const wait = () => new Promise(() => {});' };
  await registry.push(await versioned(1, slow));
  for (let call = 0; call < 3; call++) void agent.module('slow').wait();
  await registry.push(await versioned(2));
  expect((await rootswap('status')).text).toMatch(/slow\.wait ×3\n\nGENERATION/);
});

test('run with no HTTP outlasts its eviction, until it is stopped', async () => {
  const { url, token, registry } = await fleet({ leaseMs: 1000 });
  const env = { ROOTSWAP_URL: url, ROOTSWAP_TOKEN: token, ROOTSWAP_REGISTRY: 'shop' };
  const target = launch([cli, 'run', '--no-http', '--name', 'web'], { cwd: folder(), env });
  await target.printed(/web joined/);
  await registry.evict('web');
  await target.printed(/evicted/);
  // Twice the lease, whose timer is the last that an agent has.
  expect(await Promise.race([target.exited, sleep(2000, 'running')])).toBe('running');
  target.child.kill('SIGTERM');
  expect(await target.exited).toBe(0);
});

test('tokens are made with no orchestrator running, and a store is exported and imported', async () => {
  const cwd = folder();
  const rootswap = (...args) => finish([cli, ...args], { cwd });
  const { token } = (await rootswap('token', 'create', '--role', 'agent', '--name', 'web', '--json')).json();
  expect((await rootswap('store', 'export', 'backup')).code).toBe(0);
  expect((await rootswap('token', 'revoke', 'web')).code).toBe(0);
  expect((await rootswap('token', 'list', '--json')).json()).toEqual([]);
  expect((await rootswap('store', 'import', 'backup', '--data-dir', 'restored')).code).toBe(0);
  const { join } = await fleet({ dataDir: path.join(cwd, 'restored') });
  expect((await join('web', { token })).status().connected).toBe(true);
});

test('a BSL folder is pushed to `rootswap run --executor`, and cannot be watched', async () => {
  const { cwd, env, token, rootswap } = await remote();
  const { bytes, exports } = returning('Расчет', '2 + 3');
  const description = JSON.stringify({ version: 1, modules: [{ name: 'Расчет', exports }] });
  writeFiles(cwd, { 'bsl/Расчет.epf': bytes, 'bsl/rootswap.bsl.json': description });
  const executor = await serve(new Platform().execute);
  launch([cli, 'run', '--executor', executor], { cwd, env: { ...env, ROOTSWAP_TOKEN: token } });
  expect((await rootswap('push', 'bsl')).code).toBe(0);
  expect((await rootswap('call', 'расчет', 'сумма')).json()).toBe(5);
  expect((await rootswap('push', 'bsl', '--watch')).text).toContain('cannot be watched');
  expect((await rootswap('push', 'bsl', '--exclude', '*.epf')).text).toContain('do not apply');
  expect((await rootswap('push', 'logic')).text).toContain('is for the engine "node"');
});

test('run says that its executor fails, and that --context needs one', async () => {
  const { cwd, env, token } = await remote();
  const where = { cwd, env: { ...env, ROOTSWAP_TOKEN: token } };
  const executor = await serve(() => Promise.reject(new Error('Нет прав')));
  await launch([cli, 'run', '--executor', executor], where).printed(/cannot be used: .*500\s+Нет прав/);
  expect(await finish([cli, 'run', '--context', 'Ктх', '--port', '0'], where)).toMatchObject({
    code: 2,
    text: expect.stringContaining('--context needs --executor'),
  });
});

test('run does not claim to serve on when 1C has restarted', async () => {
  const { cwd, env, token, rootswap } = await remote();
  const { bytes, exports } = returning('Расчет', 1);
  const description = JSON.stringify({ modules: [{ name: 'Расчет', exports }] });
  writeFiles(cwd, { 'bsl/Расчет.epf': bytes, 'bsl/rootswap.bsl.json': description });
  const platform = new Platform();
  const executor = await serve(platform.execute);
  const target = launch([cli, 'run', '--executor', executor], {
    cwd,
    env: { ...env, ROOTSWAP_TOKEN: token },
  });
  expect((await rootswap('push', 'bsl')).code).toBe(0);
  platform.restart();
  expect(await target.printed(/The connection was lost\.(.*)/)).toBe('');
});

test('run takes its base from dev, names a wrong answer, and exits though a timer is left', async () => {
  const cwd = folder({
    'name.mjs': "export default 'outside';",
    'logic/index.js': `import { state } from 'rootswap/hot';
      import name from '../name.mjs';
      state('timer', () => setInterval(() => {}, 1000));
      export default async ({ url }) => (url.endsWith('/text') ? name : new Response(name));`,
  });
  await launch([cli, 'dev', 'logic'], { cwd }).printed(/generation 1/);
  const target = launch([cli, 'run', '--port', '0'], { cwd });
  const url = await target.address();
  await target.printed(/runs generation 1/);
  expect(await (await fetch(url)).text()).toBe('outside');
  expect((await fetch(`${url}/text`)).status).toBe(500);
  await target.printed(/returns a Response.*a value of type string/);
  target.child.kill('SIGTERM');
  expect(await target.exited).toBe(0);
});

test('a database URL in the wrong place is not repeated, and an empty one is refused', async () => {
  const [cwd, url] = [folder(), 'postgres://shop:hunter2@127.0.0.1/shop'];
  for (const args of [[`--stor=${url}`], ['--port', url], [url], [`--stor=${url}`, '--json']]) {
    const { code, text } = await finish([cli, 'serve', ...args], { cwd });
    expect([code, text.includes('hunter2')], text).toEqual([2, false]);
  }
  const empty = await finish([cli, 'serve', '--port', '0'], { cwd, env: { ROOTSWAP_STORE: '' } });
  expect([empty.code, empty.text]).toEqual([2, expect.stringContaining('postgres://')]);
});

describe('dev', () => {
  const run = [process.execPath, cli, 'run', '--no-http', '--name', 'web'];

  test('reports code that does not load once, and a target as back only when it has code', async () => {
    const cwd = folder({ 'logic/app.js': "console.log('loading'); throw new Error('boom');" });
    const dev = launch([cli, 'dev', 'logic', '--', ...run], { cwd });
    const times = (pattern) => dev.lines.filter((line) => pattern.test(line)).length;
    await expect.poll(() => times(/^loading$/)).toBeGreaterThan(2);
    expect([times(/^broken: /), times(/is back/)]).toEqual([1, 0]);
    writeFiles(cwd, { 'logic/app.js': 'export const version = () => 2; // The top level no longer throws.' });
    await dev.printed(/web is back/);
  });

  test('says that a rollback leaves the folder as it is', async () => {
    const cwd = folder(app('one'));
    const dev = launch([cli, 'dev', 'logic', '--', ...run], { cwd });
    await dev.printed(/web runs generation 1/);
    writeFiles(cwd, app('two'));
    await dev.printed(/generation 2 is live/);
    await finish([cli, 'rollback'], { cwd });
    await dev.printed(/The folder was not rolled back/);
  });

  test("ends with its command's exit code", async () => {
    const { code } = await finish([cli, 'dev', 'logic', '--', process.execPath, '-e', 'process.exit(7)'], {
      cwd: folder(app('one')),
    });
    expect(code).toBe(7);
  });

  test('names a program or a folder that does not exist', async () => {
    const cwd = folder(app('one'));
    expect((await finish([cli, 'dev', 'logic', '--', 'no-such-program'], { cwd })).text).toContain(
      'no such program',
    );
    expect((await finish([cli, 'dev', 'absent'], { cwd })).text).toMatch(/absent.*does not exist/);
    expect(fs.readFileSync(path.join(cwd, '.rootswap/.gitignore'), 'utf8')).toBe('*\n');
  });
});
