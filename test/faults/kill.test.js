import { expect, test } from 'vitest';
import { bundleOf, failureOf, fleet } from '../support/fleet.js';
import { folder } from '../support/folder.js';
import { checkCalls, converged, full, long, pushed, registryAt, report, start, workload } from './support.js';

const moments = [
  { phase: 'swap' },
  { phase: 'commit' },
  { phase: 'prepare', afterMs: 40 },
  { phase: 'swap', afterMs: 1 },
  { phase: 'stage' },
];

test(
  'kill -9 of the orchestrator or a target in mid-push loses nothing and fails no call',
  long,
  async () => {
    const options = { dataDir: folder(), port: 0 };
    let orchestrator = await start('orchestrator', options);
    const { url } = orchestrator;
    options.port = Number(new URL(url).port);
    const token = await orchestrator.ask('token', 'agent');
    const registry = await registryAt(url, await orchestrator.ask('token', 'operator'));
    const startTarget = (index) => start('target', { url, token, name: `web${index}` });
    const targets = await Promise.all([0, 1, 2].map(startTarget));
    const stamped = workload();
    await registry.push(stamped(1), { minTargets: 3 });

    const [confirmed, kills] = [[1], full ? 50 : 6];
    let calls = 0;
    for (let round = 0; round < kills; round++) {
      const [stamp, moment, index] = [round + 2, moments[(round >> 1) % moments.length], round % 3];
      const victim = round % 2 === 0 ? orchestrator : targets[index];
      if (victim !== orchestrator) calls += await checkCalls([victim], confirmed);
      await orchestrator.ask('arm', { ...moment, pid: victim.child.pid, signal: 'SIGKILL' });
      const outcome = pushed(registry, stamped(stamp), { key: `push-${stamp}`, minTargets: 3 });
      await victim.exited;
      if (victim === orchestrator) orchestrator = await start('orchestrator', options);
      else targets[index] = await startTarget(index);
      if (await outcome) confirmed.push(stamp);
      else expect(moment.phase).not.toBe('swap');
      await converged(targets, confirmed.at(-1));
    }
    calls += await checkCalls(targets, confirmed);
    const commits = (await registry.history({ limit: 1000 })).filter(
      ({ outcome }) => outcome === 'committed',
    );
    expect(commits.map(({ key }) => key).slice(0, -1)).toEqual(
      confirmed
        .slice(1)
        .map((stamp) => `push-${stamp}`)
        .reverse(),
    );
    report({ kills, confirmed: confirmed.length - 1, calls });
  },
);

async function threeTargets() {
  const { registry, url, token } = await fleet();
  const startTarget = (name) => start('target', { url, token, name, loops: 0 });
  const targets = await Promise.all(['a', 'b', 'c'].map(startTarget));
  const push = async (stamp, before = '', options = {}) => {
    const handler = `export const handler = () => ({ a: ${stamp}, b: ${stamp}, leaf: ${stamp}, min: ${stamp} });`;
    return registry.push(await bundleOf({ 'entry.js': `${before}\n${handler}` }), options);
  };
  await push(1, '', { minTargets: 3 });
  return { registry, targets, startTarget, push };
}

test.each([
  ['exits', 'process.exit(1);', 2],
  ['loops for ever', 'for (;;);', 3],
  ['never finishes loading', 'await new Promise(() => {});', 3],
])(
  'code that %s is refused, costs at most one target, and the next push works',
  async (_, code, survivors) => {
    const { targets, push } = await threeTargets();
    const error = await failureOf(push(2, code, { prepareTimeoutMs: 1500 }));
    expect(error).toMatchObject({ phase: 'prepare', target: expect.stringMatching(/^[abc]-0$/) });
    expect((await push(3, '', { minTargets: survivors })).targets).toHaveLength(survivors);
    const alive = () => targets.filter(({ child }) => child.exitCode === null);
    await expect.poll(alive).toHaveLength(survivors);
    await converged(alive(), 3);
  },
);

test('code that crashes every process after the swap can be rolled back', async () => {
  const { registry, targets, startTarget, push } = await threeTargets();
  await push(2, "import { onActivate } from 'rootswap/hot'; onActivate(() => process.exit(1));");
  await Promise.all(targets.map(({ exited }) => exited));
  expect(await registry.rollback()).toMatchObject({ restores: 1 });
  await converged([await startTarget('a')], 1);
});
