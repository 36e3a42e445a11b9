import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { folder } from '../support/folder.js';
import { finish, project } from '../support/launch.js';
import { target } from './support.js';

function examples(page) {
  const text = fs.readFileSync(path.join(project, 'docs', page), 'utf8');
  return [...text.matchAll(/```js\n(.*?)```/gs)].map(([, code]) => code);
}

test.each(['modules.md', 'debugging.md'])('the example of %s prints what its comments say', async (page) => {
  const [code] = examples(page);
  const cwd = folder({ 'example.mjs': code });
  fs.mkdirSync(path.join(cwd, 'node_modules'));
  fs.symlinkSync(project, path.join(cwd, 'node_modules/rootswap'), 'junction');
  const said = [...code.matchAll(/; \/\/ (.*)/g)].map(([, line]) => line);
  expect(await finish(['example.mjs'], { cwd })).toMatchObject({ code: 0, text: said.join('\n') });
});

test.each(examples('hot.md').map((code, index) => [index + 1, code]))(
  'example %i of hot.md loads, swaps and ends with no warning',
  async (_, code) => {
    const { push, engine, warnings } = target();
    await push({ 'main.js': code });
    await push({ 'main.js': `${code};` });
    await engine.close();
    expect(warnings).toEqual([]);
  },
);

test('the sessions of hot.md survive its migration, up and down', async () => {
  const { push } = target();
  const [first, second] = examples('hot.md').filter((code) => code.includes(`'sessions'`));
  const visits = [];
  for (const code of [first, second, first]) {
    visits.push((await push({ 'main.js': code })).module('main').visit('ann'));
  }
  expect(visits).toEqual([1, 2, 3]);
});
