import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { bundleOf, fleet } from '../support/fleet.js';
import { folder } from '../support/folder.js';
import { launch, project } from '../support/launch.js';
import { groupOf, skipPython, startWorker } from './workers.js';

const posix = describe.skipIf(process.platform === 'win32');

/** The test writes the reports itself, in the name of workers that it has started. */
async function spooled() {
  const { registry, join } = await fleet();
  const base = folder();
  fs.mkdirSync(path.join(base, 'node_modules'));
  fs.symlinkSync(project, path.join(base, 'node_modules/rootswap'));
  await join('a', { base });
  const jobs = `import { handOver } from 'rootswap/spool';
    export const give = (options, order) => handOver(order, options);`;
  await registry.push(await bundleOf({ 'jobs.js': jobs }));
  const dir = path.join(base, 'spool');
  const runs = () => fs.readdirSync(dir).filter((name) => !name.startsWith('.'));
  const start = (id, options, more) =>
    registry.dispatch({ id, module: 'jobs', export: 'give', args: [{ dir, ...options }], ...more });
  return {
    ...{ registry, dir, runs, start },
    ended: (id) => registry.observe(id, { waitMs: 30_000 }),
    shows: (id, expected) => expect.poll(() => registry.observe(id)).toMatchObject(expected),
    async next(...old) {
      await expect.poll(() => runs().filter((name) => !old.includes(name))).toHaveLength(1);
      const digest = runs().find((name) => !old.includes(name));
      const file = (name) => path.join(dir, digest, name);
      const write = (text) => (
        fs.writeFileSync(file('new'), text),
        fs.renameSync(file('new'), file('report.json'))
      );
      return { digest, file, write, report: (report) => write(JSON.stringify({ digest, ...report })) };
    },
  };
}

posix('a hand-over through a spool', () => {
  test("counts only reports that name the order's digest and keep their process id", async () => {
    const { dir, runs, start, next, shows, ended } = await spooled();
    const [pid, other] = [await startWorker(), await startWorker()];
    await start('job', { task: { text: 'é $(x)' } });
    const { digest, file, write, report } = await next();
    const bytes = fs.readFileSync(file('order.json'));
    expect(createHash('sha256').update(bytes).digest('hex')).toBe(digest);
    expect(JSON.parse(bytes)).toMatchObject({
      format: 1,
      id: 'job',
      workspace: null,
      task: { text: 'é $(x)' },
    });
    expect(fs.statSync(dir).mode & 0o777).toBe(0o700);
    const ignores = (why) =>
      shows('job', { state: 'running', progress: { ignoredReport: expect.stringMatching(why) } });

    report({ digest: '0'.repeat(64), pid, state: 'done', result: 'wrong' });
    await ignores(/digest/);
    write('{ "digest": ');
    await ignores(/not JSON/);
    report({ pid: `${pid}`, state: 'accepted' });
    await ignores(/whole number/);
    expect(fs.existsSync(file('adopted'))).toBe(false);
    report({ pid, state: 'accepted' });
    await shows('job', { worker: { pid }, progress: null });
    await expect.poll(() => fs.readFileSync(file('adopted'), 'utf8')).toBe(`${pid}\n`);
    report({ pid: other, state: 'done', result: 'wrong' });
    await ignores(`names process ${other}, not ${pid}`);
    report({ pid, state: 'finished' });
    await ignores(/state/);
    report({ pid, state: 'running', progress: { done: 1 } });
    await shows('job', { progress: { done: 1 } });
    write(`\uFEFF${JSON.stringify({ digest, pid, state: 'done', result: 'right' })}\r\n`);
    expect(await ended('job')).toMatchObject({ state: 'done', result: 'right' });
    expect(runs()).toEqual([]);
  });

  test('withdraws an earlier run of the same order, and never counts its report', async () => {
    const { registry, runs, start, next, shows, ended } = await spooled();
    const pid = await startWorker();
    await start('job', {}, { isolation: 'process' });
    const first = await next();
    await registry.hold('job');
    first.report({ pid, state: 'done', result: 'stale' });
    const stale = fs.readFileSync(first.file('report.json'));
    await registry.rebind('job');
    const second = await next(first.digest);
    expect(runs()).toEqual([second.digest]);
    second.write(stale);
    await shows('job', { state: 'running', progress: { ignoredReport: expect.stringMatching(/digest/) } });
    second.report({ pid, state: 'done', result: 'fresh' });
    expect((await ended('job')).result).toBe('fresh');
  });

  test("fails with the worker's message, when the worker dies, and when none accepts", async () => {
    const { runs, start, next, shows, ended } = await spooled();
    const pid = await startWorker('exec sleep 100', { size: 1 });
    await start('fails');
    (await next()).report({ pid, state: 'failed', message: 'Out of ink.' });
    expect((await ended('fails')).failure.message).toContain(`Its worker ${pid} failed: Out of ink.`);
    await start('dies');
    (await next()).report({ pid, state: 'accepted' });
    await shows('dies', { worker: { pid } });
    process.kill(pid, 'SIGKILL');
    expect((await ended('dies')).failure.message).toContain('ended without a result');
    await start('waits', { acceptTimeoutMs: 50 });
    expect((await ended('waits')).failure.message).toMatch(/No worker accepted it .* \(acceptTimeoutMs\)/);
    expect(runs()).toEqual([]);
  });

  test('withdraws the run of a killed process, which a worker would wait on for ever', async () => {
    const { registry, runs, start, next } = await spooled();
    await start('killed', {}, { isolation: 'process' });
    const first = await next();
    await start('queued');
    const second = await next(first.digest);
    await registry.revoke('killed', { graceMs: 0 });
    await expect.poll(runs).toEqual([second.digest]);
  });

  test('keeps the message of a worker that turns the order down and exits', async () => {
    const { start, next, ended } = await spooled();
    const { pid } = spawnSync('true');
    await start('job');
    (await next()).report({ pid, state: 'failed', message: 'No GPU.' });
    expect((await ended('job')).failure.message).toContain(`Its worker ${pid} failed: No GPU.`);
  });

  test('never rounds a number of the result, and never fails over progress', async () => {
    const { start, next, shows, ended } = await spooled();
    const pid = await startWorker();
    async function begin(id) {
      await start(id);
      const { digest, write } = await next();
      return (state, rest) => write(`{ "digest": "${digest}", "pid": ${pid}, "state": "${state}", ${rest} }`);
    }
    for (const number of ['NaN', '-Infinity', '9007199254740993']) {
      const id = `job${number}`;
      (await begin(id))('done', `"progress": Infinity, "result": { "a\\\\": [${number}] }`);
      expect((await ended(id)).failure.message).toContain(`the result holds ${number}, `);
    }
    const say = await begin('job');
    say('running', '"progress": { "loss": NaN, "ns": 1234567890123456789 }');
    await shows('job', { progress: { loss: 'NaN', ns: '1234567890123456789' } });
    const result = ['" NaN 9007199254740993', Number.MAX_SAFE_INTEGER, 0.1 + 0.2, 1e20, 1e300];
    say('done', `"at": NaN, "progress": "${'x'.repeat(2000)}", "result": ${JSON.stringify(result)}`);
    expect(await ended('job')).toMatchObject({
      state: 'done',
      result,
      progress: { ignoredProgress: expect.stringMatching(/takes 2002 bytes/) },
    });
  });

  test('refuses a spool that is not private, and writes nothing to it', async () => {
    const { start, ended } = await spooled();
    const home = folder({ file: '' });
    const at = (name) => path.join(home, name);
    for (const name of ['open', 'closed']) fs.mkdirSync(at(name), { mode: 0o700 });
    fs.chmodSync(at('open'), 0o755);
    fs.symlinkSync(at('closed'), at('link'));
    const cases = [
      [at('open'), /open to other users/],
      [`${at('link')}/`, /symbolic link/],
      [at('file'), /not a directory/],
      ['spool', /absolute path/],
    ];
    for (const [dir, why] of cases) {
      const { id } = await start(undefined, { dir });
      expect((await ended(id)).failure.message).toMatch(why);
    }
    expect([fs.readdirSync(at('open')), fs.readdirSync(at('closed'))]).toEqual([[], []]);
  });

  test.skipIf(skipPython)(
    "gives the example's worker a queue of orders, and it outlives the revoke of one",
    async () => {
      const { registry, dir, runs, start, shows, ended } = await spooled();
      const repo = folder();
      const git = ['-C', repo, '-c', 'user.name=t', '-c', 'user.email=t@example.com'];
      for (const args of [['init'], ['commit', '--allow-empty', '-m', 'first']])
        await launch([...git, ...args], { program: 'git' }).exited;
      const { pid } = launch(['examples/worker/worker.py', dir], { program: 'python3' }).child;
      const render = (id, pages) => start(id, { task: { pages } }, { workspace: { repo } });
      await render('long', 10_000);
      await shows('long', { worker: { pid }, progress: { total: 10_000 } });
      for (const id of ['a', 'b']) await render(id, 2);
      await expect.poll(runs).toHaveLength(3);
      expect((await registry.revoke('long', { graceMs: 500 })).receipt.remaining).toMatchObject([{ pid }]);
      for (const id of ['a', 'b']) {
        const changes = { paths: ['page-1.txt', 'page-2.txt'] };
        expect(await ended(id)).toMatchObject({
          result: { pages: 2 },
          worker: { pid },
          workspace: { changes },
        });
      }
      expect(await groupOf(pid)).toHaveLength(1);
    },
  );
});
