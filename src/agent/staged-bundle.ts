import { type Artifact, checkArtifact, copyArtifact, type ModuleEntry } from '../model/artifact.js';
import type { EngineRoot } from '../engines/engine.js';
import type { Digest } from '../model/digest.js';
import { RootswapError } from '../model/errors.js';
import { applyChange, type Manifest, type ManifestChange, type RootId, sameRoot } from '../model/manifest.js';
import { splitPayload } from '../protocol/frames.js';
import type { Welcome } from '../protocol/handshake.js';
import { type FromOrchestrator, maxNeeded } from '../protocol/messages.js';
import { commitHashOf, type Offer, offer, offerStatement } from '../protocol/offer.js';
import type { Token } from '../protocol/token.js';
import { toKeep } from './packed.js';
import type { Staging } from './staging.js';

/** What vouches for a generation in the disk cache. */
export interface Seal {
  key: string;
  storeId: string;
  epoch: number;
  offer: Offer;
  proof: string;
}

/** A manifest whose signature has been checked, on its way to being a root. */
export class StagedBundle {
  /** The artifacts of `change.set` that have arrived so far. */
  readonly staged = new Map<Digest, Artifact>();
  root: EngineRoot | undefined;
  readonly #missing = new Map<Digest, ModuleEntry>();
  readonly #active: ReadonlyMap<Digest, Artifact>;

  constructor(
    readonly seal: Seal,
    readonly manifest: Manifest,
    /** Against the active root's manifest. */
    readonly change: ManifestChange,
    staging: Staging,
  ) {
    this.#active = staging.active;
    for (const entry of change.set) {
      const artifact = staging.find(entry.artifact);
      if (artifact) this.staged.set(entry.artifact, artifact);
      else this.#missing.set(entry.artifact, entry);
    }
  }

  /** The next modules to ask for. */
  needed(): string[] {
    const names: string[] = [];
    for (const { name } of this.#missing.values()) if (names.push(name) === maxNeeded) break;
    return names;
  }

  /** Every module to ask for, in lists that fit a `need`. An artifact that has arrived in part comes first. */
  allNeeded(begun: { artifact: Digest; offset: number } | undefined): { modules: string[]; from: number }[] {
    const first = begun && this.#missing.get(begun.artifact);
    const names = [...this.#missing.values()].filter((entry) => entry !== first).map(({ name }) => name);
    const needs = first ? [{ modules: [first.name], from: begun.offset }] : [];
    while (names.length > 0) needs.push({ modules: names.splice(0, maxNeeded), from: 0 });
    return needs;
  }

  get missing(): number {
    return this.#missing.size;
  }

  lacks(digest: Digest): boolean {
    return this.#missing.has(digest);
  }

  /** Returns how many were missing. Bytes are named by their own hash, so altered ones match no entry. */
  stage(sizes: readonly number[], payload: Buffer): number {
    const before = this.#missing.size;
    for (const bytes of splitPayload(payload, sizes)) this.add(copyArtifact(bytes));
    return before - this.#missing.size;
  }

  add(artifact: Artifact): void {
    // An orchestrator does not know the code on disk, and may send what the two have in common.
    if (this.staged.has(artifact.digest) || this.#active.has(artifact.digest)) return;
    const entry = this.#missing.get(artifact.digest);
    if (!entry) {
      const message = 'An artifact arrived whose digest is not in the signed manifest.';
      throw new RootswapError('invalid-bundle', 'stage', message);
    }
    checkArtifact(artifact, entry, this.manifest.engine, 'stage');
    this.#missing.delete(artifact.digest);
    this.staged.set(entry.artifact, toKeep(artifact, this.manifest));
  }
}

export interface Standing {
  registry: string;
  engine: string;
  highestEpoch: number;
  active: (RootId & { manifest: Manifest }) | undefined;
}

const stale = (message: string): RootswapError => new RootswapError('stale-root', 'stage', message);

/** By the bundle's engine and the target's. */
const advice: Record<string, string> = {
  'process node': ' Push without --app, or start the target with `rootswap supervise <entry>`.',
  'node process': ' It runs a whole app: push with --app <entry>, such as --app bin/www (the option `app`).',
};

export function checkEngine(built: string, own: string): void {
  if (built === own) return;
  const message = `The bundle is for the engine "${built}", and this target runs "${own}".${advice[`${built} ${own}`] ?? ''}`;
  throw new RootswapError('engine-mismatch', 'stage', message);
}

/** Gives the manifest of an offer that this agent may load. Nothing is evaluated before this has passed. */
export function checkOffer(
  request: FromOrchestrator<'prepare'>,
  welcome: Welcome,
  standing: Standing,
): Manifest {
  const { offer, base, change } = request;
  const { registry, active, highestEpoch } = standing;
  const { storeId, epoch, floor, verifier } = welcome;
  if (!verifier.verify(offerStatement({ storeId, epoch, registry }, offer), offer.signature)) {
    throw new RootswapError('bad-signature', 'stage', "The candidate is not signed by the store's key.");
  }
  if (epoch < highestEpoch) throw stale(`Epoch ${epoch} is older than epoch ${highestEpoch}, seen before.`);
  const least = Math.max(floor, (active?.generation ?? 0) + 1);
  if (offer.generation < least) throw stale(`Generation ${offer.generation} is older than ${least}.`);
  checkEngine(request.engine, standing.engine);
  if (base && !sameRoot(base, active)) throw stale(`Generation ${base.generation} is not the active one.`);
  const manifest = applyChange(request.engine, base ? active?.manifest : undefined, change);
  if (manifest.digest === offer.digest) return manifest;
  throw new RootswapError('bad-signature', 'stage', 'The manifest is not the one that was signed.');
}

/** Gives the seal of a cached generation, if this token's store signed and committed exactly that. */
export function checkSeal(value: unknown, cached: RootId, registry: string, token: Token): Seal {
  const seal = (value ?? {}) as Seal;
  if (
    typeof seal.key === 'string' &&
    token.trusts(seal.key) &&
    offer.safeParse(seal.offer).success &&
    sameRoot(seal.offer, cached) &&
    commitHashOf(seal.proof) === seal.offer.commitHash &&
    token.verifierOf(seal.key).verify(offerStatement({ ...seal, registry }, seal.offer), seal.offer.signature)
  ) {
    return seal;
  }
  throw new RootswapError(
    'bad-signature',
    'start',
    "The cached generation is not signed by the token's store.",
  );
}
