// Node keeps a package that it has loaded, whatever is installed later, and does not say which version that was.
// So each version is noted while it is still on the disk.
import { createRequire } from 'node:module';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import {
  ancestorsOf,
  dependenciesOf,
  findInstalled,
  importsOf,
  type Installed,
  installedAt,
  type PackageUse,
  realPath,
  versionOf,
} from '../../model/installed.js';
import type { Manifest } from '../../model/manifest.js';
import type { TargetPackages } from '../../model/packages.js';
import { isLoadedByNode, resolveAt } from './native.js';
import type { Settings } from './options.js';

interface Noted {
  version: string;
  real: string;
  /** Every way in which it has been imported. */
  specifiers: Set<string>;
}

const packageDirectory = /^.*[\\/]node_modules[\\/](@[^\\/]+[\\/])?[^\\/]+(?=[\\/])/;

/** By the directory in which an import looks. Node's caches are the process's, so this is too. */
const noted = new Map<string, Noted>();

const requiredFiles = (): string[] => Object.keys(createRequire(process.execPath).cache);

function note({ directory, version }: Installed, specifiers: Iterable<string> = []): void {
  noted.set(directory, { version, real: realPath(directory), specifiers: new Set(specifiers) });
}

/** Notes what the host may have loaded: the CommonJS that it has, and its dependencies, since ES modules cannot be listed. */
export function noteHostPackages(base: string): void {
  for (const directory of ancestorsOf(base)) {
    for (const [name, copies] of findInstalled(dependenciesOf(directory)))
      for (const copy of copies) if (!noted.has(copy.directory)) note(copy, [name]);
  }
  for (const directory of new Set(requiredFiles().map((file) => packageDirectory.exec(file)?.[0]))) {
    const copy = directory !== undefined && !noted.has(directory) && installedAt(directory);
    if (copy) note(copy);
  }
}

function isLoaded({ real, specifiers }: Noted, { directories: [from] }: PackageUse): boolean {
  const isOwn = (file: string): boolean => file.startsWith(real + path.sep);
  const isImported = (specifier: string): boolean => {
    try {
      const file = fileURLToPath(resolveAt(path.join(from!, 'index.js'), specifier));
      return isOwn(file) && isLoadedByNode(file);
    } catch {
      return false;
    }
  };
  return requiredFiles().some(isOwn) || [...specifiers].some(isImported);
}

/** The version that an import of this copy gives. */
function inForce(copy: Installed, use: PackageUse): Pick<Installed, 'version'> {
  const earlier = noted.get(copy.directory) ?? noted.get(realPath(copy.directory));
  for (const specifier of use.specifiers) earlier?.specifiers.add(specifier);
  if (earlier && earlier.version !== copy.version && isLoaded(earlier, use)) return earlier;
  note(copy, earlier?.specifiers ?? use.specifiers);
  return copy;
}

/** What this process has of the packages that `manifest` imports. Ask before its modules load any. */
export function packagesOf(manifest: Manifest, { base, originals }: Settings): TargetPackages {
  const uses = importsOf(manifest, base);
  for (const [name, { specifiers }] of uses)
    if ([...specifiers].every((specifier) => Object.hasOwn(originals, specifier))) uses.delete(name);
  const found = [...findInstalled(uses)].map(([name, copies]) => {
    const installed = versionOf(copies);
    const loaded = versionOf(copies.map((copy) => inForce(copy, uses.get(name)!)));
    return [name, loaded === installed ? { installed } : { installed, loaded }];
  });
  return Object.fromEntries(found) as TargetPackages;
}
