import fs from 'node:fs';
import path from 'node:path';
import type { ResolverFactory } from 'oxc-resolver';
import { messageOf, RootswapError } from '../model/errors.js';
import { codeFrame } from '../model/frame.js';
import { decodeText } from '../model/text.js';
import { type Observer, statOf } from './scan.js';
import { compilerOptionNames, type CompilerOptions } from './transform/types.js';
import { mappedFile, type PackageScope, rootDirOf, sourcesOf } from './typescript/out-dir.js';

/** The package.json and tsconfig.json files in and above a folder, each read once for one pass. */
export class Project {
  /** The paths of those that were used. */
  readonly files = new Set<string>();
  readonly #scopes = new Map<string, PackageScope>();
  readonly #rootDirs = new Map<string, string | undefined>();
  readonly #root: string;
  readonly #resolver: ResolverFactory;
  readonly #observe: Observer;

  constructor(root: string, resolver: ResolverFactory, observe: Observer) {
    this.#root = root;
    this.#resolver = resolver;
    this.#observe = observe;
  }

  isModulePackage(file: string): boolean {
    return this.#scope(path.dirname(file)).type === 'module';
  }

  compilerOptions(file: string): CompilerOptions {
    this.#scope(path.dirname(file));
    const found = this.#findTsconfig(file);
    for (const config of found?.tsconfigFilePaths ?? []) if (!this.files.has(config)) this.#read(config);
    const options: CompilerOptions = {};
    for (const name of compilerOptionNames) {
      const value = found?.tsconfig.compilerOptions[name];
      if (value !== undefined) options[name] = value;
    }
    return options;
  }

  tsconfigOf(file: string): string | undefined {
    return this.#findTsconfig(file)?.tsconfigFilePaths[0];
  }

  /** The paths to try instead, if package.json leads from `specifier` into the importer's `outDir`. */
  sourcesBehind(specifier: string, importer: string, condition: string): string[] {
    const file = mappedFile(this.#scope(path.dirname(importer)), specifier, condition);
    const found = file === undefined ? undefined : this.#findTsconfig(importer);
    const outDir = found?.tsconfig.compilerOptions.outDir;
    if (!found || !outDir) return [];
    const config = found.tsconfigFilePaths[0]!;
    if (!this.#rootDirs.has(config)) this.#rootDirs.set(config, rootDirOf(config));
    return sourcesOf(file!, { config, outDir, rootDir: this.#rootDirs.get(config) }, importer);
  }

  #findTsconfig(file: string): ReturnType<ResolverFactory['findTsconfigSync']> {
    try {
      return this.#resolver.findTsconfigSync(file);
    } catch (error) {
      // The resolver gives the place only as text.
      const parts =
        /JSONError \{ path: "(.*)", message: "(.*?)(?: at line.*)?", line: (\d+), column: (\d+)/.exec(
          messageOf(error),
        );
      if (!parts) throw new RootswapError('build-failed', 'build', messageOf(error), { cause: error });
      const config = parts[1]!.replace(/\\(["'\\])/g, '$1');
      const location = { file: this.#shown(config), line: Number(parts[3]), column: Number(parts[4]) || 1 };
      const message = `${location.file}:${location.line}:${location.column}: ${parts[2]}`;
      const frame = codeFrame(this.#read(config) ?? '', location);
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
    if (!statOf(file)?.isFile()) return undefined;
    this.#observe(path.dirname(file));
    this.files.add(file);
    let bytes: Buffer;
    try {
      bytes = fs.readFileSync(file);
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
