import type { Digest } from '../../model/digest.js';
import { deferred } from '../../model/clock.js';
import { type Failure, RootswapError, toFailure } from '../../model/errors.js';
import { Candidate } from './candidate.js';
import { type Ending, type PushRequest, type Plan, recordOf, resultOf, type Ticket } from './request.js';
import { listOf, type RegistrySession } from '../session.js';

/** How long a push waits for catch-ups that are running, before it goes ahead without them. */
const graceMs = 2000;

interface Waiting extends Ticket {
  order: number;
  /** What its time-out would say. */
  reason?: () => Failure;
  timer?: unknown;
  grace?: { timer: unknown; over: boolean };
}

/** Decides which push goes next, and answers targets whenever none is under way. */
export class Scheduler {
  /** What the last discarded candidate left staged on targets. */
  staged: ReadonlySet<Digest> = new Set();
  readonly #live: RegistrySession;
  readonly #waiting = new Set<Waiting>();
  #running: Waiting | undefined;
  #order = 0;
  #awake = false;
  #ended = false;

  constructor(live: RegistrySession) {
    this.#live = live;
  }

  get size(): number {
    return this.#waiting.size;
  }

  run(job: PushRequest): Promise<Ending> {
    if (this.#ended) return Promise.resolve({ type: 'unbegun' });
    for (const earlier of this.#waiting) {
      if (job.series && earlier.job.series === job.series) this.#supersede(earlier, 'A newer save');
    }
    const waiting = { job, ending: deferred<Ending>(), order: ++this.#order };
    this.#waiting.add(waiting);
    this.wake();
    return waiting.ending.promise;
  }

  /** Whoever changes what a push waits for calls this. The work follows outside any transition. */
  wake(): void {
    if (this.#awake) return;
    this.#awake = true;
    queueMicrotask(() => {
      this.#awake = false;
      try {
        this.#pump();
      } catch (error) {
        this.#live.term.crashed(error);
      }
    });
  }

  /** Pushes that were waiting when a later one took effect would now undo it. */
  overtaken(by: number = this.#running!.order): void {
    for (const earlier of this.#waiting) if (earlier.order < by) this.#supersede(earlier, 'A later push');
  }

  /** Begins nothing more. Resolves once a push that can no longer be discarded has ended. */
  async finish(why: Failure): Promise<void> {
    this.end();
    const { attempt } = this.#live;
    if (attempt?.state === 'committing' || attempt?.state === 'swapping') await this.#running!.ending.promise;
    else attempt?.interrupt(why);
  }

  end(): void {
    this.#ended = true;
    for (const waiting of this.#waiting) this.#remove(waiting).resolve({ type: 'unbegun' });
  }

  #pump(): void {
    const live = this.#live;
    if (this.#ended || !live.term.valid || live.attempt?.underWay) return;
    live.fleet.answer();
    for (const waiting of this.#waiting) {
      if (live.attempt?.underWay || this.#consider(waiting) === 'next') return;
    }
  }

  /** `next`: it has begun or is about to, so no later one may. */
  #consider(waiting: Waiting): 'next' | undefined {
    const live = this.#live;
    const { generations, fleet, host } = live;
    const { job } = waiting;
    let plan: Plan;
    try {
      plan = this.#plan(job);
    } catch (error) {
      return void this.#refuse(waiting, toFailure(error, 'internal', 'begin'));
    }
    if (job.kind !== 'adopt' && plan.manifest.digest === generations.committed?.digest) {
      return void this.#unchanged(waiting);
    }
    if (generations.state === 'broken' && job.kind !== 'push') live.recover();
    if (generations.state === 'broken') return void this.#wait(waiting, () => live.brokenError().toJSON());

    if (fleet.catchingUp.size > 0) {
      waiting.grace ??= {
        over: false,
        timer: host.clock.setTimeout(() => {
          waiting.grace!.over = true;
          for (const target of [...fleet.catchingUp]) target.tell({ type: 'preempt' });
          this.wake();
        }, graceMs),
      };
      if (!waiting.grace.over) return 'next';
    }
    const needed = job.options.barrier ? fleet.members.size : 0;
    if (fleet.available.size < Math.max(job.options.minTargets, needed)) {
      return void this.#wait(waiting, () => this.#tooFew(job));
    }

    this.#remove(waiting);
    this.#running = waiting;
    live.attempt = new Candidate(live, waiting, plan);
    live.attempt.start();
    return 'next';
  }

  #plan(job: PushRequest): Plan {
    if (job.manifest) return { manifest: job.manifest };
    const { generations, name } = this.#live;
    const { committed } = generations;
    if (job.kind === 'adopt') return { manifest: committed!.manifest };
    const wanted = job.wanted ?? committed?.undoTo ?? null;
    if (wanted === null) {
      const why = committed
        ? `generation ${committed.generation} has none before it`
        : 'nothing has been pushed';
      throw new RootswapError('unknown-generation', 'begin', `${name} cannot be rolled back: ${why}.`);
    }
    const restores = generations.require(wanted);
    return { manifest: restores.manifest, restores };
  }

  #wait(waiting: Waiting, reason: () => Failure): void {
    const { host, events } = this.#live;
    const { job } = waiting;
    waiting.reason = reason;
    if (waiting.timer !== undefined) return;
    waiting.timer = host.clock.setTimeout(
      () => this.#refuse(waiting, waiting.reason!()),
      job.options.waitTimeoutMs,
    );
    events.emit('phase', { key: job.key, generation: null, phase: 'begin', targets: job.options.minTargets });
    job.onWait?.();
  }

  #tooFew({ options }: PushRequest): Failure {
    const { fleet, name } = this.#live;
    const absent = [...fleet.members.values()].filter((target) => !fleet.available.has(target));
    const names = listOf(absent.map((target) => target.name));
    const message =
      fleet.available.size < options.minTargets
        ? `The push needs ${options.minTargets} target${options.minTargets === 1 ? '' : 's'} (minTargets), and ` +
          `${name} had ${fleet.available.size} after ${options.waitTimeoutMs} ms.${names && ` Not ready: ${names}.`}`
        : `A barrier needs every member, and these were not ready after ${options.waitTimeoutMs} ms: ${names}.`;
    const ahead = absent.find((target) => target.ahead && !target.dismissal);
    const hint = ahead ? ` ${ahead.name} is ahead of the store, and needs \`rootswap target adopt\`.` : '';
    return { code: 'not-enough-targets', phase: 'begin', message: message + hint };
  }

  #unchanged(waiting: Waiting): void {
    const { generations, host, name } = this.#live;
    const { generation, digest } = generations.committed!;
    const fields = { outcome: 'unchanged', generation, previous: generation, digest } as const;
    const record = recordOf(waiting.job, host.clock.now(), fields);
    const ending = this.#remove(waiting);
    this.overtaken(waiting.order);
    const saved = waiting.job.keyed ? generations.save({ push: record }).catch(() => {}) : Promise.resolve();
    void saved.then(() => {
      this.#live.events.emit('push', record);
      ending.resolve({ type: 'done', result: resultOf(name, record) });
    });
  }

  #supersede(waiting: Waiting, by: string): void {
    const message = `${by} took the place of this push while it waited.`;
    this.#refuse(waiting, { code: 'superseded', phase: 'begin', message });
  }

  #refuse(waiting: Waiting, failure: Failure): void {
    const { generations, host } = this.#live;
    const previous = generations.committed?.generation ?? null;
    const record = recordOf(waiting.job, host.clock.now(), { outcome: 'refused', previous, failure });
    this.#remove(waiting).resolve({ type: 'refused', record });
    this.wake();
  }

  #remove(waiting: Waiting): Ticket['ending'] {
    this.#waiting.delete(waiting);
    for (const timer of [waiting.timer, waiting.grace?.timer]) {
      if (timer !== undefined) this.#live.host.clock.clearTimeout(timer);
    }
    return waiting.ending;
  }
}
