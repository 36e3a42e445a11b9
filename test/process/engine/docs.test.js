import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { folder } from '../../support/folder.js';

const project = fileURLToPath(new URL('../../..', import.meta.url));

test('the example of docs/process-engine.md prints what its comments say', async () => {
  const [, code] = /```js\n(.*?)```/s.exec(
    fs.readFileSync(path.join(project, 'docs/process-engine.md'), 'utf8'),
  );
  const cwd = folder({ 'example.mjs': code });
  fs.mkdirSync(path.join(cwd, 'node_modules'));
  fs.symlinkSync(project, path.join(cwd, 'node_modules/rootswap'));
  const { stdout } = await promisify(execFile)(process.execPath, ['example.mjs'], { cwd, timeout: 110_000 });
  expect(stdout.trimEnd().split('\n')).toEqual([...code.matchAll(/; \/\/ (.*)/g)].map(([, said]) => said));
});
