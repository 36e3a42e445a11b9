// Data and cache directories can have any name, and hold tokens and keys, so they are known by their contents.
import path from 'node:path';
import type { Volume } from '../volume.js';

const dataFile = /^(store\.(db(-wal|-shm|-journal)?|lock|holder))$/;

const has = (volume: Volume, directory: string, name: string): boolean =>
  volume.stat(path.join(directory, name)) !== undefined;
const holdsStore = (volume: Volume, directory: string): boolean =>
  has(volume, directory, 'store.lock') && has(volume, directory, 'store.db');

/** `dev` and `serve` leave their tokens in this file, whichever store they use. */
function holdsTokens(volume: Volume, file: string): boolean {
  if (!/^cli\.json(\.\d+)?$/.test(path.basename(file)) || !volume.stat(file)?.isFile()) return false;
  return /"tokens":\s*\{\s*"(operator|agent)"/.test(volume.read(file).toString());
}

/** Whether a real path is, or lies in, what an orchestrator or an agent keeps. `root` is the app's folder. */
export function ownDataTest(volume: Volume, root: string): (file: string, isDirectory: boolean) => boolean {
  const known = new Map<string, boolean>();
  function isOwn(directory: string): boolean {
    if (path.join(root, path.sep).startsWith(path.join(directory, path.sep))) return false;
    if (path.dirname(directory) === directory) return false;
    if (!known.has(directory)) {
      const cache = /^[0-9a-f]{32}$/.test(path.basename(directory)) && has(volume, directory, 'artifacts');
      // A store may also be kept in a directory of the project, beside its code.
      const data = holdsStore(volume, directory) && !has(volume, directory, 'package.json');
      known.set(directory, cache || data || isOwn(path.dirname(directory)));
    }
    return known.get(directory)!;
  }
  return (file, isDirectory) => {
    if (isDirectory) return isOwn(file);
    const directory = path.dirname(file);
    return (
      isOwn(directory) ||
      holdsTokens(volume, file) ||
      (dataFile.test(path.basename(file)) && holdsStore(volume, directory))
    );
  };
}
