import { RootswapError } from '../model/errors.js';
import type { Bundle } from '../model/manifest.js';
import { recall, remember } from './cache.js';
import type { DiskCache } from './disk-cache.js';
import { withInputs } from './folder-inputs.js';
import { readGit } from './git.js';
import type { Settings } from './options.js';
import { withOrigin } from './origin.js';
import { runPass, sameOutcome } from './pass.js';

const maxPasses = 6;

let diskCache: DiskCache | undefined;

/** For the command alone, whose process ends with its build. A library leaves no files behind. */
export function useDiskCache(cache: DiskCache): void {
  diskCache = cache;
}

/**
 * Reads the folder until two passes agree, so that a bundle never mixes files from before and after a change.
 * Every pass reads and hashes every file: sizes and times are not trusted.
 */
export async function buildFolder(settings: Settings): Promise<Bundle> {
  let previous = recall(settings.dir);
  const disk = settings.app === undefined ? diskCache : undefined;
  const stored = disk?.load(settings.dir);
  for (let passes = 0; passes < maxPasses; passes++) {
    const pass = await runPass(settings, { previous, stored });
    if (pass.proven.size > 0) remember(settings.dir, pass);
    if (sameOutcome(previous, pass)) {
      if (pass.failure) throw RootswapError.from(pass.failure);
      disk?.save(settings.dir, pass.modules, stored);
      const { root } = pass.listing!;
      return withOrigin(withInputs(settings, pass), root, await readGit(root));
    }
    previous = pass;
  }
  const message = `The folder ${settings.dir} kept changing while it was being built. Build it again once it is still, or exclude the files that are being written.`;
  throw new RootswapError('folder-changed', 'build', message);
}
