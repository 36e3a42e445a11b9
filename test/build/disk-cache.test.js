import fs from 'node:fs';
import path from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { DiskCache } from '../../src/build/disk-cache.js';
import { checkSettings } from '../../src/build/options.js';
import { runPass } from '../../src/build/pass.js';
import { Compiler } from '../../src/build/typescript/compiler.js';
import { fleet } from '../support/fleet.js';
import { folder, writeFiles } from '../support/folder.js';
import { cli, finish, project } from '../support/launch.js';

const files = {
  ...Object.fromEntries(
    Array.from({ length: 20 }, (_, at) => [`m${at}.js`, `export const value = ${at};\n`]),
  ),
  'app.ts': "export { value } from './m1';\nexport class Row { id?: number }\n",
  'plain.js': 'globalThis.loaded = true;\n',
};

/** What a new process does: it has nothing but the cache. */
async function buildWith(directory, dir, Cache = DiskCache) {
  const cache = new Cache(directory);
  const stored = cache.load(dir);
  const { bundle, modules, failure } = await runPass(checkSettings(dir, {}), { stored });
  if (bundle) cache.save(dir, modules, stored);
  const compiled = [...modules.values()].filter(({ name, entry }) => stored?.get(name)?.entry !== entry);
  return { bundle, failure, compiled: compiled.map(({ name }) => name).sort() };
}

const contents = ({ manifest, artifacts }) => [
  manifest,
  manifest.modules.map(({ artifact }) => String(artifacts.get(artifact).bytes)),
];

/** Builds with the cache, checks the result against a build without it, and names what was compiled. */
async function compiledBy(directory, dir) {
  const { bundle, compiled } = await buildWith(directory, dir);
  expect(contents(bundle)).toEqual(contents((await runPass(checkSettings(dir, {}), {})).bundle));
  return compiled;
}

async function warm() {
  const [directory, dir] = [path.join(folder(), 'not/yet'), folder(files)];
  expect(await compiledBy(directory, dir)).toHaveLength(22);
  return { directory, dir, file: path.join(directory, fs.readdirSync(directory)[0]) };
}

test.each([
  ['nothing', {}, []],
  ['a source of the same size', { 'm2.js': 'export const value = 9;\n' }, ['m2.js']],
  ['where an import leads', { 'm1.ts': 'export const value = 9;\n' }, ['app.ts', 'm1.ts']],
  ['the type of the package', { 'package.json': '{"type":"module"}' }, expect.arrayContaining(['plain.js'])],
  [
    'a compiler option',
    { 'tsconfig.json': '{"compilerOptions":{"useDefineForClassFields":false}}' },
    expect.arrayContaining(['app.ts']),
  ],
])('after a change of %s, a cached build equals a fresh one', async (_, change, compiled) => {
  const { directory, dir } = await warm();
  writeFiles(dir, change);
  expect(await compiledBy(directory, dir)).toEqual(compiled);
});

test("tsc's output is kept until any option of tsconfig.json changes, or a type that it depends on", async () => {
  const base = (options) => ({ 'configs/base.json': JSON.stringify({ compilerOptions: options }) });
  const dir = folder({
    ...files,
    ...base({}),
    'tsconfig.json':
      '{"extends":"./configs/base.json","compilerOptions":{"module":"commonjs","target":"es2022"}}',
    'noted.ts': '// A note.\nexport const noted = 1;\n',
    'level.d.ts': 'declare const enum Level { High = 1 }\n',
    'high.ts': 'export const high = Level.High;\n',
  });
  fs.mkdirSync(path.join(dir, 'node_modules'));
  fs.symlinkSync(
    path.join(project, 'node_modules/typescript'),
    path.join(dir, 'node_modules/typescript'),
    'junction',
  );
  const directory = folder();
  await compiledBy(directory, dir);
  const emit = vi.spyOn(Compiler.prototype, 'emit');
  onTestFinished(() => emit.mockRestore());
  await buildWith(directory, dir);
  const emitted = emit.mock.calls.map(([{ file }]) => path.basename(file));
  expect(emitted).toContain('high.ts');
  expect(emitted).not.toContain('noted.ts');
  writeFiles(dir, { 'level.d.ts': 'declare const enum Level { High = 2 }\n' });
  expect(await compiledBy(directory, dir)).toEqual(['high.ts']);
  writeFiles(dir, base({ removeComments: true }));
  expect(await compiledBy(directory, dir)).toContain('noted.ts');
});

test('a cached module still warns of what may differ from tsc', async () => {
  const [directory, dir] = [
    folder(),
    folder({ ...files, 'size.ts': 'const one = 1;\nexport enum Size { Small = one }\n' }),
  ];
  const { warnings } = (await buildWith(directory, dir)).bundle;
  expect(warnings[0].message).toMatch(/no tsconfig.json, so size.ts .* enum members that are computed/);
  expect(await buildWith(directory, dir)).toMatchObject({ bundle: { warnings }, compiled: [] });
});

test('a cached module still fails once its import has gone', async () => {
  const { directory, dir } = await warm();
  fs.rmSync(path.join(dir, 'm1.js'));
  expect((await buildWith(directory, dir)).failure.message).toMatch(/^app.ts:1:23: Cannot find ".\/m1"/);
});

test.each([
  ['emptied', (file) => fs.truncateSync(file)],
  ['cut short', (file) => fs.truncateSync(file, fs.statSync(file).size - 1)],
  [
    'altered',
    (file) =>
      fs.writeFileSync(file, fs.readFileSync(file, 'latin1').replace('value = 7', 'value = 8'), 'latin1'),
  ],
  ...(process.getuid ? [['writable by others', (file) => fs.chmodSync(file, 0o666)]] : []),
])('a cache file that is %s is passed over and replaced', async (_, damage) => {
  const { directory, dir, file } = await warm();
  damage(file);
  expect(await compiledBy(directory, dir)).toHaveLength(22);
  expect(await compiledBy(directory, dir)).toEqual([]);
});

test('a cache that cannot be written costs only time, and leaves no draft', async () => {
  const { directory, dir, file } = await warm();
  expect(await compiledBy(path.join(file, 'below-a-file'), dir)).toHaveLength(22);
  fs.rmSync(file);
  fs.mkdirSync(file);
  expect(await compiledBy(directory, dir)).toHaveLength(22);
  expect(fs.readdirSync(directory)).toEqual([path.basename(file)]);
});

test('the least recently used files make room, by count and by size, and strangers stay', async () => {
  const { directory, dir, file } = await warm();
  const others = Array.from({ length: 40 }, (_, at) =>
    path.join(directory, `${String(at).padStart(64, '0')}.build`),
  );
  writeFiles(directory, { 'notes.txt': '' });
  for (const [at, other] of others.entries()) {
    fs.writeFileSync(other, '');
    fs.utimesSync(other, 1000 - at, 1000 - at);
  }
  const rewrite = () => (fs.rmSync(file), buildWith(directory, dir));
  await rewrite();
  expect(others.filter(fs.existsSync)).toEqual(others.slice(0, 31));
  fs.truncateSync(others[3], 256 * 2 ** 20);
  fs.utimesSync(others[3], 997, 997);
  await rewrite();
  expect(others.filter(fs.existsSync)).toEqual(others.slice(0, 3));
  expect(fs.readdirSync(directory)).toContain('notes.txt');
});

test('a rootswap whose compiler differs, even at the same version, does not use the cache', async () => {
  const [directory, dir, copy] = [folder(), folder(files), folder({ 'package.json': '{"type":"module"}' })];
  for (const part of ['src/build', 'src/model', 'vendor'])
    fs.cpSync(path.join(project, 'dist', part), path.join(copy, 'dist', part), { recursive: true });
  fs.symlinkSync(path.join(project, 'node_modules'), path.join(copy, 'node_modules'), 'junction');
  const { DiskCache: Copied } = await import(path.join(copy, 'dist/src/build/disk-cache.js'));
  await buildWith(directory, dir, Copied);
  expect((await buildWith(directory, dir, Copied)).compiled).toEqual([]);
  fs.appendFileSync(path.join(copy, 'dist/src/build/transform/flow/calls.js'), ';');
  expect((await buildWith(directory, dir, Copied)).compiled).toHaveLength(22);
});

test('rootswap push fills the cache, also from two processes at once, unless it is told not to', async () => {
  const { orchestrator, url } = await fleet();
  const [home, cwd] = [folder(), folder(files)];
  const token = await orchestrator.createToken({ role: 'operator' });
  const env = { ROOTSWAP_URL: url, ROOTSWAP_TOKEN: token, ROOTSWAP_REGISTRY: 'shop', XDG_CACHE_HOME: home };
  const push = async (...flags) =>
    (await finish([cli, 'push', '.', '--min-targets', '0', ...flags], { cwd, env })).text;
  expect(await push('--no-build-cache')).toMatch(/^generation 1 is committed/);
  expect(fs.readdirSync(home)).toEqual([]);
  for (const text of await Promise.all([push(), push()])) expect(text).toMatch(/has this code already/);
  const written = () =>
    fs
      .readdirSync(path.join(home, 'rootswap'))
      .map((name) => fs.statSync(path.join(home, 'rootswap', name)).ino);
  const before = written();
  expect(before).toHaveLength(1);
  // A push that had to compile would have replaced the file.
  expect(await push()).toMatch(/has this code already/);
  expect(written()).toEqual(before);
  writeFiles(cwd, { 'm2.js': 'export const value = 9;\n' });
  expect(await push('--dry-run')).toMatch(/^~ m2.js\nA push/);
});
