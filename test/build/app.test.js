import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { checkEngine } from '../../src/agent/staged-bundle.js';
import { build } from '../../src/build/index.js';
import { openApp } from '../../src/model/app.js';
import { ignoredBy } from '../../src/model/app-paths.js';
import { folder, writeFiles } from '../support/folder.js';
import { refusal, watched } from './support.js';

async function opened(dir, options) {
  const { manifest, artifacts } = await build(dir, { app: 'app.js', ...options });
  return openApp(manifest, (digest) => artifacts.get(digest));
}
const names = async (dir, options) => (await opened(dir, options)).files.map(({ name }) => name);
const empty = (list) => Object.fromEntries(list.split(/\s+/).map((name) => [name, '']));
const link = (dir, name, target) => fs.symlinkSync(target, path.join(dir, name));

describe("an app's bundle", () => {
  test('holds files as they are', async () => {
    const image = Buffer.from([0, 255, 254, 13, 10]);
    const odd = {
      'app.js': '\uFEFFa\r\n',
      'é #%[1].png': image,
      '.well-known/x': '',
      '.../a': '',
      run: '#!',
    };
    const dir = folder(odd);
    fs.chmodSync(path.join(dir, 'run'), 0o755);
    const { files } = await opened(dir);
    expect(files).toHaveLength(5);
    for (const { name, bytes, executable } of files) {
      expect(bytes).toEqual(Buffer.from(odd[name]));
      expect(executable).toBe(name === 'run');
    }
  });

  test('holds no secret, whatever include says or a link leads to', async () => {
    const cache = `a/cache/${'0a'.repeat(16)}`;
    const dir = folder({
      ...empty(`app.js .env a/.env.local a/.ENV a/.npmrc a/.git/config a/node_modules/x/i.js .rootswap/x
        data/store.db data/store.lock data/more store.db store.lock ${cache}/entry ${cache}/artifacts/1`),
      'pg/cli.json': JSON.stringify({ tokens: { operator: 'x' } }),
      'a/cli.json': '{}',
    });
    const targets = ['.env', 'a/.git', 'a/.git/config', 'data', 'data/more', `${cache}/entry`, 'pg/cli.json'];
    targets.forEach((target, at) => link(dir, `link${at}`, target));
    link(dir, 'outer', path.join(folder({ '.npmrc': '' }), '.npmrc'));
    const include = ['**', '.env', 'data', 'a/node_modules'];
    expect(await names(dir, { include })).toEqual(['a/cli.json', 'app.js']);
  });

  test('copies what a link leads to, and leaves to the target those that lead to ignored paths', async () => {
    const dir = folder({ ...empty('app.js views/a secret.key'), '.gitignore': '*.key' });
    const links = { again: 'views', key: 'secret.key', loop: '.', broken: 'gone', out: folder({ b: '' }) };
    for (const [name, target] of Object.entries(links)) link(dir, name, target);
    expect(await names(dir)).toEqual(['.gitignore', 'again/a', 'app.js', 'out/b', 'views/a']);
    expect(ignoredBy((await opened(dir)).description)('key', false)).toBe(true);
  });

  test('leaves out what git does', async () => {
    const paths = 'x.log X.LOG keep.log b/x.log b/keep.log a/x a/b/x a/b/x.log a/a/b/y a/y';
    const patterns = [
      '*.log',
      'keep.log',
      'b',
      'b/',
      '/b',
      'a/*',
      'a/**',
      '**/b/x',
      '*/',
      'x',
      'app/a/',
      'y ',
      '[xy]',
    ];
    const line = fc
      .tuple(fc.constantFrom('', '', '!'), fc.constantFrom(...patterns))
      .map((two) => two.join(''));
    const text = fc.array(line, { maxLength: 3 }).map((lines) => lines.join('\r\n'));
    const top = folder();
    const dir = writeFiles(path.join(top, 'app'), empty(`app.js ${paths}`));
    const git = (...args) => execFileSync('git', args, { cwd: dir, encoding: 'utf8' });
    git('init', '-q', top);
    const agrees = fc.asyncProperty(text, text, text, async (above, own, nested) => {
      writeFiles(top, {
        '.gitignore': `${above}\n!/app/`,
        'app/.gitignore': `\uFEFF${own}`,
        'app/a/.gitignore': nested,
      });
      const kept = git('ls-files', '-o', '--exclude-per-directory=.gitignore').trim().split('\n');
      expect(await names(dir)).toEqual(kept.sort());
    });
    await fc.assert(agrees, { seed: 1, numRuns: 150 });
  });

  test('takes no notice of a .gitignore above a folder that is in no repository', async () => {
    const top = folder({ ...empty('app/app.js app/a.log'), '.gitignore': '*.log' });
    expect(await names(path.join(top, 'app'))).toEqual(['a.log', 'app.js']);
  });

  test('takes what include names from ignored directories, less what exclude names', async () => {
    const dir = folder({
      ...empty('app.js out/css/a.css out/css/b.css out/x'),
      '.gitignore': 'out\n.gitignore',
    });
    for (const glob of ['out/css', '**/*.css', 'out/*/*.css'])
      expect(await names(dir, { include: [glob], exclude: ['**/b.css'] })).toEqual([
        'app.js',
        'out/css/a.css',
      ]);
  });

  test.each(['d[1]', 'dist/', 'dist/*', '/dist/**'])(
    'takes the directory of the entry despite %s',
    async (rule) => {
      const out = rule === 'd[1]' ? rule : 'dist';
      const files = empty(`${out}/src/main.js ${out}/b.js ${out}/.env logs/a`);
      const dir = folder({ ...files, '.gitignore': `${rule.replace('[', '\\[')}\nlogs` });
      const expected = ['.gitignore', `${out}/b.js`, `${out}/src/main.js`];
      expect(await names(dir, { app: `${out}/src/main` })).toEqual(expected);
    },
  );

  test.each([
    ['./bin/www', 'bin/www'],
    ['lib/server', 'lib/server.js'],
    ['lib', 'lib/index.js'],
    ['.', 'lib/server.js'],
  ])('finds the entry %s', async (app, entry) => {
    const dir = folder({
      ...empty('bin/www lib/server.js lib/index.js'),
      'package.json': '{"main":"lib/server"}',
    });
    expect((await opened(dir, { app })).description.entry).toBe(entry);
    expect((await opened(dir, { app: path.join(dir, app) })).description.entry).toBe(entry);
  });

  test.each([
    [{ app: 'gone.js' }, 'does not exist'],
    [{ app: '../other.js' }, 'is outside the folder'],
    [{ app: 'views' }, 'is a directory with no index'],
    [{ app: 'old.js' }, 'a .gitignore names it'],
    [{ app: '' }, 'must be the path'],
    [{ entries: ['a'] }, 'does not apply'],
    [{ exclude: ['*.js'] }, 'exclude names it'],
    [{ limits: { moduleBytes: 8 } }, '"views/big" is 9 bytes'],
    [{ limits: { bundleModules: 2 } }, 'more than 2 files'],
  ])('refuses %j', async (options, why) => {
    const files = { 'a/views/big': '123456789', 'a/.gitignore': 'old.js' };
    const top = folder({ ...empty('other.js a/app.js a/old.js'), ...files });
    expect((await refusal(path.join(top, 'a'), { app: 'app.js', ...options })).message).toContain(why);
  });
});

test('a watched app is pushed for bundled files alone', async () => {
  const dir = folder({ 'app.js': '', 'views/a.pug': 'one', '.gitignore': 'logs\n*.tmp', 'logs/a': '' });
  const { bundles, pushed } = await watched(dir, { app: 'app.js' });
  writeFiles(dir, { 'logs/a': 'x', 'b.tmp': 'x', '.env': 'x', 'views/a.pug': 'two' });
  await pushed('views/a.pug', 'two');
  expect(bundles).toHaveLength(2);
  writeFiles(dir, { 'public/new/a.css': 'css' });
  await pushed('public/new/a.css', 'css');
  writeFiles(dir, { 'public/new/a.css': '' });
  await pushed('public/new/a.css', '');
  writeFiles(dir, { '.gitignore': '*.tmp' });
  await pushed('logs/a', 'x');
  fs.rmSync(path.join(dir, 'views'), { recursive: true });
  await pushed('views/a.pug', undefined);
});

test('a watcher waits for a missing entry', async () => {
  const dir = folder({ 'a.txt': '' });
  const { failed, pushed } = await watched(dir, { app: 'dist/main.js' });
  await failed('does not exist');
  writeFiles(dir, { 'dist/main.js': 'main' });
  await pushed('dist/main.js', 'main');
});

describe('--app is suggested', () => {
  const manifest = { 'package.json': '{"scripts":{"start":"node ./bin/www"}}', 'bin/www': '' };

  test('for a folder with a start script, unless it is written for rootswap', async () => {
    const { warnings } = await build(folder({ ...manifest, 'app.js': '' }));
    expect(warnings[0].message).toContain('--app bin/www');
    const own = await build(folder({ ...manifest, 'app.js': "import 'rootswap/hot';" }));
    expect(own.warnings).toBeUndefined();
  });

  test('when a folder that listens does not build', async () => {
    const dir = folder({ 'server.js': 'app.listen(80);', 'public/a.js': '{{ x }' });
    expect((await refusal(dir)).message).toContain('--app server.js');
  });

  test('when a bundle and a target are for different engines', () => {
    expect(() => checkEngine('node', 'process')).toThrow('push with --app');
    expect(() => checkEngine('process', 'node')).toThrow('Push without --app');
  });
});
