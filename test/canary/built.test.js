// Users get `rootswap/agent` as one joined file, and a trial's code as others.
import { expect, test } from 'vitest';
import { fleet } from '../support/fleet.js';
import { launch } from '../support/launch.js';
import { brisk, working } from './fleet.js';

const program = `
  import { setTimeout as sleep } from 'node:timers/promises';
  import { connect } from 'rootswap/agent';
  const agent = await connect({ registry: 'shop' });
  await agent.ready;
  agent.pin();
  const work = (root) => root.module('app').work();
  const nested = async (root) => (await Promise.all([work(root), agent.run(work, { within: root })])).join();
  for (const seen = new Set(); ; await sleep(1)) {
    const answers = await Promise.all(Array.from({ length: 10 }, () => agent.run(nested).catch(String)));
    for (const answer of answers) if (!seen.has(answer)) seen.add(answer), console.log(answer);
  }`;

test("a trial's operations run beside older ones, and keep those within them on their side", async () => {
  const { registry, url, token } = await fleet({ leaseMs: 60_000 });
  await registry.push(await working(1), { minTargets: 0 });
  const target = launch(['--input-type=module', '-e', program], {
    env: { ROOTSWAP_URL: url, ROOTSWAP_TOKEN: token },
  });
  await target.printed(/^1,1$/m, { timeout: 60_000 });
  await expect.poll(() => registry.status().targets[0].state).toBe('ready');
  const canary = { ...brisk, timeoutMs: 20_000 };
  const outcome = await registry.push(await working(2), { canary }).catch((error) => error);
  expect(target.lines).toEqual(['1,1', '2,2']);
  expect(outcome.canary.verdict).toBe('passed');
});
