import fs from 'node:fs';
import path from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { build } from '../../src/index.ts';
import { failureOf, fleet } from '../support/fleet.js';
import { folder, writeFiles } from '../support/folder.js';
import { cli, launch } from '../support/launch.js';
import { fleetWithCli, repository } from './support.js';

const app = (version) => ({ 'logic/app.js': `export const version = () => ${version};` });
const logicOf = (dir) => path.join(dir, 'logic');
const originOf = async (dir) => (await build(logicOf(dir))).origin;
const author = 'Ada Løvelace';

test('a build knows its commit, branch, author and whether the tree is dirty, and its digest does not', async () => {
  const { dir, git, first } = repository({ ...app(1), 'notes.md': '', '.gitignore': '*.log' });
  writeFiles(dir, { 'ignored.log': '' });
  const clean = await build(logicOf(dir));
  expect(clean.origin).toEqual({ commit: first, branch: 'main', author, dirty: false });
  const plain = await build(logicOf(folder(app(1))));
  expect([plain.origin, plain.manifest.digest]).toEqual([undefined, clean.manifest.digest]);

  for (const file of ['notes.md', 'untracked.md']) {
    writeFiles(dir, { [file]: 'edited' });
    expect(await originOf(dir)).toMatchObject({ commit: first, dirty: true });
    git('stash', '--include-untracked');
  }
  git('checkout', '--detach');
  expect(await originOf(dir)).toEqual({ commit: first, author, dirty: false });
  const second = path.join(folder(), 'tree');
  git('worktree', 'add', '-b', 'fix/rounding', second);
  expect(await originOf(second)).toEqual({ commit: first, branch: 'fix/rounding', author, dirty: false });
});

test("a build goes ahead before the first commit, with a damaged repository, without git, and in another's hook", async () => {
  onTestFinished(() => vi.unstubAllEnvs());
  const { dir, git, first } = repository(app(1));
  vi.stubEnv('GIT_DIR', path.join(repository(app(2)).dir, '.git'));
  expect((await originOf(dir)).commit).toBe(first);
  git('checkout', '--orphan', 'fresh');
  expect(await originOf(dir)).toEqual({ branch: 'fresh', dirty: true });
  expect(await originOf(folder({ ...app(1), '.git': 'gitdir: nowhere' }))).toBeUndefined();
  vi.stubEnv('PATH', folder());
  expect(await originOf(dir)).toBeUndefined();
});

test('history and status show the origin, also after a rollback and a restart', async () => {
  const { dir, first } = repository(app(1));
  const { rootswap, orchestrator, dataDir, join } = await fleetWithCli(dir);
  await join('web');
  await rootswap('push', 'logic', '-m', 'Round down\n\nThe whole story.');
  expect((await rootswap('push', 'logic', '-m', 'Another message')).text).toContain('nothing was done');
  writeFiles(dir, app(2));
  await rootswap('push', 'logic', '--message', 'Try \u001b[2Jthis');
  writeFiles(dir, app('('));
  expect((await rootswap('push', 'logic', '-m', 'Broken')).code).toBe(1);

  const clean = `${first.slice(0, 7)} on main, by ${author}: Round down…`;
  expect((await rootswap('rollback', '-m', 'Too slow')).text).toContain(`restored: ${clean}`);
  for (const command of ['history', 'status']) {
    const { text } = await rootswap(command);
    expect(text).toContain(clean);
    expect(text).toContain(`on main, dirty, by ${author}: Try`);
    expect(text).not.toContain('\u001b');
  }

  await orchestrator.close();
  const { registry } = await fleet({ dataDir });
  const origin = {
    commit: first,
    branch: 'main',
    author,
    dirty: false,
    message: 'Round down\n\nThe whole story.',
  };
  expect(registry.status().generations.find(({ active }) => active).origin).toEqual(origin);
  expect(await registry.history()).toMatchObject([
    { kind: 'rollback', reason: 'Too slow', origin },
    { outcome: 'refused', origin: { message: 'Broken' } },
    { generation: 2, origin: { dirty: true } },
    { outcome: 'unchanged', origin: { message: 'Another message' } },
    { generation: 1, origin },
  ]);
});

test.each([5, 'x'.repeat(2001)])('a message that is not short text is refused (%#)', async (message) => {
  const { registry } = await fleet();
  expect(await failureOf(registry.push(logicOf(folder(app(1))), { message }))).toMatchObject({
    code: 'invalid-option',
    message: expect.stringContaining('message must be text of at most 2000'),
  });
});

test('a watcher follows saves, commits and a return to the committed code', async () => {
  const { dir, commit, first } = repository(app(1));
  const { registry, join } = await fleet();
  await join('web');
  const watcher = await registry.watch(logicOf(dir));
  onTestFinished(() => watcher.close());
  const latest = () => expect.poll(async () => (await registry.history())[0]);
  await latest().toMatchObject({ generation: 1, origin: { commit: first, dirty: false } });
  writeFiles(dir, app(2));
  await latest().toMatchObject({ generation: 2, origin: { commit: first, dirty: true } });
  writeFiles(dir, app(1));
  await latest().toMatchObject({ generation: 3, origin: { commit: first, dirty: false } });
  writeFiles(dir, { 'notes.md': '' });
  const second = commit();
  writeFiles(dir, app(3));
  await latest().toMatchObject({ generation: 4, origin: { commit: second, dirty: true } });
});

test("rootswap's own data does not make a tree dirty", async () => {
  const { dir } = repository(app(1));
  await launch([cli, 'serve', '--port', '0'], { cwd: dir }).printed(/Orchestrator +ws:/);
  expect(fs.existsSync(path.join(dir, '.rootswap'))).toBe(true);
  expect((await originOf(dir)).dirty).toBe(false);
});
