import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { build } from '../../dist/src/build/index.js';
import { app, has, processIn, read, requestFor, supervisor, write } from '../support/directories.js';
import { folder, writeFiles } from '../support/folder.js';

const at = (directory, name) => path.join(directory.path, name);
const url = (name) => JSON.stringify(new URL(name, import.meta.url).href);
const libsql = JSON.stringify(createRequire(import.meta.url).resolve('libsql'));
const open = (name, mode = 'wal') =>
  `db = new (require(${libsql}))('${name}'); db.exec('pragma journal_mode=${mode}; create table if not exists t (n)'); 0`;
const insert = (n) => `db.exec('insert into t values (${n})'); 0`;
const rows = `db.prepare('select n from t').all().map((row) => row.n)`;

describe('a directory', () => {
  test('holds the bundle and the ignored paths of base, and nothing else of base', async () => {
    const base = folder({
      '.env': 'A=1',
      'uploads/a': 'a',
      'deleted.js': '',
      'data/x.log': 'x',
      'data/old': '',
    });
    fs.mkdirSync(path.join(base, 'empty'));
    const source = folder({ ...app, '.gitignore': 'uploads/\n*.log', 'bin/run': '' });
    fs.chmodSync(path.join(source, 'bin/run'), 0o755);
    const dir = await supervisor(base).push(source);
    expect(['.env', 'uploads/a', 'data/x.log'].map((name) => read(dir, name))).toEqual(['A=1', 'a', 'x']);
    expect(['deleted.js', 'data/old', 'empty'].map((name) => has(dir, name))).toEqual([false, false, true]);
    expect(fs.statSync(at(dir, 'bin/run')).mode & 0o100).toBe(0o100);
    expect(path.relative(base, dir.path)).not.toMatch(/(^|\/)\./);
  });

  test('is never bundled, whatever include says', async () => {
    const base = folder(app);
    write(await supervisor(base).push(base), { 'made.txt': '' });
    const { manifest } = await build(base, { app: 'app.js', include: ['**'] });
    expect(manifest.modules.filter(({ name }) => name.includes('/'))).toEqual([]);
  });

  test('is removed without following a link', async () => {
    const [base, outside] = [folder({ 'uploads/a': 'a', 'node_modules/p/index.js': '' }), folder({ b: 'b' })];
    const s = supervisor(base);
    const first = await s.push({ '.gitignore': 'uploads' });
    fs.symlinkSync(outside, at(first, 'out'));
    expect(read(await s.push({ '.gitignore': 'uploads' }), 'out/b')).toBe('b');
    expect(has(first, '')).toBe(false);
    await s.close();
    expect(fs.readdirSync(path.join(base, 'rootswap-files/run'))).toEqual([]);
    expect([has(base, 'uploads/a'), has(base, 'node_modules/p/index.js'), has(outside, 'b')]).not.toContain(
      false,
    );
  });

  test('shares no file of the bundle with another', async () => {
    const s = supervisor(folder());
    const first = await s.push({ 'view.html': 'one' });
    const second = s.swap(await s.prepare({ 'view.html': 'one' }));
    write(first, { 'view.html': 'two' });
    await s.remove(first);
    expect(read(second, 'view.html')).toBe('one');
  });

  test('written ahead has exactly the files of the next push', async () => {
    const many = Object.fromEntries(Array.from({ length: 300 }, (_, n) => [`lib/${n}.js`, `${n}`]));
    const s = supervisor(folder());
    await s.push({ ...many, 'gone/a': '', swapped: '', changed: '1' });
    const dir = await s.push({ ...many, 'swapped/b': '', changed: '2' });
    expect(fs.readdirSync(dir.path)).toEqual(['app.js', 'changed', 'lib', 'package.json', 'swapped']);
    expect([read(dir, 'changed'), read(dir, 'lib/299.js'), read(dir, 'swapped/b')]).toEqual(['2', '299', '']);
  });

  test.each(['../escape', '/abs', 'node_modules/p/index.js'])('refuses a file named %s', async (name) => {
    const request = await requestFor({ z: '' });
    const modules = request.manifest.modules.map((entry) =>
      entry.name === 'z' ? { ...entry, name } : entry,
    );
    const creating = supervisor(folder()).directories.create({ ...request, manifest: { modules } });
    await expect(creating).rejects.toMatchObject({ code: 'invalid-name' });
  });

  test('cannot share a path outside base', () => {
    expect(() => supervisor(folder(), { shared: ['../x'] })).toThrow(
      /--shared "..\/x" must name a path inside/,
    );
  });

  test('goes elsewhere when base is read-only, and says so', async () => {
    const base = folder({ '.env': 'A=1' });
    const mkdir = fs.mkdirSync;
    vi.stubEnv('TMPDIR', folder());
    const spy = vi.spyOn(fs, 'mkdirSync').mockImplementation((dir, options) => {
      if (dir.startsWith(base)) throw Object.assign(new Error('read-only file system'), { code: 'EROFS' });
      return mkdir(dir, options);
    });
    onTestFinished(() => (spy.mockRestore(), vi.unstubAllEnvs()));
    const s = supervisor(base);
    const first = await s.push({ '.gitignore': 'logs' });
    expect(first.warnings[0].message).toContain('is read-only');
    write(first, { 'logs/a': 'a' });
    const second = await s.push({ '.gitignore': 'logs' });
    expect([read(second, '.env'), read(second, 'logs/a')]).toEqual(['A=1', 'a']);
  });

  test.each([false, true])('resolves packages as base does (work directory outside: %s)', async (outside) => {
    const repo = folder({
      'node_modules/top/index.js': 'module.exports = "top"',
      'node_modules/both/index.js': 'module.exports = "far"',
      'node_modules/.pnpm/both@2/node_modules/both/index.js': 'module.exports = require("inner")',
      'node_modules/.pnpm/both@2/node_modules/inner/index.js': 'module.exports = "near"',
      'apps/shop/node_modules/.modules.yaml': '',
    });
    const base = path.join(repo, 'apps/shop');
    fs.symlinkSync(
      '../../../node_modules/.pnpm/both@2/node_modules/both',
      path.join(base, 'node_modules/both'),
    );
    const dir = await supervisor(base, outside ? { workDir: folder() } : {}).push({
      'app.js': 'console.log(require("top"), require("both")); import("./esm.mjs")',
      'esm.mjs': 'import a from "top"; import b from "both"; console.log(a, b)',
    });
    expect(execFileSync(process.execPath, ['app.js'], { cwd: dir.path }).toString()).toBe(
      'top near\ntop near\n',
    );
  });

  test('runs the pushed code of a workspace package, not that of base', async () => {
    const lib = (text) => ({ 'packages/lib/package.json': '{}', 'packages/lib/index.js': text });
    const base = folder({ ...lib('old'), 'node_modules/@x/other/index.js': 'other' });
    fs.symlinkSync('../../packages/lib', path.join(base, 'node_modules/@x/lib'));
    const dir = await supervisor(base).push(lib('new'));
    expect(['lib', 'other'].map((name) => read(dir, `node_modules/@x/${name}/index.js`))).toEqual([
      'new',
      'other',
    ]);
  });
});

describe('what the app creates', () => {
  const source = { '.gitignore': 'uploads/\n*.log', 'public/index.html': '' };
  const made = { 'a.txt': '1', 'cache/x/y': '2', 'public/up.png': '3', 'uploads/u': '4', 'app.log': '5' };
  const all = (dir) => Object.fromEntries(Object.keys(made).map((name) => [name, read(dir, name)]));

  test.each(['before prepare', 'before the swap', 'while draining'])('%s is carried over', async (when) => {
    const base = folder();
    const s = supervisor(base);
    const first = await s.push(source);
    if (when === 'before prepare') write(first, made);
    const second = await s.prepare(source);
    if (when === 'before the swap') write(first, made);
    s.swap(second);
    if (when === 'while draining') write(first, made);
    await vi.waitFor(() => expect(all(second)).toEqual(made), 10_000);
    await s.remove(first);
    expect(fs.lstatSync(at(second, 'public/up.png')).isFile()).toBe(true);
    expect(fs.readdirSync(base)).toEqual(['app.log', 'rootswap-files', 'uploads']);
    await s.close();
    expect(all(await supervisor(base).push(source))).toEqual(made);
  });

  test('outlasts a refused candidate, with what the candidate wrote', async () => {
    const s = supervisor(folder());
    const first = await s.push(source);
    write(first, made);
    const candidate = await s.prepare(source);
    write(candidate, { 'cache/more': '6', late: '7' });
    await s.remove(candidate);
    expect([all(first), read(first, 'cache/more'), read(first, 'late')]).toEqual([made, '6', '7']);
  });

  test('outlasts a supervisor that is killed, whose directories are then removed', async () => {
    const base = folder({ ...app, ...source, 'db.json': 'pushed' });
    const doomed = processIn(base);
    const dir = await doomed.run(`(async () => {
      const { Directories } = await import(${url('../../dist/src/engines/process/directories/index.js')});
      const { build } = await import(${url('../../dist/src/build/index.js')});
      const { manifest, artifacts } = await build('.', { app: 'app.js' });
      const directories = new Directories({ base: '.' });
      const directory = await directories.create({ generation: 1, manifest, artifact: (d) => artifacts.get(d) });
      directories.swap(directory);
      return directory.path;
    })()`);
    writeFiles(dir, { ...made, 'db.json': 'written' });
    await doomed.kill();
    const next = await supervisor(base).push(base);
    expect([all(next), read(next, 'db.json'), has(dir, '')]).toEqual([made, 'written', false]);
    expect(fs.readdirSync(path.join(base, 'rootswap-files/run'))).toHaveLength(1);
  });

  test('in base, before the first generation, is carried over', async () => {
    const base = folder({ ...app, ...source, 'deleted.js': '', 'db.json': 'pushed', 'media/older': '' });
    for (const name of fs.readdirSync(base, { recursive: true })) fs.utimesSync(path.join(base, name), 1, 1);
    const s = supervisor(base);
    const ended = s.directories.followBase();
    const soon = (files) => {
      writeFiles(base, files);
      for (const name of Object.keys(files)) fs.utimesSync(path.join(base, name), 4e9, 4e9);
    };
    soon({ ...made, 'db.json': 'change', 'media/newer': '' });
    await expect(s.prepare({ ...source, 'db.json': 'pushed' })).rejects.toThrow('--shared db.json');
    await s.push({ ...source, 'db.json': 'change' });
    soon({ 'at-exit': 'last' });
    ended();
    const dir = await s.push(source);
    expect([all(dir), read(dir, 'at-exit')]).toEqual([made, 'last']);
    expect(['media/older', 'deleted.js', 'db.json'].map((name) => has(dir, name))).toEqual([
      true,
      false,
      false,
    ]);
  });

  test('is merged between two supervisors, which leave each other alone', async () => {
    const base = folder();
    const [a, b] = [supervisor(base), supervisor(base)];
    const [one, two] = [await a.push(source), await b.push(source)];
    write(one, { 'uploads/a': 'a' });
    write(two, { 'uploads/b': 'b' });
    await a.close();
    expect(fs.readdirSync(at(await b.push(source), 'uploads'))).toEqual(['a', 'b']);
  });

  test('keeps both versions when two processes create one file', async () => {
    const s = supervisor(folder());
    const first = await s.push();
    const second = await s.prepare();
    write(first, { state: 'old' });
    fs.utimesSync(at(first, 'state'), 1, 1);
    write(second, { state: 'new' });
    s.swap(second);
    await s.remove(first);
    const third = await s.push();
    expect(read(third, 'state')).toBe('new');
    expect(fs.readFileSync(/is now (.*)\.$/.exec(third.warnings[0].message)[1], 'utf8')).toBe('old');
  });

  test('can be written through an open descriptor after its directory is gone', async () => {
    const s = supervisor(folder());
    const first = await s.push(source);
    fs.mkdirSync(at(first, 'logs'));
    const fds = ['app.log', 'logs/out'].map((name) => fs.openSync(at(first, name), 'a'));
    const second = await s.push(source);
    for (const fd of fds) fs.writeSync(fd, 'late');
    for (const fd of fds) fs.closeSync(fd);
    expect([read(second, 'app.log'), read(second, 'logs/out')]).toEqual(['late', 'late']);
  });

  describe.each([[[]], [['state', 'state.1']]])('with --shared %j', (shared) => {
    async function started() {
      const s = supervisor(folder(), { shared });
      write(await s.push(), { state: 'one' });
      return [s, await s.push()];
    }

    test('can be replaced by a rename as the old process ends', async () => {
      const [s, old] = await started();
      const next = s.swap(await s.prepare());
      write(old, { temporary: 'two' });
      fs.renameSync(at(old, 'temporary'), at(old, 'state'));
      await s.remove(old);
      expect([read(next, 'state'), read(await s.push(), 'state')]).toEqual(['two', 'two']);
    });

    test('can be rotated', async () => {
      const [s] = await started();
      for (const [fresh, rotated] of [
        ['two', 'one'],
        ['three', 'two'],
      ]) {
        fs.renameSync(at(s.active, 'state'), at(s.active, 'state.1'));
        write(s.active, { state: fresh });
        await s.push();
        expect([read(s.active, 'state'), read(s.active, 'state.1')]).toEqual([fresh, rotated]);
      }
    });

    test('stays deleted', async () => {
      const [s, old] = await started();
      fs.rmSync(at(old, 'state'));
      expect(has(await s.push(), 'state')).toBe(false);
    });
  });

  test.each([
    ['data.db', 'wal'],
    ['store', 'wal'],
    ['store', 'delete'],
    ['public/data.sqlite', 'wal'],
  ])('is one SQLite database for both generations: %s, %s', async (name, mode) => {
    const s = supervisor(folder());
    const first = await s.push(source);
    const old = processIn(first.path);
    await old.run(`${open(name, mode)}; ${insert(1)}`);
    const second = await s.prepare(source);
    const next = processIn(second.path);
    await next.run(`${open(name, mode)}; ${insert(2)}`);
    s.swap(second);
    await old.run(`${insert(3)}; db.close(); 0`);
    await old.kill();
    await s.remove(first);
    await next.run(insert(4));
    await next.kill();
    expect(await processIn((await s.push(source)).path).run(`${open(name, mode)}; ${rows}`)).toEqual([
      1, 2, 3, 4,
    ]);
  });

  test('refuses a push that brings the same path with other content', async () => {
    const s = supervisor(folder());
    write(await s.push(), { 'a.txt': 'app', 'media/a': 'a' });
    await expect(s.prepare({ 'a.txt': 'push' })).rejects.toThrow(/created a.txt.*--shared a.txt/);
    await expect(s.prepare({ media: 'a file' })).rejects.toThrow(/created media/);
    const merged = await s.push({ 'a.txt': 'app', 'media/b': 'b' });
    expect(fs.readdirSync(at(merged, 'media'))).toEqual(['a', 'b']);
    expect(read(await s.push({ 'a.txt': 'push' }), 'a.txt')).toBe('push');
  });

  test.each(['dist', 'dist/*', 'dist/**'])(
    'is not confused with an old build that %s ignored',
    async (pattern) => {
      const ignore = { '.gitignore': `${pattern}\ndata` };
      const s = supervisor(
        folder({ 'dist/a.js': 'old', 'dist/a.css': 'old', 'dist/gone.js': '', 'data/db.json': 'app' }),
      );
      await s.push(ignore);
      const pushed = folder({
        ...app,
        ...ignore,
        'dist/a.js': 'new',
        'dist/a.css': 'new',
        'data/db.json': 'push',
      });
      const including = (...include) =>
        build(pushed, { app: 'app.js', include }).then(({ manifest, artifacts }) =>
          s.prepare({}, { manifest, artifact: (digest) => artifacts.get(digest) }),
        );
      await expect(including('dist/**', 'data')).rejects.toThrow('created data/db.json');
      const dir = await including('dist/**');
      expect([read(dir, 'dist/a.js'), read(dir, 'dist/a.css'), has(dir, 'dist/gone.js')]).toEqual([
        'new',
        'new',
        false,
      ]);
    },
  );

  test('in base, to a pushed file and too late to refuse the first push, is warned of', async () => {
    const [base, warn] = [folder({ ...app, 'db.json': 'pushed' }), vi.fn()];
    const s = supervisor(base, { warn });
    const ended = s.directories.followBase();
    await s.push({ 'db.json': 'pushed' });
    writeFiles(base, { 'db.json': 'saved at SIGTERM' });
    fs.utimesSync(path.join(base, 'db.json'), 4e9, 4e9);
    ended();
    expect(warn.mock.calls).toMatchObject([[{ message: expect.stringContaining('--shared db.json') }]]);
  });

  test('stays when a push no longer ignores it, or drops its directory', async () => {
    const s = supervisor(folder());
    write(await s.push(source), made);
    await s.push(source);
    expect(all(await s.push())).toEqual(made);
  });
});

describe('a file of the bundle', () => {
  const source = { 'db.json': 'pushed' };

  test.each(['a target', 'dev'])(
    'that the app changed refuses pushes until it is shared, on %s',
    async (where) => {
      const base = folder({ ...app, ...source });
      const pushed = where === 'dev' ? base : source;
      const s = supervisor(base);
      write(await s.push(pushed), { 'db.json': 'change' });
      await expect(s.prepare(pushed)).rejects.toThrow(/changed db.json.*--shared db.json/);
      write(s.active, { 'db.json': 'later' });
      await s.close();

      const restarted = supervisor(base);
      expect(read(await restarted.push(pushed), 'db.json')).toBe('later');
      await expect(restarted.prepare(pushed)).rejects.toThrow('--shared db.json');
      await restarted.close();

      const sharing = supervisor(base, { shared: ['./db.json'] });
      expect(read(await sharing.push(pushed), 'db.json')).toBe('later');
      write(sharing.active, { 'db.json': 'last' });
      expect([read(await sharing.push(pushed), 'db.json'), read(base, 'db.json')]).toEqual(['last', 'last']);
    },
  );

  test('that the app deleted refuses pushes, and stays deleted once shared', async () => {
    const base = folder(source);
    const s = supervisor(base);
    fs.rmSync(at(await s.push(source), 'db.json'));
    await expect(s.prepare(source)).rejects.toThrow(/deleted db.json.*--shared db.json/);
    await s.close();
    const sharing = supervisor(base, { shared: ['db.json'] });
    await sharing.push(source);
    expect(has(await sharing.push(source), 'db.json')).toBe(false);
  });

  test('changed as the old process ends refuses the next push, until the change is given up', async () => {
    const s = supervisor(folder());
    const first = await s.push(source);
    s.swap(await s.prepare(source));
    write(first, { 'db.json': 'at exit' });
    await s.remove(first);
    const { message } = await s.prepare(source).catch((error) => error);
    const saved = /delete (.*)\.$/.exec(message)[1];
    expect(fs.readFileSync(saved, 'utf8')).toBe('at exit');
    fs.rmSync(saved);
    expect(read(await s.push(source), 'db.json')).toBe('pushed');
  });

  test('refuses nothing when rewritten as it was, or when the push has the same change', async () => {
    const s = supervisor(folder());
    write(await s.push(source), source);
    write(await s.push(source), { 'db.json': 'change' });
    await s.push({ 'db.json': 'change' });
    expect(read(await s.push(source), 'db.json')).toBe('pushed');
  });

  test('counts as changed when only its write-ahead log is', async () => {
    const pushed = folder(app);
    const maker = processIn(pushed);
    await maker.run(`${open('a.db')}; db.exec('pragma wal_checkpoint(truncate)'); 0`);
    await maker.kill();
    for (const suffix of ['-wal', '-shm']) fs.rmSync(path.join(pushed, `a.db${suffix}`));
    const base = folder();
    const s = supervisor(base);
    const running = processIn((await s.push(pushed)).path);
    await running.run(`${open('a.db')}; ${insert(1)}`);
    await expect(s.prepare(pushed)).rejects.toThrow('--shared a.db.');
    await running.kill();
    await s.close();
    const dir = await supervisor(base, { shared: ['a.db'] }).push(pushed);
    expect(await processIn(dir.path).run(`${open('a.db')}; ${rows}`)).toEqual([1]);
  });

  test('under a shared directory is copied to base once', async () => {
    const base = folder();
    const s = supervisor(base, { shared: ['data'] });
    write(await s.push({ 'data/a': '1' }), { 'data/a': 'app' });
    await s.push({ 'data/a': '2', 'data/b': '3' });
    expect([read(base, 'data/a'), read(s.active, 'data/b')]).toEqual(['app', '3']);
  });

  test('that is shared is named by the push whose edit the app does not get, and by no other', async () => {
    const s = supervisor(folder({ 'data/a': 'machine' }), { shared: ['data'] });
    const warningsOf = async (files) => (await s.push(files)).warnings.map(({ message }) => message);
    expect(await warningsOf({ 'data/a': '1' })).toEqual([]);
    expect(await warningsOf({ 'data/a': '1', 'data/new': '1' })).toEqual([]);
    expect(await warningsOf({ 'data/a': '2', 'data/new': '1' })).toEqual([
      expect.stringContaining('does not get the pushed data/a: with --shared'),
    ]);
    expect(await warningsOf({ 'data/a': 'machine' })).toEqual([]);
  });
});
