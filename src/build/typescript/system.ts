import fs from 'node:fs';
import path from 'node:path';
import { decodeLossy } from '../../model/text.js';
import { inside, statOf } from '../scan.js';
import type { Volume } from '../volume.js';
import type { TypeScript } from './installed.js';

/** A volume as the compiler asks it. */
export interface System extends Pick<TypeScript['sys'], 'readFile' | 'getDirectories' | 'readDirectory'> {
  stat: Volume['stat'];
  realpath(file: string): string;
  /** Changes when the file does. Undefined where there is nothing to go by but its text. */
  stampOf(file: string): string | undefined;
}

/** How `sys.readDirectory` applies a tsconfig's globs. Every TypeScript 5 and 6 has it, though not in its types. */
interface Matching {
  matchFiles(...terms: unknown[]): string[];
}

export function systemOf(typescript: TypeScript, volume: Volume): System {
  const onDisk: System = {
    ...typescript.sys,
    stat: statOf,
    realpath: (file) => (statOf(file) ? fs.realpathSync.native(file) : file),
    stampOf(file) {
      const stats = statOf(file);
      return stats && `${stats.ino} ${stats.size} ${stats.ctimeMs}`;
    },
  };
  if (!volume.inMemory) return onDisk;

  // The types of the language itself are part of the compiler.
  const library = path.dirname(path.resolve(typescript.getDefaultLibFilePath({})));
  const isLibrary = (file: string): boolean => inside(library, path.resolve(file)) !== undefined;
  const namesIn = (directory: string, directories: boolean): string[] =>
    volume.entries(directory).flatMap((entry) => (entry.isDirectory() === directories ? entry.name : []));
  const entriesOf = (directory: string) => ({
    files: namesIn(directory, false),
    directories: namesIn(directory, true),
  });
  const realpath = (file: string): string => file;
  return {
    realpath,
    stat: (file) => (isLibrary(file) ? statOf(file) : volume.stat(file)),
    stampOf: (file) => (isLibrary(file) ? onDisk.stampOf(file) : undefined),
    readFile(file) {
      if (isLibrary(file)) return onDisk.readFile(file);
      return volume.stat(file)?.isFile() ? decodeLossy(volume.read(file)) : undefined;
    },
    getDirectories: (directory) => namesIn(directory, true),
    readDirectory: (directory, extensions, exclude, include, depth) =>
      (typescript as unknown as Matching).matchFiles(
        ...[directory, extensions, exclude, include, true, directory, depth, entriesOf, realpath],
      ),
  };
}
