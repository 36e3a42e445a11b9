import { and, assertEvent, assign, fromPromise, not, setup } from 'xstate';
import { effect, unprovided } from './port.js';

/** The settings of a canary that its statechart acts on. */
export interface TrialPlan {
  /** Rising percentages. */
  steps: readonly number[];
  stepMs: number;
  timeoutMs: number;
  /** Only an operator ends a step. */
  manual: boolean;
  onTimeout: 'abort' | 'commit';
}

/** Why a candidate failed its trial. */
export type TrialFault = 'errors' | 'slowness' | 'stall' | 'crash';
type TrialVerdict = 'passed' | 'promoted' | 'timed-out' | 'failed' | 'aborted' | 'inconclusive';

export interface CandidateInput {
  key: string;
  generation: number;
  participants: number;
  minTargets: number;
  tolerate: number;
  barrier: boolean;
  /** The embedder decides, with `commit` or `discard`, once all have prepared. */
  manual: boolean;
  prepareTimeoutMs: number;
  decisionTimeoutMs: number;
  drainTimeoutMs: number;
  swapTimeoutMs: number;
  /** For a rollback or an adoption, the generation that it replaces. Its code has run before. */
  undoes?: number | null | undefined;
  /** A rollback leaves the targets that refuse it behind. */
  force?: boolean | undefined;
  /** How long a rollback waits for silent targets in each phase. Default 3,000. */
  patienceMs?: number | undefined;
  /** The candidate is tried on a share of real operations before its commit. */
  canary?: TrialPlan | undefined;
  /** False if no participant can give the candidate a share. */
  triable?: boolean | undefined;
}

/** The parts of a push that are timed and announced. Staging is timed by the targets, within `prepare`. */
export type CandidatePhase = 'begin' | 'prepare' | 'trial' | 'hold' | 'commit' | 'swap';

/** What a target or the orchestrator said went wrong. The chart only passes it on. */
export interface CandidateFailure {
  code: string;
  message: string;
}

/** Why a candidate was discarded. */
export type Cause =
  | 'refused'
  | 'lost'
  | 'too-few'
  | 'prepare-timeout'
  | 'drain-timeout'
  | 'undecided'
  | 'unwanted'
  | 'untriable'
  | 'migrates'
  | 'failed'
  | 'aborted'
  | 'inconclusive'
  | 'store'
  | 'interrupted';

/** Counters only: an acknowledgement costs the same at any size of fleet. The port knows who is who. */
export interface CandidateContext extends CandidateInput {
  /** Answers still missing in this phase. */
  awaited: number;
  /** Participants that were lost, or that a rollback left behind. */
  lost: number;
  /** Participants with no receipt, which have neither reported their root nor outlived their lease. */
  doubtful: number;
  migrates: boolean;
  cause: Cause | null;
  /** The phase being timed. Null once the commit has been reported with a doubt. */
  phase: CandidatePhase | null;
  /** The trial's step, as an index, and that step's percentage or the one that an operator set. */
  step: number;
  share: number;
  /** Both of the judge's tests pass on this step's evidence. */
  passing: boolean;
  /** How the trial ended. Null if there was none, or if something else cut it short. */
  verdict: TrialVerdict | null;
  fault: TrialFault | null;
}

export type CandidateEvent =
  /**
   * `revives`: the target pauses by itself at the swap. `tookMs`: since the candidate began.
   * `count`: it stands for that many answers, of which `target` gave the last.
   */
  | {
      type: 'prepared';
      target: string;
      migrates: boolean;
      revives?: boolean;
      tookMs?: number;
      count?: number;
    }
  | { type: 'held' | 'swapped'; target: string; count?: number }
  | { type: 'settled'; target: string }
  /** `timedOut`: the target ran out of time, and found no error. */
  | { type: 'refused'; target: string; failure?: CandidateFailure; awaited?: boolean; timedOut?: boolean }
  /**
   * `awaited`: its answer in this phase was still missing. `first`: it was the first to load the code.
   * `tried`: the candidate may have run operations on it, in a trial.
   */
  | { type: 'lost'; target: string; awaited: boolean; first: boolean; tried?: boolean }
  | { type: 'left'; target: string; awaited: boolean }
  /** From the trial. */
  | { type: 'measured' }
  | { type: 'judged'; passing: boolean }
  | { type: 'failed'; fault: TrialFault; target?: string }
  /** Every target that had a permit has gone, and this one has prepared to take their place. */
  | { type: 'enlisted'; target: string; migrates: boolean }
  /** From an operator, during a trial. */
  | { type: 'set'; share: number }
  | { type: 'promote' | 'abort' }
  /** The term is over, or the orchestrator is closing. */
  | { type: 'interrupt'; failure?: CandidateFailure }
  /** `recover`: stop waiting on a doubt. */
  | { type: 'commit' | 'discard' | 'recover' };

const enter = (phase: CandidatePhase) =>
  [
    { type: 'timePhase', params: { next: phase } },
    { type: 'notePhase', params: { phase } },
  ] as const;

const discard = (cause: Cause) =>
  ({ target: '#candidate.discarded', actions: { type: 'noteCause', params: { cause } } }) as const;

const accept = (verdict: TrialVerdict) =>
  ({
    target: '#candidate.committing',
    actions: [{ type: 'noteVerdict', params: { verdict } }, 'noteTrial'],
  }) as const;

const reject = (cause: Cause, verdict: TrialVerdict) =>
  ({
    target: '#candidate.discarded',
    actions: [
      { type: 'noteCause', params: { cause } },
      { type: 'noteVerdict', params: { verdict } },
    ],
  }) as const;

/** What follows once every participant has prepared, and the embedder agrees. */
const proceed = [
  { guard: 'migratesInTrial', ...discard('migrates') },
  { guard: 'wantsTrial', target: 'trying' },
  { guard: 'needsHold', target: 'holding' },
  { target: 'committing' },
] as const;

const leaveSilent = (target: string) =>
  ({ guard: 'canSpareSilent', target, actions: ['leaveSilentBehind', 'countSilent'] }) as const;

/** No target can veto a rollback by its silence, unless a barrier needs every member. */
const isUrgent = ({ undoes, barrier }: CandidateContext): boolean => typeof undoes === 'number' && !barrier;

/** Whether the candidate may go on without this many more of its participants. */
const canSpare = (context: CandidateContext, count: number): boolean =>
  isUrgent(context) &&
  context.lost + count <= context.tolerate &&
  context.participants - count >= context.minTargets;

const nextStepOf = ({ canary, share }: CandidateContext): number =>
  canary!.steps.findIndex((step) => step > share);

const patienceOf = ({ patienceMs = 3000 }: CandidateContext): number => patienceMs;
const leastGraceMs = 1000;

/** One push, from its number to its outcome. The store's commit is the one step that is never undone. */
export const candidateMachine = setup({
  types: {
    input: {} as CandidateInput,
    context: {} as CandidateContext,
    events: {} as CandidateEvent,
    /** `writing`: the commit is on its way to the store. `irrevocable`: it can no longer be discarded, and has no outcome yet. */
    tags: {} as 'writing' | 'irrevocable' | 'trying',
  },
  actors: {
    reserve: fromPromise<void>(unprovided('reserve')),
    /** Resolves to whether the store took the commit, and rejects when that is not known. */
    commit: fromPromise<boolean>(unprovided('commit')),
  },
  guards: {
    allAnswered: ({ context }) => context.awaited === 0,
    hasParticipants: ({ context }) => context.participants > 0,
    hasOthers: ({ context }) => context.participants > 1,
    wasAwaited: ({ event }) => 'awaited' in event && event.awaited === true,
    isUrgent: ({ context }) => isUrgent(context),
    canSpareSilent: ({ context }) => canSpare(context, context.awaited),
    canSpareRefuser: ({ context, event }) =>
      event.type === 'refused' && Boolean(event.timedOut || context.force) && canSpare(context, 1),
    isIntolerable: ({ context, event }) =>
      ('first' in event && event.first) || context.lost >= context.tolerate,
    leavesTooFew: ({ context }) => context.participants <= context.minTargets,
    isManual: ({ context }) => context.manual,
    needsHold: ({ context }) => context.barrier || context.migrates,
    isUntriable: ({ context }) =>
      context.canary !== undefined && (context.triable === false || context.participants === 0),
    wantsTrial: ({ context }) => context.canary !== undefined,
    migratesInTrial: ({ context }) => context.canary !== undefined && context.migrates,
    recruitMigrates: ({ event }) => event.type === 'enlisted' && event.migrates,
    wasTried: ({ event }) => event.type === 'lost' && event.tried === true,
    passesStep: ({ context }) => context.passing && !context.canary!.manual,
    hasNextStep: ({ context }) => nextStepOf(context) >= 0,
    commitsOnTimeout: ({ context }) => context.canary!.onTimeout === 'commit',
    isStored: (_, { stored }: { stored: boolean }) => stored,
    hasDoubts: ({ context }) => context.doubtful > 0,
    wasDoubted: ({ context }) => context.lost > 0,
  },
  actions: {
    awaitOne: assign({ awaited: 1 }),
    awaitOthers: assign({ awaited: ({ context }) => context.participants - 1 }),
    awaitAll: assign({ awaited: ({ context }) => context.participants }),
    countAnswer: assign(({ context, event }) => ({
      awaited: context.awaited - (('count' in event && event.count) || 1),
      // A revival needs no hold. But as with a migration, the two sides of a trial would not share one state.
      migrates:
        context.migrates ||
        (event.type === 'prepared' &&
          (event.migrates || (event.revives === true && context.canary !== undefined))),
    })),
    countDeparture: assign(({ context, event }) => ({
      participants: context.participants - 1,
      awaited: context.awaited - Number('awaited' in event && event.awaited === true),
      lost: context.lost + Number(event.type !== 'left'),
    })),
    countSilent: assign(({ context }) => ({
      participants: context.participants - context.awaited,
      lost: context.lost + context.awaited,
      awaited: 0,
    })),
    countRecruit: assign({ participants: ({ context }) => context.participants + 1 }),
    forgetLosses: assign({ lost: 0 }),
    countDoubt: assign({ doubtful: ({ context }) => context.doubtful + 1 }),
    countSettled: assign({ doubtful: ({ context }) => context.doubtful - 1 }),
    noteCause: assign((_, { cause }: { cause: Cause }) => ({ cause })),
    notePhase: assign((_, { phase }: { phase: CandidatePhase | null }) => ({ phase })),
    noteJudgement: assign({ passing: ({ event }) => event.type === 'judged' && event.passing }),
    forgetJudgement: assign({ passing: false }),
    takeNextStep: assign(({ context }) => {
      const step = nextStepOf(context);
      return { step, share: context.canary!.steps[step]! };
    }),
    takeShare: assign(({ context, event }) => {
      assertEvent(event, 'set');
      const reached = context.canary!.steps.filter((step) => step <= event.share).length;
      return { step: Math.max(0, reached - 1), share: event.share };
    }),
    noteVerdict: assign(({ event }, { verdict }: { verdict: TrialVerdict }) => ({
      verdict,
      fault: event.type === 'failed' ? event.fault : verdict === 'failed' ? ('crash' as const) : null,
    })),
    timePhase: effect as (_: unknown, params: { next: CandidatePhase }) => void,
    noteCommit: effect,
    askFirst: effect,
    askOthers: effect,
    askAll: effect,
    leaveSilentBehind: effect,
    leaveRefuserBehind: effect,
    offerDecision: effect,
    beginTrial: effect,
    permitStep: effect,
    endTrial: effect,
    noteTrial: effect,
    askHold: effect,
    askSwap: effect,
    dropSilent: effect,
    reportDoubt: effect,
    confirm: effect,
    discardEverywhere: effect,
    reportUnknown: effect,
  },
  delays: {
    prepareTimeout: ({ context }) => context.prepareTimeoutMs,
    decisionTimeout: ({ context }) => context.decisionTimeoutMs,
    stepTime: ({ context }) => context.canary!.stepMs,
    trialTimeout: ({ context }) => context.canary!.timeoutMs,
    drainTimeout: ({ context }) => context.drainTimeoutMs,
    swapTimeout: ({ context }) =>
      Math.min(context.swapTimeoutMs, isUrgent(context) ? patienceOf(context) : Infinity),
    patience: ({ context }) => patienceOf(context),
    // Code that takes seconds to start also differs by seconds between healthy targets.
    grace: ({ context, event }) =>
      Math.max(leastGraceMs, Math.min(('tookMs' in event && event.tookMs) || 0, patienceOf(context) / 2)),
  },
}).createMachine({
  id: 'candidate',
  description: 'One push: every participant prepares, the store commits, every participant swaps.',
  context: ({ input }) => ({
    ...input,
    awaited: 0,
    lost: 0,
    doubtful: 0,
    migrates: false,
    cause: null,
    phase: 'begin',
    step: 0,
    share: input.canary?.steps[0] ?? 0,
    passing: false,
    verdict: null,
    fault: null,
  }),
  initial: 'staging',
  // These transitions apply before the commit. `committing` and `swapping` override each of them.
  on: {
    refused: [
      { guard: 'canSpareRefuser', actions: ['leaveRefuserBehind', 'countDeparture'] },
      discard('refused'),
    ],
    lost: [
      { guard: 'isIntolerable', ...discard('lost') },
      { guard: 'leavesTooFew', ...discard('too-few') },
      { actions: 'countDeparture' },
    ],
    left: [{ guard: 'leavesTooFew', ...discard('too-few') }, { actions: 'countDeparture' }],
    interrupt: discard('interrupted'),
  },
  states: {
    staging: {
      description: 'The generation number is reserved in the store, so that it is never used again.',
      invoke: {
        id: 'reserve',
        src: 'reserve',
        onDone: [
          { guard: 'isUntriable', ...discard('untriable') },
          { guard: and(['hasParticipants', 'isUrgent']), target: 'preparing.all' },
          { guard: 'hasParticipants', target: 'preparing' },
          { guard: 'isManual', target: 'prepared' },
          { target: 'committing' },
        ],
        onError: discard('store'),
      },
    },
    preparing: {
      description: 'Participants take the artifacts they lack and load the candidate beside the active root.',
      initial: 'first',
      entry: enter('prepare'),
      after: { prepareTimeout: [leaveSilent('.done'), discard('prepare-timeout')] },
      states: {
        first: {
          description: 'One target goes first, so code that kills a process kills at most one.',
          entry: ['awaitOne', 'askFirst'],
          on: {
            prepared: { target: 'others', actions: 'countAnswer' },
            left: [
              {
                guard: and(['wasAwaited', 'hasOthers', not('leavesTooFew')]),
                target: 'first',
                reenter: true,
                actions: 'countDeparture',
              },
              {
                guard: and(['wasAwaited', not('leavesTooFew')]),
                target: 'done',
                actions: 'countDeparture',
              },
            ],
          },
        },
        others: {
          description: 'The other participants prepare, all at once.',
          entry: ['awaitOthers', 'askOthers'],
          always: { guard: 'allAnswered', target: 'done' },
          on: { prepared: { actions: 'countAnswer' } },
        },
        all: {
          description: "A rollback's code has run before, so every participant prepares at once.",
          entry: ['awaitAll', 'askAll'],
          always: { guard: 'allAnswered', target: 'done' },
          after: { patience: 'overdue' },
          on: { prepared: { target: 'grace', actions: 'countAnswer' } },
        },
        grace: {
          description: 'Some have prepared the rollback, and the rest get about a second more.',
          always: { guard: 'allAnswered', target: 'done' },
          after: { grace: 'overdue' },
          on: { prepared: { actions: 'countAnswer' } },
        },
        overdue: {
          description:
            'The rollback leaves silent targets to catch up, once minTargets and tolerate allow it.',
          always: leaveSilent('done'),
          on: { prepared: { actions: 'countAnswer' } },
        },
        done: { description: 'Every participant holds a sealed root.', type: 'final' },
      },
      onDone: [{ guard: 'isManual', target: 'prepared' }, ...proceed],
    },
    prepared: {
      description: 'The embedder asked to decide.',
      entry: 'offerDecision',
      after: { decisionTimeout: discard('undecided') },
      on: {
        commit: proceed,
        discard: discard('unwanted'),
      },
    },
    trying: {
      description:
        'A canary: the candidate takes a share of real operations, and is judged against the active code.',
      tags: 'trying',
      initial: 'measuring',
      entry: [...enter('trial'), 'beginTrial'],
      exit: 'endTrial',
      after: {
        trialTimeout: [
          { guard: 'commitsOnTimeout', ...accept('timed-out') },
          reject('inconclusive', 'inconclusive'),
        ],
      },
      on: {
        failed: reject('failed', 'failed'),
        refused: reject('refused', 'failed'),
        lost: [{ guard: 'wasTried', ...reject('failed', 'failed') }, { actions: 'countDeparture' }],
        left: { actions: 'countDeparture' },
        enlisted: [{ guard: 'recruitMigrates', ...discard('migrates') }, { actions: 'countRecruit' }],
        promote: accept('promoted'),
        abort: reject('aborted', 'aborted'),
      },
      states: {
        measuring: {
          description:
            'The share is 0. Targets time the active code, which shows what is slow and who has traffic.',
          on: { measured: 'stepping', set: { actions: 'takeShare' } },
        },
        stepping: {
          description: 'One step, on its own evidence. The first runs on one target.',
          initial: 'soaking',
          entry: ['forgetJudgement', 'permitStep'],
          on: {
            judged: { actions: 'noteJudgement' },
            set: { target: 'stepping', reenter: true, actions: 'takeShare' },
          },
          states: {
            soaking: { description: 'The step has not had its time.', after: { stepTime: 'judging' } },
            judging: {
              description: 'The step ends once both tests pass, unless it is left to an operator.',
              always: [
                {
                  guard: and(['passesStep', 'hasNextStep']),
                  target: '#candidate.trying.stepping',
                  reenter: true,
                  actions: 'takeNextStep',
                },
                { guard: 'passesStep', ...accept('passed') },
              ],
            },
          },
        },
      },
    },
    holding: {
      description: 'Participants queue new operations, let running ones end, and migrate state.',
      entry: [...enter('hold'), 'awaitAll', 'askHold'],
      always: { guard: 'allAnswered', target: 'committing' },
      after: {
        patience: leaveSilent('committing'),
        drainTimeout: [leaveSilent('committing'), discard('drain-timeout')],
      },
      on: { held: { actions: 'countAnswer' } },
    },
    committing: {
      description: 'The decision is being written. No target can refuse any more.',
      tags: ['writing', 'irrevocable'],
      entry: enter('commit'),
      invoke: {
        id: 'commit',
        src: 'commit',
        onDone: [
          {
            guard: { type: 'isStored', params: ({ event }) => ({ stored: event.output }) },
            target: 'swapping',
          },
          discard('store'),
        ],
        onError: 'unknown',
      },
      on: {
        refused: { actions: 'countDeparture' },
        lost: { actions: 'countDeparture' },
        left: { actions: 'countDeparture' },
        interrupt: 'unknown',
      },
    },
    swapping: {
      description: 'The commit stands. Each participant moves its pointer and sends a receipt.',
      tags: 'irrevocable',
      entry: ['noteCommit', ...enter('swap'), 'forgetLosses', 'awaitAll', 'askSwap'],
      always: [
        { guard: and(['allAnswered', 'wasDoubted']), target: 'doubting' },
        { guard: 'allAnswered', target: 'confirmed' },
      ],
      after: { swapTimeout: { actions: 'dropSilent' } },
      on: {
        swapped: { actions: 'countAnswer' },
        refused: { actions: 'countAnswer' },
        lost: { actions: ['countDeparture', 'countDoubt'] },
        left: { actions: 'countDeparture' },
        settled: { actions: 'countSettled' },
        interrupt: 'confirmed',
      },
    },
    doubting: {
      description:
        'A receipt is missing. The registry is broken until each doubtful target is accounted for.',
      entry: ['reportDoubt', { type: 'notePhase', params: { phase: null } }],
      always: { guard: not('hasDoubts'), target: 'confirmed' },
      on: { settled: { actions: 'countSettled' }, recover: 'confirmed', interrupt: 'confirmed' },
    },
    confirmed: { description: 'The candidate is the active generation.', type: 'final', entry: 'confirm' },
    discarded: {
      description: 'Nothing was committed, and the old generation serves on.',
      type: 'final',
      entry: 'discardEverywhere',
    },
    unknown: {
      description:
        'The store did not answer. Targets get neither swap nor discard until a new epoch has read it.',
      type: 'final',
      entry: 'reportUnknown',
    },
  },
});
