import { assertEvent, fromPromise } from 'xstate';
import {
  type CandidateContext,
  type CandidateEvent,
  candidateMachine,
  type CandidatePhase,
} from '../../../machines/candidate.js';
import { bindChart, type PortOf } from '../../../machines/port.js';
import type { Clock } from '../../model/clock.js';
import type { Digest } from '../../model/digest.js';
import { type Failure, RootswapError, toFailure } from '../../model/errors.js';
import type { Logger } from '../../model/logger.js';
import { diffManifests, type ManifestChange } from '../../model/manifest.js';
import { linkedWarnings } from '../../model/origin.js';
import type { Changes } from '../../model/push.js';
import type { Write } from '../../store/store.js';
import type { TargetOffer } from '../fleet/offer.js';
import { artifactOf } from '../generations/admission.js';
import type { Generation } from '../generations/generations.js';
import { Trial, type TrialNeeds } from '../trial/trial.js';
import { withFigures } from '../trial/words.js';
import { explain } from './causes.js';
import type { OfferTerms } from './offer-encoder.js';
import { namesOf, type Participant, Participants } from './participants.js';
import { generationOf, type NumberedPlan } from './plan.js';
import { type Bystander, PushReport, type ReportNeeds } from './report.js';
import { changesOf, type PendingPush } from './request.js';

/** What a candidate's effects need from the rest of its registry. */
export interface EffectNeeds extends ReportNeeds, TrialNeeds {
  clock: Clock;
  logger: Logger;
  term: { readonly failure: Failure | undefined; invalidate(failure: Failure): void };
  generations: {
    save(write?: Write): Promise<void>;
    noteCommit(generation: Generation): void;
    confirm(): void;
    discard(generation: number): void;
    doubt(): void;
  };
  fleet: {
    readonly available: ReadonlySet<Participant>;
    /** Targets that wait to be told to resume, or to catch up. */
    readonly owed: ReadonlySet<Participant>;
    targets(): readonly Bystander[];
    /** Every connected target outside `swapped` is now behind. */
    committed(swapped: ReadonlySet<Participant>): void;
  };
  /** Whether the store certainly did not change, after a write failed with this error. */
  isDefinite(error: unknown): boolean;
  nextTurn(): number;
  encodeOffer(generation: Generation, terms: OfferTerms, unseen: ReadonlySet<Digest>): TargetOffer['frames'];
  /** Resolves once the work orders that a hold paused run on the new generation. */
  ordersRebound(): Promise<void>;
}

/** What a candidate tells its scheduler. */
export interface CandidateListener {
  /** The store has taken the commit. */
  committed(): void;
  /** The push has an outcome, so other work may go ahead. A doubt may be left. */
  finished(): void;
  /** The candidate is confirmed, discarded or unknown, and its statechart is done. */
  ended(how: 'confirmed' | 'discarded' | 'unknown'): void;
}

export const candidateChart = bindChart((of: PortOf<CandidateEffects>) =>
  candidateMachine.provide({
    actors: {
      reserve: fromPromise<void>((args) => of(args).reserve()),
      commit: fromPromise<boolean>((args) => of(args).commit()),
    },
    actions: {
      timePhase: (args, { next }) => of(args).timePhase(args.context.phase!, next),
      askFirst: (args) => of(args).askFirst(),
      askOthers: (args) => of(args).askOthers(),
      askAll: (args) => of(args).askAll(),
      leaveSilentBehind: (args) => of(args).leaveSilentBehind(),
      leaveRefuserBehind: (args) => of(args).leaveRefuserBehind(args.event),
      offerDecision: (args) =>
        of(args).offerDecision((type) => {
          // The decision may come after a timeout or a lost target has ended the candidate.
          if (args.self.getSnapshot().status === 'active') args.self.send({ type });
        }),
      beginTrial: (args) => of(args).beginTrial((event) => args.self.send(event)),
      permitStep: (args) => of(args).trial!.beginStep(args.context.step, args.context.share),
      endTrial: (args) => of(args).endTrial(),
      noteTrial: (args) => of(args).noteTrial(args.context),
      askHold: (args) => of(args).askHold(),
      noteCommit: (args) => of(args).noteCommit(),
      askSwap: (args) => of(args).askSwap(),
      dropSilent: (args) => of(args).dropSilent(),
      reportDoubt: (args) => of(args).reportDoubt(),
      confirm: (args) => of(args).confirm(args.context),
      discardEverywhere: (args) => of(args).discard(args.context, args.event),
      reportUnknown: (args) => of(args).reportUnknown(),
    },
  }),
);

/** What the decisions of one candidate's statechart do to the store, the registry and the targets. */
export class CandidateEffects {
  readonly participants: Participants;
  readonly report: PushReport;
  /** From the start of a canary's trial on. */
  trial: Trial | undefined;
  readonly #needs: EffectNeeds;
  readonly #push: PendingPush;
  readonly #listener: CandidateListener;
  readonly #generation: Generation;
  readonly #previous: number | null;
  readonly #change: ManifestChange;
  readonly #changes: Changes;
  readonly #offer: TargetOffer;
  /** Why the store refused the reservation or the commit, or did not answer. */
  #storeFailure: Failure | undefined;

  constructor(needs: EffectNeeds, push: PendingPush, plan: NumberedPlan, listener: CandidateListener) {
    const { request } = push;
    const { generation, manifest, previous, restores, unseen } = plan;
    const { drainTimeoutMs } = request.options;
    this.#needs = needs;
    this.#push = push;
    this.#listener = listener;
    this.#previous = previous?.generation ?? null;
    this.#change = diffManifests(previous?.manifest, manifest);
    this.#changes = changesOf(previous?.manifest, manifest, this.#change);
    const proof = needs.random(32).toString('base64url');
    this.#generation = generationOf(request, plan, { proof, at: needs.clock.wall() });
    const frames = needs.encodeOffer(this.#generation, request.options, unseen);
    request.warnings = [
      ...(request.warnings ?? []),
      ...linkedWarnings(previous?.origin, request.origin, false),
    ];
    this.#offer = { frames, turn: needs.nextTurn(), drainTimeoutMs };
    this.participants = new Participants(needs.fleet.available);
    const subject = {
      generation,
      previous: this.#previous,
      digest: manifest.digest,
      changes: this.#changes,
      ...(restores && { restores: restores.generation }),
      ...(this.#generation.origin && { origin: this.#generation.origin }),
    };
    this.report = new PushReport(needs, request, subject, this.participants);
  }

  get #number(): number {
    return this.#generation.generation;
  }

  async reserve(): Promise<void> {
    try {
      await this.#needs.generations.save({ reserve: this.#number });
    } catch (error) {
      this.#storeFailure = toFailure(error, 'store-unavailable', 'begin');
      throw error;
    }
  }

  timePhase(ended: CandidatePhase, next: CandidatePhase): void {
    if (next === 'prepare') this.report.announce('stage');
    this.report.endPhase(ended);
    this.report.announce(next);
  }

  askFirst(): void {
    this.#askPrepare([this.participants.chooseFirst(this.#previous ?? 0)]);
  }

  askOthers(): void {
    const { present, first } = this.participants;
    this.#askPrepare([...present].filter((target) => target !== first));
  }

  askAll(): void {
    this.#askPrepare([...this.participants.present]);
  }

  leaveSilentBehind(): void {
    for (const target of [...this.participants.awaited]) this.#leaveBehind(target);
  }

  leaveRefuserBehind(event: CandidateEvent): void {
    assertEvent(event, 'refused');
    const target = [...this.participants.present].find(({ name }) => name === event.target)!;
    const failure = event.failure as Failure;
    const message = `${target.name} refused the rollback, and was left behind: ${failure.message}`;
    if (!event.timedOut) this.report.warn(target, { ...failure, message });
    this.#leaveBehind(target);
  }

  offerDecision(send: (decision: 'commit' | 'discard') => void): void {
    const { generation, digest } = this.#generation;
    const targets = namesOf(this.participants.present);
    this.#push.request.onPrepared!({ generation, digest, changes: this.#changes, targets, decide: send });
  }

  /** The participants that can give the candidate a share. */
  triers(): Participant[] {
    const active = this.#previous;
    return active === null ? [] : [...this.participants.present].filter((target) => target.canTry(active));
  }

  beginTrial(tell: (event: CandidateEvent) => void): void {
    const { key, options } = this.#push.request;
    const { generation, manifest } = this.#generation;
    this.trial = new Trial(
      this.#needs,
      {
        settings: options.canary!,
        turn: this.#offer.turn,
        generation,
        manifest,
        active: this.#previous!,
        tell,
        announce: (status) => this.#needs.events.emit('canary', { ...status, key, generation }),
      },
      this.triers(),
    );
    this.trial.measure();
  }

  /** Asks one target to prepare, if the trial has none left. */
  recruit(): void {
    const { fleet, term, nextTurn } = this.#needs;
    if (!this.trial?.lacksTargets || this.participants.recruit || term.failure) return;
    const target = [...fleet.available].find((one) => one.canTry(this.#previous!) && !fleet.owed.has(one));
    this.participants.recruit = target;
    target?.prepare({ ...this.#offer, turn: nextTurn() });
  }

  endTrial(): void {
    const { recruit } = this.participants;
    this.trial!.end();
    this.participants.recruit = undefined;
    recruit?.tell({ type: 'discard' });
  }

  /** A trial that has no verdict of its own was cut short, as by a rollback or the end of the term. */
  noteTrial({ verdict, fault }: CandidateContext): void {
    this.report.canary = this.trial?.result(verdict ?? 'aborted', fault);
  }

  askHold(): void {
    for (const target of this.participants.await(this.participants.present)) target.tell({ type: 'hold' });
  }

  async commit(): Promise<boolean> {
    const { manifest: _, keptInputs, ...generation } = this.#generation;
    const artifacts = this.#change.set.map(artifactOf).concat(keptInputs ?? []);
    const commit = { generation, change: this.#change, artifacts };
    const push = this.report.committing(this.#needs.fleet.targets());
    try {
      await this.#needs.generations.save({ commit, push });
      return true;
    } catch (error) {
      this.#storeFailure = toFailure(error, 'store-unavailable', 'commit');
      if (this.#needs.isDefinite(error)) return false;
      throw error;
    }
  }

  noteCommit(): void {
    this.participants.expectReceipts();
    this.#needs.generations.noteCommit(this.#generation);
    this.#listener.committed();
  }

  askSwap(): void {
    for (const target of this.participants.await(this.participants.present)) target.tell({ type: 'swap' });
  }

  dropSilent(): void {
    for (const target of [...this.participants.awaited]) target.tell({ type: 'disconnected' });
  }

  reportDoubt(): void {
    const { generations, logger } = this.#needs;
    generations.doubt();
    const targets = namesOf(this.participants.doubtful).slice(0, 20);
    logger.warn({ generation: this.#number, targets }, 'swap in doubt');
    this.#reportCommit();
  }

  confirm({ phase }: CandidateContext): void {
    const { generations } = this.#needs;
    // Receipts are still awaited here only when the term has ended.
    for (const target of this.participants.awaited) this.participants.inDoubt.add(target);
    generations.confirm();
    // After a doubt the caller has its result already, and only what `confirm` released is left to store.
    if (phase === null) generations.save().catch(() => {});
    else this.#reportCommit();
    this.#listener.ended('confirmed');
  }

  discard(context: CandidateContext, event: CandidateEvent): void {
    const { cause, phase, decisionTimeoutMs } = context;
    const { generations, term } = this.#needs;
    const { request, ending } = this.#push;
    const said = 'failure' in event ? (event.failure as Failure) : undefined;
    this.noteTrial(context);
    const { canary } = this.report;
    const explained = explain(cause!, {
      request,
      generation: this.#number,
      phase: phase!,
      target: 'target' in event ? event.target : undefined,
      first: this.participants.first?.name,
      failure: said ?? this.#storeFailure ?? term.failure,
      silent: namesOf(this.participants.awaited),
      decisionTimeoutMs,
      previous: this.#previous,
      trial: canary && { result: canary, maxStallMs: this.trial!.maxStallMs },
    });
    const failure = canary ? withFigures(explained, canary) : explained;
    this.report.endPhase(phase!);
    this.#listener.finished();
    this.#listener.ended('discarded');
    for (const target of this.participants.present) target.tell({ type: 'discard' });
    generations.discard(this.#number);
    const record = this.report.record({ outcome: 'refused', failure: RootswapError.from(failure).toJSON() });
    ending.resolve({ type: 'refused', record });
  }

  reportUnknown(): void {
    const { events, term, logger } = this.#needs;
    const { request, ending } = this.#push;
    const generation = this.#number;
    const failure =
      this.#storeFailure ?? term.failure ?? toFailure('the push was interrupted', 'closed', 'commit');
    this.trial?.end();
    term.invalidate(failure);
    logger.error({ generation }, `the commit's outcome is unknown: ${failure.message}`);
    events.emit('unknown', { key: request.key, generation });
    this.#listener.finished();
    this.#listener.ended('unknown');
    ending.resolve({ type: 'unknown', generation, failure });
  }

  #askPrepare(targets: Participant[]): void {
    for (const target of this.participants.await(targets)) target.prepare(this.#offer);
  }

  /** The target's slot is emptied, so that after the commit it catches up like any other that took no part. */
  #leaveBehind(target: Participant): void {
    this.participants.remove(target);
    this.#needs.logger.warn({ generation: this.#number, target: target.name }, 'target left behind');
    target.tell({ type: 'discard' });
  }

  #reportCommit(): void {
    const { generations, fleet, events, logger } = this.#needs;
    const { swapped } = this.participants;
    this.report.endPhase('swap');
    const { record, result } = this.report.committed(fleet.targets());
    fleet.committed(swapped);
    this.#listener.finished();
    logger.info({ generation: this.#number, targets: swapped.size, ms: record.timings.total }, 'committed');
    // The commit is durable already, so a failure here loses only the receipts and timings.
    void generations
      .save({ push: record })
      .catch(() => {})
      .then(async () => {
        events.emit('swap', result);
        events.emit('push', record);
        if (record.timings.hold !== undefined) await this.#needs.ordersRebound();
        this.#push.ending.resolve({ type: 'done', result });
      });
  }
}
