import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { folder } from '../support/folder.js';
import { finish, project } from '../support/launch.js';
import { skipPython } from './workers.js';

test('the batch example moves to fixed code in mid-run, and does each item exactly once', async () => {
  const ledger = path.join(folder(), 'ledger.jsonl');
  const { code, text } = await finish(['examples/batch/main.js', ledger]);
  expect({ code, text }).toMatchObject({ code: 0, text: expect.stringContaining('done, under lease 2') });
  const invoices = fs
    .readFileSync(ledger, 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  expect(invoices.map(({ customer }) => customer)).toEqual(Array.from({ length: 2000 }, (_, at) => at));
  expect(invoices.map(({ generation }) => generation).join('')).toMatch(/^1{10,}2+$/);
});

test.skipIf(skipPython)('the worker example holds and resumes one Python worker', async () => {
  const { code, text } = await finish(['examples/worker/main.js']);
  expect(code, text).toBe(0);
  expect(text).toMatch(
    /worker (\d+) after (\d+) pages.\n.* are \2 pages.\n.* done, under lease 2: 60 files changed.\n.* done, by the worker \1\./,
  );
  const read = (file) => fs.readFileSync(path.join(project, file), 'utf8');
  expect(read('docs/workers.md')).toContain(read('examples/worker/logic/pages.js'));
});
