import type { EngineRoot } from '../engines/engine.js';
import type { DrainingStatus, PinStatus } from '../model/api.js';
import type { Clock } from '../model/clock.js';
import { clip, RootswapError } from '../model/errors.js';
import { maxReported, type Report } from '../protocol/messages.js';
import { OutsidePins } from './outside.js';
import { LiveRoot, Operation } from './pin.js';

const maxLabelLength = 200;

type Retire = (root: EngineRoot, reason: 'discarded' | 'retired', reported: boolean) => void;

/** The active root, a candidate in a trial, and those that drain until their last operation ends. */
export class Roots {
  active: LiveRoot | undefined;
  /** The candidate, from the start of its trial until it is swapped in or discarded. */
  tried: LiveRoot | undefined;
  /** Oldest first. */
  readonly #draining = new Set<LiveRoot>();
  readonly #clock: Clock;
  readonly #retire: Retire;
  readonly #idleWaiters = new Set<() => void>();
  /** The last counts of roots that have gone, for the next report. */
  #ended: Report['counts'] = [];
  #reported = new WeakSet<LiveRoot>();
  #lastPinId = 0;
  readonly #outside = new OutsidePins(() => ++this.#lastPinId);

  /** `reported`: the orchestrator was told that the root was draining. */
  constructor(clock: Clock, retire: Retire) {
    this.#clock = clock;
    this.#retire = retire;
  }

  /** Moves the pointer. The old root stays at least until the function returned is called. */
  replace(root: EngineRoot): () => void {
    const old = this.active;
    if (this.tried) {
      // The trial has reported what ran so far, so the generation's own counts start at 0.
      this.tried.calls = 0 - (root.outside?.calls ?? 0);
      this.tried.errors = 0 - (root.outside?.errors ?? 0);
    }
    this.active = this.tried ?? new LiveRoot(root);
    this.tried = this.active.onDiscard = undefined;
    return old ? this.#drain(old, 'retired') : () => {};
  }

  /** Lets operations begin on the candidate. */
  try(root: EngineRoot): LiveRoot {
    this.tried ??= new LiveRoot(root);
    this.tried.onIdle = () => this.#checkIdle();
    return this.tried;
  }

  /** The candidate is disposed of once its last operation has ended. */
  discardTried(): void {
    const live = this.tried!;
    this.tried = undefined;
    live.discarded = true;
    const letGo = this.#drain(live, 'discarded');
    live.onDiscard?.();
    letGo();
  }

  #drain(old: LiveRoot, reason: 'discarded' | 'retired'): () => void {
    old.replacedAt = this.#clock.now();
    old.pins++;
    old.onIdle = () => {
      if (old.kept > 0) return this.#checkIdle();
      this.#draining.delete(old);
      if (!old.discarded) this.#ended = [...this.#ended.slice(1 - maxReported / 2), countsOf(old)];
      const { root } = old;
      old.root = undefined;
      if (root) this.#retire(root, reason, this.#reported.has(old));
      this.#checkIdle();
    };
    this.#draining.add(old);
    const outside = old.root?.outside;
    if (outside) void outside.drained().then(this.keep(old));
    return () => old.unpin();
  }

  /** Keeps a root alive with no operation on it, until the function returned is called. */
  keep(live: LiveRoot): () => void {
    live.kept++;
    return () => {
      if (--live.kept === 0 && live.pins === 0) live.onIdle?.();
    };
  }

  /** Lets go of every root without retiring it: the engine has lost them, or is about to end them. */
  forget(): void {
    for (const live of this.#all()) live.root = live.onIdle = undefined;
    this.active = this.tried = undefined;
    this.#draining.clear();
    this.#checkIdle();
  }

  /** Operations on any root, inside this process or outside it. */
  get pins(): number {
    return this.#all().reduce((sum, live) => sum + runningOn(live), 0);
  }

  get #pinsInside(): number {
    let pins = (this.active?.pins ?? 0) + (this.tried?.pins ?? 0);
    for (const live of this.#draining) pins += live.pins;
    return pins;
  }

  /** Resolves once no operation of this process runs on any root, or the signal fires. */
  idle(signal?: AbortSignal): Promise<void> {
    if (this.#pinsInside === 0) return Promise.resolve();
    return new Promise((resolve) => {
      const done = (): void => {
        this.#idleWaiters.delete(done);
        resolve();
      };
      this.#idleWaiters.add(done);
      signal?.addEventListener('abort', done, { once: true });
      if (this.active) this.active.onIdle = () => this.#checkIdle();
    });
  }

  /** Whether an operation runs that is not a call of `agent.module()`. */
  get hasOperations(): boolean {
    return this.#all().some(({ newest }) => newest !== undefined);
  }

  /** Gives a function that says whether the operations that run now have all ended. */
  markRunning(): () => boolean {
    const roots = this.#all();
    const operations = roots.flatMap((live) => [...live.operations()]);
    const tallies = roots.flatMap((live) => live.tallies).filter(({ running }) => running > 0);
    for (const tally of tallies) tally.closed = true;
    return () =>
      operations.every((operation) => !Operation.rootOf(operation)) &&
      tallies.every(({ running }) => running === 0);
  }

  /** With neither `generation` nor `pin`, every operation on a draining root. */
  abort({ generation, pin }: { generation?: number | undefined; pin?: number | undefined }): number {
    const named = generation !== undefined || pin !== undefined;
    const roots = (named ? this.#all() : [...this.#draining]).filter(
      (live) => generation === undefined || live.generation === generation,
    );
    const operations = roots
      .flatMap((live) => [...live.operations()])
      .filter(({ id }) => pin === undefined || (id !== 0 && id === pin));
    const reason = new RootswapError('aborted', 'call', 'An operator asked this operation to stop.');
    for (const operation of operations) operation.abort(reason);
    const outside = roots.flatMap((live) => live.root?.outside ?? []);
    return outside.reduce((sum, work) => sum + this.#outside.abort(work, pin), operations.length);
  }

  includes(live: LiveRoot): boolean {
    return live === this.active || live === this.tried || this.#draining.has(live);
  }

  abortAll(reason: RootswapError): void {
    for (const operation of this.#all().flatMap((live) => [...live.operations()])) operation.abort(reason);
  }

  /** The oldest operations on any root, in words. */
  blockers(): string {
    const shown = this.#all()
      .flatMap((live) => this.#pinsOf(live).map((pin) => ({ ...pin, generation: live.generation })))
      .slice(0, 10)
      .map(({ label, generation, ageMs }) => `${label} (generation ${generation}, ${ageMs} ms or more)`);
    return `${this.pins} still running: ${shown.join('; ')}`;
  }

  draining(): DrainingStatus[] {
    return [...this.#draining].slice(0, maxReported).map((live) => ({
      generation: live.generation,
      count: runningOn(live),
      ageMs: Math.round(this.#clock.now() - live.replacedAt),
      pins: this.#pinsOf(live),
    }));
  }

  report(): Pick<Report, 'pins' | 'draining' | 'counts'> {
    for (const live of this.#draining) this.#reported.add(live);
    // A candidate's counts are in its trial's reports.
    const committed = this.#all().filter((live) => live !== this.tried && !live.discarded);
    const counts = [...this.#ended.splice(0), ...committed.map(countsOf)]
      // The code on disk is no generation of the registry.
      .filter(({ generation }) => generation > 0)
      .slice(-maxReported);
    return { pins: this.pins, draining: this.draining(), counts };
  }

  #all(): LiveRoot[] {
    return [...this.#draining, this.tried, this.active].filter((live) => live !== undefined);
  }

  #pinsOf(live: LiveRoot): PinStatus[] {
    const now = this.#clock.now();
    // An operation with no label took no time stamp: it is at least as old as its root's replacement.
    const since = this.#draining.has(live) ? live.replacedAt : now;
    const pins = [...live.operations()]
      .slice(-maxReported)
      .reverse()
      .map((operation) => ({
        id: (operation.id ||= ++this.#lastPinId),
        label: clip(operation.label ?? 'agent.run', maxLabelLength),
        ageMs: Math.round(now - (operation.startedAt ||= since)),
      }));
    for (const tally of live.tallies) {
      if (tally.running === 0) continue;
      const label = clip(tally.label, maxLabelLength) + (tally.running > 1 ? ` ×${tally.running}` : '');
      pins.push({ id: (tally.id ||= ++this.#lastPinId), label, ageMs: Math.round(now - since) });
    }
    for (const pin of live.root?.outside ? this.#outside.list(live.root.outside) : []) {
      pins.push({ ...pin, label: clip(pin.label, maxLabelLength) });
    }
    return pins.slice(0, maxReported);
  }

  #checkIdle(): void {
    if (this.#idleWaiters.size > 0 && this.#pinsInside === 0)
      for (const done of [...this.#idleWaiters]) done();
  }
}

const runningOn = ({ pins, root }: LiveRoot): number => pins + (root?.outside?.running ?? 0);

const countsOf = ({ generation, calls, errors, root }: LiveRoot) => ({
  generation,
  calls: calls + (root?.outside?.calls ?? 0),
  errors: errors + (root?.outside?.errors ?? 0),
});
