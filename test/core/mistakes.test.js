import { expect, test } from 'vitest';
import { RootswapError } from '../../src/index.ts';
import { nodeEngine } from '../../src/engines/node/index.ts';
import { failureOf, fleet, versioned } from '../support/fleet.js';
import { folder } from '../support/folder.js';

test('a likely mistake is refused by name', async () => {
  const { registry, join } = await fleet();
  const agent = await join('a');
  const bundle = await versioned(1);
  await registry.push(bundle);
  const notANumber = 'not a value of type string';
  const mistakes = [
    [() => agent.run('app'), 'run takes a function'],
    [() => agent.on('swap'), 'listener must be a function'],
    [() => agent.on('swapped', () => {}), 'no event "swapped". There are: swap, connect'],
    [() => registry.once('error', () => {}), 'no event "error". There are: state, phase'],
    [() => join('b', { logger: console }), 'pino logger'],
    [() => registry.preview(bundle, { catalogue: {} }), 'no option "catalogue"'],
    [() => registry.preview(bundle, { catalog: { app: 'version' } }), 'catalog must map'],
    ...['retain', 'pin', 'manifest', 'previewRelease', 'releaseGeneration'].map((method) => [
      () => registry[method]('1'),
      notANumber,
    ]),
  ];
  for (const [mistake, words] of mistakes) {
    expect(await failureOf((async () => mistake())())).toMatchObject({
      code: 'invalid-option',
      message: expect.stringContaining(words),
    });
  }
});

test('the path of a BSL folder is not pushed as Node code', async () => {
  const { registry } = await fleet();
  const dir = folder({ 'rootswap.bsl.json': '{ "version": 1, "modules": [] }' });
  expect(await failureOf(registry.push(dir, { minTargets: 0 }))).toMatchObject({
    code: 'engine-mismatch',
    message: expect.stringContaining('bslFolder()'),
  });
});

test.each([
  { location: { line: 1, column: 1 } },
  { location: { file: 'a', line: NaN, column: -1 } },
  { location: null, module: null, frame: 7 },
])("an engine's refusal arrives without its unusable details: %j", async (details) => {
  const { registry, join } = await fleet();
  const prepare = () => Promise.reject(new RootswapError('link-failed', 'prepare', 'no good', details));
  await join('a', { engine: Object.assign(nodeEngine({}), { prepare }) });
  const error = await failureOf(registry.push(await versioned(1)));
  expect(error).toMatchObject({ code: 'link-failed', message: expect.stringContaining('no good') });
  expect(error.location).toBeUndefined();
});

test('a warning from before connect() resolved is still heard', async () => {
  const { join } = await fleet();
  const open = ({ warn }) => warn({ code: 'engine-failed', phase: 'start', message: 'early' });
  const agent = await join('a', { engine: Object.assign(nodeEngine({}), { open }) });
  expect(await new Promise((resolve) => agent.on('warning', resolve))).toMatchObject({ message: 'early' });
});

test('a module that is missing is named beside those that exist', async () => {
  const { registry, join } = await fleet();
  const agent = await join('a');
  await registry.push(await versioned(1, { 'lib/tax.js': '' }));
  expect(() => agent.module('logic/app').version()).toThrow('"logic/app". It has: app.js, lib/tax.js.');
});

test('a listener added with once hears one event, or none after off', async () => {
  const { registry } = await fleet();
  const heard = [];
  const removed = () => heard.push('removed');
  registry.once('swap', removed);
  registry.once('swap', ({ generation }) => heard.push(generation));
  registry.off('swap', removed);
  for (const v of [1, 2]) await registry.push(await versioned(v), { minTargets: 0 });
  expect(heard).toEqual([1]);
});

test('a running agent says once that its token is refused', async () => {
  const { orchestrator, token, join } = await fleet();
  const [warnings, refusals] = [[], []];
  const note = ({ code }) => code === 'unauthorized' && refusals.push(code);
  const logger = { debug: note, info: note, warn: note, error: note, child: () => logger };
  (await join('a', { logger })).on('warning', ({ code }) => warnings.push(code));
  await orchestrator.revokeToken(token);
  await expect.poll(() => refusals.length).toBeGreaterThan(1);
  expect(warnings).toEqual(['unauthorized']);
});
