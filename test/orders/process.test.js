import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { ProcessGroup } from '../../src/os/process-group.ts';
import { psTable, systemTable } from '../../src/os/process-table.ts';
import { bundleOf, failureOf, fleet } from '../support/fleet.js';
import { folder } from '../support/folder.js';
import { cli, launch } from '../support/launch.js';

const posix = describe.skipIf(process.platform === 'win32');

const work = (version) =>
  bundleOf({
    'work.js': `import { execSync, spawn } from 'node:child_process';
import fs from 'node:fs';
const forever = () => new Promise(() => {});
const block = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100_000);
export const whoami = (order) => ({ pid: process.pid, id: order.id });
export const fail = () => { throw new Error('out of ink'); };
export const exit = () => process.exit(7);
export const crash = () => new Promise(() => setTimeout(fail));
/** Deaf to everything, with a child that ignores SIGTERM. */
export function stubborn(file) {
  spawn('sh', ['-c', 'trap "" TERM; echo $$ > "$0"; exec sleep 100', file]);
  block();
}
export async function polite(order) {
  await order.checkpoint('listening');
  await new Promise((resolve) => order.signal.addEventListener('abort', resolve));
  order.checkpoint('unawaited');
  await new Promise(setImmediate);
  return 'tidied up';
}
export async function escape(order) {
  order.progress(spawn('sleep', ['100'], { detached: true, stdio: 'ignore' }).pid);
  await forever();
}
export async function steps(order) {
  if (order.state) return { from: order.state, version: ${version} };
  await order.checkpoint('half');
  await forever();
}
export async function edit(order) {
  if (order.state) return fs.writeFileSync('last.txt', 'v${version}');
  fs.writeFileSync('kept.txt', 'changed');
  execSync('git -c user.name=t -c user.email=t@example.com commit -qam change');
  fs.writeFileSync('new é.bin', Buffer.from([0, 1, 2]));
  fs.writeFileSync('noise.log', 'ignored');
  fs.rmSync('gone.txt');
  await order.checkpoint(order.workspace);
  await forever();
}`,
    'host-only.js': "export { default } from 'test:host';",
  });

const entryOf = async (pid) => (await systemTable()).find((entry) => entry.pid === pid && !entry.dead);
const gone = (pid) => expect.poll(() => entryOf(pid)).toBeUndefined();

async function isolated(options) {
  const { registry, ...parts } = await fleet(options);
  const join = (name) => parts.join(name, { originals: { 'test:host': { default: 1 } } });
  const agent = await join('a');
  await registry.push(await work(1));
  return { registry, agent, join, ...driver(registry) };
}

function driver(registry) {
  const start = (name, extra) =>
    registry.dispatch({ id: name, module: 'work', export: name, isolation: 'process', ...extra });
  return {
    start,
    ended: (id) => registry.observe(id, { waitMs: 30_000 }),
    async checkpointed(name, extra) {
      await start(name, extra);
      await expect.poll(() => registry.observe(name)).toMatchObject({ checkpoints: 1 });
      return registry.observe(name);
    },
    /** Resolves to the ids of the leader and its child. */
    async stubborn() {
      const file = path.join(folder({ pid: '' }), 'pid');
      await start('stubborn', { args: [file] });
      await expect.poll(() => fs.readFileSync(file, 'utf8')).toMatch(/\n/);
      await expect.poll(() => registry.observe('stubborn')).toHaveProperty('process');
      return [(await registry.observe('stubborn')).process.pid, Number(fs.readFileSync(file, 'utf8'))];
    },
  };
}

posix('an order in its own process', () => {
  test('returns its result, or fails with its error or its exit code', async () => {
    const { start, ended, agent } = await isolated();
    for (const name of ['whoami', 'fail', 'exit', 'crash']) await start(name);
    const { result, receipt } = await ended('whoami');
    expect([result.id, receipt.stopped, await entryOf(result.pid)]).toEqual(['whoami', true, undefined]);
    expect(result.pid).not.toBe(process.pid);
    expect((await ended('fail')).failure.message).toBe('work.js:6:35: out of ink');
    expect((await ended('crash')).failure.message).toBe('work.js:6:35: out of ink');
    expect((await ended('exit')).failure.message).toContain('exited with code 7');
    expect(agent.status().pins).toBe(0);
  });

  test('is held by stopping its whole group, and revoked by killing it', async () => {
    const { registry, stubborn } = await isolated();
    const pids = await stubborn();
    expect((await registry.hold('stubborn')).state).toBe('held');
    for (const pid of pids) expect(await entryOf(pid)).toMatchObject({ stopped: true, group: pids[0] });
    expect((await registry.revoke('stubborn')).receipt).toMatchObject({ outcome: 'revoked', stopped: true });
    for (const pid of pids) expect(await entryOf(pid)).toBeUndefined();
  });

  test('gets its grace when it is revoked, and no more', async () => {
    const { registry, stubborn, checkpointed } = await isolated();
    const [pids] = await Promise.all([stubborn(), checkpointed('polite')]);
    expect(await registry.revoke('polite', { graceMs: 60_000 })).toMatchObject({
      state: 'revoked',
      result: 'tidied up',
    });
    expect((await registry.revoke('stubborn', { graceMs: 50 })).receipt.stopped).toBe(true);
    for (const pid of pids) expect(await entryOf(pid)).toBeUndefined();
  });

  test('has a descendant that left its group reported', async () => {
    const { registry, start } = await isolated();
    await start('escape');
    await expect.poll(() => registry.observe('escape')).toHaveProperty('progress');
    const stray = await entryOf((await registry.observe('escape')).progress);
    onTestFinished(() => new ProcessGroup(stray).end(0));
    expect((await registry.revoke('escape', { graceMs: 0 })).receipt).toMatchObject({
      stopped: false,
      remaining: [{ pid: stray.pid, start: stray.start, command: expect.stringContaining('sleep') }],
    });
  });

  test('is moved by a barrier, from its checkpoint', async () => {
    const { registry, checkpointed, ended } = await isolated();
    const { process: old } = await checkpointed('steps');
    await registry.push(await work(2), { barrier: true });
    expect((await ended('steps')).result).toEqual({ from: 'half', version: 2 });
    expect(await entryOf(old.pid)).toBeUndefined();
  });

  test('is stopped by a barrier, and resumed if that is discarded', async () => {
    const { registry, checkpointed, agent, join } = await isolated();
    const { process: leader, lease } = await checkpointed('steps');
    const blocker = await (await join('b')).acquire();
    const refused = failureOf(registry.push(await work(2), { barrier: true }));
    await expect.poll(() => registry.observe('steps')).toMatchObject({ heldBy: 'barrier' });
    expect([(await entryOf(leader.pid)).stopped, agent.status().pins]).toEqual([true, 0]);
    await registry.evict('b');
    await refused;
    blocker.release();
    await expect.poll(() => entryOf(leader.pid)).toMatchObject({ stopped: false });
    await expect.poll(() => registry.observe('steps')).toMatchObject({ state: 'running', lease });
  });

  test('refuses a barrier while it has no checkpoint, and runs on', async () => {
    const { registry, stubborn, agent } = await isolated();
    const pids = await stubborn();
    const error = await failureOf(registry.push(await work(2), { barrier: true }));
    expect(error.message).toContain('stubborn: Its process has made no checkpoint');
    await expect.poll(() => agent.status()).toMatchObject({ held: false, pins: 1 });
    for (const pid of pids) await expect.poll(() => entryOf(pid)).toMatchObject({ stopped: false });
  });

  test('ends with an agent that closes', async () => {
    const { registry, stubborn, agent } = await isolated();
    const pids = await stubborn();
    await agent.close();
    for (const pid of pids) expect(await entryOf(pid)).toBeUndefined();
    await expect.poll(() => registry.observe('stubborn')).toMatchObject({ state: 'unknown' });
  });

  test('ends with a target that is killed, even while held, and is continued only when asked', async () => {
    const { registry, url, token } = await fleet();
    const { checkpointed, ended } = driver(registry);
    const env = { ROOTSWAP_URL: url, ROOTSWAP_TOKEN: token, ROOTSWAP_REGISTRY: 'shop' };
    const cwd = folder();
    const run = () => launch([cli, 'run', '--no-http', '--name', 'a'], { cwd, env });
    const target = run();
    await registry.push(
      await bundleOf({
        'work.js': `export async function steps(order) {
      if (order.state) return order.state;
      await order.checkpoint('half');
      await new Promise(() => {});
    }`,
      }),
    );
    const { process: leader, lease } = await checkpointed('steps');
    onTestFinished(() => new ProcessGroup(leader).end(0));
    await registry.hold('steps');
    target.signal('SIGKILL');
    await gone(leader.pid);
    run();
    await expect.poll(() => registry.status().targets).toMatchObject([{ link: 'connected', generation: 1 }]);
    expect(await registry.observe('steps')).toMatchObject({ state: 'unknown', lease });
    await registry.rebind('steps');
    expect((await ended('steps')).result).toBe('half');
  });
});

posix('a workspace', () => {
  const git = (cwd, ...args) =>
    execFileSync('git', ['-c', 'user.name=t', '-c', 'user.email=t@example.com', ...args], {
      cwd,
      stdio: 'pipe',
    });
  function repository() {
    const repo = folder({ 'kept.txt': 'kept', 'gone.txt': 'gone', '.gitignore': '*.log' });
    for (const args of [['init'], ['add', '.'], ['commit', '-m', 'first']]) git(repo, ...args);
    return repo;
  }

  test('is a worktree whose changes a hold and the receipt report, and that a rebind keeps', async () => {
    const { registry, checkpointed, ended } = await isolated();
    const repo = repository();
    const base = git(repo, 'rev-parse', 'HEAD').toString().trim();
    const { checkpoint: directory } = await checkpointed('edit', { workspace: { repo } });
    const held = (await registry.hold('edit')).workspace;
    expect(held).toMatchObject({
      path: directory,
      base,
      changes: { paths: ['gone.txt', 'kept.txt', 'new é.bin'], count: 3 },
    });
    expect(git(directory, 'diff', '--cached').toString()).toBe('');
    await registry.push(await work(2));
    await registry.rebind('edit');
    const { changes } = (await ended('edit')).receipt.workspace;
    expect(changes.paths).toEqual(['gone.txt', 'kept.txt', 'last.txt', 'new é.bin']);
    expect(changes.digest).not.toBe(held.changes.digest);
    git(directory, 'add', '--all');
    const diff = git(directory, 'diff-index', '--cached', '--binary', '--full-index', base);
    expect(changes.digest).toBe(createHash('sha256').update(diff).digest('hex'));
    expect(git(repo, 'status', '--porcelain').toString()).toBe('');
  });

  test('that cannot be made refuses the dispatch', async () => {
    const { start, registry } = await isolated();
    const repo = repository();
    for (const [workspace, message] of [
      [{ repo, base: 'nowhere' }, 'has no commit "nowhere"'],
      [{ repo, base: '--all' }, 'has no commit "--all"'],
      [{ repo: path.join(repo, 'missing') }, 'git rev-parse failed in'],
    ]) {
      expect((await failureOf(start('edit', { workspace }))).message).toContain(message);
    }
    expect(await registry.inventory()).toEqual([]);
  });
});

posix('a process group', () => {
  async function sleeper(table = systemTable) {
    const child = spawn('sleep', ['100'], { detached: true });
    onTestFinished(() => void child.kill('SIGKILL'));
    await once(child, 'spawn');
    return (await table()).find(({ pid }) => pid === child.pid);
  }

  test('whose id belongs to a process with another start time is never signalled', async () => {
    const { pid } = await sleeper();
    const earlier = new ProcessGroup({ pid, start: '1' });
    await earlier.stop();
    expect(await earlier.end(0)).toEqual([]);
    expect(await entryOf(pid)).toMatchObject({ stopped: false });
  });

  test('that does not show as stopped is resumed', async () => {
    const leader = await sleeper();
    const neverStopped = async () => (await systemTable()).map((entry) => ({ ...entry, stopped: false }));
    const error = await failureOf(new ProcessGroup(leader, neverStopped).stop(undefined, 30));
    expect(error.message).toContain(`did not stop: ${leader.pid}`);
    expect(await entryOf(leader.pid)).toMatchObject({ stopped: false });
  });

  test.skipIf(spawnSync('ps').error)('can be followed with ps, where there is no /proc', async () => {
    const leader = await sleeper(psTable);
    const group = new ProcessGroup(leader, psTable);
    await group.stop();
    expect(await entryOf(leader.pid)).toMatchObject({ stopped: true });
    expect(await group.end(0)).toEqual([]);
    await gone(leader.pid);
  });
});
