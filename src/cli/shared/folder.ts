// A folder may describe modules for another engine. Only the CLI looks: the orchestrator takes any bundle.
import type { Bundle } from '../../model/manifest.js';
import { invalidOption } from '../../model/options.js';

const bsl = () => import('../../engines/bsl/folder.js');

/** What to push for a folder: its bundle if it is another engine's, or else the folder itself. */
export async function sourceOf(dir: string): Promise<string | Bundle> {
  const { isBslFolder, bslFolder } = await bsl();
  return isBslFolder(dir) ? bslFolder(dir) : dir;
}

export async function checkWatchable(dir: string): Promise<void> {
  if (!(await bsl()).isBslFolder(dir)) return;
  throw invalidOption(
    `${dir} holds BSL modules, which cannot be watched. Push it after each build.`,
    'begin',
  );
}
