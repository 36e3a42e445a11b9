// The TypeScript that a project has installed. rootswap brings none: its version decides what tsc emits.
import fs from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import type ts from 'typescript';

export type TypeScript = typeof ts;

export interface Installed {
  readonly directory: string;
  readonly version: string;
  readonly major: number;
}

/** TypeScript 7 is a native program with no compiler API, so projects that need one keep 6 beside it. */
const packages = ['typescript', '@typescript/typescript6'];
const majors = [5, 6];

function manifestsOf(name: string, from: string): string[] {
  const require = createRequire(from);
  const manifest = `${name}/package.json`;
  try {
    if (process.versions.pnp) return [require.resolve(manifest)];
  } catch {
    return [];
  }
  // `require.resolve` would remember its answer, and a watcher outlives an install.
  return (require.resolve.paths(name) ?? []).map((directory) => path.join(directory, manifest));
}

/** The compiler that the tsconfig at `config` would use. Finding it does not load it. */
export function findTypeScript(config: string): Installed | undefined {
  for (const name of packages) {
    const manifest = manifestsOf(name, config).find((file) => fs.existsSync(file));
    if (manifest === undefined) continue;
    const { version } = JSON.parse(fs.readFileSync(manifest, 'utf8')) as { version: string };
    const major = parseInt(version);
    if (majors.includes(major)) return { directory: fs.realpathSync(path.dirname(manifest)), version, major };
  }
  return undefined;
}

const loadedVersions = new Map<string, string>();

export function loadTypeScript({ directory, version }: Installed): TypeScript {
  const require = createRequire(path.join(directory, 'package.json'));
  const main = require.resolve(directory);
  if ((loadedVersions.get(main) ?? version) !== version) delete require.cache[main];
  loadedVersions.set(main, version);
  return require(main) as TypeScript;
}
