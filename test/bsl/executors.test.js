import path from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { bslBundle, commandExecutor, urlExecutor } from '../../src/bsl.js';
import { folder } from '../support/folder.js';
import { Platform } from './platform/index.js';
import { bridge, refusal, returning, serve, silence, target, version } from './support.js';

const bridgeTo = (url) => [process.execPath, path.join(folder({ 'bridge.mjs': bridge }), 'bridge.mjs'), url];
const shellLine = (words) => words.map((word) => `"${word}"`).join(' ');

// First in the file, so that no request has started a real timer that a later one would share.
test('a URL may take as long to answer as the engine allows', async () => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => vi.useRealTimers());
  const url = await serve(async () => (await vi.advanceTimersByTimeAsync(590_000), 'late'));
  expect(await urlExecutor(url)('')).toBe('late');
});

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

test('a result that is not UTF-8 is refused rather than garbled, and such an error keeps its marker', async () => {
  const windows1251 = [0xc4, 0xe0];
  const printing = (stream, status) =>
    commandExecutor([
      process.execPath,
      '-e',
      `process.${stream}.write(Buffer.from([...Buffer.from('mark'), ${windows1251}])); process.exitCode = ${status}`,
    ]);
  await expect(urlExecutor(await serve(() => Buffer.from(windows1251)))('')).rejects.toThrow('not UTF-8');
  await expect(printing('stdout', 0)('')).rejects.toThrow('not UTF-8');
  await expect(printing('stderr', 1)('')).rejects.toThrow('mark');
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

  test('names a header that HTTP cannot carry, but not its value', () => {
    expect(() => urlExecutor('http://127.0.0.1/', { headers: { 'X-Key': 'sec\nret' } })).toThrow(
      /^The header "X-Key" cannot be sent[^\n]*$/,
    );
  });

  test('hangs up once the engine stops waiting', async () => {
    let socket;
    const url = await serve((_, request) => ((socket = request.socket), silence()));
    const cancel = new AbortController();
    const ended = refusal(urlExecutor(url)('', cancel));
    await expect.poll(() => socket).toBeDefined();
    cancel.abort();
    await ended;
    await expect.poll(() => socket.destroyed).toBe(true);
  });

  test.each(['', 'localhost:80', 'ws://localhost'])('refuses %j', (url) => {
    expect(() => urlExecutor(url)).toThrow('must look like http://');
  });
});
