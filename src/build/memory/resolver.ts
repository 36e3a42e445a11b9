// Resolves an import as the disk's resolver does. `test/memory/resolution.test.js` holds the two to each other.
import path from 'node:path';
import { resolveImports } from 'resolve-pkg-maps';
import { ancestorsOf } from '../../model/installed.js';
import { inside } from '../scan.js';
import { mappedFile } from '../typescript/out-dir.js';
import type { Extensions, Resolved } from '../volume.js';
import { packageIn, placeIn, type Reader, type Tsconfig } from './tsconfigs.js';

const relativeSpecifier = /^\.\.?(\/|$)/;
const namesDirectory = /(^|\/)\.{0,2}$/;

/** The places that `paths` and `baseUrl` give a specifier, in order. */
function aliased(
  { options: { paths, baseUrl }, pathsFrom, files: [config] }: Tsconfig,
  specifier: string,
): string[] {
  let targets = paths && Object.hasOwn(paths, specifier) ? paths[specifier]! : undefined;
  let longest = -1;
  for (const [pattern, written] of targets ? [] : Object.entries(paths ?? {})) {
    const [head = '', tail] = pattern.split('*');
    if (tail === undefined || head.length <= longest) continue;
    if (!specifier.startsWith(head) || !specifier.slice(head.length).endsWith(tail)) continue;
    const starred = specifier.slice(head.length, specifier.length - tail.length);
    targets = written.map((target) => target.replace('*', () => starred));
    longest = head.length;
  }
  const places = (targets ?? []).map((target) =>
    placeIn(path.dirname(config!), baseUrl ?? pathsFrom!, target),
  );
  return baseUrl ? [...places, path.join(baseUrl, specifier)] : places;
}

/** The same place under each of `rootDirs`. */
function twinsOf(file: string, tsconfig: Tsconfig | undefined): string[] {
  const roots = tsconfig?.options.rootDirs ?? [];
  const [name] = roots.flatMap((root) => inside(root, file) ?? []).sort((a, b) => a.length - b.length);
  return name === undefined ? [] : roots.map((root) => path.join(root, name));
}

export class Resolver {
  readonly #reader: Reader;
  readonly #extensions: Extensions;

  constructor(reader: Reader, extensions: Extensions) {
    this.#reader = reader;
    this.#extensions = extensions;
  }

  resolve(from: string, specifier: string, condition: string, tsconfig: Tsconfig | undefined): Resolved {
    const first = (places: string[]): string | undefined => {
      for (const place of places) {
        const file = namesDirectory.test(specifier) ? undefined : this.#asFile(place);
        const found = file ?? this.#asDirectory(place);
        if (found !== undefined) return found;
      }
      return undefined;
    };
    if (relativeSpecifier.test(specifier)) {
      const place = path.resolve(path.dirname(from), specifier);
      return { path: first([place, ...twinsOf(place, tsconfig)]) };
    }
    const found = first(tsconfig ? aliased(tsconfig, specifier) : []);
    if (found !== undefined) return { path: found };
    return path.isAbsolute(specifier)
      ? { path: first([specifier]) }
      : this.#byPackage(from, specifier, condition);
  }

  #byPackage(from: string, specifier: string, condition: string): Resolved {
    const [scope] = ancestorsOf(path.dirname(from)).flatMap((at) => packageIn(this.#reader, at) ?? []);
    if (!scope) return {};
    const file = mappedFile(scope, specifier, condition);
    if (file !== undefined) return { path: this.#asFile(file) ?? this.#asDirectory(file) };
    try {
      const [target] = resolveImports(scope.imports ?? {}, specifier, ['node', condition]);
      return { toPackage: target !== undefined };
    } catch {
      // No entry has that name.
      return {};
    }
  }

  #asFile(file: string): string | undefined {
    const { extensions, extensionAlias } = this.#extensions;
    const extension = path.extname(file);
    const aliases = extensionAlias?.[extension]?.map((alias) => file.slice(0, -extension.length) + alias);
    return this.#firstOf(aliases ?? [file, ...extensions.map((added) => file + added)]);
  }

  #asDirectory(directory: string): string | undefined {
    const { main } = packageIn(this.#reader, directory) ?? {};
    const named = typeof main === 'string' && main !== '' ? path.resolve(directory, main) : undefined;
    return (named && (this.#asFile(named) ?? this.#indexOf(named))) ?? this.#indexOf(directory);
  }

  #indexOf(directory: string): string | undefined {
    return this.#firstOf(this.#extensions.extensions.map((added) => path.join(directory, `index${added}`)));
  }

  #firstOf(files: string[]): string | undefined {
    return files.find((file) => this.#reader.stat(file)?.isFile());
  }
}
