// Compiles an app whose entry is TypeScript, and works out what its preload must know.
import { type AppImports, compiledName } from '../../model/app.js';
import { type Failure, messageOf } from '../../model/errors.js';
import { decodeLossy } from '../../model/text.js';
import type { Project } from '../project.js';
import type { FolderFile } from '../scan.js';
import { codeFile, declarationFile, typeScriptFile } from '../selection.js';
import { Router, warningsAbout } from '../typescript/route.js';
import { compileFile, type Memo, type Output } from './compile.js';
import type { Contents } from './files.js';
import { checkLeftOut, type Import, importsOf } from './imports.js';
import type { AppListing } from './scan.js';
import { extensionFor } from './scans.js';

type Source = FolderFile & Contents;
type Unit = Source & Partial<Output> & { text: string; error?: unknown };

/** An import() of a computed path, or the path of a .ts file, which a package may be given to import. */
const computedImport = /\.[cm]?ts['"`]|\bimport\s*\(\s*(?!(['"])[^'"]*\1\s*[,)])/;

/** Compiled files by name: those of a listing that a watcher still uses, and those of the last build. */
const memos = new WeakMap<AppListing, Map<string, Memo>>();
let latest = new Map<string, Memo>();

/** @lazy */
export const isSource = (name: string): boolean => codeFile.test(name) && !declarationFile.test(name);

/** `configs` is given the files, besides the sources, on which the result depends. @lazy */
export async function compileApp(
  listing: AppListing,
  project: Project,
  sources: Source[],
  configs: Set<string>,
  saved: ReadonlySet<string> | undefined,
): Promise<{ files: Source[]; extension: 'js' | 'ts'; imports: string; warnings: Failure[] }> {
  const router = new Router(listing, project);
  const before = memos.get(listing) ?? latest;
  const after = new Map<string, Memo>();
  const units = new Map<string, Unit>();
  for (const source of sources) {
    const { name, file } = source;
    // MPEG video is called .ts too.
    if (!typeScriptFile.test(name) || (source.source[0] === 0x47 && source.source.includes(0))) {
      units.set(name, { ...source, text: decodeLossy(source.source) });
      continue;
    }
    try {
      const old = before.get(name);
      const stands = old && saved && !saved.has(file) && !old.output.route.typed;
      const memo = stands ? old : await compileFile(source, project, router, old);
      after.set(name, memo);
      units.set(name, { ...source, ...memo.output });
    } catch (error) {
      // A broken test or browser script must not stop a push, nor load as if it were empty.
      const code = `throw new SyntaxError(${JSON.stringify(messageOf(error))});\n`;
      units.set(name, { ...source, text: '', code, commonjs: true, error });
    }
  }
  memos.set(listing, (latest = after));
  for (const file of router.ownFiles()) if (!listing.files.has(file)) configs.add(file);

  const imports = new Map<Unit, Import[]>();
  const reached = new Set([units.get(listing.entry)!]);
  for (const unit of reached) {
    if (unit.error) throw unit.error;
    imports.set(unit, importsOf(unit, listing, project));
    for (const { name } of imports.get(unit)!) {
      if (units.has(name)) reached.add(units.get(name)!);
      else checkLeftOut(unit.name, name);
    }
  }
  const { extension, warnings } = extensionFor([...reached]);
  const written = (name: string): string => (units.get(name)?.code ? compiledName(name, extension) : name);
  const table: AppImports = { aliases: {}, formats: {}, hooks: extension === 'ts' };
  for (const unit of units.values()) {
    if (!unit.code && !reached.has(unit)) continue;
    if (unit.code && extension === 'ts') table.formats[unit.name] = unit.commonjs ? 'commonjs' : 'module';
    table.hooks ||= computedImport.test(unit.text);
    for (const { specifier, kind, name } of imports.get(unit) ?? importsOf(unit, listing, project)) {
      const relative = /^\.\.?(\/|$)/.test(specifier);
      if (!relative) (table.aliases[written(unit.name)] ??= {})[specifier] = written(name);
      const exact = relative && /\.[cm]?js$/.test(specifier);
      table.hooks ||= kind === 'import' && !exact;
    }
  }
  const json = JSON.stringify(JSON.stringify(table));
  return {
    files: [...units.values()],
    extension,
    imports: `globalThis[Symbol.for('rootswap.imports')] = { root: __dirname, ...JSON.parse(${json}) };\n`,
    warnings: [...warnings, ...warningsAbout([...reached].map(({ name, route }) => ({ name, ...route })))],
  };
}
