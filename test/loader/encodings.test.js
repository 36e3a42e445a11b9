import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { readOptionFile } from '../../src/cli/shared/values.js';
import { decodeRecording } from '../../src/feed/recording.js';
import { folder, writeFiles } from '../support/folder.js';
import { load, target } from './support.js';

const text = 'select "café"';
const utf16 = Buffer.from(`\uFEFF${text}`, 'utf16le');
const latin1 = Buffer.from(text, 'latin1');
const good = {
  'UTF-8 with a mark': Buffer.from(`\uFEFF${text}`),
  'UTF-16': utf16,
  'big-endian UTF-16': Buffer.from(utf16).swap16(),
};
const bad = {
  'Latin-1': latin1,
  'UTF-16 with no mark': Buffer.from('select 1', 'utf16le'),
  'UTF-16 that is cut short': utf16.subarray(0, -1),
  'UTF-32': Buffer.from('fffe000061000000', 'hex'),
};
const importing = (from) => `export { default } from '${from}' with { type: 'text' };`;
const optionFile = (bytes) => readOptionFile('--token-file', `${folder({ 'q.sql': bytes })}/q.sql`);

function beside(bytes) {
  const made = target();
  writeFiles(path.dirname(made.base), { 'q.sql': bytes });
  return made;
}

test.each(Object.entries(good))('%s is the same text wherever it is read', async (_, bytes) => {
  expect((await load({ 'main.js': importing('./q.sql'), 'q.sql': bytes })).default).toBe(text);
  expect((await beside(bytes).push({ 'main.js': importing('../q.sql') })).module('main').default).toBe(text);
  expect([optionFile(bytes), decodeRecording(bytes, 'q.sql')]).toEqual([text, text]);
});

test.each(Object.entries(bad))('%s is refused by name wherever it is read', async (_, bytes) => {
  const why = 'q.sql is not UTF-8 text';
  expect(await target().refusal({ 'main.js': importing('./q.sql'), 'q.sql': bytes })).toMatchObject({
    code: 'build-failed',
    message: expect.stringMatching(`^main.js:1:\\d+: ${why}`),
  });
  expect((await beside(bytes).refusal({ 'main.js': importing('../q.sql') })).message).toContain(why);
  expect(() => optionFile(bytes)).toThrow(why);
  expect(() => decodeRecording(bytes, 'q.sql')).toThrow(why);
});

describe('a file in a legacy encoding', () => {
  test('is refused with no attribute, and when only it has changed', async () => {
    const { push, refusal } = target();
    await push({ 'main.js': "import './q.sql';", 'q.sql': text });
    expect((await refusal({ 'q.sql': latin1 })).message).toContain('q.sql is not UTF-8');
  });

  test('can be imported as bytes, and not as text by a computed name', async () => {
    const main = await load({
      'main.js': `export { default } from './q.sql' with { type: 'bytes' };
        export const read = (name) => import(name, { with: { type: 'text' } });`,
      'q.sql': latin1,
    });
    expect([...main.default]).toEqual([...latin1]);
    await expect(main.read('./q.sql')).rejects.toThrow('q.sql is not UTF-8');
  });

  test('will do as a PEM file with such a comment', () => {
    const pem = '-----BEGIN CERTIFICATE-----\nAA==\n-----END CERTIFICATE-----\n';
    expect(optionFile(Buffer.from(`# Société\n${pem}`, 'latin1'))).toContain(pem);
  });
});
