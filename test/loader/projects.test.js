import { execFile } from 'node:child_process';
import fs from 'node:fs';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { build } from '../../src/build/index.js';
import { folder } from '../support/folder.js';
import { projects } from './projects.js';
import { hosted } from './support.js';

// Each side has a process of its own, since packages are evaluated once in a process.
test.each(Object.keys(projects))('as in Node: %s', async (title) => {
  const dir = fs.realpathSync(folder({ 'package.json': '{ "type": "module" }', ...projects[title] }));
  const main = Object.keys(projects[title]).find((name) => name.startsWith('logic/main.'));
  const script = `import('./${main}').then(async ({ check }) => console.log(JSON.stringify(await check())))`;
  const native = await promisify(execFile)(process.execPath, ['-e', script], { cwd: dir });
  const bundle = await build(`${dir}/logic`);
  const swapped = await hosted(dir, [bundle], `print(await (await push(0)).module('main').check());`);
  expect(swapped).toEqual(JSON.parse(native.stdout));
});
