import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';

const at = (name) => path.join(import.meta.dirname, '../..', name);
const page = fs.readFileSync(at('docs/architecture.md'), 'utf8');
const quoted = [...page.matchAll(/`([^`]+)`/g)].map(([, text]) => text);

test('every path and script that the map of the source names exists', () => {
  const paths = quoted.filter((text) => /^[\w./-]+(\/|\.(\w?[jt]s|jsonc?|md|txt))$/.test(text));
  expect(paths).toContain('machines/port.ts');
  expect(paths.filter((name) => !fs.existsSync(at(name)))).toEqual([]);

  const { scripts } = JSON.parse(fs.readFileSync(at('package.json'), 'utf8'));
  const named = quoted.flatMap((text) => /^npm run (\S+)/.exec(text)?.[1] ?? []);
  expect(Object.keys(scripts)).toEqual(expect.arrayContaining(named));
});

test('the map names every folder of src and of the orchestrator, and every statechart', () => {
  const entries = (dir) => fs.readdirSync(at(dir), { withFileTypes: true });
  const folders = ['src', 'src/orchestrator'].flatMap((dir) =>
    entries(dir).flatMap((entry) => (entry.isDirectory() ? `${dir}/${entry.name}/` : [])),
  );
  const charts = entries('machines')
    .map(({ name }) => `machines/${name}`)
    .filter((file) => file.endsWith('.ts') && fs.readFileSync(at(file), 'utf8').includes('.createMachine('));
  expect([...folders, ...charts].filter((name) => !quoted.includes(name))).toEqual([]);
});
