// What the inspector's feed carries. feed/ holds its types and its replay. The page shares the whole folder, so
// it may import model/ only, and nothing that needs Node.
import type { RegistryEvents, RegistryStatus, TargetStatus } from '../model/api.js';
import type { CanaryStatus } from '../model/canary.js';
import type { Failure } from '../model/errors.js';
import type { OrderLease, OrderSummary } from '../model/order.js';
import type { PushRecord } from '../model/push.js';
import type { Warning } from './warnings.js';

export type ActorKind = 'leadership' | 'scheduler' | 'registry' | 'candidate' | 'target' | 'order';
export type StateValue = string | { [state: string]: StateValue };
export type Fields = Record<string, string | number | boolean | null>;
export type ListedEvent = Fields & { type: string };

export interface ListedSnapshot {
  status: 'active' | 'done' | 'error' | 'stopped';
  value: StateValue;
  context: Fields;
}

export type ListedOrder = Omit<OrderSummary, 'lease' | 'process'> & {
  lease: Pick<OrderLease, 'number' | 'epoch'>;
  pid?: number | undefined;
};

interface Timed {
  /** Milliseconds since 1970, with a fraction. */
  at: number;
}

/** The fields of `@statelyai/inspect`, and which of our actors they are about. */
interface Inspected extends Timed {
  _version: string;
  id: string;
  createdAt: string;
  rootId: string;
  sessionId: string;
  actor: { kind: ActorKind; name: string };
}

export interface ActorEntry extends Inspected {
  type: '@xstate.actor';
  name: string;
  /** A `Definition` as JSON. Only the first actor of each kind after a sync has it. */
  definition?: string | undefined;
  snapshot: ListedSnapshot;
}

export interface EventEntry extends Inspected {
  type: '@xstate.event';
  event: ListedEvent;
}

export interface SnapshotEntry extends Inspected {
  type: '@xstate.snapshot';
  event: ListedEvent;
  snapshot: ListedSnapshot;
  /** The transitions that the event set off, in order, as ids of states. */
  transitions: [source: string, target: string][];
}

export type Summary = Omit<RegistryStatus, 'targets'>;

/** The whole truth, which replaces what came before. The running actors follow it. */
export interface SyncEntry extends Timed {
  type: 'rootswap.sync';
  status: RegistryStatus;
  /** The orders that are open, and the last few that ended. Newest first. */
  orders: ListedOrder[];
  /** The last few since the orchestrator started, newest first. Absent in earlier recordings. */
  warnings?: Warning[] | undefined;
  /** Entries that were left out before it, because the reader was behind. */
  dropped: number;
}

/** What changed in the registry's status. */
export interface StatusEntry extends Timed {
  type: 'rootswap.status';
  summary?: Summary | undefined;
  /** A trial's timeline in `summary` leaves out this many samples at its start, which are as before. */
  keptSamples?: number | undefined;
  targets: TargetStatus[];
  left: string[];
  /** The entry stems from heartbeats or a trial's reports, and not from the entries before it. */
  periodic: boolean;
}

export type Entry =
  | ActorEntry
  | EventEntry
  | SnapshotEntry
  | SyncEntry
  | StatusEntry
  | (Timed & { type: 'rootswap.history'; pushes: PushRecord[] })
  | (Timed & { type: 'rootswap.phase'; phase: RegistryEvents['phase'] })
  | (Timed & { type: 'rootswap.push'; push: PushRecord })
  | (Timed & { type: 'rootswap.order'; order: ListedOrder })
  | (Warning & { type: 'rootswap.warning' })
  /** From whoever records, such as the simulator's word on a fault. */
  | (Timed & { type: 'rootswap.note'; text: string });

/** A statechart as an XState config that is plain data. Every target is an absolute `#id`. */
export interface Definition {
  id: string;
  type: 'atomic' | 'compound' | 'parallel' | 'final' | 'history';
  description?: string | undefined;
  initial?: string | undefined;
  states: Record<string, Definition>;
  on: Record<string, DefinedTransition[]>;
  always: DefinedTransition[];
}

export interface DefinedTransition {
  target?: string[] | undefined;
  guard?: string | undefined;
  actions: string[];
}

/** A generation's modules, for the module graph. */
export interface ModuleList {
  generation: number;
  engine: string;
  modules: readonly {
    name: string;
    artifact: string;
    dependencies: readonly { name: string; wiring: 'overloaded' | 'original' }[];
  }[];
}

export interface RegistryTrouble {
  registry: string;
  tone: 'bad' | 'warn';
  headline: string;
}

/** A module's original text, or why it cannot be shown. */
export type SourceText =
  { text: string } | { missing: 'released' | 'not-recorded' | 'not-kept' | 'binary' | 'too-large' };

/** Roughly what an entry costs to keep, in units of a few hundred bytes. Buffers are bounded by it. */
export function weightOf(entry: Entry): number {
  switch (entry.type) {
    case 'rootswap.sync':
      return entry.orders.reduce(
        (sum, order) => sum + weightOfOrder(order),
        5 +
          weightOfWarnings(entry.warnings?.map(({ failure }) => failure)) +
          weightOfTargets(entry.status.targets) +
          weightOfTrial(entry.status.candidate?.canary),
      );
    case 'rootswap.order':
      return weightOfOrder(entry.order);
    case 'rootswap.status':
      return (
        1 +
        (entry.summary?.generations.length ?? 0) / 2 +
        weightOfTargets(entry.targets) +
        weightOfTrial(entry.summary?.candidate?.canary)
      );
    case 'rootswap.history':
      return entry.pushes.reduce((sum, push) => sum + weightOfPush(push), 1);
    case 'rootswap.push':
      return weightOfPush(entry.push);
    case 'rootswap.warning':
      return 1 + weightOfFailure(entry.failure);
    case '@xstate.event':
    case '@xstate.snapshot':
      return 1 + (String(entry.event.reason ?? '').length >> 8);
    default:
      return 1;
  }
}

const weightOfFailure = (failure: Failure | undefined): number =>
  failure ? (failure.message.length + (failure.frame?.length ?? 0)) >> 8 : 0;

const weightOfWarnings = (failures: readonly Failure[] = []): number =>
  failures.reduce((sum, failure) => sum + 1 + weightOfFailure(failure), 0);

function weightOfTrial(trial: Pick<CanaryStatus, 'timeline' | 'errors'> | undefined): number {
  if (!trial) return 0;
  const texts = trial.errors.reduce((sum, { message, frame = '' }) => sum + message.length + frame.length, 0);
  return 3 + trial.timeline.length + (texts >> 8);
}

const weightOfOrder = ({ failure }: ListedOrder): number => 3 + weightOfFailure(failure);

function weightOfTargets(targets: readonly TargetStatus[]): number {
  let weight = targets.length;
  for (const { draining, failure } of targets) {
    weight += weightOfFailure(failure);
    for (const { pins } of draining) weight += pins.length / 4;
  }
  return weight;
}

function weightOfPush({
  targets,
  inDoubt,
  behind = [],
  changes,
  failure,
  warnings,
  canary,
}: PushRecord): number {
  const lists = [targets, inDoubt, behind, changes.added, changes.changed, changes.removed];
  return (
    2 +
    weightOfFailure(failure) +
    weightOfWarnings(warnings) +
    weightOfTrial(canary) +
    lists.reduce((sum, list) => sum + list.length / 8, 0)
  );
}
