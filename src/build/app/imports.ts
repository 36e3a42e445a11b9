import path from 'node:path';
import { RootswapError } from '../../model/errors.js';
import type { Project } from '../project.js';
import { resolveRequest } from '../resolve.js';
import type { FolderFile, Listing } from '../scan.js';
import { declarationFile, typeScriptFile } from '../selection.js';

export interface Import {
  specifier: string;
  kind: 'import' | 'require';
  /** The file's path from the folder, whether or not it is bundled. */
  name: string;
}

const request = /\b(from|import|require(?:\.resolve)?)\s*(\(\s*)?(['"`])([^'"`\n]+)\3/g;
const commentLine = /^[ \t]*(\/\/|\*\s).*/gm;

/** What some JavaScript imports by a literal specifier. */
export function requestsIn(text: string): Omit<Import, 'name'>[] {
  return [...text.replace(commentLine, '').matchAll(request)].flatMap(([, word, call, , specifier]) => {
    const kind = word!.startsWith('require') ? 'require' : 'import';
    return kind === 'require' && !call ? [] : { specifier: specifier!, kind };
  });
}

/** The project's own files that some JavaScript imports by a literal specifier. */
export function importsOf(from: FolderFile & { text: string }, listing: Listing, project: Project): Import[] {
  return requestsIn(from.text).flatMap(({ specifier, kind }) => {
    const to = resolveRequest(listing, from, { specifier, kind }, project);
    if (to.kind === 'module') return { specifier, kind, name: to.name };
    if (to.kind !== 'original' || !to.specifier.startsWith('../')) return [];
    const stem = path.posix.join(path.posix.dirname(from.name), to.specifier).replace(/\.[jt]s$/, '');
    const name = [`${stem}.ts`, `${stem}/index.ts`].find((one) =>
      listing.volume.stat(path.join(listing.root, one)),
    );
    return name === undefined ? [] : { specifier, kind, name };
  });
}

/** Refuses TypeScript that is imported and not bundled, since nothing would compile it. */
export function checkLeftOut(importer: string, name: string): void {
  if (!typeScriptFile.test(name) || declarationFile.test(name) || /(^|\/)node_modules\//.test(name)) return;
  const why = name.startsWith('../')
    ? 'lies outside the folder, and so is not compiled. Push a folder that holds both'
    : 'is ignored or excluded, and so is not compiled. Name it, or its directory, with include (--include)';
  throw new RootswapError('build-failed', 'build', `${importer} imports ${name}, which ${why}.`, {
    module: importer,
  });
}
