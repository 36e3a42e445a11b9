import { type Actor, fromPromise } from 'xstate';
import { type CandidateEvent, candidateMachine, type Cause } from '../../../machines/candidate.js';
import { bindChart, type PortOf } from '../../../machines/port.js';
import type { RegistryEvents } from '../../model/api.js';
import type { Digest } from '../../model/digest.js';
import { type Failure, RootswapError, toFailure } from '../../model/errors.js';
import { diffManifests, type ManifestChange } from '../../model/manifest.js';
import type { Changes, PushRecord, PushResult, Reload } from '../../model/push.js';
import { maxReported } from '../../protocol/messages.js';
import { artifactOf } from '../generations/admission.js';
import { explain } from './causes.js';
import type { Generation } from '../generations/generations.js';
import { changesOf, type PushRequest, type Plan, recordOf, resultOf, type Ticket } from './request.js';
import type { RegistrySession } from '../session.js';
import { OfferEncoder } from './offer-encoder.js';
import { namesOf, Participants } from './participants.js';
import type { Answer, Target } from '../fleet/target.js';
import { isDefinite } from '../leadership/term.js';

const candidateChart = bindChart((of: PortOf<Candidate>) =>
  candidateMachine.provide({
    actors: {
      reserve: fromPromise<void>((args) => of(args).reserve()),
      commit: fromPromise<boolean>((args) => of(args).commit()),
    },
    actions: {
      askFirst: (args) => of(args).askFirst(),
      askOthers: (args) => of(args).askOthers(),
      offerDecision: (args) => of(args).job.decide!(of(args)),
      askHold: (args) => of(args).askAll('hold'),
      askSwap: (args) => of(args).askAll('swap'),
      dropSilent: (args) => of(args).dropSilent(),
      reportDoubt: (args) => of(args).reportDoubt(),
      confirm: (args) => of(args).confirm(),
      discardEverywhere: (args) => of(args).discard(args.context.cause!),
      reportUnknown: (args) => of(args).reportUnknown(),
    },
  }),
);

type Phase = RegistryEvents['phase']['phase'];
const maxWarnings = 32;

/** One candidate: what its statechart's decisions do to the store, the ledger and the targets. */
export class Candidate {
  readonly job: PushRequest;
  readonly number: number;
  readonly turn: number;
  readonly offering: OfferEncoder;
  readonly changes: Changes;
  readonly participants: Participants;
  /** Set once the store has taken the commit. */
  committed = false;
  readonly #live: RegistrySession;
  readonly #ticket: Ticket;
  readonly #actor: Actor<typeof candidateMachine>;
  readonly #generation: Generation;
  readonly #previous: number | null;
  readonly #restores: number | undefined;
  readonly #change: ManifestChange;
  readonly #fresh: ReadonlySet<Digest>;
  readonly #warnings: Failure[] = [];
  readonly #reloaded = new Map<string, Reload>();
  #phase: Phase = 'begin';
  #phaseAt: number;
  #stageMs = 0;
  /** The first cause is the one reported. */
  #failure: Failure | undefined;
  #lastHeard: string | undefined;
  #reported = false;

  constructor(live: RegistrySession, ticket: Ticket, { manifest, restores }: Plan) {
    const { host, generations, fleet, queue, term } = live;
    const { job } = ticket;
    const { committed } = generations;
    const { generation, fresh } = generations.begin(manifest);
    this.#live = live;
    this.#ticket = ticket;
    this.job = job;
    this.number = generation;
    this.turn = live.nextTurn();
    this.#phaseAt = job.startedAt + (job.timings.build ?? 0);
    this.#previous = committed?.generation ?? null;
    this.#restores = restores?.generation;
    this.#change = diffManifests(committed?.manifest, manifest);
    this.changes = changesOf(committed?.manifest, manifest, this.#change);
    // A bare rollback takes over the place in history of what it restores, so the next one walks further back.
    const undone = job.kind === 'adopt' ? committed : job.wanted === undefined ? restores : undefined;
    this.#generation = {
      generation,
      digest: manifest.digest,
      engine: manifest.engine,
      manifest,
      proof: host.random(32).toString('base64url'),
      undoTo: undone ? undone.undoTo : this.#previous,
      lastBarrier: job.options.barrier ? generation : (committed?.lastBarrier ?? 0),
      resetState: [...job.options.resetState],
      retention: 'policy',
      at: host.clock.wall(),
    };
    this.#fresh = fresh;
    const unseen = new Set([...fresh].filter((digest) => !queue.staged.has(digest)));
    this.offering = new OfferEncoder(live, this.#generation, job.options.prepareTimeoutMs, unseen);
    this.participants = new Participants(fleet.available);
    const { minTargets, tolerate, barrier, prepareTimeoutMs, drainTimeoutMs } = job.options;
    const { decisionTimeoutMs, swapTimeoutMs } = host.settings;
    const input = {
      ...{ key: job.key, generation, participants: fleet.available.size, manual: !!job.decide },
      ...{
        minTargets,
        tolerate,
        barrier,
        prepareTimeoutMs,
        drainTimeoutMs,
        decisionTimeoutMs,
        swapTimeoutMs,
      },
    };
    this.#actor = host.actors.create(
      candidateChart,
      { registry: live.name, kind: 'candidate', name: String(generation) },
      { input, port: this, failed: (error) => (term.crashed(error), this.reportUnknown()) },
    );
  }

  get state(): string {
    const { value } = this.#actor.getSnapshot();
    return typeof value === 'string' ? value : 'preparing';
  }

  /** While a receipt is merely awaited from a lost target, others may catch up. */
  get underWay(): boolean {
    return !this.#reported;
  }

  start(): void {
    this.#actor.start();
  }

  tell(event: CandidateEvent): void {
    if (this.#actor.getSnapshot().status === 'active') this.#actor.send(event);
  }

  interrupt(why: Failure): void {
    this.#failure ??= why;
    this.tell({ type: 'interrupt' });
  }

  includes(target: Target): boolean {
    return this.participants.present.has(target);
  }

  doubtful(): string[] {
    return namesOf(this.participants.doubtful);
  }

  // What targets report

  answered(target: Target, answer: Answer): void {
    const { participants } = this;
    if (!this.includes(target)) return;
    // A discard now would end its hold, and the commit may yet land.
    if (answer.type === 'refused' && this.#phase === 'commit') return target.tell({ type: 'disconnected' });
    if (!participants.awaited.delete(target) && answer.type !== 'refused') return;
    this.#progress(target, answer.type);
    if ('warnings' in answer) for (const warning of answer.warnings) this.#warn(target, warning);
    if (this.committed) participants.present.delete(target);
    if (answer.type === 'swapped') participants.swapped.add(target);
    if (answer.type === 'refused') {
      if (this.committed) this.#warn(target, answer.failure);
      else this.#failure ??= answer.failure;
    }
    if (answer.type !== 'prepared') return this.tell({ type: answer.type, target: target.name });
    for (const reload of answer.reloaded ?? []) this.#reloaded.set(reload.module, reload);
    this.#stageMs = Math.max(this.#stageMs, answer.stageMs);
    this.tell({ type: 'prepared', target: target.name, migrates: answer.migrates });
  }

  lost(target: Target): void {
    const { participants, job } = this;
    if (!this.includes(target)) return;
    const awaited = participants.remove(target);
    const first = target === participants.first;
    this.#progress(target, 'lost');
    if (this.committed) for (const set of [participants.inDoubt, participants.doubtful]) set.add(target);
    // The code being rolled back may kill each process soon after it starts. That says nothing of this one.
    const excused =
      first && job.kind !== 'push' && !job.options.barrier && target.joinedAt === this.#previous;
    if (excused && !this.committed) this.tell({ type: 'left', target: target.name, awaited });
    else this.tell({ type: 'lost', target: target.name, awaited, first });
  }

  left(target: Target): void {
    if (!this.includes(target)) return;
    this.#progress(target, 'left');
    this.tell({ type: 'left', target: target.name, awaited: this.participants.remove(target) });
  }

  settled(target: Target): void {
    if (this.participants.doubtful.delete(target)) this.tell({ type: 'settled', target: target.name });
  }

  // What the statechart decides

  async reserve(): Promise<void> {
    try {
      await this.#live.generations.save({ reserve: this.number });
    } catch (error) {
      this.#failure ??= toFailure(error, 'store-unavailable', 'begin');
      throw error;
    }
  }

  askFirst(): void {
    const { participants } = this;
    if (this.#phase === 'begin') {
      this.#announce('stage');
      this.#enter('prepare');
    }
    this.#prepare([participants.chooseFirst(this.#previous ?? 0)]);
  }

  askOthers(): void {
    const { present, first } = this.participants;
    this.#prepare([...present].filter((target) => target !== first));
  }

  askAll(type: 'hold' | 'swap'): void {
    const { participants } = this;
    if (type === 'swap') {
      this.committed = true;
      this.#live.generations.noteCommit(this.#generation);
      this.#live.queue.overtaken();
    }
    this.#enter(type);
    for (const target of participants.await(participants.present)) target.tell({ type });
  }

  async commit(): Promise<boolean> {
    this.#enter('commit');
    const { manifest: _, ...generation } = this.#generation;
    const commit = { generation, change: this.#change, artifacts: this.#change.set.map(artifactOf) };
    // Until receipts say otherwise, which a crash may prevent, every swap is in doubt.
    const push = this.#record({ outcome: 'committed', inDoubt: namesOf(this.participants.present) });
    try {
      await this.#live.generations.save({ commit, push });
      return true;
    } catch (error) {
      this.#failure ??= toFailure(error, 'store-unavailable', 'commit');
      if (isDefinite(error)) return false;
      throw error;
    }
  }

  dropSilent(): void {
    for (const target of [...this.participants.awaited]) target.tell({ type: 'disconnected' });
  }

  reportDoubt(): void {
    this.#live.generations.ask({ type: 'mark-broken' });
    this.#live.logger.warn(
      { generation: this.number, targets: this.doubtful().slice(0, 20) },
      'swap in doubt',
    );
    this.#reportCommit();
  }

  confirm(): void {
    const { generations } = this.#live;
    // Only the end of a term confirms with receipts still on their way.
    for (const target of this.participants.awaited) this.participants.inDoubt.add(target);
    generations.confirm();
    if (this.#reported) generations.save().catch(() => {});
    else this.#reportCommit();
    this.#end();
  }

  discard(cause: Cause): void {
    const { generations, host, queue, term } = this.#live;
    const failure = explain(cause, {
      job: this.job,
      generation: this.number,
      phase: this.#phase,
      target: this.#lastHeard,
      first: this.participants.first?.name,
      failure: this.#failure ?? term.failure,
      silent: namesOf(this.participants.awaited),
      decisionTimeoutMs: host.settings.decisionTimeoutMs,
    });
    this.#enter(undefined);
    this.#end();
    for (const target of this.participants.present) target.tell({ type: 'discard' });
    generations.ask({ type: 'discard', generation: this.number });
    queue.staged = this.#fresh;
    const record = this.#record({ outcome: 'refused', failure: RootswapError.from(failure).toJSON() });
    this.#ticket.ending.resolve({ type: 'refused', record });
  }

  reportUnknown(): void {
    const { events, term, logger } = this.#live;
    const failure =
      this.#failure ?? term.failure ?? toFailure('the push was interrupted', 'closed', 'commit');
    term.invalidate(failure);
    logger.error({ generation: this.number }, `the commit's outcome is unknown: ${failure.message}`);
    events.emit('unknown', { key: this.job.key, generation: this.number });
    this.#end();
    this.#ticket.ending.resolve({ type: 'unknown', generation: this.number, failure });
  }

  #prepare(targets: Target[]): void {
    const offer = { frames: this.offering, turn: this.turn, drainTimeoutMs: this.job.options.drainTimeoutMs };
    for (const target of this.participants.await(targets)) target.prepare(offer);
  }

  #reportCommit(): void {
    const { generations, fleet, events, logger, name, queue } = this.#live;
    const { swapped, inDoubt } = this.participants;
    this.#reported = true;
    this.#enter(undefined);
    const record = this.#record({
      outcome: 'committed',
      targets: namesOf(swapped),
      inDoubt: namesOf(inDoubt),
    });
    const absent = fleet.targets().filter((target) => !swapped.has(target) && !inDoubt.has(target));
    const behind = namesOf(absent.filter(({ barred }) => !barred));
    for (const target of absent) {
      const why = !target.dismissal && target.barred;
      if (why) this.#warn(target, { ...why, message: `${target.name} took no part. ${why.message}` });
    }
    const result: PushResult = { ...resultOf(name, record), behind, warnings: this.#warnings };
    if (this.#reloaded.size > 0) result.reloaded = [...this.#reloaded.values()].slice(0, maxReported);
    fleet.committed(swapped);
    queue.wake();
    logger.info({ generation: this.number, targets: swapped.size, ms: record.timings.total }, 'committed');
    // The commit is durable already, so a failure here loses only the receipts and timings.
    void generations
      .save({ push: record })
      .catch(() => {})
      .then(async () => {
        events.emit('swap', result);
        events.emit('push', record);
        if (record.timings.hold !== undefined) await this.#live.orders.rebound();
        this.#ticket.ending.resolve({ type: 'done', result });
      });
  }

  #end(): void {
    const live = this.#live;
    if (live.attempt === this) live.attempt = undefined;
    live.queue.wake();
    queueMicrotask(() => live.host.actors.stop(this.#actor));
  }

  #record(fields: Partial<PushRecord> & Pick<PushRecord, 'outcome'>): PushRecord {
    return recordOf(this.job, this.#live.host.clock.now(), {
      generation: this.number,
      previous: this.#previous,
      digest: this.#generation.digest,
      changes: this.changes,
      ...(this.#restores !== undefined && { restores: this.#restores }),
      ...fields,
    });
  }

  /** Ends the time of one phase, and begins that of the next. */
  #enter(phase: Phase | undefined): void {
    const { timings } = this.job;
    const now = this.#live.host.clock.now();
    const spent = Math.max(0, now - this.#phaseAt);
    // The two share a round trip, so the targets' own measure divides it.
    if (this.#phase === 'prepare') timings.stage = Math.min(this.#stageMs, spent);
    timings[this.#phase] = spent - (this.#phase === 'prepare' ? timings.stage! : 0);
    this.#phaseAt = now;
    if (phase) this.#announce((this.#phase = phase));
  }

  #announce(phase: Phase): void {
    const targets = this.participants.present.size;
    this.#live.events.emit('phase', { key: this.job.key, generation: this.number, phase, targets });
  }

  #progress({ name }: Target, step: RegistryEvents['progress']['step']): void {
    if (!this.#failure) this.#lastHeard = name;
    this.#live.events.emit('progress', { key: this.job.key, generation: this.number, target: name, step });
  }

  #warn(target: Target, warning: Failure): void {
    const repeated = this.#warnings.some(({ message }) => message === warning.message);
    if (repeated || this.#warnings.length === maxWarnings) return;
    this.#warnings.push({ ...warning, target: target.name });
    target.warn(warning);
  }
}
