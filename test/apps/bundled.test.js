import fs from 'node:fs';
import path from 'node:path';
import { build } from 'esbuild';
import { expect, test } from 'vitest';
import { bundleOf, fleet } from '../support/fleet.js';
import { folder } from '../support/folder.js';
import { finish, project } from '../support/launch.js';

const manual = fs.readFileSync(path.join(project, 'docs/modules.md'), 'utf8');
const banners = { cjs: '', esm: /--banner:js="(.*)"/.exec(manual)[1] };

const host = `import { connect } from 'rootswap/agent';
connect({ originals: { site: { name: 'Oslo' } }, cacheDir: 'cache' }).then(async (agent) => {
  console.log(await agent.run((root) => root.module('app').greet()));
  await agent.close();
});`;

test.each(['cjs', 'esm'])('a host bundled as %s runs with no node_modules, and exits', async (format) => {
  const { registry, url, token } = await fleet();
  const app = `import { state } from 'rootswap/hot';
    import { sep } from 'node:path';
    import { name } from 'site';
    export const greet = () => state('greeting', () => 'Hei') + sep + name;`;
  await registry.push(await bundleOf({ 'app.js': app }), { minTargets: 0 });
  const cwd = folder();
  const outfile = path.join(cwd, format === 'esm' ? 'host.mjs' : 'host.cjs');
  await build({
    stdin: { contents: host, resolveDir: project },
    bundle: true,
    platform: 'node',
    format,
    banner: { js: banners[format] },
    outfile,
    logLevel: 'error',
  });
  const env = { ROOTSWAP_URL: url, ROOTSWAP_TOKEN: token, ROOTSWAP_REGISTRY: 'shop' };
  expect(await finish([outfile], { cwd, env })).toMatchObject({ code: 0, text: 'Hei/Oslo' });
});
