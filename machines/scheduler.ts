import { assertEvent, assign, enqueueActions, fromCallback, setup } from 'xstate';
import { effect } from './port.js';
import {
  barrierAwaitsLost,
  isObstacle,
  nextPush,
  type PushNeeds,
  type QueuedPush,
  type SchedulerFacts,
  updated,
  type Verdict,
  verdictAt,
  verdictOf,
  type WaitReason,
} from './push-queue.js';

export interface SchedulerInput {
  /** How long a push waits for running catch-ups before it goes ahead without them. Default 2,000. */
  graceMs?: number | undefined;
}

export interface SchedulerContext {
  graceMs: number;
  /** The pushes that have not begun, oldest first. Each says what it waits for. */
  queue: readonly QueuedPush[];
  /** The push under way. */
  running: { id: number; key: string; barrier: boolean; canary?: boolean } | null;
  /** As last reported. They are not reported while a push is under way. */
  facts: SchedulerFacts;
}

export type SchedulerEvent =
  | { type: 'queue'; push: PushNeeds }
  /** From the fleet or the registry: what the scheduler knows of them is out of date. */
  | { type: 'changed' }
  /** The state of the fleet and the registry just now. No other event starts a push. */
  | { type: 'facts'; facts: SchedulerFacts }
  /** Targets outside the push under way wait for an answer. `deciding`: that push has begun its hold or its commit. */
  | { type: 'bystanders'; deciding: boolean }
  /** From the candidate: the store took its commit; it has an outcome, though a doubt may be left. */
  | { type: 'committed' | 'finished' }
  /** A patch has been built against the active generation. `digest` is null if that failed. */
  | { type: 'applied'; id: number; digest: string | null }
  /** From the scheduler's own timers, which each queued push has for itself. */
  | { type: 'wait.expired' | 'grace.expired'; id: number }
  /** The term is over, or the orchestrator is closing. */
  | { type: 'close' };

/** Why a push left the queue without beginning. A `WaitReason` means that it timed out waiting for that. */
export type Dismissal = WaitReason | 'not-retained' | 'unchanged' | 'unfit' | 'newer-save' | 'later-push';

const noFacts: SchedulerFacts = {
  members: 0,
  lost: 0,
  available: 0,
  catchingUp: 0,
  owed: 0,
  broken: false,
  committed: null,
  retained: {},
};

const next = ({ queue, facts }: SchedulerContext): QueuedPush => nextPush(queue, facts)!;

function nextIs({ queue, facts }: SchedulerContext, verdict: Verdict): boolean {
  const push = nextPush(queue, facts);
  return push !== undefined && verdictOf(push, facts) === verdict;
}

/** The actions that name a push. */
type PushAction =
  | {
      type: 'announceWait' | 'removePush' | 'endRunning' | 'applyPatch' | 'unapplyPatch';
      params: { id: number };
    }
  | { type: 'deferNewcomers' | 'admitNewcomers'; params: undefined }
  | { type: 'dismissPush'; params: { id: number; why: Dismissal } };

const collect = enqueueActions<
  SchedulerContext,
  SchedulerEvent,
  undefined,
  SchedulerEvent,
  never,
  PushAction
>;
type Collector = Parameters<typeof collect>[0];
type Enqueue = Parameters<Collector>[0]['enqueue'];

/** `enqueueActions` for steps that name other actions, which `setup()` cannot type while it is declaring them. */
const steps = (
  collector: Collector,
): ((args: Parameters<ReturnType<typeof collect>>[0], params: undefined) => void) => collect(collector);

function dequeue(enqueue: Enqueue, id: number): void {
  enqueue.cancel(`wait ${id}`);
  enqueue.cancel(`grace ${id}`);
  enqueue({ type: 'removePush', params: { id } });
}

function dismiss(enqueue: Enqueue, id: number, why: Dismissal): void {
  dequeue(enqueue, id);
  enqueue({ type: 'dismissPush', params: { id, why } });
}

/** Pushes that still wait when a later one takes effect would undo it. A patch would not, once it is applied anew. */
function dismissOlder(enqueue: Enqueue, { queue }: SchedulerContext, than: number): void {
  for (const { id, patch } of queue) {
    if (id >= than) break;
    if (!patch) dismiss(enqueue, id, 'later-push');
    else enqueue({ type: 'unapplyPatch', params: { id } });
  }
}

/** One registry's order of work: which push or catch-up goes next, and why the others wait. */
export const schedulerMachine = setup({
  types: {
    input: {} as SchedulerInput | undefined,
    context: {} as SchedulerContext,
    events: {} as SchedulerEvent,
    /** `listening`: a change in the fleet or the registry could change its mind, so it wants `changed`. */
    tags: {} as 'listening' | 'checking' | 'waiting' | 'pushing',
  },
  actors: {
    /** Starts the push's candidate, which reports back with `committed` and `finished`. */
    beginPush: fromCallback<{ type: string }, { id: number }>(effect),
  },
  guards: {
    owesAnswers: ({ event }) => event.type === 'facts' && event.facts.owed > 0,
    // A target that began to serve during a barrier could overlap the new generation.
    mayAnswerBystanders: ({ context, event }) =>
      event.type === 'bystanders' && !event.deciding && !context.running!.barrier,
    nextIsNotRetained: ({ context }) => nextIs(context, 'not-retained'),
    nextIsUnchanged: ({ context }) => nextIs(context, 'unchanged'),
    nextEndsDoubt: ({ context }) => nextIs(context, 'recover'),
    nextAwaitsCatchUps: ({ context }) => nextIs(context, 'catch-ups'),
    nextIsUnapplied: ({ context }) => nextIs(context, 'apply'),
    nextCanBegin: ({ context }) => nextIs(context, 'begin'),
    isInDoubt: ({ context }) => context.queue[0]?.waitsFor === 'doubt',
    lacksTargets: ({ context }) => context.queue[0]?.waitsFor === 'targets',
    lacksMembers: ({ context }) => context.queue[0]?.waitsFor === 'members',
  },
  actions: {
    noteFacts: assign(({ event }) => {
      assertEvent(event, 'facts');
      return { facts: event.facts };
    }),
    addPush: steps(({ context, event, enqueue }) => {
      assertEvent(event, 'queue');
      for (const { id, series } of context.queue) {
        if (series !== null && series === event.push.series) dismiss(enqueue, id, 'newer-save');
      }
      const waitsFor = context.running ? 'push' : null;
      const meetsCanary = event.push.kind === 'rollback' && context.running?.canary === true;
      const push: QueuedPush = { ...event.push, waitsFor, obstacle: null, grace: 'unused' };
      if (meetsCanary) push.endedCanary = true;
      enqueue.assign({ queue: ({ context }) => [...context.queue, push] });
      // A mistyped generation must not cost the push that is under way.
      const exists = push.wanted === null || push.wanted in context.facts.retained;
      if (meetsCanary && !exists) dismiss(enqueue, push.id, 'not-retained');
      else if ((push.force || meetsCanary) && exists && context.running)
        enqueue({ type: 'endRunning', params: { id: context.running.id } });
    }),
    noteObstacles: steps(({ context, enqueue }) => {
      let queue = context.queue;
      for (const [place, push] of context.queue.entries()) {
        const { id, waitTimeoutMs: delay } = push;
        const verdict = verdictAt(place, push, context.facts);
        if (!isObstacle(verdict)) break;
        queue = updated(queue, id, { waitsFor: verdict, obstacle: verdict });
        if (push.obstacle !== null) continue;
        enqueue.raise({ type: 'wait.expired', id }, { id: `wait ${id}`, delay });
        enqueue({ type: 'announceWait', params: { id } });
      }
      enqueue.assign({ queue });
    }),
    awaitCatchUps: steps(({ context, enqueue }) => {
      const { id, grace } = next(context);
      if (grace === 'unused') {
        enqueue.raise({ type: 'grace.expired', id }, { id: `grace ${id}`, delay: context.graceMs });
      }
      const behind = context.queue.map((push): QueuedPush =>
        push.id > id ? { ...push, waitsFor: 'push' } : push,
      );
      enqueue.assign({ queue: updated(behind, id, { waitsFor: 'catch-ups', grace: 'running' }) });
    }),
    applyNext: steps(({ context, enqueue }) => {
      const { id, applying } = next(context);
      const behind = context.queue.map((push): QueuedPush =>
        push.id > id ? { ...push, waitsFor: 'push' } : push,
      );
      enqueue.assign({ queue: updated(behind, id, { applying: true }) });
      if (!applying) enqueue({ type: 'applyPatch', params: { id } });
    }),
    noteApplied: steps(({ context, event, enqueue }) => {
      assertEvent(event, 'applied');
      const { id, digest } = event;
      // A patch that timed out, or whose generation has been replaced meanwhile, has no use for this result.
      if (!context.queue.some((push) => push.id === id && push.applying)) return;
      if (digest === null) dismiss(enqueue, id, 'unfit');
      else enqueue.assign({ queue: updated(context.queue, id, { digest, applying: false }) });
    }),
    endGrace: assign(({ context, event }) => {
      assertEvent(event, 'grace.expired');
      return { queue: updated(context.queue, event.id, { grace: 'over' }) };
    }),
    timeOut: steps(({ context, event, enqueue }) => {
      assertEvent(event, 'wait.expired');
      const waitsFor = context.queue.find(({ id }) => id === event.id)?.waitsFor;
      if (waitsFor) dismiss(enqueue, event.id, waitsFor);
    }),
    regulateNewcomers: steps(({ context, enqueue }) => {
      const defer = barrierAwaitsLost(context.queue, context.facts);
      enqueue({ type: defer ? 'deferNewcomers' : 'admitNewcomers', params: undefined });
    }),
    refuseNext: steps(({ context, enqueue }) => {
      dismiss(enqueue, next(context).id, 'not-retained');
    }),
    skipNext: steps(({ context, enqueue }) => {
      const { id } = next(context);
      dismissOlder(enqueue, context, id);
      dismiss(enqueue, id, 'unchanged');
    }),
    beginNext: steps(({ context, enqueue }) => {
      const { id, key, barrier, canary } = next(context);
      dequeue(enqueue, id);
      enqueue.assign({
        running: { id, key, barrier, ...(canary && { canary }) },
        queue: ({ context }) => context.queue.map((push): QueuedPush => ({ ...push, waitsFor: 'push' })),
      });
    }),
    supersedeEarlier: steps(({ context, enqueue }) => {
      dismissOlder(enqueue, context, context.running!.id);
    }),
    removePush: assign(({ context }, { id }: { id: number }) => ({
      queue: context.queue.filter((push) => push.id !== id),
    })),
    unapplyPatch: assign(({ context }, { id }: { id: number }) => ({
      queue: updated(context.queue, id, { digest: null, applying: false }),
    })),
    forgetRunning: assign({ running: null }),
    emptyQueue: assign({ queue: [] }),
    /** Must be answered with `facts`, once no other statechart is in the middle of a transition. */
    requestFacts: effect,
    answerTargets: effect,
    answerBystanders: effect,
    /** From now on a new target waits at its hello, and is no member yet. */
    deferNewcomers: effect,
    admitNewcomers: effect,
    preemptCatchUps: effect,
    recoverRegistry: effect,
    /** Discards the push under way, unless it has reached its commit. */
    endRunning: effect as (_: unknown, params: { id: number }) => void,
    /** Must be answered with `applied`, unless it is asked for the same push again first. */
    applyPatch: effect as (_: unknown, params: { id: number }) => void,
    announceWait: effect as (_: unknown, params: { id: number }) => void,
    dismissPush: effect as (_: unknown, params: { id: number; why: Dismissal }) => void,
    returnQueue: effect,
  },
}).createMachine({
  id: 'scheduler',
  description: 'Which push or catch-up of one registry goes next, and why the others wait.',
  context: ({ input }) => ({ graceMs: input?.graceMs ?? 2000, queue: [], running: null, facts: noFacts }),
  initial: 'free',
  on: { close: '.closed', applied: { actions: 'noteApplied' } },
  states: {
    free: {
      description: 'No push is under way. Targets that are behind catch up before the next one begins.',
      initial: 'idle',
      on: {
        changed: '.checking',
        queue: { target: '.checking', actions: 'addPush' },
        'wait.expired': { target: '.checking', actions: 'timeOut' },
        'grace.expired': { target: '.checking', actions: ['endGrace', 'preemptCatchUps'] },
      },
      states: {
        idle: { description: 'The queue is empty.', tags: 'listening' },
        checking: {
          description:
            'It reads the fleet and the registry, and tells each waiting target to resume or to catch up.',
          tags: 'checking',
          entry: 'requestFacts',
          on: {
            facts: [
              {
                guard: 'owesAnswers',
                target: 'checking',
                reenter: true,
                actions: ['noteFacts', 'answerTargets'],
              },
              { target: 'choosing', actions: 'noteFacts' },
            ],
          },
        },
        choosing: {
          description: 'The oldest push goes next, except that one which lacks something lets others by.',
          entry: ['noteObstacles', 'regulateNewcomers'],
          always: [
            { guard: 'nextCanBegin', target: '#scheduler.pushing', actions: 'beginNext' },
            { guard: 'nextIsNotRetained', target: 'checking', actions: 'refuseNext' },
            { guard: 'nextIsUnchanged', target: 'checking', actions: 'skipNext' },
            { guard: 'nextEndsDoubt', target: 'checking', actions: 'recoverRegistry' },
            { guard: 'nextAwaitsCatchUps', target: 'waitingForCatchUps', actions: 'awaitCatchUps' },
            { guard: 'nextIsUnapplied', target: 'waitingForPatch', actions: 'applyNext' },
            { guard: 'isInDoubt', target: 'waitingForDoubt' },
            { guard: 'lacksTargets', target: 'waitingForTargets' },
            { guard: 'lacksMembers', target: 'waitingForMembers' },
            { target: 'idle' },
          ],
        },
        waitingForCatchUps: {
          description: 'Targets are catching up. The next push gives them a short time to take part.',
          tags: ['listening', 'waiting'],
        },
        waitingForPatch: {
          description: "A patch's turn has come, and it is being built against the active generation.",
          tags: ['listening', 'waiting'],
        },
        waitingForDoubt: {
          description: 'The registry is broken. A push waits for it to recover; a rollback does not.',
          tags: ['listening', 'waiting'],
        },
        waitingForTargets: {
          description: 'Fewer targets are ready than the push needs (minTargets).',
          tags: ['listening', 'waiting'],
        },
        waitingForMembers: {
          description:
            'A barrier needs every member, and one is lost or not ready. While one is lost, new targets wait.',
          tags: ['listening', 'waiting'],
        },
      },
    },
    pushing: {
      description:
        'One push is under way, and other pushes wait. Targets outside it are answered until its hold or commit, unless it is a barrier. A rollback ends a canary.',
      tags: 'pushing',
      entry: 'admitNewcomers',
      invoke: { id: 'beginPush', src: 'beginPush', input: ({ context }) => ({ id: context.running!.id }) },
      on: {
        queue: { actions: 'addPush' },
        bystanders: { guard: 'mayAnswerBystanders', actions: 'answerBystanders' },
        'wait.expired': { actions: 'timeOut' },
        'grace.expired': { actions: ['endGrace', 'preemptCatchUps'] },
        committed: { actions: 'supersedeEarlier' },
        finished: { target: 'free.checking', actions: 'forgetRunning' },
      },
    },
    closed: {
      description: 'Nothing more begins. Queued pushes go back to their callers, for the next term.',
      type: 'final',
      entry: ['emptyQueue', 'returnQueue'],
    },
  },
});
