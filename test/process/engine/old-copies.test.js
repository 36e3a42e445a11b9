// Apps that find their own files in base, and so run the machine's version in place of the pushed one.
import { expect, test } from 'vitest';
import { build } from '../../../src/index.js';
import { folder } from '../../support/folder.js';
import { eventually, target } from './support.js';

const price = (version) => `module.exports = '${version}';`;
const base = {
  // As module-alias and app-root-path do.
  'node_modules/root/index.js': "module.exports = require('node:path').join(__dirname, '../..');",
  'lib/price.js': price('old'),
  'local.js': price('local'),
};
const app = (top, answer) => `${top};
  require('node:http').createServer((_, response) => response.end(${answer})).listen(process.env.SOCKET);`;
const fromBase = "require(require('root') + '/lib/price')";

async function pushing(options) {
  const running = await target(options, base);
  const push = async (code, version, pushOptions) => {
    const files = { 'app.js': code, 'lib/price.js': price(version), '.gitignore': 'local.js' };
    const { warnings } = await running.registry.push(
      await build(folder(files), { app: 'app.js' }),
      pushOptions,
    );
    return warnings.map(({ message }) => message);
  };
  return { ...running, push };
}

test('a push names the old copy that the app loads at start, once for all instances', async () => {
  const { push, get } = await pushing({ instances: 2 });
  const code = app(`const price = ${fromBase}`, 'price');
  expect(await push(code, 'old')).toEqual([]);
  for (const version of ['new', 'newer']) {
    expect(await push(code, version)).toEqual([
      expect.stringMatching(/runs old code.*lib\/price\.js in place/),
    ]);
    expect(await get()).toBe('old');
  }
});

test('an old copy that a request loads is named then', async () => {
  const { push, get, registry } = await pushing();
  const heard = [];
  registry.on('warning', ({ message }) => heard.push(message));
  expect(await push(app('', fromBase), 'new')).toEqual([]);
  expect(await get()).toBe('old');
  await eventually(() => heard).toEqual([expect.stringMatching(/runs old code.*lib\/price\.js/)]);
});

test('an old copy that a canary loads is not laid to the active generation', async () => {
  const { push, get, registry } = await pushing();
  const heard = [];
  registry.on('warning', ({ message }) => heard.push(message));
  await push(app('', "'one'"), 'new');
  const canary = { steps: [50], manual: true, slowMs: 5000, maxStallMs: 10_000 };
  // A process tells what it has loaded whenever it begins to listen.
  const listen = "globalThis.other ??= require('node:net').createServer(() => {}).listen(process.env.OTHER)";
  const pushed = push(app('', `(${listen}, ${fromBase})`), 'new', { canary });
  for (let answers = 0; answers < 10; answers++) await eventually(get).toBe('old');
  expect(heard).toEqual([]);
  await registry.canary.promote();
  await pushed;
  await eventually(() => heard).toEqual([expect.stringMatching(/runs old code/)]);
});

test("the pushed file and the machine's own ignored one get no warning", async () => {
  const { push, get } = await pushing();
  expect(await push(app("const both = require('./lib/price') + require('./local')", 'both'), 'new')).toEqual(
    [],
  );
  expect(await get()).toBe('newlocal');
});
