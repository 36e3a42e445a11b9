import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { ProcessGroup } from '../../src/os/process-group.ts';
import { commandLine, systemTable } from '../../src/os/process-table.ts';
import { bundleOf, failureOf, fleet } from '../support/fleet.js';
import { folder } from '../support/folder.js';
import { cli, launch } from '../support/launch.js';
import { endWithTest, entryOf, groupOf, skipPython, startWorker, stillness } from './workers.js';

const posix = describe.skipIf(process.platform === 'win32');

/** `supervise` logs each call, and ends as the file `end` says. With the file `wait` it adopts late. */
const code = (version, name = 'supervise') =>
  bundleOf({
    'jobs.js': `import fs from 'node:fs';
const tick = () => new Promise((resolve) => setTimeout(resolve, 10));
export async function ${name}(pid, dir, order) {
  fs.appendFileSync(dir + '/calls', 'v${version} ');
  while (fs.existsSync(dir + '/wait')) await tick();
  await order.adopt(pid);
  while (!fs.existsSync(dir + '/end')) {
    order.signal.throwIfAborted();
    if (fs.existsSync(dir + '/checkpoints')) await order.checkpoint(1);
    await tick();
  }
  fs.writeFileSync(dir + '/ended', '');
  if (fs.readFileSync(dir + '/end', 'utf8') === 'throw') throw new Error('It broke.');
  return ${version};
}
export async function witness(pid, dir, order) {
  await order.adopt(pid);
  const pending = () => /ShdPnd:\\s*(\\w+)/.exec(fs.readFileSync('/proc/' + pid + '/status', 'utf8'))[1];
  return new Promise((resolve) => order.signal.addEventListener('abort', () => resolve(pending())));
}
export const attempt = async (pids, order) => {
  const answers = [];
  for (const pid of pids) {
    const adopting = order.adopt(pid === 'self' ? process.pid : pid);
    answers.push(await adopting.then(() => 'adopted', ({ code, message }) => code + ': ' + message));
  }
  return answers;
};`,
  });

async function workshop(isolation, options) {
  const parts = await fleet({ heartbeatMs: 100, ...options });
  const dir = folder();
  const shop = {
    ...parts,
    file: (name) => path.join(dir, name),
    put: (name, text = '') => (
      fs.writeFileSync(shop.file('new'), text),
      fs.renameSync(shop.file('new'), shop.file(name))
    ),
    calls: () => fs.readFileSync(shop.file('calls'), 'utf8').trim(),
    ended: (id = 'job') => shop.registry.observe(id, { waitMs: 30_000 }),
    start: (pid, more) =>
      shop.registry.dispatch({
        id: 'job',
        module: 'jobs',
        export: 'supervise',
        args: [pid, dir],
        isolation,
        ...more,
      }),
    async adopt(pid, more) {
      const { id } = await shop.start(pid, more);
      await expect.poll(() => shop.registry.observe(id)).toMatchObject({ state: 'running', worker: { pid } });
    },
    async attempt(pids, more) {
      const { id } = await shop.registry.dispatch({
        module: 'jobs',
        export: 'attempt',
        args: [pids],
        isolation,
        ...more,
      });
      return (await shop.ended(id)).result;
    },
    env: { ROOTSWAP_URL: parts.url, ROOTSWAP_TOKEN: parts.token, ROOTSWAP_REGISTRY: 'shop' },
    /** An agent in a process of its own. */
    async launchAgent(name) {
      const target = launch([cli, 'run', '--no-http', '--name', name], { cwd: folder(), env: shop.env });
      await shop.serves(name);
      return target;
    },
    serves: (name) =>
      expect
        .poll(() => shop.registry.status().targets)
        .toContainEqual(expect.objectContaining({ name, link: 'connected', generation: 1 })),
  };
  await parts.registry.push(await code(1), { minTargets: 0 });
  return shop;
}

async function withAgent(isolation, options) {
  const shop = await workshop(isolation, options);
  shop.agent = await shop.join('a');
  await shop.serves('a');
  return shop;
}

async function guardsOf(pid) {
  const { start } = await entryOf(pid);
  const all = (await systemTable()).filter(({ parent }) => parent === process.pid);
  const lines = await Promise.all(all.map((one) => commandLine(one.pid)));
  return all.filter((_, at) => lines[at].endsWith(` resume ${pid} ${start}`)).map((one) => one.pid);
}

for (const isolation of ['none', 'process']) {
  posix(`an adopted worker, with isolation ${isolation}`, () => {
    test('is still once held, is resumed by a rebind with no second call, and outlives the order', async () => {
      const shop = await withAgent(isolation);
      const { registry } = shop;
      const pid = await startWorker();
      shop.put('checkpoints');
      await shop.adopt(pid);
      for (const number of [2, 3]) {
        expect(await registry.hold('job')).toMatchObject({ state: 'held', heldBy: 'operator' });
        expect(await stillness(pid)).toEqual([true, true]);
        // The call goes on in its own code, even though the newest lacks the export.
        await registry.push(await code(number, 'renamed'));
        expect(await registry.rebind('job')).toMatchObject({
          generation: 1,
          lease: { number },
          worker: { pid },
        });
        await expect.poll(() => stillness(pid)).toEqual([false, false]);
      }
      shop.put('end');
      const { state, result, receipt } = await shop.ended();
      expect({ state, result, calls: shop.calls() }).toEqual({ state: 'done', result: 1, calls: 'v1' });
      expect(receipt).toMatchObject({ stopped: true, lease: { number: 3, generation: 1 } });
      expect([await stillness(pid), await guardsOf(pid)]).toEqual([[false, false], []]);
      await expect.poll(() => shop.agent.status()).toMatchObject({ pins: 0, draining: [] });
      expect(await shop.attempt([pid])).toEqual(['adopted']);
    });

    test('refuses a barrier by name, running or held, and a rebind to another target', async () => {
      const shop = await withAgent(isolation);
      const { registry } = shop;
      const pid = await startWorker();
      shop.put('checkpoints');
      await shop.adopt(pid);
      const refusal = {
        code: 'order-refused',
        message: expect.stringContaining(`job: It has adopted the worker ${pid}`),
      };
      expect(await failureOf(registry.push(await code(2), { barrier: true }))).toMatchObject(refusal);
      await expect.poll(() => stillness(pid)).toEqual([false, false]);
      await registry.hold('job');
      expect(await failureOf(registry.push(await code(3), { barrier: true }))).toMatchObject(refusal);
      await shop.join('b');
      await shop.serves('b');
      expect((await failureOf(registry.rebind('job', { target: 'b' }))).message).toMatch(/only a can resume/);
      expect([await stillness(pid), shop.calls()]).toEqual([[true, true], 'v1']);
    });

    test('gets SIGTERM at a revoke, even while held, and what survives is listed and not killed', async () => {
      const shop = await withAgent(isolation);
      const script =
        '(trap "" TERM; : > "$0.deaf"; exec sleep 100) & trap \'echo told > "$0"; exit\' TERM; wait';
      const pid = await startWorker(script, { args: [shop.file('told')] });
      await expect.poll(() => fs.existsSync(shop.file('told.deaf'))).toBe(true);
      const deaf = (await groupOf(pid)).find((one) => one.pid !== pid);
      await shop.adopt(pid);
      await shop.registry.hold('job');
      const { receipt } = await shop.registry.revoke('job', { graceMs: 1500 });
      expect(receipt).toMatchObject({ outcome: 'revoked', stopped: false, remaining: [{ pid: deaf.pid }] });
      expect([fs.readFileSync(shop.file('told'), 'utf8'), await stillness(pid)]).toEqual(['told\n', [false]]);
    });

    test('that obeys a revoke leaves nothing, and one whose export threw is listed as alive', async () => {
      const shop = await withAgent(isolation);
      const [obedient, other] = [await startWorker(), await startWorker()];
      await shop.adopt(obedient);
      expect((await shop.registry.revoke('job')).receipt.stopped).toBe(true);
      expect(await groupOf(obedient)).toEqual([]);
      await shop.adopt(other, { id: 'next' });
      shop.put('end', 'throw');
      const { receipt } = await shop.ended('next');
      expect(receipt).toMatchObject({ outcome: 'failed', stopped: false, remaining: { length: 2 } });
      expect(await stillness(other)).toEqual([false, false]);
    });

    test('is resumed, and not signalled, by an agent that closes', async () => {
      const shop = await withAgent(isolation);
      const pid = await startWorker();
      await shop.adopt(pid);
      await shop.registry.hold('job');
      await shop.agent.close();
      expect([await stillness(pid), await guardsOf(pid), shop.calls()]).toEqual([[false, false], [], 'v1']);
      await expect
        .poll(() => shop.registry.observe('job'))
        .toMatchObject({ state: 'unknown', worker: { pid } });
    });

    test('is resumed when its agent is killed, and is free for the next agent', async () => {
      const shop = await workshop(isolation);
      const target = await shop.launchAgent('a');
      const pid = await startWorker();
      await shop.adopt(pid);
      await shop.registry.hold('job');
      target.signal('SIGKILL');
      await expect.poll(() => stillness(pid)).toEqual([false, false]);
      await target.exited;
      await shop.join('b');
      await shop.serves('b');
      await expect.poll(() => shop.attempt([pid], { target: 'b' })).toEqual(['adopted']);
      expect(shop.calls()).toBe('v1');
    });

    test('is refused unless it alone leads a live group, and the order may then try another', async () => {
      const shop = await withAgent(isolation);
      const good = await startWorker();
      const follower = (await groupOf(good)).find(({ pid }) => pid !== good).pid;
      const shared = await startWorker('(sleep 100 &); exec sleep 100');
      await expect
        .poll(async () => (await groupOf(shared)).map(({ command }) => command))
        .toEqual(['sleep', 'sleep']);
      const over = spawn('true');
      await once(over, 'exit');
      expect(await shop.attempt([`${good}`, 1.5, over.pid, follower, shared, good, good])).toEqual([
        expect.stringMatching(/^invalid-option: .*type string/),
        expect.stringMatching(/^invalid-option: .*1\.5/),
        expect.stringMatching(/^order-refused: .*no such process/),
        expect.stringMatching(/^order-refused: .*does not lead its process group/),
        expect.stringMatching(/^order-refused: .*shared with \d+ \(sleep\)/),
        'adopted',
        expect.stringMatching(/^order-refused: .*has adopted a worker already/),
      ]);
    });
  });
}

posix('adoption', () => {
  test("refuses the agent's own group, an ancestor's, and the order's own process", async () => {
    const shop = await workshop('none');
    const parent = `import { spawn } from 'node:child_process';
      console.log('agent ' + spawn(process.execPath, process.argv.slice(2), { detached: true }).pid);`;
    const cwd = folder({ 'parent.mjs': parent });
    const above = launch(['parent.mjs', cli, 'run', '--no-http', '--name', 'a'], { cwd, env: shop.env });
    const agent = Number(await above.printed(/agent (\d+)/));
    await endWithTest(agent);
    await shop.serves('a');
    const [own, ancestor] = [/agent's own process group/, /ancestor of the agent/].map((why) =>
      expect.stringMatching(why),
    );
    expect(await shop.attempt([agent, above.child.pid])).toEqual([own, ancestor]);
    expect(await shop.attempt([agent, above.child.pid, 'self'], { isolation: 'process' })).toEqual([
      own,
      ancestor,
      expect.stringMatching(/order's own process/),
    ]);
  });

  test("refuses another order's worker or process, on this agent or on another of the machine", async () => {
    const shop = await withAgent('process');
    await shop.launchAgent('b');
    const pid = await startWorker();
    await shop.adopt(pid, { target: 'a' });
    const { process: leader } = await shop.registry.observe('job');
    const taken = expect.stringMatching(/^order-conflict: .*another order has/);
    for (const target of ['a', 'b'])
      expect(await shop.attempt([pid, leader.pid], { target })).toEqual([taken, taken]);
    await shop.registry.hold('job');
    await shop.attempt([pid], { target: 'b' });
    expect(await stillness(pid)).toEqual([true, true]);
  });

  test('lets through a hold that was waiting for a checkpoint', async () => {
    const shop = await withAgent('none');
    const pid = await startWorker();
    shop.put('wait');
    await shop.start(pid);
    await expect.poll(() => shop.agent.status().pins).toBe(1);
    const holding = shop.registry.hold('job', { timeoutMs: 30_000 });
    // A call follows the hold down the same connection.
    await failureOf(shop.registry.call('jobs', 'missing'));
    fs.rmSync(shop.file('wait'));
    expect(await holding).toMatchObject({ state: 'held', worker: { pid } });
    expect(await stillness(pid)).toEqual([true, true]);
  });

  test('keeps a hold in force when the export returns during it, until the rebind', async () => {
    const shop = await withAgent('none');
    const pid = await startWorker();
    await shop.adopt(pid);
    await shop.registry.hold('job');
    await shop.registry.push(await code(2));
    shop.put('end');
    await expect.poll(() => shop.agent.status().pins).toBe(0);
    expect([(await shop.registry.hold('job')).state, await stillness(pid)]).toEqual(['held', [true, true]]);
    await shop.registry.rebind('job');
    expect(await shop.ended()).toMatchObject({ state: 'done', result: 1, lease: { number: 2 } });
    expect([await stillness(pid), shop.calls()]).toEqual([[false, false], 'v1']);
  });

  test('lasts through a restart of the orchestrator', async () => {
    const shop = await withAgent('none');
    const pid = await startWorker();
    await shop.adopt(pid);
    await shop.registry.hold('job');
    await shop.orchestrator.close();
    ({ registry: shop.registry } = await fleet({
      dataDir: shop.dataDir,
      port: Number(new URL(shop.url).port),
    }));
    expect((await shop.registry.observe('job')).worker.pid).toBe(pid);
    await expect.poll(() => shop.registry.observe('job')).toMatchObject({ state: 'held' });
    await shop.registry.rebind('job');
    shop.put('end');
    expect([(await shop.ended()).state, shop.calls(), await stillness(pid)]).toEqual([
      'done',
      'v1',
      [false, false],
    ]);
  });

  test.skipIf(process.platform !== 'linux')(
    'signals a revoked worker before it tells the export',
    async () => {
      const shop = await withAgent('none');
      const pid = await startWorker();
      await shop.adopt(pid, { export: 'witness' });
      // A stop that is not the agent's stays, so the signal remains pending for the export to see.
      process.kill(-pid, 'SIGSTOP');
      await expect.poll(() => stillness(pid)).toEqual([true, true]);
      const { result } = await shop.registry.revoke('job', { graceMs: 500 });
      expect((parseInt(result, 16) >> (os.constants.signals.SIGTERM - 1)) & 1).toBe(1);
    },
  );

  test.skipIf(skipPython || process.platform !== 'linux')(
    'stops a worker that is caught in vfork',
    async () => {
      const dir = folder();
      execFileSync('mkfifo', [path.join(dir, 'gate')]);
      // The child opens the pipe before it becomes `sleep`, and its parent cannot stop until then.
      const python = `import os, time
open('started', 'w').close()
os.posix_spawnp('sleep', ['sleep', '100'], os.environ, file_actions=[(os.POSIX_SPAWN_OPEN, 0, 'gate', os.O_RDONLY, 0)])
time.sleep(100)`;
      const pid = await startWorker('cd "$0"; exec python3 -c "$1"', { args: [dir, python] });
      // python3 may be a shell script, as under pyenv, whose own children must not be taken for this one.
      await expect.poll(() => fs.existsSync(path.join(dir, 'started'))).toBe(true);
      // A wait for the disk shows as D too, so the child must be there first.
      await expect.poll(() => stillness(pid)).toHaveLength(2);
      await expect.poll(() => fs.readFileSync(`/proc/${pid}/stat`, 'utf8')).toMatch(/\) D /);
      const stopping = new ProcessGroup(await entryOf(pid)).stop(undefined, 20_000);
      await expect.poll(() => stillness(pid), { interval: 5 }).toContain(true);
      const gate = fs.openSync(path.join(dir, 'gate'), 'r+');
      await stopping.finally(() => fs.closeSync(gate));
      expect(await stillness(pid)).toEqual([true, true]);
    },
  );

  test('replaces a guard that was killed', async () => {
    const shop = await withAgent('none');
    const pid = await startWorker();
    await shop.adopt(pid);
    const [first] = await guardsOf(pid);
    process.kill(first, 'SIGKILL');
    await expect.poll(async () => (await guardsOf(pid)).filter((guard) => guard !== first)).toHaveLength(1);
  });

  test('lists in the receipt what a revoked worker wrote to the worktree as it ended', async () => {
    const shop = await withAgent('process');
    const repo = folder();
    const git = (...args) =>
      execFileSync('git', ['-C', repo, '-c', 'user.name=t', '-c', 'user.email=t@example.com', ...args]);
    git('init', '-q');
    git('commit', '-q', '--allow-empty', '-m', 'first');
    const script = 'trap \'sleep 0.3; : > "$(cat "$0")/last.txt"; exit\' TERM; sleep 100 & wait';
    await shop.adopt(await startWorker(script, { args: [shop.file('where')] }), { workspace: { repo } });
    shop.put('where', (await shop.registry.observe('job')).workspace.path);
    const { receipt } = await shop.registry.revoke('job', { graceMs: 20_000 });
    expect(receipt).toMatchObject({ stopped: true, workspace: { changes: { paths: ['last.txt'] } } });
  });
});
