import fs from 'node:fs';
import path from 'node:path';
import { build } from 'esbuild';
import { expect, test } from 'vitest';
import { bundleOf, fleet } from '../support/fleet.js';
import { folder } from '../support/folder.js';
import { finish, launch, project } from '../support/launch.js';

const manual = fs.readFileSync(path.join(project, 'docs/modules.md'), 'utf8');
const banners = { cjs: '', esm: /--banner:js="(.*)"/.exec(manual)[1] };

const host = `import { connect } from 'rootswap/agent';
connect({ originals: { site: { name: 'Oslo' } }, cacheDir: 'cache' }).then(async (agent) => {
  console.log(await agent.run((root) => root.module('app').greet()));
  await agent.close();
});`;

async function bundled(contents, format) {
  const cwd = folder();
  const outfile = path.join(cwd, format === 'esm' ? 'host.mjs' : 'host.cjs');
  await build({
    stdin: { contents, resolveDir: project },
    bundle: true,
    platform: 'node',
    format,
    banner: { js: banners[format] },
    outfile,
    logLevel: 'error',
  });
  return { cwd, outfile };
}

test.each(['cjs', 'esm'])('a host bundled as %s runs with no node_modules, and exits', async (format) => {
  const { registry, url, token } = await fleet();
  const app = `import { state } from 'rootswap/hot';
    import { sep } from 'node:path';
    import { name } from 'site';
    export const greet = () => state('greeting', () => 'Hei') + sep + name;`;
  await registry.push(await bundleOf({ 'app.js': app }), { minTargets: 0 });
  const { cwd, outfile } = await bundled(host, format);
  const env = { ROOTSWAP_URL: url, ROOTSWAP_TOKEN: token, ROOTSWAP_REGISTRY: 'shop' };
  expect(await finish([outfile], { cwd, env })).toMatchObject({ code: 0, text: 'Hei/Oslo' });
});

test.skipIf(process.platform === 'win32').each(['cjs', 'esm'])(
  'a host bundled as %s isolates an order only if the package is installed',
  async (format) => {
    const { registry, url, token } = await fleet();
    const env = { ROOTSWAP_URL: url, ROOTSWAP_TOKEN: token, ROOTSWAP_REGISTRY: 'shop' };
    const bare = await bundled("import { connect } from 'rootswap/agent'; connect();", format);
    const installed = folder({ 'node_modules/.keep': '' });
    fs.symlinkSync(project, path.join(installed, 'node_modules/rootswap'));
    const copy = path.join(installed, path.basename(bare.outfile));
    fs.copyFileSync(bare.outfile, copy);
    launch([bare.outfile], { cwd: bare.cwd, env: { ...env, ROOTSWAP_NAME: 'bare' } });
    launch([copy], { cwd: installed, env: { ...env, ROOTSWAP_NAME: 'installed' } });
    await registry.push(await bundleOf({ 'jobs.js': 'export const one = () => 1;' }), { minTargets: 2 });
    const request = { id: 'job', module: 'jobs', export: 'one', isolation: 'process' };
    await expect(registry.dispatch({ ...request, target: 'bare' })).rejects.toThrow('rootswap installed');
    await registry.dispatch({ ...request, target: 'installed' });
    expect(await registry.observe('job', { waitMs: 30_000 })).toMatchObject({ state: 'done', result: 1 });
  },
);
