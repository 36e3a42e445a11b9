import fs from 'node:fs';
import { processEngine } from 'rootswap/process';
import { expect, test } from 'vitest';
import { build } from '../../../src/index.js';
import { failureOf, fleet } from '../../support/fleet.js';
import { folder } from '../../support/folder.js';
import { collected, eventually, getFrom, target } from './support.js';

// The orchestrator knows this timeout by its words, so the test uses the words of the real engine.
test('an app whose ready check runs out of time does not refuse a rollback, and catches up', async () => {
  const { registry, push, get, env } = await target({ ready: '/health' });
  const app = (version) => `require('node:http').createServer((request, response) => {
      if (require('node:fs').existsSync(process.env.RELEASE)) response.statusCode = 503;
      response.end('${version}');
    }).listen(process.env.SOCKET);`;
  for (const version of ['one', 'two']) await push(app(version));
  fs.writeFileSync(env.RELEASE, '');
  const result = await registry.rollback(undefined, { prepareTimeoutMs: 3000 });
  expect(result).toMatchObject({ restores: 1, behind: ['one'], warnings: [] });
  fs.rmSync(env.RELEASE);
  await eventually(get).toBe('one');
});

test("after a forced rollback, a restart runs the earlier code on the app's version of a pushed file", async () => {
  const { registry, join } = await fleet();
  const [base, SOCKET] = [folder(), `${folder()}/a.sock`];
  const start = () => join('a', { engine: processEngine({ base, env: { SOCKET }, output: collected() }) });
  const files = (version) => ({
    'db.json': 'pushed',
    'app.js': `const fs = require('node:fs');
      require('node:http').createServer((request, response) => {
        if (request.url === '/write') fs.writeFileSync('db.json', 'written');
        response.end('${version} ' + fs.readFileSync('db.json'));
      }).listen(process.env.SOCKET);`,
  });
  const agent = await start();
  for (const version of ['one', 'two'])
    await registry.push(await build(folder(files(version)), { app: 'app.js' }));
  expect(await getFrom(SOCKET, '/write')).toBe('two written');
  expect((await failureOf(registry.rollback())).message).toMatch(/has changed db\.json[^]*--force/);
  expect(await registry.rollback({ force: true })).toMatchObject({ targets: [], behind: ['a'] });
  await agent.close();
  await start();
  await eventually(() => getFrom(SOCKET).catch(() => {})).toBe('one written');
});
