import path from 'node:path';
import { messageOf, RootswapError } from '../model/errors.js';
import { isModuleName } from '../model/names.js';
import type { Project } from './project.js';
import { errnoOf, type FolderFile } from './scan.js';
import { codeFile } from './selection.js';
import type { LoadAs, TransformInput } from './transform/types.js';
import type { Volume } from './volume.js';

const binaryFile = /\.(wasm|bin|dat|png|jpe?g|gif|webp|avif|ico|pdf|zip|gz|br|woff2?|[ot]tf|mp[34])$/i;

/** What a file is wanted as: `data` when all that asks for it asks for its text or bytes. */
export type Use = 'module' | 'data';

export function readSource(volume: Volume, { name, file }: FolderFile, moduleBytes: number): Buffer {
  if (!isModuleName(name)) {
    const message = `${JSON.stringify(name)} cannot name a module: rename it without backslashes, control characters or a drive letter, in at most 1,024 characters.`;
    throw new RootswapError('invalid-name', 'build', message);
  }
  let size: number;
  try {
    const small = volume.readSmall?.(file);
    if (small && small.length <= moduleBytes) return small;
    size = volume.stat(file)?.size ?? 0;
    if (size <= moduleBytes) return volume.read(file);
  } catch (error) {
    const gone = errnoOf(error) === 'ENOENT' || errnoOf(error) === 'ELOOP';
    const problem = gone ? 'it is a broken link, or has just been removed.' : messageOf(error);
    throw new RootswapError('build-failed', 'build', `${name} cannot be read: ${problem}`, {
      module: name,
      cause: error,
    });
  }
  const message = `${name} is ${size} bytes, and a module may have ${moduleBytes}. Exclude it, or raise limits.moduleBytes.`;
  throw new RootswapError('limit-exceeded', 'build', message, { module: name });
}

/** What a file that is not code gives when it is imported without a `type`. */
export function dataKind(name: string, source: Buffer): LoadAs {
  const utf16 = source.length >= 2 && [0xfeff, 0xfffe].includes(source.readUInt16BE());
  return binaryFile.test(name) || (source.includes(0) && !utf16) ? 'bytes' : 'text';
}

/** All that a file's compiled form depends on. */
export function transformInput(
  { name, file }: FolderFile,
  source: Buffer,
  use: Use,
  project: Project,
): TransformInput {
  if (use === 'module' && name.endsWith('.json')) return { name, source, loadAs: 'json' };
  const extension = path.extname(name).toLowerCase();
  if (use === 'module' && !name.endsWith(extension) && (extension === '.json' || codeFile.test(extension))) {
    const message = `${name} must end in ${extension}, in lower case, to be a module. Rename it, or import it with { type: 'text' }.`;
    throw new RootswapError('build-failed', 'build', message, { module: name });
  }
  // As in Node, a file with no extension is JavaScript.
  if (use === 'data' || !(codeFile.test(name) || path.extname(name) === '')) {
    return { name, source, loadAs: dataKind(name, source) };
  }
  const compilerOptions = project.compilerOptions(file);
  const esm = /\.m[jt]s$/.test(name) || (/\.[jt]sx?$/.test(name) && project.isModulePackage(file));
  const loadAs = esm ? 'esm' : /\.c[jt]s$/.test(name) ? 'commonjs' : 'detect';
  return { name, source, loadAs, compilerOptions };
}
