import type { Failure } from '../../model/errors.js';
import type { RootId } from '../../model/manifest.js';
import { packageMismatch, type TargetPackages, type Versions } from '../../model/packages.js';
import { type FromAgent, maxReported } from '../../protocol/messages.js';
import type { OfferFrames } from './offer.js';

interface Known {
  found: TargetPackages | undefined;
  mismatch: Failure | undefined;
}

/** What one target has said of its packages, for its active generation and the one that it has prepared. */
export class PackageCheck {
  readonly #name: string;
  readonly #known = new Map<number, Known>();

  constructor(name: string) {
    this.#name = name;
  }

  mismatchOn(root: RootId | null): Failure | undefined {
    return root ? this.#known.get(root.generation)?.mismatch : undefined;
  }

  /** For a push of the code that the target runs already, which may have been built with other packages. */
  compare(root: RootId | null, built: Versions | undefined, strict: boolean): Failure | undefined {
    const known = root && this.#known.get(root.generation);
    return known ? this.#mismatch(built, known.found, strict) : undefined;
  }

  /** Returns the mismatch of the target's active root, if it is news. */
  greeted({ root, packages }: FromAgent<'hello'>, built: Versions | undefined): Failure | undefined {
    if (!root || this.#known.has(root.generation)) return undefined;
    const mismatch = this.#mismatch(built, packages, false);
    this.#known.set(root.generation, { found: packages, mismatch });
    return mismatch;
  }

  /** The answer with its mismatch as a warning, or under `strictPackages` as a refusal. */
  prepared(
    answer: FromAgent<'prepared'>,
    offer: Pick<OfferFrames, 'packages' | 'strictPackages'>,
  ): FromAgent<'prepared' | 'refused'> {
    const { turn, root, previous, packages, warnings } = answer;
    const mismatch = this.#mismatch(offer.packages, packages, offer.strictPackages ?? false);
    if (mismatch && offer.strictPackages) return { type: 'refused', turn, failure: mismatch };
    for (const generation of this.#known.keys())
      if (generation !== previous?.generation) this.#known.delete(generation);
    this.#known.set(root.generation, { found: packages, mismatch });
    return mismatch ? { ...answer, warnings: [mismatch, ...warnings].slice(0, maxReported) } : answer;
  }

  #mismatch(
    built: Versions | undefined,
    found: TargetPackages | undefined,
    strict: boolean,
  ): Failure | undefined {
    const mismatch = packageMismatch(this.#name, built, found, strict);
    return mismatch && { ...mismatch, target: this.#name };
  }
}
