// A code block whose first line is a comment with a file's name is that file.
import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { errorCodes } from '../../src/index.ts';
import { fleet } from '../support/fleet.js';
import { folder, writeFiles } from '../support/folder.js';
import { cli, finish, launch, project } from '../support/launch.js';

const read = (page) => fs.readFileSync(path.join(project, page), 'utf8');
const pages = [
  'README.md',
  ...fs.readdirSync(path.join(project, 'docs')).map((name) => `docs/${name}`),
].filter((name) => name.endsWith('.md'));

function projectOf(page) {
  const blocks = [...read(page).matchAll(/```[jt]s\n\/\/ (\S+\.[jt]s)\n([^]*?)```/g)];
  const files = Object.fromEntries(blocks.map(([, name, text]) => [name, text]));
  const cwd = folder({ ...files, 'package.json': '{ "type": "module" }', 'node_modules/.keep': '' });
  fs.symlinkSync(project, path.join(cwd, 'node_modules/rootswap'));
  fs.symlinkSync(path.join(project, 'node_modules/express'), path.join(cwd, 'node_modules/express'));
  const edit = (name, from, to) => writeFiles(cwd, { [name]: files[name].replace(from, to) });
  return { cwd, edit, env: { PORT: '0' } };
}

const textAt = async (url) => (await fetch(url)).text();

test("the README's service keeps its count through a save and a rollback", async () => {
  const { edit, ...where } = projectOf('README.md');
  const dev = launch([cli, 'dev', 'logic', '--', process.execPath, cli, 'run'], where);
  const url = await dev.printed(/serving index at (\S+)/);
  expect(await textAt(url)).toBe('Hello, visitor 1\n');
  edit('logic/index.ts', 'Hello', 'Howdy');
  await dev.printed(/generation 2 is live/);
  expect(await textAt(url)).toBe('Howdy, visitor 2\n');
  expect((await finish([cli, 'rollback'], where)).code).toBe(0);
  expect(await textAt(url)).toBe('Hello, visitor 3\n');
  expect((await finish([cli, 'history'], where)).text).toMatch(/ dev /);
});

test('the Express guide swaps at a save, and serves on after a mistake', async () => {
  const { edit, ...where } = projectOf('docs/express.md');
  const dev = launch([cli, 'dev', 'logic', '--', process.execPath, 'server.js'], where);
  const url = `http://127.0.0.1:${await dev.printed(/port (\d+)/)}`;
  expect(await textAt(url)).toBe('Hello');
  edit('logic/routes.js', 'Hello', 'Howdy');
  await dev.printed(/generation 2 is live/);
  edit('logic/routes.js', 'Router()', 'Ruoter()');
  await dev.printed(/refused: .*routes\.js:3:\d+: ReferenceError/);
  expect(await textAt(url)).toBe('Howdy');
  const required = "console.log(typeof require('rootswap/agent').connect)";
  expect((await finish(['--input-type=commonjs', '-e', required], where)).text).toMatch(/^function/);
});

test("the API page's program prints what it says", async () => {
  expect(await finish(['main.js'], projectOf('docs/api.md'))).toMatchObject({ code: 0, text: '1 36' });
});

test("the carts of the page on live objects take a new method's code", async () => {
  const { cwd, edit } = projectOf('docs/revive.md');
  const { registry, join } = await fleet();
  const carts = (await join('a')).module('carts');
  await registry.push(path.join(cwd, 'logic'));
  carts.add('ann', 5);
  edit('logic/carts.js', 'sum + each', 'sum * each');
  await registry.push(path.join(cwd, 'logic'));
  expect(carts.add('ann', 3)).toBe(15);
});

test('every error code is explained', () => {
  expect(errorCodes.filter((code) => !read('docs/errors.md').includes(`\`${code}\``))).toEqual([]);
});

test('every link leads to a file and a heading', () => {
  const anchorsOf = (page) =>
    [...read(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\p{L}\d -]/gu, '')
        .replaceAll(' ', '-'),
    );
  const broken = pages.flatMap((page) =>
    [
      ...read(page)
        .replace(/```[^]*?```/g, '')
        .matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g),
    ].flatMap(([link, file, anchor]) => {
      const target = file ? path.join(path.dirname(page), file) : page;
      const found =
        fs.existsSync(path.join(project, target)) && (!anchor || anchorsOf(target).includes(anchor));
      return found ? [] : `${page} ${link}`;
    }),
  );
  expect(broken).toEqual([]);
});
