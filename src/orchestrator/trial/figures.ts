// What people are shown of a trial: both sides' totals, their course over time, and the candidate's errors.
import type { CanaryError, CanarySample, CanarySide, CanaryStatus } from '../../model/canary.js';
import { clip, type SourceLocation } from '../../model/errors.js';
import { Histogram } from '../../model/latency.js';
import { maxTrialErrors, type TrialReport, type TrialSide } from '../../protocol/trial.js';

const maxSamples = 60;
const rememberedErrors = 64;
const maxErrorLength = 500;

type Counted = Pick<TrialSide, 'calls' | 'errors' | 'slow' | 'latency'>;

class Totals {
  calls = 0;
  errors = 0;
  slow = 0;
  readonly durations = new Histogram();

  get latency(): Counted['latency'] {
    return this.durations.toJSON();
  }

  add({ calls, errors, slow, latency }: Counted): void {
    this.calls += calls;
    this.errors += errors;
    this.slow += slow;
    this.durations.add(latency);
  }

  sideOf(generation: number): CanarySide {
    const { calls, errors, slow, durations } = this;
    return {
      generation,
      calls,
      errors,
      slow,
      p50Ms: durations.quantile(0.5),
      p95Ms: durations.quantile(0.95),
    };
  }
}

interface Sides {
  active: Totals;
  candidate: Totals;
}
type Stretch = Sides & Pick<CanarySample, 'atMs' | 'share'>;

const noSides = (): Sides => ({ active: new Totals(), candidate: new Totals() });

function addTo(sides: Sides, { active, candidate }: Record<keyof Sides, Counted>): void {
  sides.active.add(active);
  sides.candidate.add(candidate);
}

export class Figures {
  readonly totals = noSides();
  readonly #generations: Record<keyof Sides, number>;
  readonly #frameOf: (location: SourceLocation) => string | undefined;
  readonly #errors = new Map<string, CanaryError>();
  #stretches: Stretch[] = [];
  #timeline: CanarySample[] = [];
  #open: Sides | undefined;
  #stretchMs = 1000;

  constructor(
    generations: Record<keyof Sides, number>,
    frameOf: (location: SourceLocation) => string | undefined,
  ) {
    this.#generations = generations;
    this.#frameOf = frameOf;
  }

  add(report: TrialReport): void {
    addTo(this.totals, report);
    addTo((this.#open ??= noSides()), report);
    for (const error of report.errors) this.#addError(error);
  }

  /** Ends the timeline's present stretch if it is long enough. */
  advance(atMs: number, share: number): void {
    if (atMs - (this.#stretches.at(-1)?.atMs ?? 0) >= this.#stretchMs) this.cut(atMs, share);
  }

  /** Ends the timeline's present stretch, in which `share` was in force. */
  cut(atMs: number, share: number): void {
    if (!this.#open) return;
    this.#stretches.push({ ...this.#open, atMs, share });
    this.#open = undefined;
    if (this.#stretches.length > maxSamples) this.#mergePairs();
    this.#timeline = this.#stretches.map((stretch) => ({ ...stretch, ...this.#shown(stretch) }));
  }

  status(): Pick<CanaryStatus, 'active' | 'candidate' | 'errors' | 'timeline'> {
    const commonest = [...this.#errors.values()].sort((a, b) => b.count - a.count).slice(0, maxTrialErrors);
    const errors = commonest.map((error) => ({ ...error }));
    return { ...this.#shown(this.totals), errors, timeline: this.#timeline };
  }

  #shown({ active, candidate }: Sides): Record<keyof Sides, CanarySide> {
    const generations = this.#generations;
    return { active: active.sideOf(generations.active), candidate: candidate.sideOf(generations.candidate) };
  }

  /** Errors go by their place, since messages often hold an id and so are all different. */
  #addError({ message: said, count, location }: TrialReport['errors'][number]): void {
    const message = clip(said, maxErrorLength);
    const id = location ? `at ${location.file}:${location.line}` : `says ${message}`;
    const known = this.#errors.get(id);
    if (known) return void (known.count += count);
    if (this.#errors.size === rememberedErrors) {
      const [rarest] = [...this.#errors].reduce((a, b) => (b[1].count < a[1].count ? b : a));
      this.#errors.delete(rarest);
    }
    const frame = location && this.#frameOf(location);
    this.#errors.set(id, { message, count, ...(location && { location }), ...(frame && { frame }) });
  }

  /** Stretches of different shares stay apart. If that leaves too many, the oldest go. */
  #mergePairs(): void {
    const merged: Stretch[] = [];
    let single: Stretch | undefined;
    for (const stretch of this.#stretches) {
      if (single?.share === stretch.share) {
        addTo(single, stretch);
        single.atMs = stretch.atMs;
        single = undefined;
      } else merged.push((single = stretch));
    }
    if (merged.length < maxSamples * 0.75) this.#stretchMs *= 2;
    this.#stretches = merged.slice(-maxSamples);
  }
}
