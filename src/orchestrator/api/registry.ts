import { type Watcher, watchFolder, type WatchOptions } from '../../build/index.js';
import { type Warning, withWarning } from '../../feed/warnings.js';
import {
  type AbortOptions,
  type CallOptions,
  type PushPreview,
  type RegistryEvents,
  registryEvents,
  type RegistryStatus,
} from '../../model/api.js';
import type { Artifact } from '../../model/artifact.js';
import type { CanaryControl } from '../../model/canary.js';
import { deferred, maxDelayMs } from '../../model/clock.js';
import type { Digest } from '../../model/digest.js';
import { Emitter, type Listener } from '../../model/emitter.js';
import { type Failure, toFailure } from '../../model/errors.js';
import type { Logger } from '../../model/logger.js';
import type { Manifest } from '../../model/manifest.js';
import { checkNumber, checkOptions, invalidOption } from '../../model/options.js';
import type {
  HoldOptions,
  InventoryOptions,
  ObserveOptions,
  OrderRequest,
  OrderStatus,
  OrderSummary,
  RebindOptions,
  RevokeOptions,
} from '../../model/order.js';
import { checkAbort, checkCall } from '../../model/registry-options.js';
import type { PushRecord, PushResult } from '../../model/push.js';
import type { Store } from '../../store/store.js';
import { artifactOf } from '../generations/admission.js';
import type { Leadership } from '../leadership/leadership.js';
import {
  changesOf,
  checkPushOptions,
  type InternalPushOptions,
  type InternalRollbackOptions,
} from '../push/request.js';
import type { RegistrySession } from '../session.js';
import { canaryControl } from './canary-control.js';
import { OrderApi, type OrderApiNeeds } from './order-api.js';
import { namesOf } from '../push/participants.js';
import {
  Pusher,
  type PusherNeeds,
  type Source,
  type SourceOptions,
  withoutBuildOptions,
} from '../push/pusher.js';
import { type GenerationPin, type PreparedCandidate, ManualPush } from '../push/manual-push.js';
import { Traffic } from '../generations/traffic.js';

export type RegistryWatchOptions = Omit<WatchOptions, 'limits'> &
  Omit<InternalPushOptions, 'key' | 'buildMs'>;

/** What a registry needs of its orchestrator. */
interface RegistryNeeds extends Omit<OrderApiNeeds, 'settings'>, PusherNeeds {
  readonly logger: Logger;
  readonly store: Pick<Store, 'history' | 'findPush'>;
  readonly leadership: Pick<
    Leadership<RegistrySession>,
    'term' | 'closed' | 'leading' | 'refusal' | 'passed' | 'raiseAbove'
  >;
}

/** One line of generations, and the targets that follow it. */
export class Registry {
  readonly name: string;
  /**
   * Steers the trial of a push that was made with `canary`.
   *
   * @example
   * const pushed = registry.push('./logic', { canary: { manual: true } });
   * // Once `status().candidate.canary` looks right:
   * await registry.canary.promote();
   */
  readonly canary: CanaryControl = canaryControl(() => this.#leading());
  /** @internal */
  readonly events = new Emitter<RegistryEvents>(registryEvents);
  /** @internal */
  readonly traffic = new Traffic();
  /** @internal */
  readonly orderApi: OrderApi;
  /** @internal The last few, newest first, for an inspector that opens later. */
  warnings: Warning[] = [];
  readonly #needs: RegistryNeeds;
  readonly #pusher: Pusher;
  readonly #manualPush: ManualPush;
  readonly #watchers = new Set<Watcher>();

  /** @internal */
  constructor(needs: RegistryNeeds, name: string) {
    this.name = name;
    this.#needs = needs;
    this.orderApi = new OrderApi(needs, name);
    this.#pusher = new Pusher(needs, name);
    this.#manualPush = new ManualPush(this.#pusher);
    this.events.on('warning', (failure) => {
      const generation = needs.leadership.term?.find(name)?.committedGeneration;
      this.warnings = withWarning(this.warnings, { at: needs.clock.wall(), generation, failure });
    });
  }

  /**
   * Makes a folder, files in memory, a patch or a bundle the next generation on every target, or on none.
   *
   * @example
   * const { generation } = await registry.push('./logic', { minTargets: 2 });
   * await registry.push({ patch: { 'rate.ts': 'export const rate = 12;' } });
   */
  push(source: Source, options: SourceOptions = {}): Promise<PushResult> {
    return this.#pusher.push(source, options);
  }

  /** Pushes an earlier manifest under a new number. With no generation it undoes the last push. */
  rollback(options?: InternalRollbackOptions): Promise<PushResult>;
  rollback(generation: number | undefined, options?: InternalRollbackOptions): Promise<PushResult>;
  async rollback(
    first?: number | InternalRollbackOptions,
    second: InternalRollbackOptions = {},
  ): Promise<PushResult> {
    const [generation, options] = typeof first === 'object' ? [undefined, first] : [first, second];
    const wanted = generation === undefined ? undefined : checkNumber('generation', generation, 1, 'begin');
    return this.#pusher.submit(this.#pusher.request('rollback', options, { wanted }));
  }

  /** @internal Undoes the last push by name, so that one that lands meanwhile cannot change what is restored. */
  async undo(generation: number, options: InternalRollbackOptions): Promise<PushResult> {
    return this.#pusher.submit(
      this.#pusher.request('rollback', options, { wanted: generation, undoes: true }),
    );
  }

  /**
   * Pushes now and on each change. Resolves once the first push has ended or is waiting for targets. A refused
   * push does not stop it: listen to the `push` event.
   */
  async watch(dir: string | URL, options: RegistryWatchOptions = {}): Promise<Watcher> {
    const { app, include, exclude, entries, settleMs, pollMs, ...given } = options;
    const pushOptions = { waitTimeoutMs: maxDelayMs, ...given, key: undefined };
    this.#pusher.request('push', pushOptions);
    await this.#needs.leadership.leading();
    const first = deferred();
    const watched = { series: {}, onWait: first.resolve };
    const { limits } = this.#needs.settings;
    const inner = await watchFolder(
      dir,
      { app, include, exclude, entries, settleMs, pollMs, limits },
      {
        push: (bundle, buildMs) =>
          this.#pusher.push(bundle, { ...pushOptions, buildMs }, watched).finally(first.resolve),
        warn: (warning) => {
          this.#needs.logger.warn({ registry: this.name }, warning.message);
          this.events.emit('warning', warning.toJSON());
        },
        failed: (error) => void this.recordFailure(error.toJSON(), pushOptions).finally(first.resolve),
      },
    );
    const watcher = { close: () => (this.#watchers.delete(watcher), inner.close()) };
    this.#watchers.add(watcher);
    if (this.#needs.leadership.closed) await watcher.close();
    else await first.promise;
    return watcher;
  }

  /** What a push would change, and who would take part. No code runs and no number is taken. */
  async preview(source: Source, options: SourceOptions = {}): Promise<PushPreview> {
    checkPushOptions('push', withoutBuildOptions(options), this.#needs.settings);
    const manifest = await this.#pusher.manifestOf(source, options);
    const { generations, fleet } = await this.#leading();
    const { committed, entries, ledger } = generations;
    const unchanged = manifest.digest === committed?.digest;
    // The registry's chart gives no number while it is busy or broken. A queued push would get the next one.
    const next =
      generations.ask({ type: 'preview', modules: manifest.modules }).generation ?? ledger.reserved + 1;
    return {
      generation: unchanged ? committed.generation : next,
      digest: manifest.digest,
      unchanged,
      changes: changesOf(committed?.manifest, manifest),
      new: manifest.modules.filter((entry) => !entries.has(entry.artifact)).map((entry) => entry.name),
      targets: namesOf(fleet.available),
    };
  }

  /**
   * Phase one alone. Follow it with `commit` or `discard` within `decisionTimeoutMs`.
   *
   * @example
   * const candidate = await registry.prepare('./logic');
   * await (approved ? registry.commit(candidate) : registry.discard(candidate));
   */
  prepare(source: Source, options: SourceOptions = {}): Promise<PreparedCandidate> {
    return this.#manualPush.prepare(source, options);
  }

  commit(candidate: PreparedCandidate): Promise<PushResult> {
    return this.#manualPush.commit(candidate);
  }

  discard(candidate: PreparedCandidate): Promise<void> {
    return this.#manualPush.discard(candidate);
  }

  /** Keeps the active generation, or the retained one named, until `release` or the end of the epoch. */
  pin(generation?: number): GenerationPin {
    return this.#manualPush.pin(this.#session(), generation);
  }

  /** Returns the artifacts that this freed. */
  release(pin: GenerationPin): Digest[] {
    return this.#manualPush.release(pin);
  }

  /** Says that the work under a pin has an unknown outcome. The registry is broken until `recover`. */
  retainUnknown(pin: GenerationPin): void {
    this.#manualPush.retainUnknown(pin);
  }

  /** Makes a broken registry ready without waiting for what is in doubt. */
  async recover(): Promise<void> {
    (await this.#leading()).recover();
  }

  /** Keeps a generation, whatever `keep` says, until `releaseGeneration`. It is stored. */
  async retain(generation: number): Promise<void> {
    const { generations } = await this.#leading();
    generations.setRetention(generation, 'explicit');
    await generations.save({ retain: [{ generation, retention: 'explicit' }] });
  }

  /** Lets a generation go once it is neither active nor pinned. Resolves to the artifacts that this freed. */
  async releaseGeneration(generation: number): Promise<Digest[]> {
    const { generations } = await this.#leading();
    const released = generations.setRetention(generation, 'none');
    await generations.save(
      generations.find(generation) ? { retain: [{ generation, retention: 'none' }] } : {},
    );
    return [...released];
  }

  /** What `releaseGeneration` would free now. */
  previewRelease(generation: number): { modules: string[]; artifacts: Digest[]; bytes: number } {
    const entries = this.#session().generations.wouldFree(generation);
    return {
      modules: entries.map((entry) => entry.name).sort(),
      artifacts: entries.map((entry) => entry.artifact),
      bytes: entries.reduce((sum, entry) => sum + artifactOf(entry).bytes.length, 0),
    };
  }

  /** Runs an export on one target, as one operation. Arguments and result travel as JSON. */
  async call<T = unknown>(
    module: string,
    name: string,
    args: readonly unknown[] = [],
    options: CallOptions = {},
  ): Promise<T> {
    const checked = checkCall(module, name, args, options, this.#needs.settings.limits.jsonDepth);
    return (await this.#leading()).calls.call(module, name, checked.args, checked.options) as Promise<T>;
  }

  /** Asks operations to stop, through their signal. Resolves to how many were asked. */
  async abort(options: AbortOptions = {}): Promise<number> {
    checkAbort(options);
    return (await this.#leading()).calls.abort(options);
  }

  /**
   * Starts an export on a target as a work order, and resolves once its lease is stored.
   *
   * @example
   * await registry.dispatch({ id: 'reindex-7', module: 'jobs', export: 'reindex', args: [] });
   * const { state, result } = await registry.observe('reindex-7', { waitMs: 60_000 });
   */
  dispatch(request: OrderRequest): Promise<OrderStatus> {
    return this.orderApi.dispatch(request);
  }

  observe(id: string, options: ObserveOptions = {}): Promise<OrderStatus> {
    return this.orderApi.observe(id, options);
  }

  /** The registry's orders, newest first. */
  inventory(options: InventoryOptions = {}): Promise<OrderSummary[]> {
    return this.orderApi.inventory(options);
  }

  /** Stops an order at its next checkpoint, or stops its process group, until it is rebound. */
  hold(id: string, options: HoldOptions = {}): Promise<OrderStatus> {
    return this.orderApi.hold(id, options);
  }

  /** Continues a held order, or one whose target is gone, from its checkpoint on the active generation. */
  rebind(id: string, options: RebindOptions = {}): Promise<OrderStatus> {
    return this.orderApi.rebind(id, options);
  }

  /** Ends an order's lease and aborts it. The receipt says whether anything of it may still run. */
  revoke(id: string, options: RevokeOptions = {}): Promise<OrderStatus> {
    return this.orderApi.revoke(id, options);
  }

  /** Ends a target's membership. If it is running, it keeps serving and takes no more code. */
  async evict(target: string): Promise<void> {
    const { fleet } = await this.#leading();
    fleet.dismiss(fleet.require(target), 'evict');
  }

  /**
   * Takes in a target that is ahead of the store: epoch and generation rise above its own, and it catches up
   * to the store's active manifest. Resolves to that generation, or null if nothing has been pushed.
   */
  async adopt(target: string, { by }: { by?: string | undefined } = {}): Promise<number | null> {
    const before = await this.#leading();
    const { ahead, root, epoch } = before.fleet.require(target);
    if (!ahead) throw invalidOption(`The target ${target} is not ahead of the store.`, 'begin');
    await before.generations.save({ reserve: root?.generation ?? 0 });
    const term = await this.#needs.leadership.raiseAbove(Math.max(epoch, before.term.epoch));
    const result = term.find(this.name)?.committedGeneration
      ? await this.#pusher.submit(this.#pusher.request('adopt', { by }))
      : null;
    (await this.#leading()).fleet.adopt();
    return result?.generation ?? null;
  }

  status(): RegistryStatus {
    const { leadership } = this.#needs;
    const { term } = leadership;
    if (term && !leadership.closed) return term.registry(this.name).status();
    const state = leadership.closed ? 'closed' : 'empty';
    const nothing = { generation: null, digest: null, epoch: null, candidate: null, queued: 0 };
    return { name: this.name, state, ...nothing, targets: [], generations: [] };
  }

  /** Newest first. `limit` defaults to 50. */
  async history(options: { limit?: number | undefined } = {}): Promise<PushRecord[]> {
    checkOptions('history', options, ['limit'], 'begin');
    if (this.#needs.leadership.closed) throw this.#needs.leadership.refusal();
    return this.#needs.store.history(this.name, checkNumber('limit', options.limit ?? 50, 1, 'begin'));
  }

  /** The manifest of a retained generation. Default: the active one. */
  manifest(generation?: number): Manifest | undefined {
    const { generations } = this.#session();
    return (generation === undefined ? generations.committed : generations.require(generation))?.manifest;
  }

  /** @internal */
  artifact(digest: Digest): Artifact | undefined {
    const { generations } = this.#session();
    const entry = generations.entries.get(digest);
    return entry ? artifactOf(entry) : generations.findInputs(digest);
  }

  /** @internal Puts a folder that did not build into history. */
  recordFailure(failure: Failure, options: Pick<InternalPushOptions, 'by' | 'message'> = {}): Promise<void> {
    return this.#pusher.recordFailure(failure, options).catch((error: unknown) => {
      this.#needs.logger.warn({ registry: this.name }, toFailure(error, 'internal', 'store').message);
    });
  }

  /** @internal */
  async closeWatchers(): Promise<void> {
    await Promise.all([...this.#watchers].map((watcher) => watcher.close()));
  }

  /** Returns a function that removes the listener. */
  on<Name extends keyof RegistryEvents>(name: Name, listener: Listener<RegistryEvents[Name]>): () => void {
    return this.events.on(name, listener);
  }

  once<Name extends keyof RegistryEvents>(name: Name, listener: Listener<RegistryEvents[Name]>): () => void {
    return this.events.once(name, listener);
  }

  off<Name extends keyof RegistryEvents>(name: Name, listener: Listener<RegistryEvents[Name]>): void {
    this.events.off(name, listener);
  }

  async #leading(): Promise<RegistrySession> {
    return (await this.#needs.leadership.leading()).registry(this.name);
  }

  /** For synchronous methods, which cannot wait between two terms. */
  #session(): RegistrySession {
    const { leadership } = this.#needs;
    const { term } = leadership;
    if (!term || leadership.closed) throw leadership.refusal();
    return term.registry(this.name);
  }
}
