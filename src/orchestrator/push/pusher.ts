import { buildFor, type BuildOptions } from '../../build/index.js';
import { withAppAdvice } from '../../model/advice.js';
import type { RegistryEvents } from '../../model/api.js';
import { type Clock, deferred, type Random } from '../../model/clock.js';
import type { Emitter } from '../../model/emitter.js';
import { type Failure, RootswapError, toFailure } from '../../model/errors.js';
import {
  checkPatch,
  checkPatchOptions,
  digestOfPatch,
  type FilesSource,
  isFiles,
  isPatch,
  type Patch,
  type PatchSource,
} from '../../model/files.js';
import type { Logger } from '../../model/logger.js';
import type { Bundle, Manifest } from '../../model/manifest.js';
import type { PushRecord, PushResult } from '../../model/push.js';
import type { Store } from '../../store/store.js';
import { admit, admitInputs, checkCatalog } from '../generations/admission.js';
import type { Generation, Generations } from '../generations/generations.js';
import type { Settings } from '../settings.js';
import { overruled } from './causes.js';
import { patchedBundle } from './patch.js';
import {
  checkPushOptions,
  type Code,
  type Ending,
  type InternalPushOptions,
  type PushRequest,
  recordOf,
  resultOf,
} from './request.js';

/** A folder, files in memory, what `build()` made of either, or changes to the active generation. */
export type Source = string | URL | FilesSource | Bundle | PatchSource;
export type SourceOptions = InternalPushOptions & Omit<BuildOptions, 'limits'>;

/** One registry in one term, as a push on its way in sees it. */
interface PushSession {
  readonly term: { readonly epoch: number };
  readonly events: Pick<Emitter<RegistryEvents>, 'emit'>;
  readonly logger: Logger;
  readonly generations: Pick<Generations, 'committed' | 'entries' | 'findInputs' | 'save'>;
  readonly scheduler: { run(request: PushRequest): Promise<Ending> };
}

interface PushTerm {
  readonly valid: boolean;
  registry(name: string): PushSession;
}

export interface PusherNeeds {
  readonly settings: Settings;
  readonly clock: Clock;
  readonly random: Random;
  readonly store: Pick<Store, 'findPush'>;
  /** Given each build, which takes real time whatever the clock. */
  readonly building: <T>(work: Promise<T>) => Promise<T>;
  readonly leadership: {
    /** Undefined on a standby, and between two terms. */
    readonly term: PushTerm | undefined;
    /** Waits between two terms, and rejects on a standby. */
    leading(): Promise<PushTerm>;
    /** Resolves to whether the store's epoch rose above `epoch` in time. */
    passed(epoch: number, timeoutMs: number): Promise<boolean>;
  };
}

const needsBuild = (source: Source): source is string | URL | FilesSource =>
  typeof source === 'string' || source instanceof URL || isFiles(source);

/** Options that are not an object are returned as they are, for `checkPushOptions` to refuse. */
export function withoutBuildOptions(options: SourceOptions): InternalPushOptions {
  if (typeof options !== 'object' || !options) return options;
  const { app: _app, include: _include, exclude: _exclude, entries: _entries, ...rest } = options;
  return rest;
}

/** Takes pushes from their call to their outcome, across terms. */
export class Pusher {
  readonly #needs: PusherNeeds;
  readonly #name: string;
  readonly #open = new Map<string, { request: PushRequest; outcome: Promise<PushResult> }>();
  /** Resolves once the last push is in the queue. Folders build side by side, and queue in call order. */
  #queued: Promise<unknown> = Promise.resolve();
  #lastWarnings: string[] = [];

  constructor(needs: PusherNeeds, name: string) {
    this.#needs = needs;
    this.#name = name;
  }

  /** Checks the options, and fills in their defaults. */
  request(
    kind: PushRequest['kind'],
    options: InternalPushOptions,
    extra: Partial<PushRequest> = {},
  ): PushRequest {
    const { settings, clock, random } = this.#needs;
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
    const request = this.request('push', withoutBuildOptions(options), extra);
    if (isPatch(source) && !isFiles(source)) {
      checkPatchOptions(options);
      const patch = checkPatch(source);
      const apply = async (active: Generation | undefined): Promise<Code> =>
        this.#announced(await this.#admit(await this.#apply(patch, active, request), options));
      request.patch = { digest: digestOfPatch(patch), apply };
      return this.submit(request);
    }
    let warnings: readonly Failure[] | undefined;
    return this.submit(request, async () => {
      const bundle = needsBuild(source) ? await this.#build(source, options, request) : source;
      const code = this.#announced(await this.#admit(bundle, options));
      ({ warnings } = code);
      Object.assign(request, code, { warnings: options.buildWarnings ?? warnings });
    }).catch((error: unknown) => Promise.reject(withAppAdvice(error, warnings)));
  }

  /** A watched folder gives the same warnings at every save, and listeners hear them once. */
  #announced(code: Code): Code {
    const { warnings = [] } = code;
    const fresh = warnings.filter(({ message }) => !this.#lastWarnings.includes(message));
    this.#lastWarnings = warnings.map(({ message }) => message);
    for (const warning of fresh) this.#session()?.events.emit('warning', warning);
    return code;
  }

  async manifestOf(source: Source, options: SourceOptions): Promise<Manifest> {
    let bundle: Bundle;
    if (needsBuild(source)) bundle = await this.#build(source, options);
    else if (isPatch(source)) {
      checkPatchOptions(options);
      bundle = await this.#apply(checkPatch(source), (await this.#leading()).generations.committed);
    } else bundle = source;
    return (await this.#admit(bundle, options)).manifest!;
  }

  #build(source: string | URL | FilesSource, options: SourceOptions, request?: PushRequest): Promise<Bundle> {
    const { app, include, exclude, entries } = options;
    const { limits } = this.#needs.settings;
    return this.#timed(
      () => buildFor(this.#name, source, { app, include, exclude, entries, limits }),
      request,
    );
  }

  #apply(patch: Patch, active: Generation | undefined, request?: PushRequest): Promise<Bundle> {
    return this.#timed(() => patchedBundle(this.#name, active, patch, this.#needs.settings.limits), request);
  }

  #timed(build: () => Promise<Bundle>, request: PushRequest | undefined): Promise<Bundle> {
    const { clock, building } = this.#needs;
    const startedAt = clock.now();
    return building(build()).finally(() => {
      if (request) request.timings.build = clock.now() - startedAt;
    });
  }

  async #admit(bundle: Bundle, { catalog }: SourceOptions): Promise<Code> {
    const { leadership, settings } = this.#needs;
    const { term } = leadership;
    // A client leaves out the artifacts that the registry holds. So a leader admits its bundle without waiting,
    // before any of them can be released.
    const session = (term?.valid ? term : await leadership.leading()).registry(this.#name);
    const manifest = admit(bundle, session.generations.entries, settings.limits);
    if (catalog) checkCatalog(manifest, catalog);
    const inputs = admitInputs(bundle, (digest) => session.generations.findInputs(digest));
    return { manifest, inputs, origin: structuredClone(bundle.origin), warnings: bundle.warnings };
  }

  /** `load` gives the request its manifest. */
  async submit(request: PushRequest, load?: () => Promise<void>): Promise<PushResult> {
    const twin = this.#open.get(request.key);
    if (twin) {
      await load?.();
      await twin.outcome.catch(() => {});
      const { kind, manifest, patch } = twin.request;
      this.#checkSame(request, { kind, digest: manifest?.digest ?? null, patch: patch?.digest });
      return twin.outcome;
    }
    const { queuedPushes } = this.#needs.settings.limits;
    // A full queue must not stand in the way of undoing what is active.
    if (this.#open.size > queuedPushes * (request.kind === 'push' ? 1 : 2)) {
      const message = `${queuedPushes} pushes are waiting in ${this.#name} already (limits.queuedPushes).`;
      throw new RootswapError('limit-exceeded', 'begin', message);
    }
    const outcome = this.#carry(request, load);
    if (request.options.force) this.#overtake(outcome);
    this.#open.set(request.key, { request, outcome });
    return outcome.finally(() => this.#open.delete(request.key));
  }

  /** Puts a folder that did not build into history. */
  async recordFailure(failure: Failure, options: InternalPushOptions): Promise<void> {
    const { by, message } = options;
    const request = this.request('push', { by, message });
    const session = this.#session();
    if (session) await this.#refuse(session, this.#refusal(session, request, failure));
  }

  /** A push that is still being built would otherwise follow the forced rollback that passed it, and undo it. */
  #overtake(rollback: Promise<PushResult>): void {
    const tookEffect = rollback.then(
      () => true,
      () => false,
    );
    for (const { request } of this.#open.values()) {
      if (request.options.force || request.patch) continue;
      const before = request.overtaken;
      request.overtaken = tookEffect.then((took) => took || (before ?? false));
    }
  }

  /** Hands the request to each term in turn, until one of them begins it. */
  async #carry(request: PushRequest, load?: () => Promise<void>): Promise<PushResult> {
    const earlier = this.#queued;
    const queued = deferred();
    this.#queued = earlier.then(() => queued.promise);
    try {
      const unfit = await load?.().catch((error: unknown) => ({ error }));
      if (!request.options.force) await earlier;
      for (;;) {
        const session = await this.#leading();
        const known = request.keyed ? await this.#needs.store.findPush(this.#name, request.key) : undefined;
        if (known) return this.#repeat(request, known);
        if (unfit) {
          queued.resolve();
          await this.#refuse(
            session,
            this.#refusal(session, request, toFailure(unfit.error, 'internal', 'build')),
          );
          throw unfit.error;
        }
        if (request.overtaken && (await request.overtaken)) {
          throw await this.#refuse(session, this.#refusal(session, request, overruled));
        }
        const ended = session.scheduler.run(request);
        queued.resolve();
        const ending = await ended;
        if (ending.type === 'done') return ending.result;
        if (ending.type === 'unknown') return await this.#settle(request, session, ending);
        if (ending.type === 'refused') throw await this.#refuse(session, ending.record);
      }
    } finally {
      queued.resolve();
    }
  }

  #session(): PushSession | undefined {
    const { term } = this.#needs.leadership;
    return term?.registry(this.#name);
  }

  async #leading(): Promise<PushSession> {
    const term = await this.#needs.leadership.leading();
    return term.registry(this.#name);
  }

  #refusal(session: PushSession, request: PushRequest, failure: Failure): PushRecord {
    const previous = session.generations.committed?.generation ?? null;
    return recordOf(request, this.#needs.clock.now(), { outcome: 'refused', previous, failure });
  }

  async #refuse(session: PushSession, record: PushRecord): Promise<RootswapError> {
    const failure = record.failure!;
    const { code, target } = failure;
    const level = code === 'superseded' ? 'debug' : 'warn';
    session.logger[level]({ generation: record.generation, target, code }, failure.message);
    await session.generations.save({ push: record }).catch(() => {});
    session.events.emit('push', record);
    return RootswapError.from(failure);
  }

  #repeat(request: PushRequest, record: PushRecord): PushResult {
    this.#checkSame(request, record);
    if (record.outcome === 'refused') throw RootswapError.from(record.failure!);
    return resultOf(this.#name, record);
  }

  #checkSame(request: PushRequest, first: Pick<PushRecord, 'kind' | 'digest' | 'patch'>): void {
    const sameCode =
      request.patch || !request.manifest || first.digest === null || first.digest === request.manifest.digest;
    if (first.kind === request.kind && first.patch === request.patch?.digest && sameCode) return;
    const message = `The key ${JSON.stringify(request.key)} was used for another ${first.kind}.`;
    throw new RootswapError('key-conflict', 'begin', message);
  }

  /** Finds out whether an unanswered commit landed. The store can tell once its epoch has risen, which stops a late write. */
  async #settle(
    request: PushRequest,
    session: PushSession,
    doubt: { generation: number; failure: Failure },
  ): Promise<PushResult> {
    const { leadership, store, settings } = this.#needs;
    const subject = `Generation ${doubt.generation} of ${this.#name}`;
    const passed = await leadership.passed(session.term.epoch, settings.leaseMs * 2);
    const record = passed ? await store.findPush(this.#name, request.key).catch(() => null) : null;
    if (record === null) {
      const message =
        `${subject} may or may not be committed: ${doubt.failure.message} ` +
        `Repeat the push with the key ${request.key} to find out.`;
      throw new RootswapError('outcome-unknown', 'commit', message);
    }
    if (!record) {
      throw new RootswapError(
        'store-unavailable',
        'commit',
        `${subject} was not committed: ${doubt.failure.message}`,
      );
    }
    const result = this.#repeat(request, record);
    session.events.emit('swap', result);
    session.events.emit('push', record);
    return result;
  }
}
