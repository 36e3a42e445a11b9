import type { Digest } from '../../model/digest.js';
import { type Failure, RootswapError } from '../../model/errors.js';
import type { Manifest } from '../../model/manifest.js';
import type { Generation } from '../generations/generations.js';
import { originFor, type PushRequest } from './request.js';

/** What a request will commit. */
interface Plan {
  manifest: Manifest;
  /** The generation that a rollback brings back. */
  restores?: Generation | undefined;
}

/** A plan that the registry's statechart has taken as its pending generation. */
export interface NumberedPlan extends Plan {
  generation: number;
  /** The last commit, which this one follows. */
  previous: Generation | undefined;
  /** Artifacts that no target can have yet. */
  unseen: ReadonlySet<Digest>;
}

export interface History {
  readonly committed: Generation | undefined;
  require(generation: number): Generation;
  notRetained(generation: number): RootswapError;
}

/** The request must be one whose manifest is there to be found. */
export function planOf({ manifest, kind, wanted }: PushRequest, history: History): Plan {
  if (manifest) return { manifest };
  if (kind === 'adopt') return { manifest: history.committed!.manifest };
  const restores = history.require(wanted ?? history.committed!.undoTo!);
  return { manifest: restores.manifest, restores };
}

/** Why a rollback has nothing to bring back, in words. */
export function explainNoPlan({ wanted }: PushRequest, registry: string, history: History): Failure {
  const { committed } = history;
  const generation = wanted ?? committed?.undoTo ?? null;
  if (generation !== null) return history.notRetained(generation).toJSON();
  const why = committed ? `generation ${committed.generation} has none before it` : 'nothing has been pushed';
  return new RootswapError(
    'unknown-generation',
    'begin',
    `${registry} cannot be rolled back: ${why}.`,
  ).toJSON();
}

/** The generation as it will be stored. `proof` is the secret that only a `swap` message reveals. */
export function generationOf(
  request: PushRequest,
  { generation, manifest, previous, restores }: NumberedPlan,
  { proof, at }: Pick<Generation, 'proof' | 'at'>,
): Generation {
  const { kind, wanted, undoes, options } = request;
  // A rollback that names no generation inherits the `undoTo` of what it restores, so the next one walks further back.
  const replaced = kind === 'adopt' ? previous : wanted === undefined || undoes ? restores : undefined;
  const keptInputs = kind === 'push' ? request.inputs : (restores ?? previous)?.keptInputs;
  return {
    generation,
    digest: manifest.digest,
    engine: manifest.engine,
    manifest,
    proof,
    undoTo: replaced ? replaced.undoTo : (previous?.generation ?? null),
    lastBarrier: options.barrier ? generation : (previous?.lastBarrier ?? 0),
    resetState: [...options.resetState],
    retention: 'policy',
    at,
    ...(keptInputs && { inputs: keptInputs.digest, keptInputs }),
    ...originFor(request, restores ?? previous),
  };
}
