import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { beforeEach, expect, test, vi } from 'vitest';
import { has, read, supervisor } from '../support/directories.js';
import { folder } from '../support/folder.js';

vi.setConfig({ testTimeout: 120_000 });
beforeEach(() => {
  vi.stubEnv('npm_config_cache', folder());
  vi.stubEnv('npm_config_offline', 'true');
  return () => vi.unstubAllEnvs();
});

/** An app that depends on a local tarball with an install script. */
function project(version, install) {
  const dep = folder({
    'package/package.json': JSON.stringify({ name: 'dep', version, scripts: { install: 'node install.js' } }),
    'package/install.js': install,
  });
  const dependencies = { dep: 'file:dep.tgz' };
  const packages = {
    '': { dependencies },
    'node_modules/dep': { version, resolved: 'file:dep.tgz', hasInstallScript: true },
  };
  return {
    'dep.tgz': execFileSync('tar', ['-cz', 'package'], { cwd: dep }),
    'package.json': JSON.stringify({ dependencies }),
    'package-lock.json': JSON.stringify({ lockfileVersion: 3, packages }),
  };
}

/** Puts a program of that name on the PATH, which records how it was called. */
function fakeManager(name) {
  const bin = folder({ [name]: '#!/bin/sh\nmkdir node_modules && echo "$@" > node_modules/arguments' });
  fs.chmodSync(path.join(bin, name), 0o755);
  vi.stubEnv('PATH', `${bin}:${process.env.PATH}`);
}

const leftIn = (base) =>
  fs
    .readdirSync(path.join(base, 'rootswap-files'), { recursive: true })
    .filter((name) => /packages|install|app\.js/.test(name));

test('a lockfile that differs from that of base is a warning, unless only line ends differ', async () => {
  const s = supervisor(folder({ 'package-lock.json': '{\n}' }));
  expect((await s.push({ 'package-lock.json': '{\r\n}' })).warnings).toEqual([]);
  expect((await s.push({ 'package-lock.json': '[]' })).warnings[0].message).toMatch(/differs.*--install/);
});

test('a new lockfile is installed with scripts and the .npmrc of base, and a rollback finds the old install', async () => {
  const base = folder({ '.npmrc': 'user-agent=from-base' });
  const runs = path.join(folder(), 'runs');
  const install = `require('fs').appendFileSync(${JSON.stringify(runs)}, process.env.npm_config_user_agent + ' ')`;
  vi.stubEnv('npm_config_user_agent', undefined);
  const s = supervisor(base, { install: true });
  const [one, two] = [project('1.0.0', install), project('2.0.0', install)];
  const versions = [];
  for (const source of [one, two, one]) {
    versions.push(JSON.parse(read(await s.push(source), 'node_modules/dep/package.json')).version);
  }
  expect(versions).toEqual(['1.0.0', '2.0.0', '1.0.0']);
  expect(fs.readFileSync(runs, 'utf8')).toBe('from-base from-base ');
  expect(has(base, 'node_modules')).toBe(false);
});

test('a failed install refuses with its own text and leaves nothing', async () => {
  const base = folder();
  const preparing = supervisor(base, { install: true }).prepare(
    project('1.0.0', 'throw new Error("no compiler")'),
  );
  await expect(preparing).rejects.toThrow(/`npm ci.*failed[^]*no compiler/);
  expect(leftIn(base)).toEqual([]);
});

test('a cancelled install ends its scripts and leaves nothing', async () => {
  const [base, signals, controller] = [folder(), folder(), new AbortController()];
  const hang = `require('fs').writeFileSync(${JSON.stringify(`${signals}/pid`)}, '' + process.pid); setTimeout(() => {}, 1e5)`;
  const preparing = supervisor(base, { install: true }).prepare(project('1.0.0', hang), {
    signal: controller.signal,
  });
  await vi.waitFor(() => expect(read(signals, 'pid')).not.toBe(''), 60_000);
  controller.abort();
  await expect(preparing).rejects.toThrow('was cancelled');
  expect(leftIn(base)).toEqual([]);
  await vi.waitFor(() => expect(() => process.kill(Number(read(signals, 'pid')), 0)).toThrow(), 20_000);
});

test.each([
  ['pnpm', 'pnpm-lock.yaml', '', 'install --frozen-lockfile --ignore-workspace\n'],
  ['yarn', 'yarn.lock', '', 'install --frozen-lockfile --non-interactive\n'],
  ['yarn', 'yarn.lock', '__metadata:\n', 'install --immutable\n'],
])('%s installs %s frozen', async (manager, lockfile, text, expected) => {
  fakeManager(manager);
  const dir = await supervisor(folder(), { install: true }).push({ [lockfile]: text });
  expect(read(dir, 'node_modules/arguments')).toBe(expected);
});

test('a missing package manager is named', async () => {
  vi.stubEnv('PATH', folder());
  const preparing = supervisor(folder(), { install: true }).prepare({ 'pnpm-lock.yaml': '' });
  await expect(preparing).rejects.toThrow('pnpm is not on the PATH');
});

test('old installs are removed, except those that any supervisor uses', async () => {
  fakeManager('pnpm');
  const base = folder();
  const other = await supervisor(base, { install: true }).push({ 'pnpm-lock.yaml': 'other' });
  const s = supervisor(base, { install: true });
  for (let n = 0; n < 8; n++) await s.push({ 'pnpm-lock.yaml': `${n}` });
  expect(fs.readdirSync(path.join(base, 'rootswap-files/packages'))).toHaveLength(6);
  expect(has(other, 'node_modules/arguments')).toBe(true);
});

test('the files of the push that an install was made for count as old copies in a later one', async () => {
  const s = supervisor(folder(), { install: true });
  const packages = project('1.0.0', '');
  const first = await s.push({ ...packages, 'price.js': 'one' });
  const copy = path.join(fs.realpathSync(path.join(first.path, 'node_modules')), '../price.js');
  expect(first.oldCopiesWarning([copy])).toBeUndefined();
  expect((await s.push({ ...packages, 'price.js': 'two' })).oldCopiesWarning([copy])).toContain(copy);
});
