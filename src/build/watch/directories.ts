import fs from 'node:fs';
import path from 'node:path';
import { errnoOf } from '../scan.js';

/**
 * One plain `fs.watch` for each directory. On Linux, Node's recursive mode watches file by file in
 * JavaScript, node_modules included, and loses a file once a save has replaced it by renaming.
 */
export class Directories {
  /** True when the system refused a watch, as it does past its limit, so that changes can go unreported. */
  incomplete = false;
  readonly #watchers = new Map<string, { watcher: fs.FSWatcher; round: number }>();
  readonly #changed: (file: string | undefined) => void;
  #round = 0;
  #closed = false;

  /** `changed` gets undefined when something changed and the system cannot say what. */
  constructor(changed: (file: string | undefined) => void) {
    this.#changed = changed;
  }

  /** Starts a round. A directory may have been replaced under its old name, so each is watched afresh. */
  begin(): void {
    this.#round++;
    this.incomplete = false;
  }

  readonly watch = (directory: string): void => {
    const old = this.#watchers.get(directory);
    if (this.#closed || old?.round === this.#round) return;
    try {
      const watcher = fs.watch(directory, (_event, name) =>
        this.#changed(name === null ? undefined : path.join(directory, name)),
      );
      watcher.on('error', () => this.#changed(undefined));
      this.#watchers.set(directory, { watcher, round: this.#round });
      // Only now, so that there is no moment without a watch.
      old?.watcher.close();
    } catch (error) {
      if (errnoOf(error) !== 'ENOENT') this.incomplete = true;
    }
  };

  has(directory: string): boolean {
    return this.#watchers.has(directory);
  }

  /** Lets go of the directories that this round did not ask for. */
  prune(): void {
    for (const [directory, { watcher, round }] of this.#watchers) {
      if (round === this.#round) continue;
      watcher.close();
      this.#watchers.delete(directory);
    }
  }

  close(): void {
    this.#closed = true;
    this.begin();
    this.prune();
  }
}
