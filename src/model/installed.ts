// Finds packages on a disk. A build and a target must do it alike, or equal installs would seem to differ.
import fs from 'node:fs';
import { createRequire, isBuiltin } from 'node:module';
import path from 'node:path';
import type { Manifest } from './manifest.js';
import { decodeLossy } from './text.js';

export interface Installed {
  /** Where an import looks, which may be a link. */
  directory: string;
  version: string;
}

/** One package, and who asks for it. */
export interface PackageUse {
  specifiers: Set<string>;
  directories: Set<string>;
}

const packageName = /^(?:@[\w~-][\w.~-]{0,200}\/)?[a-z\d][\w.~-]{0,200}(?=\/|$)/i;

/** rootswap is left out, since its agent supplies what swapped code imports from it. */
function packageOf(specifier: string): string | undefined {
  const name = isBuiltin(specifier) ? undefined : packageName.exec(specifier)?.[0];
  return name === 'rootswap' ? undefined : name;
}

function describe(
  directory: string,
): { name?: unknown; version?: unknown; dependencies?: unknown } | undefined {
  const file = path.join(directory, 'package.json');
  try {
    return fs.existsSync(file) ? Object(JSON.parse(decodeLossy(fs.readFileSync(file)))) : undefined;
  } catch {
    // Node reports a damaged package.json when the package is imported.
    return undefined;
  }
}

export function installedAt(directory: string): Installed | undefined {
  const description = describe(directory);
  const { version } = description ?? {};
  return (
    description && {
      directory,
      version: typeof version === 'string' ? version.slice(0, 100) : '(no version)',
    }
  );
}

export function ancestorsOf(directory: string): string[] {
  const parent = path.dirname(directory);
  return parent === directory ? [directory] : [directory, ...ancestorsOf(parent)];
}

/** The packages that the modules of a folder at `root` import. */
export function importsOf({ modules }: Manifest, root: string): Map<string, PackageUse> {
  const uses = new Map<string, PackageUse>();
  for (const module of modules) {
    for (const { name: specifier, wiring } of module.dependencies) {
      const name = wiring === 'original' ? packageOf(specifier) : undefined;
      if (name === undefined) continue;
      if (!uses.has(name)) uses.set(name, { specifiers: new Set(), directories: new Set() });
      uses.get(name)!.specifiers.add(specifier);
      uses.get(name)!.directories.add(path.posix.dirname(module.name));
    }
  }
  for (const use of uses.values())
    use.directories = new Set([...use.directories].map((at) => path.join(root, at)));
  return uses;
}

/** The `dependencies` of the package.json in `directory`. */
export function dependenciesOf(directory: string): Map<string, PackageUse> {
  const names = Object.keys(Object(describe(directory)?.dependencies)).filter(
    (name) => packageOf(name) === name,
  );
  return new Map(
    names.map((name) => [name, { specifiers: new Set([name]), directories: new Set([directory]) }]),
  );
}

/** Where there is no node_modules to look in: under Yarn's Plug'n'Play, or with NODE_PATH. */
function resolved(name: string, { specifiers: [specifier], directories: [from] }: PackageUse): Installed[] {
  if (!process.versions.pnp && !process.env.NODE_PATH) return [];
  try {
    const file = createRequire(path.join(from!, 'index.js')).resolve(specifier!);
    return [installedAt(ancestorsOf(path.dirname(file)).find((at) => describe(at)?.name === name)!)!];
  } catch {
    return [];
  }
}

/** The copies of each package that its users would get. Node's own resolvers answer from caches, so this reads the disk. */
export function findInstalled(uses: ReadonlyMap<string, PackageUse>): Map<string, Installed[]> {
  const known = new Map<string, string[]>();
  const placesFrom = (directory: string): string[] => {
    if (!known.has(directory)) {
      const [own, parent] = [path.join(directory, 'node_modules'), path.dirname(directory)];
      const above = parent === directory ? [] : placesFrom(parent);
      known.set(directory, fs.existsSync(own) ? [own, ...above] : above);
    }
    return known.get(directory)!;
  };
  const nearest = (name: string, places: string[]): Installed | [] => {
    for (const place of places) {
      const copy = installedAt(path.join(place, name));
      if (copy) return copy;
    }
    return [];
  };
  return new Map(
    [...uses].map(([name, use]) => {
      const copies = [...new Set([...use.directories].map(placesFrom))].flatMap((places) =>
        nearest(name, places),
      );
      return [name, copies.length > 0 ? copies : resolved(name, use)];
    }),
  );
}

/** Null for no copy. */
export function versionOf(copies: readonly Pick<Installed, 'version'>[]): string | null {
  return [...new Set(copies.map(({ version }) => version))].sort().join(' and ') || null;
}

export function realPath(file: string): string {
  try {
    return fs.realpathSync(file);
  } catch {
    return file;
  }
}
