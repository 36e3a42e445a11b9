import type { Actor } from 'xstate';
import type { CandidateEvent, CandidateInput, candidateMachine } from '../../../machines/candidate.js';
import type { CanaryStatus } from '../../model/canary.js';
import type { Failure } from '../../model/errors.js';
import type { TrialReport } from '../../protocol/trial.js';
import type { Actors } from '../actors.js';
import type { Answer } from '../fleet/listener.js';
import type { Trial } from '../trial/trial.js';
import {
  candidateChart,
  CandidateEffects,
  type CandidateListener,
  type EffectNeeds,
} from './candidate-effects.js';
import { namesOf, type Participant, type Participants } from './participants.js';
import type { NumberedPlan } from './plan.js';
import type { PushReport } from './report.js';
import type { Ending, PendingPush } from './request.js';
import { isTimeout, patienceMsOf } from './silence.js';

export interface CandidateNeeds extends EffectNeeds {
  actors: Pick<Actors, 'create' | 'stop' | 'watched'>;
  settings: { decisionTimeoutMs: number; swapTimeoutMs: number };
  term: EffectNeeds['term'] & { crashed(error: unknown): void };
}

type Counted = Extract<CandidateEvent, { type: 'prepared' | 'held' | 'swapped' }>;

/** One push under way. It turns what targets report into events for its statechart, which decides the rest. */
export class Candidate {
  readonly key: string;
  readonly generation: number;
  readonly participants: Participants;
  readonly #report: PushReport;
  readonly #effects: CandidateEffects;
  readonly #actor: Actor<typeof candidateMachine>;
  readonly #outcome: Promise<Ending>;
  readonly #ageMs: () => number;
  /** A rollback's timers weigh how many have answered so far, and a watcher wants to see each answer. */
  readonly #tellsEach: () => boolean;
  /** Answers that the statechart has yet to count, as one event. */
  #untold: Counted | undefined;

  constructor(needs: CandidateNeeds, push: PendingPush, plan: NumberedPlan, listener: CandidateListener) {
    const { actors, clock, registry, settings, term } = needs;
    const { key, kind, options, onPrepared } = push.request;
    const effects = new CandidateEffects(needs, push, plan, {
      ...listener,
      ended: (how) => {
        listener.ended(how);
        queueMicrotask(() => actors.stop(this.#actor));
      },
    });
    this.key = key;
    this.generation = plan.generation;
    this.participants = effects.participants;
    this.#report = effects.report;
    this.#effects = effects;
    this.#outcome = push.ending.promise;
    const begunAt = clock.now();
    this.#ageMs = () => Math.round(clock.now() - begunAt);
    this.#tellsEach = () => kind !== 'push' || actors.watched;
    const input: CandidateInput = {
      key,
      generation: plan.generation,
      participants: this.participants.present.size,
      manual: onPrepared !== undefined,
      undoes: kind === 'push' ? null : plan.previous?.generation,
      force: options.force,
      patienceMs: patienceMsOf(plan.manifest.engine),
      minTargets: options.minTargets,
      tolerate: options.tolerate,
      barrier: options.barrier,
      prepareTimeoutMs: options.prepareTimeoutMs,
      drainTimeoutMs: options.drainTimeoutMs,
      decisionTimeoutMs: settings.decisionTimeoutMs,
      swapTimeoutMs: settings.swapTimeoutMs,
      ...(options.canary && { canary: options.canary, triable: effects.triers().length > 0 }),
    };
    const failed = (error: unknown): void => {
      term.crashed(error);
      effects.reportUnknown();
    };
    const info = { registry, kind: 'candidate', name: String(plan.generation) } as const;
    this.#actor = actors.create(candidateChart, info, { input, port: effects, failed });
  }

  /** The top-level state of the statechart. */
  get state(): string {
    const { value } = this.#actor.getSnapshot();
    return typeof value === 'string' ? value : Object.keys(value)[0]!;
  }

  /** The trial, while it runs. */
  get trial(): Trial | undefined {
    return this.#actor.getSnapshot().hasTag('trying') ? this.#effects.trial : undefined;
  }

  status(): { key: string; generation: number; state: string; canary?: CanaryStatus } {
    const { key, generation, state, trial } = this;
    return { key, generation, state, ...(trial && { canary: trial.status() }) };
  }

  /** Passes on an operator's word on the trial. Resolves once what it asks for is done, or has been refused. */
  async steer(
    event: Extract<CandidateEvent, { type: 'set' | 'promote' | 'abort' }>,
  ): Promise<Ending | undefined> {
    this.#tell(event);
    return event.type === 'set' ? undefined : this.#outcome;
  }

  /** Called inside a target's transition, which must end before that target is asked anything. */
  fleetChanged(): void {
    if (this.#effects.trial?.lacksTargets) queueMicrotask(() => this.#effects.recruit());
  }

  tried(target: Participant, report: TrialReport): void {
    this.trial?.receive(target, report);
  }

  start(): void {
    this.#actor.start();
  }

  /** Ends the candidate at once. If its commit is being written, the outcome is unknown. */
  interrupt(failure: Failure): void {
    this.#tell({ type: 'interrupt', failure });
  }

  /** Discards the candidate if that is still possible, and otherwise waits for its outcome. */
  async finish(why: Failure): Promise<void> {
    if (this.#actor.getSnapshot().hasTag('irrevocable')) await this.#outcome;
    else this.interrupt(why);
  }

  /** Confirms a commit without waiting for the targets whose swap is in doubt. */
  recover(): void {
    this.#tell({ type: 'recover' });
  }

  includes(target: Participant): boolean {
    return this.participants.present.has(target);
  }

  doubtful(): string[] {
    return namesOf(this.participants.doubtful);
  }

  answered(target: Participant, answer: Answer): void {
    const { participants } = this;
    const { name } = target;
    if (target === participants.recruit) return this.#recruitAnswered(target, answer);
    if (!this.includes(target)) return;
    // A target that refuses while the commit is being written is cut off, and catches up when it reconnects.
    // Sending it `discard` would end its hold, although the commit may still land.
    if (answer.type === 'refused' && this.#actor.getSnapshot().hasTag('writing')) {
      return target.tell({ type: 'disconnected' });
    }
    const awaited = participants.awaited.delete(target);
    if (!awaited && answer.type !== 'refused') return;
    this.#report.progress(target, answer.type);
    if ('warnings' in answer) for (const warning of answer.warnings) this.#report.warn(target, warning);
    const answersSwap = participants.owingReceipt.has(target);
    if (answersSwap) participants.remove(target);
    switch (answer.type) {
      case 'prepared':
        this.#report.notePrepared(answer.stageMs, answer.reloaded);
        return this.#count({
          type: 'prepared',
          target: name,
          migrates: answer.migrates,
          ...(answer.revives && { revives: true }),
          tookMs: this.#ageMs(),
        });
      case 'held':
        return this.#count({ type: 'held', target: name });
      case 'swapped':
        participants.swapped.add(target);
        return this.#count({ type: 'swapped', target: name });
      case 'refused': {
        const { failure } = answer;
        if (answersSwap) this.#report.warn(target, failure);
        return this.#tell({ type: 'refused', target: name, failure, awaited, timedOut: isTimeout(failure) });
      }
    }
  }

  /** `dismissed`: it was evicted or displaced, which says nothing about the code. */
  lost(target: Participant, dismissed = false): void {
    if (target === this.participants.recruit) {
      this.participants.recruit = undefined;
      if (!dismissed) this.#tell({ type: 'failed', fault: 'crash', target: target.name });
    }
    if (!this.includes(target)) return;
    const { trial } = this.#effects;
    const awaited = this.participants.lose(target);
    const first = target === this.participants.first;
    this.#report.progress(target, 'lost');
    this.#tell({
      type: 'lost',
      target: target.name,
      awaited,
      first,
      ...(trial && { tried: !dismissed && trial.wasTriedOn(target) }),
    });
    trial?.remove(target);
  }

  left(target: Participant): void {
    if (target === this.participants.recruit) this.participants.recruit = undefined;
    if (!this.includes(target)) return;
    this.#report.progress(target, 'left');
    this.#tell({ type: 'left', target: target.name, awaited: this.participants.remove(target) });
    this.#effects.trial?.remove(target);
  }

  settled(target: Participant): void {
    if (this.participants.doubtful.delete(target)) this.#tell({ type: 'settled', target: target.name });
  }

  #recruitAnswered(target: Participant, answer: Answer): void {
    this.#report.progress(target, answer.type);
    if (answer.type === 'refused')
      this.#tell({ type: 'refused', target: target.name, failure: answer.failure });
    if (answer.type !== 'prepared') return;
    this.participants.recruit = undefined;
    this.participants.present.add(target);
    this.#tell({
      type: 'enlisted',
      target: target.name,
      migrates: answer.migrates || answer.revives === true,
    });
    this.trial?.enlist(target, answer.turn);
  }

  /** While an answer is missing, one that brings no news changes only a count. So it waits for the next event. */
  #count(answer: Counted): void {
    if (this.#untold) answer.count = (this.#untold.count ?? 1) + 1;
    this.#untold = undefined;
    const bringsNews = answer.type === 'prepared' && (answer.migrates || answer.revives);
    if (bringsNews || this.participants.awaited.size === 0 || this.#tellsEach()) this.#tell(answer);
    else this.#untold = answer;
  }

  #tell(event: CandidateEvent): void {
    const untold = this.#untold;
    this.#untold = undefined;
    if (untold) this.#tell(untold);
    if (this.#actor.getSnapshot().status === 'active') this.#actor.send(event);
  }
}
