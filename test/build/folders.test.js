import fs from 'node:fs';
import { pathToFileURL } from 'node:url';
import { describe, expect, test } from 'vitest';
import { build } from '../../src/build/index.js';
import { checkArtifact } from '../../src/model/artifact.js';
import { RootswapError } from '../../src/model/errors.js';
import { findModule } from '../../src/model/manifest.js';
import { folder, writeFiles } from '../support/folder.js';
import * as workload from '../support/workload.mjs';
import { inProcess, namesOf, refusal, sourceOf, wiringOf } from './support.js';

const each = (names, text = '1;') => Object.fromEntries(names.map((name) => [name, text]));

describe('what a bundle takes', () => {
  const sources = ['a.cjs', 'a.cts', 'a.js', 'a.json', 'a.jsx', 'a.mjs', 'a.mts', 'a.ts', 'a.tsx', 'b/c.ts'];
  const setAside = [
    ...['a.test.ts', 'a.spec.js', '__tests__/a.ts', 'a.d.ts', 'a.d.mts', 'node_modules/p/index.js', 'a.md'],
    ...['.hidden.ts', '.cache/a.ts', 'a.ts~', '#a.ts#', '.a.ts.swp', 'a.ts.orig', '._a.ts', '4913'],
  ];
  const files = {
    ...each(sources, '1'),
    ...each(setAside, ''),
    ...each(['package.json', 'package-lock.json', 'tsconfig.json', 'tsconfig.build.json'], '{}'),
  };

  test('every source file, and no test, declaration, dotfile, package, configuration or litter', async () => {
    const dir = folder(files);
    fs.symlinkSync('someone@host.123', `${dir}/.#a.ts`);
    const bundle = await build(dir);
    expect(namesOf(bundle)).toEqual(sources);
    for (const entry of bundle.manifest.modules) {
      checkArtifact(bundle.artifacts.get(entry.artifact), entry, 'node', 'stage');
    }
  });

  test('a file that is set aside, once something imports it', async () => {
    const wanted = ['.cache/a.ts', '__tests__/a.ts', 'a.md', 'a.test.ts', 'node_modules/p/index.js'];
    const main = wanted.map((name) => `import './${name}';`).join('\n');
    const bundle = await build(folder({ ...files, 'main.js': main }));
    expect(namesOf(bundle)).toEqual([...sources, ...wanted, 'main.js'].sort());
  });

  test('include adds files, and exclude wins over it', async () => {
    const options = {
      include: ['./*.md', '.cache', '__tests__/', '**/*.js'],
      exclude: ['b', 'a.*s', '*.?sx'],
    };
    expect(namesOf(await build(folder(files), options))).toEqual([
      '.cache/a.ts',
      '__tests__/a.ts',
      'a.json',
      'a.md',
    ]);
  });

  test('an excluded file still comes when it is imported', async () => {
    const dir = folder({ 'a.js': "import './lib/b.js';", 'lib/b.js': '', 'lib/c.js': 'not code (' });
    expect(namesOf(await build(dir, { exclude: ['lib'] }))).toEqual(['a.js', 'lib/b.js']);
  });

  test('entries take only what they reach, lazily too', async () => {
    const dir = folder({
      'api/index.ts': "import '../a.js'; export const later = () => import('../b.js');",
      ...each(['a.ts', 'b.ts', 'extra.ts']),
      'broken.ts': 'const = ;',
    });
    expect(namesOf(await build(dir, { entries: ['api'] }))).toEqual(['a.ts', 'api/index.ts', 'b.ts']);
    expect(namesOf(await build(dir, { entries: ['a'], include: ['ex*'] }))).toEqual(['a.ts', 'extra.ts']);
    expect((await refusal(dir, { entries: ['nope'] })).message).toContain('Cannot find the entry nope');
    expect((await refusal(dir, { entries: ['../x.js'] })).message).toContain('not inside the folder');
  });

  test('an excluded script that is imported only as text is not compiled', async () => {
    const dir = folder({
      'a.js': "export { default } from './client.js' with { type: 'text' };",
      'client.js': 'const {{name}} = 1;',
    });
    expect(sourceOf(await build(dir, { exclude: ['client.js'] }), 'client.js')).toBe('const {{name}} = 1;');
  });

  test('names with spaces, signs and any letters, and those of Object.prototype', async () => {
    const names = ['__proto__.ts', 'a b.ts', 'c#.ts', 'constructor.ts', '100%.ts', 'цены/日本.ts'];
    const specifiers = [
      './__proto__',
      './a%20b.js',
      './c%23.js',
      './constructor.js',
      './100%.js',
      './цены/日本',
    ];
    const main = [...specifiers, './a b.js', './c#.js']
      .map((specifier) => `import '${specifier}';`)
      .join('\n');
    const dir = `${folder()}/my #1 папка 5%`;
    const bundle = await build(pathToFileURL(writeFiles(dir, { ...each(names), 'main.ts': main })));
    expect(wiringOf(bundle, 'main.ts')).toEqual(names.sort());
  });
});

describe('symbolic links', () => {
  test('a linked file or directory is named by its place in the folder, and finds its own neighbours', async () => {
    const dir = folder({
      'logic/main.js': "import './one.js'; import './shared/a.js';",
      'elsewhere/real.js': "import './neighbour.js';",
      'elsewhere/neighbour.js': '',
      'common/a.js': "import './b.js';",
      'common/b.js': '',
    });
    fs.symlinkSync('../elsewhere/real.js', `${dir}/logic/one.js`);
    fs.symlinkSync('../common', `${dir}/logic/shared`);
    fs.symlinkSync('logic', `${dir}/current`);
    const bundle = await build(`${dir}/current`);
    expect(namesOf(bundle)).toEqual(['main.js', 'one.js', 'shared/a.js', 'shared/b.js']);
    expect(wiringOf(bundle, 'main.js')).toEqual(['one.js', 'shared/a.js']);
    expect(wiringOf(bundle, 'shared/a.js')).toEqual(['shared/b.js']);
    expect(wiringOf(bundle, 'one.js')).toEqual(['original:../elsewhere/neighbour.js']);
  });

  test('a second name for a module leads to the same instance', async () => {
    const dir = folder({
      'v2.ts': 'export default 2; export const n = 2;',
      'main.js': "import './current.ts';",
    });
    fs.symlinkSync('v2.ts', `${dir}/current.ts`);
    const bundle = await build(dir);
    expect(wiringOf(bundle, 'main.js')).toEqual(['v2.ts']);
    expect(wiringOf(bundle, 'current.ts')).toEqual(['v2.ts']);
    expect(findModule(bundle.manifest, 'current.ts').exports).toContain('default');
  });

  test('links into a hidden directory, as in a Kubernetes volume, give the names', async () => {
    const dir = folder({ '..2026/a.js': "import './b.js';", '..2026/b.js': '' });
    fs.symlinkSync('..2026', `${dir}/..data`);
    for (const name of ['a.js', 'b.js']) fs.symlinkSync(`..data/${name}`, `${dir}/${name}`);
    const bundle = await build(dir);
    expect([namesOf(bundle), wiringOf(bundle, 'a.js')]).toEqual([['a.js', 'b.js'], ['b.js']]);
  });

  test('a loop is passed over, and a broken link is named', async () => {
    const dir = folder({ 'logic/sub/a.js': '', 'other.js': '' });
    fs.symlinkSync('..', `${dir}/logic/sub/up`);
    fs.symlinkSync('..', `${dir}/logic/above`);
    expect(namesOf(await build(`${dir}/logic`))).toEqual(['sub/a.js']);
    fs.symlinkSync('nowhere.js', `${dir}/logic/b.js`);
    expect((await refusal(`${dir}/logic`)).message).toMatch(/^b\.js .*broken link/);
  });
});

describe('refusals', () => {
  test('a folder that is missing, a file, or without modules', async () => {
    const dir = folder({ 'README.md': '', 'a.test.js': '', 'package.json': '{}' });
    expect(await refusal(`${dir}/nope`)).toMatchObject({ code: 'folder-missing', phase: 'build' });
    expect((await refusal(`${dir}/README.md`)).message).toContain('is a file');
    expect(await refusal(dir)).toMatchObject({ code: 'folder-empty', message: expect.stringContaining(dir) });
  });

  test('a syntax error has its module, place and frame, and other bad modules are named', async () => {
    const error = await refusal(folder({ 'lib/a.ts': 'let a: number;\nconst = 1;\n', 'z.js': '(' }));
    expect(error).toBeInstanceOf(RootswapError);
    expect(error).toMatchObject({
      code: 'build-failed',
      module: 'lib/a.ts',
      location: { line: 2, column: 7 },
    });
    expect(error.message).toMatch(/lib\/a\.ts:2:7.*Also failing: z\.js/s);
    expect(error.frame).toContain('> 2 | const = 1;');
  });

  test('a module or a bundle past its limit, counting what is imported', async () => {
    const dir = folder({ 'a.js': "import './b.txt';", 'b.txt': 'x'.repeat(100), 'c.js': '' });
    await build(dir, { limits: { moduleBytes: 100, bundleModules: 3 } });
    expect(await refusal(dir, { limits: { moduleBytes: 99 } })).toMatchObject({
      code: 'limit-exceeded',
      module: 'b.txt',
    });
    for (const bundleModules of [1, 2]) {
      expect((await refusal(dir, { limits: { bundleModules } })).message).toContain('limits.bundleModules');
    }
  });

  test('a file whose name could lead out of a folder elsewhere', async () => {
    expect((await refusal(folder({ 'a\\..\\b.js': '' }))).code).toBe('invalid-name');
  });

  test.each([
    { include: '*.ts' },
    { exclude: [''] },
    { exclude: ['!a.js'] },
    { include: ['../x'] },
    { entries: [1] },
    { limits: { moduleBytes: NaN } },
  ])('the options %j', async (options) => {
    expect((await refusal(folder({ 'a.js': '' }), options)).code).toBe('invalid-option');
  });

  test('a folder that never stops changing', async () => {
    const dir = folder(each(Array.from({ length: 20 }, (_, at) => `m${at}.js`)));
    let turn;
    let stamp = 0;
    (function rewrite() {
      stamp++;
      for (const name of fs.readdirSync(dir)) fs.writeFileSync(`${dir}/${name}`, `${stamp};`);
      turn = setImmediate(rewrite);
    })();
    const error = await refusal(dir).finally(() => clearImmediate(turn));
    expect(error.code).toBe('folder-changed');
  });
});

describe('the manifest and the cache', () => {
  const files = {
    'a.ts': "import { b } from './b'; export const a: number = b;",
    'b.ts': 'export let b = 1;',
  };

  test('do not depend on where the folder lies or on the order of its files', async () => {
    const reversed = Object.fromEntries(Object.entries(files).reverse());
    const [one, other] = [await build(folder(files)), await build(writeFiles(`${folder()}/x/y`, reversed))];
    expect(other.manifest).toEqual(one.manifest);
  });

  test('see a change that keeps size and time, and keep the objects of the other modules', async () => {
    const dir = folder(files);
    fs.utimesSync(`${dir}/b.ts`, 1000, 1000);
    const before = await build(dir);
    fs.writeFileSync(`${dir}/b.ts`, 'export let b = 2;');
    fs.utimesSync(`${dir}/b.ts`, 1000, 1000);
    const after = await build(dir);
    expect(sourceOf(after, 'b.ts')).toBe('export let b = 2;');
    const [a] = before.manifest.modules;
    expect(after.manifest.modules[0]).toBe(a);
    expect(after.artifacts.get(a.artifact)).toBe(before.artifacts.get(a.artifact));
    expect(after.artifacts.size).toBe(2);
  });

  test('rewire an unchanged module when the file that it finds is another', async () => {
    const dir = folder({ 'a.js': "import './b';", 'b/index.js': '' });
    expect(wiringOf(await build(dir), 'a.js')).toEqual(['b/index.js']);
    writeFiles(dir, { 'b.js': '' });
    expect(wiringOf(await build(dir), 'a.js')).toEqual(['b.js']);
  });

  test('compile again when a base tsconfig changes', async () => {
    const base = (jsxImportSource) =>
      JSON.stringify({ compilerOptions: { jsx: 'react-jsx', jsxImportSource } });
    const dir = folder({
      'base.json': base('one'),
      'tsconfig.json': '{ "extends": "./base.json" }',
      'src/a.tsx': 'export const a = <b />;',
    });
    expect(wiringOf(await build(`${dir}/src`), 'a.tsx')).toEqual(['original:one/jsx-runtime']);
    writeFiles(dir, { 'base.json': base('two') });
    expect(wiringOf(await build(`${dir}/src`), 'a.tsx')).toEqual(['original:two/jsx-runtime']);
  });

  test('lose nothing to a build that fails', async () => {
    const dir = folder(files);
    const before = await build(dir, { entries: ['a'] });
    writeFiles(dir, { 'a.ts': '(' });
    await refusal(dir, { entries: ['a'] });
    writeFiles(dir, files);
    expect((await build(dir, { entries: ['a'] })).manifest.modules[1]).toBe(before.manifest.modules[1]);
  });

  test('hold one state of a folder that changes during the build', async () => {
    const dir = folder({ 'a.js': "import './z.test.js'; // 1", 'z.test.js': '// 1' });
    writeFiles(dir, each(Array.from({ length: 20 }, (_, at) => `m${at}.js`)));
    await build(folder(files));
    const building = build(dir);
    // The build yields between its batches: after it has read a.js, and before it reads what that imports.
    setImmediate(() => writeFiles(dir, { 'a.js': "import './z.test.js'; // 2", 'z.test.js': '// 2' }));
    const bundle = await building;
    expect(sourceOf(bundle, 'a.js').at(-1)).toBe(sourceOf(bundle, 'z.test.js').at(-1));
  });

  test('are the same from worker threads, which let the process end', async () => {
    const dir = folder();
    const digest = await inProcess(`
      let bundle;
      for (const stamp of [1, 2, 3, 4]) {
        for (const copy of ['/a', '/b']) workload.write(${JSON.stringify(dir)} + copy, workload.ALL, stamp);
        bundle = await build(${JSON.stringify(dir)});
      }
      console.log(JSON.stringify(bundle.manifest.digest));
    `);
    const { manifest } = await build(dir);
    expect([manifest.modules.length, manifest.digest]).toEqual([workload.ALL.length * 2, digest]);
  });

  const builds = Number(process.env.ROOTSWAP_BUILDS ?? 600);
  test(`do not grow the heap over ${builds} builds, a third of them refused`, async () => {
    const script = `
      const dir = ${JSON.stringify(folder())};
      async function heapAfter(from, to) {
        for (let stamp = from; stamp < to; stamp++) {
          const text = \`export default \${stamp % 3 ? '' : '('}"\${String(stamp).repeat(5000)}";\`;
          fs.writeFileSync(dir + '/a.js', text);
          await build(dir).catch(() => {});
        }
        gc();
        gc();
        const { heapUsed, arrayBuffers } = process.memoryUsage();
        return heapUsed + arrayBuffers;
      }
      const warm = await heapAfter(0, 150);
      console.log((await heapAfter(150, 150 + ${builds})) - warm);
    `;
    expect(await inProcess(script, ['--expose-gc'])).toBeLessThan(2 * 1024 * 1024);
  });
});
