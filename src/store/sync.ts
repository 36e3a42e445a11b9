import fs from 'node:fs';

/** Makes the names in a directory durable, where the platform can. */
export function syncDirectory(dir: string): void {
  let descriptor: number | undefined;
  try {
    fs.fsyncSync((descriptor = fs.openSync(dir, 'r')));
  } catch {
    // Windows and some file systems cannot sync a directory.
  } finally {
    if (descriptor !== undefined) fs.closeSync(descriptor);
  }
}
