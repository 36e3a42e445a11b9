import fs from 'node:fs';
import { expect, test } from 'vitest';

// npm installs a missing peer by itself. Yarn and `--legacy-peer-deps` do not.
test('every peer that a dependency needs is a dependency too', () => {
  const { packages } = JSON.parse(
    fs.readFileSync(new URL('../../package-lock.json', import.meta.url), 'utf8'),
  );
  const declared = Object.keys(packages[''].dependencies);
  const peers = declared.flatMap((name) => {
    const { peerDependencies = {}, peerDependenciesMeta = {} } = packages[`node_modules/${name}`];
    return Object.keys(peerDependencies).filter((peer) => !peerDependenciesMeta[peer]?.optional);
  });
  expect(declared).toEqual(expect.arrayContaining(peers));
});
