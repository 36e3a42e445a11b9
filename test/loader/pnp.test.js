import { execFile } from 'node:child_process';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { folder } from '../support/folder.js';

const yarn = createRequire(import.meta.url).resolve('@yarnpkg/cli-dist/bin/yarn.js');
const rootswap = new URL('../../dist/src/index.js', import.meta.url).href;

test("swapped code shares the host's packages under Yarn's Plug'n'Play", async () => {
  const dir = folder({
    'package.json': JSON.stringify({
      type: 'module',
      dependencies: { modern: 'file:./vendor/modern', classic: 'file:./vendor/classic' },
    }),
    'yarn.lock': '',
    '.yarnrc.yml': `enableNetwork: false\nenableTelemetry: false\nenableImmutableInstalls: false
enableGlobalCache: false\nglobalFolder: ./.yarn/global\npnpEnableEsmLoader: true\n`,
    'vendor/modern/package.json': '{ "name": "modern", "type": "module", "exports": "./index.js" }',
    'vendor/modern/index.js': 'export default {};',
    'vendor/classic/package.json': '{ "name": "classic" }',
    'vendor/classic/index.js': 'exports.one = {};',
    'logic/old.cjs': "module.exports = require('classic').one;",
    'logic/main.js': `import modern from 'modern'; import { one } from 'classic'; import old from './old.cjs';
      export const all = [modern, (await import('modern')).default, one, old];
      export const place = import.meta.resolve('modern');`,
    'host.js': `import modern from 'modern'; import { one } from 'classic';
      import { createOrchestrator } from ${JSON.stringify(rootswap)};
      const orchestrator = await createOrchestrator({ store: 'memory' });
      const registry = orchestrator.registry('shop');
      const agent = await registry.attach({ base: 'logic' });
      await registry.push('logic');
      const { all, place } = agent.module('main');
      const shared = [modern, modern, one, one].map((value, at) => value === all[at]);
      console.log(JSON.stringify({ shared, place }));
      await orchestrator.close();`,
  });
  const run = (...args) =>
    promisify(execFile)(process.execPath, [yarn, ...args], { cwd: fs.realpathSync(dir) });
  await run('install');
  expect(JSON.parse((await run('node', 'host.js')).stdout)).toEqual({
    shared: [true, true, true, true],
    place: expect.stringContaining('.zip/node_modules/modern/index.js'),
  });
}, 60_000);
