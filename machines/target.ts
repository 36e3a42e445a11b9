import { and, assertEvent, assign, not, raise, setup } from 'xstate';
import type { RootName } from './ledger.js';
import { effect } from './port.js';

export interface TargetInput {
  name: string;
  leaseMs: number;
  prepareTimeoutMs: number;
  drainTimeoutMs: number;
  swapTimeoutMs: number;
  /** The target stops serving when its lease runs out. Until then, a barrier must not go on without it. */
  holdsWithoutLease: boolean;
}

/** A failure as plain data. Its codes are those of rootswap's errors. */
export interface TargetFailure {
  code: string;
  phase: string;
  message: string;
  target?: string | undefined;
}

export interface TargetContext extends TargetInput {
  /** The root it last reported or confirmed. */
  root: RootName | null;
  /** What it is being asked to load, by a push or a catch-up. */
  offered: RootName | null;
  /** The committed generation that it could not load, and how many times in a row. */
  failedOn: number | null;
  failures: number;
  /** Why it could not load the committed generation, or why it is ahead of the store. */
  failure: TargetFailure | null;
  /** It was ahead of the store. Later pushes may pass its numbers, but only `adopt` lets it take code again. */
  awaitsAdoption: boolean;
  /** Why it was evicted or displaced. */
  dismissal: TargetFailure | null;
  /** The highest epoch that it had seen at its last hello. */
  epoch: number;
  /** The last generation that was pushed with a barrier, when its catch-up began. */
  lastBarrier: number;
}

export type TargetEvent =
  // From its link
  | {
      type: 'hello';
      root: RootName | null;
      ahead: boolean;
      epoch?: number;
      failure?: TargetFailure | undefined;
    }
  | { type: 'joined' | 'disconnected' | 'leave' }
  /** `agoMs`: how long ago it arrived. The chart needs only the last one before the lease would end. */
  | { type: 'heartbeat'; agoMs?: number }
  // From the target. The orchestrator sends the agent's whole message, which `reportAnswer` passes on.
  | { type: 'prepared'; root: RootName; previous: RootName | null; migrates: boolean }
  | { type: 'swapped'; root: RootName; previous: RootName | null }
  | { type: 'held' }
  | { type: 'refused'; failure?: TargetFailure }
  // From a push
  | { type: 'prepare'; root: RootName }
  | { type: 'try'; share?: number }
  | { type: 'hold' | 'swap' | 'discard' | 'preempt' }
  // From the registry. `answer` lets the target resume, or catch up if it is behind.
  | { type: 'answer'; committed: RootName | null; lastBarrier?: number | undefined }
  | { type: 'evict' | 'displace'; failure?: TargetFailure }
  | { type: 'adopt' }
  // From one region to the other
  | { type: 'lease.expired' | 'membership.ended' };

const same = (a: RootName | null, b: RootName | null): boolean =>
  a?.generation === b?.generation && a?.digest === b?.digest;

const catchUp = { target: '#target.code.preparing.catchingUp', actions: 'offerCommitted' } as const;
const serving = {
  prepare: { target: '#target.code.preparing.pushed', actions: 'offerCandidate' },
  answer: [{ guard: 'isBehind', ...catchUp }, { actions: 'sendResume' }],
} as const;
const settle = '#target.code.preparing.over';
const fail = { target: '#target.code.broken.failed', actions: ['noteFailure', 'sendDiscard'] } as const;
const failCatchUp = { ...fail, actions: ['noteFailure', 'reportFailure', 'sendDiscard'] } as const;
const timeOut = { ...fail, actions: ['explainTimeout', ...failCatchUp.actions] } as const;
const doubt = '#target.code.broken.inDoubt';

/** The orchestrator's view of one incarnation of a target: the code it runs, beside the state of its link. */
export const targetMachine = setup({
  types: {
    input: {} as TargetInput,
    context: {} as TargetContext,
    events: {} as TargetEvent,
    tags: {} as
      'available' | 'preparing' | 'pushed' | 'catching-up' | 'broken' | 'ahead' | 'connected' | 'dismissed',
  },
  guards: {
    isAhead: ({ context, event }) => event.type === 'hello' && (event.ahead || context.awaitsAdoption),
    reportsRoot: ({ event }) => event.type === 'hello' && event.root !== null,
    reportsSameRoot: ({ context, event }) => event.type === 'hello' && same(event.root, context.root),
    hasRoot: ({ context }) => context.root !== null,
    hasFailed: ({ context }) => context.failedOn !== null,
    isBehind: ({ context, event }) =>
      event.type === 'answer' && (event.committed?.generation ?? 0) > (context.root?.generation ?? 0),
    hasNewerCommit: ({ context, event }) =>
      event.type === 'answer' && event.committed?.generation !== context.failedOn,
    matchesOffer: ({ context, event }) =>
      'previous' in event && same(event.root, context.offered) && same(event.previous, context.root),
    // A catch-up across a barrier holds too, so that old and new operations never overlap on the target.
    migrates: ({ context, event }) =>
      event.type === 'prepared' &&
      (event.migrates || (event.previous !== null && event.previous.generation < context.lastBarrier)),
    holdsWithoutLease: ({ context }) => context.holdsWithoutLease,
  },
  actions: {
    noteHello: assign(({ event }) => {
      assertEvent(event, 'hello');
      const ahead = event.failure && { failure: event.failure, awaitsAdoption: true };
      return { root: event.root, offered: null, failedOn: null, failures: 0, ...ahead };
    }),
    noteEpoch: assign(({ event }) => {
      assertEvent(event, 'hello');
      return { epoch: event.epoch ?? 0 };
    }),
    noteAdoption: assign({ awaitsAdoption: false }),
    noteDismissal: assign(({ event }) => {
      assertEvent(event, ['evict', 'displace']);
      return { dismissal: event.failure ?? null };
    }),
    offerCandidate: assign(({ event }) => {
      assertEvent(event, 'prepare');
      return { offered: event.root };
    }),
    offerCommitted: assign(({ event }) => {
      assertEvent(event, 'answer');
      return { offered: event.committed, lastBarrier: event.lastBarrier ?? 0 };
    }),
    noteSwap: assign(({ context }) => ({
      root: context.offered,
      offered: null,
      failedOn: null,
      failures: 0,
    })),
    explainTimeout: assign(({ context }) => {
      const message = `It did not load generation ${context.offered?.generation} in time.`;
      return { failure: { code: 'timeout', phase: 'prepare', message, target: context.name } };
    }),
    noteFailure: assign(({ context, event }) => ({
      ...(event.type === 'refused' &&
        event.failure && { failure: { ...event.failure, target: context.name } }),
      failedOn: context.offered!.generation,
      failures: context.failures + 1,
    })),
    dropLink: raise({ type: 'disconnected' }),
    expireLease: raise({ type: 'lease.expired' }),
    endMembership: raise({ type: 'membership.ended' }),
    storeMembership: effect,
    forgetMembership: effect,
    askForAnswer: effect,
    closeSocket: effect,
    sendPong: effect,
    sendPrepare: effect,
    sendCatchUp: effect,
    sendPermit: effect,
    sendHold: effect,
    sendSwap: effect,
    sendDiscard: effect,
    sendResume: effect,
    sendAhead: effect,
    sendDismissal: effect,
    reportFailure: effect,
    reportWarnings: effect,
    reportAnswer: effect,
    reportLost: effect,
    reportLeft: effect,
    reportSettled: effect,
  },
  delays: {
    lease: ({ context, event }) =>
      Math.max(0, context.leaseMs - ((event.type === 'heartbeat' && event.agoMs) || 0)),
    prepareTimeout: ({ context }) => context.prepareTimeoutMs,
    drainTimeout: ({ context }) => context.drainTimeoutMs,
    swapTimeout: ({ context }) => context.swapTimeoutMs,
    eviction: ({ context }) => context.leaseMs + context.drainTimeoutMs,
    retry: ({ context }) => Math.min(60_000, 500 * 2 ** context.failures),
  },
}).createMachine({
  id: 'target',
  description: 'One target, as the orchestrator knows it.',
  type: 'parallel',
  context: ({ input }) => ({
    ...input,
    root: null,
    offered: null,
    failedOn: null,
    failures: 0,
    failure: null,
    awaitsAdoption: false,
    dismissal: null,
    epoch: 0,
    lastBarrier: 0,
  }),
  states: {
    code: {
      description: 'What the target runs.',
      initial: 'empty',
      on: {
        hello: [
          { guard: 'isAhead', target: '.broken.ahead', actions: 'noteHello' },
          { guard: 'reportsRoot', target: '.ready', actions: 'noteHello' },
          { target: '.empty', actions: 'noteHello' },
        ],
        'membership.ended': '.closed',
      },
      states: {
        empty: { description: 'It has no root.', tags: 'available', on: serving },
        ready: { description: 'It serves a committed generation.', tags: 'available', on: serving },
        preparing: {
          description: 'Its candidate slot is taken.',
          tags: 'preparing',
          initial: 'pushed',
          on: { disconnected: '.over' },
          onDone: [
            { guard: 'hasFailed', target: 'broken.failed' },
            { guard: 'hasRoot', target: 'ready' },
            { target: 'empty' },
          ],
          states: {
            pushed: {
              description: 'It takes part in a push, whose candidate leads it.',
              tags: 'pushed',
              initial: 'loading',
              on: {
                refused: { actions: 'reportAnswer' },
                discard: { target: settle, actions: 'sendDiscard' },
              },
              states: {
                loading: {
                  description: 'It stages and prepares the candidate.',
                  entry: 'sendPrepare',
                  on: { prepared: { guard: 'matchesOffer', target: 'prepared', actions: 'reportAnswer' } },
                },
                prepared: {
                  description: 'It holds the sealed root, and waits for the decision.',
                  on: { try: 'trying', hold: 'holding', swap: 'swapping' },
                },
                trying: {
                  description:
                    "It has a permit to give the candidate a share, which may be 0, in a canary's trial.",
                  entry: 'sendPermit',
                  on: { try: { target: 'trying', reenter: true }, swap: 'swapping' },
                },
                holding: {
                  description: 'It drains and migrates.',
                  entry: 'sendHold',
                  on: { held: { target: 'prepared', actions: 'reportAnswer' } },
                },
                swapping: {
                  description: 'It has been told of the commit.',
                  entry: 'sendSwap',
                  on: {
                    swapped: [
                      { guard: 'matchesOffer', target: settle, actions: ['noteSwap', 'reportAnswer'] },
                      { actions: 'dropLink' },
                    ],
                    refused: { ...fail, actions: [...fail.actions, 'reportAnswer'] },
                    disconnected: doubt,
                  },
                },
              },
            },
            catchingUp: {
              description: 'It is brought to the last committed generation, alone.',
              tags: 'catching-up',
              initial: 'loading',
              on: { refused: failCatchUp },
              states: {
                loading: {
                  description: 'It stages and prepares the committed generation.',
                  entry: 'sendCatchUp',
                  after: { prepareTimeout: timeOut },
                  on: {
                    prepared: [
                      {
                        guard: and(['matchesOffer', 'migrates']),
                        target: 'holding',
                        actions: 'reportWarnings',
                      },
                      { guard: 'matchesOffer', target: 'swapping', actions: 'reportWarnings' },
                    ],
                    // A waiting push may bring the fix, so it need not wait for a retry of the code that failed.
                    preempt: { guard: 'hasFailed', target: fail.target, actions: 'sendDiscard' },
                  },
                },
                holding: {
                  description: 'It drains and migrates from the version of state that it has.',
                  entry: 'sendHold',
                  after: { drainTimeout: timeOut },
                  on: { held: 'swapping' },
                },
                swapping: {
                  description: 'It has been given the proof of the commit.',
                  entry: 'sendSwap',
                  after: { swapTimeout: { actions: 'dropLink' } },
                  on: {
                    swapped: [
                      { guard: 'matchesOffer', target: settle, actions: ['noteSwap', 'reportWarnings'] },
                      { actions: 'dropLink' },
                    ],
                    disconnected: doubt,
                  },
                },
              },
              exit: 'askForAnswer',
            },
            over: { description: 'The slot is free again.', type: 'final' },
          },
        },
        broken: {
          description: 'It may not be running the committed generation.',
          tags: 'broken',
          initial: 'inDoubt',
          states: {
            inDoubt: {
              description: 'Its swap has no receipt. Only its next hello tells which root it has.',
              exit: 'reportSettled',
              on: { 'lease.expired': { actions: 'reportSettled' } },
            },
            failed: {
              description:
                'It could not load the committed generation. It keeps what it has, and takes pushes.',
              tags: 'available',
              initial: 'resting',
              on: {
                prepare: serving.prepare,
                hello: { guard: and([not('isAhead'), 'reportsSameRoot']) },
              },
              states: {
                resting: {
                  description: 'The cause may pass, so it tries again after a pause that grows.',
                  after: { retry: 'due' },
                  on: { answer: [{ guard: 'hasNewerCommit', ...catchUp }, { actions: 'sendDiscard' }] },
                },
                due: {
                  description: 'It tries again once no push is under way.',
                  entry: 'askForAnswer',
                  on: { answer: catchUp },
                },
              },
            },
            ahead: {
              description: 'It knows of more than the store does. It takes no code until it is adopted.',
              tags: 'ahead',
              on: {
                answer: { actions: 'sendAhead' },
                // The agent reconnects, and its next hello is answered like any other.
                adopt: { actions: ['noteAdoption', 'dropLink'] },
              },
            },
          },
        },
        closed: { description: 'It left or was evicted.', type: 'final' },
      },
    },
    link: {
      description: 'Whether it can be reached, and for how long it stays a member.',
      initial: 'lost',
      on: {
        leave: { actions: ['reportLeft', 'endMembership'] },
        evict: { target: '.dismissed', actions: 'noteDismissal' },
        displace: [
          { guard: 'holdsWithoutLease', target: '.dismissed', actions: 'noteDismissal' },
          { actions: ['noteDismissal', 'sendDismissal', 'reportLost', 'endMembership'] },
        ],
        'membership.ended': '.ended',
      },
      states: {
        handshaking: {
          description: 'It has said hello. Its membership is stored before it is answered.',
          entry: 'storeMembership',
          on: { joined: { target: 'connected', actions: 'askForAnswer' }, disconnected: 'lost' },
        },
        connected: {
          description: 'Each answered heartbeat renews its lease.',
          tags: 'connected',
          entry: 'sendPong',
          after: { lease: { target: 'lost.expired', actions: 'dropLink' } },
          on: { heartbeat: { target: 'connected', reenter: true }, disconnected: 'lost' },
        },
        lost: {
          description: 'It has no socket. It may well be serving.',
          entry: ['closeSocket', 'reportLost'],
          initial: 'leased',
          on: { hello: { target: 'handshaking', actions: 'noteEpoch' } },
          states: {
            leased: { description: 'Its lease may still be running.', after: { lease: 'expired' } },
            expired: {
              description: 'Its lease is over. It is evicted once its operations have had time to end.',
              entry: 'expireLease',
              after: { drainTimeout: { actions: 'endMembership' } },
            },
          },
        },
        dismissed: {
          description:
            'It was evicted or displaced, and told so. It stays a member while it could be serving.',
          tags: 'dismissed',
          entry: ['sendDismissal', 'closeSocket', 'reportLost', 'dropLink', 'expireLease'],
          after: { eviction: { actions: 'endMembership' } },
          on: { evict: {}, displace: {} },
        },
        ended: {
          description: 'It is no longer a member.',
          type: 'final',
          entry: ['closeSocket', 'forgetMembership'],
        },
      },
    },
  },
});
