import fs from 'node:fs';
import path from 'node:path';
import { build } from '../../src/index.ts';
import { folder } from '../support/folder.js';
import { project } from '../support/launch.js';

/** A folder of these files, with the TypeScript that files in memory get. */
export function folderWithTypeScript(files) {
  const top = folder(
    Object.fromEntries(Object.entries(files).map(([name, text]) => [`logic/${name}`, text])),
  );
  for (const made of ['logic', 'node_modules']) fs.mkdirSync(path.join(top, made), { recursive: true });
  fs.symlinkSync(
    path.join(project, 'node_modules/typescript'),
    path.join(top, 'node_modules/typescript'),
    'junction',
  );
  return path.join(top, 'logic');
}

/** All that a caller can tell of a build, with a folder's path put as a message about memory has it. */
export const outcomeOf = (source, options) =>
  build(source, options).then(
    ({ manifest, warnings }) => ({ manifest, warnings }),
    (error) => ({ ...error.toJSON(), message: error.message.replace(source, 'in memory') }),
  );
