import { data, either, type Known } from './values.js';

/** Up to this many names are found sooner by comparing than by hashing. */
const maxSearched = 8;

/** The variables of one function or block, with all that each may hold. */
export class Scope {
  readonly outer: Scope | undefined;
  readonly #names: readonly string[];
  readonly #indexes: Map<string, number> | undefined;
  readonly #values: Known[];

  constructor(names: readonly string[], outer: Scope | undefined) {
    this.outer = outer;
    this.#names = names;
    this.#values = names.map(() => data);
    if (names.length <= maxSearched) return;
    this.#indexes = new Map();
    for (let at = 0; at < names.length; at++) this.#indexes.set(names[at]!, at);
  }

  /** Undefined for a name that is not declared here. */
  get(name: string): Known | undefined {
    const at = this.#indexOf(name);
    return at === -1 ? undefined : this.#values[at];
  }

  add(name: string, value: Known): void {
    const at = this.#indexOf(name);
    this.#values[at] = either(this.#values[at]!, value);
  }

  #indexOf(name: string): number {
    return this.#indexes ? (this.#indexes.get(name) ?? -1) : this.#names.indexOf(name);
  }
}
