import { expect, test } from 'vitest';
import { fleet } from '../support/fleet.js';
import { folder, writeFiles } from '../support/folder.js';
import { cli, finish, launch } from '../support/launch.js';

const files = { 'bin/www': '', 'logo.png': Buffer.from([0, 255]), '.env': 'SECRET=1' };

test('push --app previews, pushes and watches a whole app', async () => {
  const { orchestrator, url } = await fleet();
  const token = await orchestrator.createToken({ role: 'operator', name: 'deploy' });
  const env = { ROOTSWAP_URL: url, ROOTSWAP_TOKEN: token, ROOTSWAP_REGISTRY: 'site' };
  const cwd = folder(files);
  const push = [cli, 'push', '.', '--app', './bin/www', '--min-targets', '0'];
  const { changes } = (await finish([...push, '--dry-run', '--json'], { cwd, env })).json();
  expect(changes.added).toEqual(['.rootswap-app.json', 'bin/www', 'logo.png']);
  expect((await finish(push, { cwd, env })).text).toContain('generation 1');
  const watcher = launch([...push, '--watch'], { cwd, env });
  await watcher.printed(/Watching/);
  writeFiles(cwd, { 'logo.png': Buffer.from([0, 254]) });
  await watcher.printed(/generation 2/);
});

test('an embedded registry previews, pushes and watches a whole app', async () => {
  const registry = (await fleet()).orchestrator.registry('site');
  const dir = folder(files);
  const options = { app: 'bin/www', minTargets: 0 };
  expect((await registry.preview(dir, options)).changes.added).toContain('logo.png');
  expect(await registry.push(dir, options)).toMatchObject({ generation: 1 });
  const watcher = await registry.watch(dir, options);
  writeFiles(dir, { 'bin/www': '// new' });
  await expect.poll(async () => (await registry.history())[0].changes.changed).toEqual(['bin/www']);
  await watcher.close();
});

test("a Node target's refusals say which flag to use", async () => {
  const { orchestrator, registry, url, join } = await fleet();
  await join('web');
  const token = await orchestrator.createToken({ role: 'operator', name: 'deploy' });
  const env = { ROOTSWAP_URL: url, ROOTSWAP_TOKEN: token, ROOTSWAP_REGISTRY: 'shop' };
  const cwd = folder({
    'package.json': '{"scripts":{"start":"node server.js"}}',
    'server.js': "throw new Error('Cannot overwrite model');",
  });
  await expect(registry.push(cwd)).rejects.toThrow(/Cannot overwrite model.*--app server\.js/);
  expect((await finish([cli, 'push', '.'], { cwd, env })).text).toContain('--app server.js');
  await expect(registry.push(cwd, { app: 'server.js' })).rejects.toThrow('Push without --app');
});
