import { type Entry, weightOf } from './types.js';
import { apply, copyWorld, emptyWorld, type FeedState } from './state.js';

const defaultLogWeight = 30_000;

/** The latest entries, and the world at each of them. Older ones are folded into `base`, so its size is bounded. */
export class Log {
  /** The world before the first entry that is kept. */
  readonly base: FeedState;
  /** The world after the last. */
  readonly head: FeedState;
  entries: Entry[] = [];
  readonly #maxWeight: number;
  #weight = 0;
  #visited: { index: number; world: FeedState } | undefined;

  constructor(base = emptyWorld(), maxWeight = defaultLogWeight) {
    this.base = copyWorld(base);
    this.head = copyWorld(base);
    this.#maxWeight = maxWeight;
  }

  add(entries: readonly Entry[]): void {
    for (const entry of entries) {
      // Its snapshot repeats it.
      if (entry.type === '@xstate.event') continue;
      apply(this.head, entry);
      this.entries.push(entry);
      this.#weight += weightOf(entry);
    }
    if (this.#weight <= this.#maxWeight) return;
    // A twentieth at a time, so that the list is not copied for each entry.
    let folded = 0;
    while (this.#weight > this.#maxWeight * 0.95 && folded < this.entries.length - 1) {
      const entry = this.entries[folded++]!;
      apply(this.base, entry);
      this.#weight -= weightOf(entry);
    }
    this.entries = this.entries.slice(folded);
    this.#visited = undefined;
  }

  /** The world just after an entry. */
  at(index: number): FeedState {
    if (this.#visited?.index === index) return this.#visited.world;
    const from =
      this.#visited && this.#visited.index < index ? this.#visited : { index: -1, world: this.base };
    const world = copyWorld(from.world);
    for (const entry of this.entries.slice(from.index + 1, index + 1)) apply(world, entry);
    this.#visited = { index, world };
    return world;
  }

  /** A copy that later entries leave alone. */
  freeze(): Log {
    const copy = new Log(this.base, Infinity);
    copy.entries = [...this.entries];
    Object.assign(copy.head, copyWorld(this.head));
    return copy;
  }
}
