import { assign, fromPromise, setup } from 'xstate';
import { effect, unprovided } from './port.js';

export type OrderOutcome = 'done' | 'failed' | 'revoked';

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
}

export type OrderEvent =
  // From an operator
  | { type: 'hold' | 'revoke'; timeoutMs: number }
  /** `abandoned`: the target of its lease is no longer a member. */
  | { type: 'rebind'; abandoned: boolean }
  // From the target that was offered a lease
  | { type: 'staged' | 'refused' }
  // From the target of its lease. `unarmed`: it still waits for a lease that is in the store.
  | { type: 'unarmed' | 'running' | 'paused' | 'held' | 'outdated' | 'hold.refused' | 'ended' | 'lost' };

const giveUp = { target: 'unstaged', actions: ['withdrawLease', 'refuse'] } as const;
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
    /** `busy`: an operator's command waits. `writing`: nothing else may write its record. */
    tags: {} as 'busy' | 'writing' | 'running' | 'held',
  },
  actors: {
    /** Resolves to whether the lease's target is still connected. */
    storeLease: fromPromise<boolean>(unprovided('storeLease')),
    storeReceipt: fromPromise<OrderOutcome>(unprovided('storeReceipt')),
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
    noteLeased: assign({ leased: true }),
    noteHeard: assign({ heard: true }),
    noteLost: assign({ heard: false }),
    noteOutdated: assign({ outdated: true }),
    forgetOutdated: assign({ outdated: false }),
    noteTimeout: assign(({ event }) => ('timeoutMs' in event ? { timeoutMs: event.timeoutMs } : {})),
    sendStage: effect,
    sendArm: effect,
    sendHold: effect,
    sendRevoke: effect,
    withdrawLease: effect,
    explainSilence: effect,
    /** Makes the receipt that its target did not. */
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
  context: ({ input }) => ({ ...input, heard: false, outdated: false, timeoutMs: 0 }),
  initial: 'opening',
  states: {
    opening: {
      description: 'A new epoch knows nothing of a stored order until its target reports.',
      always: [{ guard: 'isLeased', target: 'leased.unknown' }, { target: 'staging' }],
    },
    staging: {
      description: 'A target checks the request and keeps its active root for it. It may not start.',
      tags: 'busy',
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
      tags: ['busy', 'writing'],
      invoke: {
        id: 'storeLease',
        src: 'storeLease',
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
        paused: '.reported.paused',
        held: '.reported.held',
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
              tags: 'running',
              entry: 'sendHold',
              after: { commandTimeout: { target: 'running', actions: ['explainSilence', 'refuse'] } },
              on: {
                unarmed: { actions: ['sendArm', 'sendHold'] },
                running: {},
                paused: {},
                'hold.refused': { target: 'running', actions: 'refuse' },
                lost: { target: '#order.leased.unknown', actions: 'refuse' },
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
        onDone: [sealedAs('done'), sealedAs('failed'), { target: 'revoked' }],
        onError: { target: 'leased.unknown', actions: 'refuse' },
      },
    },
    done: { description: 'Its export returned.', type: 'final', entry: 'finish' },
    failed: { description: 'Its export threw, or its process died.', type: 'final', entry: 'finish' },
    revoked: { description: 'An operator ended its lease.', type: 'final', entry: 'finish' },
    refused: { description: 'Nothing was stored, and nothing ran.', type: 'final', entry: 'forget' },
  },
});
