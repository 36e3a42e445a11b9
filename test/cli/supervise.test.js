import { describe, expect, test } from 'vitest';
import { fleet } from '../support/fleet.js';
import { folder } from '../support/folder.js';
import { alive, appProject, freePort, server } from './support.js';

const supervise = ['supervise', 'bin/www'];

/** An app on disk that answers "disk", and an orchestrator that can be stopped and started again. */
async function deployment() {
  const port = await freePort();
  let parts = await fleet({ port });
  const env = { ROOTSWAP_URL: parts.url, ROOTSWAP_TOKEN: parts.token, ROOTSWAP_REGISTRY: 'shop' };
  const app = await appProject(server('disk'));
  return {
    ...app,
    start: (...flags) => app.start([...supervise, ...flags], env),
    push: (version, minTargets = 1) =>
      parts.registry.push(folder({ 'package.json': '{}', ...server(version) }), {
        app: 'bin/www',
        minTargets,
      }),
    revoke: async () => parts.orchestrator.revokeToken((await parts.orchestrator.listTokens())[0].id),
    down: () => parts.orchestrator.close(),
    up: async () => (parts = await fleet({ port, dataDir: parts.dataDir })),
  };
}

describe('with no orchestrator', () => {
  test('runs the entry with its arguments, and at SIGTERM finishes requests and lets the app shut down', async () => {
    const app = await appProject(server('disk'));
    const run = app.start([...supervise, '--', '--verbose']);
    await run.printed(/No orchestrator is configured.*from disk/);
    await app.answers('disk');
    const { pid, args } = JSON.parse(await app.get('/about'));
    expect(args).toEqual(['--verbose']);
    const slow = app.get('/slow');
    await run.printed(/slow request/);
    expect(await run.stop()).toBe(0);
    expect(await slow).toBe('disk');
    expect(run.out).toEqual(['disk listens', 'slow request', 'disk shut down']);
    expect(await alive(pid)).toBe(false);
  });

  test('does not take the entry for the value of --install or --inspect', async () => {
    const app = await appProject(server('disk'));
    app.start(['supervise', '--install', 'bin/www', '--', '--inspect']);
    await app.answers('disk');
    expect(JSON.parse(await app.get('/about')).args).toEqual(['--inspect']);
    // This one ends before the debugger's port is opened.
    const { text } = await app.rootswap(['supervise', '--on-lease-lost', 'hold', '--inspect', 'bin/www']);
    expect(text).toContain('ROOTSWAP_URL');
  });

  test.each([
    ['an app that throws', ['bad.js'], 1, 'no database'],
    ['a missing entry', ['absent.js'], 1, 'absent.js'],
    ['no instances', ['bin/www', '--instances', '0'], 2, '--instances'],
    ['a ready check that is no path', ['bin/www', '--ready', 'health'], 2, '--ready'],
    ['a target that must hold', ['bin/www', '--on-lease-lost', 'hold'], 2, 'ROOTSWAP_URL'],
  ])('exits with a failure for %s', async (_, args, code, text) => {
    const app = await appProject({ ...server('disk'), 'bad.js': "throw new Error('no database');" });
    expect(await app.rootswap(['supervise', ...args])).toMatchObject({
      code,
      text: expect.stringContaining(text),
    });
  });
});

describe('the entry on disk', () => {
  test('serves while the registry is empty, and yields to the first push', async () => {
    const app = await deployment();
    const run = app.start();
    await run.printed(/registry shop is empty.*from disk/);
    await app.answers('disk');
    await app.push('one');
    expect(await app.get()).toBe('one');
    await run.printed(/disk shut down/);
    expect(await run.stop()).toBe(0);
  });

  test('serves while no orchestrator answers, past the connect timeout, and then yields', async () => {
    const app = await deployment();
    await app.push('one', 0);
    await app.down();
    await app.start('--connect-timeout-ms', '1').printed(/No orchestrator answers.*from disk/);
    await app.answers('disk');
    await app.up();
    await app.answers('one');
  });

  test('never runs when there is a generation, committed or cached', async () => {
    const app = await deployment();
    await app.push('one', 0);
    const flags = ['--cache-dir', folder()];
    for (let round = 0; round < 2; round++) {
      const run = app.start(...flags);
      await app.answers('one');
      expect(await run.stop()).toBe(0);
      expect(run.lines.join('\n')).not.toContain('disk');
      await app.down();
    }
  });

  test('never runs after a refused token', async () => {
    const app = await deployment();
    await app.revoke();
    const run = app.start();
    expect(await run.exited).toBe(5);
    expect(run.lines.join('\n')).not.toContain('disk');
  });

  test('stops when its token is refused later', async () => {
    const app = await deployment();
    const run = app.start();
    await app.answers('disk');
    await app.revoke();
    expect(await run.exited).toBe(5);
    expect(run.lines).toContain('disk shut down');
  });

  test('never runs on a target that holds without a lease', async () => {
    const app = await deployment();
    const waiting = app.start('--on-lease-lost', 'hold');
    await waiting.printed(/is connected/);
    await app.push('one');
    await app.answers('one');
    await waiting.stop();
    await app.down();
    const alone = app.start('--on-lease-lost', 'hold', '--connect-timeout-ms', '300');
    expect(await alone.exited).toBe(4);
    expect([...waiting.lines, ...alone.lines].join('\n')).not.toContain('disk');
  });

  test('may be broken, and a push then brings the app up', async () => {
    const app = await deployment();
    app.save({ 'bin/www': "throw new Error('no database');" });
    await app.start().printed(/no database[^]*Nothing is served/);
    await app.push('one');
    expect(await app.get()).toBe('one');
  });
});
