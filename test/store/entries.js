import { sealManifest } from '../../dist/src/model/manifest.js';
import { moduleOf } from './writes.js';

/** What an agent caches for `files`, a map from name to code. */
export function entryOf(generation, files) {
  const modules = Object.entries(files).map(([name, code]) => moduleOf(name, code));
  return {
    seal: { signature: `signed-${generation}`, text: 'a\0\ud800' },
    generation,
    manifest: sealManifest(
      'node',
      modules.map(({ entry }) => entry),
    ),
    artifacts: new Map(modules.map(({ artifact }) => [artifact.digest, artifact])),
  };
}

/** Artifacts leave and come back from one generation to the next, which is when a sweep can do harm. */
export const rotating = (generation) =>
  entryOf(generation, {
    'a.js': `${generation % 2}`,
    'b.js': `${generation % 3}`,
    'c.js': `${generation % 5}`,
  });
