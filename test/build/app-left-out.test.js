import { expect, test } from 'vitest';
import { build } from '../../src/build/index.js';
import { folder } from '../support/folder.js';

async function warned(files, options) {
  const dir = folder({ '.gitignore': 'dist/\nkeys.*\nnode_modules', ...files });
  const { warnings = [] } = await build(dir, { app: Object.keys(files)[0], ...options });
  return warnings.map(({ message }) => message);
}

const built = { 'bin/www': "require('../dist/app'); require('../dist/other')", 'dist/app.js': '' };

test.each([
  ['that the entry loads', built, /^bin\/www loads dist\/app.js.*--include dist\./],
  ['that was not built here', { 'app.js': "require('./dist/app')" }, /--include dist\./],
  [
    'that another file imports',
    { 'app.mjs': "import './a.mjs'", 'a.mjs': "export * from './dist/b.mjs'", 'dist/b.mjs': '' },
    /^a.mjs loads dist\/b.mjs/,
  ],
  ['behind TypeScript', { 'app.ts': "import './dist/client.js'", 'dist/client.js': '' }, /--include dist\./],
  [
    "of a monorepo's package",
    {
      'app.js': "require('@shop/lib')",
      'lib/package.json': '{ "name": "@shop/lib", "main": "dist/index.js" }',
    },
    /--include lib\/dist\./,
  ],
  ['in one file', { 'app.js': "require('./keys')", 'keys.js': '' }, /--exclude keys.js /],
])('ignored code %s is warned of once, since a push would leave it old', async (_, files, message) => {
  expect(await warned(files)).toEqual([expect.stringMatching(message)]);
});

test.each([
  ['is included', built, { include: ['dist'] }],
  ['is excluded on purpose', built, { exclude: ['dist'] }],
  ['only a test loads', { 'app.js': '', 'test.js': "require('./dist/a')", 'dist/a.js': '' }],
  ['is JSON', { 'app.js': "require('./keys'); require('./keys.json')", 'keys.json': '{}' }],
  ['is a package', { 'app.js': "require('./node_modules/a')", 'node_modules/a/index.js': '' }],
])('an ignored file that %s is not warned of', async (_, files, options) => {
  expect(await warned(files, options)).toEqual([]);
});
