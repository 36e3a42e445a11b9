// Takes a set of new instances from nothing to probed, in slices that let the target go on serving.
import { isBuiltin } from 'node:module';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { type ErrorCode, RootswapError } from '../../model/errors.js';
import { nextSlice, sliceMs } from '../../model/slices.js';
import { create, withoutCompilationCache } from './compile.js';
import { type Due, evaluation, faultOf, waitFor } from './evaluate.js';
import { blame, failureAt, type Place, placeOf } from './failures.js';
import { Instance, lacksOriginal, type Loading, running, type Surroundings } from './instance.js';
import { link, loadOriginal, wire } from './link.js';
import { maxDelayMs } from './options.js';
import { entryOrder } from './order.js';
import { showCreateRequire } from './requests.js';
import { runProbes } from './probes.js';
import { watchRejections } from './rejections.js';
import { isDebugged, type Script } from './script.js';
import type { StateChanges } from './state.js';
import { runWithin } from './watchdog.js';

/** A promise to wait for, an original to load, or else whether the event loop may have a turn here. */
type Step = Promise<void> | Due | boolean;

export interface LoadPlan {
  surroundings: Surroundings;
  /** The instances that are kept. The new ones are added. */
  modules: Map<string, Instance>;
  /** Steps to take before anything is loaded. */
  survey?: Iterable<void>;
  /** What to make anew, each with a way to get its script. */
  wanted: Iterable<() => Script>;
  changes: StateChanges;
  generation: number;
  /** At `swap` the event loop gets no turn, unless the code asks for one, and no probe runs. */
  phase: 'prepare' | 'hold' | 'swap';
  taking?: (() => void) | undefined;
  timeoutMs: number;
  signal: AbortSignal;
}

export class Load implements Loading {
  readonly plan: LoadPlan;
  readonly fresh: Instance[] = [];
  waiting: Loading['waiting'];
  pausedSearch: Promise<void> | undefined;
  readonly #deadline: number;
  readonly #blockMs: number;
  #failure: Error | undefined;
  #reject: (failure: Error) => void = () => {};
  #sliceEnd = performance.now() + sliceMs;
  /** When a look at the clock first found the event loop blocked in its present turn. */
  #blockedSince: number | undefined;
  #guarding = false;
  /** The imports of originals that were left for their turn. */
  readonly #deferred: Due[] = [];

  constructor(plan: LoadPlan) {
    this.plan = plan;
    // A pause at a breakpoint looks just like a blocked event loop.
    this.#blockMs = isDebugged() ? Infinity : plan.surroundings.settings.blockTimeoutMs;
    // The refusal has to reach the orchestrator before its own time-out, which can name no module.
    this.#deadline = performance.now() + plan.timeoutMs - Math.min(plan.timeoutMs / 10, 250);
  }

  /** Settles as soon as the outcome is known, even if user code never does. */
  async run(onLinked: () => void): Promise<void> {
    const { signal } = this.plan;
    const cancel = (): void => this.cancel();
    const timer = setTimeout(
      () => this.fail(this.#stuck()),
      Math.min(this.#deadline - performance.now(), maxDelayMs),
    );
    let unwatch = (): void => {};
    signal.addEventListener('abort', cancel);
    try {
      await new Promise<void>((resolve, reject) => {
        this.#reject = reject;
        if (signal.aborted) return cancel();
        const steps = async (): Promise<void> => {
          const order = await this.#link();
          this.check();
          onLinked();
          if (this.fresh.every(({ script }) => script.shape.quiet))
            return this.#drive(this.#evaluation(order), false);
          unwatch = watchRejections((reason) => this.#claim(reason));
          await this.#drive(this.#evaluation(order), true);
          await this.plan.changes.settle(this);
          if (this.plan.phase === 'swap') return;
          await runProbes(this, this.fresh);
          // Node reports a rejection as unhandled only once the turn is over.
          await nextTurn();
        };
        steps().then(resolve, (error: Error) => this.fail(error));
      });
    } finally {
      clearTimeout(timer);
      signal.removeEventListener('abort', cancel);
      // More rejections of a refused candidate may be on their way in this turn.
      if (this.#failure) setImmediate(unwatch);
      else unwatch();
      for (const instance of this.fresh) {
        instance.load = instance.run = instance.body = undefined;
        instance.checks = [];
        if (!this.#failure) instance.evaluation = undefined;
      }
    }
  }

  /** Starts a module that `import()` asks for before its turn. */
  async start(instance: Instance): Promise<void> {
    function* steps(): Generator<Step, void, void> {
      for (const next of evaluation(instance)) if (!(next instanceof Instance)) yield next;
    }
    try {
      await this.#drive(steps(), true);
    } catch (error) {
      this.fail(error as Error);
      throw error;
    }
  }

  lacksOriginals(): boolean {
    const deferred = this.#deferred;
    while (deferred.length > 0 && !lacksOriginal(deferred.at(-1)!.importer, deferred.at(-1)!.index))
      deferred.pop();
    return deferred.length > 0;
  }

  cancel(): void {
    this.fail(new RootswapError('discarded', this.plan.phase, 'The candidate was discarded.'));
  }

  fail(failure: Error): void {
    this.#reject((this.#failure ??= failure));
  }

  /** Stops the steps of a load whose outcome is already known. */
  check(): void {
    if (this.#failure) throw this.#failure;
  }

  blame(code: ErrorCode, thrown: unknown, place: Place, lead = ''): RootswapError {
    const { modules, phase } = this.plan;
    return blame(code, phase, thrown, place, { lead, find: (name) => modules.get(name)?.script });
  }

  /** Whether code that is running now has had its time. */
  overdue(): boolean {
    const now = performance.now();
    if (this.#blockedSince === undefined) {
      this.#blockedSince = now;
      setImmediate(() => (this.#blockedSince = undefined));
    }
    return this.#failure !== undefined || now > Math.min(this.#deadline, this.#blockedSince + this.#blockMs);
  }

  /** Runs user code, and fails the load if that blocks for too long. */
  guarded(work: () => void, timeoutMs = Infinity): void {
    if (this.#guarding) return work();
    const allowedMs = Math.min(this.#deadline - performance.now(), this.#blockMs, timeoutMs);
    const outer = running.instance;
    this.overdue();
    this.#guarding = true;
    try {
      // The margin lets a top-level loop stop itself first, which is gentler and knows its line.
      if (runWithin(allowedMs + Math.min(allowedMs / 20, 100), work)) return;
      const { instance } = running;
      const place = instance
        ? { script: instance.script }
        : (this.waiting?.place ?? { script: this.fresh[0]!.script });
      const what = instance ? 'Its top level' : (this.waiting?.what ?? 'Loading');
      const why = `${what} blocked the event loop for ${Math.round(allowedMs)} ms, and was stopped.`;
      this.fail(failureAt(this.waiting?.code ?? 'timeout', this.plan.phase, place, why));
    } finally {
      this.#guarding = false;
      running.instance = outer;
    }
  }

  async #pause(): Promise<void> {
    if (this.plan.phase === 'swap') return void (this.#sliceEnd = Infinity);
    const allowedMs = await nextSlice();
    this.check();
    this.#sliceEnd = performance.now() + allowedMs;
  }

  /** Calls `step` for each item, a slice at a time, and waits for the promises that it returns. */
  async #each<T>(
    items: Iterable<T>,
    step: (item: T) => unknown,
    around = (work: () => boolean) => work(),
  ): Promise<void> {
    const iterator = items[Symbol.iterator]();
    const waits: unknown[] = [];
    const slice = (): boolean => {
      for (let next = iterator.next(); !next.done; next = iterator.next()) {
        const result = step(next.value);
        if (result instanceof Promise) waits.push(result);
        if (performance.now() > this.#sliceEnd) return true;
      }
      return false;
    };
    while (around(slice)) await this.#pause();
    if (waits.length > 0) await Promise.all(waits);
    this.check();
  }

  async #link(): Promise<Instance[]> {
    const { modules, survey, wanted, surroundings } = this.plan;
    const { fresh } = this;
    const make = (script: () => Script): unknown => {
      const instance = new Instance(script(), surroundings, this);
      fresh.push(instance);
      modules.set(instance.script.name, instance);
      return create(instance);
    };
    if (survey) await this.#each(survey, () => {});
    await this.#each(wanted, make, withoutCompilationCache);
    await this.#each(fresh, (instance) => wire(instance, modules));
    const order = entryOrder(fresh);
    for (const instance of order) {
      // Loading a built-in does nothing that code can see. Other originals wait for their turn.
      for (const [index, target] of instance.script.shape.targets.entries()) {
        if (!lacksOriginal(instance, index)) continue;
        if (isBuiltin(target!.name)) await loadOriginal(instance, index);
        else this.#deferred.push({ importer: instance, index });
      }
      showCreateRequire(instance);
    }
    this.check();
    await this.#each(fresh, link);
    return order;
  }

  *#evaluation(order: readonly Instance[]): Generator<Step, void, void> {
    // In Node nothing comes between the modules of one graph. Until one has done something, none can tell.
    let unnoticed = true;
    for (const start of order) {
      for (const next of evaluation(start)) {
        yield next instanceof Instance ? unnoticed : next;
        if (next instanceof Instance) unnoticed &&= next.script.shape.quiet;
      }
      yield waitFor(start) ?? true;
      const fault = faultOf(start);
      if (!fault) continue;
      const { script, at } = fault.culprit;
      throw this.blame('evaluation-failed', fault.error, { script, at });
    }
    // In a cycle, a module can run before the one that has the name that it imports.
    for (const { checks } of order) for (const check of checks) check();
  }

  async #drive(steps: Iterator<Step>, mayBlock: boolean): Promise<void> {
    let step!: IteratorResult<Step>;
    let endSearch: (() => void) | undefined;
    const slice = (): void => {
      do step = steps.next();
      while (step.value === false || (step.value === true && performance.now() < this.#sliceEnd));
    };
    for (;;) {
      while (this.pausedSearch && !endSearch) await this.pausedSearch;
      this.check();
      if (mayBlock) this.guarded(slice);
      else slice();
      this.check();
      const next = step.value as Step | undefined;
      if (typeof next === 'object' && !(next instanceof Promise)) {
        this.pausedSearch ??= new Promise((resolve) => (endSearch = resolve));
        await this.#loadOriginal(next);
        continue;
      }
      if (endSearch) {
        endSearch();
        this.pausedSearch = endSearch = undefined;
      }
      if (step.done) return;
      await (next === true ? this.#pause() : next);
    }
  }

  async #loadOriginal({ importer, index }: Due): Promise<void> {
    const { script } = importer;
    const at = script.shape.requests[index]!;
    this.waiting = { place: { script, at }, what: `Loading ${JSON.stringify(at.specifier)}` };
    await loadOriginal(importer, index);
    this.waiting = undefined;
  }

  #claim(reason: unknown): boolean {
    const place = placeOf(reason, (name) => {
      const instance = this.plan.modules.get(name);
      return instance && this.fresh.includes(instance) ? instance.script : undefined;
    });
    if (place) this.fail(this.blame('evaluation-failed', reason, place, 'Unhandled rejection: '));
    return place !== undefined;
  }

  #stuck(): RootswapError {
    const { phase, timeoutMs } = this.plan;
    // Blame the module that started last: an earlier one may only be waiting for it in an `import()`.
    const [last] = this.fresh
      .filter(({ evaluation }) => evaluation?.suspended)
      .sort((a, b) => b.evaluation!.turn - a.evaluation!.turn);
    const waiting = this.waiting ?? (last && { place: last, what: 'This top-level await', code: undefined });
    if (!waiting) return new RootswapError('timeout', phase, `Loading took more than ${timeoutMs} ms.`);
    return failureAt(
      waiting.code ?? 'timeout',
      phase,
      waiting.place,
      `${waiting.what} did not finish within ${timeoutMs} ms.`,
    );
  }
}
