import { expect, test } from 'vitest';
import { install, repository, semver, versionOf } from '../origin/support.js';
import { folder } from '../support/folder.js';
import { current, release } from './versions.js';

/** The release's agent cannot load semver from where it runs, so it is imported only on demand. */
const projectOf = (version) => {
  const code = `export const describe = () => ${version}, later = () => import('semver');`;
  return install(repository({ 'logic/app.js': code }).dir, semver.new);
};

test('the release orchestrator takes a push with an origin, and says what it cannot do', async () => {
  const { operator: env, agent } = await release.serve(folder({}));
  await current.startAgent(agent);
  const pushed = await current.run(['push', 'logic', '-m', 'First'], { env, cwd: projectOf(1) });
  expect(pushed).toMatchObject({
    targets: ['current'],
    warnings: [{ message: expect.stringContaining('The message was not recorded') }],
  });
  for (const command of [['push', 'logic'], ['rollback']]) {
    const { error } = await current.run([...command, '--strict-packages'], {
      env,
      cwd: projectOf(2),
      exits: 2,
    });
    expect(error.message).toContain('needs a newer rootswap on the orchestrator');
  }
  expect(await current.run(['status'], { env })).toMatchObject({ generation: 1 });
});

test('a release agent takes an ordinary push, fails a strict one, and the release CLI reads the records', async () => {
  const { operator: env, agent } = await current.serve(folder({}));
  await release.startAgent(agent);
  expect(await current.run(['push', 'logic', '-m', 'First'], { env, cwd: projectOf(1) })).toMatchObject({
    targets: ['release'],
    warnings: [],
    origin: { message: 'First', branch: 'main', packages: { semver: versionOf(semver.new) } },
  });
  const { error } = await current.run(['push', 'logic', '--strict-packages'], {
    env,
    cwd: projectOf(2),
    exits: 1,
  });
  expect(error).toMatchObject({ code: 'package-mismatch', target: 'release' });
  expect(error.message).toContain('upgrade rootswap there');
  expect(await release.run(['push', 'logic'], { env, cwd: projectOf(3) })).toMatchObject({
    targets: ['release'],
  });
  const history = await release.run(['history'], { env });
  expect(history.map(({ outcome }) => outcome)).toEqual(['committed', 'refused', 'committed']);
});
