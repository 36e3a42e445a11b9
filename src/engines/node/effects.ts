// What an instance has started, and has to stop when it is replaced.
import type { Activation, Cleanup } from '../../hot/types.js';
import { RootswapError } from '../../model/errors.js';
import type { Position } from '../../model/shape.js';
import { blame, callerIn, failureAt, type Place } from './failures.js';
import { isObject } from './foreign.js';
import { type Instance, runAs, running, type Surroundings } from './instance.js';

interface Hook {
  start: Activation;
  place: Place;
  /** Set once it has started. `cleanup` is a promise while an async start has not finished. */
  run?: { controller: AbortController; cleanup: unknown };
}

interface Interval {
  place: Place;
  /** False where something else may still need it, so that it can only be reported. */
  stop: boolean;
}

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return isObject(value) && typeof value.then === 'function';
}

/** Runs a clean-up or disposer. Its failure is only reported, and the wait for it is bounded. */
export function tidy(
  surroundings: Surroundings,
  place: Place,
  what: string,
  work: () => unknown,
): Promise<void> | undefined {
  const report = (error: unknown): void =>
    surroundings.warn(blame('hook-failed', 'swap', error, place, { lead: `${what} failed: ` }).toJSON());
  try {
    const result = runAs(undefined, work);
    if (!isThenable(result)) return undefined;
    const { cleanupTimeoutMs } = surroundings.settings;
    return new Promise((resolve) => {
      const timer = setTimeout(() => {
        surroundings.warn(
          failureAt(
            'hook-failed',
            'swap',
            place,
            `${what} did not finish within ${cleanupTimeoutMs} ms.`,
          ).toJSON(),
        );
        resolve();
      }, cleanupTimeoutMs);
      void Promise.resolve(result)
        .catch(report)
        .then(() => resolve(clearTimeout(timer)));
    });
  } catch (error) {
    report(error);
    return undefined;
  }
}

export function disposerOf(value: unknown): (() => unknown) | undefined {
  if (!isObject(value)) return undefined;
  const dispose: unknown = Reflect.get(value, Symbol.asyncDispose) ?? Reflect.get(value, Symbol.dispose);
  return typeof dispose === 'function' ? (dispose as () => unknown) : undefined;
}

function cleanUp(cleanup: unknown): unknown {
  if (typeof cleanup === 'function') return cleanup();
  if (isThenable(cleanup)) return cleanup.then(cleanUp);
  return disposerOf(cleanup)?.call(cleanup);
}

/** Node has no public way to ask whether a timer has been cleared. */
const isTicking = (timer: object): boolean => Reflect.get(timer, '_destroyed') === false;

/** How many `init` functions of states are running. Their timers belong to the state. */
export const initialising = {
  depth: 0,
  /** Set while a `revive` runs, which may start no timer. */
  forbidden: undefined as NodeJS.Timeout[] | undefined,
};

export class Effects {
  readonly probes: {
    check: (signal: AbortSignal) => unknown;
    place: Place;
    timeoutMs: number | undefined;
  }[] = [];
  readonly #instance: Instance;
  readonly #hooks: Hook[] = [];
  readonly #disposals: (() => Promise<void> | undefined)[] = [];
  readonly #intervals = new Map<NodeJS.Timeout, Interval>();
  #pruneAt = 16;
  #controller: AbortController | undefined;
  /** The instance's hooks were started at the swap, so a hook that is added later starts at once. */
  #started: boolean;

  constructor(instance: Instance) {
    this.#instance = instance;
    this.#started = instance.life === 'active';
  }

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.#instance.life === 'ended') this.#abort(this.#controller);
    return this.#controller.signal;
  }

  onActivate(start: Activation): void {
    const { life, script } = this.#instance;
    if (life === 'replaced' || life === 'ended') return;
    const hook = { start, place: callerIn(script) };
    this.#hooks.push(hook);
    if (this.#started) this.#start(hook);
  }

  onDispose(cleanup: Cleanup): void {
    const { life, script, surroundings } = this.#instance;
    const place = callerIn(script);
    const dispose = (): Promise<void> | undefined =>
      tidy(surroundings, place, 'The clean-up of onDispose', () => cleanUp(cleanup));
    // A function of a refused candidate can go on after an `await`, and open what nothing else would close.
    if (life === 'ended') queueMicrotask(() => void dispose());
    else this.#disposals.push(dispose);
  }

  /** This instance's code has called `setInterval`. */
  noteInterval(value: unknown, at: Position): void {
    if (!isObject(value) || !isTicking(value)) return;
    const timer = value as unknown as NodeJS.Timeout;
    if (initialising.depth > 0) return void initialising.forbidden?.push(timer);
    const instance = this.#instance;
    const caller = running.instance;
    const place = { script: instance.script, at };
    // With no top level running, the caller may be the async `init` of a state, which outlives this instance.
    const stop =
      caller !== undefined || (instance.life === 'candidate' && !instance.load?.plan.changes.pending);
    if (instance.life === 'ended' && instance.load === undefined && !this.#started)
      return clearInterval(timer);
    if (caller && caller !== instance) effectsOf(caller).#track(timer, { place, stop: false });
    this.#track(timer, { place, stop });
  }

  start(): void {
    if (this.#instance.life !== 'active') return;
    this.#started = true;
    for (const hook of [...this.#hooks]) this.#start(hook);
  }

  /** The steps that stop what it started, in the order to take them. */
  *stop(): Generator<Promise<void> | undefined> {
    for (const [timer, { stop }] of this.#intervals) if (stop) clearInterval(timer);
    for (const { run, place } of this.#hooks.splice(0).reverse()) {
      if (!run) continue;
      this.#abort(run.controller);
      yield tidy(this.#instance.surroundings, place, 'The clean-up of onActivate', () =>
        cleanUp(run.cleanup),
      );
    }
  }

  /** The steps that end an instance which nothing uses any more. */
  *end(): Generator<Promise<void> | undefined> {
    yield* this.stop();
    if (this.#controller) this.#abort(this.#controller);
    for (const dispose of this.#disposals.splice(0).reverse()) yield dispose();
  }

  /** Runs last of all, when everything that could clear a timer has had its chance. */
  reportIntervals(): void {
    const places = new Map<string, Place>();
    for (const [timer, { place }] of this.#intervals) {
      if (isTicking(timer)) places.set(`${place.script.name}:${place.at!.line}`, place);
    }
    this.#intervals.clear();
    const why = `A timer from this setInterval outlives ${this.#instance.script.name}, and keeps its old code running. Start it in onActivate and return a clean-up, or make it in state().`;
    for (const place of places.values()) {
      this.#instance.surroundings.warn(failureAt('hook-failed', 'swap', place, why).toJSON());
    }
  }

  #track(timer: NodeJS.Timeout, interval: Interval): void {
    const intervals = this.#intervals.set(timer, interval);
    if (intervals.size < this.#pruneAt) return;
    for (const other of intervals.keys()) if (!isTicking(other)) intervals.delete(other);
    this.#pruneAt = intervals.size * 2 + 16;
  }

  #start(hook: Hook): void {
    const { surroundings } = this.#instance;
    const run = (hook.run = { controller: new AbortController(), cleanup: undefined as unknown });
    const { signal } = run.controller;
    const report = (error: unknown): void => {
      if (signal.aborted && (error === signal.reason || (error as Error | null)?.name === 'AbortError'))
        return;
      surroundings.warn(
        blame('hook-failed', 'swap', error, hook.place, { lead: 'onActivate failed: ' }).toJSON(),
      );
    };
    try {
      const result = runAs(undefined, () => hook.start(signal));
      run.cleanup = result;
      if (isThenable(result))
        run.cleanup = Promise.resolve(result).then((cleanup) => (run.cleanup = cleanup), report);
    } catch (error) {
      report(error);
    }
  }

  #abort(controller: AbortController): void {
    const reason = new RootswapError(
      'aborted',
      'swap',
      `This instance of ${this.#instance.script.name} is no longer in use.`,
    );
    controller.abort(reason);
  }
}

export function effectsOf(instance: Instance): Effects {
  return (instance.effects ??= new Effects(instance));
}
