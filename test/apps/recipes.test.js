// Runs each recipe of docs/recipes.md with its library. A code block's first line names its file.
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { ToolListChangedNotificationSchema } from '@modelcontextprotocol/sdk/types.js';
import mongoose from 'mongoose';
import { io } from 'socket.io-client';
import { expect, onTestFinished, test } from 'vitest';
import { failureOf, fleet } from '../support/fleet.js';
import { folder, writeFiles } from '../support/folder.js';
import { cli, launch, project } from '../support/launch.js';
import { freePort, skips } from '../support/postgres.js';

const sections = fs.readFileSync(path.join(project, 'docs/recipes.md'), 'utf8').split(/^## /m);
const patient = { timeout: 60_000 };

function projectOf(title, packages) {
  const section = sections.find((text) => text.startsWith(`${title}\n`));
  const files = Object.fromEntries(
    [...section.matchAll(/```\w+\n\/\/ (\S+)\n([^]*?)```/g)].map(([, ...file]) => file),
  );
  const cwd = folder({ ...files, 'package.json': '{ "type": "module" }', 'node_modules/.keep': '' });
  fs.symlinkSync(project, path.join(cwd, 'node_modules/rootswap'));
  for (const name of packages)
    fs.symlinkSync(path.join(project, 'node_modules', name), path.join(cwd, 'node_modules', name));
  const edit = (name, from, to) => {
    expect(files[name]).toContain(from);
    writeFiles(cwd, { [name]: (files[name] = files[name].replace(from, to)) });
  };
  return { cwd, edit, args: files['server.js'] ? ['server.js'] : [cli, 'run'] };
}

/** Starts a recipe as a target, and pushes its folder. `push` takes edits of its files. */
async function start(title, packages, { env, flags = [] } = {}) {
  const { cwd, edit, args } = projectOf(title, packages);
  const { registry, url, token } = await fleet();
  const settings = { ...env, PORT: '0', ROOTSWAP_URL: url, ROOTSWAP_TOKEN: token, ROOTSWAP_REGISTRY: 'shop' };
  const host = launch([...args, ...flags], { cwd, env: settings });
  const push = async (...edits) => {
    for (const each of edits) edit(...each);
    const { warnings } = await registry.push(path.join(cwd, 'logic'), { waitTimeoutMs: 60_000 });
    expect(warnings).toEqual([]);
  };
  await push();
  return { ...host, registry, push };
}

const textAt = async (url) => (await fetch(url)).text();

test('NestJS: a request in flight ends on the old app, which closes after it', async () => {
  const upstream = http.createServer();
  await once(upstream.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void upstream.close().closeAllConnections());
  const env = { RATES_URL: `http://127.0.0.1:${upstream.address().port}` };
  const { address, push, lines } = await start('NestJS', ['@nestjs', 'typescript'], { env });
  const url = await address();
  const ask = async () => {
    const answer = textAt(url);
    const [, response] = await once(upstream, 'request');
    return () => (response.end('2'), answer);
  };
  const closed = () => lines.filter((line) => line === 'rates closed').length;

  const inFlight = await ask();
  await push(['logic/app.module.ts', 'One euro is', 'A euro buys']);
  expect([await (await ask())(), closed()]).toEqual(['A euro buys 2', 0]);
  expect(await inFlight()).toBe('One euro is 2');
  await expect.poll(closed).toBe(1);
  const error = await failureOf(push(['logic/app.module.ts', 'providers: [Rates]', 'providers: []']));
  expect(error.message).toContain("can't resolve dependencies");
  expect(await (await ask())()).toBe('A euro buys 2');
});

test('socket.io: clients keep their rooms, and get the new handlers', async () => {
  const { address, push } = await start('socket.io', ['socket.io']);
  const url = await address();
  const enter = async (name, room) => {
    const client = Object.assign(io(url, { auth: { name }, forceNew: true, reconnection: false }), {
      heard: [],
    });
    onTestFinished(() => void client.close());
    await client.on('said', (text) => client.heard.push(text)).emitWithAck('join', room);
    return client;
  };
  const [ann, bob, cy] = await Promise.all([enter('ann', 'a'), enter('bob', 'a'), enter('cy', 'b')]);
  await push(['logic/chat.js', '}: ${text}', '} says ${text}']);
  ann.emit('say', 'a', 'hi');
  await expect.poll(() => bob.heard).toEqual(['ann says hi']);
  ann.close();
  await expect.poll(() => bob.heard).toEqual(['ann says hi', 'ann left']);
  expect(cy.heard).toEqual([]);
});

test.skipIf(skips('mongod'))('Mongoose: a push changes the schema, and a refused one does not', async () => {
  const port = await freePort();
  const flags = ['--dbpath', folder(), '--port', String(port), '--bind_ip', '127.0.0.1', '--nounixsocket'];
  await launch(flags, { program: 'mongod' }).printed(/Waiting for connections/, patient);
  const mongo = `mongodb://127.0.0.1:${port}/shop`;
  const db = await mongoose.createConnection(mongo).asPromise();
  onTestFinished(() => db.destroy());
  const { address, push } = await start('Mongoose', ['mongoose'], {
    env: { MONGO_URL: `${mongo}?appName=recipe&serverMonitoringMode=poll` },
  });
  const url = await address();
  const post = (user) => fetch(url, { method: 'POST', body: JSON.stringify(user) });
  const create = async (user) => (await post(user)).json();
  const connections = async () => {
    const { inprog } = await db
      .getClient()
      .db('admin')
      .command({ currentOp: 1, $all: true, appName: 'recipe' });
    return inprog.map(({ connectionId }) => connectionId);
  };

  expect(await create({ name: 'Ann', age: 30 })).toMatchObject({ greeting: 'Hello, Ann' });
  const first = await connections();
  expect(first).not.toEqual([]);
  await push(
    ['logic/user.js', 'true } }', 'true }, age: { type: Number, min: 18 } }'],
    ['logic/user.js', 'Hello', 'Howdy'],
  );
  expect(await create({ name: 'Bob', age: 40 })).toMatchObject({ greeting: 'Howdy, Bob' });
  expect((await post({ name: 'Cy', age: 9 })).status).toBe(500);
  await expect.poll(async () => (await connections()).filter((id) => first.includes(id))).toEqual([]);
  await failureOf(
    push(
      ['logic/user.js', 'min: 18', 'min: 99'],
      ['logic/index.js', 'export default', 'throw 1; export default'],
    ),
  );
  await create({ name: 'Di', age: 20 });
  const stored = await db.collection('users').find().toArray();
  expect(stored.map(({ name, age }) => [name, age])).toEqual([
    ['Ann', undefined],
    ['Bob', 40],
    ['Di', 20],
  ]);
});

test('Prometheus: a counter goes on through a swap and a refusal, and can change its labels', async () => {
  const { address, push } = await start('Prometheus metrics', ['prom-client']);
  const url = await address();
  const visit = async () => (await textAt(url), textAt(`${url}/metrics`));
  await visit();
  await push(['logic/index.js', 'Hello', 'Howdy']);
  expect(await visit()).toContain('visits_total{method="GET"} 2\n');
  await failureOf(push(['logic/index.js', "['method'] });", "['method', 'path'] }); throw 1;"]));
  expect(await visit()).toContain('visits_total{method="GET"} 3\n');
  await push(
    ['logic/index.js', 'throw 1;', ''],
    ['logic/index.js', 'request.method', 'request.method, path: request.url'],
  );
  const metrics = await visit();
  expect(metrics.match(/^visits_total.*/gm)).toEqual(['visits_total{method="GET",path="/"} 1']);
  expect(metrics).toContain('process_cpu_seconds_total');
});

test("cron: only the active generation's job runs", async () => {
  const { push, printed, lines } = await start('Cron jobs', ['node-cron'], { flags: ['--no-http'] });
  await printed(/report from generation 1/);
  await failureOf(push(['logic/index.js', 'destroy();\n});', 'destroy();\n}); throw 1;']));
  await push(['logic/index.js', 'throw 1;', '']);
  await printed(/(report from generation 3[^]*){2}/);
  expect(lines.flatMap((line) => /report from generation (\d)/.exec(line)?.[1] ?? []).join('')).toMatch(
    /^1+3+$/,
  );
});

test('MCP: a connected client is told of a save, and gets the new tool', async () => {
  const { cwd, edit, args } = projectOf('An MCP server', ['@modelcontextprotocol', 'zod']);
  const client = new Client({ name: 'test', version: '1' });
  const errors = [];
  let changes = 0;
  client.onerror = (error) => errors.push(error);
  client.setNotificationHandler(ToolListChangedNotificationSchema, () => void changes++);
  await client.connect(new StdioClientTransport({ command: process.execPath, args, cwd }));
  onTestFinished(() => client.close());
  const call = (name, b) => client.callTool({ name, arguments: { a: 2, b } });
  expect((await call('add', 3)).content[0].text).toBe('5');
  expect((await call('add', 'x')).isError).toBe(true);

  const before = changes;
  edit(
    'logic/tools.js',
    'const tools = [',
    "const tools = [{ name: 'times', input: z.object({ a: z.number(), b: z.number() }), run: ({ a, b }) => a * b },",
  );
  await expect.poll(() => changes, patient).toBeGreaterThan(before);
  expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(['times', 'add']);
  expect([(await call('times', 3)).content[0].text, errors]).toEqual(['6', []]);
});
