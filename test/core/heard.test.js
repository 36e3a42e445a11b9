import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { expect, onTestFinished, test } from 'vitest';
import { failureOf, fleet, versioned } from '../support/fleet.js';
import { folder } from '../support/folder.js';
import { cli, launch } from '../support/launch.js';

const needing = (version) => versioned(version, { 'db.js': "import 'missing-driver';" });

test.each([
  ['at once', () => {}],
  ['later', () => sleep(200)],
])('a target that cannot load the committed code tells a listener added %s', async (_, pause) => {
  const { registry, join } = await fleet();
  await registry.push(await needing(1), { minTargets: 0 });
  const agent = await join('web');
  await pause();
  const { message } = await new Promise((resolve) => agent.once('warning', resolve));
  expect(message).toMatch(/^web cannot load generation 1, and has no code to run: .*missing-driver/);
});

test('a push that a target refuses is no warning there, since whoever pushed is told', async () => {
  const { registry, join } = await fleet();
  const warnings = [];
  (await join('web')).on('warning', ({ message }) => warnings.push(message));
  expect((await failureOf(registry.push(await needing(1)))).message).toContain('missing-driver');
  await registry.push(await versioned(2));
  expect(warnings).toEqual([]);
});

test('`rootswap run` prints why it has no code, and starts once that is mended', async () => {
  const { registry, url, token } = await fleet();
  await registry.push(await needing(1), { minTargets: 0 });
  const env = { ROOTSWAP_URL: url, ROOTSWAP_TOKEN: token, ROOTSWAP_REGISTRY: 'shop' };
  const target = launch([cli, 'run', '--port', '0'], { cwd: folder(), env });
  await target.printed(/cannot load generation 1.*missing-driver/);
  await registry.push(await versioned(2), { minTargets: 0 });
  await target.printed(/runs generation 2/);
});

test.each([{}, { ROOTSWAP_NAME: 'web' }])(
  'threads and their agents have default names of their own, with %j',
  async (env) => {
    const { registry, url, token, join } = await fleet();
    const agentUrl = new URL('../../dist/src/agent/index.js', import.meta.url).href;
    const script = `const { workerData, parentPort } = require('node:worker_threads');
    import(${JSON.stringify(agentUrl)}).then(async ({ connect }) => parentPort.postMessage((await connect(workerData)).name));`;
    const names = [(await join()).name, (await join()).name];
    for (let count = 0; count < 2; count++) {
      const worker = new Worker(script, { eval: true, env, workerData: { url, token, registry: 'shop' } });
      onTestFinished(() => worker.terminate());
      names.push(...(await once(worker, 'message')));
    }
    expect(new Set(names).size).toBe(4);
    expect((await registry.push(await versioned(1))).targets.toSorted()).toEqual(names.toSorted());
  },
);
