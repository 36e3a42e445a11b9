// Ignored paths are linked in from each machine, so an app that loads an ignored `dist/` runs that machine's old build.
import path from 'node:path';
import { globTest, ignoredBy, neverBundled } from '../../model/app-paths.js';
import { openArtifact } from '../../model/artifact.js';
import type { Failure } from '../../model/errors.js';
import { decodeLossy } from '../../model/text.js';
import type { BuiltModule } from '../pass-types.js';
import type { Project } from '../project.js';
import { resolveRequest } from '../resolve.js';
import { codeFile, typeScriptFile } from '../selection.js';
import { ignoredHolder } from './gitignores.js';
import { requestsIn } from './imports.js';
import type { AppListing } from './scan.js';

type Modules = ReadonlyMap<string, BuiltModule>;

/** What each file loads. It holds until the file changes or the folder is listed again. */
const memos = new WeakMap<BuiltModule, { listing: AppListing; names: string[] }>();

const textOf = ({ artifact }: BuiltModule): string => decodeLossy(openArtifact(artifact).source);

const stringsIn = (value: unknown): string[] =>
  typeof value === 'string' ? [value] : Object.values(value ?? {}).flatMap(stringsIn);

/** The files that each package of a monorepo offers, by the package's name. */
function workspacePackages(modules: Modules): Map<unknown, string[]> {
  const packages = new Map<unknown, string[]>();
  for (const [file, module] of modules) {
    if (!file.endsWith('/package.json')) continue;
    try {
      const { name, main, exports } = JSON.parse(textOf(module)) as Record<string, unknown>;
      packages.set(
        name,
        stringsIn(exports ?? main).map((offered) => path.posix.join(file, '..', offered)),
      );
    } catch {
      // A package.json that is not valid, such as a template, is no package.
    }
  }
  return packages;
}

/** Warns of code that the entry reaches and a .gitignore keeps out of the bundle. */
export function leftOutWarnings(listing: AppListing, modules: Modules, project: Project): Failure[] {
  if (listing.rules.gitignores.length === 0) return [];
  const [ignored, excluded] = [ignoredBy(listing.rules), globTest(listing.rules.exclude)];
  let packages: Map<unknown, string[]> | undefined;

  function loadedBy(module: BuiltModule): string[] {
    const memo = memos.get(module);
    if (memo?.listing === listing) return memo.names;
    const names = requestsIn(textOf(module)).flatMap((request) => {
      const to = resolveRequest(listing, module, request, project);
      if (to.kind === 'module') return to.name;
      // A build that was not run here may still lie on the machine.
      if (request.specifier.startsWith('.')) return path.posix.join(module.name, '..', request.specifier);
      const [name] = /^(@[^/]+\/)?[^/]*/.exec(request.specifier)!;
      return (packages ??= workspacePackages(modules)).get(name) ?? [];
    });
    memos.set(module, { listing, names });
    return names;
  }

  const warnings = new Map<string, Failure>();
  const reached = new Set([listing.entry]);
  for (const importer of reached) {
    for (const name of loadedBy(modules.get(importer)!)) {
      if (modules.has(name)) {
        if (codeFile.test(name)) reached.add(name);
        continue;
      }
      // An ignored JSON file is a machine's own settings. Ignored TypeScript is types, or has refused the build.
      if (/^\.\.?(\/|$)|\.(json|node)$/.test(name) || typeScriptFile.test(name)) continue;
      if (!ignored(name, false) || excluded(name) || neverBundled.test(name)) continue;
      const top = ignoredHolder(name, ignored) ?? name;
      const message =
        `${importer} loads ${name}, which a .gitignore names. It is not pushed or watched, so each machine runs its own copy. ` +
        `If it is build output, add --include ${top}. If it belongs to the machine, --exclude ${top} ends this warning.`;
      if (!warnings.has(top))
        warnings.set(top, { code: 'build-failed', phase: 'build', message, module: importer });
    }
  }
  return [...warnings.values()];
}
