// The handles that embedders hold between steps. A handle is known by its identity, so a copy is refused.
import { deferred } from '../../model/clock.js';
import type { Digest } from '../../model/digest.js';
import { RootswapError } from '../../model/errors.js';
import { checkNumber } from '../../model/options.js';
import type { Changes, PushResult } from '../../model/push.js';
import type { Candidate } from './candidate.js';
import type { RegistrySession } from '../session.js';
import { namesOf } from './participants.js';
import type { Pusher, Source, SourceOptions } from './pusher.js';

/** A candidate that every participant has prepared. It blocks other pushes until it is decided. */
export interface PreparedCandidate {
  readonly generation: number;
  readonly digest: Digest;
  /** This manifest is active already. Committing it does nothing. */
  readonly unchanged: boolean;
  readonly changes: Changes;
  readonly targets: readonly string[];
}

/** Keeps a generation's artifacts in the orchestrator, so that it can be rolled back to. */
export interface GenerationPin {
  readonly generation: number;
  readonly digest: Digest;
}

const stale = (what: string): RootswapError =>
  new RootswapError(
    'stale-handle',
    'begin',
    `That ${what} is a copy, has been used already, or is from another registry or an earlier epoch.`,
  );

export class ManualPush {
  readonly #pusher: Pusher;
  readonly #candidates = new WeakMap<
    object,
    { attempt: Candidate | undefined; outcome: Promise<PushResult> }
  >();
  readonly #pins = new WeakMap<object, { live: RegistrySession; pin: number }>();

  constructor(pusher: Pusher) {
    this.#pusher = pusher;
  }

  async prepare(source: Source, options: SourceOptions): Promise<PreparedCandidate> {
    const prepared = deferred<Candidate>();
    const outcome = this.#pusher.push(source, options, { decide: prepared.resolve });
    const first = await Promise.race([prepared.promise, outcome]);
    const attempt = 'offering' in first ? first : undefined;
    const { generation, digest } = 'offering' in first ? first.offering.root : first;
    const targets = namesOf(attempt?.participants.present ?? []);
    const handle = Object.freeze({
      generation,
      digest,
      unchanged: !attempt,
      changes: first.changes,
      targets,
    });
    this.#candidates.set(handle, { attempt, outcome });
    return handle;
  }

  async commit(handle: PreparedCandidate): Promise<PushResult> {
    return this.#decide(handle, 'commit');
  }

  async discard(handle: PreparedCandidate): Promise<void> {
    // However it came to be discarded, that is what was asked for.
    await this.#decide(handle, 'discard').catch(() => {});
  }

  pin(live: RegistrySession, generation: number | undefined): GenerationPin {
    const { generations } = live;
    if (generation !== undefined) checkNumber('generation', generation, 1, 'begin');
    const outcome = generations.ask({ type: 'pin', generation });
    if (outcome.result === 'broken') throw live.brokenError();
    if (outcome.result === 'no-active-generation') {
      throw new RootswapError('no-generation', 'begin', `Nothing has been pushed to ${live.name}.`);
    }
    if (outcome.result !== 'ok') {
      throw new RootswapError('unknown-generation', 'begin', `Generation ${generation} is not retained.`);
    }
    const { digest } = generations.require(outcome.generation!);
    const handle = Object.freeze({ generation: outcome.generation!, digest });
    this.#pins.set(handle, { live, pin: outcome.pin! });
    return handle;
  }

  release(handle: GenerationPin): Digest[] {
    const { live, pin } = this.#pinOf(handle);
    this.#pins.delete(handle);
    const { released = [] } = live.generations.releasePin(pin);
    live.generations.save().catch(() => {});
    return [...released];
  }

  retainUnknown(handle: GenerationPin): void {
    const { live, pin } = this.#pinOf(handle);
    live.generations.ask({ type: 'retain-unknown', pin });
  }

  #pinOf(handle: GenerationPin): { live: RegistrySession; pin: number } {
    const found = this.#pins.get(handle);
    if (!found?.live.term.valid) throw stale('pin');
    return found;
  }

  #decide(handle: PreparedCandidate, type: 'commit' | 'discard'): Promise<PushResult> {
    const found = this.#candidates.get(handle);
    if (!found) throw stale('candidate');
    this.#candidates.delete(handle);
    found.attempt?.tell({ type });
    return found.outcome;
  }
}
