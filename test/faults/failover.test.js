import { expect, onTestFinished, test } from 'vitest';
import { folder, writeFiles } from '../support/folder.js';
import { skipPostgres, startPostgres } from '../support/postgres.js';
import { checkCalls, converged, full, long, patient, pushed, registryAt, report, start } from './support.js';

const phases = ['commit', 'swap', 'prepare', 'stage'];

/** The workload's shape in three modules, so that 200 agents fit on one machine. */
const stamped = (dir, stamp) =>
  writeFiles(dir, {
    'a.js': `export default ${stamp};`,
    'b.js': `export default ${stamp};`,
    'entry.js': `import a from './a.js';
      export async function handler(ms) {
        await new Promise((done) => setTimeout(done, ms));
        return { a, b: (await import('./b.js')).default, leaf: a, min: ${stamp} };
      }`,
  });

test.skipIf(skipPostgres)(
  'a leader killed or frozen, or a database restarted, in mid-push loses nothing',
  long,
  async () => {
    const postgres = await startPostgres({ fsync: true });
    onTestFinished(() => postgres.close());
    const everyOne = [];
    const startOrchestrator = async (port) => {
      everyOne.push(await start('orchestrator', { store: postgres.url, port, leaseMs: 2000 }));
      return everyOne.at(-1);
    };
    const pair = await Promise.all([0, 0].map(startOrchestrator));
    const url = pair.map(({ url }) => url);
    const leader = async () => {
      let leads;
      await expect
        .poll(async () => (leads = await Promise.all(pair.map(({ ask }) => ask('leads')))), patient)
        .toContain(true);
      expect(leads).toContain(false);
      return pair[leads.indexOf(true)];
    };
    const token = await (await leader()).ask('token', 'agent');
    const registry = await registryAt(url, await (await leader()).ask('token', 'operator'));
    const [agents, rounds] = full ? [200, 20] : [20, 3];
    const options = { url, token, agents: agents / 2, loops: 1, pauseMs: 20 };
    const targets = await Promise.all(['a', 'b'].map((name) => start('target', { ...options, name })));
    const dir = folder();
    await expect.poll(() => pushed(registry, stamped(dir, 1), { minTargets: agents }), patient).toBe(true);

    const confirmed = [1];
    for (let round = 0; round < rounds; round++) {
      const [stamp, signal] = [round + 2, ['SIGKILL', 'SIGSTOP', undefined][round % 3]];
      const victim = await leader();
      const at = pair.indexOf(victim);
      const heardBefore = victim.heard.length;
      await victim.ask('arm', { phase: phases[round % phases.length], signal });
      const outcome = pushed(registry, stamped(dir, stamp), { key: `push-${stamp}`, minTargets: agents });
      await expect
        .poll(() => victim.heard.slice(heardBefore), { ...patient, interval: 1 })
        .toContainEqual({ sprung: true });
      if (signal === 'SIGKILL') {
        await victim.exited;
        pair[at] = await startOrchestrator(Number(new URL(victim.url).port));
      } else if (signal === 'SIGSTOP') {
        await expect.poll(() => pair[1 - at].ask('leads'), patient).toBe(true);
        victim.child.kill('SIGCONT');
      } else {
        await postgres.kill();
        await postgres.start();
      }
      if (await outcome) confirmed.push(stamp);
      await converged(targets, confirmed.at(-1));
      await expect.poll(() => registry.status().catch(() => {}), patient).toMatchObject({ state: 'ready' });
    }

    const calls = await checkCalls(targets, confirmed);
    const history = (await registry.history({ limit: 1000 })).filter(
      ({ outcome }) => outcome === 'committed',
    );
    expect(history.map(({ key }) => key).slice(0, -1)).toEqual(
      confirmed
        .slice(1)
        .map((stamp) => `push-${stamp}`)
        .reverse(),
    );
    // No generation was committed twice, no epoch had two leaders, and no older epoch committed after a newer.
    const commits = everyOne
      .flatMap(({ heard }, by) =>
        heard.flatMap(({ committed }) => (committed?.epoch ? { ...committed, by } : [])),
      )
      .sort((a, b) => a.generation - b.generation);
    for (const [index, commit] of commits.entries()) {
      const before = commits[index - 1] ?? { generation: 0, epoch: 0 };
      expect(history.map(({ generation }) => generation)).toContain(commit.generation);
      expect(commit.generation).toBeGreaterThan(before.generation);
      expect(commit.epoch).toBeGreaterThanOrEqual(before.epoch + Number(commit.by !== before.by));
    }
    report({ agents, rounds, confirmed: confirmed.length - 1, calls });
  },
);
