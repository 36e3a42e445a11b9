import { type AppFileMeta, appEngine } from '../../model/app.js';
import { sealArtifact } from '../../model/artifact.js';
import { sha256 } from '../../model/digest.js';
import { RootswapError } from '../../model/errors.js';
import { isModuleName } from '../../model/names.js';
import type { BuiltModule } from '../pass-types.js';
import type { FolderFile } from '../scan.js';
import { readSource } from '../source.js';
import type { Volume } from '../volume.js';

export interface Contents {
  source: Buffer;
  executable: boolean;
  /** What to write in place of the source. */
  code?: string | undefined;
}

export function readAppFile(volume: Volume, from: FolderFile, moduleBytes: number): Contents {
  const stats = volume.stat(from.file);
  const name = JSON.stringify(from.name);
  const leave = 'Leave it out with .gitignore or exclude';
  if (!isModuleName(from.name) || (!stats && from.name.includes('\uFFFD'))) {
    const message = `The file ${name} cannot be bundled. ${leave}, or rename it in UTF-8 without backslashes, control characters or a drive letter, in at most 1,024 characters.`;
    throw new RootswapError('invalid-name', 'build', message);
  }
  if (stats && stats.size > moduleBytes) {
    const message = `The file ${name} is ${stats.size} bytes, and a file may have ${moduleBytes}. ${leave}, or raise limits.moduleBytes.`;
    throw new RootswapError('limit-exceeded', 'build', message, { module: from.name });
  }
  return { source: readSource(volume, from, moduleBytes), executable: ((stats?.mode ?? 0) & 0o100) !== 0 };
}

/** Keeps the artifact of `old` where nothing differs, since a watcher tells changes by identity. */
export function sealFile({ name, file }: FolderFile, contents: Contents, old?: BuiltModule): BuiltModule {
  const { source, executable, code } = contents;
  const key = `app ${sha256(source)} ${executable} ${code === undefined ? '' : sha256(code)}`;
  const meta: AppFileMeta = { executable, compiled: code !== undefined };
  const { entry, artifact } =
    old?.key === key
      ? old
      : sealArtifact({
          engine: appEngine,
          name,
          exports: [],
          dependencies: [],
          meta,
          code: code ?? '',
          source,
        });
  const unlinked = { async: false, requests: [], resolutions: [], reaches: [] };
  return { name, file, use: 'data', key, size: source.length, ...unlinked, entry, artifact };
}
