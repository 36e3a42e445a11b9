// trial/ carries out a canary's trial for its candidate's statechart: it permits shares, and weighs what targets
// report. It may import machines/, model/, protocol/ and generations/.
import type { CandidateEvent, TrialFault } from '../../../machines/candidate.js';
import type { CanaryResult, CanaryStatus } from '../../model/canary.js';
import type { CanarySettings } from '../../model/canary-options.js';
import type { Clock, Random } from '../../model/clock.js';
import type { Manifest } from '../../model/manifest.js';
import type { Scope } from '../../protocol/offer.js';
import type { Statement } from '../../protocol/statements.js';
import { type Permit, permitStatement, type TrialReport } from '../../protocol/trial.js';
import { Figures } from './figures.js';
import { frameIn } from './frames.js';
import { defaultSlowMs, Scales } from './scales.js';

/** A target, as a trial sees it. */
export interface Trier {
  readonly name: string;
  readonly incarnation: string;
  permit(permit: Permit): void;
}

export interface TrialNeeds {
  clock: Clock;
  random: Random;
  scope: Scope;
  signer: { sign(statement: Statement): string };
  traffic: { tried(generations: { active: number; candidate: number }, report: TrialReport): void };
}

interface Subject {
  settings: CanarySettings;
  turn: number;
  generation: number;
  manifest: Manifest;
  /** The generation that the candidate is compared with. */
  active: number;
  tell(event: CandidateEvent): void;
  announce(status: CanaryStatus): void;
}

/** What a trial knows of one target that has a permit. */
interface Seat {
  /** Of the offer that it prepared. */
  turn: number;
  /** The share of its last permit, and that permit's round. */
  share: number;
  round: number;
  /** The first round in which it had a share. */
  triedSince: number | undefined;
  /** The first round of the present step. */
  stepRound: number;
  seq: number;
  calls: number;
  lastCallAt: number;
  pauses: number;
}

const announceMs = 250;
/** The first target gives up its place once it has had no call for this long, while another has some. */
const idleMs = 5000;
/** A share that an operator set reaches the whole fleet only after this many successes on one target. */
const successesToWiden = 10;
const leastStallMs = 500;
const listedTargets = 5;

export class Trial {
  readonly #needs: TrialNeeds;
  readonly #subject: Subject;
  readonly #seats = new Map<Trier, Seat>();
  readonly #scales = new Scales();
  readonly #figures: Figures;
  readonly #secret: string;
  readonly #startedAt: number;
  readonly #startedAtWall: number;
  readonly #reportMs: number;
  /** A request with the secret may have reached the candidate on any target. */
  #secretIsOut = false;
  /** The terms of the permits, as the statechart last gave them. Stage 0 measures the active code. */
  #terms = { stage: 0, step: 0, share: 0, sinceMs: 0 };
  #slowMs: number | null = null;
  #longestStallMs = 0;
  #round = 0;
  /** The one target that has a share, until the trial widens to all. */
  #first: Trier | undefined;
  #wide = false;
  #passing = false;
  #timer: unknown;
  #durationMs: number | undefined;

  constructor(needs: TrialNeeds, subject: Subject, triers: readonly Trier[]) {
    const { settings, active, generation, manifest } = subject;
    this.#needs = needs;
    this.#subject = subject;
    this.#figures = new Figures({ active, candidate: generation }, (location) => frameIn(manifest, location));
    this.#secret = needs.random(24).toString('base64url');
    this.#startedAt = needs.clock.now();
    this.#startedAtWall = needs.clock.wall();
    // A large fleet reports less often, so that all its reports come to at most 500 a second.
    this.#reportMs = Math.max(50, Math.min(500, Math.ceil(settings.stepMs / 4)), triers.length * 2);
    for (const trier of triers) this.#seat(trier, subject.turn);
  }

  /** The default leaves room for the stalls that the active code has by itself. */
  get maxStallMs(): number {
    return this.#subject.settings.maxStallMs ?? Math.max(leastStallMs, Math.ceil(3 * this.#longestStallMs));
  }

  get #elapsedMs(): number {
    return Math.round(this.#needs.clock.now() - this.#startedAt);
  }

  revealSecret(): string {
    this.#secretIsOut = true;
    return this.#secret;
  }

  measure(): void {
    for (const trier of [...this.#seats.keys()]) this.#permit(trier);
    this.#announce();
  }

  beginStep(step: number, share: number): void {
    const { stage, share: before } = this.#terms;
    const { durations } = this.#figures.totals.active;
    this.#figures.cut(this.#elapsedMs, before);
    this.#terms = { stage: stage + 1, step, share, sinceMs: this.#elapsedMs };
    this.#slowMs ??= this.#subject.settings.slowMs ?? defaultSlowMs(durations.quantile(0.95) ?? 0);
    this.#scales.nextStep();
    this.#passing = false;
    this.#first ??= this.#busiest();
    this.#wide ||= this.#mayWiden();
    for (const [trier, seat] of [...this.#seats]) {
      seat.stepRound = this.#round + 1;
      this.#permit(trier);
    }
    this.#announce();
  }

  receive(trier: Trier, report: TrialReport): void {
    const seat = this.#seats.get(trier);
    if (!seat || this.#durationMs !== undefined || report.seq <= seat.seq) return;
    const calls = report.active.calls + report.candidate.calls;
    const tried = report.round >= (seat.triedSince ?? Infinity);
    const { active, generation: candidate } = this.#subject;
    seat.seq = report.seq;
    seat.calls += calls;
    if (calls > 0) seat.lastCallAt = this.#needs.clock.now();
    if (this.#terms.stage === 0) this.#longestStallMs = Math.max(this.#longestStallMs, report.stallMs);
    this.#needs.traffic.tried({ active, candidate }, report);
    // While one target tries the candidate, the active side of the others is nothing to compare it with.
    if (tried || this.#terms.share === 0) this.#figures.add(report);
    this.#scales.add(report, report.round < seat.stepRound);
    this.#timer ??= this.#needs.clock.setTimeout(() => this.#tick(), Math.min(announceMs, this.#reportMs));

    const fault = this.#faultIn(report, seat, tried);
    if (fault) return this.#subject.tell({ type: 'failed', fault, target: trier.name });
    if (report.paused && report.round === seat.round) this.#permit(trier);
    if (!this.#wide && this.#first) this.#moveShare(trier, calls);
    const passing = this.#scales.verdict === 'pass';
    if (passing !== this.#passing) this.#subject.tell({ type: 'judged', passing: (this.#passing = passing) });
  }

  /** Every target that had a permit has gone. */
  get lacksTargets(): boolean {
    return this.#seats.size === 0 && this.#durationMs === undefined;
  }

  /** Goes on with a target that has prepared the candidate since the trial began. */
  enlist(trier: Trier, turn: number): void {
    this.#seat(trier, turn);
    if (this.#terms.stage > 0) this.#first = trier;
    this.#permit(trier);
    this.#announce();
  }

  /**
   * Whether the candidate may have run operations on this target. The last target counts in any case, or code that
   * kills its process soon after loading would kill one recruit after another.
   */
  wasTriedOn(trier: Trier): boolean {
    const seat = this.#seats.get(trier);
    return (
      seat !== undefined && (seat.triedSince !== undefined || this.#secretIsOut || this.#seats.size === 1)
    );
  }

  /** A target is gone, and the trial goes on without it. */
  remove(trier: Trier): void {
    if (this.#durationMs !== undefined || !this.#seats.delete(trier)) return;
    if (trier === this.#first) {
      this.#first = this.#busiest();
      if (this.#first && !this.#wide) this.#permit(this.#first);
    }
    this.#announce();
  }

  end(): void {
    this.#needs.clock.clearTimeout(this.#timer);
    this.#durationMs ??= this.#elapsedMs;
    this.#figures.cut(this.#durationMs, this.#terms.share);
  }

  status(): CanaryStatus {
    const { steps, manual, stepMs, timeoutMs } = this.#subject.settings;
    const { step, share, sinceMs } = this.#terms;
    const trying = [...this.#seats].filter(([, seat]) => seat.share > 0).map(([{ name }]) => name);
    return {
      steps: [...steps],
      step,
      share,
      manual,
      startedAt: this.#startedAtWall,
      stepStartedAt: this.#startedAtWall + sinceMs,
      stepMs,
      timeoutMs,
      slowMs: this.#slowMs,
      trying: trying.length,
      targets: trying.slice(0, listedTargets).sort(),
      ...this.#figures.status(),
      evidence: this.#scales.evidence,
      waitsFor: this.#waitsFor(),
    };
  }

  result(verdict: CanaryResult['verdict'], cause: TrialFault | null): CanaryResult {
    const { waitsFor: _, ...status } = this.status();
    return { ...status, verdict, ...(cause && { cause }), durationMs: this.#durationMs ?? this.#elapsedMs };
  }

  #seat(trier: Trier, turn: number): void {
    const unused = { share: 0, round: 0, triedSince: undefined, stepRound: 0, seq: -1, calls: 0, pauses: 0 };
    this.#seats.set(trier, { ...unused, turn, lastCallAt: this.#needs.clock.now() });
  }

  #waitsFor(): string {
    const { stage, share } = this.#terms;
    if (this.#durationMs !== undefined) return 'for the commit';
    if (this.lacksTargets) return 'for a target, since those that had the candidate have gone';
    if (stage === 0) return 'for traffic, to measure the active code';
    if (this.#subject.settings.manual || share === 0)
      return 'for an operator to set a share, promote or abort';
    return this.#passing ? "for the step's time to pass" : 'for more traffic';
  }

  #faultIn({ paused, round }: TrialReport, seat: Seat, tried: boolean): TrialFault | undefined {
    const { verdict } = this.#scales;
    if (paused === 'crash') return paused;
    if (verdict === 'errors' || verdict === 'slowness') return verdict;
    if (!paused || !tried) return undefined;
    if (paused === 'stall') return paused;
    if (round !== seat.round) return undefined;
    // Code that is bad on one target alone can hide in a large fleet's evidence. Identical code pauses a target
    // in at most 1 round in 100, so this many pauses of any one target happen in at most 1 trial in 1,000.
    return 100 ** seat.pauses++ >= 10 * this.#seats.size ? paused : undefined;
  }

  #mayWiden(): boolean {
    const { calls, errors } = this.#figures.totals.candidate;
    const { stage, share } = this.#terms;
    const isFirstStep = stage === 1 && share === this.#subject.settings.steps[0];
    return !isFirstStep && calls - errors >= successesToWiden;
  }

  /** Widens the trial to every target, or moves it from an idle target to `reporter`, which has had `calls`. */
  #moveShare(reporter: Trier, calls: number): void {
    const first = this.#first!;
    if (this.#mayWiden()) {
      this.#wide = true;
      for (const trier of [...this.#seats.keys()]) if (trier !== first) this.#permit(trier);
    } else if (calls > 0 && this.#needs.clock.now() - this.#seats.get(first)!.lastCallAt > idleMs) {
      this.#first = reporter;
      for (const trier of [first, reporter]) this.#permit(trier);
    }
  }

  #busiest(): Trier | undefined {
    return [...this.#seats].sort(([, a], [, b]) => b.calls - a.calls)[0]?.[0];
  }

  #permit(trier: Trier): void {
    const seat = this.#seats.get(trier);
    // Sending a permit can lose a target at once, and that can end the trial.
    if (!seat || this.#durationMs !== undefined) return;
    const { generation, manifest } = this.#subject;
    const { scope, signer } = this.#needs;
    seat.share = this.#wide || trier === this.#first ? this.#terms.share : 0;
    seat.round = ++this.#round;
    if (seat.share > 0) seat.triedSince ??= seat.round;
    const terms = {
      turn: seat.turn,
      generation,
      digest: manifest.digest,
      round: seat.round,
      stage: this.#terms.stage,
      share: seat.share,
      slowMs: this.#slowMs,
      maxStallMs: this.maxStallMs,
      reportMs: this.#reportMs,
      secret: this.#secret,
    };
    trier.permit({ ...terms, signature: signer.sign(permitStatement(scope, trier.incarnation, terms)) });
  }

  /** Runs a moment after a report, so that a burst of reports is announced once. */
  #tick(): void {
    this.#timer = undefined;
    const waitMs = this.#terms.stage === 0 ? this.#measuringLeftMs() : Infinity;
    if (waitMs <= 0) return this.#subject.tell({ type: 'measured' });
    if (waitMs < Infinity) this.#timer = this.#needs.clock.setTimeout(() => this.#tick(), announceMs);
    this.#figures.advance(this.#elapsedMs, this.#terms.share);
    this.#announce();
  }

  /** A p95 needs 20 timed operations, and is worth a few seconds' wait for more. Infinity: it needs more traffic. */
  #measuringLeftMs(): number {
    const { slowMs, stepMs } = this.#subject.settings;
    const { calls, durations } = this.#figures.totals.active;
    if (slowMs === undefined ? durations.count < 20 : calls === 0) return Infinity;
    const enough = slowMs !== undefined || durations.count >= 200;
    return Math.min(stepMs, enough ? 1000 : 5000) - this.#elapsedMs;
  }

  #announce(): void {
    if (this.#durationMs === undefined) this.#subject.announce(this.status());
  }
}
