import { expect, onTestFinished, test } from 'vitest';
import { connectClient } from '../../src/index.ts';
import { folder } from '../support/folder.js';
import { described, logic } from './logic.js';
import { current, release } from './versions.js';

const patch = { 'limits.json': '{ "most": 6 }' };

async function registryAt({ ROOTSWAP_URL: url, ROOTSWAP_TOKEN: token }) {
  const client = await connectClient({ url, token });
  onTestFinished(() => client.close());
  return client.registry('default');
}

test('the release orchestrator takes files, and a patch is refused', async () => {
  const { operator, agent } = await release.serve(folder({}));
  await release.startAgent(agent);
  const registry = await registryAt(operator);
  await registry.push({ files: { 'app.ts': 'export const describe = (): number => 1;' } });
  expect(await registry.call('app', 'describe')).toBe(1);
  for (const method of ['push', 'preview'])
    await expect(registry[method]({ patch })).rejects.toThrow('needs a newer rootswap on the orchestrator');
});

test("a release agent runs a patch, once the release CLI's generation has been given its inputs", async () => {
  const { operator: env, agent } = await current.serve(folder({}));
  await release.startAgent(agent);
  await release.push(logic(1), [], { env });
  const registry = await registryAt(env);
  await expect(registry.push({ patch })).rejects.toThrow('Push all its files once');
  await current.push(logic(1), [], { env });
  await registry.push({ patch });
  expect(await registry.call('app', 'describe')).toEqual(described(1).with(4, 6));
});
