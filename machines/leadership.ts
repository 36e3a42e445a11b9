import { assertEvent, assign, enqueueActions, fromPromise, raise, setup } from 'xstate';
import { effect, unprovided } from './port.js';

/** Why a call to the store failed, or why a term ended. */
export interface LeadershipFailure {
  code: string;
  phase: string;
  message: string;
}

export interface LeadershipInput {
  /** How long the leader's lease lasts. Null for a store that only one process can open: it never runs out. */
  leaseMs: number | null;
}

export interface LeadershipContext extends LeadershipInput {
  /** The highest epoch that the store is known to have reached. */
  epoch: number;
  /** The leader's address as the store last gave it, which may be this orchestrator's own. */
  leader: string | null;
  /** The next term's epoch must be higher than this. */
  above: number;
  /** It has led or stood by. Before that, a failure fails the start instead of being retried. */
  started: boolean;
  /** Why the last try at leading failed. Null again once it leads or stands by. */
  failure: LeadershipFailure | null;
}

export type LeadershipEvent =
  // The store's answers. `remainingMs` is what is left of the leader's lease.
  | { type: 'granted' | 'denied'; epoch: number; leader: string | null; remainingMs: number }
  | { type: 'failed'; failure: LeadershipFailure }
  | { type: 'renewed'; remainingMs: number }
  | { type: 'renewal.failed'; failure: LeadershipFailure }
  // From the chart's own timers and the term
  | { type: 'renewal.due' }
  /** The leader's lease ran out or was taken over, or a write's outcome is unknown. */
  | { type: 'lost'; failure: LeadershipFailure }
  // From the orchestrator
  | { type: 'raise'; above: number }
  | { type: 'close' };

/** How often a standby asks for the leader's lease, and a store that has failed is tried again. */
const pollMs = 200;

export const leaseRanOut = {
  code: 'not-leader',
  phase: 'store',
  message: "The leader's lease ran out.",
} as const;
export const orchestratorClosed = {
  code: 'closed',
  phase: 'close',
  message: 'The orchestrator is closed.',
} as const;
const epochRaised = { code: 'not-leader', phase: 'store', message: 'The epoch is being raised.' };

/** An event carries its failure, and an invoked `load` rejects with one. */
export const failureOf = (event: object): LeadershipFailure =>
  'failure' in event ? (event.failure as LeadershipFailure) : (event as { error: LeadershipFailure }).error;

/**
 * Who leads. A claim is an action answered by an event, not an invoked promise, because closing must still
 * hear the answer: a lease that is granted late has to be freed.
 */
export const leadershipMachine = setup({
  types: {
    input: {} as LeadershipInput,
    context: {} as LeadershipContext,
    events: {} as LeadershipEvent,
    /** `serving`: the term is loaded and has not ended. */
    tags: {} as 'serving' | 'standby' | 'closed',
  },
  actors: {
    /** Rebuilds every registry from the store. Rejects with a `LeadershipFailure`. */
    load: fromPromise<void>(unprovided('load')),
    /** Resolves once the pushes that can no longer be discarded, and all writes, have ended. */
    finish: fromPromise<void>(unprovided('finish')),
    /** Frees the leader's lease if this orchestrator may hold it. Never rejects. */
    release: fromPromise<void>(unprovided('release')),
  },
  guards: {
    isStarting: ({ context }) => !context.started,
    isTakenOver: ({ event }) => event.type === 'renewal.failed' && event.failure.code === 'not-leader',
    isEpochTooLow: ({ context, event }) => event.type === 'raise' && context.epoch <= event.above,
  },
  actions: {
    noteLeader: assign(({ context, event }) => {
      assertEvent(event, ['granted', 'denied']);
      return { epoch: Math.max(context.epoch, event.epoch), leader: event.leader };
    }),
    noteSuccess: assign({ started: true, failure: null }),
    noteFailure: assign({ failure: ({ event }) => failureOf(event) }),
    noteAbove: assign(({ event }) => {
      assertEvent(event, 'raise');
      return { above: event.above };
    }),
    timeLease: enqueueActions(({ context: { leaseMs }, event, enqueue }) => {
      assertEvent(event, ['granted', 'renewed']);
      if (leaseMs === null) return;
      enqueue.cancel('expiry');
      const delay = Math.max(0, event.remainingMs);
      enqueue.raise({ type: 'lost', failure: leaseRanOut }, { id: 'expiry', delay });
      enqueue.raise({ type: 'renewal.due' }, { id: 'renewal', delay: leaseMs / 4 });
    }),
    untimeLease: enqueueActions(({ enqueue }) => {
      enqueue.cancel('expiry');
      enqueue.cancel('renewal');
    }),
    retryRenewal: raise(
      { type: 'renewal.due' },
      { id: 'renewal', delay: ({ context }) => Math.min(pollMs, (context.leaseMs ?? Infinity) / 8) },
    ),
    giveUpLease: raise(({ event }) => ({ type: 'lost' as const, failure: failureOf(event) })),
    /** Answered by `granted`, `denied` or `failed`. */
    claim: effect,
    /** Answered by `renewed` or `renewal.failed`, unless the term ends first. */
    renew: effect,
    endTerm: effect as (_: unknown, failure: LeadershipFailure) => void,
    announceLeading: effect,
    announceStandby: effect,
    logFailure: effect,
    logLoss: effect as (_: unknown, failure: LeadershipFailure) => void,
  },
  delays: {
    // A standby asks again just as the leader's lease runs out, if that is sooner.
    poll: ({ event }) => (event.type === 'denied' ? Math.min(pollMs, event.remainingMs + 1) : pollMs),
    finishTimeout: 2000,
  },
}).createMachine({
  id: 'leadership',
  description:
    "Whether this orchestrator leads. From the grant until its term ends, it renews the leader's lease four " +
    'times in each `leaseMs`; a renewal that is refused or comes too late raises `lost`.',
  context: ({ input }) => ({ ...input, epoch: 0, leader: null, above: 0, started: false, failure: null }),
  initial: 'claiming',
  on: {
    'renewal.due': { actions: 'renew' },
    renewed: { actions: 'timeLease' },
    'renewal.failed': [{ guard: 'isTakenOver', actions: 'giveUpLease' }, { actions: 'retryRenewal' }],
  },
  states: {
    claiming: {
      description: "It asks the store for the leader's lease.",
      entry: 'claim',
      on: {
        granted: 'loading',
        denied: { target: 'standby', actions: ['noteLeader', 'noteSuccess'] },
        failed: [
          { guard: 'isStarting', target: 'closed', actions: 'noteFailure' },
          { target: 'retrying', actions: ['logFailure', 'noteFailure'] },
        ],
        close: 'closing.claiming',
      },
    },
    standby: {
      description: 'Another orchestrator leads. This one sends agents and clients there.',
      tags: 'standby',
      entry: 'announceStandby',
      initial: 'waiting',
      states: {
        waiting: {
          description: 'It pauses between two claims.',
          after: { poll: 'asking' },
          on: { close: '#leadership.closed' },
        },
        asking: {
          description: "It asks whether the leader's lease has run out.",
          entry: 'claim',
          on: {
            granted: '#leadership.loading',
            denied: { target: 'waiting', actions: ['noteLeader', 'noteSuccess'] },
            failed: { target: 'waiting', actions: ['logFailure', 'noteFailure'] },
            close: '#leadership.closing.claiming',
          },
        },
      },
    },
    loading: {
      description: "It holds the leader's lease in a new epoch, and reads its registries from the store.",
      entry: ['noteLeader', 'timeLease'],
      invoke: { id: 'load', src: 'load', onDone: 'leading', onError: 'yielding' },
      on: { lost: 'yielding', close: 'closing.releasing' },
    },
    leading: {
      description: 'It takes agents and pushes.',
      tags: 'serving',
      entry: ['noteSuccess', 'announceLeading'],
      on: {
        lost: {
          target: 'claiming',
          actions: [
            'untimeLease',
            { type: 'logLoss', params: ({ event }) => event.failure },
            { type: 'endTerm', params: ({ event }) => event.failure },
          ],
        },
        raise: {
          guard: 'isEpochTooLow',
          target: 'claiming',
          actions: [
            'noteAbove',
            'untimeLease',
            { type: 'logLoss', params: epochRaised },
            { type: 'endTerm', params: epochRaised },
          ],
        },
        close: 'closing.finishing',
      },
    },
    yielding: {
      description: "It could not load, and frees the leader's lease for a standby that can.",
      entry: [
        'logFailure',
        'noteFailure',
        'untimeLease',
        { type: 'endTerm', params: ({ event }) => failureOf(event) },
      ],
      invoke: {
        id: 'yield',
        src: 'release',
        onDone: [{ guard: 'isStarting', target: 'closed' }, { target: 'retrying' }],
      },
      on: { close: 'closing.releasing' },
    },
    retrying: {
      description: 'The store failed. Targets keep serving, and it tries again shortly.',
      after: { poll: 'claiming' },
      on: { close: 'closing.releasing' },
    },
    closing: {
      description: 'It takes nothing new, and hands over.',
      tags: 'closed',
      initial: 'finishing',
      states: {
        finishing: {
          description: 'A push that is committing gets two seconds to end. Any other is discarded.',
          tags: 'serving',
          invoke: { id: 'finish', src: 'finish', onDone: 'releasing' },
          after: { finishTimeout: 'releasing' },
          on: {
            lost: {
              target: 'releasing',
              actions: { type: 'endTerm', params: ({ event }) => event.failure },
            },
          },
        },
        claiming: {
          description: 'A claim is unanswered, and may yet be granted.',
          on: {
            granted: { target: 'releasing', actions: 'noteLeader' },
            denied: '#leadership.closed',
            failed: 'releasing',
          },
        },
        releasing: {
          description: "It frees the leader's lease, so that a standby need not wait for it to run out.",
          entry: ['untimeLease', { type: 'endTerm', params: orchestratorClosed }],
          invoke: { id: 'release', src: 'release', onDone: '#leadership.closed' },
        },
      },
    },
    closed: { description: 'It was closed, or could not start.', tags: 'closed', type: 'final' },
  },
});
