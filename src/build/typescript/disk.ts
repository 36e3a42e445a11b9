import fs from 'node:fs';
import path from 'node:path';
import { statOf } from '../scan.js';
import type { TypeScript } from './installed.js';

export const inPackage = (file: string): boolean => file.includes('/node_modules/');

function stampOf(file: string): string | undefined {
  const stats = statOf(file);
  return stats && `${stats.ino} ${stats.size} ${stats.ctimeMs}`;
}

/** The file system for the compiler. It remembers each answer, so that it can tell which no longer hold. */
export class Disk {
  readonly #sys: TypeScript['sys'];
  readonly #texts = new Map<string, { text: string | undefined; stamp: string | undefined }>();
  readonly #answers = new Map<string, { ask: () => unknown; answer: unknown }>();

  constructor(sys: TypeScript['sys']) {
    this.#sys = sys;
  }

  readonly readFile = (file: string): string | undefined => {
    let known = this.#texts.get(file);
    if (!known) this.#texts.set(file, (known = { stamp: stampOf(file), text: this.#sys.readFile(file) }));
    return known.text;
  };

  readonly fileExists = (file: string): boolean =>
    this.#ask(`file ${file}`, () => statOf(file)?.isFile() ?? false);

  readonly directoryExists = (directory: string): boolean =>
    this.#ask(`directory ${directory}`, () => statOf(directory)?.isDirectory() ?? false);

  readonly getDirectories = (directory: string): string[] =>
    this.#ask(`directories ${directory}`, () => this.#sys.getDirectories(directory));

  readonly readDirectory: TypeScript['sys']['readDirectory'] = (...args) =>
    this.#ask(`files ${JSON.stringify(args)}`, () => this.#sys.readDirectory(...args));

  readonly realpath = (file: string): string =>
    this.#ask(`link ${file}`, () => (statOf(file) ? fs.realpathSync.native(file) : file));

  /** The project's own files that were read. */
  ownFiles(): string[] {
    return [...this.#texts.keys()].filter((file) => !inPackage(file)).map((file) => path.resolve(file));
  }

  /** Looks again. `edited` has the old text of files that differ; `moved` means that some have come or gone. */
  changes(): { edited: Map<string, string | undefined>; moved: boolean } {
    const edited = new Map<string, string | undefined>();
    for (const [file, { text, stamp }] of this.#texts) {
      // Packages hold thousands of declaration files, and only a package manager writes them.
      if (inPackage(file) ? stampOf(file) === stamp : this.#sys.readFile(file) === text) continue;
      this.#texts.delete(file);
      edited.set(file, text);
    }
    const moved = [...this.#answers.values()].some(({ ask, answer }) => String(ask()) !== String(answer));
    if (moved) this.#answers.clear();
    return { edited, moved };
  }

  #ask<T>(question: string, ask: () => T): T {
    let known = this.#answers.get(question);
    if (!known) this.#answers.set(question, (known = { ask, answer: ask() }));
    return known.answer as T;
  }
}
