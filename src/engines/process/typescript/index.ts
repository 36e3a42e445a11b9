// typescript/ leads a compiled TypeScript app's imports to its compiled files.
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { type AppDescription, importsName } from '../../../model/app.js';

/** The flags that Node needs to run an app's entry in `directory`. Worker threads and forks inherit them. */
export function nodeArgsFor(description: AppDescription, directory: string): string[] {
  if (!description.typescript) return [];
  return [
    '--enable-source-maps',
    '--disable-warning=MODULE_TYPELESS_PACKAGE_JSON',
    ...['--require', path.join(directory, importsName)],
    ...['--require', fileURLToPath(new URL('./preload.js', import.meta.url))],
  ];
}
