// build/ turns a folder, or files in memory, into a bundle, once or on each change. It imports only model/.
import { checkFiles, type FilesSource, isFiles, isPatch, type Patch } from '../model/files.js';
import type { Bundle } from '../model/manifest.js';
import { invalidOption } from '../model/options.js';
import type { PatchBase } from './memory/index.js';
import {
  type BuildOptions,
  checkDelay,
  checkMemorySettings,
  checkSettings,
  type Watcher,
  type WatchOptions,
  type WatchSink,
} from './options.js';

export type { BuildOptions, Watcher, WatchOptions };

/**
 * Builds a folder, or files in memory, into a bundle. Modules that have not changed since the last call are not compiled again.
 *
 * @example
 * const bundle = await build('./logic', { exclude: ['scripts'] });
 * await registry.push(bundle);
 * await build({ files: { 'main.ts': 'export const rate = 12;' } });
 */
export function build(source: string | URL | FilesSource, options: BuildOptions = {}): Promise<Bundle> {
  return buildFor('', source, options);
}

/** As `build`. Each `owner` of files in memory has a cache of its own, as each folder has. */
export async function buildFor(
  owner: string,
  source: string | URL | FilesSource,
  options: BuildOptions,
): Promise<Bundle> {
  if (isFiles(source)) {
    const [files, settings] = [checkFiles(source), checkMemorySettings(options)];
    return (await import('./memory/index.js')).buildFiles(files, settings, owner);
  }
  if (isPatch(source))
    throw invalidOption(
      "A patch changes a registry's active generation, so give it to registry.push.",
      'build',
    );
  const settings = checkSettings(source, options);
  // The compilers are native and large, and a process that never builds should not load them.
  const { buildFolder } = await import('./folder.js');
  return buildFolder(settings);
}

export async function applyPatch(
  owner: string,
  base: PatchBase,
  patch: Patch,
  limits: BuildOptions['limits'],
): Promise<Bundle> {
  return (await import('./memory/index.js')).buildPatch(base, patch, checkMemorySettings({ limits }), owner);
}

/**
 * Builds a folder now and after each change, and hands each new bundle to `sink`. Resolves once the first
 * outcome has been handed over, without waiting for its push. Rejects only for a missing folder or bad options.
 *
 * @example
 * const watcher = await watchFolder('./logic', {}, { push: (bundle) => registry.push(bundle), failed: report });
 * await watcher.close();
 */
export async function watchFolder(
  dir: string | URL,
  options: WatchOptions,
  sink: WatchSink,
): Promise<Watcher> {
  const settings = checkSettings(dir, options);
  const settleMs = checkDelay('settleMs', options.settleMs, 0);
  const pollMs = checkDelay('pollMs', options.pollMs, 1);
  const { startWatching } = await import('./watch/watcher.js');
  return startWatching(settings, { settleMs, pollMs }, sink);
}
