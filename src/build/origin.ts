import path from 'node:path';
import { appEngine } from '../model/app.js';
import { dependenciesOf, findInstalled, importsOf, versionOf } from '../model/installed.js';
import type { Bundle } from '../model/manifest.js';
import { type GitOrigin, type Origin, originOf } from '../model/origin.js';
import { digestOfPackage, linkedAmong } from './linked.js';

/** Adds where the bundle of the folder at `root` came from. `digestOf` is given each linked package. */
export function withOrigin(
  bundle: Bundle,
  root: string,
  git: GitOrigin,
  digestOf: (directory: string, name: string) => string = (directory) => digestOfPackage(directory, root),
): Bundle {
  const { manifest } = bundle;
  // An app's files are not parsed, so its package.json says what it imports.
  const installed = findInstalled(
    manifest.engine === appEngine ? dependenciesOf(root) : importsOf(manifest, root),
  );
  const found: Origin = {};
  for (const [name, copies] of installed) {
    if (copies.length > 0) (found.packages ??= {})[name] = versionOf(copies)!;
  }
  for (const [name, directory] of linkedAmong(installed)) {
    const from = path.relative(root, directory).replaceAll(path.sep, '/');
    // An app's bundle holds every file of its folder, a workspace's too.
    if (manifest.engine === appEngine && !from.startsWith('..')) continue;
    (found.linked ??= {})[name] = { path: from || '.', digest: digestOf(directory, name) };
  }
  const origin = originOf(git, found);
  return origin ? Object.freeze({ ...bundle, origin }) : bundle;
}
