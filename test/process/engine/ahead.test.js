import { expect, test } from 'vitest';
import { systemTable } from '../../../src/os/process-table.js';
import { build } from '../../../src/index.js';
import { folder } from '../../support/folder.js';
import { eventually, isAlive, target } from './support.js';

const children = async () =>
  (await systemTable()).filter(
    ({ parent, dead, command }) => parent === process.pid && !dead && !/sh$|esbuild/.test(command),
  );

const report = (main, file) => `
  new Worker(path.resolve(worker)).on('message', (fromWorker) => {
    const { argv, execArgv, env, pid } = process;
    const seen = { main: ${main}, file: ${file}, argv, execArgv, cwd: process.cwd(), env, fromWorker };
    const text = JSON.stringify(seen).replaceAll(process.cwd(), '.').replace(/APP_\\w+/, '');
    console.log(JSON.stringify({ pid, seen: JSON.parse(text) }));
    process.send('ready');
  });
  setInterval(() => {}, 1000);`;
const imports = `import path from 'node:path'; import { parentPort, Worker } from 'node:worker_threads';`;

test.each([
  [
    'app.cjs',
    `const path = require('path'), { Worker } = require('worker_threads'), worker = 'worker.mjs';
    ${report('require.main === module', '__filename')}`,
  ],
  [
    'app.mjs',
    `${imports} const worker = await 'worker.mjs'; ${report('import.meta.main', 'import.meta.url')}`,
  ],
  [
    'app.mts',
    `${imports} const worker: string = 'worker.mjs'; ${report('import.meta.main', 'new Error().stack!.split("\\n")[1]')}`,
  ],
])('%s cannot tell a process that was started ahead from a new one', async (app, code) => {
  const { registry, output, agent } = await target({
    startAhead: true,
    args: ['-x'],
    readyAfterMs: Infinity,
  });
  const push = async (version) => {
    output.text = '';
    const files = { [app]: code, 'worker.mjs': `${imports} parentPort.postMessage(process.cwd());`, version };
    await registry.push(await build(folder(files), { app }));
    await eventually(() => output.text).toContain('\n');
    return JSON.parse(output.text);
  };
  const fresh = await push('1');
  await eventually(children).toHaveLength(2);
  const waiting = (await children()).find(({ pid }) => pid !== fresh.pid).pid;
  const env = { ...fresh.seen.env, ROOTSWAP_GENERATION: '2' };
  expect(await push('2')).toEqual({ pid: waiting, seen: { ...fresh.seen, env } });
  await eventually(() => isAlive(fresh.pid)).toBe(false);
  await eventually(children).toHaveLength(2);
  await agent.close();
  expect(await children()).toEqual([]);
});
