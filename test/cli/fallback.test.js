import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { fleet } from '../support/fleet.js';
import { folder, writeFiles } from '../support/folder.js';
import { cli, finish, launch, project } from '../support/launch.js';

const logic = (version) => ({
  'logic/index.ts': `
    import { state } from 'rootswap/hot';
    const seen = state('seen', (): { count: number } => ({ count: 0 }));
    export default () => new Response('${version} ' + ++seen.count);`,
});

async function run(env) {
  const cwd = folder(logic('disk'));
  const target = launch([cli, 'run', '--fallback', 'logic', '--port', '0', '--name', 'web'], { cwd, env });
  const url = await target.address();
  return { cwd, target, get: async () => (await fetch(url)).text() };
}

test('run serves its fallback with no orchestrator, until it is stopped', async () => {
  const { target, get } = await run();
  expect(await get()).toBe('disk 1');
  await target.printed(/Serving .*logic from disk: no orchestrator is configured/);
  target.child.kill('SIGTERM');
  expect(await target.exited).toBe(0);
});

test('run serves its fallback until the first push, and status does not call it a generation', async () => {
  const { orchestrator, url, token } = await fleet();
  const { cwd, target, get } = await run({ ROOTSWAP_URL: url, ROOTSWAP_TOKEN: token });
  const env = { ROOTSWAP_URL: url, ROOTSWAP_TOKEN: await orchestrator.createToken({ role: 'operator' }) };
  expect(await get()).toBe('disk 1');
  expect((await finish([cli, 'status'], { cwd, env })).text).toMatch(
    /web .* connected +- +0 +Serving .* from disk/,
  );
  writeFiles(cwd, logic('pushed'));
  expect((await finish([cli, 'push', 'logic'], { cwd, env })).code).toBe(0);
  expect(await get()).toBe('pushed 2');
  await target.printed(/web runs generation 1/);
});

test('run exits when its token is revoked while its fallback serves', async () => {
  const { orchestrator, url, token } = await fleet();
  const { target, get } = await run({ ROOTSWAP_URL: url, ROOTSWAP_TOKEN: token });
  await orchestrator.revokeToken(token);
  expect(await target.exited).toBeGreaterThan(0);
  await target.printed(/The code on disk serves no more/);
  await expect(get()).rejects.toThrow();
});

test("the manual's host runs with no orchestrator, and then ends by itself", async () => {
  const [, host] = /```js\n([^]*?)```/.exec(fs.readFileSync(path.join(project, 'docs/fallback.md'), 'utf8'));
  const cwd = folder({ 'host.mjs': host, 'logic/pricing.ts': 'export const quote = (n: number) => n * 12;' });
  fs.mkdirSync(path.join(cwd, 'node_modules'));
  fs.symlinkSync(project, path.join(cwd, 'node_modules/rootswap'));
  const { code, json } = await finish(['host.mjs'], { cwd });
  expect([code, json()]).toEqual([0, 36]);
});
