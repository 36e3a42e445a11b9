import fs from 'node:fs';
import path from 'node:path';
import { errnoOf, inside } from '../scan.js';

/**
 * One plain `fs.watch` for each directory. On Linux, Node's recursive mode watches file by file in
 * JavaScript, node_modules included, and loses a file once a save has replaced it by renaming. Where the
 * system needs it, one recursive watch stands in for all those inside the folder.
 */
export class Directories {
  /** True when the system refused a watch, as it does past its limit, so that changes can go unreported. */
  incomplete = false;
  readonly #watchers = new Map<string, { watcher: fs.FSWatcher | undefined; round: number }>();
  readonly #changed: (file: string | undefined) => void;
  /** The directory whose watch is recursive, if any. */
  #tree: string | undefined;
  #round = 0;
  #closed = false;

  /** `changed` gets undefined when something changed and the system cannot say what. */
  constructor(changed: (file: string | undefined) => void) {
    this.#changed = changed;
  }

  /** Starts a round. A directory may have been replaced under its old name, so each is watched afresh. */
  begin(tree?: string): void {
    this.#tree = tree;
    this.#round++;
    this.incomplete = false;
  }

  readonly watch = (directory: string): void => {
    const old = this.#watchers.get(directory);
    if (this.#closed || old?.round === this.#round) return;
    try {
      const covered = this.#tree !== undefined && inside(this.#tree, directory) !== undefined;
      const watcher = covered ? undefined : this.#open(directory);
      this.#watchers.set(directory, { watcher, round: this.#round });
      // Close the old watcher after opening the new one, so that the directory is never unwatched.
      old?.watcher?.close();
    } catch (error) {
      if (errnoOf(error) !== 'ENOENT') this.incomplete = true;
    }
  };

  #open(directory: string): fs.FSWatcher {
    const recursive = directory === this.#tree;
    const watcher = fs.watch(directory, { recursive }, (event, name) => {
      if (name === null) return this.#changed(undefined);
      const file = path.join(directory, name);
      // A recursive watch also reports node_modules and the like, and a directory whenever a file in it changes.
      if (recursive && (!this.has(path.dirname(file)) || (event === 'change' && this.has(file)))) return;
      this.#changed(file);
    });
    return watcher.on('error', () => this.#changed(undefined));
  }

  has(directory: string): boolean {
    return this.#watchers.has(directory);
  }

  /** Lets go of the directories that this round did not ask for. */
  prune(): void {
    for (const [directory, { watcher, round }] of this.#watchers) {
      if (round === this.#round) continue;
      watcher?.close();
      this.#watchers.delete(directory);
    }
  }

  close(): void {
    this.#closed = true;
    this.begin();
    this.prune();
  }
}
