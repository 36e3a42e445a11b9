import path from 'node:path';
import { messageOf, RootswapError } from '../model/errors.js';
import { codeFrame } from '../model/frame.js';
import { decodeText } from '../model/text.js';
import type { Listing, Observer } from './scan.js';
import { compilerOptionNames, type CompilerOptions } from './transform/types.js';
import { mappedFile, type PackageScope, rootDirOf, sourcesOf } from './typescript/out-dir.js';
import { type FoundTsconfig, TsconfigFault, type Volume } from './volume.js';

/** The package.json and tsconfig.json files in and above a folder, each read once for one pass. */
export class Project {
  /** The paths of those that were used. */
  readonly files = new Set<string>();
  /** The files that imports led to, and that are not modules. */
  readonly found = new Set<string>();
  readonly #scopes = new Map<string, PackageScope>();
  readonly #rootDirs = new Map<string, string | undefined>();
  readonly #tsconfigs = new Map<string, FoundTsconfig | undefined>();
  readonly #root: string;
  readonly #volume: Volume;
  readonly #observe: Observer;

  constructor({ root, volume }: Listing, observe: Observer) {
    volume.refresh();
    this.#root = root;
    this.#volume = volume;
    this.#observe = observe;
  }

  noteFound(file: string): void {
    this.found.add(file);
  }

  isModulePackage(file: string): boolean {
    return this.#scope(path.dirname(file)).type === 'module';
  }

  compilerOptions(file: string): CompilerOptions {
    this.#scope(path.dirname(file));
    const found = this.#findTsconfig(file);
    for (const config of found?.files ?? []) if (!this.files.has(config)) this.#read(config);
    const options: CompilerOptions = {};
    for (const name of compilerOptionNames) {
      const value = found?.options[name];
      if (typeof value === 'string' || typeof value === 'boolean') options[name] = value;
    }
    return options;
  }

  tsconfigOf(file: string): string | undefined {
    return this.#findTsconfig(file)?.files[0];
  }

  /** The paths to try instead, if package.json leads from `specifier` into the importer's `outDir`. */
  sourcesBehind(specifier: string, importer: string, condition: string): string[] {
    const file = mappedFile(this.#scope(path.dirname(importer)), specifier, condition);
    const found = file === undefined ? undefined : this.#findTsconfig(importer);
    const { outDir, rootDir } = found?.options ?? {};
    if (!found || typeof outDir !== 'string') return [];
    const config = found.files[0]!;
    if (!this.#rootDirs.has(config)) {
      const given = typeof rootDir === 'string' ? rootDir : undefined;
      this.#rootDirs.set(config, this.#volume.inMemory ? given : rootDirOf(config));
    }
    return sourcesOf(file!, { config, outDir, rootDir: this.#rootDirs.get(config) }, importer);
  }

  #findTsconfig(file: string): FoundTsconfig | undefined {
    try {
      if (!this.#tsconfigs.has(file)) this.#tsconfigs.set(file, this.#volume.findTsconfig(file));
      return this.#tsconfigs.get(file);
    } catch (error) {
      if (!(error instanceof TsconfigFault))
        throw new RootswapError('build-failed', 'build', messageOf(error), { cause: error });
      const location = { file: this.#shown(error.file), ...error.place };
      const message = `${location.file}:${location.line}:${location.column}: ${error.message}`;
      const frame = codeFrame(this.#read(error.file) ?? '', location);
      throw new RootswapError('build-failed', 'build', message, { location, frame });
    }
  }

  #scope(directory: string): PackageScope {
    let scope = this.#scopes.get(directory);
    if (scope) return scope;
    for (const name of ['tsconfig.json', 'jsconfig.json']) this.#read(path.join(directory, name));
    const file = path.join(directory, 'package.json');
    const text = this.#read(file);
    const parent = path.dirname(directory);
    if (text === undefined) scope = parent === directory ? { directory } : this.#scope(parent);
    else {
      try {
        scope = { ...(JSON.parse(text) as object | null), directory };
      } catch (error) {
        throw this.#refuse(file, `is not valid JSON: ${messageOf(error)}`);
      }
    }
    this.#scopes.set(directory, scope);
    return scope;
  }

  #read(file: string): string | undefined {
    if (!this.#volume.stat(file)?.isFile()) return undefined;
    this.#observe(path.dirname(file));
    this.files.add(file);
    let bytes: Buffer;
    try {
      bytes = this.#volume.read(file);
    } catch (error) {
      throw this.#refuse(file, `cannot be read: ${messageOf(error)}`);
    }
    // The resolver passes over such a file in silence, and its options would be lost.
    if (bytes.includes(0)) throw this.#refuse(file, 'is in UTF-16. Save it as UTF-8.');
    const text = decodeText(bytes);
    if (text === undefined) throw this.#refuse(file, 'is not in UTF-8. Save it as UTF-8.');
    return text;
  }

  #shown(file: string): string {
    return path.relative(this.#root, file).replaceAll(path.sep, '/');
  }

  #refuse(file: string, problem: string): RootswapError {
    return new RootswapError('build-failed', 'build', `${this.#shown(file)} ${problem}`);
  }
}
