import { type Entry, weightOf } from './types.js';
import { apply, copyFeedState, emptyFeedState, type FeedState } from './state.js';

const defaultLogWeight = 30_000;

/** The latest entries, and the state at each of them. Older ones are folded into `base`, so its size is bounded. */
export class Log {
  /** The state before the first entry that is kept. */
  readonly base: FeedState;
  /** The state after the last. */
  readonly head: FeedState;
  entries: Entry[] = [];
  readonly #maxWeight: number;
  #weight = 0;
  #visited: { index: number; state: FeedState } | undefined;

  constructor(base = emptyFeedState(), maxWeight = defaultLogWeight) {
    this.base = copyFeedState(base);
    this.head = copyFeedState(base);
    this.#maxWeight = maxWeight;
  }

  add(entries: readonly Entry[]): void {
    for (const entry of entries) {
      // Skip an event, because the snapshot entry that follows carries it too.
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

  /** The state just after an entry. */
  at(index: number): FeedState {
    if (this.#visited?.index === index) return this.#visited.state;
    const from =
      this.#visited && this.#visited.index < index ? this.#visited : { index: -1, state: this.base };
    const state = copyFeedState(from.state);
    for (const entry of this.entries.slice(from.index + 1, index + 1)) apply(state, entry);
    this.#visited = { index, state };
    return state;
  }

  /** A copy that later entries leave alone. */
  freeze(): Log {
    const copy = new Log(this.base, Infinity);
    copy.entries = [...this.entries];
    Object.assign(copy.head, copyFeedState(this.head));
    return copy;
  }
}
