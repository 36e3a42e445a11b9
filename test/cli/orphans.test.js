import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { folder } from '../support/folder.js';
import { cli, launch } from '../support/launch.js';
import { alive } from './support.js';

const files = {
  'logic/index.js': 'export default 1;',
  'app.cjs': `require('node:http').createServer().listen(0, '127.0.0.1', () => {
    console.log('app', process.pid, 'under', process.ppid, 'is up');
  });`,
};
const node = JSON.stringify(process.execPath);
/** The last command keeps a shell from replacing itself with the one before. */
const inShell = (command) => ['-c', `${command}; exit $?`];
const ends = (pid) => expect.poll(() => alive(pid)).toBe(false);

/** Starts a program with nothing on its PATH, `ps` included, and waits for the app somewhere below it. */
async function started(args, { program, more, env } = {}) {
  const run = launch(args, { program, cwd: folder({ ...files, ...more }), env: { PATH: '/absent', ...env } });
  const app = Number(await run.printed(/app (\d+) under \d+ is up/));
  onTestFinished(async () => void ((await alive(app)) && process.kill(app, 'SIGKILL')));
  return { ...run, app, parent: Number(await run.printed(/under (\d+)/)) };
}

describe('dev with a command under a shell', () => {
  const dev = (command = `${node} app.cjs`) => [cli, 'dev', 'logic', '--', '/bin/sh', ...inShell(command)];

  test.each(['SIGTERM', 'SIGKILL'])('leaves no process after %s', async (signal) => {
    const { child, app, parent } = await started(dev());
    child.kill(signal);
    await ends(app);
    await ends(parent);
  });

  test('ends the app when the shell dies first', async () => {
    const { exited, app, parent } = await started(dev());
    process.kill(parent, 'SIGKILL');
    expect(await exited).toBe(137);
    expect(await alive(app)).toBe(false);
  });

  test.runIf(process.platform === 'linux')('ends an app whose parent was gone at once', async () => {
    const { child, exited, app } = await started(dev(`(${node} app.cjs &); read line`));
    child.kill('SIGTERM');
    expect(await exited).toBe(0);
    expect(await alive(app)).toBe(false);
  });
});

describe.each([
  ['dev with a command', `dev logic -- ${node} app.cjs`],
  ['dev --app', 'dev . --app app.cjs'],
  ['supervise', 'supervise app.cjs'],
])('%s', (_, words) => {
  const command = `${node} ${JSON.stringify(cli)} ${words}`;

  test('leaves no process when it is killed', async () => {
    const { app, parent } = await started(inShell(command), { program: '/bin/sh' });
    process.kill(parent, 'SIGKILL');
    await ends(app);
  });

  test('stops when the shell above it dies', async () => {
    const { child, app, parent, printed } = await started(inShell(command), { program: '/bin/sh' });
    child.kill('SIGKILL');
    await printed(/Stopping, because the process that started this one has ended/);
    await ends(app);
    await ends(parent);
  });

  test('stops when npm dies above a shell that lives on', async () => {
    const more = { 'package.json': JSON.stringify({ scripts: { start: `${command}; exit $?` } }) };
    const env = { PATH: process.env.PATH, npm_config_update_notifier: 'false' };
    const { child, app, parent } = await started(['start'], { program: 'npm', more, env });
    child.kill('SIGKILL');
    await ends(app);
    await ends(parent);
  });

  test('outlives a script that put it in the background', async () => {
    const more = { 'start.sh': `${command} &\nread line\n` };
    const { child, app, parent } = await started(['start.sh'], { program: '/bin/sh', more });
    child.stdin.end('\n');
    await ends(child.pid);
    // Several times as long as it takes to notice a wrapper's death.
    await sleep(1000);
    expect([await alive(parent), await alive(app)]).toEqual([true, true]);
    process.kill(parent, 'SIGTERM');
    await ends(app);
  });
});
