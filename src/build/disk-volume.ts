import fs from 'node:fs';
import { createRequire } from 'node:module';
import type { NapiResolveOptions, ResolverFactory } from 'oxc-resolver';
import { dirname, join } from 'node:path';
import { messageOf } from '../model/errors.js';
import { missingNative } from '../model/native.js';
import { decodeLossy } from '../model/text.js';
import { parseTsconfig } from './memory/tsconfig-text.js';
import { entriesOf, realFolder, statOf } from './scan.js';
import { findTypeScript } from './typescript/installed.js';
import { type Flavour, flavours, TsconfigFault, type Volume } from './volume.js';

// Packages are the target's to find, so node_modules is never searched and cannot change a manifest.
const common: NapiResolveOptions = { tsconfig: 'auto', modules: [], nodePath: false, builtinModules: true };

/** One serves the whole process, since native memory is not freed until the collector happens to run. */
let made: ResolverFactory | undefined;
const variants = new Map<string, ResolverFactory>();

/** Loaded at its first use, so that a command which builds nothing needs no native part. */
function base(): ResolverFactory {
  try {
    return (made ??= new (
      createRequire(import.meta.url)('oxc-resolver') as typeof import('oxc-resolver')
    ).ResolverFactory(common));
  } catch (error) {
    throw missingNative('The resolver oxc-resolver', error, 'build-failed', 'build');
  }
}

function variant(flavour: Flavour, condition: string): ResolverFactory {
  const key = `${flavour} ${condition}`;
  if (!variants.has(key)) {
    const options = { ...common, ...flavours[flavour], conditionNames: ['node', condition] };
    variants.set(
      key,
      base().cloneWithOptions(flavour === 'node' ? { ...options, tsconfig: undefined } : options),
    );
  }
  return variants.get(key)!;
}

/** The resolver gives the place of a fault only as text. */
function explain(error: unknown): unknown {
  const parts = /JSONError \{ path: "(.*)", message: "(.*?)(?: at line.*)?", line: (\d+), column: (\d+)/.exec(
    messageOf(error),
  );
  if (!parts) return error;
  const file = parts[1]!.replace(/\\(["'\\])/g, '$1');
  try {
    parseTsconfig(file, decodeLossy(fs.readFileSync(file)));
  } catch (fault) {
    // The same mistake gets the same words as in memory.
    if (fault instanceof TsconfigFault) return fault;
  }
  return new TsconfigFault(file, { line: Number(parts[3]), column: Number(parts[4]) || 1 }, parts[2]!);
}

const scratch = Buffer.allocUnsafeSlow(128 * 1024);

/** Asking for a file's size costs Node more than reading it. */
function readSmall(file: string): Buffer | undefined {
  const descriptor = fs.openSync(file, 'r');
  try {
    for (let length = 0; length < scratch.length;) {
      const read = fs.readSync(descriptor, scratch, length, scratch.length - length, null);
      if (read === 0) return Buffer.from(scratch.subarray(0, length));
      length += read;
    }
    return undefined;
  } finally {
    fs.closeSync(descriptor);
  }
}

const configured = new Map<string, boolean>();

/** Whether the resolver could find a configuration in or above `directory`. Asking it is slow, and by file. */
function hasConfig(directory: string): boolean {
  if (!configured.has(directory)) {
    const own = ['tsconfig.json', 'jsconfig.json'].some((name) => fs.existsSync(join(directory, name)));
    configured.set(directory, own || (dirname(directory) !== directory && hasConfig(dirname(directory))));
  }
  return configured.get(directory)!;
}

export const diskVolume: Volume = {
  inMemory: false,
  realFolder,
  stat: statOf,
  read: (file) => fs.readFileSync(file),
  readSmall,
  entries: entriesOf,
  refresh() {
    for (const resolver of [base(), ...variants.values()]) resolver.clearCache();
    configured.clear();
  },
  resolve(flavour, from, specifier, condition) {
    const { path, error } = variant(flavour, condition).resolveFileSync(from, specifier);
    return { path, toPackage: /^(Cannot find module '[^#.]|Builtin module)/.test(error ?? '') };
  },
  findTsconfig(file) {
    const resolver = base();
    if (!hasConfig(dirname(file))) return undefined;
    try {
      const found = resolver.findTsconfigSync(file);
      return found
        ? { files: found.tsconfigFilePaths, options: { ...found.tsconfig.compilerOptions } }
        : undefined;
    } catch (error) {
      throw explain(error);
    }
  },
  findTypeScript,
  leavesToTarget: () => true,
};
