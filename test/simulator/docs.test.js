import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { folder } from '../support/folder.js';
import { finish, project } from '../support/launch.js';

const page = fs.readFileSync(path.join(project, 'docs/testing.md'), 'utf8');
const files = Object.fromEntries(
  [...page.matchAll(/```js\n\/\/ (\S+)\n([^]*?)```/g)].map((match) => match.slice(1)),
);

test.each(['fleet.js', 'paths.js'])('%s in the manual prints what it says', async (name) => {
  const cwd = folder({ ...files, 'package.json': '{ "type": "module" }' });
  fs.mkdirSync(path.join(cwd, 'node_modules'));
  fs.symlinkSync(project, path.join(cwd, 'node_modules/rootswap'), 'junction');
  fs.symlinkSync(
    path.join(project, 'node_modules/xstate'),
    path.join(cwd, 'node_modules/xstate'),
    'junction',
  );
  const [, promised] = /console\.log.*\/\/ (.*)/.exec(files[name]);
  expect(await finish([name], { cwd })).toMatchObject({ code: 0, text: promised });
});
