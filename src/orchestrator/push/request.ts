import type { PushOptions } from '../../model/api.js';
import type { Artifact } from '../../model/artifact.js';
import { type CanarySettings, checkCanary } from '../../model/canary-options.js';
import { type Deferred, maxDelayMs } from '../../model/clock.js';
import type { Failure } from '../../model/errors.js';
import { diffManifests, findModule, type Manifest } from '../../model/manifest.js';
import { checkOptions } from '../../model/options.js';
import { type Origin, originOf } from '../../model/origin.js';
import {
  checkRollbackValues,
  pushOptionNames,
  type RollbackOptions,
  rollbackOptionNames,
} from '../../model/registry-options.js';
import type { Changes, PushRecord, PushResult, Timings } from '../../model/push.js';
import type { Digest } from '../../model/digest.js';
import type { Generation } from '../generations/generations.js';
import type { Settings } from '../settings.js';

export interface InternalPushOptions extends PushOptions {
  /** @internal Who pushes. */
  by?: string | undefined;
  /** @internal How long a build elsewhere took. */
  buildMs?: number | undefined;
  /** @internal What a build elsewhere warned of. Its client tells the user, so they are only recorded. */
  buildWarnings?: readonly Failure[] | undefined;
}

export type InternalRollbackOptions = InternalPushOptions & RollbackOptions;

type Defaulted = Exclude<keyof RollbackOptions, 'key' | 'catalog' | 'canary' | 'message' | 'strictPackages'>;
export type RequestOptions = { [Key in Defaulted]: NonNullable<RollbackOptions[Key]> } & {
  canary?: CanarySettings;
  message?: string;
  strictPackages?: boolean;
};

/** What a build gives a push. */
export type Code = Pick<PushRequest, 'manifest' | 'inputs' | 'origin' | 'warnings'>;

/** One request to change a registry's generation. */
export interface PushRequest {
  key: string;
  /** The caller chose the key, and may repeat it. */
  keyed: boolean;
  kind: PushRecord['kind'];
  by: string;
  options: RequestOptions;
  at: number;
  startedAt: number;
  timings: Omit<Timings, 'total'>;
  /** A rollback and an adoption find their manifest when their turn comes. */
  manifest?: Manifest | undefined;
  inputs?: Artifact | undefined;
  /** A patch finds its code when its turn comes, and again if another push then takes effect before it. */
  patch?: { digest: Digest; apply(active: Generation | undefined): Promise<Code> } | undefined;
  /** What the build found out about a push's code. */
  origin?: Origin | undefined;
  /** Those known before any target is asked. */
  warnings?: readonly Failure[] | undefined;
  /** The generation that a rollback names. */
  wanted?: number | undefined;
  /** The rollback names its generation, yet walks back as one that names none does. */
  undoes?: boolean | undefined;
  /** Shared by the pushes of one watcher. A newer one takes the place of one that has not begun. */
  series?: object | undefined;
  /** Set when the embedder decides. It is given the candidate once all have prepared. */
  onPrepared?: ((candidate: Undecided) => void) | undefined;
  /** Set with `onPrepared`. For a push that changes only inputs, it is given the step that keeps them. */
  onOnlyInputs?: ((keep: () => Promise<void>) => void) | undefined;
  /** Resolves to whether a forced rollback, asked for after this request, took effect. */
  overtaken?: Promise<boolean> | undefined;
  /** Called when the push first has to wait. */
  onWait?: (() => void) | undefined;
}

/** A candidate that every participant has prepared, and that waits for the embedder's decision. */
export interface Undecided {
  generation: number;
  digest: Digest;
  changes: Changes;
  targets: string[];
  decide(decision: 'commit' | 'discard'): void;
}

/** How one term's work on a request ended. */
export type Ending =
  | { type: 'done'; result: PushResult }
  | { type: 'refused'; record: PushRecord }
  /** Its term ended before it began, so the next one may take it. */
  | { type: 'unbegun' }
  | { type: 'unknown'; generation: number; failure: Failure };

/** A request in a term's hands, and the promise that its caller waits on. */
export interface PendingPush {
  request: PushRequest;
  ending: Deferred<Ending>;
  /** The latest build of a patch, and why it failed. */
  attempt?: Promise<Code>;
  unfit?: Failure;
}

export function checkPushOptions(
  kind: PushRequest['kind'],
  given: InternalRollbackOptions,
  settings: Settings,
): RequestOptions {
  const names = kind === 'rollback' ? rollbackOptionNames : pushOptionNames;
  checkOptions(kind, given, [...names, 'by', 'buildMs', 'buildWarnings'], 'begin');
  const { barrier = false, force = false, resetState = [], ...checked } = checkRollbackValues(given, kind);
  return {
    barrier,
    force,
    resetState,
    ...(checked.canary && { canary: checkCanary(checked.canary)! }),
    ...(checked.message && { message: checked.message }),
    ...(checked.strictPackages && { strictPackages: true }),
    // A rollback needs no target, since bad code may have crashed them all.
    minTargets: checked.minTargets ?? (kind === 'push' ? 1 : 0),
    tolerate: checked.tolerate ?? (kind === 'push' || barrier ? 0 : maxDelayMs),
    waitTimeoutMs: checked.waitTimeoutMs ?? settings.waitTimeoutMs,
    prepareTimeoutMs: checked.prepareTimeoutMs ?? settings.prepareTimeoutMs,
    drainTimeoutMs: checked.drainTimeoutMs ?? settings.drainTimeoutMs,
  };
}

export function changesOf(
  from: Manifest | undefined,
  to: Manifest,
  change = diffManifests(from, to),
): Changes {
  const changes: Changes = { added: [], changed: [], removed: [...change.remove] };
  for (const { name } of change.set) changes[from && findModule(from, name) ? 'changed' : 'added'].push(name);
  return changes;
}

const rounded = (ms: number): number => Math.round(ms * 100) / 100;

/** The origin of a request's code. `again` is the generation whose code a rollback or an adoption commits anew. */
export function originFor(
  { kind, origin, options }: PushRequest,
  again?: { origin?: Origin },
): { origin?: Origin } {
  const found = kind === 'push' ? originOf(origin, { message: options.message }) : again?.origin;
  return found ? { origin: found } : {};
}

/** A line of history for the request as it stands at `now`. */
export function recordOf(
  request: PushRequest,
  now: number,
  fields: Partial<PushRecord> & Pick<PushRecord, 'outcome'>,
): PushRecord {
  const phases = Object.entries(request.timings).map(([phase, ms]) => [phase, rounded(ms)]);
  const { message } = request.options;
  const warnings = [...(request.warnings ?? []), ...(fields.warnings ?? [])];
  return {
    key: request.key,
    kind: request.kind,
    generation: null,
    previous: null,
    digest: request.manifest?.digest ?? null,
    ...(request.patch && { patch: request.patch.digest }),
    by: request.by,
    at: request.at,
    barrier: request.options.barrier,
    changes: { added: [], changed: [], removed: [] },
    targets: [],
    inDoubt: [],
    timings: { ...Object.fromEntries(phases), total: rounded(now - request.startedAt) },
    ...originFor(request),
    ...(request.kind === 'rollback' && message && { reason: message }),
    ...fields,
    ...(warnings.length > 0 && { warnings }),
  };
}

export function resultOf(registry: string, record: PushRecord): PushResult {
  const { key, generation, previous, digest, changes, targets, inDoubt, timings, restores, canary } = record;
  return {
    key,
    registry,
    outcome: record.outcome === 'unchanged' ? 'unchanged' : 'committed',
    generation: generation!,
    previous,
    digest: digest!,
    changes,
    targets,
    inDoubt,
    behind: record.behind ?? [],
    warnings: [...(record.warnings ?? [])],
    timings,
    ...(restores !== undefined && { restores }),
    ...(record.origin && { origin: record.origin }),
    ...(canary && { canary }),
  };
}
