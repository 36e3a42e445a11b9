import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { folder } from '../support/folder.js';
import { finish, project } from '../support/launch.js';

test('the example in the manual prints what it says', async () => {
  const page = fs.readFileSync(path.join(project, 'docs/orders.md'), 'utf8');
  const files = Object.fromEntries(
    [...page.matchAll(/```js\n\/\/ (\S+)\n([^]*?)```/g)].map((match) => match.slice(1)),
  );
  const cwd = folder({ ...files, 'package.json': '{ "type": "module" }' });
  fs.mkdirSync(path.join(cwd, 'node_modules'));
  fs.symlinkSync(project, path.join(cwd, 'node_modules/rootswap'), 'junction');
  const [, promised] = /console\.log.*\/\/ (.*)/.exec(files['main.js']);
  expect(await finish(['main.js'], { cwd })).toMatchObject({ code: 0, text: promised });
});
