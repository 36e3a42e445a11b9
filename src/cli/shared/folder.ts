// A folder may describe modules for another engine. Only the CLI looks: the orchestrator takes any bundle.
import os from 'node:os';
import path from 'node:path';
import type { Bundle } from '../../model/manifest.js';
import { invalidOption } from '../../model/options.js';
import type { FolderFlags } from './pushing.js';

const bsl = () => import('../../engines/bsl/folder.js');

/** What to push for a folder: its bundle if it is another engine's, or else the folder itself. */
export async function sourceOf(
  dir: string,
  { app, include, exclude, entry }: FolderFlags,
): Promise<string | Bundle> {
  const { isBslFolder, bslFolder } = await bsl();
  if (app !== undefined || !isBslFolder(dir)) return dir;
  if (!(include ?? exclude ?? entry)) return bslFolder(dir);
  throw invalidOption(
    `${dir} lists its BSL modules itself, so --include, --exclude and --entry do not apply.`,
    'build',
  );
}

function userCache(): string | undefined {
  const { XDG_CACHE_HOME, LOCALAPPDATA } = process.env;
  try {
    const places = [XDG_CACHE_HOME, LOCALAPPDATA, path.join(os.homedir(), '.cache')];
    const place = places.find((one) => one !== undefined && path.isAbsolute(one));
    return place && path.join(place, 'rootswap');
  } catch {
    // A container's user may have no home.
    return undefined;
  }
}

/** Has this process's builds reuse what earlier ones compiled. */
export async function cacheBuilds(given: string | undefined): Promise<void> {
  const directory = given || userCache();
  if (directory === undefined) return;
  const [{ DiskCache }, { useDiskCache }] = await Promise.all([
    import('../../build/disk-cache.js'),
    import('../../build/folder.js'),
  ]);
  useDiskCache(new DiskCache(directory));
}

export async function checkWatchable(dir: string): Promise<void> {
  if (!(await bsl()).isBslFolder(dir)) return;
  throw invalidOption(
    `${dir} holds BSL modules, which cannot be watched. Push it after each build.`,
    'begin',
  );
}
