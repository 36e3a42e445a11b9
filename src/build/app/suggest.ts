// A folder that is built for the Node engine may really be a whole app, which wants the app option.
import path from 'node:path';
import { openArtifact } from '../../model/artifact.js';
import type { BuiltModule } from '../pass-types.js';
import type { Listing } from '../scan.js';
import type { Volume } from '../volume.js';
import { codeFile } from '../selection.js';
import { findEntry } from './entry.js';

const usesRootswap = /['"]rootswap(\/\w+)?['"]/;
const textOf = (volume: Volume, file: string): string =>
  volume.stat(file)?.isFile() ? volume.read(file).toString() : '';

/** The file of the folder that a script of its package.json starts. */
function startedFile(volume: Volume, root: string): string | undefined {
  const { scripts } = JSON.parse(textOf(volume, path.join(root, 'package.json')) || '{}') as {
    scripts?: Record<string, string>;
  };
  const commands = `${scripts?.dev ?? ''} ${scripts?.start ?? ''}`;
  if (commands.includes('rootswap')) return undefined;
  const words = /\bnest start\b/.test(commands) ? ['src/main.ts'] : commands.split(/\s+/);
  for (const word of words.filter((one) => /^[\w.][\w./-]*$/.test(one))) {
    try {
      const entry = findEntry(volume, word, root, root);
      const isCode = codeFile.test(entry) || path.extname(entry) === '';
      if (isCode && (/[./]/.test(word) || word === words.at(-1))) return entry;
    } catch {
      // Most words of a command are no files.
    }
  }
  return undefined;
}

/** Advice to use `--app`, if the folder starts by itself and knows nothing of rootswap. */
export function suggestApp(
  { volume, root, taken }: Listing,
  modules: ReadonlyMap<string, BuiltModule>,
  failed: boolean,
): string | undefined {
  try {
    let entry = startedFile(volume, root);
    if (failed)
      entry ??= taken.find(
        ({ name, file }) => codeFile.test(name) && /\.listen\(/.test(textOf(volume, file)),
      )?.name;
    if (entry === undefined || usesRootswap.test(textOf(volume, path.join(root, entry)))) return undefined;
    for (const { artifact } of modules.values()) {
      const { source } = openArtifact(artifact);
      if (source.includes('rootswap') && usesRootswap.test(source.toString())) return undefined;
    }
    return `This folder looks like a whole app. To run it unchanged, in a process of its own, add --app ${entry} (the option \`app\`).`;
  } catch {
    // Advice must not hide the build's own result.
    return undefined;
  }
}
