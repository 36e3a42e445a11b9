import { assign, fromPromise, setup } from 'xstate';
import type { RootName } from './ledger.js';
import { effect, unprovided } from './port.js';

export type OrderOutcome = 'done' | 'failed' | 'revoked';

/** Why a step failed: a target's failure, the error of a write, or a target that did not answer in time. */
export type OrderRefusal = { code: string; phase: string; message: string } | Error | 'timeout';

export interface OrderInput {
  id: string;
  /** A lease of it is in the store already, from an earlier epoch. */
  leased: boolean;
  stageTimeoutMs: number;
}

export interface OrderContext extends OrderInput {
  /** The target of its lease has reported, and has not been lost since. */
  heard: boolean;
  /** A barrier has passed its generation, so that its code may never run again. */
  outdated: boolean;
  /** How long the hold or the revocation that is under way may take. */
  timeoutMs: number;
  /** Who holds the order, while it is held. */
  heldBy: 'operator' | 'barrier';
  /** The lease being offered follows from a barrier, so no caller waits for it. */
  unasked: boolean;
  /** Why the last step failed. */
  refusal: OrderRefusal | null;
  /** A failure that the order's status shows until its next lease. */
  trouble: OrderRefusal | null;
}

export type OrderEvent =
  // From an operator
  | { type: 'hold' | 'revoke'; timeoutMs: number }
  /** `abandoned`: the target of its lease is no longer a member. */
  | { type: 'rebind'; abandoned: boolean }
  // From the target that was offered a lease
  | { type: 'staged'; root?: RootName }
  | { type: 'refused'; failure?: OrderRefusal }
  // From the target of its lease. `unarmed`: it still waits for a lease that is in the store.
  | { type: 'unarmed' | 'running' | 'paused' | 'held' | 'outdated' }
  | { type: 'ended'; receipt?: object | undefined }
  | { type: 'hold.refused' | 'lost'; failure?: OrderRefusal };

const giveUp = {
  target: 'unstaged',
  actions: ['noteRefusal', 'noteTroubleIfUnasked', 'withdrawLease', 'refuse'],
} as const;
const refuse = ['noteRefusal', 'refuse'] as const;
const writeOff = { target: '#order.sealing', actions: 'writeOff' } as const;
const sealedAs = (outcome: OrderOutcome) =>
  ({
    guard: {
      type: 'isOutcome',
      params: ({ event }: { event: { output: OrderOutcome } }) => ({ got: event.output, wanted: outcome }),
    },
    target: outcome,
  }) as const;

/** One work order, as the orchestrator knows it. Nothing runs before its lease is stored, or twice unasked. */
export const orderMachine = setup({
  types: {
    input: {} as OrderInput,
    context: {} as OrderContext,
    events: {} as OrderEvent,
    /**
     * `busy`: an operator's command must wait. `writing`: nothing else may write the order's record.
     * `leasing`: a new lease is being offered or stored.
     */
    tags: {} as 'busy' | 'writing' | 'leasing' | 'running' | 'holding' | 'held',
  },
  actors: {
    /** Resolves to whether the lease's target is still connected. */
    storeLease: fromPromise<boolean, { root: RootName | undefined }>(unprovided('storeLease')),
    /** With no receipt from the target, it makes one that says `revoked`. */
    storeReceipt: fromPromise<OrderOutcome, { receipt: object | undefined }>(unprovided('storeReceipt')),
  },
  guards: {
    isLeased: ({ context }) => context.leased,
    isHeard: ({ context }) => context.heard,
    isOutdated: ({ context }) => context.outdated,
    isAbandoned: ({ event }) => event.type === 'rebind' && event.abandoned,
    isConnected: (_, { connected }: { connected: boolean }) => connected,
    isOutcome: (_, { got, wanted }: { got: OrderOutcome; wanted: OrderOutcome }) => got === wanted,
  },
  actions: {
    noteLeased: assign({ leased: true, trouble: null }),
    noteHeard: assign({ heard: true }),
    noteLost: assign({ heard: false }),
    notePaused: assign({ heldBy: 'barrier' }),
    noteHeld: assign({ heldBy: 'operator' }),
    noteOutdated: assign({ outdated: true, heldBy: 'barrier' }),
    forgetOutdated: assign(({ context }) => ({ outdated: false, unasked: context.outdated, refusal: null })),
    explainSilence: assign({ refusal: 'timeout' }),
    noteRefusal: assign(({ context, event }) => {
      // `error` is on the event that XState sends when an invoked write rejects.
      const { failure, error } = event as { failure?: OrderRefusal; error?: Error };
      return { refusal: failure ?? error ?? context.refusal };
    }),
    noteTrouble: assign({ trouble: ({ context }) => context.refusal }),
    noteTroubleIfUnasked: assign(({ context }) => (context.unasked ? { trouble: context.refusal } : {})),
    noteTimeout: assign(({ event }) => ('timeoutMs' in event ? { timeoutMs: event.timeoutMs } : {})),
    sendStage: effect,
    sendArm: effect,
    sendHold: effect,
    sendRevoke: effect,
    withdrawLease: effect,
    /** The order is about to be sealed as revoked, with no receipt from its target. */
    writeOff: effect,
    answerLeased: effect,
    answerHeld: effect,
    refuse: effect,
    finish: effect,
    forget: effect,
  },
  delays: {
    stageTimeout: ({ context }) => context.stageTimeoutMs,
    commandTimeout: ({ context }) => context.timeoutMs,
  },
}).createMachine({
  id: 'order',
  description: 'One work order: a long operation under a stored lease, which ends in a stored receipt.',
  context: ({ input }) => ({
    ...input,
    heard: false,
    outdated: false,
    timeoutMs: 0,
    heldBy: 'barrier',
    unasked: false,
    refusal: null,
    trouble: null,
  }),
  initial: 'opening',
  states: {
    opening: {
      description: 'A new epoch knows nothing of a stored order until its target reports.',
      always: [{ guard: 'isLeased', target: 'leased.unknown' }, { target: 'staging' }],
    },
    staging: {
      description: 'A target checks the request and keeps its active root for it. It may not start.',
      tags: ['busy', 'leasing'],
      entry: ['forgetOutdated', 'sendStage'],
      after: { stageTimeout: { ...giveUp, actions: ['explainSilence', ...giveUp.actions] } },
      on: {
        staged: 'arming',
        refused: giveUp,
        lost: { actions: 'noteLost' },
        ended: { target: 'sealing', actions: 'withdrawLease' },
      },
    },
    arming: {
      description: 'The lease is being stored. Only then is it signed, which lets the target start.',
      tags: ['busy', 'writing', 'leasing'],
      invoke: {
        id: 'storeLease',
        src: 'storeLease',
        input: ({ event }) => ({ root: event.type === 'staged' ? event.root : undefined }),
        onDone: [
          {
            guard: { type: 'isConnected', params: ({ event }) => ({ connected: event.output }) },
            target: 'leased.reported.running',
            actions: ['noteLeased', 'sendArm', 'answerLeased'],
          },
          { target: 'leased.unknown', actions: ['noteLeased', 'answerLeased'] },
        ],
        onError: giveUp,
      },
      on: { lost: { actions: 'noteLost' } },
    },
    unstaged: {
      description: 'No new lease came about. An earlier one stands.',
      always: [
        { guard: 'isHeard', target: 'leased.reported.held' },
        { guard: 'isLeased', target: 'leased.unknown' },
        { target: 'refused' },
      ],
    },
    leased: {
      description: 'Its lease is stored, and pins its generation.',
      initial: 'unknown',
      on: {
        unarmed: { target: '.reported.running', actions: 'sendArm' },
        running: '.reported.running',
        paused: { target: '.reported.paused', actions: 'notePaused' },
        held: { target: '.reported.held', actions: 'noteHeld' },
        outdated: { target: '.reported.held', actions: 'noteOutdated' },
        ended: 'sealing',
      },
      states: {
        unknown: {
          description: 'Its target is lost. It may be running or over, and is never run again unasked.',
          entry: 'noteLost',
          on: { rebind: { guard: 'isAbandoned', target: '#order.staging' }, revoke: writeOff },
        },
        reported: {
          description: 'Its target is connected.',
          entry: 'noteHeard',
          initial: 'running',
          on: { lost: 'unknown', revoke: { target: '.revoking', actions: 'noteTimeout' } },
          states: {
            running: {
              description: 'Its export runs.',
              tags: 'running',
              on: { hold: { target: 'holding', actions: 'noteTimeout' } },
            },
            paused: {
              description: 'A barrier holds it. It goes on by itself if the push is discarded.',
              tags: 'held',
              on: { hold: { target: 'holding', actions: 'noteTimeout' } },
            },
            holding: {
              description: 'It runs to its next checkpoint, or its processes are being stopped.',
              tags: ['running', 'holding'],
              entry: 'sendHold',
              after: { commandTimeout: { target: 'running', actions: ['explainSilence', 'refuse'] } },
              on: {
                unarmed: { actions: ['sendArm', 'sendHold'] },
                running: {},
                paused: {},
                'hold.refused': { target: 'running', actions: refuse },
                lost: { target: '#order.leased.unknown', actions: refuse },
              },
            },
            held: {
              description: 'Nothing of it runs until it is rebound, which a barrier does unasked.',
              tags: 'held',
              entry: 'answerHeld',
              always: { guard: 'isOutdated', target: '#order.staging' },
              on: { rebind: '#order.staging', hold: { actions: 'answerHeld' } },
            },
            revoking: {
              description: 'Its target aborts it. If that goes unconfirmed, the receipt says so.',
              tags: ['busy', 'running'],
              entry: 'sendRevoke',
              after: { commandTimeout: writeOff },
              on: { lost: writeOff, unarmed: writeOff, running: {}, paused: {}, held: {}, outdated: {} },
            },
          },
        },
      },
    },
    sealing: {
      description: 'The receipt is being stored. The target keeps its own until that is done.',
      tags: ['busy', 'writing'],
      invoke: {
        id: 'storeReceipt',
        src: 'storeReceipt',
        input: ({ event }) => ({ receipt: event.type === 'ended' ? event.receipt : undefined }),
        onDone: [sealedAs('done'), sealedAs('failed'), { target: 'revoked' }],
        onError: { target: 'leased.unknown', actions: ['noteRefusal', 'noteTrouble', 'refuse'] },
      },
    },
    done: { description: 'Its export returned.', type: 'final', entry: 'finish' },
    failed: { description: 'Its export threw, or its process died.', type: 'final', entry: 'finish' },
    revoked: { description: 'An operator ended its lease.', type: 'final', entry: 'finish' },
    refused: { description: 'Nothing was stored, and nothing ran.', type: 'final', entry: 'forget' },
  },
});
