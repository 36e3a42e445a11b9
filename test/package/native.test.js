import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { fleet, versioned } from '../support/fleet.js';
import { folder } from '../support/folder.js';
import { finish, launch, project } from '../support/launch.js';
import { pack, slow, succeed } from './tarball.js';

const packageOf = (dir) => JSON.parse(fs.readFileSync(path.join(project, dir, 'package.json'), 'utf8'));

test("the native parts of oxc-transform are those that the package's copy of its loader wants", () => {
  const wanted = packageOf('node_modules/oxc-transform').optionalDependencies;
  expect(packageOf('.').optionalDependencies).toMatchObject(wanted);
});

test('without its native parts the package runs an agent, and names what else is missing', slow, async () => {
  const cwd = folder({
    'package.json': '{}',
    'plain/app.js': 'export const one = 1;',
    'enums/app.ts': 'export enum Colour { Red }',
    'injected/app.ts': 'const mark = (_: unknown) => {};\n@mark export class Service {}',
    'injected/tsconfig.json':
      '{ "compilerOptions": { "experimentalDecorators": true, "emitDecoratorMetadata": true } }',
  });
  // libsql has no build for this processor, and this machine can load none of the others.
  await succeed(cwd, 'npm', 'install', '--cpu=s390x', '--ignore-scripts', await pack());
  const cli = path.join(cwd, 'node_modules/rootswap/dist/src/cli/main.js');

  const { url, token, registry } = await fleet();
  const env = { ROOTSWAP_URL: url, ROOTSWAP_TOKEN: token, ROOTSWAP_REGISTRY: 'shop' };
  await launch([cli, 'run', '--no-http', '--name', 'web'], { cwd, env }).printed(/web joined/);
  await registry.push(await versioned(1));
  expect(await registry.call('app', 'version', [])).toBe(1);

  const lacks = async (name, ...args) => {
    const { code, text } = await finish([cli, ...args], { cwd });
    expect(text).toMatch(new RegExp(`${name} has no native part.*--include=optional`));
    expect(text).not.toMatch(/\bat .*:\d+:\d+/);
    expect(code).toBeGreaterThan(0);
  };
  await lacks('libsql', 'serve', '--port', '0');
  await lacks('oxc-resolver', 'run', '--fallback', 'plain');
  fs.rmSync(path.join(cwd, 'node_modules/@oxc-resolver'), { recursive: true, force: true });
  fs.symlinkSync(
    path.join(project, 'node_modules/@oxc-resolver'),
    path.join(cwd, 'node_modules/@oxc-resolver'),
  );
  await lacks('esbuild', 'run', '--fallback', 'enums');
  await lacks('oxc-transform', 'run', '--fallback', 'injected');
});
