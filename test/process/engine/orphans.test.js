import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { folder } from '../../support/folder.js';
import { eventually, isAlive } from './support.js';

test.each([
  ['idle', ''],
  ['blocked', 'for (;;);'],
])(
  'after kill -9 of the supervisor, an app that is %s goes with its children, without ps',
  async (_, then) => {
    const base = folder({
      'app.js': `process.on('SIGTERM', () => {});
      const start = (detached) => require('child_process').spawn('/bin/sleep', ['100'], { detached }).pid;
      console.log(JSON.stringify([process.pid, start(false), start(true)])); ${then}`,
    });
    const code = `import { processEngine } from 'rootswap/process';
    await processEngine({ base: process.argv[1] }).startFallback('app.js');`;
    const supervisor = spawn(process.execPath, ['--input-type=module', '-e', code, base], {
      cwd: new URL('../../..', import.meta.url),
      env: { PATH: folder() },
      stdio: ['ignore', 'pipe', 'inherit'],
    });
    onTestFinished(() => void supervisor.kill('SIGKILL'));
    const pids = JSON.parse((await once(supervisor.stdout, 'data'))[0]);
    const alive = () => Promise.all(pids.map(isAlive));
    expect(await alive()).toEqual([true, true, true]);
    supervisor.kill('SIGKILL');
    await eventually(alive).toEqual([false, false, false]);
  },
);
