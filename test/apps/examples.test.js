import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { WebSocket } from 'ws';
import { bundleOf, failureOf, fleet } from '../support/fleet.js';
import { folder } from '../support/folder.js';
import { launch, project } from '../support/launch.js';

function start(args, { url, token } = {}) {
  const env = { PORT: '0', ROOTSWAP_URL: url, ROOTSWAP_TOKEN: token, ROOTSWAP_REGISTRY: 'shop' };
  return launch(args, { env });
}

function copyOf(example) {
  const dir = folder();
  fs.cpSync(path.join(project, 'examples', example), dir, { recursive: true });
  const edit = (file, from, to) => {
    const original = fs.readFileSync(path.join(project, 'examples', example, file), 'utf8');
    fs.writeFileSync(path.join(dir, file), original.replace(from, to));
  };
  return { dir, edit };
}

test('the API keeps its orders through a swap, and refuses a price that fails its probe', async () => {
  const parts = await fleet();
  const { dir, edit } = copyOf('api/logic');
  const url = `${await start(['examples/api/server.js'], parts).address()}/orders`;
  const headers = { 'content-type': 'application/json' };
  const order = () => fetch(url, { method: 'POST', headers, body: '{"quantity":2}' });
  await parts.registry.push(dir);
  await order();
  edit('pricing.ts', '12', '10');
  await parts.registry.push(dir);
  await order();
  edit('pricing.ts', '12', '0');
  expect((await failureOf(parts.registry.push(dir))).message).toMatch(
    /pricing\.ts:9:\d+.*nothing is free|nothing is free.*pricing\.ts:9/s,
  );
  await order();
  expect((await (await fetch(url)).json()).map(({ total }) => total)).toEqual([24, 20, 20]);
});

test("the chat's rooms and connections live through 100 swaps", async () => {
  const parts = await fleet();
  const { dir, edit } = copyOf('chat/logic');
  const address = await start(['examples/chat/server.js'], parts).address();
  await parts.registry.push(dir);
  expect(await (await fetch(address)).text()).toContain('<title>Chat</title>');
  const enter = async (query) => {
    const socket = Object.assign(new WebSocket(`${address}/?${query}`), { heard: [] });
    onTestFinished(() => socket.terminate());
    await once(socket, 'open');
    return socket.on('message', (data) => socket.heard.push(String(data)));
  };
  const [speaker, listener, elsewhere] = await Promise.all(['room=1&name=a', 'room=1', 'room=2'].map(enter));
  const said = [];
  for (let swap = 1; swap <= 100; swap++) {
    edit('format.ts', '${name}:', `[${swap}] \${name}:`);
    await parts.registry.push(dir);
    speaker.send('hi');
    said.push(`[${swap}] a: hi`);
    await once(listener, 'message');
  }
  elsewhere.send('alone');
  await once(elsewhere, 'message');
  expect([listener.heard, elsewhere.heard]).toEqual([said, ['[100] guest: alone']]);
});

test('the rule engine follows its files, refuses a broken one, and undoes', async () => {
  const { dir, edit } = copyOf('rules/rules');
  const { child, lines, printed, exited } = start(['examples/rules/main.js', dir]);
  await printed(/generation 1/);
  const decide = async (total) => {
    const before = lines.length;
    child.stdin.write(`${total}\n`);
    await expect.poll(() => lines.slice(before).find((line) => /^(accept|review)$/.test(line))).toBeDefined();
    return lines.findLast((line) => /^(accept|review)$/.test(line));
  };
  expect(await decide(500)).toBe('accept');
  edit('limits.json', '1000', '100');
  await printed(/generation 2/);
  edit('index.ts', 'const decide', 'const renamed');
  await printed(/refused: .*decide in index\.ts/);
  expect(await decide(500)).toBe('review');
  child.stdin.write('undo\n');
  expect(await decide(500)).toBe('accept');
  child.stdin.end();
  expect(await exited).toBe(0);
});

describe('rootswap run', () => {
  test('serves each kind of default export, survives its errors, and leaves cleanly', async () => {
    const parts = await fleet();
    const { child, exited, address, printed } = start(
      ['dist/src/cli/main.js', 'run', '--name', 'web'],
      parts,
    );
    const url = await address();
    const serve = async (code) => {
      await parts.registry.push(await bundleOf({ 'index.js': code }));
      const response = await fetch(url, { method: 'POST', body: 'in' });
      return `${response.status} ${await response.text()}`.trim();
    };
    expect(await serve("export default (req, res) => res.end('node')")).toBe('200 node');
    expect(await serve('export default async (request) => new Response(await request.text())')).toBe(
      '200 in',
    );
    expect(await serve("export default { own: 'x', fetch() { return new Response(this.own) } }")).toBe(
      '200 x',
    );
    expect(
      await serve("import express from 'express'; export default express().use((q, s) => s.send('ex'))"),
    ).toBe('200 ex');
    expect(await serve("export default () => { throw new Error('sync') }")).toBe('500 Internal Server Error');
    expect(await serve("export default async () => { throw new Error('late') }")).toBe(
      '500 Internal Server Error',
    );
    await expect(serve('export default 1')).rejects.toThrow(/The export default of index.* must be/);
    await printed(/Error: sync[^]*Error: late/);
    child.kill('SIGTERM');
    expect(await exited).toBe(0);
    await expect.poll(() => parts.registry.status().targets).toEqual([]);
  });

  test('says so when its port is taken', async () => {
    const parts = await fleet();
    const { exited, printed } = start(
      ['dist/src/cli/main.js', 'run', '--port', new URL(parts.url).port],
      parts,
    );
    await printed(/choose another with --port/);
    expect(await exited).toBe(1);
  });
});
