import { describe, expect, test } from 'vitest';
import { build } from '../../src/build/index.js';
import { folder } from '../support/folder.js';
import { refusal, wiringOf } from './support.js';

const project = {
  'package.json': JSON.stringify({
    name: 'shop',
    exports: { './db': './lib/db.js', './one': './src/one.ts' },
    imports: {
      '#one': './src/one.js',
      '#db': './lib/db.js',
      '#dep': 'dep',
      '#gone': './src/gone.js',
      '#by': { require: './src/both.js', import: './src/one.ts' },
    },
  }),
  'tsconfig.json':
    '\uFEFF{\r\n// aliases\r\n"compilerOptions": { "paths": { "@/*": ["./src/*"], "@lib/*": ["./lib/*"], }, },\r\n}',
  'node_modules/dep/index.js': '',
  'lib/db.js': '',
  'lib/util/index.ts': '',
  ...Object.fromEntries(
    ['one.ts', 'view.tsx', 'esm.mts', 'old.cts', 'both.ts', 'both.js', 'config.ts', 'dir/index.ts']
      .concat('types.d.ts', 'dir.d.ts', 'addon.node', 'page.html')
      .map((name) => [`src/${name}`, '']),
  ),
  'src/config.json': '{}',
};

const buildWith = (name, text) => build(`${folder({ ...project, [`src/${name}`]: text })}/src`);

test.each([
  ['./one.js', 'one.ts'],
  ['./one.ts', 'one.ts'],
  ['./one', 'one.ts'],
  ['./one.js?v=2', 'one.ts'],
  ['../src/one.js', 'one.ts'],
  ['./view.js', 'view.tsx'],
  ['./esm.mjs', 'esm.mts'],
  ['./old.cjs', 'old.cts'],
  ['./both.js', 'both.ts'],
  ['./config', 'config.ts'],
  ['./config.json', 'config.json'],
  ['./dir', 'dir/index.ts'],
  ['./types.js', 'types.d.ts'],
  ['./page.html', 'page.html'],
  ['@/one', 'one.ts'],
  ['#one', 'one.ts'],
  ['#by', 'one.ts'],
  ['shop/one', 'one.ts'],
  ['fs', 'original:fs'],
  ['node:fs', 'original:node:fs'],
  ['dep', 'original:dep'],
  ['not-installed/sub', 'original:not-installed/sub'],
  ['#dep', 'original:#dep'],
  ['#db', 'original:#db'],
  ['shop/db', 'original:shop/db'],
  ['../lib/db.js', 'original:../lib/db.js'],
  ['../lib/db', 'original:../lib/db.js'],
  ['../lib/only-on-the-target.js', 'original:../lib/only-on-the-target.js'],
  ['@lib/util', 'original:../lib/util/index.js'],
  ['./addon.node', 'original:./addon.node'],
])('TypeScript that imports %s gets %s', async (specifier, expected) => {
  expect(wiringOf(await buildWith('main.ts', `import '${specifier}';`), 'main.ts')).toEqual([expected]);
});

test('JavaScript prefers JavaScript, and require has its own condition', async () => {
  expect(wiringOf(await buildWith('main.js', "import './both.js';"), 'main.js')).toEqual(['both.js']);
  expect(wiringOf(await buildWith('main.js', "require('#by');"), 'main.js')).toEqual(['both.js']);
});

describe('a missing file', () => {
  test('is refused at the place that asks for it', async () => {
    const error = await refusal(folder({ 'lib/a.ts': "type A = 1;\r\nimport { b } from './b.js';\r\nb();" }));
    expect(error).toMatchObject({
      code: 'build-failed',
      phase: 'build',
      module: 'lib/a.ts',
      location: { file: 'lib/a.ts', line: 2, column: 19 },
      message: 'lib/a.ts:2:19: Cannot find "./b.js". The folder has no such file.',
    });
    expect(error.frame).toContain("> 2 | import { b } from './b.js';");
  });

  test.each([
    ["export * from './gone.js';", 'no such file'],
    ["export const later = () => import('./gone.js');", 'no such file'],
    ["import '#gone';", '"imports" entry'],
    ["import '@/gone';", '"paths" entry'],
    ["import './One.js';", 'called one.ts: letter case'],
    ["import './DIR';", 'called dir/index.ts'],
  ])('is refused in %s', async (text, why) => {
    await expect(buildWith('main.ts', text)).rejects.toThrow(why);
  });

  test('names the file whose accents are encoded another way', async () => {
    const error = await refusal(folder({ 'a.js': "import './caf\u00e9.js';", 'cafe\u0301.js': '' }));
    expect(error.message).toContain('accents must match');
  });

  test('is allowed inside try', async () => {
    const bundle = await buildWith('main.cjs', "try { require('./local'); } catch {}");
    expect(wiringOf(bundle, 'main.cjs')).toEqual(['original:./local']);
  });
});

test('names that differ only in case are two modules', async () => {
  const bundle = await build(
    folder({ 'main.js': "import './a.js'; import './A.js';", 'a.js': '', 'A.js': '' }),
  );
  expect(wiringOf(bundle, 'main.js')).toEqual(['A.js', 'a.js']);
});

describe('configuration that cannot be read', () => {
  const above = (name, content) => refusal(`${folder({ [name]: content, 'src/a.ts': '' })}/src`);

  test('a broken tsconfig is refused with its place', async () => {
    const error = await above('tsconfig.json', '{\n  "compilerOptions": { "jsx" }\n}');
    expect(error.message).toMatch(/^\.\.\/tsconfig\.json:2:\d+: /);
    expect(error.frame).toContain('> 2 |');
  });

  test('a tsconfig in UTF-16 is refused, not passed over', async () => {
    const error = await above('tsconfig.json', Buffer.from('\uFEFF{}', 'utf16le'));
    expect(error.message).toBe('../tsconfig.json is in UTF-16. Save it as UTF-8.');
  });

  test('a broken package.json is named', async () => {
    expect((await above('package.json', '{ "type": }')).message).toMatch(/^\.\.\/package\.json is not valid/);
  });
});

describe('an import with a query or fragment', () => {
  const files = { 'x.js': '', 'a#b.js': '', 'logo.svg': '<svg/>' };
  const warningsOf = async (text) => (await build(folder({ ...files, 'main.js': text }))).warnings;

  test.each([
    ["import './x.js?v=2';", '"./x.js?v=2" is ignored'],
    ["export * from './x.js#b';", '"./x.js#b" is ignored'],
    ["import('./x.js?a'); import('./x.js?b');", '"./x.js?a" (and 1 more) is ignored'],
  ])('%s is warned of, since Node would make another instance', async (text, said) => {
    expect(await warningsOf(`\n${text}`)).toMatchObject([
      { location: { file: 'main.js', line: 2 }, message: expect.stringContaining(said) },
    ]);
  });

  test.each(["import './a#b.js';", "import './logo.svg?raw';", "import 'dep?v=2';"])(
    '%s shares no instance that Node would not, and is not warned of',
    async (text) => expect(await warningsOf(text)).toBeUndefined(),
  );
});
