import { expect, test } from 'vitest';
import { scriptedBundle, scriptedEngine } from '../../src/testing/index.ts';
import { failureOf, fleet } from '../support/fleet.js';
import { folder } from '../support/folder.js';
import { cli, finish } from '../support/launch.js';

test('status says why a push waits, and rollback --force passes it and names who is left behind', async () => {
  const { orchestrator, registry, join, url } = await fleet();
  const ROOTSWAP_TOKEN = await orchestrator.createToken({ role: 'operator' });
  const env = { ROOTSWAP_URL: url, ROOTSWAP_TOKEN, ROOTSWAP_REGISTRY: 'shop' };
  const rootswap = async (...args) => (await finish([cli, ...args], { cwd: folder(), env })).text;
  let refuses = false;
  const engine = scriptedEngine();
  const prepare = (request) =>
    refuses ? Promise.reject(new Error('No such package.')) : engine.prepare(request);
  await join('a', { engine: scriptedEngine() });
  await join('b', { engine: { ...engine, prepare } });
  for (const version of [1, 2]) await registry.push(scriptedBundle({ version }));
  await registry.prepare(scriptedBundle({ version: 3 }));
  const queued = failureOf(registry.push(scriptedBundle({ version: 4 }), { key: 'next' }));
  expect(await rootswap('status')).toContain('push next waits for generation 3 to be committed or discarded');

  refuses = true;
  const headline = 'generation 4, a rollback to 1, is live on 1 of 2 targets; left behind: b';
  const first = await rootswap('rollback', '--force', '--key', 'back');
  expect(first).toContain(headline);
  expect(first).toContain('No such package.');
  expect((await queued).code).toBe('superseded');
  expect(await rootswap('rollback', '--force', '--key', 'back')).toContain(headline);
  expect(await rootswap('history')).toContain('(left behind: b)');
});
