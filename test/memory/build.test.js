import path from 'node:path';
import { expect, test } from 'vitest';
import { build } from '../../src/index.ts';
import { refusal, sourceOf } from '../build/support.js';
import { folder } from '../support/folder.js';
import { finish, project } from '../support/launch.js';
import { corpus } from '../typescript/corpus.js';
import { folderWithTypeScript, outcomeOf } from './support.js';

const json = JSON.stringify;
const asWindowsSavesIt = (text) => `\ufeff${text.replaceAll('\n', '\r\n')}`;

const cases = {
  'every kind of file': [
    {
      'main.ts': asWindowsSavesIt(`import query from './q.sql' with { type: 'text' };
        import logo from './logo.png'; import './a b%23.js?v=1'; import '@/lib'; import '#data'; import 'semver';
        import { type T } from './types.js'; export default [query, logo];`),
      'q.sql': 'select 1',
      'logo.png': new Uint8Array([0, 255]),
      'a b#.js': "module.exports = require('./lib/index.cjs');",
      'lib/index.cjs': "try { require('./optional'); } catch {}",
      'lib/view.tsx': 'export const view = <p />;',
      'wide.js': Buffer.from('\ufeffexport const wide = "é";', 'utf16le'),
      'data.json': '{ "a": 1 }',
      'types.d.ts': 'export type T = 1;',
      'main.test.ts': 'not code',
      '.hidden.js': 'not code',
      ['__proto__']: 'not code',
      'package.json': json({ imports: { '#data': './data.json' } }),
      'tsconfig.json': asWindowsSavesIt('{ // aliases\n"extends": "./tsconfig.base", }'),
      'tsconfig.base.json': json({ compilerOptions: { paths: { '@/*': ['./*'] }, jsx: 'react' } }),
    },
  ],
  'imports that name tsc output': [
    {
      'src/main.ts': "import '#b';",
      'src/b.ts': '',
      'package.json': json({ type: 'module', imports: { '#*': './dist/*.js' } }),
      'tsconfig.json': json({ compilerOptions: { outDir: 'dist', rootDir: 'src' } }),
    },
  ],
  'include, exclude and entries': [
    { 'a.js': "import './b.js';", 'b.js': '', 'c.js': '(', 'd.sql': '', 'e.sql': '' },
    { entries: ['a'], include: ['*.sql'], exclude: ['e.sql'] },
  ],
  'a whole app': [
    { 'src/main.ts': "import './b';", 'src/b.ts': '', 'a.log': '', '.gitignore': '*.log', '.env': 'A=1' },
    { app: 'src/main' },
  ],
  'a missing entry of an app': [{ 'a.js': '' }, { app: 'b.js' }, 'build-failed'],
  'a syntax error': [{ 'a.ts': 'export const a = ;', 'b.js': '(' }, {}, 'build-failed'],
  'a missing file': [{ 'a.ts': "import './B.js';", 'b.ts': '' }, {}, 'build-failed'],
  'a missing alias': [{ 'a.ts': "import '#b';", 'package.json': '{}' }, {}, 'build-failed'],
  'a broken tsconfig': [
    { 'a.ts': '', 'tsconfig.json': '{\n "compilerOptions": { "jsx" } }' },
    {},
    'build-failed',
  ],
  'a mistyped option': [{ 'a.ts': '', 'tsconfig.json': '{ "include": "src" }' }, {}, 'build-failed'],
  'a tsconfig in UTF-16': [
    { 'a.ts': '', 'tsconfig.json': Buffer.from('\ufeff{}', 'utf16le') },
    {},
    'build-failed',
  ],
  'a broken package.json': [{ 'a.js': '', 'package.json': '{' }, {}, 'build-failed'],
  'no files': [{}, {}, 'folder-empty'],
  'no modules': [{ 'a.d.ts': '' }, {}, 'folder-empty'],
  'a large file': [{ 'a.js': '// ééé' }, { limits: { moduleBytes: 8 } }, 'limit-exceeded'],
  'many files': [{ 'a.js': '', 'b.js': '' }, { limits: { bundleModules: 1 } }, 'limit-exceeded'],
  'a bad option': [{ 'a.js': '' }, { include: 'a' }, 'invalid-option'],
};

test.each(Object.keys(cases))('%s: memory gives what a folder does', async (name) => {
  const [files, options, code] = cases[name];
  const expected = await outcomeOf(folderWithTypeScript(files), options);
  expect(expected.code, expected.message).toBe(code);
  expect(await outcomeOf({ files }, options)).toEqual(expected);
});

test("projects that need TypeScript's own output get it, also when they are built at once", async () => {
  const projects = Object.values(corpus).flatMap(({ files, options, manifest = {} }) => {
    const compilerOptions = { target: 'es2022', module: 'commonjs', lib: ['es5'], types: [], ...options };
    const all = { 'package.json': json(manifest), 'tsconfig.json': json({ compilerOptions }), ...files };
    return Object.values(files).some((text) => /from '(\.\.\/)+(node_modules|\.\.)/.test(text)) ? [] : all;
  });
  const inMemory = await Promise.all(projects.map((files) => outcomeOf({ files })));
  expect(inMemory.filter(({ manifest }) => manifest).length).toBeGreaterThan(20);
  for (const [at, files] of projects.entries())
    expect(inMemory[at], Object.keys(files).join()).toEqual(await outcomeOf(folderWithTypeScript(files)));
});

test('only what changed is compiled again, and a later change to the values does not reach a build', async () => {
  const bytes = Buffer.from('export const b = 1;');
  const files = new Map(Object.entries({ 'a.ts': 'export const a: number = 1;', 'b.ts': bytes }));
  const building = build({ files });
  bytes.fill(' ');
  files.set('b.ts', 'export const b = 2;');
  const [first, second] = [await building, await build({ files })];
  expect([first, second].map((bundle) => sourceOf(bundle, 'b.ts'))).toEqual([
    'export const b = 1;',
    'export const b = 2;',
  ]);
  expect(second.manifest.modules[0]).toBe(first.manifest.modules[0]);
});

test.each([
  ...[
    '',
    '/a.js',
    './a.js',
    '../a.js',
    'a/../b.js',
    'a//b.js',
    'a/',
    'a\\b.js',
    'C:/a.js',
    'a\0.js',
    '\ud800.js',
  ].map((name) => [{ files: { [name]: '' } }, 'invalid-name', `${json(name)} cannot name a file`]),
  [{ files: new Map([[5, '']]) }, 'invalid-name', '5 cannot name a file'],
  [{ files: { 'a.js': '', 'a.js/b.js': '' } }, 'invalid-name', 'a.js cannot be both a file and a directory'],
  [{ files: { 'a/b.js': '', a: '' } }, 'invalid-name', 'a cannot be both a file and a directory'],
  [{ files: { 'a.js': null } }, 'invalid-option', 'a.js must be a string or a Uint8Array, not null'],
  [{ files: { 'a.js': undefined } }, 'invalid-option', 'not undefined'],
  [{ files: { 'a.json': { a: 1 } } }, 'invalid-option', 'not a value of type Object'],
  [{ files: { 'a.js': '"\ud83d"' } }, 'invalid-option', 'half of a surrogate pair'],
  ...[['a.js'], 'a.js', null, undefined].map((files) => [
    { files },
    'invalid-option',
    'files must be an object or a Map',
  ]),
  [{ files: {}, exclude: [] }, 'invalid-option', 'such as "exclude". Options are the next argument'],
  [{ files: {}, patch: {} }, 'invalid-option', 'either files or patch'],
  [{ patch: {} }, 'invalid-option', 'give it to registry.push'],
])('bad input is refused by name (%#)', async (source, code, words) => {
  expect(await refusal(source)).toMatchObject({ code, message: expect.stringContaining(words) });
});

test('nothing resolves outside the files given', async () => {
  const real = path.join(folder({ 'real.js': '' }), 'real.js');
  for (const specifier of [
    '../real.js',
    './lib/../../real',
    '..',
    'semver/../../real.js',
    real,
    `file://${real}`,
  ]) {
    for (const text of [`import ${json(specifier)};`, `try { require(${json(specifier)}); } catch {}`]) {
      expect(await refusal({ files: { 'a.js': text } })).toMatchObject({
        code: 'build-failed',
        location: { file: 'a.js', line: 1 },
        message: expect.stringContaining('outside the files given'),
      });
    }
  }
});

test("a build neither reads its working directory's files and configuration, nor writes any", async () => {
  const cwd = folder({ 'b.ts': '', 'package.json': '{', 'tsconfig.json': '{', 'base.json': '{' });
  const tsconfig = json({
    extends: ['./base.json', path.join(cwd, 'base.json')],
    compilerOptions: { module: 'commonjs' },
  });
  const script = `
    const { build } = await import(${json(path.join(project, 'dist/src/index.js'))});
    const files = { 'a.ts': 'export const a = 1;', 'tsconfig.json': ${json(tsconfig)} };
    const { manifest } = await build({ files });
    const error = await build({ files: { 'a.ts': "import './b';" } }).catch((error) => error);
    console.log(JSON.stringify([manifest.modules.length, error.message]));`;
  const permission = process.allowedNodeEnvironmentFlags.has('--permission')
    ? '--permission'
    : '--experimental-permission';
  const flags = [
    permission,
    '--allow-fs-read=*',
    '--allow-addons',
    '--allow-worker',
    '--allow-child-process',
  ];
  const { json: printed, text } = await finish([...flags, '--input-type=module', '-e', script], { cwd });
  expect(text).toContain('Cannot find');
  expect(printed()).toEqual([1, expect.stringContaining('Cannot find "./b"')]);
});
