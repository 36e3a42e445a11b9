import { RootswapError } from '../model/errors.js';
import type { Bundle } from '../model/manifest.js';
import type { BuildOptions, Watcher, WatchOptions, WatchSink } from './options.js';

export type { BuildOptions, Watcher, WatchOptions, WatchSink };

export async function build(_dir: string | URL, _options: BuildOptions = {}): Promise<Bundle> {
  throw new RootswapError('internal', 'build', 'Folders cannot be built yet.');
}

export async function watchFolder(
  _dir: string | URL,
  _options: WatchOptions,
  _sink: WatchSink,
): Promise<Watcher> {
  throw new RootswapError('internal', 'build', 'Folders cannot be watched yet.');
}
