// Runs before a TypeScript app, which is compiled already. It only leads imports to the compiled files.
import fs from 'node:fs';
import Module from 'node:module';
import path from 'node:path';
import { isMainThread, parentPort } from 'node:worker_threads';
import { aliased, findFile, type Imports, nameIn } from './find.js';
import { initialize, load, resolve } from './hooks.js';

type Compiling = { _compile(code: string, file: string, format?: string): void };
const loader = Module as unknown as {
  _findPath(request: string, paths: string[] | null, ...rest: unknown[]): string | false;
  _resolveFilename(request: string, parent?: { filename?: string | null }, ...rest: unknown[]): string;
  _extensions: Record<string, (module: Compiling, file: string) => void>;
  registerHooks?(hooks: object): void;
};
const imports = (globalThis as Record<symbol, unknown>)[Symbol.for('rootswap.imports')] as Imports;
const { _findPath: findPath, _resolveFilename: resolveFilename } = loader;

// Node finds the entry of a process or a worker thread with _findPath alone.
loader._findPath = (request, paths, ...rest) => {
  const isPath = path.isAbsolute(request) || (/^\.\.?(\/|$)/.test(request) && paths?.length === 1);
  const slash = /(^|\/)\.{0,2}$/.test(request) ? path.sep : '';
  const file = isPath ? findFile(imports, path.resolve(paths?.[0] ?? '', request) + slash) : undefined;
  return findPath.call(loader, file ?? request, paths, ...rest);
};
loader._resolveFilename = (request, parent, ...rest) =>
  resolveFilename.call(loader, aliased(imports, request, parent?.filename) ?? request, parent, ...rest);

if (Object.keys(imports.formats).length > 0) {
  for (const extension of ['.ts', '.tsx', '.cts', '.mts']) {
    loader._extensions[extension] = (module, file) => {
      const format = imports.formats[nameIn(imports, file) ?? ''];
      if (format) module._compile(fs.readFileSync(file, 'utf8'), file, format);
      else loader._extensions['.js']!(module, file);
    };
  }
  // @fastify/autoload refuses .ts files unless it knows the loader.
  process.env.FASTIFY_AUTOLOAD_TYPESCRIPT ??= '1';
}

if (imports.hooks && loader.registerHooks) {
  initialize(imports);
  loader.registerHooks({ resolve, load });
} else if (imports.hooks && (isMainThread || parentPort)) {
  // The thread that runs these hooks is preloaded too, and is the one with no parentPort.
  Module.register('./hooks.js', import.meta.url, { data: imports });
}
