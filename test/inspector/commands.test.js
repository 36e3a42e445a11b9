import path from 'node:path';
import { expect, test } from 'vitest';
import { fleet, versioned, versionOn } from '../support/fleet.js';
import { folder } from '../support/folder.js';
import { cli, finish, launch } from '../support/launch.js';

async function attached(role) {
  const parts = await fleet();
  const agent = await parts.join('a');
  await parts.registry.push(await versioned(1));
  const env = { ROOTSWAP_URL: parts.url, ROOTSWAP_TOKEN: await parts.orchestrator.createToken({ role }) };
  const program = launch([cli, 'attach', '--registry', 'shop'], { env });
  const send = (...lines) =>
    program.child.stdin.write(
      lines.map((line) => `${typeof line === 'string' ? line : JSON.stringify(line)}\n`).join(''),
    );
  const read = (pattern) =>
    program.out.map((line) => JSON.parse(line)).filter(({ type }) => pattern.test(type));
  return { ...parts, ...program, agent, send, read };
}

test('attach streams the feed, and answers commands in order', async () => {
  const { agent, send, read, exited } = await attached('operator');
  const dir = folder({ 'app.js': 'export const version = () => 2;' });
  send(
    { id: 1, command: 'push', dir },
    { id: 2, command: 'call', module: 'app', export: 'version' },
    { id: 3, command: 'rollback' },
    { id: 4, command: 'quit' },
  );
  expect(await exited).toBe(0);
  expect(read(/./)[0]).toMatchObject({ type: 'rootswap.sync', status: { generation: 1 } });
  expect(read(/result|error/)).toMatchObject([
    { id: 1, result: { generation: 2, targets: ['a'] } },
    { id: 2, result: 2 },
    { id: 3, result: { generation: 3, restores: 1 } },
    { id: 4, result: null },
  ]);
  expect(read(/rootswap.push/).map(({ push }) => push.kind)).toEqual(['push', 'rollback']);
  expect(read(/xstate.event/).map(({ event }) => event.type)).toContain('swapped');
  expect(await versionOn(agent)).toBe(1);
});

test('attach names what is wrong with a command, goes on, and outlives its input', async () => {
  const { registry, child, lines, send, read, signal, exited } = await attached('viewer');
  send('{"args": SECRET', { command: 'dance' }, { command: 'history', limit: 'x' }, { command: 'rollback' });
  child.stdin.end();
  await expect
    .poll(() => read(/error/).map(({ error }) => error.message))
    .toEqual([
      expect.stringContaining('one line of JSON'),
      expect.stringContaining('no such command'),
      expect.stringContaining('needs "limit" to be of type'),
      expect.stringContaining('role operator'),
    ]);
  await registry.push(await versioned(2));
  await expect.poll(() => read(/rootswap.push/)).toMatchObject([{ push: { generation: 2 } }]);
  expect(lines.join()).not.toContain('SECRET');
  signal('SIGINT');
  expect(await exited).toBeGreaterThan(0);
});

test('inspect says why it cannot open a file', async () => {
  const dir = folder({ 'other.json': '{}' });
  const [missing, other] = await Promise.all(
    ['missing.json', 'other.json'].map((name) => finish([cli, 'inspect', path.join(dir, name)])),
  );
  expect(missing.text).toMatch(/cannot be read: ENOENT.*missing\.json/);
  expect(other.text).toContain('other.json is not a rootswap recording');
  expect([missing.code, other.code]).not.toContain(0);
});

test("the page's files need no token, hold none, and come with their licences", async () => {
  const { orchestrator } = await fleet();
  const get = (name) => fetch(new URL(name, orchestrator.inspectorUrl));
  const page = await get('');
  expect(page.headers.get('content-security-policy')).toContain("default-src 'none'");
  expect(await page.text()).not.toMatch(/rs1\.|https?:/);
  expect(await (await get('licenses.txt')).text()).toMatch(/elkjs[^]*preact[^]*Open Font License/);
  expect((await get('assets/missing.js')).status).toBe(404);
});
