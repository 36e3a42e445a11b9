import { expect, test } from 'vitest';
import { folder } from '../support/folder.js';
import { current, release } from './versions.js';

const logic = (version) => ({
  'logic/app.js': `import { state } from 'rootswap/hot';
    const versions = state('versions', () => [${version}], { revive: (old) => [...old, ${version}] });
    export const describe = () => versions;`,
});

test('a new agent revives under the release orchestrator', async () => {
  const { operator: env, agent } = await release.serve(folder({}));
  await current.startAgent(agent);
  for (const version of [1, 2]) await release.push(logic(version), [], { env });
  expect(JSON.stringify(await release.run(['call', 'app', 'describe'], { env }))).toContain('[1,2]');
});

test('a release agent refuses revive by name', async () => {
  const { operator: env, agent } = await current.serve(folder({}));
  await release.startAgent(agent);
  const { error } = await current.push(logic(1), [], { env, exits: 1 });
  expect(error.message).toContain('revive is not an option');
});
