// Fixtures are never made again: a new format gets a new one. Commit dd5e019 wrote artifact-1, from the
// project in test/compat/logic.js, and recording-1.
import fs from 'node:fs';
import path from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { decodeRecording, parseRecording } from '../../src/feed/recording.js';
import { openApp } from '../../src/model/app.js';
import { ignoredBy } from '../../src/model/app-paths.js';
import { copyArtifact } from '../../src/model/artifact.js';
import { importStore } from '../../src/store/index.js';
import { createFleet } from '../../src/testing/index.js';
import { fleet } from '../support/fleet.js';
import { folder, writeFiles } from '../support/folder.js';
import { finish } from '../support/launch.js';

const fixture = (...names) => path.join(import.meta.dirname, 'fixtures', ...names);

function bundleIn(name) {
  const artifacts = fs
    .readdirSync(fixture(name, 'artifacts'))
    .map((file) => copyArtifact(fs.readFileSync(fixture(name, 'artifacts', file))));
  return {
    manifest: JSON.parse(fs.readFileSync(fixture(name, 'manifest'))),
    artifacts: new Map(artifacts.map((artifact) => [artifact.digest, artifact])),
  };
}

test('artifacts of format 1 run: TypeScript, CommonJS, ES modules and JSON', async () => {
  const fleet = await createFleet();
  onTestFinished(() => fleet.close());
  const web = await fleet.join('web');
  await fleet.push(bundleIn('artifact-1'));
  expect(web.agent.module('app').describe()).toEqual([1, 'Large', 3, 4, 5, 'waited']);
  expect(web.agent.module('app').firstVersion()).toBe(1);
});

test('an app with a description of format 1 opens, and its files run', async () => {
  const { manifest, artifacts } = bundleIn('app-1');
  const { description, files } = openApp(manifest, (digest) => artifacts.get(digest));
  expect(description).toMatchObject({
    entry: 'main.js',
    lockfile: { name: 'package-lock.json' },
    typescript: { extension: 'js' },
  });
  expect(['uploads/photo.png', 'main.js'].map((name) => ignoredBy(description)(name))).toEqual([true, false]);
  expect(files.filter(({ executable }) => executable).map(({ name }) => name)).toEqual(['run.sh']);
  const cwd = writeFiles(folder(), Object.fromEntries(files.map(({ name, bytes }) => [name, bytes])));
  expect(await finish([description.entry], { cwd })).toMatchObject({ code: 0, text: '42' });
});

test('a generation with an origin and inputs of format 1 can be patched', async () => {
  const dataDir = folder();
  await importStore(fixture('inputs-1'), { dataDir });
  const { registry, join } = await fleet({ dataDir });
  const web = await join('web');
  expect(registry.status().generations[0].origin).toEqual({ message: 'A fixture' });
  await registry.push({
    patch: { 'main.ts': "import { one } from '@/one'; export const read = () => [one, Level.High];" },
  });
  expect(web.module('main').read()).toEqual([1, 20]);
});

test('a recording of format 1 opens whole', () => {
  const text = decodeRecording(fs.readFileSync(fixture('recording-1')), 'recording-1');
  const { title, log, modules, sources } = parseRecording(text, 'recording-1');
  expect([title, log.entries.length, modules.length, Object.keys(sources).length]).toEqual([
    'seed 1',
    50,
    1,
    2,
  ]);
  expect(log.head.targets.get('web')).toMatchObject({ state: 'ready', generation: 1 });
  expect(log.head.pushes.map(({ outcome }) => outcome).sort()).toEqual(['committed', 'refused']);
});
