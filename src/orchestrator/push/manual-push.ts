// The handles that embedders hold between steps. A handle is known by its identity, so a copy is refused.
import { deferred } from '../../model/clock.js';
import type { Digest } from '../../model/digest.js';
import { RootswapError } from '../../model/errors.js';
import { checkNumber } from '../../model/options.js';
import type { Changes, PushResult } from '../../model/push.js';
import type { Generations } from '../generations/generations.js';
import type { Pusher, Source, SourceOptions } from './pusher.js';
import type { Undecided } from './request.js';

/** A candidate that every participant has prepared. It blocks other pushes until it is decided. */
export interface PreparedCandidate {
  readonly generation: number;
  readonly digest: Digest;
  /** This manifest is active already. Committing it changes no code. */
  readonly unchanged: boolean;
  readonly changes: Changes;
  readonly targets: readonly string[];
}

/** Keeps a generation's artifacts in the orchestrator, so that it can be rolled back to. */
export interface GenerationPin {
  readonly generation: number;
  readonly digest: Digest;
}

/** One registry in one term, as far as pins need it. */
interface PinHolder {
  readonly name: string;
  readonly term: { readonly valid: boolean };
  readonly generations: Pick<Generations, 'ask' | 'require' | 'releasePin' | 'save'>;
  brokenError(): RootswapError;
}

const stale = (what: string): RootswapError =>
  new RootswapError(
    'stale-handle',
    'begin',
    `That ${what} is a copy, has been used already, or is from another registry or an earlier epoch.`,
  );

export class ManualPush {
  readonly #pusher: Pick<Pusher, 'push'>;
  readonly #candidates = new WeakMap<
    object,
    {
      undecided: Undecided | undefined;
      outcome: Promise<PushResult>;
      keepInputs: (() => Promise<void>) | undefined;
    }
  >();
  readonly #pins = new WeakMap<object, { holder: PinHolder; pin: number }>();

  constructor(pusher: Pick<Pusher, 'push'>) {
    this.#pusher = pusher;
  }

  async prepare(source: Source, options: SourceOptions): Promise<PreparedCandidate> {
    const prepared = deferred<Undecided>();
    let keepInputs: (() => Promise<void>) | undefined;
    const outcome = this.#pusher.push(source, options, {
      onPrepared: prepared.resolve,
      onOnlyInputs: (keep) => (keepInputs = keep),
    });
    const first = await Promise.race([prepared.promise, outcome]);
    // A push that changes nothing has its outcome without ever being prepared.
    const undecided = 'decide' in first ? first : undefined;
    const { generation, digest } = first;
    const targets = undecided?.targets ?? [];
    const handle = Object.freeze({
      generation,
      digest,
      unchanged: !undecided,
      changes: first.changes,
      targets,
    });
    this.#candidates.set(handle, { undecided, outcome, keepInputs });
    return handle;
  }

  async commit(handle: PreparedCandidate): Promise<PushResult> {
    return this.#decide(handle, 'commit');
  }

  async discard(handle: PreparedCandidate): Promise<void> {
    // The push rejects once it is discarded, for whatever cause. To this caller that is success.
    await this.#decide(handle, 'discard').catch(() => {});
  }

  pin(holder: PinHolder, generation: number | undefined): GenerationPin {
    const { generations } = holder;
    if (generation !== undefined) checkNumber('generation', generation, 1, 'begin');
    const outcome = generations.ask({ type: 'pin', generation });
    if (outcome.result === 'broken') throw holder.brokenError();
    if (outcome.result === 'no-active-generation') {
      throw new RootswapError('no-generation', 'begin', `Nothing has been pushed to ${holder.name}.`);
    }
    if (outcome.result !== 'ok') {
      throw new RootswapError('unknown-generation', 'begin', `Generation ${generation} is not retained.`);
    }
    const { digest } = generations.require(outcome.generation!);
    const handle = Object.freeze({ generation: outcome.generation!, digest });
    this.#pins.set(handle, { holder, pin: outcome.pin! });
    return handle;
  }

  release(handle: GenerationPin): Digest[] {
    const { holder, pin } = this.#pinOf(handle);
    this.#pins.delete(handle);
    const { released = [] } = holder.generations.releasePin(pin);
    holder.generations.save().catch(() => {});
    return [...released];
  }

  retainUnknown(handle: GenerationPin): void {
    const { holder, pin } = this.#pinOf(handle);
    holder.generations.ask({ type: 'retain-unknown', pin });
  }

  #pinOf(handle: GenerationPin): { holder: PinHolder; pin: number } {
    const found = this.#pins.get(handle);
    if (!found?.holder.term.valid) throw stale('pin');
    return found;
  }

  #decide(handle: PreparedCandidate, type: 'commit' | 'discard'): Promise<PushResult> {
    const found = this.#candidates.get(handle);
    if (!found) throw stale('candidate');
    this.#candidates.delete(handle);
    found.undecided?.decide(type);
    return type === 'commit' && found.keepInputs
      ? found.keepInputs().then(() => found.outcome)
      : found.outcome;
  }
}
