// A package's `imports` and `exports` often name tsc's output. tsc follows them back to the source, and so do we.
import path from 'node:path';
import { parseTsconfig } from 'get-tsconfig';
import { resolveExports, resolveImports } from 'resolve-pkg-maps';
import { inside } from '../scan.js';

type PackageMap = Parameters<typeof resolveExports>[0];

export interface PackageScope {
  directory: string;
  type?: unknown;
  name?: unknown;
  imports?: Parameters<typeof resolveImports>[0];
  exports?: PackageMap;
}

export interface OutputLayout {
  config: string;
  outDir: string;
  rootDir: string | undefined;
}

/** The file that package.json names for `#x` or the package's own name, whether or not it exists. */
export function mappedFile(scope: PackageScope, specifier: string, condition: string): string | undefined {
  const { directory, name, imports, exports } = scope;
  const conditions = ['node', condition];
  let targets: string[] = [];
  try {
    if (specifier.startsWith('#')) targets = imports ? resolveImports(imports, specifier, conditions) : [];
    else if (exports && typeof name === 'string' && `${specifier}/`.startsWith(`${name}/`))
      targets = resolveExports(exports, specifier.slice(name.length + 1), conditions);
  } catch {
    // The resolver reports a specifier that has no entry.
  }
  return targets[0]?.startsWith('./') ? path.join(directory, targets[0]) : undefined;
}

/** The resolver reads `outDir`, but not `rootDir`. */
export function rootDirOf(config: string): string | undefined {
  try {
    const rootDir = parseTsconfig(config, new Map()).compilerOptions?.rootDir;
    return rootDir === undefined ? undefined : path.resolve(path.dirname(config), rootDir);
  } catch {
    // As elsewhere, an `extends` that is not installed is passed over.
    return undefined;
  }
}

/** Where the source of `file` may lie, likeliest first, still with its output's extension. None if it is no output. */
export function sourcesOf(
  file: string,
  { config, outDir, rootDir }: OutputLayout,
  importer: string,
): string[] {
  const name = inside(outDir, file);
  if (name === undefined || inside(outDir, importer) !== undefined) return [];
  if (rootDir !== undefined) return [path.join(rootDir, name)];
  // Without `rootDir`, the root is some directory between the tsconfig and the importer.
  const top = path.dirname(config);
  const steps = inside(top, importer)?.split('/').slice(0, -1) ?? [];
  return [0, ...steps.map((_, at) => at + 1)].map((depth) => path.join(top, ...steps.slice(0, depth), name));
}
