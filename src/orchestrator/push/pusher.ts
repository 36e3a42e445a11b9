import { build, type BuildOptions } from '../../build/index.js';
import { withAppAdvice } from '../../model/advice.js';
import { deferred } from '../../model/clock.js';
import { type Failure, RootswapError, toFailure } from '../../model/errors.js';
import type { Bundle, Manifest } from '../../model/manifest.js';
import type { PushRecord, PushResult } from '../../model/push.js';
import { admit, checkCatalog } from '../generations/admission.js';
import type { OrchestratorCore } from '../core.js';
import {
  checkPushOptions,
  type InternalPushOptions,
  type PushRequest,
  recordOf,
  resultOf,
} from './request.js';
import type { RegistrySession } from '../session.js';

/** A folder, or what `build()` made of one. */
export type Source = string | URL | Bundle;
export type SourceOptions = InternalPushOptions & Omit<BuildOptions, 'limits'>;

const isFolder = (source: Source): source is string | URL =>
  typeof source === 'string' || source instanceof URL;

/** What is no object is passed on as it is, to be refused. */
export function withoutBuildOptions(options: SourceOptions): InternalPushOptions {
  if (typeof options !== 'object' || !options) return options;
  const { app: _app, include: _include, exclude: _exclude, entries: _entries, ...rest } = options;
  return rest;
}

/** Takes pushes from their call to their outcome, across terms. */
export class Pusher {
  readonly #host: OrchestratorCore;
  readonly #name: string;
  readonly #open = new Map<string, { job: PushRequest; outcome: Promise<PushResult> }>();
  /** Resolves once the last push is in the queue. Folders build side by side, and queue in call order. */
  #queued: Promise<unknown> = Promise.resolve();
  #announced: string[] = [];

  constructor(host: OrchestratorCore, name: string) {
    this.#host = host;
    this.#name = name;
  }

  job(
    kind: PushRequest['kind'],
    options: InternalPushOptions,
    extra: Partial<PushRequest> = {},
  ): PushRequest {
    const { settings, clock, random } = this.#host;
    const checked = checkPushOptions(kind, options, settings);
    const { key, by = 'embedder', buildMs } = options;
    return {
      key: key ?? random(9).toString('base64url'),
      keyed: key !== undefined,
      kind,
      by,
      options: checked,
      at: clock.wall(),
      startedAt: clock.now() - (buildMs ?? 0),
      timings: buildMs === undefined ? {} : { build: buildMs },
      ...extra,
    };
  }

  async push(source: Source, options: SourceOptions, extra?: Partial<PushRequest>): Promise<PushResult> {
    const job = this.job('push', withoutBuildOptions(options), extra);
    let warnings: readonly Failure[] = [];
    const result = await this.submit(job, async () => {
      const bundle = isFolder(source) ? await this.#build(source, options, job) : source;
      job.manifest = await this.#admit(bundle, options);
      this.#announce((warnings = bundle.warnings ?? []));
    }).catch((error: unknown) => Promise.reject(withAppAdvice(error, warnings)));
    return warnings.length > 0 ? { ...result, warnings: [...warnings, ...result.warnings] } : result;
  }

  /** A watched folder gives the same warnings at every save, and listeners hear them once. */
  #announce(warnings: readonly Failure[]): void {
    const fresh = warnings.filter(({ message }) => !this.#announced.includes(message));
    this.#announced = warnings.map(({ message }) => message);
    for (const warning of fresh) this.#host.term?.registry(this.#name).events.emit('warning', warning);
  }

  async manifestOf(source: Source, options: SourceOptions): Promise<Manifest> {
    return this.#admit(isFolder(source) ? await this.#build(source, options) : source, options);
  }

  #build(
    dir: string | URL,
    { app, include, exclude, entries }: SourceOptions,
    job?: PushRequest,
  ): Promise<Bundle> {
    const { clock, settings } = this.#host;
    const startedAt = clock.now();
    return build(dir, { app, include, exclude, entries, limits: settings.limits }).finally(() => {
      if (job) job.timings.build = clock.now() - startedAt;
    });
  }

  async #admit(bundle: Bundle, { catalog }: SourceOptions): Promise<Manifest> {
    const {
      term,
      settings: { limits },
    } = this.#host;
    // A client leaves out what the registry holds, so its bundle is admitted before anything can be released.
    const live = (term?.valid ? term : await this.#host.leading()).registry(this.#name);
    const manifest = admit(bundle, live.generations.entries, limits);
    if (catalog) checkCatalog(manifest, catalog);
    return manifest;
  }

  /** `load` gives the job its manifest. */
  async submit(job: PushRequest, load?: () => Promise<void>): Promise<PushResult> {
    const twin = this.#open.get(job.key);
    if (twin) {
      await load?.();
      await twin.outcome.catch(() => {});
      this.#checkSame(job, { kind: twin.job.kind, digest: twin.job.manifest?.digest ?? null });
      return twin.outcome;
    }
    const { queuedPushes } = this.#host.settings.limits;
    // A full queue must not stand in the way of undoing what is live.
    if (this.#open.size > queuedPushes * (job.kind === 'push' ? 1 : 2)) {
      const message = `${queuedPushes} pushes are waiting in ${this.#name} already (limits.queuedPushes).`;
      throw new RootswapError('limit-exceeded', 'begin', message);
    }
    const outcome = this.#carry(job, load);
    this.#open.set(job.key, { job, outcome });
    return outcome.finally(() => this.#open.delete(job.key));
  }

  /** Puts a folder that did not build into history. */
  async recordFailure(failure: Failure, by?: string): Promise<void> {
    const job = this.job('push', { by });
    const live = this.#host.term?.registry(this.#name);
    if (live) await this.#refuse(live, this.#refusal(live, job, failure));
  }

  async #carry(job: PushRequest, load?: () => Promise<void>): Promise<PushResult> {
    const earlier = this.#queued;
    const queued = deferred();
    this.#queued = earlier.then(() => queued.promise);
    try {
      const unfit = await load?.().catch((error: unknown) => ({ error }));
      await earlier;
      for (;;) {
        const live = (await this.#host.leading()).registry(this.#name);
        const known = job.keyed ? await this.#host.store.findPush(this.#name, job.key) : undefined;
        if (known) return this.#repeat(job, known);
        if (unfit) {
          queued.resolve();
          await this.#refuse(live, this.#refusal(live, job, toFailure(unfit.error, 'internal', 'build')));
          throw unfit.error;
        }
        const ended = live.queue.run(job);
        queued.resolve();
        const ending = await ended;
        if (ending.type === 'done') return ending.result;
        if (ending.type === 'unknown') return await this.#settle(job, live, ending);
        if (ending.type === 'refused') throw await this.#refuse(live, ending.record);
      }
    } finally {
      queued.resolve();
    }
  }

  #refusal(live: RegistrySession, job: PushRequest, failure: Failure): PushRecord {
    const previous = live.generations.committed?.generation ?? null;
    return recordOf(job, this.#host.clock.now(), { outcome: 'refused', previous, failure });
  }

  async #refuse(live: RegistrySession, record: PushRecord): Promise<RootswapError> {
    const failure = record.failure!;
    const { code, target } = failure;
    const level = code === 'superseded' ? 'debug' : 'warn';
    live.logger[level]({ generation: record.generation, target, code }, failure.message);
    await live.generations.save({ push: record }).catch(() => {});
    live.events.emit('push', record);
    return RootswapError.from(failure);
  }

  #repeat(job: PushRequest, record: PushRecord): PushResult {
    this.#checkSame(job, record);
    if (record.outcome === 'refused') throw RootswapError.from(record.failure!);
    return resultOf(this.#name, record);
  }

  #checkSame(job: PushRequest, first: Pick<PushRecord, 'kind' | 'digest'>): void {
    const sameCode = !job.manifest || first.digest === null || first.digest === job.manifest.digest;
    if (first.kind === job.kind && sameCode) return;
    const message = `The key ${JSON.stringify(job.key)} was used for another ${first.kind}.`;
    throw new RootswapError('key-conflict', 'begin', message);
  }

  /** Once the epoch has moved, the write can no longer land, and the store tells whether it did. */
  async #settle(
    job: PushRequest,
    live: RegistrySession,
    doubt: { generation: number; failure: Failure },
  ): Promise<PushResult> {
    const { leadership, store, settings } = this.#host;
    const subject = `Generation ${doubt.generation} of ${this.#name}`;
    const passed = await leadership.passed(live.term.epoch, settings.leaseMs * 2);
    const record = passed ? await store.findPush(this.#name, job.key).catch(() => null) : null;
    if (record === null) {
      const message =
        `${subject} may or may not be committed: ${doubt.failure.message} ` +
        `Repeat the push with the key ${job.key} to find out.`;
      throw new RootswapError('outcome-unknown', 'commit', message);
    }
    if (!record) {
      throw new RootswapError(
        'store-unavailable',
        'commit',
        `${subject} was not committed: ${doubt.failure.message}`,
      );
    }
    const result = this.#repeat(job, record);
    live.events.emit('swap', result);
    live.events.emit('push', record);
    return result;
  }
}
