import { isBuiltin } from 'node:module';
import path from 'node:path';
import { type NapiResolveOptions, ResolverFactory, type ResolveResult } from 'oxc-resolver';
import type { Project } from './project.js';
import { type FolderFile, type Listing, nameOf, statOf } from './scan.js';
import { codeFile, declarationFile, typeScriptFile } from './selection.js';
import type { ModuleRequest } from './transform/types.js';

/** Where a request leads. */
export type Destination =
  | ({ kind: 'module' } & FolderFile)
  | { kind: 'original'; specifier: string }
  | { kind: 'types' }
  | { kind: 'missing'; why: string };

type Request = Pick<ModuleRequest, 'specifier' | 'kind' | 'maybeType'>;

// Packages are the target's to find, so node_modules is never searched and cannot change a manifest.
const common: NapiResolveOptions = { tsconfig: 'auto', modules: [], nodePath: false, builtinModules: true };

/** Where `x.js` and `x.ts` both exist, each language means its own. Declarations are the last resort. */
const flavours = {
  typescript: {
    extensions: ['.ts', '.tsx', '.mts', '.cts', '.js', '.jsx', '.mjs', '.cjs', '.json', '.node'],
    extensionAlias: {
      '.js': ['.ts', '.tsx', '.js', '.jsx'],
      '.jsx': ['.tsx', '.jsx'],
      '.mjs': ['.mts', '.mjs'],
      '.cjs': ['.cts', '.cjs'],
    },
  },
  javascript: {
    extensions: ['.js', '.jsx', '.mjs', '.cjs', '.ts', '.tsx', '.mts', '.cts', '.json', '.node'],
    extensionAlias: {
      '.js': ['.js', '.ts', '.tsx', '.jsx'],
      '.jsx': ['.jsx', '.tsx'],
      '.mjs': ['.mjs', '.mts'],
      '.cjs': ['.cjs', '.cts'],
    },
  },
  declarations: {
    extensions: ['.d.ts'],
    extensionAlias: { '.js': ['.d.ts'], '.mjs': ['.d.mts'], '.cjs': ['.d.cts'] },
  },
  /** What Node finds with no tsconfig. */
  node: { tsconfig: undefined },
} satisfies Record<string, NapiResolveOptions>;
type Flavour = keyof typeof flavours;

const relativeSpecifier = /^\.\.?(\/|$)/;
const remoteUrl = /^(?!file:)[a-z][a-z\d+.-]+:/i;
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

let base: ResolverFactory | undefined;
const variants = new Map<string, ResolverFactory>();

/**
 * The resolver, with all that it remembered of the disk forgotten. One serves the whole process, since
 * native memory is not freed until the collector happens to run.
 */
export function freshResolver(): ResolverFactory {
  base ??= new ResolverFactory(common);
  for (const resolver of [base, ...variants.values()]) resolver.clearCache();
  return base;
}

function variant(flavour: Flavour, kind: Request['kind']): ResolverFactory {
  const condition = kind === 'require' ? 'require' : 'import';
  const key = `${flavour} ${condition}`;
  let resolver = variants.get(key);
  if (!resolver) {
    const options = { ...common, ...flavours[flavour], conditionNames: ['node', condition] };
    variants.set(key, (resolver = (base ?? freshResolver()).cloneWithOptions(options)));
  }
  return resolver;
}

function find(flavour: Flavour, from: string, { specifier, kind }: Request): ResolveResult {
  const resolver = variant(flavour, kind);
  if (!/[?#%]/.test(specifier)) return resolver.resolveFileSync(from, specifier);
  let failure: ResolveResult | undefined;
  for (const spelling of spellings(specifier)) {
    const result = resolver.resolveFileSync(from, spelling);
    // The resolver hands a query or fragment back as part of the path.
    if (result.path === undefined) failure ??= result;
    else if (statOf(result.path)) return result;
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

function notFound(listing: Listing, importer: FolderFile, specifier: string, error = ''): Destination {
  const original: Destination = { kind: 'original', specifier };
  if (relativeSpecifier.test(specifier)) {
    const name = path.posix.join(path.posix.dirname(importer.name), specifier);
    // A file outside the folder need exist only on the target.
    if (/^\.\.(\/|$)/.test(name)) return original;
    const actual = lookalike(listing, name);
    return actual === undefined ? { kind: 'missing', why: 'The folder has no such file.' } : misspelt(actual);
  }
  if (specifier.startsWith('#') && !/^(Cannot find module '[^#.]|Builtin module)/.test(error)) {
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
      find('node', importer.file, request).path !== undefined;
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
    const file = find('typescript', importer.file, { specifier: candidate, kind }).path;
    if (file === undefined) continue;
    const name = nameOf(listing, file);
    return name === undefined ? { kind: 'original', specifier } : { kind: 'module', name, file };
  }
  if (paths.length === 0) return undefined;
  return {
    kind: 'missing',
    why: "package.json leads from it into tsconfig's outDir, and no source file is compiled to that place.",
  };
}

export function resolveRequest(
  listing: Listing,
  importer: FolderFile,
  request: Request,
  project?: Project,
): Destination {
  const { specifier } = request;
  if (isBuiltin(specifier) || remoteUrl.test(specifier) || /^rootswap(\/|$)/.test(specifier)) {
    return { kind: 'original', specifier };
  }
  const source = project && sourceBehind(listing, importer, request, project);
  if (source) return source;
  const typed = typeScriptFile.test(importer.name);
  const found = find(typed ? 'typescript' : 'javascript', importer.file, request);
  const file = found.path ?? (typed ? find('declarations', importer.file, request).path : undefined);
  if (file === undefined) return notFound(listing, importer, specifier, found.error);

  const name = nameOf(listing, file);
  const bare = !relativeSpecifier.test(specifier);
  // A native addon cannot be unloaded, so it stays the target's own.
  if (name === undefined || file.endsWith('.node') || (bare && /(^|\/)node_modules\//.test(name))) {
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
    if (twin && statOf(twin[0])?.ino === statOf(file)?.ino) return misspelt(twin[1]);
  }
  return { kind: 'module', name, file };
}

/** Finds a module by its name, which may leave out what an import could. */
export function resolveEntry(listing: Listing, entry: string): Destination {
  const importer = { name: 'entry.ts', file: path.join(listing.root, 'entry.ts') };
  return resolveRequest(listing, importer, { specifier: `./${entry}`, kind: 'import' });
}
