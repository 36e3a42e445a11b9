import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import * as machines from '../../machines/index.ts';
import { diagrams } from '../../scripts/diagrams.mjs';
import { project } from '../support/launch.js';

test('docs/statecharts.md and its diagrams are those of the machines', async () => {
  const files = await diagrams();
  const names = Object.keys(machines).filter((name) => name.endsWith('Machine'));
  expect(Object.keys(files).slice(1).sort()).toEqual(
    names.map((name) => `docs/images/${machines[name].id}.svg`).sort(),
  );
  const stale = Object.keys(files).filter((name) => {
    const file = path.join(project, name);
    return !fs.existsSync(file) || fs.readFileSync(file, 'utf8').replaceAll('\r\n', '\n') !== files[name];
  });
  expect(stale, 'Run `npm run diagrams`.').toEqual([]);
});
