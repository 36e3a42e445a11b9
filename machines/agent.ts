import { and, assertEvent, assign, fromPromise, not, raise, setup, stateIn } from 'xstate';
import { effect, unprovided } from './port.js';

export interface AgentInput {
  name: string;
  addresses: number;
  hasCache: boolean;
  /** `onLeaseLost: 'hold'`. */
  holdsWithoutLease: boolean;
  connectTimeoutMs: number;
  /** The code on disk: `ready` while it may yet start, and `serving` until a generation replaces it. */
  fallback?: 'ready' | 'serving' | undefined;
}

export interface AgentContext extends AgentInput {
  /** Dials that have failed since an orchestrator last answered this agent. */
  failedDials: number;
  /** From the orchestrator's welcome. */
  heartbeatMs: number;
  leaseMs: number;
  /** What was left of the lease when the last heartbeat was answered. */
  leaseLeftMs: number;
  /** The active root's generation; 0 for none. */
  generation: number;
  /** The orchestrator numbers each offer and reset: a turn. This is the highest on this connection. */
  turn: number;
  /** The turn whose candidate is in the slot; 0 once its connection is gone. */
  slotTurn: number;
  /** The turn of the last swap on this connection. */
  swappedTurn: number;
  migrates: boolean;
  drainTimeoutMs: number;
  /** The generation in the slot, if the rest of the fleet runs it already. */
  catchingUpTo?: number | undefined;
}

export type AgentEvent =
  // From the orchestrator
  /** `catchingUpTo`: the offered generation, if it is committed already. */
  | { type: 'prepare'; turn: number; request?: unknown; catchingUpTo?: number | undefined }
  | { type: 'hold'; turn: number; timeoutMs: number }
  /** `proven`: it names the candidate and the active root, and reveals the secret of the commit. */
  | { type: 'swap'; turn: number; proven: boolean }
  /** A permit that is signed, names the candidate and has not been taken before. */
  | { type: 'permit'; turn: number }
  /** A hold ends only on a generation of at least `floor`. */
  | { type: 'discard' | 'resume'; turn: number; floor: number }
  | { type: 'pong'; leaseLeftMs: number }
  /** `refused`: because of its token. */
  | { type: 'dismissed'; refused?: boolean }
  // From its own process
  | { type: 'disconnected' | 'roots.lost' | 'close' }
  | { type: 'trial.failed' }
  // From one region to another
  | { type: 'lease.expired' | 'gate.hold' | 'gate.open' | 'serving' | 'link.refused' };

/** How a dial ended. `refused` is an answer that dialling again would not change. */
export type DialResult =
  | { outcome: 'welcomed'; heartbeatMs: number; leaseMs: number; empty?: boolean }
  | { outcome: 'refused' | 'unanswered' };

/** No orchestrator is configured, its registry is empty, or none answered and nothing is cached. */
export type FallbackReason = 'unconfigured' | 'empty' | 'unreachable';

/** The step at which a candidate was refused. */
export type RefusedAt = 'prepare' | 'drain' | 'drainTimeout' | 'migrate' | 'proof' | 'swap';

const starting = stateIn({ life: 'starting' });
/** Whether the event is the end of a dial that found the registry empty. */
const isEmpty = (event: object): boolean =>
  (event as { output?: { empty?: boolean } }).output?.empty === true;
const refuse = (at: RefusedAt) =>
  ({ target: 'free', actions: { type: 'sendRefusal', params: { at } } }) as const;
const swap = [
  { guard: and(['isSlotTurn', 'isProven', not('migrates')]), target: 'swapping' },
  { guard: 'isSlotTurn', ...refuse('proof') },
] as const;
const reset = [
  {
    guard: and(['isCurrentTurn', 'hasReachedFloor']),
    target: '.free',
    actions: ['noteTurn', 'openGate'],
  },
  { guard: 'isCurrentTurn', target: '.free', actions: 'noteTurn' },
] as const;

/** The target's half: its link, its lease, its one candidate slot, and the gate that admits operations. */
export const agentMachine = setup({
  types: { input: {} as AgentInput, context: {} as AgentContext, events: {} as AgentEvent },
  actors: {
    dial: fromPromise<DialResult>(unprovided('dial')),
    /** Resolves to the generation that is now active. */
    restore: fromPromise<number>(unprovided('restore')),
    fallBack: fromPromise<void, { reason: FallbackReason }>(unprovided('fallBack')),
    prepare: fromPromise<{ migrates: boolean }>(unprovided('prepare')),
    drain: fromPromise<void>(unprovided('drain')),
    migrate: fromPromise<void>(unprovided('migrate')),
    /** Resolves to the generation that is now active. */
    swap: fromPromise<number>(unprovided('swap')),
  },
  guards: {
    isOutcome: (_, { got, wanted }: { got: string; wanted: DialResult['outcome'] }) => got === wanted,
    hasAddressLeft: ({ context }) => (context.failedDials + 1) % context.addresses !== 0,
    mayRestore: ({ context }) =>
      context.hasCache && context.generation === 0 && context.failedDials < context.addresses,
    mayFallBack: ({ context }) => context.fallback === 'ready' && !context.holdsWithoutLease,
    isOnDisk: ({ context }) => context.fallback === 'serving',
    isAlone: ({ context }) => context.addresses === 0,
    isRegistryEmpty: ({ event }) => isEmpty(event),
    wasAnswered: ({ context }) => context.failedDials === 0,
    isCacheEmpty: ({ event }) => (event as { error?: { code?: string } }).error?.code === 'no-generation',
    isTokenRefused: ({ event }) => event.type === 'dismissed' && event.refused === true,
    holdsWithoutLease: ({ context }) => context.holdsWithoutLease,
    isNewTurn: ({ context, event }) => 'turn' in event && event.turn > context.turn,
    isCurrentTurn: ({ context, event }) => 'turn' in event && event.turn >= context.turn,
    isSlotTurn: ({ context, event }) => 'turn' in event && event.turn === context.slotTurn,
    repeatsSwap: ({ context, event }) => 'turn' in event && event.turn === context.swappedTurn,
    hasReachedFloor: ({ context, event }) => 'floor' in event && context.generation >= event.floor,
    isProven: ({ event }) => event.type === 'swap' && event.proven,
    migrates: ({ context }) => context.migrates,
  },
  actions: {
    countFailedDial: assign({ failedDials: ({ context }) => context.failedDials + 1 }),
    noteAnswered: assign({ failedDials: 0 }),
    noteWelcome: assign((_, welcome: DialResult) =>
      welcome.outcome === 'welcomed' ? { heartbeatMs: welcome.heartbeatMs, leaseMs: welcome.leaseMs } : {},
    ),
    forgetTurns: assign({ turn: 0, slotTurn: 0, swappedTurn: 0 }),
    noteLease: assign(({ event }) => {
      assertEvent(event, 'pong');
      return { leaseLeftMs: Math.max(0, event.leaseLeftMs) };
    }),
    noteTurn: assign(({ event }) => {
      assertEvent(event, ['prepare', 'discard', 'resume']);
      if (event.type !== 'prepare') return { turn: event.turn, slotTurn: 0 };
      return { turn: event.turn, slotTurn: event.turn, catchingUpTo: event.catchingUpTo };
    }),
    notePrepared: assign((_, { migrates }: { migrates: boolean }) => ({ migrates })),
    noteHold: assign(({ event }) => {
      assertEvent(event, 'hold');
      return { drainTimeoutMs: event.timeoutMs };
    }),
    noteGeneration: assign(({ context }, { generation }: { generation: number }) => ({
      generation,
      swappedTurn: context.slotTurn,
      fallback: undefined,
    })),
    noteOnDisk: assign({ fallback: 'serving' }),
    ruleOutFallback: assign({
      fallback: ({ context }) => (context.fallback === 'serving' ? 'serving' : undefined),
    }),
    holdGate: raise({ type: 'gate.hold' }),
    openGate: raise({ type: 'gate.open' }),
    expireLease: raise({ type: 'lease.expired' }),
    announceServing: raise({ type: 'serving' }),
    announceRefusal: raise({ type: 'link.refused' }),
    noteDialTimeout: effect,
    closeSocket: effect,
    sendHello: effect,
    sendPing: effect,
    takeSlot: effect,
    emptySlot: effect,
    sendPrepared: effect,
    sendHeld: effect,
    sendReceipt: effect,
    sendRefusal: (_, _params: { at: RefusedAt }) => {},
    beginTrial: effect,
    applyPermit: effect,
    pauseTrial: effect,
    endTrial: effect,
    forgetRoots: effect,
    admitOperations: effect,
    queueOperations: effect,
    resolveConnect: effect,
    rejectConnect: effect,
    stopServing: effect,
  },
  delays: {
    connectTimeout: ({ context }) => context.connectTimeoutMs,
    dialTimeout: ({ context }) => context.leaseMs / 3,
    /** The agent supplies the jitter. */
    backoff: ({ context }) => backoffMs(context),
    heartbeat: ({ context }) => context.heartbeatMs,
    helloTimeout: ({ context }) => context.leaseMs / 2,
    lease: ({ context }) => context.leaseLeftMs,
    drainTimeout: ({ context }) => context.drainTimeoutMs,
  },
}).createMachine({
  id: 'agent',
  description: 'The agent inside a target. It never swaps on its own.',
  type: 'parallel',
  context: ({ input }) => ({
    ...input,
    failedDials: 0,
    heartbeatMs: 1000,
    leaseMs: 10_000,
    leaseLeftMs: 0,
    generation: 0,
    turn: 0,
    slotTurn: 0,
    swappedTurn: 0,
    migrates: false,
    drainTimeoutMs: 0,
  }),
  states: {
    life: {
      description: 'What its process has been told.',
      initial: 'starting',
      on: { close: '.closed' },
      states: {
        starting: {
          description: '`connect()` is waiting for an orchestrator, or for the cache.',
          // The dials end by themselves, and the fallback that follows them must not lose to this timer.
          after: {
            connectTimeout: [
              { guard: 'mayFallBack', target: 'starting', reenter: true },
              { guard: 'isOnDisk', target: 'running' },
              { target: 'failed' },
            ],
          },
          on: { serving: 'running', 'link.refused': 'failed', dismissed: 'failed' },
        },
        failed: { description: '`connect()` rejects, and says why.', entry: 'rejectConnect' },
        running: {
          description: 'A generation keeps serving, whatever becomes of its link.',
          entry: 'resolveConnect',
          on: {
            'link.refused': { guard: 'isOnDisk', target: 'refused' },
            dismissed: { guard: and(['isOnDisk', 'isTokenRefused']), target: 'refused' },
          },
        },
        refused: {
          description: 'Its token was refused while the code on disk served, so it closes.',
          entry: 'stopServing',
        },
        closed: { description: 'It has left.' },
      },
    },
    link: {
      description: 'Its one socket to the orchestrator.',
      initial: 'dialling',
      on: { close: '.ended' },
      states: {
        dialling: {
          description: 'It opens a socket to its next address, and each side proves itself.',
          always: { guard: 'isAlone', target: 'fallingBack' },
          invoke: {
            id: 'dial',
            src: 'dial',
            onDone: [
              {
                guard: and([starting, 'mayFallBack', 'isRegistryEmpty']),
                target: 'fallingBack',
                actions: 'noteAnswered',
              },
              {
                guard: {
                  type: 'isOutcome',
                  params: ({ event }) => ({ got: event.output.outcome, wanted: 'welcomed' }),
                },
                target: 'connected',
                actions: { type: 'noteWelcome', params: ({ event }) => event.output },
              },
              {
                guard: {
                  type: 'isOutcome',
                  params: ({ event }) => ({ got: event.output.outcome, wanted: 'refused' }),
                },
                target: 'waiting',
                actions: ['countFailedDial', 'announceRefusal'],
              },
              { target: 'unanswered' },
            ],
          },
          after: { dialTimeout: { target: 'unanswered', actions: 'noteDialTimeout' } },
        },
        unanswered: {
          description: 'No leader answered at that address.',
          entry: 'closeSocket',
          always: [
            { guard: 'hasAddressLeft', target: 'dialling', actions: 'countFailedDial' },
            {
              guard: and([starting, stateIn({ slot: 'free' }), 'mayRestore']),
              target: 'restoring',
              actions: 'countFailedDial',
            },
            {
              guard: and([starting, stateIn({ slot: 'free' }), 'mayFallBack']),
              target: 'fallingBack',
              actions: 'countFailedDial',
            },
            {
              guard: and([starting, 'isOnDisk']),
              target: 'waiting',
              actions: ['countFailedDial', 'announceServing'],
            },
            { target: 'waiting', actions: ['countFailedDial', 'ruleOutFallback'] },
          ],
        },
        restoring: {
          description: 'No orchestrator answers, so it starts on the generation in its disk cache.',
          invoke: {
            id: 'restore',
            src: 'restore',
            onDone: {
              target: 'waiting',
              actions: [
                { type: 'noteGeneration', params: ({ event }) => ({ generation: event.output }) },
                'announceServing',
              ],
            },
            onError: [
              { guard: and(['mayFallBack', 'isCacheEmpty']), target: 'fallingBack' },
              // A cached generation that fails to start is no reason to run code that may be older still.
              { target: 'waiting', actions: 'ruleOutFallback' },
            ],
          },
        },
        fallingBack: {
          description:
            'It builds and starts the code on its disk. It hangs up first, so that no offer competes.',
          entry: 'closeSocket',
          invoke: {
            id: 'fallBack',
            src: 'fallBack',
            input: ({ context, event }) => ({
              reason: context.addresses === 0 ? 'unconfigured' : isEmpty(event) ? 'empty' : 'unreachable',
            }),
            onDone: [
              { guard: 'isAlone', target: 'ended', actions: ['noteOnDisk', 'announceServing'] },
              // `connect()` waits for this dial, so that a push which follows it finds the target.
              { guard: 'wasAnswered', target: 'dialling', actions: 'noteOnDisk' },
              { target: 'waiting', actions: ['noteOnDisk', 'announceServing'] },
            ],
            onError: [
              { guard: 'isAlone', target: 'ended', actions: ['ruleOutFallback', 'announceRefusal'] },
              { target: 'waiting', actions: 'ruleOutFallback' },
            ],
          },
        },
        waiting: {
          description: 'It pauses, with jitter, before it dials again.',
          after: { backoff: 'dialling' },
        },
        connected: {
          description: 'The orchestrator has proved itself.',
          exit: ['closeSocket', 'forgetTurns'],
          initial: 'welcomed',
          on: {
            disconnected: 'waiting',
            'lease.expired': 'waiting',
            'roots.lost': 'waiting',
            dismissed: 'ended',
          },
          states: {
            welcomed: {
              description: 'A hello must tell the truth about the root, so it waits for a swap to end.',
              always: { guard: not(stateIn({ slot: 'swapping' })), target: 'greeting' },
            },
            greeting: {
              description: 'It has said hello, with its root.',
              entry: 'sendHello',
              after: { helloTimeout: '#agent.link.unanswered' },
              on: {
                pong: { target: 'live', actions: ['noteAnswered', 'announceServing'] },
                disconnected: '#agent.link.unanswered',
              },
            },
            live: {
              description: 'It is a member, and sends heartbeats.',
              tags: 'online',
              after: { heartbeat: { target: 'live', reenter: true, actions: 'sendPing' } },
            },
          },
        },
        ended: {
          description: 'It was displaced, evicted or closed, or has no orchestrator, and dials no more.',
          entry: 'closeSocket',
        },
      },
    },
    lease: {
      description: 'Counted from when it sent its last answered heartbeat.',
      initial: 'lapsed',
      states: {
        lapsed: {
          description: 'The orchestrator may have given up on it.',
          on: { pong: { target: 'valid', actions: 'noteLease' } },
        },
        valid: {
          description: 'No barrier can pass without it.',
          after: { lease: { actions: 'expireLease' } },
          on: { pong: { target: 'valid', reenter: true, actions: 'noteLease' }, 'lease.expired': 'lapsed' },
        },
      },
    },
    slot: {
      description: 'Its one candidate. Leaving a state cancels its work, and a late result is disposed of.',
      initial: 'free',
      on: {
        prepare: { guard: 'isNewTurn', target: '.preparing', actions: ['noteTurn', 'emptySlot', 'takeSlot'] },
        discard: reset,
        resume: reset,
        'roots.lost': {
          target: '.free',
          actions: [{ type: 'noteGeneration', params: { generation: 0 } }, 'forgetRoots'],
        },
        close: '.free',
      },
      states: {
        free: {
          description: 'There is no candidate.',
          entry: 'emptySlot',
          on: { swap: { guard: 'repeatsSwap', actions: 'sendReceipt' } },
        },
        preparing: {
          description: 'It checks the signature, stages artifacts, and has its engine seal a root.',
          invoke: {
            id: 'prepare',
            src: 'prepare',
            onDone: {
              target: 'prepared',
              actions: [{ type: 'notePrepared', params: ({ event }) => event.output }, 'sendPrepared'],
            },
            onError: refuse('prepare'),
          },
        },
        prepared: {
          description: 'The sealed root waits beside the active one.',
          on: {
            hold: { guard: 'isSlotTurn', target: 'draining', actions: ['noteHold', 'holdGate'] },
            permit: { guard: and(['isSlotTurn', not('migrates')]), target: 'trying' },
            swap,
          },
        },
        trying: {
          description:
            'A canary: the candidate takes operations, for as long as the link and the lease last.',
          entry: 'beginTrial',
          exit: 'endTrial',
          always: { guard: not(stateIn({ link: 'connected' })), target: 'prepared' },
          on: { permit: { guard: 'isSlotTurn', target: '.sharing' }, swap },
          initial: 'sharing',
          states: {
            sharing: {
              description: 'The candidate has the share that the last permit names.',
              entry: 'applyPermit',
              on: { 'trial.failed': 'paused' },
            },
            paused: {
              description: "This target's own counts have failed, so the share is 0 until the next permit.",
              entry: 'pauseTrial',
            },
          },
        },
        draining: {
          description: 'Running operations end, while new ones queue.',
          invoke: {
            id: 'drain',
            src: 'drain',
            onDone: [{ guard: 'migrates', target: 'migrating' }, { target: 'held' }],
            onError: refuse('drain'),
          },
          after: { drainTimeout: refuse('drainTimeout') },
        },
        migrating: {
          description: 'State is migrated to new values, and the old ones are left alone.',
          invoke: { id: 'migrate', src: 'migrate', onDone: 'held', onError: refuse('migrate') },
        },
        held: {
          description: 'Nothing runs. It waits for the decision.',
          entry: 'sendHeld',
          on: {
            swap: [
              { guard: and(['isSlotTurn', 'isProven']), target: 'swapping' },
              { guard: 'isSlotTurn', ...refuse('proof') },
            ],
          },
        },
        swapping: {
          description: 'The pointer moves. No message can stop that.',
          invoke: {
            id: 'swap',
            src: 'swap',
            onDone: {
              target: 'free',
              actions: [
                { type: 'noteGeneration', params: ({ event }) => ({ generation: event.output }) },
                'sendReceipt',
                'openGate',
              ],
            },
            onError: refuse('swap'),
          },
          on: { prepare: {}, discard: {}, resume: {} },
        },
      },
    },
    gate: {
      description: 'Whether operations may begin.',
      initial: 'shut',
      states: {
        shut: {
          description: 'An agent that holds without a lease starts held.',
          always: [{ guard: 'holdsWithoutLease', target: 'held' }, { target: 'open' }],
        },
        open: {
          description: 'Operations begin on the active root.',
          entry: 'admitOperations',
          on: { 'gate.hold': 'held', 'lease.expired': { guard: 'holdsWithoutLease', target: 'held' } },
        },
        held: {
          description: 'Operations queue. Only swap, discard or resume ends a hold; reconnecting does not.',
          entry: 'queueOperations',
          on: { 'gate.open': 'open' },
        },
      },
    },
  },
});

/** The longest pause before the next dial. It stays short for a while, so that a new leader is found soon. */
export function backoffMs({ failedDials, addresses }: AgentContext): number {
  const rounds = Math.floor(failedDials / addresses);
  return Math.min(rounds < 60 ? 1000 : 5000, 50 * 2 ** rounds);
}
