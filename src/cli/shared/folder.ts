// A folder may describe modules for another engine. Only the CLI looks: the orchestrator takes any bundle.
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

export async function checkWatchable(dir: string): Promise<void> {
  if (!(await bsl()).isBslFolder(dir)) return;
  throw invalidOption(
    `${dir} holds BSL modules, which cannot be watched. Push it after each build.`,
    'begin',
  );
}
