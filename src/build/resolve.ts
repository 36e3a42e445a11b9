import { isBuiltin } from 'node:module';
import path from 'node:path';
import type { Project } from './project.js';
import { type FolderFile, type Listing, nameOf } from './scan.js';
import { codeFile, declarationFile, typeScriptFile } from './selection.js';
import type { ModuleRequest } from './transform/types.js';
import type { Flavour, Resolved } from './volume.js';

/** Where a request leads. */
export type Destination =
  | ({ kind: 'module' } & FolderFile)
  | { kind: 'original'; specifier: string }
  | { kind: 'types' }
  /** `fatal`: not even inside a `try` is it left to the target. */
  | { kind: 'missing'; why: string; fatal?: boolean };

type Request = Pick<ModuleRequest, 'specifier' | 'kind' | 'maybeType'>;

const relativeSpecifier = /^\.\.?(\/|$)/;
const remoteUrl = /^(?!file:)[a-z][a-z\d+.-]+:/i;
/** As in `semver/../../db.js`, which only begins like a package. */
const climbs = /[\\/]\.\.([\\/]|$)/;
/** No package can be called this, so it was meant as an alias. */
const aliasSpecifier = /^(@\/|~)/;

const fold = (name: string): string => name.normalize().toLowerCase();

/** An import is a URL, but people also write a file's name as it is. */
function spellings(specifier: string): Set<string> {
  const bare = specifier.replace(/(?<=.)[?#].*$/s, '');
  try {
    return new Set([specifier, bare, decodeURIComponent(bare)]);
  } catch {
    return new Set([specifier, bare]);
  }
}

function find({ volume }: Listing, flavour: Flavour, from: string, { specifier, kind }: Request): Resolved {
  const condition = kind === 'require' ? 'require' : 'import';
  if (!/[?#%]/.test(specifier)) return volume.resolve(flavour, from, specifier, condition);
  let failure: Resolved | undefined;
  for (const spelling of spellings(specifier)) {
    const result = volume.resolve(flavour, from, spelling, condition);
    // The resolver hands a query or fragment back as part of the path.
    if (result.path === undefined) failure ??= result;
    else if (volume.stat(result.path)) return result;
  }
  return failure ?? {};
}

/** A file that `name` would find if letter case and the encoding of accents did not count. */
function lookalike(listing: Listing, name: string): string | undefined {
  const stem = (of: string): string => fold(of).replace(/(\/index)?\.([cm]?[jt]s|[jt]sx|json)$/, '');
  return [...listing.files.values()].find(
    (other) => stem(other) === stem(name) && !other.startsWith(name.replace(codeFile, '')),
  );
}

function misspelt(actual: string): Destination {
  return { kind: 'missing', why: `The file is called ${actual}: letter case and accents must match.` };
}

function notFound(
  listing: Listing,
  importer: FolderFile,
  specifier: string,
  { toPackage }: Resolved,
): Destination {
  const original: Destination = { kind: 'original', specifier };
  if (relativeSpecifier.test(specifier)) {
    const name = path.posix.join(path.posix.dirname(importer.name), specifier);
    // A file outside the folder need exist only on the target.
    if (/^\.\.(\/|$)/.test(name)) return original;
    const actual = lookalike(listing, name);
    return actual === undefined ? { kind: 'missing', why: 'The folder has no such file.' } : misspelt(actual);
  }
  if (specifier.startsWith('#') && !toPackage) {
    return { kind: 'missing', why: 'No "imports" entry in package.json leads from it to a file.' };
  }
  if (aliasSpecifier.test(specifier)) {
    return { kind: 'missing', why: 'No "paths" entry in tsconfig.json leads from it to a file.' };
  }
  return specifier === '' ? { kind: 'missing', why: 'The specifier is empty.' } : original;
}

/** The specifier by which a target finds `file`, starting from the importer's place in the folder. */
function originalSpecifier(listing: Listing, importer: FolderFile, request: Request, file: string): string {
  const { specifier, kind } = request;
  const place = path.join(listing.root, importer.name);
  const worksAsWritten = relativeSpecifier.test(specifier)
    ? place === importer.file && (kind === 'require' || /\.([cm]?[jt]s|json|node)$/.test(specifier))
    : specifier.startsWith('#') ||
      file.includes(`${path.sep}node_modules${path.sep}`) ||
      find(listing, 'node', importer.file, request).path !== undefined;
  if (worksAsWritten) return specifier;
  // Compiled hosts have only the `.js`, and TypeScript loaders find the `.ts` behind it.
  const compiled = file.replace(/\.([cm]?)tsx?$/, '.$1js');
  const relative = path.relative(path.dirname(place), compiled).replaceAll(path.sep, '/');
  const escaped = kind === 'require' ? relative : relative.replace(/[%#?]/g, encodeURIComponent);
  return escaped.startsWith('../') ? escaped : `./${escaped}`;
}

/** Where a request leads whose entry in package.json names tsc's output: to the source, never to an old build. */
function sourceBehind(
  listing: Listing,
  importer: FolderFile,
  request: Request,
  project: Project,
): Destination | undefined {
  const { specifier, kind } = request;
  const paths = project.sourcesBehind(specifier, importer.file, kind === 'require' ? 'require' : 'import');
  for (const candidate of paths) {
    const file = find(listing, 'typescript', importer.file, { specifier: candidate, kind }).path;
    if (file === undefined) continue;
    const name = nameOf(listing, file);
    if (name === undefined) project.noteFound(file);
    return name === undefined ? { kind: 'original', specifier } : { kind: 'module', name, file };
  }
  if (paths.length === 0) return undefined;
  return {
    kind: 'missing',
    why: "package.json leads from it into tsconfig's outDir, and no source file is compiled to that place.",
  };
}

function locate(listing: Listing, importer: FolderFile, request: Request, project?: Project): Destination {
  const { specifier } = request;
  if (isBuiltin(specifier) || remoteUrl.test(specifier) || /^rootswap(\/|$)/.test(specifier)) {
    return { kind: 'original', specifier };
  }
  const source = project && sourceBehind(listing, importer, request, project);
  if (source) return source;
  const typed = typeScriptFile.test(importer.name);
  const found = find(listing, typed ? 'typescript' : 'javascript', importer.file, request);
  const file = found.path ?? (typed ? find(listing, 'declarations', importer.file, request).path : undefined);
  if (file === undefined) return notFound(listing, importer, specifier, found);

  const name = nameOf(listing, file);
  const bare = !relativeSpecifier.test(specifier);
  // A native addon cannot be unloaded, so it stays the target's own.
  if (name === undefined || file.endsWith('.node') || (bare && /(^|\/)node_modules\//.test(name))) {
    project?.noteFound(file);
    if (!declarationFile.test(file)) {
      return { kind: 'original', specifier: originalSpecifier(listing, importer, request, file) };
    }
    return request.maybeType ? { kind: 'types' } : { kind: 'original', specifier };
  }
  // Declarations that `paths` puts in front of a package describe it; the code is still the package's.
  if (bare && declarationFile.test(file) && !request.maybeType && !aliasSpecifier.test(specifier)) {
    return { kind: 'original', specifier };
  }
  if (!listing.files.has(file)) {
    // A disk that ignores case finds the file by any spelling, and would make two modules of it.
    const twin = [...listing.files].find(([other]) => fold(other) === fold(file));
    if (twin && listing.volume.stat(twin[0])?.ino === listing.volume.stat(file)?.ino)
      return misspelt(twin[1]);
  }
  return { kind: 'module', name, file };
}

/** The path that an original names, from the folder if it is relative. Undefined for a package. */
export function placeOnTarget(importer: string, specifier: string): string | undefined {
  if (relativeSpecifier.test(specifier)) return path.posix.join(path.posix.dirname(importer), specifier);
  const isPath = /^file:/i.test(specifier) || path.win32.isAbsolute(specifier) || climbs.test(specifier);
  return isPath ? specifier : undefined;
}

export function resolveRequest(
  listing: Listing,
  importer: FolderFile,
  request: Request,
  project?: Project,
): Destination {
  const to = locate(listing, importer, request, project);
  const place = to.kind === 'original' ? placeOnTarget(importer.name, to.specifier) : undefined;
  if (place === undefined || listing.volume.leavesToTarget(place)) return to;
  const why = place.endsWith('.node')
    ? 'A native addon cannot be loaded from memory.'
    : 'It lies outside the files given, and code from memory may import only those and packages.';
  return { kind: 'missing', why, fatal: true };
}

/** Finds a module by its name, which may leave out what an import could. */
export function resolveEntry(listing: Listing, entry: string): Destination {
  const importer = { name: 'entry.ts', file: path.join(listing.root, 'entry.ts') };
  return resolveRequest(listing, importer, { specifier: `./${entry}`, kind: 'import' });
}
