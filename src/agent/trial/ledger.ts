import { noEvidence, verdictOf, weigh } from '../../../machines/judge.js';
import type { TrialSide } from '../../model/trial-side.js';
import { maxTrialKeys } from '../../protocol/trial.js';
import type { Fault, Period } from './period.js';

/** An operation that has been given its side. */
export interface Entry {
  readonly period: Period;
  readonly side: TrialSide;
  /** Of its key. */
  readonly hash: number | undefined;
  readonly startedAt: number;
}

type Mark = 'units' | 'errors' | 'slow';

/** Bounds memory. A key that is forgotten counts again. */
const maxKeys = 100_000;

/** A set that keeps at least the last `maxKeys` keys. */
class Keys {
  #newer = new Set<number>();
  #older = new Set<number>();

  has(hash: number): boolean {
    return this.#newer.has(hash) || this.#older.has(hash);
  }

  /** Whether it is new. */
  add(hash: number): boolean {
    if (this.has(hash)) return false;
    if (this.#newer.size === maxKeys) [this.#older, this.#newer] = [this.#newer, new Set()];
    this.#newer.add(hash);
    return true;
  }
}

interface Listener {
  /** This target's own counts say that the candidate is worse. */
  failed(cause: 'errors' | 'slowness'): void;
  /** A report could list no more keys. */
  full(): void;
}

/** Counts a trial's operations, and judges this target's own counts. It has no timer or socket. */
export class Ledger {
  /** Periods with counts that have not been reported. */
  readonly changed = new Set<Period>();
  /** Keys that have failed on the candidate. They stay with the active code, and are judged no more. */
  readonly returned = new Keys();
  readonly #listener: Listener;
  /** Returned keys whose first operation on the active side has yet to end. */
  readonly #accusers = new Set<number>();
  /** Operations that run, and are not yet slow. Oldest first. */
  readonly #running = new Set<Entry>();
  /** A key is a unit once in each stage. It is bad once in the trial, since evidence for failing is pooled. */
  readonly #marks: Record<Mark, Keys> = { units: new Keys(), errors: new Keys(), slow: new Keys() };
  #evidence = noEvidence();

  constructor(listener: Listener) {
    this.#listener = listener;
  }

  nextStage(): void {
    this.#marks.units = new Keys();
  }

  /** The orchestrator has seen this target's counts, and lets the trial go on. */
  acquit(): void {
    this.#evidence = noEvidence();
  }

  begin(entry: Entry): void {
    this.#running.add(entry);
  }

  end(entry: Entry, ms: number, fault: Fault | undefined): void {
    const { period, side, hash } = entry;
    const counted = !this.#running.delete(entry);
    const counts = period[side];
    this.changed.add(period);
    counts.latency.record(ms);
    counts.totalMs += ms;
    if (fault && side === 'candidate') {
      period.addFault(fault);
      if (hash !== undefined && this.returned.add(hash) && this.#accusers.size < maxKeys)
        this.#accusers.add(hash);
    }
    if (side === 'active' && hash !== undefined && this.#accusers.delete(hash) && fault)
      period.excusedKeys.push(hash);
    const marks: Mark[] = counted ? [] : ['units'];
    if (fault) marks.push('errors');
    if (!counted && ms > (period.permit.slowMs ?? Infinity)) marks.push('slow');
    this.#count(entry, marks);
    if (period.excusedKeys.length === maxTrialKeys) this.#listener.full();
  }

  /** An operation is slow as soon as it has run too long, since it may never end. */
  findSlow(now: number, slowMs: number): void {
    for (const entry of this.#running) {
      if (now - entry.startedAt <= slowMs) return;
      this.#running.delete(entry);
      this.#count(entry, entry.period.permit.slowMs === null ? ['units'] : ['units', 'slow']);
    }
  }

  #count({ period, side, hash }: Entry, marks: Mark[]): void {
    const counts = period[side];
    const bad = { errors: 0, slow: 0 };
    // Nothing is weighed at a share of 0, so a key must not use up its one count there.
    // A key that fails once more cannot count as bad, and must not count as good.
    const judged =
      hash === undefined ||
      (period.share > 0 &&
        (side === 'candidate' || !this.returned.has(hash)) &&
        !(marks.includes('errors') && this.#marks.errors.has(hash)));
    this.changed.add(period);
    for (const mark of marks) {
      counts[mark === 'units' ? 'calls' : mark]++;
      if (!judged || (hash !== undefined && !this.#marks[mark].add(hash))) continue;
      counts.judged[mark]++;
      if (mark === 'units') continue;
      bad[mark]++;
      if (hash !== undefined) counts.keys[mark].push(hash);
    }
    if (bad.errors + bad.slow === 0) return;
    const none = { calls: 0, units: 0, failed: 0, slow: 0, slowCalls: 0 };
    const tally = { ...none, failed: bad.errors, slow: bad.slow };
    this.#evidence = weigh(this.#evidence, {
      share: period.share,
      active: none,
      candidate: none,
      [side]: tally,
    });
    const verdict = side === 'candidate' && verdictOf(this.#evidence);
    if (verdict === 'errors' || verdict === 'slowness') this.#listener.failed(verdict);
    if (Math.max(counts.keys.errors.length, counts.keys.slow.length) === maxTrialKeys) this.#listener.full();
  }
}
