import path from 'node:path';
import type { System } from './system.js';

export const inPackage = (file: string): boolean => file.includes('/node_modules/');

/** The file system for the compiler. It remembers each answer, so that it can tell which no longer hold. */
export class Disk {
  #sys: System;
  readonly #texts = new Map<string, { text: string | undefined; stamp: string | undefined }>();
  readonly #answers = new Map<string, { ask: () => unknown; answer: unknown }>();

  constructor(sys: System) {
    this.#sys = sys;
  }

  readonly readFile = (file: string): string | undefined => {
    let known = this.#texts.get(file);
    if (!known)
      this.#texts.set(file, (known = { stamp: this.#sys.stampOf(file), text: this.#sys.readFile(file) }));
    return known.text;
  };

  readonly fileExists = (file: string): boolean =>
    this.#ask(`file ${file}`, () => this.#sys.stat(file)?.isFile() ?? false);

  readonly directoryExists = (directory: string): boolean =>
    this.#ask(`directory ${directory}`, () => this.#sys.stat(directory)?.isDirectory() ?? false);

  readonly getDirectories = (directory: string): string[] =>
    this.#ask(`directories ${directory}`, () => this.#sys.getDirectories(directory));

  readonly readDirectory: System['readDirectory'] = (...args) =>
    this.#ask(`files ${JSON.stringify(args)}`, () => this.#sys.readDirectory(...args));

  readonly realpath = (file: string): string => this.#ask(`link ${file}`, () => this.#sys.realpath(file));

  /** The project's own files that were read. */
  ownFiles(): string[] {
    return [...this.#texts.keys()].filter((file) => !inPackage(file)).map((file) => path.resolve(file));
  }

  /** Looks again. `edited` has the old text of files that differ; `moved` means that some have come or gone. */
  changes(sys: System): { edited: Map<string, string | undefined>; moved: boolean } {
    this.#sys = sys;
    const edited = new Map<string, string | undefined>();
    for (const [file, { text, stamp }] of this.#texts) {
      // Packages hold thousands of declaration files, and only a package manager writes them.
      if (stamp && inPackage(file) ? this.#sys.stampOf(file) === stamp : this.#sys.readFile(file) === text)
        continue;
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
