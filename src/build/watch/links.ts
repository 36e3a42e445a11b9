import path from 'node:path';
import { RootswapError } from '../../model/errors.js';
import { notPushed } from '../../model/origin.js';
import { digestOfPackage } from '../linked.js';
import { Directories } from './directories.js';

/** A save is several writes, and a compiler's output many. */
const stillMs = 100;

interface Link {
  name: string;
  root: string;
  digest: string;
}

/** Watches the linked packages that a folder imports, to say why an edit to one is not pushed. */
export class Links {
  readonly #warn: (warning: RootswapError) => void;
  readonly #links = new Map<string, Link>();
  readonly #directories = new Directories(() => {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#compare(), stillMs);
  });
  #timer: NodeJS.Timeout | undefined;

  constructor(warn: (warning: RootswapError) => void) {
    this.#warn = warn;
  }

  /** Reads the package only the first time, so that a save in the folder does not wait for that. */
  digestOf(directory: string, name: string, root: string): string {
    if (!this.#links.has(directory)) {
      const digest = digestOfPackage(directory, root, this.#directories.watch);
      this.#links.set(directory, { name, root, digest });
    }
    return this.#links.get(directory)!.digest;
  }

  close(): void {
    this.#directories.close();
    clearTimeout(this.#timer);
  }

  #compare(): void {
    this.#directories.begin();
    for (const [directory, link] of this.#links) {
      const before = link.digest;
      link.digest = digestOfPackage(directory, link.root, this.#directories.watch);
      if (link.digest === before) continue;
      const from = path.relative(link.root, directory).replaceAll(path.sep, '/');
      this.#warn(RootswapError.from(notPushed(link.name, from, true)));
    }
    this.#directories.prune();
  }
}
