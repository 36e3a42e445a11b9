import { timingSafeEqual } from 'node:crypto';
import type { AgentEvent } from '../../../machines/agent.js';
import type { Engine, EngineTrial, TrialOperation } from '../../engines/engine.js';
import { type Failure, messageOf, toFailure } from '../../model/errors.js';
import { hashKey, sideOf, type TrialSide } from '../../model/trial-side.js';
import type { Permit, TrialReport } from '../../protocol/trial.js';
import type { Gate, Router } from '../gate.js';
import type { Link } from '../link.js';
import type { AgentSettings } from '../options.js';
import { type LiveRoot, Operation, type OperationOptions } from '../pin.js';
import type { Roots } from '../roots.js';
import type { Slot } from '../slot.js';
import { Caught } from './caught.js';
import { Ledger } from './ledger.js';
import { type Seat, TriedOperation } from './operation.js';
import { type Fault, Period } from './period.js';

export interface TrialParts {
  settings: Pick<AgentSettings, 'registry' | 'clock' | 'random'>;
  engine: Pick<Engine, 'trial' | 'locate'>;
  link: Pick<Link, 'welcome' | 'send'>;
  roots: Pick<Roots, 'active' | 'try'>;
  gate: Pick<Gate, 'trial' | 'begin'>;
  slot: Pick<Slot, 'active' | 'candidate' | 'prepared'>;
  handles: { reset(): void };
  heartbeat: { readonly incarnation: string; readonly hasLease: boolean };
  warn(failure: Failure): void;
  send(event: AgentEvent): void;
}

type Cause = NonNullable<TrialReport['paused']>;

/** How often a trial looks for slow operations. A stall is measured as how late that is. */
const tickMs = 20;

/** One candidate's trial on this target: it gives operations their sides, times them, and reports. */
export class Trial implements Router, EngineTrial {
  readonly salt: string;
  readonly #parts: TrialParts;
  readonly #candidate: LiveRoot;
  readonly #ledger = new Ledger({ failed: (cause) => this.#fail(cause), full: () => this.report() });
  readonly #caught = new Caught();
  /** Connections that are pinned to the candidate, and how to end each. */
  readonly #connections = new Map<Seat, () => void>();
  /** Operations with no key are numbered from here, and the number is their key. */
  readonly #lots: string;
  #drawn = 0;
  #period: Period;
  #paused: Cause | undefined;
  #over = false;
  /** The candidate cannot be blamed for a stall before it has run. */
  #hasRun = false;
  #stallMs = 0;
  #seq = 0;
  #reportedAt: number;
  #timer: unknown;
  #warned = false;

  constructor(parts: TrialParts, permit: Permit) {
    const { settings, roots, slot, gate, handles } = (this.#parts = parts);
    this.salt = permit.digest;
    this.#lots = settings.random(8).toString('hex');
    this.#period = new Period(permit, 0);
    this.#reportedAt = settings.clock.now();
    this.#candidate = roots.try(slot.prepared);
    this.#candidate.onDiscard = () => this.#evict();
    gate.trial = this;
    handles.reset();
    this.#tickLater();
  }

  get share(): number {
    return this.#permitted ? this.#period.share : 0;
  }

  get secret(): string {
    return this.#period.permit.secret;
  }

  get slowMs(): number | null {
    return this.#period.permit.slowMs;
  }

  /** Timers fire late in a frozen or busy process, so the lease is read from the clock. */
  get #permitted(): boolean {
    return !this.#over && this.#parts.heartbeat.hasLease;
  }

  // What the statechart decides

  apply(permit: Permit): void {
    this.report();
    if (permit.stage !== this.#period.permit.stage) this.#ledger.nextStage();
    if (this.#paused) this.#ledger.acquit();
    this.#paused = undefined;
    this.#period = new Period(permit, permit.share);
    this.#termsChanged();
  }

  pause(): void {
    this.#ledger.changed.add(this.#period);
    this.report();
    this.#period = new Period(this.#period.permit, 0);
    this.#termsChanged();
  }

  end(swapping: boolean): void {
    const { settings, gate } = this.#parts;
    this.report();
    this.#over = true;
    gate.trial = undefined;
    this.#caught.stop();
    settings.clock.clearTimeout(this.#timer);
    this.#tellEngine(undefined);
    if (!swapping) this.#evict();
  }

  report(): void {
    if (this.#over) return;
    const { settings, link } = this.#parts;
    const { changed } = this.#ledger;
    this.#reportedAt = settings.clock.now();
    // The current period goes last, so that a pause is heard after all the counts that led to it.
    const periods = [...changed].filter((period) => period !== this.#period);
    if (changed.has(this.#period)) periods.push(this.#period);
    changed.clear();
    for (const period of periods) {
      const current = period === this.#period;
      const paused = current && this.#paused && { paused: this.#paused };
      const stallMs = current ? this.#stallMs : 0;
      if (current) this.#stallMs = 0;
      link.send({ type: 'tried', seq: ++this.#seq, ...period.take(), stallMs, ...paused });
    }
  }

  // Operations of this process

  route(live: LiveRoot, given: OperationOptions | undefined): Operation {
    const { gate, settings } = this.#parts;
    const options = given ?? {};
    const { label, within, evict } = options;
    const nested = within !== undefined && Operation.rootOf(within) === live;
    const outer = nested && within instanceof TriedOperation ? within : undefined;
    const seat = nested ? outer?.seat : this.#seatOf(options);
    if (!seat && !outer) return gate.begin(live, label);
    if (!nested && seat?.side === 'candidate') live = this.#candidate;

    let operation: TriedOperation;
    if (!seat || !this.#isOn(live, seat.side)) {
      operation = new TriedOperation(live, label);
      operation.outer = outer;
    } else if (evict) {
      if (seat.side === 'candidate') this.#connections.set(seat, evict);
      operation = new TriedOperation(live, label, () => this.#connections.delete(seat));
      operation.seat = seat;
    } else {
      const timed = this.#time(seat);
      operation = new TriedOperation(live, label, (failure) =>
        timed.end(failure && { error: this.#faultOf(failure.error, seat.side) }),
      );
    }
    if (live === this.#candidate) operation.caught = this.#caught;
    operation.startedAt = settings.clock.now();
    return operation;
  }

  /** A connection may have been given its seat by an earlier trial. */
  #isOn(live: LiveRoot, side: TrialSide): boolean {
    return live === (side === 'candidate' ? this.#candidate : this.#parts.roots.active);
  }

  /** Undefined for an operation whose key cannot be used. It stays with the active code, and is not counted. */
  #seatOf({ key, keyOf, secret }: OperationOptions): Seat | undefined {
    try {
      return this.#choose(textOf(keyOf ? keyOf() : key), secret);
    } catch (error) {
      const message = `The canary leaves out operations whose key cannot be used: ${messageOf(error)}`;
      if (!this.#warned) this.#parts.warn({ code: 'invalid-option', phase: 'call', message });
      this.#warned = true;
      return undefined;
    }
  }

  #faultOf(error: unknown, side: TrialSide): Fault {
    if (side === 'active') return { message: '' };
    const { message, location } = toFailure(error, 'call-failed', 'call');
    return { message, location: location ?? this.#parts.engine.locate?.(error) };
  }

  // Operations outside this process

  begin({ key, secret, side }: NonNullable<Parameters<EngineTrial['begin']>[0]> = {}): TrialOperation {
    const seat = this.#choose(textOf(key), secret);
    return this.#time(side ? { ...seat, side } : seat);
  }

  stalled(side: TrialSide, ms: number): void {
    // A candidate that blocks in its first operation never reports that it has run.
    this.#hasRun ||= side === 'candidate' && this.share > 0;
    // Once the candidate runs, the report's figure is what it may be blamed for.
    if (side === (this.#hasRun ? 'candidate' : 'active')) this.#noteStall(ms);
  }

  died(error: Fault): void {
    this.#period.addFault(error);
    this.#ledger.changed.add(this.#period);
    if (!this.#paused) return this.#fail('crash');
    this.#paused = 'crash';
    this.report();
  }

  // Both kinds

  #choose(key: string | undefined, secret: unknown): Seat {
    const hash = key === undefined ? undefined : hashKey(key, this.salt);
    if (typeof secret === 'string' && this.#permitted && sameSecret(secret, this.secret))
      return { side: 'candidate', hash, judged: false };
    if (hash !== undefined) return { side: this.#sideOfKey(hash), hash, judged: true };
    return { side: sideOf(hashKey(String(++this.#drawn), this.#lots), this.share), hash, judged: true };
  }

  #sideOfKey(hash: number): TrialSide {
    return this.#ledger.returned.has(hash) ? 'active' : sideOf(hash, this.share);
  }

  #time({ side, hash, judged }: Seat): TrialOperation {
    if (!judged || !this.#permitted) return { side, end() {} };
    const { clock } = this.#parts.settings;
    const entry = { period: this.#period, side, hash, startedAt: clock.now() };
    this.#hasRun ||= side === 'candidate';
    this.#ledger.begin(entry);
    let ended = false;
    const end: TrialOperation['end'] = ({ error, ms = clock.now() - entry.startedAt } = {}) => {
      if (ended || this.#over) return;
      ended = true;
      this.#ledger.end(entry, Math.max(0, ms), error);
      if (error && side === 'candidate' && hash !== undefined) this.#evict();
    };
    return { side, end };
  }

  #tickLater(): void {
    const { clock } = this.#parts.settings;
    const dueAt = clock.now() + tickMs;
    this.#timer = clock.setTimeout(() => {
      const now = clock.now();
      const { slowMs, reportMs } = this.#period.permit;
      this.#tickLater();
      // Outside work has event loops of its own, which its engine watches.
      if (!this.#candidate.root?.outside) this.#noteStall(now - dueAt);
      if (slowMs !== null) this.#ledger.findSlow(now, slowMs);
      if (now - this.#reportedAt >= reportMs) this.report();
    }, tickMs);
  }

  #noteStall(ms: number): void {
    this.#stallMs = Math.max(this.#stallMs, Math.round(ms));
    if (this.#hasRun && this.#period.share > 0 && ms > this.#period.permit.maxStallMs) this.#fail('stall');
  }

  #fail(cause: Cause): void {
    if (this.#paused || this.#over) return;
    this.#paused = cause;
    this.#parts.send({ type: 'trial.failed' });
  }

  #termsChanged(): void {
    this.#tellEngine(this);
    this.#evict();
  }

  /** A throw would jam the statechart, whose actions call this. */
  #tellEngine(trial: EngineTrial | undefined): void {
    const { engine, warn } = this.#parts;
    try {
      if (this.#candidate.root) engine.trial?.(this.#candidate.root, trial);
    } catch (error) {
      warn(toFailure(error, 'engine-failed', 'prepare'));
    }
  }

  /** A pinned connection cannot change sides, so one that the candidate has lost is ended. */
  #evict(): void {
    for (const [seat, evict] of this.#connections) {
      if (!this.#over && (!seat.judged || this.#sideOfKey(seat.hash!) === 'candidate')) continue;
      this.#connections.delete(seat);
      queueMicrotask(evict);
    }
  }
}

/** A header that was sent twice is a list. Any other object would make one key of all users. */
function textOf(key: unknown): string | undefined {
  if (key === undefined || key === null || key === '') return undefined;
  if (typeof key === 'string' || typeof key === 'bigint' || Number.isFinite(key)) return String(key);
  if (Array.isArray(key) && key.every((part) => typeof part === 'string')) return textOf(key.join(', '));
  const kind = key instanceof Promise ? 'a promise' : typeof key === 'number' ? key : `of type ${typeof key}`;
  throw new TypeError(`A key must be a string or a number, and this one is ${kind}.`);
}

function sameSecret(given: string, secret: string): boolean {
  const [a, b] = [Buffer.from(given), Buffer.from(secret)];
  return a.length === b.length && timingSafeEqual(a, b);
}
