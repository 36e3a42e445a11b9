import { expect, test } from 'vitest';
import { folder } from '../support/folder.js';
import { described, logic } from './logic.js';
import { current, release } from './versions.js';

test('the release orchestrator is never left to commit a canary untried', async () => {
  const { operator: env, agent } = await release.serve(folder({}));
  await current.startAgent(agent);
  await current.push(logic(1), [], { env });

  const { error } = await current.push(logic(2), ['--canary'], { env, exits: 1 });
  expect(error.message).toContain('the option "canary"');
  expect(await current.run(['status'], { env })).toMatchObject({ generation: 1, candidate: null });
});

test('a release agent takes part in a canary with no share, and cannot carry one alone', async () => {
  const { operator: env, agent } = await current.serve(folder({}));
  await release.startAgent(agent);
  await current.push(logic(1), [], { env });
  const { error } = await current.push(logic(2), ['--canary'], { env, exits: 1 });
  expect(error.code).toBe('canary-unsupported');
  expect(error.message).toContain('an agent of this release');

  await (await current.startAgent(agent)).printed(/^serves/m);
  const pushed = current.push(logic(3), ['--canary', '--min-targets', '2'], { env });
  const candidate = async () => (await release.run(['status'], { env })).candidate;
  await expect.poll(candidate).toMatchObject({ generation: 3, state: 'trying' });
  const callRelease = () => current.run(['call', 'app', 'describe', '--target', 'release'], { env });
  expect(await callRelease()).toEqual(described(1));

  await current.run(['canary', 'promote'], { env });
  expect(await pushed).toMatchObject({ targets: ['current', 'release'], canary: { verdict: 'promoted' } });
  expect(await callRelease()).toEqual(described(3));
  const history = await release.run(['history'], { env });
  expect(history.map(({ outcome }) => outcome)).toEqual(['committed', 'refused', 'committed']);
});
