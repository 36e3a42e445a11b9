// Each target is a process of its own, since Node's caches of packages are the process's.
import fs from 'node:fs';
import path from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { build, connectClient } from '../../src/index.ts';
import { failureOf, targetOf } from '../support/fleet.js';
import { folder, writeFiles } from '../support/folder.js';
import { cli, launch, project } from '../support/launch.js';
import { fleetWithCli, install, semver, versionOf } from './support.js';

const [older, newer] = [versionOf(semver.old), versionOf(semver.new)];
const app = (version) => ({
  'logic/app.js': `import semver from 'semver'; import 'node:fs'; import 'rootswap/hot';
    export const describe = () => [${version}, typeof semver.subset];`,
});
const host = `
  const { connect } = await import('rootswap/agent');
  await connect({ base: 'logic' });
  console.log('connected');
  setInterval(() => {}, 60_000);`;

/** A project that has the newer semver. `start` gives it a target. */
async function scene(files = app(1)) {
  const cwd = install(folder(files), semver.new);
  const parts = await fleetWithCli(cwd);
  const envOf = (name, more) => ({ ...parts.env, ROOTSWAP_TOKEN: parts.token, ROOTSWAP_NAME: name, ...more });
  async function start(name, release, { before = '', dir = folder({ 'package.json': '{}' }) } = {}) {
    writeFiles(dir, { 'host.mjs': before + host, 'node_modules/.keep': '' });
    if (release) install(dir, release);
    const link = path.join(dir, 'node_modules/rootswap');
    if (!fs.existsSync(link)) fs.symlinkSync(project, link);
    const running = launch(['host.mjs'], { cwd: dir, env: envOf(name, { ROOTSWAP_CACHE_DIR: 'cache' }) });
    await running.printed(/^connected$/m);
    return { ...running, dir };
  }
  const describe = (target) => parts.registry.call('app', 'describe', [], { target });
  return { ...parts, cwd, logic: path.join(cwd, 'logic'), envOf, start, describe };
}

const mismatch = (target, words) => ({
  code: 'package-mismatch',
  target,
  message: expect.stringContaining(`${words}, but the code was built with ${newer}`),
});

test('a build records the version of each package that the folder imports, outside its digest', async () => {
  const files = {
    ...app(1),
    'logic/more.cjs': "require('@acme/tax/rates'); require('absent'); exports.later = () => import('lazy');",
    'logic/types.ts': "import type { T } from 'types-only'; export const t: T = 1;",
    'node_modules/@acme/tax/package.json': '\ufeff{ "version": "2.0.0" }\r\n',
    'node_modules/lazy/package.json': '{ "version": "3.0.0" }',
    'node_modules/types-only/package.json': '{ "version": "4.0.0" }',
  };
  const [one, two] = await Promise.all(
    [semver.old, semver.new].map((release) => build(path.join(install(folder(files), release), 'logic'))),
  );
  expect(one.origin).toEqual({ packages: { semver: older, '@acme/tax': '2.0.0', lazy: '3.0.0' } });
  expect([two.origin.packages.semver, two.manifest.digest]).toEqual([newer, one.manifest.digest]);
});

test('a target with another version is named with both, in the result, history and status', async () => {
  const { start, rootswap, registry, logic, describe } = await scene();
  await Promise.all([start('same', semver.new), start('other', semver.old)]);
  const { code, text } = await rootswap('push', 'logic');
  const sentence = `other has semver ${older}, but the code was built with ${newer}`;
  expect([code, text]).toEqual([0, expect.stringContaining(sentence)]);
  expect([await describe('same'), await describe('other')]).toEqual([
    [1, 'function'],
    [1, 'undefined'],
  ]);
  const warnings = [mismatch('other', `has semver ${older}`)];
  expect((await registry.history())[0]).toMatchObject({ warnings, origin: { packages: { semver: newer } } });
  expect((await rootswap('status')).text).toContain(sentence);
  expect(targetOf(registry, 'same').warnings).toBeUndefined();
  expect(await registry.push(logic)).toMatchObject({ outcome: 'unchanged', warnings });
  expect(await failureOf(registry.push(logic, { strictPackages: true }))).toMatchObject(warnings[0]);
});

test('code from memory records no versions, so its targets are compared with each other', async () => {
  const { start, registry } = await scene();
  const push = (version) => registry.push({ files: { 'app.js': app(version)['logic/app.js'] } });
  await Promise.all([start('one', semver.new), start('two', semver.new)]);
  expect((await push(1)).warnings).toEqual([]);
  await start('other', semver.old);
  const { warnings } = await push(2);
  expect(warnings[0].code).toBe('package-mismatch');
  for (const word of ['other', older, newer]) expect(warnings[0].message).toContain(word);
});

test('--strict-packages refuses before the wrong version is loaded, so an install mends it', async () => {
  const { start, rootswap, registry, describe } = await scene();
  const [, other] = await Promise.all([start('same', semver.new), start('other', semver.old)]);
  const refused = await rootswap('push', 'logic', '--strict-packages', '--json');
  expect([refused.code, refused.json().error]).toMatchObject([1, mismatch('other', `has semver ${older}`)]);
  expect(registry.status().generation).toBeNull();
  install(other.dir, semver.new);
  expect((await rootswap('push', 'logic', '--strict-packages', '--json')).json().warnings).toEqual([]);
  expect(await describe('other')).toEqual([1, 'function']);
});

test('a version that was loaded before an install is named until the target restarts', async () => {
  const { start, registry, cwd, logic, describe } = await scene();
  const web = await start('web', semver.old);
  await registry.push(logic);
  install(web.dir, semver.new);
  writeFiles(cwd, app(2));
  const kept = mismatch('web', `has loaded semver ${older} and keeps it until a restart`);
  expect(await failureOf(registry.push(logic, { strictPackages: true }))).toMatchObject(kept);
  expect((await registry.push(logic)).warnings).toMatchObject([kept]);
  expect(await describe('web')).toEqual([2, 'undefined']);

  web.signal('SIGKILL');
  await web.exited;
  await start('web', undefined, { dir: web.dir });
  await expect.poll(() => describe('web')).toEqual([2, 'function']);
  expect(targetOf(registry, 'web').warnings).toBeUndefined();
});

test('a version that the host itself loaded counts too', async () => {
  const { start, registry, logic } = await scene();
  const web = await start('web', semver.old, { before: "import 'semver';" });
  install(web.dir, semver.new);
  expect((await registry.push(logic)).warnings).toMatchObject([
    mismatch('web', `has loaded semver ${older} and keeps it until a restart`),
  ]);
});

test('a target that joins later, or starts from its cache, is named in status and by an event', async () => {
  const { start, registry, logic } = await scene();
  const cached = await start('cached', semver.new);
  await registry.push(logic);
  await expect
    .poll(() => fs.readdirSync(path.join(cached.dir, 'cache'), { recursive: true }).join())
    .toMatch(/entry\b/);
  cached.signal('SIGKILL');
  await cached.exited;
  const heard = [];
  registry.on('warning', (warning) => heard.push(warning));
  await Promise.all([start('late', semver.old), start('cached', semver.old, { dir: cached.dir })]);
  for (const name of ['late', 'cached']) {
    const expected = mismatch(name, `has semver ${older}`);
    await expect.poll(() => targetOf(registry, name).warnings).toMatchObject([expected]);
    expect(heard.filter(({ target }) => target === name)).toMatchObject([expected]);
  }
});

test('a rollback is compared with the versions of the code that it restores', async () => {
  const { start, registry, cwd, logic, url, operator } = await scene();
  await start('web', semver.old);
  await registry.push(logic);
  writeFiles(install(cwd, semver.old), app(2));
  expect((await registry.push(logic, { strictPackages: true })).warnings).toEqual([]);
  const client = await connectClient({ url, token: operator });
  onTestFinished(() => client.close());
  const remote = client.registry('shop');
  const expected = mismatch('web', `has semver ${older}`);
  expect(await failureOf(remote.rollback(1, { strictPackages: true }))).toMatchObject(expected);
  expect((await remote.rollback(1)).warnings).toMatchObject([expected]);
});

test("a whole app's dependencies are compared", async () => {
  const files = {
    'package.json': '{ "dependencies": { "semver": "*" } }',
    'main.js': "require('semver'); require('node:net').createServer().listen(0, '127.0.0.1');",
  };
  const { envOf, registry, cwd } = await scene(files);
  const supervisor = launch([cli, 'supervise', 'main.js'], {
    cwd: install(folder(files), semver.old),
    env: envOf('web'),
  });
  onTestFinished(() => (supervisor.child.kill('SIGTERM'), supervisor.exited));
  const expected = mismatch('web', `has semver ${older}`);
  expect(await failureOf(registry.push(cwd, { app: 'main.js', strictPackages: true }))).toMatchObject(
    expected,
  );
  expect((await registry.push(cwd, { app: 'main.js' })).warnings).toMatchObject([expected]);
});
