import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { messageOf, RootswapError } from '../../model/errors.js';
import { checkFiles, type Files, type FilesSource, isFiles } from '../../model/files.js';
import type { Bundle } from '../../model/manifest.js';
import { bslDescription } from '../../model/names.js';
import { checkOptions } from '../../model/options.js';
import { decodeText, notText } from '../../model/text.js';
import { type BslModule, bslBundle, moduleFields } from './bundle.js';
import { checkIdentifier } from './names.js';

/** A module in the description. `file`, `source` and `sourceMap` are paths inside the folder. */
type Described = Omit<BslModule, 'bytes' | 'sourceMap'> & { file?: string; sourceMap?: string };

const pathOf = (dir: string | URL): string => path.resolve(dir instanceof URL ? fileURLToPath(dir) : dir);

const refuse = (why: string, module?: string): RootswapError =>
  new RootswapError('build-failed', 'build', `${bslDescription}: ${why}.`, { module });

/** Whether the folder holds a `rootswap.bsl.json`. */
export function isBslFolder(dir: string | URL): boolean {
  return existsSync(path.join(pathOf(dir), bslDescription));
}

/** A folder's path, or its files. */
type Folder = string | Files;

async function read(folder: Folder, file: unknown, module?: string): Promise<Buffer> {
  if (typeof file !== 'string') throw refuse(`the files of ${module} must be given as paths`, module);
  const dir = typeof folder === 'string' ? folder : path.resolve('/rootswap-memory');
  // Descriptions are often written on Windows and pushed from elsewhere.
  const relative = path.relative(dir, path.resolve(dir, file.replaceAll('\\', '/')));
  if (relative.split(path.sep)[0] === '..' || path.isAbsolute(relative)) {
    throw refuse(`${file} lies outside the folder`, module);
  }
  if (typeof folder !== 'string') {
    const bytes = folder.get(relative.replaceAll(path.sep, '/'));
    if (bytes) return bytes;
    throw refuse(`${file} is not among the files given`, module);
  }
  try {
    return await readFile(path.join(dir, relative));
  } catch (error) {
    throw refuse(`${file} cannot be read (${messageOf(error)})`, module);
  }
}

async function readText(dir: Folder, file: unknown, module?: string): Promise<string> {
  const text = decodeText(await read(dir, file, module));
  if (text === undefined) throw refuse(notText(String(file)), module);
  return text;
}

async function readDescription(dir: Folder): Promise<Described[]> {
  const text = await readText(dir, bslDescription);
  let description: { version?: unknown; modules?: unknown };
  try {
    description = JSON.parse(text) as typeof description;
  } catch (error) {
    throw refuse(`it is not JSON (${messageOf(error)})`);
  }
  if (!Array.isArray(description?.modules)) throw refuse('it must be an object with a list of "modules"');
  if ((description.version ?? 1) !== 1) {
    throw refuse(`this rootswap reads version 1, not ${JSON.stringify(description.version)}`);
  }
  checkOptions(bslDescription, description, ['version', 'modules'], 'build');
  return description.modules as Described[];
}

/**
 * Makes a bundle of the modules that a folder's `rootswap.bsl.json` describes.
 *
 * @example
 * await registry.push(await bslFolder('./accounting'));
 */
export async function bslFolder(folder: string | URL | FilesSource): Promise<Bundle> {
  const dir = isFiles(folder) ? checkFiles(folder) : pathOf(folder);
  if (typeof dir === 'string' && !isBslFolder(dir)) {
    throw new RootswapError('folder-missing', 'build', `There is no ${bslDescription} in ${dir}.`);
  }
  const modules: BslModule[] = [];
  for (const [index, described] of (await readDescription(dir)).entries()) {
    checkOptions(`Module ${index + 1} in ${bslDescription}`, described, ['file', ...moduleFields], 'build');
    const name = checkIdentifier(
      `The name of module ${index + 1} in ${bslDescription}`,
      described.name,
      'build',
    );
    const { file = `${name}.epf`, source, sourceMap, ...rest } = described;
    modules.push({
      ...rest,
      bytes: await read(dir, file, name),
      source: source === undefined ? undefined : await readText(dir, source, name),
      sourceMap: sourceMap === undefined ? undefined : await readText(dir, sourceMap, name),
    });
  }
  return bslBundle(modules);
}
