// Finds a file's tsconfig as the disk's resolver does, which can read nothing but the disk.
import path from 'node:path';
import { createFilesMatcher } from 'get-tsconfig';
import { resolveExports } from 'resolve-pkg-maps';
import { ancestorsOf } from '../../model/installed.js';
import { decodeLossy } from '../../model/text.js';
import { typeScriptFile } from '../selection.js';
import type { PackageScope } from '../typescript/out-dir.js';
import type { FoundTsconfig, Volume } from '../volume.js';
import { parseTsconfig, type TsconfigText } from './tsconfig-text.js';

export type Reader = Pick<Volume, 'stat' | 'read'>;
type Options = NonNullable<TsconfigText['compilerOptions']>;

/** With what it extends, and with every path absolute except those of `paths`. */
interface Merged {
  files: string[];
  options: Options;
  /** The directory of the file that has `paths`. */
  pathsFrom?: string | undefined;
  lists: Pick<TsconfigText, 'files' | 'include' | 'exclude'>;
  references: string[];
}

export type Tsconfig = FoundTsconfig & Merged & { matches(file: string): boolean };

/** `${configDir}` stands for the directory of the outermost tsconfig, `top`. */
export function placeIn(top: string, from: string, written: string): string {
  const mark = '${configDir}';
  return written.startsWith(mark) ? path.join(top, written.slice(mark.length)) : path.resolve(from, written);
}

/** Empty if it is not valid, which `Project` reports where it matters. */
export function packageIn(
  reader: Reader,
  directory: string,
): (PackageScope & { main?: unknown; tsconfig?: unknown }) | undefined {
  const file = path.join(directory, 'package.json');
  if (!reader.stat(file)?.isFile()) return undefined;
  try {
    return { ...(JSON.parse(decodeLossy(reader.read(file))) as object), directory };
  } catch {
    return { directory };
  }
}

export class Tsconfigs {
  readonly #reader: Reader;
  readonly #loaded = new Map<string, Tsconfig>();
  readonly #found = new Map<string, Tsconfig | undefined>();

  constructor(reader: Reader) {
    this.#reader = reader;
  }

  /** The nearest that includes the file, or else the nearest. */
  find(file: string): Tsconfig | undefined {
    if (!this.#found.has(file)) this.#found.set(file, this.#search(file));
    return this.#found.get(file);
  }

  #search(file: string): Tsconfig | undefined {
    if (file.includes(`${path.sep}node_modules${path.sep}`)) return undefined;
    let nearest: Tsconfig | undefined;
    for (const directory of ancestorsOf(path.dirname(file))) {
      for (const name of ['tsconfig.json', 'jsconfig.json']) {
        const config = this.#firstOf(path.join(directory, name));
        if (config === undefined) continue;
        const owner = this.#ownerOf(file, config, true);
        if (owner) return owner;
        nearest ??= this.#ownerOf(file, config, false) ?? this.#load(config);
      }
    }
    return nearest;
  }

  /** Unless `strict`, a tsconfig needs no `allowJs` to include JavaScript. */
  #ownerOf(file: string, config: string, strict: boolean, asked = new Set<string>()): Tsconfig | undefined {
    if (asked.has(config)) return undefined;
    asked.add(config);
    const loaded = this.#load(config);
    for (const reference of loaded.references) {
      const owner = this.#ownerOf(file, reference, strict, asked);
      if (owner) return owner;
    }
    const { allowJs } = loaded.options;
    return (!strict || allowJs || typeScriptFile.test(file)) && loaded.matches(file) ? loaded : undefined;
  }

  #load(config: string): Tsconfig {
    if (!this.#loaded.has(config)) {
      const merged = this.#merge(config, path.dirname(config), []);
      const { outDir } = merged.options;
      const { files, include, exclude = outDir ? [outDir] : undefined } = merged.lists;
      const listed = {
        files: files ?? undefined,
        include: include ?? undefined,
        exclude: exclude ?? undefined,
      };
      const compilerOptions = { allowJs: true };
      const matches = createFilesMatcher({ path: config, config: { ...listed, compilerOptions } }, true);
      this.#loaded.set(config, { ...merged, matches: (file) => matches(file) !== undefined });
    }
    return this.#loaded.get(config)!;
  }

  #merge(config: string, top: string, within: string[]): Merged {
    const from = path.dirname(config);
    const place = (written: string): string => placeIn(top, from, written);
    const own = parseTsconfig(config, decodeLossy(this.#reader.read(config)));
    const references = (own.references ?? []).flatMap((to) => this.#named(place(to.path)) ?? []);
    const merged: Merged = { files: [config], options: {}, lists: {}, references };
    const chain = [...within, config];
    for (const specifier of [own.extends ?? []].flat()) {
      const file = this.#extended(specifier, from);
      // One that is not installed is passed over.
      if (file === undefined || chain.includes(file)) continue;
      const { files, options, lists, pathsFrom } = this.#merge(file, top, chain);
      merged.files.push(...files);
      Object.assign(merged.options, options);
      Object.assign(merged.lists, lists);
      merged.pathsFrom = pathsFrom ?? merged.pathsFrom;
    }
    const options = { ...own.compilerOptions };
    if (path.basename(config) === 'jsconfig.json') options.allowJs ??= true;
    for (const name of ['baseUrl', 'outDir', 'rootDir'] as const)
      if (typeof options[name] === 'string') options[name] = place(options[name]);
    if (options.rootDirs) options.rootDirs = options.rootDirs.map(place);
    if (options.paths) merged.pathsFrom = from;
    Object.assign(merged.options, options);
    for (const name of ['files', 'include', 'exclude'] as const)
      if (own[name]) merged.lists[name] = own[name].map(place);
    return merged;
  }

  #extended(specifier: string, from: string): string | undefined {
    if (specifier.startsWith('.') || path.isAbsolute(specifier))
      return this.#named(path.resolve(from, specifier));
    const [, name = '', subpath = ''] = /^((?:@[^/]+\/)?[^/]+)\/?(.*)/.exec(specifier) ?? [];
    for (const directory of ancestorsOf(from)) {
      const root = path.join(directory, 'node_modules', name);
      const { exports, tsconfig } = packageIn(this.#reader, root) ?? {};
      let targets = [subpath || (typeof tsconfig === 'string' ? tsconfig : '.')];
      try {
        if (exports) targets = resolveExports(exports, subpath, ['node', 'require', 'import', 'types']);
      } catch {
        // The package does not export it under that name.
      }
      const [found] = targets.flatMap((target) => this.#named(path.join(root, target)) ?? []);
      if (found) return found;
    }
    return undefined;
  }

  #named(file: string): string | undefined {
    return this.#firstOf(file, `${file}.json`, path.join(file, 'tsconfig.json'));
  }

  #firstOf(...files: string[]): string | undefined {
    return files.find((file) => this.#reader.stat(file)?.isFile());
  }
}
