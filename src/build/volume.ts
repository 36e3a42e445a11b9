// Where a build finds its files: on the disk, or in memory. Both answer to absolute paths.
import type fs from 'node:fs';
import type { Installed } from './typescript/installed.js';

export type Entry = Pick<fs.Dirent, 'name' | 'isFile' | 'isDirectory' | 'isSymbolicLink'>;
export type Stats = Pick<fs.Stats, 'isFile' | 'isDirectory' | 'size' | 'mode' | 'ino'>;

export interface Extensions {
  /** Added to a path that names no file. */
  extensions: string[];
  /** Tried in place of the extension that a path has. */
  extensionAlias?: Record<string, string[]>;
}

/** Where `x.js` and `x.ts` both exist, each language means its own. Declarations are the last resort. */
export const flavours = {
  typescript: {
    extensions: ['.ts', '.tsx', '.mts', '.cts', '.js', '.jsx', '.mjs', '.cjs', '.json', '.node'],
    extensionAlias: {
      '.js': ['.ts', '.tsx', '.js', '.jsx'],
      '.jsx': ['.tsx', '.jsx'],
      '.mjs': ['.mts', '.mjs'],
      '.cjs': ['.cts', '.cjs'],
    },
  },
  javascript: {
    extensions: ['.js', '.jsx', '.mjs', '.cjs', '.ts', '.tsx', '.mts', '.cts', '.json', '.node'],
    extensionAlias: {
      '.js': ['.js', '.ts', '.tsx', '.jsx'],
      '.jsx': ['.jsx', '.tsx'],
      '.mjs': ['.mjs', '.mts'],
      '.cjs': ['.cjs', '.cts'],
    },
  },
  declarations: {
    extensions: ['.d.ts'],
    extensionAlias: { '.js': ['.d.ts'], '.mjs': ['.d.mts'], '.cjs': ['.d.cts'] },
  },
  /** What Node finds, which knows no tsconfig. */
  node: { extensions: ['.js', '.json', '.node'] },
} satisfies Record<string, Extensions>;
export type Flavour = keyof typeof flavours;

export interface Resolved {
  path?: string | undefined;
  /** The specifier is an entry of package.json's `imports` that leads to a package or a built-in module. */
  toPackage?: boolean | undefined;
}

export interface FoundTsconfig {
  /** The tsconfig, and then those that it extends. */
  files: readonly string[];
  options: Readonly<Record<string, unknown>>;
}

/** Thrown by `findTsconfig`. */
export class TsconfigFault extends Error {
  constructor(
    readonly file: string,
    readonly place: { line: number; column: number },
    why: string,
  ) {
    super(why);
  }
}

export interface Volume {
  readonly inMemory: boolean;
  /** The real path of the folder that is built. */
  realFolder(dir: string): string;
  /** Undefined for a path that leads nowhere. */
  stat(file: string): Stats | undefined;
  read(file: string): Buffer;
  /** A quicker `read`, for a file of unknown size. Undefined if the file is not small. */
  readSmall?(file: string): Buffer | undefined;
  /** Sorted by name. */
  entries(directory: string): Entry[];
  /** Forgets what `resolve` and `findTsconfig` remember. */
  refresh(): void;
  resolve(flavour: Flavour, from: string, specifier: string, condition: 'import' | 'require'): Resolved;
  findTsconfig(file: string): FoundTsconfig | undefined;
  findTypeScript(config: string): Installed | undefined;
  /** Whether a target may be left to load this path from its own disk. A relative one counts from the folder. */
  leavesToTarget(place: string): boolean;
}
