import type { Pass } from './pass-types.js';

const maxFolders = 8;
const maxBytes = 256 * 1024 * 1024;

/** The last pass over each folder, least recently built first. */
const folders = new Map<string, { pass: Pass; bytes: number }>();

export function recall(dir: string): Pass | undefined {
  return folders.get(dir)?.pass;
}

/** The newest folder is always kept, however large. */
export function remember(dir: string, pass: Pass): void {
  let bytes = 0;
  for (const { artifact } of pass.proven.values()) bytes += artifact.bytes.length;
  folders.delete(dir);
  let total = [...folders.values()].reduce((sum, folder) => sum + folder.bytes, bytes);
  for (const [oldest, folder] of folders) {
    if (folders.size < maxFolders && total <= maxBytes) break;
    folders.delete(oldest);
    total -= folder.bytes;
  }
  folders.set(dir, { pass, bytes });
}
