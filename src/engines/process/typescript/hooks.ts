// Hooks for Node's ES module loader. Each serves both module.registerHooks and the older module.register.
import fs from 'node:fs';
import Module, { type LoadHook, type ResolveHook } from 'node:module';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { aliased, findFile, type Imports, nameIn } from './find.js';

const inThread = 'registerHooks' in Module;
let imports: Imports;

export function initialize(given: Imports): void {
  imports = given;
}

const pathOf = (url: string | undefined): string | undefined =>
  url?.startsWith('file:') ? fileURLToPath(url) : undefined;

export const resolve: ResolveHook = (specifier, context, next) => {
  // The preload has dealt with require already.
  if ([...context.conditions].includes('require')) return next(specifier, context);
  const importer = pathOf(context.parentURL);
  const isPath = /^(\.\.?(\/|$)|\/)/.test(specifier) ? importer !== undefined : specifier.startsWith('file:');
  const asked = isPath ? new URL(specifier, context.parentURL) : undefined;
  const file = asked ? findFile(imports, fileURLToPath(asked)) : aliased(imports, specifier, importer);
  if (file === undefined) return next(specifier, context);
  const url = pathToFileURL(fs.realpathSync(file)).href + (asked ? asked.search + asked.hash : '');
  // TypeScript imports JSON without the attribute that Node asks for.
  const json = file.endsWith('.json') && { format: 'json' as const, importAttributes: { type: 'json' } };
  return { url, shortCircuit: true, ...json };
};

export const load: LoadHook = (url, context, next) => {
  const file = pathOf(url);
  const format = /\.[cm]?tsx?$/.test(file ?? '') ? imports.formats[nameIn(imports, file) ?? ''] : undefined;
  if (!format) return next(url, context);
  // Without a source, module.register leaves CommonJS to the loader that has the whole of require.
  const source = format === 'commonjs' && !inThread ? undefined : fs.readFileSync(file!, 'utf8');
  return { format, source, shortCircuit: true };
};
