import { execFileSync } from 'node:child_process';
import path from 'node:path';
import { expect, test } from 'vitest';
import { folder, writeFiles } from '../support/folder.js';
import { cli, launch } from '../support/launch.js';
import { fleetWithCli } from './support.js';

const rate = (value) => ({ 'packages/tax/index.js': `export const rate = ${value};` });
const app = (version) => ({
  'apps/shop/app.ts': `import { rate } from '@acme/tax'; export const describe = () => [${version}, rate];`,
});

/** An npm workspace, linked by npm. */
function workspace() {
  const cwd = folder({
    'package.json': '{ "private": true, "type": "module", "workspaces": ["packages/*"] }',
    'packages/tax/package.json':
      '{ "name": "@acme/tax", "version": "1.0.0", "type": "module", "exports": "./index.js" }',
    ...rate(10),
    ...app(1),
  });
  execFileSync('npm', ['install', '--offline', '--no-audit', '--no-fund'], { cwd, stdio: 'pipe' });
  return cwd;
}

const explanation =
  /@acme\/tax was edited, but the edit is not pushed: .*linked from \.\.\/\.\.\/packages\/tax.*To include it/;

test('a push says why an edit to a workspace package is left out, and its advice works', async () => {
  const cwd = workspace();
  const { rootswap, join } = await fleetWithCli(cwd);
  const web = await join('web', { base: path.join(cwd, 'apps/shop') });
  expect((await rootswap('push', 'apps/shop', '--json')).json().warnings).toEqual([]);
  writeFiles(cwd, rate(20));
  const { text } = await rootswap('push', 'apps/shop');
  expect(text).toContain('nothing was done');
  expect(text).toMatch(explanation);
  writeFiles(cwd, app(2));
  expect((await rootswap('push', 'apps/shop')).text).toMatch(explanation);
  expect(web.module('app').describe()).toEqual([2, 10]);

  writeFiles(cwd, {
    'tsconfig.json': '{ "compilerOptions": { "paths": { "@acme/tax": ["./packages/tax/index.js"] } } }',
  });
  const whole = () => rootswap('push', '.', '--entry', 'apps/shop/app.ts', '--json');
  expect((await whole()).json().warnings).toEqual([]);
  writeFiles(cwd, rate(30));
  expect((await whole()).json().changes.changed).toEqual(['packages/tax/index.js']);
  expect(web.module('apps/shop/app').describe()).toEqual([2, 30]);
});

test('dev explains a save in a workspace package, once', async () => {
  const cwd = workspace();
  const dev = launch([cli, 'dev', 'apps/shop', '--', process.execPath, cli, 'run', '--no-http'], { cwd });
  await dev.printed(/runs generation 1/);
  writeFiles(cwd, rate(20));
  await dev.printed(explanation);
  writeFiles(cwd, app(2));
  await dev.printed(/generation 2 is live/);
  expect(dev.lines.filter((line) => explanation.test(line))).toHaveLength(1);
});
