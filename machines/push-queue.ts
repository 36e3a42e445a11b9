// The scheduler's queue, as pure functions. `scheduler.ts` decides what follows from each verdict.

/** A push, a rollback or an adoption, as far as the choice of what goes next depends on it. */
export interface PushNeeds {
  /** Rises with each push that is queued. */
  id: number;
  key: string;
  kind: 'push' | 'rollback' | 'adopt';
  /** The manifest of a push. A patch, a rollback and an adoption find theirs when their turn comes. */
  digest: string | null;
  /** It changes whatever is active at its turn. So it passes no earlier push, and no later one takes its place. */
  patch?: boolean | undefined;
  /** The generation that a rollback names. Null undoes the last push. */
  wanted: number | null;
  /** Shared by the pushes of one watched folder, where a newer one replaces one that has not begun. */
  series: number | null;
  minTargets: number;
  barrier: boolean;
  /** A forced rollback waits for no other push, and for no catch-up. */
  force?: boolean | undefined;
  /** It has a trial, which may take many minutes. No rollback waits for one. */
  canary?: boolean | undefined;
  waitTimeoutMs: number;
}

/** Reasons that may never pass. A push that waits for one lets later pushes by, and times out. */
export type Obstacle = 'targets' | 'members' | 'doubt' | 'push';
export type WaitReason = Obstacle | 'catch-ups';

export interface QueuedPush extends PushNeeds {
  /** Null until the scheduler has looked at the push. */
  waitsFor: WaitReason | null;
  /** The last obstacle that it met. Its timeout runs from the first. */
  obstacle: Obstacle | null;
  /** Each push waits for running catch-ups once, for a limited time. */
  grace: 'unused' | 'running' | 'over';
  /** A rollback that ended a canary. It takes that push's place, ahead of those that waited for it. */
  endedCanary?: boolean | undefined;
  /** A patch that is being built against the active generation. */
  applying?: boolean | undefined;
}

/** What the scheduler knows of the fleet and the registry. Its size does not depend on the fleet's. */
export interface SchedulerFacts {
  members: number;
  /** Members that have no connection. */
  lost: number;
  /** Connected targets that a push can ask. */
  available: number;
  catchingUp: number;
  /** Targets that wait to be told whether to resume or to catch up. */
  owed: number;
  /** The registry's statechart is in `broken`. */
  broken: boolean;
  /** The last commit, and the generation that undoing it would bring back. */
  committed: { digest: string; undoTo: number | null } | null;
  /** The manifest digest of each generation that a rollback can name. */
  retained: Readonly<Record<number, string>>;
}

export type Verdict = Obstacle | 'catch-ups' | 'not-retained' | 'unchanged' | 'recover' | 'apply' | 'begin';

function digestOf(push: QueuedPush, { committed, retained }: SchedulerFacts): string | undefined {
  if (push.kind === 'adopt') return committed?.digest;
  const generation = push.wanted ?? committed?.undoTo ?? null;
  return push.digest ?? (generation === null ? undefined : retained[generation]);
}

/** What would become of this push if it were the only one in the queue. */
export function verdictOf(push: QueuedPush, facts: SchedulerFacts): Verdict {
  if (push.patch && push.digest === null) return 'apply';
  const digest = digestOf(push, facts);
  if (digest === undefined) return 'not-retained';
  // An adoption commits the active manifest again, for the sake of a higher generation number.
  if (push.kind !== 'adopt' && digest === facts.committed?.digest) return 'unchanged';
  if (facts.broken) return push.kind === 'push' ? 'doubt' : 'recover';
  if (facts.catchingUp > 0 && push.grace !== 'over' && (!push.force || push.barrier)) return 'catch-ups';
  if (facts.available < push.minTargets) return 'targets';
  if (push.barrier && facts.available < facts.members) return 'members';
  return 'begin';
}

/** As `verdictOf`, for a push at its place in the queue. */
export const verdictAt = (place: number, push: QueuedPush, facts: SchedulerFacts): Verdict =>
  push.patch && place > 0 ? 'push' : verdictOf(push, facts);

export const isObstacle = (verdict: Verdict): verdict is Obstacle =>
  verdict === 'targets' || verdict === 'members' || verdict === 'doubt' || verdict === 'push';

/** The oldest push that no obstacle stops. Only a rollback may pass it: when forced, or for a canary's sake. */
export function nextPush(queue: readonly QueuedPush[], facts: SchedulerFacts): QueuedPush | undefined {
  const free = queue.filter((push, place) => !isObstacle(verdictAt(place, push, facts)));
  const urgent = free.find((push) => push.force) ?? free.find((push) => push.endedCanary);
  const rollback = free[0]?.canary ? free.find(({ kind }) => kind === 'rollback') : undefined;
  return urgent ?? rollback ?? free[0];
}

/** A barrier waits for lost members. Each start of a crash-looping target would add one more. */
export const barrierAwaitsLost = (queue: readonly QueuedPush[], facts: SchedulerFacts): boolean =>
  facts.lost > 0 && queue.some((push) => push.barrier);

export const updated = (
  queue: readonly QueuedPush[],
  id: number,
  change: Partial<QueuedPush>,
): QueuedPush[] => queue.map((push) => (push.id === id ? { ...push, ...change } : push));
