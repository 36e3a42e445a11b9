import { expect, test } from 'vitest';
import { sealArtifact } from '../../src/model/artifact.ts';
import { sealManifest } from '../../src/model/manifest.ts';
import { sizeOf, toKeep } from '../../src/agent/packed.ts';
import { bundleOf, failureOf, fleet } from '../support/fleet.js';
import { sealModule, transformModule } from '../../src/build/transform/index.ts';

const app = (version) => `import text from './notes.js' with { type: 'text' };
export const read = () => [${version}, text];
export const fail = () => { text; throw new Error('no ink'); };`;
const notes = '// Grüße 🙂\n'.repeat(50);

/** Enough modules that a target packs their artifacts. They are made in memory, to spare the disk. */
async function padding() {
  const made = await transformModule({ name: 'x.json', source: Buffer.from('0'), loadAs: 'json' });
  return Array.from({ length: 4000 }, (_, at) => sealModule({ ...made, name: `data/${at}.json` }, []));
}

function padded({ manifest, artifacts }, more) {
  return {
    manifest: sealManifest('node', [...manifest.modules, ...more.map(({ entry }) => entry)]),
    artifacts: new Map([...artifacts, ...more.map(({ artifact }) => [artifact.digest, artifact])]),
  };
}

test('a very large generation loads, shows its errors, runs an order and rolls back', async () => {
  const { registry, join } = await fleet();
  const [agent, more] = await Promise.all([join('a'), padding()]);
  const push = async (text) =>
    registry.push(padded(await bundleOf({ 'app.js': text, 'notes.js': notes }), more));
  await push(app(1));
  await push(app(2));
  expect(agent.module('app').read()).toEqual([2, notes]);
  expect(await failureOf(push(`${app(3)}\nfail();`))).toMatchObject({
    location: { file: 'app.js', line: 3, column: 41 },
    frame: expect.stringContaining("throw new Error('no ink')"),
  });
  await registry.rollback(1);
  expect(agent.module('app').read()).toEqual([1, notes]);
  if (process.platform === 'win32') return;
  await registry.dispatch({ id: 'read', module: 'app', export: 'read', isolation: 'process' });
  expect((await registry.observe('read', { waitMs: 30_000 })).result).toEqual([1, notes]);
}, 120_000);

test("only a very large generation's artifacts are packed, and only the Node engine's", () => {
  const { artifact } = sealArtifact({
    engine: 'node',
    name: 'a.js',
    exports: [],
    dependencies: [],
    code: notes,
  });
  const kept = (engine, length) => toKeep(artifact, { engine, modules: { length } });
  expect(kept('node', 200)).toBe(artifact);
  expect(kept('process', 20_000)).toBe(artifact);
  const packed = kept('node', 20_000);
  expect(packed).not.toBe(artifact);
  expect([packed.digest, sizeOf(packed)]).toEqual([artifact.digest, artifact.bytes.length]);
  expect(artifact.bytes.equals(packed.bytes)).toBe(true);
});
