import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { bslBundle, commandExecutor, urlExecutor } from '../../src/bsl.js';
import { folder } from '../support/folder.js';
import { Platform } from './platform/index.js';
import { bridge, refusal, returning, serve, silence, target, version } from './support.js';

const bridgeTo = (url) => [process.execPath, path.join(folder({ 'bridge.mjs': bridge }), 'bridge.mjs'), url];
const shellLine = (words) => words.map((word) => `"${word}"`).join(' ');

test.each([
  ['a URL', urlExecutor],
  ['a command', (url) => commandExecutor(bridgeTo(url))],
])("%s carries results and the platform's errors", async (_, executor) => {
  const platform = new Platform();
  const { push } = await target({ execute: executor(await serve(platform.execute)) });
  const error = await refusal(push(bslBundle([returning('Расчет', 'Нечто')])));
  expect(error).toMatchObject({ code: 'evaluation-failed', location: { file: 'Расчет', line: 2 } });
  expect(await (await push(version('"ё"'))).module('Расчет').Сумма()).toBe('ё');
});

describe('commandExecutor', () => {
  test('names a program that is missing, and a status with no words', async () => {
    await expect(commandExecutor([path.join(folder(), 'absent')])('А = 1')).rejects.toThrow('ENOENT');
    await expect(commandExecutor('exit 3')('А'.repeat(1e6))).rejects.toThrow('ended with 3');
  });

  test('ends what a shell has started once the engine stops waiting', async () => {
    let socket;
    const url = await serve((_, request) => ((socket = request.socket), silence()));
    const cancel = new AbortController();
    const ended = refusal(commandExecutor(`${shellLine(bridgeTo(url))} && exit 0`)('', cancel));
    await expect.poll(() => socket).toBeDefined();
    cancel.abort();
    await ended;
    await expect.poll(() => socket.destroyed).toBe(true);
  });

  test.each([[''], [[]], [undefined], [['a', 1]]])('refuses %j', (command) => {
    expect(() => commandExecutor(command)).toThrow('An executor command is');
  });
});

describe('urlExecutor', () => {
  test('sends credentials and headers, and drops a byte order mark', async () => {
    const url = await serve((_, { headers }) => `\uFEFF${headers.authorization} ${headers['x-base']}\r\n`);
    const execute = urlExecutor(url.replace('//', '//Админ:p%40ss@'), { headers: { 'X-Base': 'trade' } });
    expect(await execute('')).toBe(`Basic ${Buffer.from('Админ:p@ss').toString('base64')} trade`);
  });

  test('names the address of a failure, but not its secrets', async () => {
    const url = await serve((_, { socket }) => (socket.destroy(), silence()));
    const { message } = await refusal(urlExecutor(`${url.replace('//', '//user:secret@')}?key=secret`)(''));
    expect(message).toContain(`no answer from the executor at ${new URL(url).origin}`);
    expect(message).not.toContain('secret');
  });

  test.each(['', 'localhost:80', 'ws://localhost'])('refuses %j', (url) => {
    expect(() => urlExecutor(url)).toThrow('must look like http://');
  });
});
