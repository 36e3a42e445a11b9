import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { build, connectClient } from '../../src/index.ts';
import { exportStore, importStore } from '../../src/store/index.ts';
import { createFleet } from '../../src/testing/index.ts';
import { failureOf, fleet } from '../support/fleet.js';
import { folder, writeFiles } from '../support/folder.js';
import { cli, finish, launch, project as checkout } from '../support/launch.js';
import { skipPostgres, startPostgres } from '../support/postgres.js';
import { project } from '../typescript/support.js';

const value = (name, n) => ({ [`${name}.ts`]: `export const ${name} = ${n};` });
const files = {
  'main.ts': "import { a } from './a'; import { b } from './b'; export const read = () => [a, b];",
  ...value('a', 1),
  ...value('b', 1),
};
const read = (agent) => agent.module('main').read();

/** Its tsconfig and declarations decide what a module compiles to. */
const typed = {
  'tsconfig.json': '{ "extends": "./tsconfig.base.json" }',
  'tsconfig.base.json': '{ "compilerOptions": { "lib": ["es5"], "paths": { "@/*": ["./lib/*"] } } }',
  'levels.d.ts': 'declare const enum Level { Low = 10, High = 20 }',
  'lib/one.ts': 'export const one = 1;',
  'note.txt': 'not imported yet',
  'main.ts': 'export const read = () => [];',
};
const useAll = {
  'main.ts': `import { one } from '@/one'; import note from './note.txt';
    export const read = () => [one, Level.High, note];`,
};
const allUsed = [1, 20, 'not imported yet'];

async function remoteOf({ orchestrator, url }, role = 'operator') {
  const client = await connectClient({ url, token: await orchestrator.createToken({ role }) });
  onTestFinished(() => client.close());
  return client.registry('shop');
}

describe.each(['embedded', 'remote'])('a registry that is %s', (kind) => {
  async function open(options) {
    const parts = await fleet(options);
    return { ...parts, shop: kind === 'remote' ? await remoteOf(parts) : parts.registry };
  }

  test('previews and pushes files and patches, to the digest of the whole', async () => {
    const { shop, join } = await open();
    const web = await join('web');
    expect((await shop.preview({ files })).changes.added).toEqual(['a.ts', 'b.ts', 'main.ts']);
    await shop.push({ files });
    const main = "import { a } from './a'; import c from './c.bin'; export const read = () => [a, ...c];";
    const patch = { 'main.ts': main, 'b.ts': null, 'c.bin': new Uint8Array([0, 255]), 'empty.js': '' };
    const changes = { added: ['c.bin', 'empty.js'], changed: ['main.ts'], removed: ['b.ts'] };
    const { 'b.ts': _, ...whole } = { ...files, ...patch };
    const { digest } = (await build({ files: whole })).manifest;
    expect(await shop.preview({ patch })).toMatchObject({ changes, digest });
    expect(await shop.push({ patch }, { message: 'Why' })).toMatchObject({
      ...{ generation: 2, changes, digest, warnings: [], origin: { message: 'Why' } },
    });
    expect(read(web)).toEqual([1, 0, 255]);
    expect(await shop.push({ patch })).toMatchObject({
      outcome: 'unchanged',
      warnings: [{ message: 'The patch removes b.ts, which the active generation does not have.' }],
    });
    expect(await shop.push({ patch: { main: 'export default 7;' } })).toMatchObject({
      outcome: 'unchanged',
      warnings: [{ message: 'The patch sets main, which is no module. To change main.ts, give that path.' }],
    });
  });

  test('applies patches in order, each on the last that held, also while no target is there', async () => {
    const { shop, registry, join } = await open();
    const all = Promise.allSettled([
      shop.push({ files }),
      shop.push({ patch: { ...value('c', 5), ...value('a', 2) } }),
      shop.push({ patch: { 'b.ts': "export { c as b } from './c';" } }),
      shop.push({ patch: { 'a.ts': 'export const a = ;' } }),
      shop.push({ patch: { 'c.ts': 'throw new Error("at load"); export const c = 6;' } }),
      shop.push({ patch: value('a', 1) }),
    ]);
    await expect.poll(() => registry.status().queued).toBe(6);
    const web = await join('web');
    const outcomes = (await all).map(({ value, reason }) => value?.outcome ?? reason.code);
    expect(outcomes).toEqual([
      ...Array(3).fill('committed'),
      'build-failed',
      'evaluation-failed',
      'committed',
    ]);
    expect(read(web)).toEqual([1, 5]);
    expect((await shop.history()).filter(({ outcome }) => outcome === 'refused')).toHaveLength(2);
  });

  test('a repeated key does not apply a patch again, nor stand for another', async () => {
    const { shop, join } = await open();
    const web = await join('web');
    await shop.push({ files });
    const push = (n) => shop.push({ patch: value('a', n) }, { key: 'once' });
    const [first, twin] = await Promise.all([push(2), push(2)]);
    await shop.push({ patch: value('a', 3) });
    expect([first, twin, await push(2)].map(({ generation }) => generation)).toEqual([2, 2, 2]);
    expect((await failureOf(push(4))).code).toBe('key-conflict');
    expect((await failureOf(shop.push({ files }, { key: 'once' }))).code).toBe('key-conflict');
    expect(read(web)).toEqual([3, 1]);
  });

  test('says what is wrong with a patch', async () => {
    const { shop } = await open({ limits: { moduleBytes: 2000, bundleModules: 4 } });
    const refused = async (patch, code, words, options) =>
      expect(await failureOf(shop.push({ patch }, { minTargets: 0, ...options }))).toMatchObject({
        code,
        message: expect.stringContaining(words),
      });
    await refused({}, 'no-generation', 'nothing to patch');
    await shop.push({ files }, { minTargets: 0 });
    await refused({ '../a.ts': '' }, 'invalid-name', '"../a.ts" cannot name a file');
    await refused({ 'a.ts/b.ts': '' }, 'invalid-name', 'both a file and a directory');
    await refused({ 'a.ts': undefined }, 'invalid-option', 'or null to remove the file, not undefined');
    await refused({}, 'invalid-option', 'takes no exclude', { exclude: ['a.ts'] });
    await refused({ 'a.ts': null }, 'build-failed', 'main.ts:1:19: Cannot find "./a"');
    await refused({ 'a.ts': "export * from '../a.js';" }, 'build-failed', 'outside the files given');
    await refused({ 'main.ts': null, 'a.ts': null, 'b.ts': null }, 'folder-empty', 'has no modules');
    await refused({ 'a.ts': ' '.repeat(2001) }, 'limit-exceeded', 'limits.moduleBytes');
    await refused({ 'c.ts': '', 'd.ts': '' }, 'limit-exceeded', 'limits.bundleModules');
    await refused({}, 'catalog-mismatch', 'gone in a.ts', { catalog: { a: ['gone'] } });
    await expect(shop.watch({ files })).rejects.toThrow('Only a folder can be watched');
    await shop.push({ files: { 'app.js': '' } }, { app: 'app.js', minTargets: 0 });
    await refused({}, 'engine-mismatch', "only the Node engine's modules");
  });

  test('keeps inputs that change no module, small or large, across a restart', async () => {
    const first = await open();
    const big = { 'big.d.ts': `// ${'x'.repeat(3_000_000)}` };
    await first.shop.push({ files: { ...typed, 'note.txt': 'old' } }, { minTargets: 0 });
    expect((await first.shop.push({ files: { ...typed, ...big } })).outcome).toBe('unchanged');
    const patch = { 'levels.d.ts': 'declare const enum Level { High = 30 }' };
    expect((await first.shop.push({ patch })).outcome).toBe('unchanged');
    await first.orchestrator.close();
    const { shop, join } = await open({ dataDir: first.dataDir });
    const web = await join('web');
    await shop.push({ patch: useAll });
    expect(read(web)).toEqual([1, 30, 'not imported yet']);
    expect((await shop.push({ patch: { 'levels.d.ts': typed['levels.d.ts'] } })).changes.changed).toEqual([
      'main.ts',
    ]);
    expect(read(web)).toEqual(allUsed);
  });
});

test('patches from many clients at once lose nothing, and a viewer may send none', async () => {
  const parts = await fleet();
  await parts.join('web');
  await parts.registry.push({ files });
  const shops = [parts.registry, await remoteOf(parts), await remoteOf(parts)];
  await Promise.all(
    Array.from({ length: 18 }, (_, at) => shops[at % 3].push({ patch: value(`n${at}`, at) })),
  );
  expect(parts.registry.manifest().modules).toHaveLength(21);
  expect((await failureOf((await remoteOf(parts, 'viewer')).push({ patch: {} }))).code).toBe('forbidden');
});

test('a patch that a push or a forced rollback passes is applied on top of it', async () => {
  const { registry, join } = await fleet();
  const web = await join('web');
  await registry.push({ files });
  const waiting = registry.push({ patch: value('a', 2) }, { minTargets: 2 });
  await expect.poll(() => registry.status().waiting).toMatchObject([{ waitsFor: 'targets' }]);
  const behind = await failureOf(registry.push({ patch: value('a', 9) }, { waitTimeoutMs: 1 }));
  expect(behind).toMatchObject({
    code: 'timeout',
    message: expect.stringContaining('behind an earlier push'),
  });
  await registry.push({ files: { ...files, ...value('b', 2) } });
  await join('second');
  await waiting;
  expect(read(web)).toEqual([2, 2]);

  const begun = await registry.prepare({ patch: value('b', 7) });
  const queued = registry.push({ patch: value('b', 3) });
  await registry.rollback(1, { force: true });
  expect((await failureOf(registry.commit(begun))).code).toBe('discarded');
  await queued;
  expect(read(web)).toEqual([1, 3]);
});

test('prepared inputs are kept by a commit alone', async () => {
  const { registry, join } = await fleet();
  const web = await join('web');
  await registry.push({ files: typed });
  const prepare = (text) => registry.prepare({ patch: { 'note.txt': text } });
  await registry.commit(await prepare('committed'));
  await registry.discard(await prepare('discarded'));
  const overtaken = await prepare('stale');
  await registry.push({ patch: useAll });
  expect((await failureOf(registry.commit(overtaken))).code).toBe('stale-handle');
  expect(read(web)).toEqual([1, 20, 'committed']);
});

async function patchesAfterRollbackAndImport(options) {
  const first = await fleet({ keep: 2 });
  await first.registry.push({ files: typed }, { minTargets: 0 });
  await first.registry.push({ files }, { minTargets: 0 });
  await first.registry.rollback();
  const backup = path.join(folder(), 'backup');
  await exportStore(backup, { dataDir: first.dataDir });
  await importStore(backup, options);
  const { registry, join } = await fleet(options);
  const web = await join('web');
  const { digest } = await registry.push({ patch: useAll });
  expect([read(web), digest]).toEqual([
    allUsed,
    (await build({ files: { ...typed, ...useAll } })).manifest.digest,
  ]);
}

test('a rollback brings its inputs back, and an export holds them', () =>
  patchesAfterRollbackAndImport({ dataDir: folder() }));

test.skipIf(skipPostgres)('so does PostgreSQL', async () => {
  const postgres = await startPostgres();
  onTestFinished(() => postgres.close());
  await patchesAfterRollbackAndImport({ store: await postgres.createDatabase() });
});

describe('on a generation from a folder', () => {
  test('a patch gives what the same edit to the folder does, though the folder is gone', async () => {
    const main = "import '../host/db'; import '#one'; export const read = () => [];";
    const make = (more) => {
      const dir = project(
        {
          'tsconfig.json':
            '{ "extends": "shared/strict", "compilerOptions": { "paths": { "@/*": ["./logic/lib/*"] } } }',
          'configs/strict.json':
            '{ "compilerOptions": { "module": "commonjs", "target": "es2022", "lib": ["es5"] } }',
          'typings/levels.d.ts': typed['levels.d.ts'],
          'host/db.ts': 'export const password = "hunter2";',
          'logic/local.d.ts': 'declare const enum Local { A = 5 }',
          'logic/lib/one.ts': 'export const one = Level.Low;',
          'logic/scripts/seed.ts': 'export const password = "hunter2";',
          'logic/main.ts': main,
          ...more,
        },
        { typescript: 6, manifest: { imports: { '#one': './logic/lib/one.ts' }, scripts: { a: 'hunter2' } } },
      );
      fs.symlinkSync(path.join(dir, 'configs'), path.join(dir, 'node_modules/shared'), 'junction');
      fs.symlinkSync('lib/one.ts', path.join(dir, 'logic/alias.ts'));
      return path.join(dir, 'logic');
    };
    const options = { exclude: ['scripts'] };
    const first = await fleet();
    const dir = make();
    expect(Buffer.from((await build(dir, options)).inputs.bytes).toString()).not.toContain('hunter2');
    await (await remoteOf(first)).push(dir, { ...options, minTargets: 0 });
    await first.orchestrator.close();
    fs.rmSync(path.dirname(dir), { recursive: true });

    const { registry } = await fleet({ dataDir: first.dataDir });
    const edits = [
      { 'main.ts': `${main} import { one } from '@/one'; export const all = [one, Level.High, Local.A];` },
      { 'scripts/new.ts': 'excluded (', 'local.d.ts': 'declare const enum Local { A = 6 }' },
    ];
    const edited = {};
    for (const patch of edits) {
      for (const [name, text] of Object.entries(patch)) edited[`logic/${name}`] = text;
      expect(await registry.push({ patch }, { minTargets: 0 })).toMatchObject({
        digest: (await build(make(edited), options)).manifest.digest,
        changes: { added: [], changed: ['main.ts'], removed: [] },
        warnings: [],
      });
    }
    const outside = registry.push({ patch: { 'main.ts': "import '../host/other.js';" } }, { minTargets: 0 });
    await expect(outside).rejects.toThrow('outside the files given');
  });

  test("a module built with a package's types stays as it is, and a change to it is warned of", async () => {
    const main = (n) => `import { Kind } from 'kinds'; export const read = () => [Kind.Gold, ${n}];`;
    const dir = project(
      {
        'node_modules/kinds/index.d.ts': 'export declare const enum Kind { Gold = 7 }',
        'logic/main.ts': main(1),
        'logic/a.ts': 'export const a = 1;',
      },
      { typescript: 6 },
    );
    const { registry, join } = await fleet();
    const web = await join('web');
    await registry.push(path.join(dir, 'logic'));
    expect(await registry.push({ patch: value('a', 2) })).toMatchObject({
      changes: { changed: ['a.ts'] },
      warnings: [],
    });
    expect(read(web)).toEqual([7, 1]);
    await web.close();
    const { warnings } = await registry.push({ patch: { 'main.ts': main(2) } }, { minTargets: 0 });
    expect(warnings).toMatchObject([
      { message: expect.stringMatching(/^main.ts may be compiled differently/) },
    ]);
  });

  test('a watched folder can be patched, and a bundle with no inputs once it is pushed with them', async () => {
    const { registry, join } = await fleet();
    const web = await join('web');
    const dir = folder(files);
    await registry.push({ ...(await build(dir)), inputs: undefined });
    await expect(registry.push({ patch: value('a', 2) })).rejects.toThrow('Push all its files once');
    const watcher = await registry.watch(dir);
    await registry.push({ patch: value('a', 2) });
    writeFiles(dir, value('b', 2));
    await expect.poll(() => read(web)).toEqual([1, 2]);
    await watcher.close();
    await registry.push({ patch: value('a', 3) });
    expect(read(web)).toEqual([3, 2]);
  });
});

test('the simulated fleet takes both, and a patch that waits outlives its term', async () => {
  const simulated = await createFleet();
  onTestFinished(() => simulated.close());
  const web = await simulated.join('web');
  await simulated.push({ files });
  await simulated.push({ patch: value('a', 2) });
  const waiting = simulated.registry.push({ patch: value('b', 2) }, { minTargets: 2 });
  await simulated.advance(100);
  const { core, session } = simulated.leader.run;
  await simulated.until(core.leadership.raiseAbove(session.term.epoch));
  await simulated.join('second');
  await simulated.until(waiting);
  await simulated.heal();
  expect(read(web.agent)).toEqual([2, 2]);
});

test('attach takes both', async () => {
  const { orchestrator, url, join } = await fleet();
  const web = await join('web');
  const env = { ROOTSWAP_URL: url, ROOTSWAP_TOKEN: await orchestrator.createToken({ role: 'operator' }) };
  const { child, exited, lines } = launch([cli, 'attach', '--registry', 'shop'], { env });
  const commands = [{ files }, { patch: value('a', 2) }, {}].map((source) => ({
    command: 'push',
    ...source,
  }));
  child.stdin.write(
    [...commands, { command: 'quit' }].map((command) => `${JSON.stringify(command)}\n`).join(''),
  );
  await exited;
  expect(read(web)).toEqual([2, 1]);
  expect(lines.join()).toContain('push needs one of');
});

test("the page's program prints what its comments say, and writes nothing", async () => {
  const [, code] = /```js\n(.*?)```/s.exec(fs.readFileSync(path.join(checkout, 'docs/memory.md'), 'utf8'));
  const cwd = folder({ 'main.js': code, 'package.json': '{ "type": "module" }', 'node_modules/.keep': '' });
  fs.symlinkSync(checkout, path.join(cwd, 'node_modules/rootswap'), 'junction');
  const said = [...code.matchAll(/; \/\/ (.*)/g)].map(([, line]) => line);
  expect(await finish(['main.js'], { cwd })).toMatchObject({ code: 0, text: said.join('\n') });
  expect(fs.readdirSync(cwd).sort()).toEqual(['main.js', 'node_modules', 'package.json']);
});
