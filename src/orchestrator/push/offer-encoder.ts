import type { ModuleEntry } from '../../model/artifact.js';
import type { Digest } from '../../model/digest.js';
import { diffManifests, findModule, type RootId } from '../../model/manifest.js';
import type { Versions } from '../../model/packages.js';
import { encode, type Frames, invalidMessage } from '../../protocol/frames.js';
import type { OrchestratorMessage } from '../../protocol/messages.js';
import { commitHashOf, type Offer, offerStatement } from '../../protocol/offer.js';
import { artifactOf } from '../generations/admission.js';
import type { Generation } from '../generations/generations.js';

/** New artifacts up to this size ride with `prepare`, which saves a round trip. */
const inlineBytes = 256 * 1024;
/** A batch takes a target a few milliseconds to check. A larger artifact travels in parts, or alone to an older agent. */
const batchBytes = 512 * 1024;
const cachedMessages = 16;

/** What every offer of one registry in one term shares. */
export interface OfferSource {
  scope: { storeId: string; epoch: number; registry: string };
  signer: { sign(statement: ReturnType<typeof offerStatement>): string };
  frameBytes: number;
  generations: {
    readonly committed: Generation | undefined;
    find(generation: number): Generation | undefined;
  };
}

/** What a push, or a catch-up, allows its targets. */
export interface OfferTerms {
  prepareTimeoutMs: number;
  drainTimeoutMs: number;
  barrier?: boolean;
  strictPackages?: boolean | undefined;
}

/** The messages that bring one generation to targets. Each message is signed and encoded once for all of them. */
export class OfferEncoder {
  readonly root: RootId;
  readonly generation: Generation;
  readonly strictPackages: boolean;
  readonly firstFound = new Map<string, { target: string; version: string }>();
  readonly #source: OfferSource;
  readonly #offer: Offer;
  readonly #terms: { timeoutMs: number; drainTimeoutMs: number; barrier?: boolean };
  readonly #fresh: ReadonlySet<Digest>;
  readonly #frames = new Map<string, Frames>();

  /** `fresh`: artifacts that no target can have yet. */
  constructor(
    source: OfferSource,
    generation: Generation,
    { prepareTimeoutMs, drainTimeoutMs, barrier, strictPackages }: OfferTerms,
    fresh: ReadonlySet<Digest> = new Set(),
  ) {
    const { scope, signer } = source;
    this.root = { generation: generation.generation, digest: generation.digest };
    this.generation = generation;
    this.strictPackages = strictPackages ?? false;
    this.#source = source;
    // The target gives up first, so that its refusal can name the module that is stuck.
    this.#terms = { timeoutMs: prepareTimeoutMs * 0.9, drainTimeoutMs, ...(barrier && { barrier }) };
    this.#fresh = fresh;
    const offered = {
      ...this.root,
      commitHash: commitHashOf(generation.proof),
      resetState: generation.resetState,
    };
    this.#offer = { ...offered, signature: signer.sign(offerStatement(scope, offered)) };
  }

  get packages(): Versions | undefined {
    return this.generation.origin?.packages;
  }

  /** Lists only what differs from the target's root, if the orchestrator still has that root's manifest. */
  prepare(turn: number, from: RootId | null): Frames {
    const { generations } = this.#source;
    const known = from && generations.find(from.generation);
    const base = known?.digest === from?.digest ? (known ?? undefined) : undefined;
    return this.#once(`prepare ${turn} ${base?.generation}`, () => {
      const { manifest } = this.generation;
      const change = diffManifests(base?.manifest, manifest);
      const fresh = change.set.filter((entry) => this.#fresh.has(entry.artifact));
      const payload = batch(fresh, inlineBytes, 0);
      const sizes = payload.map((bytes) => bytes.length);
      const { engine } = manifest;
      const offer = this.#offer;
      const committed = generations.committed?.generation === offer.generation;
      return [
        {
          type: 'prepare',
          turn,
          offer,
          engine,
          base: base ? from : null,
          change,
          ...this.#terms,
          sizes,
          committed,
          ...(this.strictPackages && { requiredPackages: this.packages ?? {} }),
        },
        payload,
      ];
    });
  }

  /** The first batch of the modules asked for. Only this manifest's artifacts can be had. */
  artifacts(turn: number, modules: readonly string[]): Frames {
    return this.#once(`artifacts ${turn} ${modules.join('\n')}`, () => {
      const payload = batch(this.#entries(modules), batchBytes, 1);
      return [{ type: 'artifacts', turn, sizes: payload.map((bytes) => bytes.length) }, payload];
    });
  }

  *stream(turn: number, modules: readonly string[], from: number): Generator<Frames> {
    const entries = this.#entries(modules);
    for (let at = 0; at < entries.length;) {
      const fitting = batch(entries.slice(at), batchBytes, 0).length;
      if (fitting > 0) {
        yield this.artifacts(turn, modules.slice(at, (at += fitting)));
        continue;
      }
      const { digest: artifact, bytes } = artifactOf(entries[at]!);
      for (let offset = at === 0 ? from : 0; offset < bytes.length; offset += batchBytes) {
        yield this.#once(`part ${turn} ${artifact} ${offset}`, () => [
          { type: 'part', turn, artifact, offset, size: bytes.length },
          [bytes.subarray(offset, offset + batchBytes)],
        ]);
      }
      at++;
    }
  }

  /** Call this only after the commit: the message reveals the proof that lets a target swap. */
  swap(turn: number, previous: RootId | null): Frames {
    return this.#once(`swap ${turn} ${previous?.generation} ${previous?.digest}`, () => [
      { type: 'swap', turn, root: this.root, previous, proof: this.generation.proof },
    ]);
  }

  #entries(modules: readonly string[]): ModuleEntry[] {
    return modules.map((name) => {
      const entry = findModule(this.generation.manifest, name);
      if (!entry) throw invalidMessage('it asks for a module that was not offered');
      return entry;
    });
  }

  #once(key: string, make: () => [OrchestratorMessage, Uint8Array[]?]): Frames {
    let frames = this.#frames.get(key);
    if (!frames) {
      const [message, payload] = make();
      frames = encode(message, payload, this.#source.frameBytes);
      if (this.#frames.size === cachedMessages) this.#frames.delete(this.#frames.keys().next().value!);
      this.#frames.set(key, frames);
    }
    return frames;
  }
}

function batch(entries: readonly ModuleEntry[], room: number, atLeast: number): Uint8Array[] {
  const payload: Uint8Array[] = [];
  for (const entry of entries) {
    const { bytes } = artifactOf(entry);
    if ((room -= bytes.length) < 0 && payload.length >= atLeast) break;
    payload.push(bytes);
  }
  return payload;
}
