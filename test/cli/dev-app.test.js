import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { project } from '../support/launch.js';
import { alive, appProject, server } from './support.js';

const dev = ['dev', '.', '--app', 'bin/www'];
const broken = { 'bin/www': "throw new Error('no database');" };

test('swaps at a save, serves on after a mistake, rolls back, and passes the app its arguments', async () => {
  const app = await appProject(server('one'));
  const run = app.start([...dev, '--', '--port', 'a b']);
  await run.printed(/generation 1 is live/);
  expect(JSON.parse(await app.get('/about')).args).toEqual(['--port', 'a b']);
  app.save(server('two'));
  await run.printed(/generation 2 is live/);
  await run.printed(/one shut down/);
  app.save(broken);
  await run.printed(/refused: [^]*no database/);
  expect(await app.get()).toBe('two');
  expect((await app.rootswap(['rollback'])).code).toBe(0);
  expect(await app.get()).toBe('one');
  const { pid } = JSON.parse(await app.get('/about'));
  expect(await run.stop()).toBe(0);
  expect(await alive(pid)).toBe(false);
});

test.each([
  ['throws', broken, /refused: [^]*no database/],
  ['is missing', { 'other.js': '' }, /refused: .*bin\/www/],
])('a first version that %s is reported, and the next save tries again', async (_, files, report) => {
  const app = await appProject(files);
  await app.start(dev).printed(report);
  app.save(server('fixed'));
  await app.answers('fixed');
});

test.each([
  ['works', server('two'), /generation \d+ is live/],
  ['is broken', broken, /refused: /],
])('a restart never runs the code from last time, when the code on disk %s', async (_, files, outcome) => {
  const app = await appProject(server('one'));
  const first = app.start(dev);
  await app.answers('one');
  await first.stop();
  app.save(files);
  const second = app.start(dev);
  await second.printed(outcome);
  await second.stop();
  expect(second.lines).not.toContain('one listens');
});

test('a second dev in the project is refused, and so are flags that would do nothing', async () => {
  const app = await appProject(server('one'));
  await app.start(dev).printed(/generation 1 is live/);
  for (const [args, message] of [
    [dev, 'Another `dev` or `serve` runs'],
    [[...dev, '--store', 'sqlite'], 'do not apply'],
    [['dev', '.', '--instances', '2'], '--instances needs --app'],
  ])
    expect(await app.rootswap(args)).toMatchObject({ code: 2, text: expect.stringContaining(message) });
  expect((await app.rootswap(['status'])).text).toMatch(/app +ready/);
});

test('the example takes an edited page', async () => {
  const read = (name) => fs.readFileSync(path.join(project, 'examples/app', name), 'utf8');
  const names = fs.readdirSync(path.join(project, 'examples/app'));
  const app = await appProject(Object.fromEntries(names.map((name) => [name, read(name)])));
  const run = app.start(['dev', '.', '--app', 'server.js', '--ready', '/health']);
  await app.answers(read('page.html'));
  app.save({ 'page.html': 'Howdy' });
  await app.answers('Howdy');
  await run.printed(/process \d+ has finished/);
});

test.each(['db.json', 'db (1).json'])(
  '--shared %s keeps what the app wrote, and a write is no save',
  async (name) => {
    const version = (text) => {
      const files = server(text);
      const write = `require('node:fs').appendFileSync('${name}', ' ${text}');`;
      return { ...files, 'bin/www': `${files['bin/www']}\n${write}` };
    };
    const app = await appProject({ ...version('one'), [name]: 'start' });
    const first = app.start(dev);
    await first.printed(/generation 1 is live/);
    app.save(version('two'));
    await first.printed(/refused: [^]*--shared/);
    await first.stop();

    const second = app.start([...dev, '--shared', name]);
    await second.printed(/generation 1 is live/);
    app.save(version('three'));
    await app.answers('three');
    await second.stop();
    expect(fs.readFileSync(path.join(app.cwd, name), 'utf8')).toBe('start one two three');
    expect(second.lines.join('\n')).not.toMatch(/generation 3/);
  },
);
