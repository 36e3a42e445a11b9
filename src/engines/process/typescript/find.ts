import fs from 'node:fs';
import path from 'node:path';
import type { AppImports } from '../../../model/app.js';

export interface Imports extends AppImports {
  /** The generation's directory. */
  root: string;
}

/** A file's name in the app, unless it lies outside or in a package. */
export function nameIn({ root }: Imports, file: string | null | undefined): string | undefined {
  if (!file?.startsWith(root + path.sep)) return undefined;
  const name = file.slice(root.length + 1).replaceAll(path.sep, '/');
  return /(^|\/)node_modules\//.test(name) ? undefined : name;
}

export function aliased(imports: Imports, specifier: string, importer?: string | null): string | undefined {
  const name = nameIn(imports, importer);
  const aliases = name === undefined ? undefined : imports.aliases[name];
  return aliases && Object.hasOwn(aliases, specifier)
    ? path.join(imports.root, aliases[specifier]!)
    : undefined;
}

function isFile(file: string): boolean {
  try {
    return fs.statSync(file, { throwIfNoEntry: false })?.isFile() ?? false;
  } catch {
    // The path leads through a file.
    return false;
  }
}

const extensions = ['.ts', '.tsx', '.js', '.mts', '.mjs', '.cts', '.cjs', '.json'];

/** The app's file that a path means, whether it ends in `.ts`, in `.js` or in neither. */
export function findFile(imports: Imports, file: string): string | undefined {
  if (nameIn(imports, file + path.sep) === undefined) return undefined;
  const [, stem, kind] = /^(.*)\.([cm]?)[jt]sx?$/s.exec(file) ?? [];
  const twins = stem === undefined ? [] : ['ts', 'tsx', 'js'].map((end) => `${stem}.${kind}${end}`);
  const completed = [file, path.join(file, 'index')].flatMap((one) => extensions.map((end) => one + end));
  // A directory with a package.json is Node's to resolve.
  return [...twins, file, ...completed].find(
    (one) =>
      isFile(one) &&
      !(one.startsWith(file + path.sep) && isFile(path.join(file, 'package.json')) && file !== imports.root),
  );
}
