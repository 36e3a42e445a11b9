import { expect, test } from 'vitest';
import { inProcess } from './support.js';
import { folder } from '../support/folder.js';

test('a stack can be read where call sites have no script hash, as on Bun', async () => {
  const dir = folder({ 'main.js': "export const fail = () => new Error('no');\n" });
  const stack = await inProcess(`
    const driver = drive(nodeEngine({ base: ${JSON.stringify(dir)} }));
    const root = await driver.swap(await driver.prepare(await build(${JSON.stringify(dir)})));
    const format = Error.prepareStackTrace;
    const without = (site) => {
      const names = ['getFileName', 'getLineNumber', 'getColumnNumber', 'toString'];
      return Object.create(Object.fromEntries(names.map((name) => [name, () => site[name]()])));
    };
    Error.prepareStackTrace = (error, sites) => format(error, sites.map(without));
    console.log(JSON.stringify(root.module('main').fail().stack));
  `);
  expect(stack).toContain('main.js:1:27');
});
