import fs from 'node:fs';
import path from 'node:path';
import type { Failure } from '../../model/errors.js';
import { classifyInApp } from '../app/changes.js';
import type { Settings } from '../options.js';
import type { Pass } from '../pass-types.js';
import { inside, nameOf, statOf } from '../scan.js';
import { codeFile, configFile, type Selection, selectionOf } from '../selection.js';

/**
 * What an event means. `saved`: a module has new contents. `reshaped`: the folder must be read again.
 * `litter`: nothing that a bundle could depend on.
 */
export type Change = 'saved' | 'reshaped' | 'litter';

function lstatOf(file: string): fs.Stats | undefined {
  try {
    return fs.lstatSync(file, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

/** Sorts the paths that the system reports, by what the last pass found. */
export class Changes {
  readonly #dir: string;
  readonly #isApp: boolean;
  readonly #selection: Selection;

  constructor(settings: Settings) {
    this.#dir = settings.dir;
    this.#isApp = settings.app !== undefined;
    this.#selection = selectionOf(settings);
  }

  /** The name of the JSON module that `file` is, or would be at the next reading. */
  jsonName(file: string, { listing, modules }: Pass): string | undefined {
    // An app runs in a directory of its own, so what is written here is a person's.
    if (this.#isApp) return undefined;
    const name = listing && file.endsWith('.json') ? nameOf(listing, file) : undefined;
    if (name === undefined || configFile.test(name)) return undefined;
    return modules.has(name) || this.#selection.takes(name) ? name : undefined;
  }

  classify(file: string, pass: Pass, watched: boolean): Change {
    const { listing } = pass;
    if (!listing || watched || pass.configs.has(file) || configFile.test(file)) return 'reshaped';
    if (file === this.#dir || inside(file, this.#dir) !== undefined) return 'reshaped';
    if (this.#isApp) return classifyInApp(file, pass, lstatOf(file)?.isSymbolicLink() ?? false);
    const name = nameOf(listing, file);
    if (name === undefined) return 'litter';
    const stats = lstatOf(file);
    if (pass.modules.get(name)?.file === file) return stats?.isFile() ? 'saved' : 'reshaped';
    if (listing.links.has(file) || this.#selection.takes(name)) return 'reshaped';
    // Editors lock a file with a link that leads nowhere.
    if (stats?.isSymbolicLink()) return statOf(file) ? 'reshaped' : 'litter';
    if (stats?.isDirectory()) return pass.failure || this.#selection.enters(name) ? 'reshaped' : 'litter';
    if (pass.failure) return isAwaited(name, pass.failure) ? 'reshaped' : 'litter';
    // A new file can be what an optional import wanted, or come before the file that an import finds now.
    const isNew = stats !== undefined && !listing.files.has(file);
    return isNew && (codeFile.test(name) || isAsked(name, pass)) ? 'reshaped' : 'litter';
  }
}

function isAsked(name: string, { modules }: Pass): boolean {
  const base = path.posix.basename(name, '.json');
  return [...modules.values()].some(({ requests }) =>
    requests.some(({ specifier }) => path.posix.basename(specifier, '.json') === base),
  );
}

/** Whether a file that is no module yet could mend a failure. A log that grows in the folder cannot. */
function isAwaited(name: string, failure: Failure): boolean {
  return codeFile.test(name) || failure.message.includes(path.posix.basename(name, '.json'));
}
