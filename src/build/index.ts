// build/ turns a folder into a bundle, once or on each change. It imports only model/.
import type { Bundle } from '../model/manifest.js';
import {
  type BuildOptions,
  checkDelay,
  checkSettings,
  type Watcher,
  type WatchOptions,
  type WatchSink,
} from './options.js';

export type { BuildOptions, Watcher, WatchOptions };

/**
 * Builds a folder into a bundle. Modules that have not changed since the last call are not compiled again.
 *
 * @example
 * const bundle = await build('./logic', { exclude: ['scripts'] });
 * await registry.push(bundle);
 */
export async function build(dir: string | URL, options: BuildOptions = {}): Promise<Bundle> {
  const settings = checkSettings(dir, options);
  // The compilers are native and large, and a process that never builds should not load them.
  const { buildFolder } = await import('./folder.js');
  return buildFolder(settings);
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
