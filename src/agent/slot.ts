import type { Engine, EngineRoot } from '../engines/engine.js';
import { type Deferred, deferred, within } from '../model/clock.js';
import { type Failure, RootswapError, toFailure } from '../model/errors.js';
import { messageBytes } from '../model/limits.js';
import { type Bundle, diffManifests, type Manifest, type RootId, sameRoot } from '../model/manifest.js';
import type { Versions } from '../model/packages.js';
import { type FromOrchestrator, maxReported } from '../protocol/messages.js';
import { commitHashOf } from '../protocol/offer.js';
import type { Cache } from './cache.js';
import { StagedBundle, checkEngine, checkOffer, checkSeal } from './staged-bundle.js';
import type { Link } from './link.js';
import type { AgentSettings } from './options.js';
import { Revival, type RevivalParts } from './revival.js';
import type { Roots } from './roots.js';
import { Served } from './served.js';
import { Staging } from './staging.js';
import { bounded } from './warnings.js';

export interface SlotParts {
  settings: AgentSettings;
  engine: Engine;
  link: Pick<Link, 'welcome' | 'highestEpoch' | 'send'>;
  roots: Roots;
  gate: RevivalParts['gate'];
  cache: Cache | undefined;
  /** Called in the tick in which the pointer moves. */
  moved(previous: number | null): void;
  warn(failure: Failure): void;
}

export interface Request {
  message: FromOrchestrator<'prepare'>;
  payload: Buffer;
}

/** How long a receipt waits for hooks, so that their errors reach whoever pushed. */
const activateMs = 1000;
/** How long the code on disk may take to load. */
const diskLoadMs = 30_000;
/** For an orchestrator that does not say. */
const defaultDrainMs = 10_000;

function slowTransfer(how: string): RootswapError {
  const advice = 'What has arrived is kept: try again, or raise prepareTimeoutMs.';
  return new RootswapError(
    'timeout',
    'stage',
    `The time-out was spent on the transfer to the target: ${how}. ${advice}`,
  );
}

const nameOf = (root: RootId | undefined): RootId | null =>
  root ? { generation: root.generation, digest: root.digest } : null;

/** The slot holds an agent's one candidate: it stages the artifacts, has the engine load them, and swaps. */
export class Slot {
  readonly staging = new Staging();
  readonly served: Served;
  /** What the last swap did, for its receipt. */
  receipt: { root: RootId; previous: RootId | null; warnings: Failure[] } | undefined;
  /** Collects warnings while a swap's hooks run. */
  #hookWarnings: Failure[] | undefined;
  readonly #parts: SlotParts;
  #manifest: Manifest | undefined;
  #request: Request | undefined;
  #candidate: StagedBundle | undefined;
  #awaited: { turn: number; arrival: Deferred<void> } | undefined;
  #revival: Revival | undefined;
  #stageMs = 0;
  #fetchedBytes = 0;
  #loadTimeoutMs = 0;
  #cached: Promise<void> | undefined;
  readonly #disposing = new Set<Promise<void>>();

  constructor(parts: SlotParts) {
    this.#parts = parts;
    this.served = new Served(parts.settings, parts.engine, parts.warn);
  }

  /** The active generation. The code on disk is none, so to an orchestrator the target runs nothing. */
  get active(): RootId | null {
    const { active } = this.#parts.roots;
    return active?.generation ? nameOf(active) : null;
  }

  /** The root that waits beside the active one. */
  get prepared(): EngineRoot {
    return this.#candidate!.root!;
  }

  /** The candidate, once it has loaded. */
  get candidate(): RootId | null {
    return nameOf(this.#candidate?.root);
  }

  /** The active root's code. */
  bundle(): Bundle {
    return { manifest: this.#manifest!, artifacts: new Map(this.staging.active) };
  }

  /** Whether a swap's hooks are running, and its receipt has room for their warning. */
  addToReceipt(warning: Failure): boolean {
    if (!this.#hookWarnings || this.#hookWarnings.length >= maxReported) return false;
    this.#hookWarnings.push(warning);
    return true;
  }

  take(request: Request): void {
    this.#request = request;
  }

  empty(): void {
    const candidate = this.#candidate;
    this.#awaited?.arrival.resolve();
    this.#request = this.#candidate = this.#awaited = this.#revival = undefined;
    if (candidate) this.staging.setAside(candidate.staged.values());
    if (this.#parts.roots.tried) this.#parts.roots.discardTried();
    else if (candidate?.root) this.dispose(candidate.root, 'discarded');
  }

  forget(): void {
    if (this.#candidate) this.#candidate.root = undefined;
    this.empty();
    this.staging.clear();
    void this.served.releaseAll();
    this.#manifest = this.receipt = undefined;
  }

  async prepare(signal: AbortSignal): Promise<{ migrates: boolean }> {
    const { settings, engine, link, roots } = this.#parts;
    const { message, payload } = this.#request!;
    const welcome = link.welcome!;
    const startedAt = settings.clock.now();
    this.#request = undefined;
    const manifest = checkOffer(message, welcome, {
      registry: settings.registry,
      engine: engine.name,
      highestEpoch: link.highestEpoch,
      active: this.active ? { ...this.active, manifest: this.#manifest! } : undefined,
    });
    const { storeId, epoch, verifier } = welcome;
    const seal = { key: verifier.publicKey, storeId, epoch, offer: message.offer, proof: '' };
    const candidate = new StagedBundle(seal, manifest, diffManifests(this.#manifest, manifest), this.staging);
    this.#candidate = candidate;
    candidate.stage(message.sizes, payload);
    if (candidate.missing > 0) await this.#fetch(candidate, message, signal);
    this.#stageMs = settings.clock.now() - startedAt;
    const leftMs = Math.max(1, Math.round(message.timeoutMs - this.#stageMs));
    const wasBusy = roots.pins > 0;
    try {
      const root = await this.#load(candidate, leftMs, signal, message.requiredPackages);
      if (!root.revives) return { migrates: root.migrates ?? false };
      this.#revival = this.#revivalOf(candidate, message.drainTimeoutMs ?? defaultDrainMs);
      // A hold drains by itself, and `migrate` then rehearses on the still state.
      if (root.migrates || message.barrier) return { migrates: true };
      if (wasBusy || roots.pins > 0)
        await this.#revival.rehearse(startedAt + message.timeoutMs - settings.clock.now(), signal);
      return { migrates: false };
    } catch (error) {
      const timedOut = error instanceof RootswapError && error.code === 'timeout';
      if (!timedOut || this.#stageMs < leftMs) throw error;
      throw slowTransfer(`it took ${Math.round(this.#stageMs)} ms, which left ${leftMs} ms to load the code`);
    }
  }

  #revivalOf({ root, manifest }: StagedBundle, drainTimeoutMs: number): Revival {
    const { settings, engine, gate, roots } = this.#parts;
    const check: RevivalParts['check'] = (phase) =>
      this.served.check(root!, manifest, phase, this.#loadTimeoutMs);
    return new Revival({ clock: settings.clock, engine, gate, roots, check }, root!, drainTimeoutMs);
  }

  async #fetch(
    candidate: StagedBundle,
    { turn, timeoutMs }: FromOrchestrator<'prepare'>,
    signal: AbortSignal,
  ): Promise<void> {
    const { settings, link } = this.#parts;
    const { clock } = settings;
    const welcome = link.welcome!;
    const endsAt = clock.now() + timeoutMs;
    if (welcome.flow) {
      for (const need of candidate.allNeeded(this.staging.parts.progress))
        link.send({ type: 'need', turn, ...need });
    }
    this.#fetchedBytes = 0;
    while (candidate.missing > 0) {
      const { arrival } = (this.#awaited = { turn, arrival: deferred() });
      // An older orchestrator answers each `need` with one batch.
      if (!welcome.flow && link.welcome === welcome)
        link.send({ type: 'need', turn, modules: candidate.needed() });
      await within(clock, Math.max(0, endsAt - clock.now()), arrival.promise, () => {
        const arrived = `${(this.#fetchedBytes / 1e6).toFixed(1)} MB arrived in ${Math.round(timeoutMs)} ms`;
        throw slowTransfer(
          `${arrived}, with ${candidate.missing} of ${candidate.change.set.length} modules still to come`,
        );
      });
      signal.throwIfAborted();
    }
    this.#awaited = undefined;
  }

  receive(message: FromOrchestrator<'artifacts' | 'part'>, payload: Buffer): void {
    if (this.#awaited?.turn !== message.turn) return;
    const candidate = this.#candidate!;
    const { flow, limits } = this.#parts.link.welcome!;
    this.#fetchedBytes += payload.length;
    try {
      let staged = 0;
      if (message.type === 'artifacts') staged = candidate.stage(message.sizes, payload);
      else if (candidate.lacks(message.artifact) && message.size <= messageBytes(limits)) {
        const whole = this.staging.parts.add(message, payload);
        if (whole) staged = candidate.stage([whole.length], whole);
      }
      // A stream's batches can arrive in one tick, so one promise stands for them all and for any failure.
      if (flow ? candidate.missing === 0 : staged > 0) this.#awaited.arrival.resolve();
    } catch (error) {
      this.#awaited.arrival.reject(error);
    }
  }

  describePrepared() {
    const { root, seal } = this.#candidate!;
    const reloaded = (root!.reloaded ?? []).slice(0, maxReported);
    return {
      root: nameOf(seal.offer)!,
      previous: this.active,
      migrates: root!.migrates ?? false,
      ...(root!.revives && { revives: true }),
      warnings: [...(root!.warnings ?? []), ...this.served.warningsOf(root!)]
        .slice(0, maxReported)
        .map(bounded),
      ...(reloaded.length > 0 && { reloaded }),
      ...(root!.packages && { packages: root!.packages }),
      stageMs: this.#stageMs,
    };
  }

  /** Whether `swap` names this candidate and the active root, and reveals the secret of its commit. */
  acceptProof({ root, previous, proof }: FromOrchestrator<'swap'>): boolean {
    const seal = this.#candidate?.seal;
    if (!seal || !sameRoot(root, seal.offer) || !sameRoot(previous, this.active)) return false;
    if (commitHashOf(proof) !== seal.offer.commitHash) return false;
    seal.proof = proof;
    return true;
  }

  async migrate(): Promise<void> {
    const candidate = this.#candidate!;
    const root = candidate.root!;
    await this.#parts.engine.migrate?.(root);
    // A migration makes modules anew, and with them the exports that were checked.
    if (candidate === this.#candidate)
      await this.served.check(root, candidate.manifest, 'hold', this.#loadTimeoutMs);
  }

  async swap(signal: AbortSignal): Promise<number> {
    const candidate = this.#candidate!;
    const activate = (): Promise<number> => this.#activate(candidate, signal);
    const generation = await (this.#revival?.finish(activate, signal) ?? activate());
    const { cache, settings } = this.#parts;
    if (cache && !signal.aborted) {
      const { seal, manifest } = candidate;
      this.#cached = cache
        .write({ seal, generation, manifest, artifacts: new Map(this.staging.active) })
        .catch((error: unknown) => this.#parts.warn(toFailure(error, 'store-unavailable', 'swap')));
    }
    settings.logger.info({ generation }, 'swapped');
    return generation;
  }

  /** Rejects when the cache has nothing that can be used. */
  async restore(signal: AbortSignal): Promise<number> {
    const { cache, settings, engine, link, warn } = this.#parts;
    const entry = await cache!.read().catch((error: unknown) => warn(toFailure(error, 'internal', 'start')));
    signal.throwIfAborted();
    if (!entry) throw new RootswapError('no-generation', 'start', 'The cache holds no generation.');
    try {
      const { generation, manifest, artifacts } = entry;
      const cached = { generation, digest: manifest.digest };
      const seal = checkSeal(entry.seal, cached, settings.registry, settings.token!);
      checkEngine(manifest.engine, engine.name);
      const candidate = new StagedBundle(seal, manifest, diffManifests(undefined, manifest), this.staging);
      this.#candidate = candidate;
      for (const artifact of artifacts.values()) candidate.add(artifact);
      // Short enough that code which hangs leaves time to dial again.
      const root = await this.#load(candidate, Math.min(settings.connectTimeoutMs / 2, 30_000), signal);
      if (root.migrates) await this.migrate();
      await this.#activate(candidate, signal);
      link.highestEpoch = Math.max(link.highestEpoch, seal.epoch);
      settings.logger.info({ generation }, 'started from the cache');
      return generation;
    } catch (error) {
      this.empty();
      if (!signal.aborted) warn(toFailure(error, 'engine-failed', 'start'));
      throw error;
    }
  }

  /** Starts the code on disk, which nobody has signed and no cache keeps. */
  async startOnDisk({ manifest, artifacts }: Bundle, signal: AbortSignal): Promise<void> {
    checkEngine(manifest.engine, this.#parts.engine.name);
    const { digest } = manifest;
    const offer = { generation: 0, digest, commitHash: digest, resetState: [], signature: '' };
    const seal = { key: '', storeId: '', epoch: 0, offer, proof: '' };
    const candidate = new StagedBundle(seal, manifest, diffManifests(undefined, manifest), this.staging);
    this.#candidate = candidate;
    try {
      for (const artifact of artifacts.values()) candidate.add(artifact);
      await this.#load(candidate, diskLoadMs, signal);
      await this.#activate(candidate, signal);
    } catch (error) {
      this.empty();
      throw error;
    }
  }

  dispose(root: EngineRoot, reason: 'discarded' | 'retired'): void {
    // Dispose in a later tick: the caller may be a transition, or the end of a user's operation.
    const dispose = (): void | Promise<void> => this.#parts.engine.dispose(root, reason);
    const work = Promise.resolve()
      // An app's `onClose` hooks may use what the modules' clean-ups end.
      .then(() => this.served.release(root)?.then(dispose) ?? dispose())
      .catch((error: unknown) => this.#parts.warn(toFailure(error, 'hook-failed', 'swap')))
      .then(() => void this.#disposing.delete(work));
    this.#disposing.add(work);
  }

  /** For an agent that is closing: closes the served apps, and waits for what is being written or disposed of. */
  async settled(): Promise<void> {
    await Promise.all([this.#cached, ...this.#disposing, this.served.releaseAll()]);
  }

  async #load(
    candidate: StagedBundle,
    timeoutMs: number,
    signal: AbortSignal,
    requiredPackages?: Versions,
  ): Promise<EngineRoot> {
    const { manifest, change, staged, seal } = candidate;
    const { generation, digest, resetState } = seal.offer;
    const { clock } = this.#parts.settings;
    const endsAt = clock.now() + (this.#loadTimeoutMs = timeoutMs);
    const root = await this.#parts.engine.prepare({
      generation,
      digest,
      manifest,
      change,
      artifact: (wanted) => staged.get(wanted) ?? this.staging.find(wanted)!,
      previous: this.#parts.roots.active?.root,
      resetState,
      requiredPackages,
      timeoutMs,
      signal,
      abandon: (partial) => this.served.abandon(partial),
    });
    if (signal.aborted) this.dispose(root, 'discarded');
    signal.throwIfAborted();
    // From here on, emptying the slot disposes of the root.
    candidate.root = root;
    const starting = this.served.check(
      root,
      manifest,
      'prepare',
      Math.max(1, Math.round(endsAt - clock.now())),
    );
    if (starting) await starting;
    signal.throwIfAborted();
    return root;
  }

  async #activate(candidate: StagedBundle, signal: AbortSignal): Promise<number> {
    const { engine, roots, settings, moved, warn } = this.#parts;
    const root = candidate.root!;
    const previous = roots.active?.root;
    if (engine.swap) await engine.swap(root, previous);
    signal.throwIfAborted();

    this.#candidate = undefined;
    this.staging.activate(this.#manifest, candidate.change, candidate.staged);
    this.#manifest = candidate.manifest;
    // These warnings went to the orchestrator in `prepared`. A throw-away list keeps them out of the receipt.
    this.#hookWarnings = [];
    for (const failure of this.served.warningsOf(root).slice(0, maxReported)) warn(failure);
    const warnings: Failure[] = (this.#hookWarnings = []);
    this.receipt = { root: nameOf(candidate.seal.offer)!, previous: this.active, warnings };
    const letGo = roots.replace(root);
    this.served.activate(root);
    moved(previous?.generation ?? null);
    try {
      const hooks = engine.activate?.(root, previous);
      if (hooks) {
        const reported = hooks.catch((error: unknown) => warn(toFailure(error, 'hook-failed', 'swap')));
        await within(settings.clock, activateMs, reported, () => {});
      }
    } catch (error) {
      warn(toFailure(error, 'hook-failed', 'swap'));
    }
    this.#hookWarnings = undefined;
    letGo();
    return root.generation;
  }
}
