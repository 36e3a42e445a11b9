import fs from 'node:fs';
import path from 'node:path';
import { neverBundled } from '../../model/app-paths.js';
import { RootswapError } from '../../model/errors.js';
import { decodeLossy } from '../../model/text.js';
import { inside } from '../scan.js';
import type { Volume } from '../volume.js';

const extensions = ['.js', '.cjs', '.mjs', '.ts', '.cts', '.mts', '.tsx'];

export function entryError(app: string, problem: string): RootswapError {
  return new RootswapError('build-failed', 'build', `The app's entry ${app} ${problem}`);
}

function asFile(volume: Volume, file: string): string | undefined {
  const source = file.replace(/\.([cm]?)js$/, '.$1ts');
  return [file, ...extensions.map((end) => file + end), source].find((one) => volume.stat(one)?.isFile());
}

function asDirectory(volume: Volume, directory: string): string | undefined {
  const config = path.join(directory, 'package.json');
  let main: unknown;
  try {
    if (volume.stat(config)) main = (JSON.parse(decodeLossy(volume.read(config))) as { main?: unknown }).main;
  } catch (cause) {
    throw new RootswapError('build-failed', 'build', `${config} is not valid JSON.`, { cause });
  }
  const named = typeof main === 'string' ? [main, `${main}/index`] : [];
  return [...named, 'index'].map((name) => asFile(volume, path.resolve(directory, name))).find(Boolean);
}

/** The name of the file that `node <app>` would run in the folder `dir`, whose real path is `root`. */
export function findEntry(volume: Volume, app: string, dir: string, root: string): string {
  // Files in memory lie at no path of the user's.
  const from = volume.inMemory ? root : dir;
  const given = path.resolve(from, app);
  const found =
    (given === from || app.endsWith('/') ? undefined : asFile(volume, given)) ?? asDirectory(volume, given);
  if (found === undefined) {
    const problem = volume.stat(given)?.isDirectory()
      ? 'is a directory with no index file, and no "main" in a package.json that exists.'
      : `does not exist in the folder ${dir}.`;
    throw entryError(app, `${problem} Name the file that you would give to node, relative to the folder.`);
  }
  // As in Node, a link's imports resolve from where it leads.
  const name = inside(root, volume.inMemory ? found : fs.realpathSync.native(found)) ?? inside(from, found);
  if (name === undefined) throw entryError(app, `is outside the folder ${dir}. Push a folder that holds it.`);
  if (neverBundled.test(name)) {
    throw entryError(app, `is never bundled, as ${name}. Name a file of your own that loads it.`);
  }
  return name;
}
