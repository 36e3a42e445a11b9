import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { folder } from '../support/folder.js';
import { project } from '../support/launch.js';
import { pack, slow, succeed } from './tarball.js';

const { exports } = JSON.parse(fs.readFileSync(path.join(project, 'package.json'), 'utf8'));
const entries = Object.keys(exports)
  .filter((entry) => entry !== './package.json')
  .map((entry) => path.posix.join('rootswap', entry));

const files = {
  'package.json': '{}',
  'logic/counter.js': `
    const { generation, onActivate, onDispose, state } = require('rootswap/hot');
    const counter = state('counter', () => ({ count: 0, cleanUps: 0 }));
    onActivate(() => () => counter.cleanUps++);
    onDispose(() => counter.cleanUps++);
    exports.generation = generation;
    exports.next = () => ++counter.count;
    exports.cleanUps = () => counter.cleanUps;`,
  'counter.test.js': `
    test('counts', () => expect([1, 2].map(require('./logic/counter').next)).toEqual([1, 2]));
    test('has no generation', () => expect(require('./logic/counter').generation()).toBe(null));
    test('starts afresh', () => {
      jest.resetModules();
      expect(require('./logic/counter').next()).toBe(1);
    });`,
  'host.js': `
    const assert = require('node:assert');
    const required = require('rootswap/hot');
    const { createOrchestrator } = require('rootswap');
    const { connect } = require('rootswap/agent');
    (async () => {
      assert.deepStrictEqual({ ...(await import('rootswap/hot')) }, { ...required });
      required.state('counter', () => ({ count: 100 }));
      const orchestrator = await createOrchestrator({ dataDir: 'data', port: 0 });
      const token = await orchestrator.createToken({ role: 'agent' });
      const agent = await connect({ url: orchestrator.url, token, base: 'logic' });
      const counter = agent.module('counter');
      await orchestrator.registry('default').push('logic');
      counter.next();
      require('node:fs').appendFileSync('logic/counter.js', 'exports.more = 1;');
      await orchestrator.registry('default').push('logic');
      while (counter.cleanUps() < 2) await new Promise(setImmediate);
      console.log(counter.next(), counter.cleanUps(), counter.generation());
      await agent.close();
      await orchestrator.close();
    })();`,
  'hot.ts': `
    import { type OrderContext, state, type StateOptions } from 'rootswap/hot';
    export const count: number = state('count', () => 1);
    // @ts-expect-error: a state has the type of its first value.
    export const text: string = state('count', () => 1);
    // @ts-expect-error: the options are typed.
    export const options: StateOptions<number> = { version: 'one' };
    // @ts-expect-error: so is an order.
    export const order: OrderContext = 1;`,
  'entries.ts': entries
    .map(
      (entry, n) => `
        import * as entry${n} from '${entry}';
        // @ts-expect-error: an entry whose types were not found would have any name.
        entry${n}.nothing;`,
    )
    .join(''),
};

test('a CommonJS project can test, run and type-check with the packed tarball', slow, async () => {
  const dir = folder(files);
  await succeed(dir, 'npm', 'install', await pack());
  const node = (...args) => succeed(dir, process.execPath, ...args);
  const tool = (file) => path.join(project, 'node_modules', file);

  expect(await node(tool('jest/bin/jest.js'), '--cacheDirectory', folder())).toMatch(/Tests: +3 passed/);
  // Only the engine's own `rootswap/hot` has state apart from the host's, and runs clean-ups.
  expect(await node('host.js')).toBe('2 2 2');
  for (const typescript of ['typescript-5', 'typescript']) {
    const tsc = [tool(`${typescript}/bin/tsc`), '--noEmit', '--strict', '--target', 'es2022', '--module'];
    await node(...tsc, 'commonjs', 'hot.ts', 'entries.ts');
    await node(...tsc, 'node16', 'hot.ts');
  }
});
