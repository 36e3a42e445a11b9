import { clip, type Failure, maxMessageLength } from '../../model/errors.js';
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
    offer: Pick<OfferFrames, 'packages' | 'strictPackages' | 'firstFound'>,
  ): FromAgent<'prepared' | 'refused'> {
    const { turn, root, previous, packages, warnings } = answer;
    const mismatch = this.#mismatch(offer.packages, packages, offer.strictPackages ?? false);
    if (mismatch && offer.strictPackages) return { type: 'refused', turn, failure: mismatch };
    for (const generation of this.#known.keys())
      if (generation !== previous?.generation) this.#known.delete(generation);
    this.#known.set(root.generation, { found: packages, mismatch });
    const more = [mismatch, this.#disagreement(offer, packages)].filter((failure) => failure !== undefined);
    return more.length > 0 ? { ...answer, warnings: [...more, ...warnings].slice(0, maxReported) } : answer;
  }

  /** Code from memory has no installed packages to record, so its targets are compared with each other. */
  #disagreement(
    { packages: built = {}, firstFound }: Pick<OfferFrames, 'packages' | 'firstFound'>,
    found: TargetPackages = {},
  ): Failure | undefined {
    const target = this.#name;
    const differences: string[] = [];
    for (const [name, { installed, loaded }] of Object.entries(found)) {
      const version = loaded ?? installed;
      if (version === null || Object.hasOwn(built, name)) continue;
      const first = firstFound?.get(name);
      if (!first || first.target === target) firstFound?.set(name, { target, version });
      else if (first.version !== version)
        differences.push(
          `${name} ${version}, but ${first.target} loaded the same code with ${first.version}`,
        );
    }
    if (differences.length === 0) return undefined;
    const message = clip(`${target} has ${differences.join('; it has ')}.`, maxMessageLength);
    return { code: 'package-mismatch', phase: 'prepare', message, target };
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
