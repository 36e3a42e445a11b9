// This folder keeps a registry's generations: their manifests, artifacts and traffic. Of the orchestrator it
// imports only actors.ts.
import type { Actor } from 'xstate';
import { bindChart } from '../../../machines/port.js';
import { type Ledger, liveGeneration, setRetained } from '../../../machines/ledger.js';
import { type Outcome, type RegistryEvent, registryMachine } from '../../../machines/registry.js';
import type { GenerationStatus, LifecycleState, RegistryEvents } from '../../model/api.js';
import type { Artifact, ModuleEntry } from '../../model/artifact.js';
import type { Digest } from '../../model/digest.js';
import { invariant, RootswapError } from '../../model/errors.js';
import { diffManifests, type Manifest } from '../../model/manifest.js';
import type { PushRecord } from '../../model/push.js';
import type { GenerationRecord, Retention, StoredRegistry, Write } from '../../store/store.js';
import { admitStored } from './admission.js';
import { checkNumber } from '../../model/options.js';
import type { Emitter } from '../../model/emitter.js';
import type { Actors } from '../actors.js';

/** `keptInputs` is the artifact that `inputs` names. */
export type Generation = GenerationRecord & { manifest: Manifest; keptInputs?: Artifact | undefined };

interface GenerationsNeeds {
  registry: string;
  /** How many generations stay retained for rollback. */
  keep: number;
  actors: Pick<Actors, 'create' | 'stop'>;
  events: Pick<Emitter<RegistryEvents>, 'emit'>;
  term: {
    readonly signal: AbortSignal;
    write(registry: string, write: Write): Promise<void>;
    crashed(error: unknown): void;
  };
  /** The registry's statechart entered another state. */
  stateChanged(): void;
  /** Says why the registry is broken. */
  brokenError(): RootswapError;
}

const registryChart = bindChart(() => registryMachine);

/**
 * The registry's statechart, with the manifests and artifacts that its ledger counts. The scheduler begins a
 * generation here, and the candidate confirms, discards or doubts it. Status shows this chart's state and no other.
 */
export class Generations {
  /** The last commit. The ledger makes it active only once its receipts are accounted for. */
  committed: Generation | undefined;
  /** The module of each artifact that the ledger holds. */
  readonly entries = new Map<Digest, ModuleEntry>();
  readonly #needs: GenerationsNeeds;
  readonly #actor: Actor<typeof registryMachine>;
  /** Oldest first. */
  readonly #stored = new Map<number, Generation>();
  /** Generations that were released in memory. The next write deletes them from the store. */
  #dropped: number[] = [];
  /** Pins whose release waits for recovery, because a broken registry releases nothing. */
  readonly #pinsToRelease: number[] = [];
  /** Pins that were refused for now: the registry is broken, or their generation is not confirmed yet. */
  readonly #pinsToTake = new Set<() => void>();

  constructor(needs: GenerationsNeeds, { reserved, generations, artifacts }: StoredRegistry) {
    this.#needs = needs;
    for (const generation of generations) {
      admitStored(generation.manifest, artifacts);
      for (const entry of generation.manifest.modules) this.entries.set(entry.artifact, entry);
      this.noteCommit({ ...generation, keptInputs: artifacts.get(generation.inputs ?? '') });
    }
    const { actors, registry, term } = needs;
    const counted = generations.map(({ generation, digest, manifest }) => ({
      generation,
      digest,
      modules: manifest.modules,
    }));
    this.#actor = actors.create(
      registryChart,
      { registry, kind: 'registry', name: registry },
      { input: { reserved, generations: counted }, port: this, failed: (error) => term.crashed(error) },
    );
    this.#actor.start();
  }

  get state(): LifecycleState {
    return this.#actor.getSnapshot().value;
  }

  get ledger(): Ledger {
    return this.#actor.getSnapshot().context.ledger;
  }

  find(generation: number): Generation | undefined {
    return this.#stored.get(generation);
  }

  require(generation: number): Generation {
    const found = this.find(generation);
    if (found) return found;
    checkNumber('generation', generation, 1, 'begin');
    throw this.notRetained(generation);
  }

  notRetained(generation: number): RootswapError {
    const kept = [...this.#stored.keys()].join(', ') || 'none';
    const message = `Generation ${generation} is not retained. Those that are: ${kept}.`;
    return new RootswapError('unknown-generation', 'begin', message);
  }

  /** Sends the statechart an event, frees what that released, and returns the chart's answer. */
  ask(event: RegistryEvent): Outcome {
    const before = this.state;
    this.#actor.send(event);
    const { outcome } = this.#actor.getSnapshot().context;
    const freed = [...(outcome.released ?? []), ...(outcome.unused ?? [])];
    for (const digest of freed) this.entries.delete(digest);
    if (outcome.released?.length) this.#needs.events.emit('released', { artifacts: [...outcome.released] });
    for (const generation of this.#stored.keys()) {
      if (generation === this.committed?.generation || liveGeneration(this.ledger, generation)) continue;
      this.#stored.delete(generation);
      this.#dropped.push(generation);
    }
    if (this.state !== before) {
      this.#needs.events.emit('state', { state: this.state, generation: this.committed?.generation ?? null });
      this.#needs.stateChanged();
    }
    return outcome;
  }

  /** Returns the candidate's number, and the artifacts that nothing held before it. */
  begin({ digest, modules }: Manifest): { generation: number; fresh: ReadonlySet<Digest> } {
    const outcome = this.ask({ type: 'prepare', digest, modules });
    invariant(outcome.result === 'ok', `a push to begin, not "${outcome.result}"`);
    const fresh = new Set(outcome.new);
    for (const entry of modules) if (fresh.has(entry.artifact)) this.entries.set(entry.artifact, entry);
    return { generation: outcome.generation!, fresh };
  }

  /** The store has taken this generation's commit. */
  noteCommit(generation: Generation): void {
    this.#stored.set(generation.generation, (this.committed = generation));
  }

  /** The inputs of any generation, by their digest. */
  findInputs(digest: Digest): Artifact | undefined {
    return [...this.#stored.values()].find(({ keptInputs }) => keptInputs?.digest === digest)?.keptInputs;
  }

  /** Gives the last commit other inputs. A patch sees them at once, and they are taken back if the write fails. */
  async amend(inputs: Artifact, push: PushRecord | undefined): Promise<void> {
    const committed = this.committed!;
    const before = { inputs: committed.inputs, keptInputs: committed.keptInputs };
    Object.assign(committed, { inputs: inputs.digest, keptInputs: inputs });
    try {
      await this.save({ amend: { generation: committed.generation, inputs }, ...(push && { push }) });
    } catch (error) {
      if (committed.keptInputs === inputs) Object.assign(committed, before);
      throw error;
    }
  }

  discard(generation: number): void {
    this.ask({ type: 'discard', generation });
  }

  /** A swap has no receipt, so the registry is broken until `confirm`. */
  doubt(): void {
    this.ask({ type: 'mark-broken' });
  }

  /** The manifest digest of each generation that a rollback can name. */
  digests(): Record<number, string> {
    return Object.fromEntries(Array.from(this.#stored, ([generation, { digest }]) => [generation, digest]));
  }

  /** Makes the last commit the active generation. */
  confirm(): void {
    const { generation, digest } = this.committed!;
    const active = liveGeneration(this.ledger, this.ledger.active);
    const previous = active ? { generation: active.generation, digest: active.digest } : null;
    const receipt = { acknowledged: true, generation, digest, root: { generation, digest }, previous };
    const { result } = this.ask(
      this.state === 'broken' ? { type: 'recover', receipt } : { type: 'confirm', generation, receipt },
    );
    invariant(result === 'ok', `a commit to be confirmed, not "${result}"`);
    this.#recovered();
  }

  /** Ends the `broken` state that `retainUnknown` caused. A candidate ends its own doubt with `confirm`. */
  recover(): void {
    if (this.ask({ type: 'recover' }).result === 'ok') this.#recovered();
  }

  /** Pins a generation as soon as the statechart allows it. Returns a function that releases it. */
  keep(generation: number): () => void {
    let pin: number | undefined;
    const take = (): void => {
      pin = this.ask({ type: 'pin', generation }).pin;
      if (pin !== undefined) this.#pinsToTake.delete(take);
    };
    this.#pinsToTake.add(take);
    take();
    return () => {
      this.#pinsToTake.delete(take);
      if (pin !== undefined && !this.#needs.term.signal.aborted) this.releasePin(pin);
    };
  }

  releasePin(pin: number): Outcome {
    if (this.state !== 'broken') return this.ask({ type: 'release-pin', pin });
    this.#pinsToRelease.push(pin);
    return { result: 'ok', released: [] };
  }

  /** Returns the artifacts that it freed. */
  setRetention(generation: number, retention: Retention): readonly Digest[] {
    const record = this.require(generation);
    const type = retention === 'none' ? 'release-generation' : 'retain-generation';
    const { result, released = [] } = this.ask({ type, generation });
    if (result === 'broken') throw this.#needs.brokenError();
    if (result !== 'ok') {
      const message = `Generation ${generation} was released already, or is not confirmed yet.`;
      throw new RootswapError('unknown-generation', 'begin', message);
    }
    record.retention = retention;
    return released;
  }

  wouldFree(generation: number): ModuleEntry[] {
    this.require(generation);
    return setRetained(this.ledger, generation, false).released.map((digest) => this.entries.get(digest)!);
  }

  /** Writes to the store, and deletes the released generations in the same transaction. */
  async save(write: Write = {}): Promise<void> {
    const drop = this.#dropped;
    if (drop.length === 0 && Object.keys(write).length === 0) return;
    this.#dropped = [];
    try {
      await this.#needs.term.write(this.#needs.registry, { ...write, drop });
    } catch (error) {
      this.#dropped.push(...drop);
      throw error;
    }
  }

  status(): GenerationStatus[] {
    const { ledger } = this;
    return [...this.#stored.values()]
      .reverse()
      .map(({ generation, digest, manifest, at, undoTo, origin }) => ({
        generation,
        digest,
        modules: manifest.modules.length,
        active: generation === this.committed?.generation,
        retained: liveGeneration(ledger, generation)?.retained ?? true,
        quarantined: generation === ledger.quarantined?.generation,
        pins: liveGeneration(ledger, generation)?.pins ?? 0,
        at,
        undoTo,
        ...(origin && { origin }),
      }));
  }

  end(closing: boolean): void {
    if (closing) this.ask({ type: 'teardown' });
    else this.ask({ type: 'move-fence' });
    this.#needs.actors.stop(this.#actor);
  }

  #recovered(): void {
    for (const take of this.#pinsToTake) take();
    for (const pin of this.#pinsToRelease.splice(0)) this.ask({ type: 'release-pin', pin });
    this.applyPolicy();
  }

  /** Releases the generations that the `keep` setting no longer covers. */
  applyPolicy(): void {
    const newestFirst = [...this.#stored.values()].reverse();
    let room = this.#needs.keep;
    // Generations that change only JSON, as when an app writes into a watched folder, must not push code out.
    let roomForCode = room;
    for (const [at, stored] of newestFirst.entries()) {
      const { generation, retention } = stored;
      const recent = retention !== 'none' && room-- > 0;
      const recentCode =
        retention !== 'none' && isLastOfItsCode(stored, newestFirst[at - 1]) && roomForCode-- > 0;
      const wanted = retention === 'explicit' || recent || recentCode;
      if (!wanted && liveGeneration(this.ledger, generation)?.retained) {
        this.ask({ type: 'release-generation', generation });
      }
    }
  }
}

const lastOfItsCode = new WeakMap<Generation, boolean>();

/** Whether `next` changes anything but JSON files. The answer is kept, since it costs a walk over every module. */
function isLastOfItsCode(generation: Generation, next: Generation | undefined): boolean {
  if (!next) return true;
  if (!lastOfItsCode.has(generation)) {
    const { set, remove } = diffManifests(generation.manifest, next.manifest);
    const names = [...remove, ...set.map(({ name }) => name)];
    lastOfItsCode.set(generation, names.length === 0 || names.some((name) => !name.endsWith('.json')));
  }
  return lastOfItsCode.get(generation)!;
}
