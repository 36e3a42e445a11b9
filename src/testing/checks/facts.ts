// checks/ tests the promises of docs/guarantees.md after each step of a simulation.
import type { Member } from '../../orchestrator/fleet/membership.js';
import { RootswapError } from '../../model/errors.js';
import type { Digest } from '../../model/digest.js';
import type { PushResult } from '../../model/push.js';
import type { Write } from '../../store/store.js';
import type { StoreWitness } from '../database.js';
import type { Simulation } from '../simulation.js';

/** What the wire has shown of one incarnation. */
export interface Incarnation {
  name: string;
  holdsWithoutLease: boolean;
  answeredAt: number;
  /** It left, or another took its name and it does not hold, so its membership may end at once. */
  free: boolean;
  evicted(): void;
}

/** A target refused a generation, or was told to drop it. A push must then never commit it. */
interface Objection {
  promise: 'P2' | 'P4';
  target: string;
  what: string;
  /** The target found an error in the code, which only a forced rollback may pass. */
  outright: boolean;
}

/** What really happened in the store, against which every claim is checked. */
export class Facts implements StoreWitness {
  readonly commits = new Map<number, { digest: Digest; key: string }>();
  /** The last commit; 0 for none. */
  last = 0;
  /** The generations that were pushed with a barrier, oldest first. */
  readonly barriers: number[] = [];
  /** The highest generation that a caller was told is committed. */
  confirmed = 0;
  readonly members = new Map<string, Member>();
  /** Incarnations whose membership a leader has ended at some time. */
  readonly givenUp = new Set<string>();
  readonly incarnations = new Map<string, Incarnation>();
  readonly leases = new Map<number, { takenAt: number; endsAt: number }>();
  /** Generations whose commit the store has been asked for. */
  readonly decided = new Set<number>();
  /** The keys of rollbacks that were asked for with `force`. */
  readonly forced = new Set<string>();
  /** `name generation` for each activation. */
  readonly activations = new Set<string>();
  /** The keys of pushes that are known to have asked for no canary. */
  readonly plain = new Set<string>();
  /** How many operations a candidate has served. */
  triedOperations = 0;
  /** Told of each write that lands. */
  onWrite: ((write: Write) => void) | undefined;
  readonly #simulation: Simulation;
  readonly #objections = new Map<number, Objection[]>();
  readonly #retained = new Set<number>();
  readonly #refusedKeys = new Set<string>();
  readonly #followed = new Set<string>();
  /** A repeat that is turned away says nothing of the first push with its key. */
  readonly #repeated = new Set<string>();

  constructor(simulation: Simulation) {
    this.#simulation = simulation;
  }

  /** The newest barrier that `generation` lies at or beyond; 0 for none. */
  barrierOf(generation: number): number {
    return this.barriers.findLast((barrier) => barrier <= generation) ?? 0;
  }

  object(generation: number, objection: Objection): void {
    this.#objections.set(generation, [...(this.#objections.get(generation) ?? []), objection]);
  }

  leased(epoch: number, leaseMs: number): void {
    const { now } = this.#simulation.time;
    this.leases.set(epoch, { takenAt: this.leases.get(epoch)?.takenAt ?? now, endsAt: now + leaseMs });
  }

  asked({ commit, remove = [] }: Write): void {
    // The leader has given up on them, whether or not the store comes to hear of it.
    for (const { kind, id } of remove) {
      if (kind !== 'member') continue;
      this.givenUp.add(id);
      this.incarnations.get(id)?.evicted();
    }
    if (commit) this.decided.add(commit.generation.generation);
  }

  written(epoch: number, write: Write): void {
    const simulation = this.#simulation;
    const { commit, push, drop = [], put = [], remove = [] } = write;
    if (!this.leases.has(epoch) || this.leases.has(epoch + 1)) {
      simulation.violated('P6', `The store took a write from epoch ${epoch}, which was over.`);
    }
    if (commit) this.#commit(commit.generation, push!);
    for (const generation of drop) {
      if (
        [...this.commits.keys()].slice(-simulation.settings.keep).includes(generation) &&
        this.#retained.has(generation)
      ) {
        simulation.violated(
          'P5',
          `The store was told to forget generation ${generation}, which is retained.`,
        );
      }
    }
    for (const { generation, retention } of write.retain ?? []) {
      if (retention === 'none') this.#retained.delete(generation);
    }
    for (const { kind, id, value } of put) if (kind === 'member') this.members.set(id, value as Member);
    for (const { kind, id } of remove) if (kind === 'member') this.#removeMember(epoch, id);
    this.onWrite?.(write);
  }

  /** Checks what a push's caller is told. */
  follow(key: string, outcome: Promise<PushResult>): void {
    const simulation = this.#simulation;
    outcome.then(
      ({ generation, digest, targets }) => {
        if (this.commits.get(generation)?.digest !== digest) {
          simulation.violated(
            'P3',
            `Push ${key} was confirmed as generation ${generation}, which the store lacks.`,
          );
        }
        this.confirmed = Math.max(this.confirmed, generation);
        const guessed = targets.find((name) => !this.activations.has(`${name} ${generation}`));
        if (guessed) simulation.violated('P4', `Push ${key} says that ${guessed} swapped, and it did not.`);
      },
      (error: unknown) => {
        if (!(error instanceof RootswapError) || error.code === 'internal') {
          return simulation.violated('bug', `Push ${key} threw ${String(error)}`);
        }
        simulation.trace?.(`push ${key} fails: ${error.message}`);
        if (error.code === 'outcome-unknown' || this.#repeated.has(key)) return;
        this.#refusedKeys.add(key);
        if (this.#isCommitted(key))
          simulation.violated('P4', `Push ${key} is committed, yet failed: ${error.message}`);
      },
    );
    if (this.#followed.has(key)) this.#repeated.add(key);
    this.#followed.add(key);
    this.#refusedKeys.delete(key);
  }

  #isCommitted(key: string): boolean {
    return [...this.commits.values()].some((commit) => commit.key === key);
  }

  #commit(
    { generation, digest }: { generation: number; digest: Digest },
    { key, kind, barrier, inDoubt: participants }: NonNullable<Write['push']>,
  ) {
    const simulation = this.#simulation;
    for (const { promise, target, what, outright } of this.#objections.get(generation) ?? []) {
      const leftBehind = kind !== 'push' && !barrier && !participants.includes(target);
      if (leftBehind && (!outright || this.forced.has(key))) continue;
      simulation.violated(promise, `Generation ${generation} was committed, although ${target} ${what}.`);
    }
    if (this.#refusedKeys.has(key))
      simulation.violated('P4', `Push ${key} failed, and was committed afterwards.`);
    if (this.#isCommitted(key)) simulation.violated('P6', `Push ${key} was committed twice.`);
    this.commits.set(generation, { digest, key });
    this.#retained.add(generation);
    this.last = generation;
    if (barrier) this.barriers.push(generation);
  }

  #removeMember(epoch: number, id: string): void {
    const { time, settings } = this.#simulation;
    const known = this.incarnations.get(id);
    if (!this.members.delete(id) || !known) return;
    known.evicted();
    const since = Math.max(known.answeredAt, this.leases.get(epoch)!.takenAt);
    if (known.free || time.now >= since + settings.leaseMs + settings.drainTimeoutMs) return;
    this.#simulation.violated(
      'P8',
      `${known.name} was evicted after ${time.now - since} ms, within its lease and drain.`,
    );
  }
}
