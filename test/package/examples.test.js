// The examples of `revive`, run from the packed tarball as a user would.
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { WebSocket } from 'ws';
import { folder } from '../support/folder.js';
import { finish, launch } from '../support/launch.js';
import { pack, slow, succeed } from './tarball.js';

const cli = 'node_modules/rootswap/dist/src/cli/main.js';
const patient = { timeout: 60_000 };

async function develop(home, example, ...command) {
  const logic = `examples/${example}/logic`;
  const dev = launch([cli, 'dev', logic, '--', process.execPath, ...command], {
    cwd: home,
    env: { PORT: '0' },
  });
  const url = await dev.printed(/(?:^|serving index at )(http:\/\/[\d.:]+)\/?$/m, patient);
  const edit = (file, from, to) => {
    const text = fs.readFileSync(path.join(home, logic, file), 'utf8');
    expect(text).toContain(from);
    fs.writeFileSync(path.join(home, logic, file), text.replaceAll(from, to));
  };
  const stop = async () => {
    dev.signal('SIGINT');
    await dev.exited;
    // The next example begins at generation 1.
    fs.rmSync(path.join(home, '.rootswap'), { recursive: true });
  };
  return { url, edit, stop, printed: (pattern) => dev.printed(pattern, patient) };
}

async function tryGame(home) {
  const { url, edit, printed, stop } = await develop(home, 'game', 'examples/game/server.js');
  expect(await (await fetch(url)).text()).toContain('<title>Tap</title>');
  const enter = async (query) => {
    const socket = Object.assign(new WebSocket(`${url}/?${query}`), { boards: [] });
    onTestFinished(() => socket.terminate());
    await once(
      socket.on('message', (data) => socket.boards.push(JSON.parse(data))),
      'open',
    );
    return socket;
  };
  const [ann, bob, cy] = [await enter('name=ann'), await enter('name=bob'), await enter('name=cy&room=2')];
  const board = (socket) => expect.poll(() => socket.boards.at(-1));
  const scores = (ann, bob) => [
    { name: 'ann', score: ann },
    { name: 'bob', score: bob },
  ];
  ann.send('tap');
  await board(bob).toMatchObject({ players: scores(1, 0) });
  edit('room.ts', 'pointsPerTap = 1;', 'pointsPerTap = 10;');
  await board(bob).toMatchObject({ pointsPerTap: 10, players: scores(1, 0) });
  for (const player of [ann, bob]) player.send('tap');
  await board(ann).toMatchObject({ players: scores(11, 10) });

  edit('room.ts', 'this.#ticks = ticks', 'this.#ticks = ticks.so.far');
  await printed(/refused: .*room\.ts:\d+:\d+: Reviving state "rooms" failed/);
  expect((await finish([cli, 'rollback'], { cwd: home })).code).toBe(0);
  bob.send('tap');
  await board(ann).toMatchObject({ pointsPerTap: 1, players: scores(11, 11) });
  await board(cy).toMatchObject({ pointsPerTap: 1, players: [{ name: 'cy', score: 0 }] });
  // No tick was lost or repeated.
  expect(ann.boards.map(({ tick }) => tick)).toEqual(ann.boards.map((_, index) => index + 1));
  await stop();
}

async function tryWorkflow(home) {
  const { url, edit, printed, stop } = await develop(home, 'workflow', cli, 'run');
  const post = async (route) => (await fetch(`${url}/${route}`, { method: 'POST' })).json();
  const claims = async () => (await fetch(url)).json();
  for (const route of ['taxi', 'taxi/submit', 'hotel']) await post(route);
  expect(await post('taxi/withdraw')).toHaveProperty('error');

  edit('expense.ts', "reject: 'draft'", "reject: 'draft', withdraw: 'draft'");
  await printed(/generation 2 is live/);
  const before = { taxi: { state: 'review', reviews: 1 }, hotel: { state: 'draft', reviews: 0 } };
  expect(await claims()).toEqual(before);
  expect(await post('taxi/withdraw')).toEqual({ state: 'draft', reviews: 1 });
  for (const route of ['taxi/submit', 'taxi/approve']) await post(route);

  edit('expense.ts', 'approved', 'payable');
  await printed(/refused: .*Claim taxi is in "approved"/);
  expect(await post('taxi/pay')).toEqual({ state: 'paid', reviews: 2 });
  edit('expense.ts', "'payable'", '"payable"');
  await printed(/generation 4 is live/);
  for (const route of ['hotel/submit', 'hotel/approve']) await post(route);
  expect(await claims()).toEqual({ hotel: { state: 'payable', reviews: 1 } });

  const rollback = await finish([cli, 'rollback'], { cwd: home });
  expect(rollback).toMatchObject({ code: 1, text: expect.stringContaining('--reset-state claims') });
  expect((await finish([cli, 'rollback', '--reset-state', 'claims'], { cwd: home })).code).toBe(0);
  expect(await claims()).toEqual({});
  await stop();
}

test('players and actors go on through edits of the installed examples', slow, async () => {
  const home = folder({ 'package.json': '{ "type": "module" }' });
  await succeed(home, 'npm', 'install', await pack());
  fs.cpSync(path.join(home, 'node_modules/rootswap/examples'), path.join(home, 'examples'), {
    recursive: true,
  });
  await tryGame(home);
  await tryWorkflow(home);
});
