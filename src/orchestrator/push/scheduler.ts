// This folder takes a push from its call to its outcome: pusher.ts hands it to the current term's scheduler,
// which starts a candidate when its turn comes. It imports generations/, actors.ts, settings.ts and the fleet's
// interfaces, and is given everything else.
import { type Actor, fromCallback } from 'xstate';
import { bindChart, type PortOf } from '../../../machines/port.js';
import type { PushNeeds, SchedulerFacts } from '../../../machines/push-queue.js';
import { type Dismissal, type SchedulerEvent, schedulerMachine } from '../../../machines/scheduler.js';
import type { LifecycleState, RegistryEvents, WaitingPush } from '../../model/api.js';
import type { Artifact } from '../../model/artifact.js';
import { type Clock, deferred } from '../../model/clock.js';
import type { Digest } from '../../model/digest.js';
import type { Emitter } from '../../model/emitter.js';
import { type Failure, RootswapError, toFailure } from '../../model/errors.js';
import type { Manifest } from '../../model/manifest.js';
import { linkedWarnings } from '../../model/origin.js';
import type { Versions } from '../../model/packages.js';
import type { PushRecord } from '../../model/push.js';
import { maxReported } from '../../protocol/messages.js';
import type { Write } from '../../store/store.js';
import type { Actors } from '../actors.js';
import type { FleetCounts } from '../fleet/listener.js';
import type { CandidateListener } from './candidate-effects.js';
import { overruled, patchOverruled, rolledBack } from './causes.js';
import { explainNoPlan, type History, type NumberedPlan, planOf } from './plan.js';
import { type Ending, type PendingPush, type PushRequest, recordOf, resultOf } from './request.js';
import { describeWait, explainTimeout, type Roster } from './shortage.js';

/** A candidate, as its scheduler sees it. */
interface Scheduled<Target> {
  readonly generation: number;
  /** The top-level state of its statechart. */
  readonly state: string;
  includes(target: Target): boolean;
  start(): void;
  recover(): void;
  finish(why: Failure): Promise<void>;
  interrupt(why: Failure): void;
}

/** The states of a candidate that come before its hold and its commit. */
const undecided = ['staging', 'preparing', 'prepared', 'trying'];

interface SchedulerNeeds<Candidate, Target> {
  registry: string;
  clock: Pick<Clock, 'now'>;
  actors: Pick<Actors, 'create' | 'stop'>;
  events: Pick<Emitter<RegistryEvents>, 'emit'>;
  term: { readonly valid: boolean; crashed(error: unknown): void };
  fleet: Roster & {
    readonly counts: FleetCounts;
    readonly owed: ReadonlySet<Target>;
    readonly newcomers: { defer(): void; admit(): void };
    /** Tells each target that is owed an answer to resume, or starts its catch-up. */
    answer(targets?: Iterable<Target>): void;
    /** Stops the catch-ups that retry a generation which has failed before. */
    preempt(): void;
  };
  generations: History & {
    readonly state: LifecycleState;
    digests(): Record<number, string>;
    begin(manifest: Manifest): { generation: number; fresh: ReadonlySet<Digest> };
    recover(): void;
    save(write: Write): Promise<void>;
    amend(inputs: Artifact, push: PushRecord | undefined): Promise<void>;
  };
  /** Whether the store certainly did not change, after a write failed with this error. */
  isDefinite(error: unknown): boolean;
  brokenError(): RootswapError;
  /** How the targets' packages differ from those of a build of the code that they run. */
  comparePackages(built: Versions | undefined, strict: boolean): Failure[];
  /** The names of the targets that run another generation, or none. */
  notRunning(generation: number): string[];
  createCandidate(push: PendingPush, plan: NumberedPlan, listener: CandidateListener): Candidate;
}

interface SchedulerPort {
  requestFacts(): void;
  answerTargets(): void;
  answerBystanders(): void;
  deferNewcomers(): void;
  admitNewcomers(): void;
  preemptCatchUps(): void;
  recoverRegistry(): void;
  endRunning(canary: boolean): void;
  announceWait(id: number): void;
  applyPatch(id: number): void;
  beginPush(id: number): void;
  dismissPush(id: number, why: Dismissal): void;
  returnQueue(): void;
}

const schedulerChart = bindChart((of: PortOf<SchedulerPort>) =>
  schedulerMachine.provide({
    actors: { beginPush: fromCallback((args) => of(args).beginPush(args.input.id)) },
    actions: {
      requestFacts: (args) => of(args).requestFacts(),
      answerTargets: (args) => of(args).answerTargets(),
      answerBystanders: (args) => of(args).answerBystanders(),
      deferNewcomers: (args) => of(args).deferNewcomers(),
      admitNewcomers: (args) => of(args).admitNewcomers(),
      preemptCatchUps: (args) => of(args).preemptCatchUps(),
      recoverRegistry: (args) => of(args).recoverRegistry(),
      endRunning: (args) => of(args).endRunning(args.context.running!.canary ?? false),
      announceWait: (args, { id }) => of(args).announceWait(id),
      applyPatch: (args, { id }) => of(args).applyPatch(id),
      dismissPush: (args, { id, why }) => of(args).dismissPush(id, why),
      returnQueue: (args) => of(args).returnQueue(),
    },
  }),
);

/** Runs one registry's scheduler statechart for one term, and carries out what it decides. */
export class Scheduler<Candidate extends Scheduled<Target>, Target> {
  /** From its generation number until it is confirmed or discarded. */
  candidate: Candidate | undefined;
  readonly #needs: SchedulerNeeds<Candidate, Target>;
  readonly #actor: Actor<typeof schedulerMachine>;
  /** What the chart's queue must not hold, by the same ids: each push's code, and its caller's promise. */
  readonly #pending = new Map<number, PendingPush>();
  /** A series goes by the id of its first push. */
  readonly #series = new WeakMap<object, number>();
  /** Artifacts that the last discarded candidate left staged on targets. */
  #staged: ReadonlySet<Digest> = new Set();
  /** What a forced rollback tells the push under way. */
  #overruled = overruled;
  #lastId = 0;
  #bystandersDue = false;

  constructor(needs: SchedulerNeeds<Candidate, Target>) {
    const { actors, registry, fleet, term } = needs;
    this.#needs = needs;
    const port: SchedulerPort = {
      requestFacts: () => queueMicrotask(() => this.#sendFacts()),
      answerTargets: () => fleet.answer(),
      answerBystanders: () => fleet.answer(this.#bystanders()),
      deferNewcomers: () => fleet.newcomers.defer(),
      admitNewcomers: () => fleet.newcomers.admit(),
      preemptCatchUps: () => fleet.preempt(),
      recoverRegistry: () => this.recover(),
      endRunning: (canary) => void this.candidate?.finish(canary ? rolledBack : this.#overruled),
      announceWait: (id) => this.#announceWait(id),
      applyPatch: (id) => void this.#applyPatch(id),
      beginPush: (id) => this.#begin(id),
      dismissPush: (id, why) => this.#dismiss(id, why),
      returnQueue: () => this.#returnQueue(),
    };
    const failed = (error: unknown): void => {
      term.crashed(error);
      this.#returnQueue();
    };
    const info = { registry, kind: 'scheduler', name: registry } as const;
    this.#actor = actors.create(schedulerChart, info, { input: {}, port, failed });
    this.#actor.start();
  }

  /** How many pushes have not begun. */
  get size(): number {
    return this.#pending.size;
  }

  /** The pushes that have not begun, oldest first. */
  waiting(): WaitingPush[] {
    const { fleet } = this.#needs;
    return this.#actor.getSnapshot().context.queue.map((push) => {
      const { key, kind, waitsFor } = push;
      return { key, kind, waitsFor, reason: describeWait(push, fleet, this.candidate?.generation) };
    });
  }

  run(request: PushRequest): Promise<Ending> {
    if (this.#actor.getSnapshot().status !== 'active') return Promise.resolve({ type: 'unbegun' });
    const id = ++this.#lastId;
    const ending = deferred<Ending>();
    this.#pending.set(id, { request, ending });
    this.#tell({ type: 'queue', push: this.#needsOf(id, request) });
    return ending.promise;
  }

  /**
   * The fleet or the registry changed. The chart hears of it only while it is listening, so a burst of changes
   * costs one event, and the steps of a push cost none.
   */
  changed(): void {
    const snapshot = this.#actor.getSnapshot();
    if (snapshot.hasTag('listening')) this.#tell({ type: 'changed' });
    else if (snapshot.hasTag('pushing') && this.#needs.fleet.counts.owed > 0 && !this.#bystandersDue) {
      this.#bystandersDue = true;
      queueMicrotask(() => this.#reportBystanders());
    }
  }

  /** Makes a broken registry ready without waiting for what is in doubt. */
  recover(): void {
    if (this.candidate) this.candidate.recover();
    else this.#needs.generations.recover();
  }

  /** Begins nothing more. Resolves once a push that can no longer be discarded has its outcome. */
  async finish(why: Failure): Promise<void> {
    this.#tell({ type: 'close' });
    await this.candidate?.finish(why);
  }

  end(why: Failure): void {
    this.#tell({ type: 'close' });
    this.candidate?.interrupt(why);
    this.#needs.actors.stop(this.#actor);
  }

  #tell(event: SchedulerEvent): void {
    if (this.#actor.getSnapshot().status === 'active') this.#actor.send(event);
  }

  #needsOf(id: number, { key, kind, manifest, patch, wanted, series, options }: PushRequest): PushNeeds {
    const { minTargets, barrier, force, waitTimeoutMs } = options;
    if (series && !this.#series.has(series)) this.#series.set(series, id);
    return {
      id,
      key,
      kind,
      digest: manifest?.digest ?? null,
      // What an earlier term made of a patch may be out of date.
      ...(patch && { patch: true, digest: null }),
      wanted: wanted ?? null,
      series: series ? this.#series.get(series)! : null,
      minTargets,
      barrier,
      force,
      ...(options.canary && { canary: true }),
      waitTimeoutMs,
    };
  }

  #sendFacts(): void {
    const { fleet, generations, term } = this.#needs;
    // A leader whose lease has run out must start nothing, and without facts the chart cannot.
    if (!this.#actor.getSnapshot().hasTag('checking') || !term.valid) return;
    const { committed } = generations;
    const facts: SchedulerFacts = {
      ...fleet.counts,
      broken: generations.state === 'broken',
      committed: committed ? { digest: committed.digest, undoTo: committed.undoTo } : null,
      retained: generations.digests(),
    };
    this.#tell({ type: 'facts', facts });
  }

  /** The targets that are owed an answer, and take no part in the push under way. */
  #bystanders(): Target[] {
    return [...this.#needs.fleet.owed].filter((target) => !this.candidate?.includes(target));
  }

  #reportBystanders(): void {
    this.#bystandersDue = false;
    const { candidate } = this;
    if (!candidate || !this.#needs.term.valid || this.#bystanders().length === 0) return;
    this.#tell({ type: 'bystanders', deciding: !undecided.includes(candidate.state) });
  }

  #announceWait(id: number): void {
    const { key, options, onWait } = this.#pending.get(id)!.request;
    this.#needs.events.emit('phase', { key, generation: null, phase: 'begin', targets: options.minTargets });
    onWait?.();
  }

  async #applyPatch(id: number): Promise<void> {
    const push = this.#pending.get(id)!;
    const attempt = (push.attempt = push.request.patch!.apply(this.#needs.generations.committed));
    const made = await attempt.catch((error: unknown) => toFailure(error, 'internal', 'build'));
    if (this.#pending.get(id)?.attempt !== attempt) return;
    if ('code' in made) push.unfit = made;
    else Object.assign(push.request, made);
    this.#tell({ type: 'applied', id, digest: 'code' in made ? null : made.manifest!.digest });
    this.changed();
  }

  #begin(id: number): void {
    const { generations } = this.#needs;
    const push = this.#pending.get(id)!;
    const plan = planOf(push.request, generations);
    const previous = generations.committed;
    const { generation, fresh } = generations.begin(plan.manifest);
    const unseen = new Set([...fresh].filter((digest) => !this.#staged.has(digest)));
    const listener: CandidateListener = {
      committed: () => this.#tell({ type: 'committed' }),
      finished: () => this.#tell({ type: 'finished' }),
      ended: (how) => {
        this.candidate = undefined;
        if (how === 'discarded') this.#staged = fresh;
      },
    };
    this.candidate = this.#needs.createCandidate(push, { ...plan, generation, previous, unseen }, listener);
    this.#overruled = push.request.patch ? patchOverruled : overruled;
    this.#pending.delete(id);
    this.candidate.start();
  }

  #dismiss(id: number, why: Dismissal): void {
    const { generations, clock } = this.#needs;
    const push = this.#pending.get(id)!;
    if (why === 'unchanged') this.#reportUnchanged(push);
    else {
      const previous = generations.committed?.generation ?? null;
      const failure = why === 'unfit' ? push.unfit! : this.#explain(push.request, why);
      const record = recordOf(push.request, clock.now(), { outcome: 'refused', previous, failure });
      push.ending.resolve({ type: 'refused', record });
    }
    this.#pending.delete(id);
  }

  #explain(request: PushRequest, why: Exclude<Dismissal, 'unchanged' | 'unfit'>): Failure {
    const { registry, fleet, generations } = this.#needs;
    switch (why) {
      case 'targets':
      case 'members':
      case 'push':
      case 'catch-ups':
        return explainTimeout(
          registry,
          { ...request.options, waitsFor: why },
          fleet,
          this.candidate?.generation,
        );
      case 'doubt':
        return this.#needs.brokenError().toJSON();
      case 'newer-save':
      case 'later-push': {
        const by = why === 'newer-save' ? 'A newer save' : 'A later push';
        return {
          code: 'superseded',
          phase: 'begin',
          message: `${by} took the place of this push while it waited.`,
        };
      }
      case 'not-retained':
        return explainNoPlan(request, registry, generations);
    }
  }

  #reportUnchanged({ request, ending }: PendingPush): void {
    const { generations, clock, events, registry } = this.#needs;
    const { generation, digest, origin, keptInputs } = generations.committed!;
    const { strictPackages = false } = request.options;
    const { packages } = (request.kind === 'push' ? request.origin : origin) ?? {};
    const mismatches = this.#needs.comparePackages(packages, strictPackages).slice(0, maxReported);
    if (strictPackages && mismatches[0]) {
      const refusal = { outcome: 'refused', previous: generation, failure: mismatches[0] } as const;
      return ending.resolve({ type: 'refused', record: recordOf(request, clock.now(), refusal) });
    }
    const warnings = [...linkedWarnings(origin, request.origin, true), ...mismatches];
    const behind = this.#needs.notRunning(generation);
    const record = recordOf(request, clock.now(), {
      outcome: 'unchanged',
      generation,
      previous: generation,
      digest,
      ...(behind.length > 0 && { behind }),
      ...(warnings.length > 0 && { warnings }),
    });
    const done = (): void => {
      events.emit('push', record);
      ending.resolve({ type: 'done', result: resultOf(registry, record) });
    };
    // The same code can come of other inputs, such as another declaration file, and the next patch must see those.
    const inputs =
      request.kind === 'push' ? request.inputs : planOf(request, generations).restores?.keptInputs;
    const fresh = inputs?.digest === keptInputs?.digest ? undefined : inputs;
    if (fresh && !request.onOnlyInputs) {
      return void generations.amend(fresh, record).then(done, (error: unknown) => {
        const failure = toFailure(error, 'store-unavailable', 'commit');
        const refused = { ...record, outcome: 'refused', generation: null, failure } as const;
        const definite = this.#needs.isDefinite(error);
        ending.resolve(
          definite ? { type: 'refused', record: refused } : { type: 'unknown', generation, failure },
        );
      });
    }
    if (fresh) request.onOnlyInputs!(this.#amendLater(fresh));
    // A caller that chose the key may repeat it, and must then get the same outcome.
    void (request.keyed ? generations.save({ push: record }).catch(() => {}) : Promise.resolve()).then(done);
  }

  /** For the embedder's `commit`. Nothing held other pushes back meanwhile, so any of them makes it stale. */
  #amendLater(inputs: Artifact): () => Promise<void> {
    const lastId = this.#lastId;
    const alone = this.#pending.size === 1;
    return async () => {
      if (alone && this.#lastId === lastId) return this.#needs.generations.amend(inputs, undefined);
      const message = 'Another push has come since that candidate was prepared. Prepare it again.';
      throw new RootswapError('stale-handle', 'commit', message);
    };
  }

  #returnQueue(): void {
    for (const { ending } of this.#pending.values()) ending.resolve({ type: 'unbegun' });
    this.#pending.clear();
  }
}
