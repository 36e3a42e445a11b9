import type { CandidatePhase } from '../../../machines/candidate.js';
import type { RegistryEvents } from '../../model/api.js';
import type { Clock } from '../../model/clock.js';
import type { Emitter } from '../../model/emitter.js';
import type { Failure } from '../../model/errors.js';
import type { PushRecord, PushResult, Reload } from '../../model/push.js';
import { maxReported } from '../../protocol/messages.js';
import { namesOf, type Participant, type Participants } from './participants.js';
import { type PushRequest, recordOf, resultOf } from './request.js';

const maxWarnings = 32;

export interface ReportNeeds {
  registry: string;
  clock: Pick<Clock, 'now'>;
  events: Pick<Emitter<RegistryEvents>, 'emit'>;
}

/** A member of the fleet, which may have taken no part in the push. */
export interface Bystander extends Participant {
  readonly dismissal: Failure | undefined;
  /** Why it will not catch up by itself. */
  readonly barred: Failure | undefined;
}

type Subject = Pick<PushRecord, 'previous' | 'digest' | 'changes' | 'restores' | 'origin'> & {
  generation: number;
};

function behindOf(absent: readonly Bystander[]): Pick<PushRecord, 'behind'> {
  const behind = namesOf(absent.filter(({ barred }) => !barred));
  return behind.length > 0 ? { behind } : {};
}

/** What listeners, history and the caller are told of one candidate: progress, timings, warnings and result. */
export class PushReport {
  /** Set once a trial has ended. */
  canary: PushRecord['canary'];
  readonly #needs: ReportNeeds;
  readonly #request: PushRequest;
  readonly #subject: Subject;
  readonly #participants: Participants;
  readonly #warnings: Failure[] = [];
  readonly #reloaded = new Map<string, Reload>();
  #phaseStartedAt: number;
  /** The longest time that a target took to stage. */
  #stageMs = 0;

  constructor(needs: ReportNeeds, request: PushRequest, subject: Subject, participants: Participants) {
    this.#needs = needs;
    this.#request = request;
    this.#subject = subject;
    this.#participants = participants;
    this.#phaseStartedAt = request.startedAt + (request.timings.build ?? 0);
  }

  endPhase(phase: CandidatePhase): void {
    const { timings } = this.#request;
    const now = this.#needs.clock.now();
    const spent = Math.max(0, now - this.#phaseStartedAt);
    // Staging and preparing share a round trip, so the targets' own measure of staging divides it.
    if (phase === 'prepare') timings.stage = Math.min(this.#stageMs, spent);
    timings[phase] = spent - (phase === 'prepare' ? timings.stage! : 0);
    this.#phaseStartedAt = now;
  }

  announce(phase: RegistryEvents['phase']['phase']): void {
    const { generation } = this.#subject;
    const targets = this.#participants.present.size;
    this.#needs.events.emit('phase', { key: this.#request.key, generation, phase, targets });
  }

  progress({ name }: Participant, step: RegistryEvents['progress']['step']): void {
    const { generation } = this.#subject;
    this.#needs.events.emit('progress', { key: this.#request.key, generation, target: name, step });
  }

  notePrepared(stageMs: number, reloaded: readonly Reload[] = []): void {
    for (const reload of reloaded) this.#reloaded.set(reload.module, reload);
    this.#stageMs = Math.max(this.#stageMs, stageMs);
  }

  warn(target: Participant, warning: Failure): void {
    const repeated = this.#warnings.some(({ message }) => message === warning.message);
    if (repeated || this.#warnings.length === maxWarnings) return;
    this.#warnings.push({ ...warning, target: target.name });
    target.warn(warning);
  }

  record(fields: Partial<PushRecord> & Pick<PushRecord, 'outcome'>): PushRecord {
    const { canary } = this;
    return recordOf(this.#request, this.#needs.clock.now(), {
      ...this.#subject,
      ...(canary && { canary }),
      ...(this.#warnings.length > 0 && { warnings: this.#warnings }),
      ...fields,
    });
  }

  /** The line that is written with the commit. Every swap is in doubt, because a crash may come before any receipt. */
  committing(members: readonly Bystander[]): PushRecord {
    const { present } = this.#participants;
    const absent = members.filter((target) => !present.has(target));
    return this.record({ outcome: 'committed', inDoubt: namesOf(present), ...behindOf(absent) });
  }

  /** The outcome of a commit. Warns of each member that took no part and will not catch up. */
  committed(members: readonly Bystander[]): { record: PushRecord; result: PushResult } {
    const { swapped, inDoubt } = this.#participants;
    const absent = members.filter((target) => !swapped.has(target) && !inDoubt.has(target));
    for (const target of absent) {
      const why = !target.dismissal && target.barred;
      if (why) this.warn(target, { ...why, message: `${target.name} took no part. ${why.message}` });
    }
    const record = this.record({
      outcome: 'committed',
      targets: namesOf(swapped),
      inDoubt: namesOf(inDoubt),
      ...behindOf(absent),
    });
    const result = resultOf(this.#needs.registry, record);
    if (this.#reloaded.size > 0) result.reloaded = [...this.#reloaded.values()].slice(0, maxReported);
    return { record, result };
  }
}
