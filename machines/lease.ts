import { and, assertEvent, assign, cancel, fromPromise, not, raise, setup } from 'xstate';
import { effect, unprovided } from './port.js';

export interface LeaseContext {
  /** The agent's gate admits operations. */
  open: boolean;
  /** An operator has asked for a hold. */
  holdAsked: boolean;
  /** A barrier has passed its generation, so that its code may never run again. */
  outdated: boolean;
  /** The orchestrator wants no more reports about this lease. */
  dropped: boolean;
  /** How long a revoked order has to end by itself. Set once it is revoked or dropped. */
  graceMs?: number | undefined;
  /** Why the order's processes could not be stopped, until a refused hold has reported it. */
  stopFailure?: unknown;
}

export type LeaseEvent =
  // From the orchestrator. `signed`: the store's key vouches for exactly what was staged.
  | { type: 'arm'; signed: boolean }
  | { type: 'hold'; timeoutMs: number }
  | { type: 'revoke'; graceMs: number }
  | { type: 'drop' }
  // From the agent
  | { type: 'gate'; open: boolean }
  | { type: 'outdated' }
  /** The export returned or threw, or its process died. */
  | { type: 'settled' }
  /** The export has adopted a worker, so a hold needs no checkpoint. */
  | { type: 'adopted' }
  /** The next lease has taken over the export's call and its worker. */
  | { type: 'handedOn' }
  | { type: 'hold.expired' };

/** The target's half of a work order: one lease, from its offer until its receipt is stored. */
export const leaseMachine = setup({
  types: { context: {} as LeaseContext, events: {} as LeaseEvent },
  actors: {
    check: fromPromise<void>(unprovided('check')),
    takeOver: fromPromise<void>(unprovided('takeOver')),
    /** Resolves once nothing of the order runs. */
    stop: fromPromise<void>(unprovided('stop')),
    seal: fromPromise<void, { graceMs: number | undefined }>(unprovided('seal')),
  },
  guards: {
    isOpen: ({ context }) => context.open,
    isHoldAsked: ({ context }) => context.holdAsked,
    isOutdated: ({ context }) => context.outdated,
    isDropped: ({ context }) => context.dropped,
    isSigned: ({ event }) => event.type === 'arm' && event.signed,
  },
  actions: {
    noteGate: assign(({ event }) => {
      assertEvent(event, 'gate');
      return { open: event.open };
    }),
    noteHold: assign({ holdAsked: true }),
    forgetHold: assign({ holdAsked: false, stopFailure: undefined }),
    noteOutdated: assign({ outdated: true }),
    noteDropped: assign({ dropped: true }),
    noteRevoked: assign({ graceMs: ({ event }) => (event.type === 'revoke' ? event.graceMs : 0) }),
    noteStopFailure: assign({ stopFailure: ({ event }) => ('error' in event ? event.error : undefined) }),
    timeHold: raise(
      { type: 'hold.expired' },
      { id: 'hold', delay: ({ event }) => ('timeoutMs' in event ? event.timeoutMs : 0) },
    ),
    untimeHold: cancel('hold'),
    keepRoot: effect,
    releaseRoot: effect,
    sendStaged: effect,
    sendRefusal: effect,
    acceptLease: effect,
    run: effect,
    report: (_, _params: { state: 'running' | 'paused' | 'held' | 'outdated' | 'ended' }) => {},
    refuseHold: effect,
    forget: effect,
  },
  delays: { retry: 250 },
}).createMachine({
  id: 'lease',
  description: 'One lease of a work order, inside its target. Nothing starts before it is armed.',
  context: { open: false, holdAsked: false, outdated: false, dropped: false },
  initial: 'waiting',
  on: { gate: { actions: 'noteGate' }, outdated: { actions: 'noteOutdated' }, drop: '.gone' },
  states: {
    waiting: {
      description: 'Like any operation, it waits for the first generation and through a hold.',
      always: { guard: 'isOpen', target: 'checking', actions: 'keepRoot' },
      on: { outdated: {} },
    },
    checking: {
      description: 'The export must exist, and so must what a process or a worktree needs.',
      invoke: {
        id: 'check',
        src: 'check',
        onDone: 'staged',
        onError: { target: 'gone', actions: 'sendRefusal' },
      },
    },
    staged: {
      description: 'It keeps its root, and waits for proof that the lease is stored.',
      entry: 'sendStaged',
      on: { arm: { guard: 'isSigned', target: 'armed', actions: 'acceptLease' } },
    },
    armed: {
      description: 'It may run, whatever becomes of the link or the epoch.',
      initial: 'takingOver',
      exit: 'untimeHold',
      on: {
        hold: { actions: ['noteHold', 'untimeHold', 'timeHold'] },
        'hold.expired': { actions: ['refuseHold', 'forgetHold'] },
        settled: 'sealing',
        handedOn: 'gone',
        revoke: { target: 'sealing', actions: 'noteRevoked' },
        drop: { target: 'sealing', actions: ['noteDropped', 'noteRevoked'] },
      },
      states: {
        takingOver: {
          description:
            'What is left here of the lease before it is ended first, unless that has a worker to hand on.',
          invoke: { id: 'takeOver', src: 'takeOver', onDone: 'still' },
        },
        still: {
          description: 'Nothing of it runs.',
          always: [
            { guard: 'isOutdated', target: 'outdated' },
            { guard: 'isHoldAsked', target: 'held' },
            { guard: 'isOpen', target: 'running' },
            { target: 'paused' },
          ],
        },
        running: {
          description: 'Its export runs, as an operation.',
          entry: ['run', { type: 'report', params: { state: 'running' } }],
          always: [
            { guard: 'isHoldAsked', target: 'stopping' },
            { guard: not('isOpen'), target: 'stopping' },
          ],
        },
        stopping: {
          description:
            'Its call ends at the next checkpoint, or its process group or its worker is being stopped.',
          on: { adopted: { target: 'stopping', reenter: true } },
          always: { guard: and(['isOpen', not('isHoldAsked')]), target: 'running' },
          invoke: {
            id: 'stop',
            src: 'stop',
            onDone: 'still',
            onError: { target: 'unstopped', actions: ['noteStopFailure', 'run'] },
          },
        },
        unstopped: {
          description: 'Its processes could not all be stopped, so all of them go on until the next try.',
          after: { retry: 'running' },
        },
        paused: {
          description: 'The agent is held. It goes on under this lease unless a barrier passes.',
          entry: { type: 'report', params: { state: 'paused' } },
          always: [
            { guard: 'isOutdated', target: 'still' },
            { guard: 'isHoldAsked', target: 'still' },
            { guard: 'isOpen', target: 'still' },
          ],
        },
        held: {
          description: 'An operator holds it. Only a new lease continues it.',
          entry: ['untimeHold', 'releaseRoot', { type: 'report', params: { state: 'held' } }],
          on: { outdated: 'outdated', hold: { target: 'held', reenter: true } },
        },
        outdated: {
          description: 'A barrier has passed. It asks for a lease on the new generation.',
          entry: ['untimeHold', 'releaseRoot', { type: 'report', params: { state: 'outdated' } }],
          on: {
            outdated: { target: 'outdated', reenter: true },
            hold: { target: 'outdated', reenter: true },
          },
        },
      },
    },
    sealing: {
      description: 'Whatever still runs is ended, and the receipt is made.',
      invoke: {
        id: 'seal',
        src: 'seal',
        input: ({ context }) => ({ graceMs: context.graceMs }),
        onDone: [{ guard: 'isDropped', target: 'gone' }, { target: 'ended' }],
      },
      on: { drop: { actions: 'noteDropped' } },
    },
    ended: {
      description: 'It keeps the receipt until the orchestrator has stored it.',
      entry: ['releaseRoot', { type: 'report', params: { state: 'ended' } }],
    },
    gone: { description: 'The target has let go of it.', type: 'final', entry: ['releaseRoot', 'forget'] },
  },
});
