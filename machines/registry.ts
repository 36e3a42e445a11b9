import { assertEvent, assign, setup } from 'xstate';
import * as books from './ledger.js';
import type { Ledger, LedgerModule, Receipt, Release } from './ledger.js';

export type RegistryEvent =
  | { type: 'prepare'; digest: string; modules: readonly LedgerModule[] }
  | { type: 'preview'; modules: readonly LedgerModule[] }
  | { type: 'confirm'; generation: number; receipt: Receipt }
  | { type: 'discard'; generation: number }
  /** Pins the active generation, or the live one named. */
  | { type: 'pin'; generation?: number | undefined }
  | { type: 'release-pin'; pin: number }
  | { type: 'retain-generation'; generation: number }
  | { type: 'release-generation'; generation: number }
  | { type: 'retain-unknown'; pin: number }
  | { type: 'mark-broken'; generation?: number | undefined }
  /** The doubt is over. A receipt confirms the quarantined candidate; without one it is let go. */
  | { type: 'recover'; receipt?: Receipt | undefined }
  | { type: 'read-active' }
  | { type: 'move-fence' }
  | { type: 'teardown' };

export type Refusal =
  | 'broken'
  | 'closed'
  | 'already-preparing'
  | 'stale-fence'
  | 'empty-set'
  | 'duplicate-module'
  | 'stale-candidate'
  | 'bad-receipt'
  | 'no-active-generation'
  | 'stale-pin'
  | 'stale-generation';

/** The answer to the last event. */
export interface Outcome {
  result: 'ok' | Refusal;
  generation?: number | null;
  pin?: number;
  new?: readonly string[];
  /** Registrations whose count this step took to zero. */
  released?: readonly string[];
  /** Registrations that only a discarded candidate needed. */
  unused?: readonly string[];
}

export interface RegistryContext {
  ledger: Ledger;
  /** The epoch that this actor was made in is over. */
  fenceMoved: boolean;
  outcome: Outcome;
}

/** What the store holds. A new epoch rebuilds the actor from it. */
export interface RegistryInput {
  reserved: number;
  /** Oldest first, so the last is active. All start out retained. */
  generations: readonly { generation: number; digest: string; modules: readonly LedgerModule[] }[];
}

const releasing = ({ ledger, released }: Release): Partial<RegistryContext> => ({
  ledger,
  outcome: { result: 'ok', released },
});
const refuse = (reason: Refusal) => ({ type: 'refuse', params: { reason } }) as const;
const behindFence = { guard: 'fenceMoved', actions: refuse('stale-fence') } as const;
const unfitSet = [
  behindFence,
  { guard: 'isEmptySet', actions: refuse('empty-set') },
  { guard: 'hasDuplicate', actions: refuse('duplicate-module') },
] as const;

/** One registry's generations, pins and counts. Each event is a question, and `context.outcome` its answer. */
export const registryMachine = setup({
  types: {
    input: {} as RegistryInput | undefined,
    context: {} as RegistryContext,
    events: {} as RegistryEvent,
  },
  guards: {
    fenceMoved: ({ context }) => context.fenceMoved,
    hasActive: ({ context }) => context.ledger.active !== null,
    hasNoActive: ({ context }) => context.ledger.active === null,
    isEmptySet: ({ event }) => 'modules' in event && event.modules.length === 0,
    hasDuplicate: ({ event }) =>
      'modules' in event && new Set(event.modules.map(({ name }) => name)).size < event.modules.length,
    namesOtherCandidate: ({ context, event }) =>
      'generation' in event &&
      event.generation !== undefined &&
      event.generation !== context.ledger.pending?.generation,
    namesDeadGeneration: ({ context, event }) =>
      'generation' in event &&
      event.generation !== undefined &&
      !books.liveGeneration(context.ledger, event.generation),
    isNotRetained: ({ context, event }) =>
      event.type === 'release-generation' &&
      !books.liveGeneration(context.ledger, event.generation)?.retained,
    isStalePin: ({ context, event }) => 'pin' in event && context.ledger.pins[event.pin] === undefined,
    provesSwap: ({ context: { ledger }, event }) => {
      const candidate = ledger.pending ?? ledger.quarantined;
      return (
        'receipt' in event &&
        !!event.receipt &&
        !!candidate &&
        books.provesSwap(ledger, candidate, event.receipt)
      );
    },
    hasReceipt: ({ event }) => 'receipt' in event && event.receipt !== undefined,
  },
  actions: {
    refuse: assign((_, { reason }: { reason: Refusal }) => ({ outcome: { result: reason } })),
    takeCandidate: assign(({ context, event }) => {
      assertEvent(event, 'prepare');
      const ledger = books.prepare(context.ledger, event.digest, event.modules);
      return { ledger, outcome: { result: 'ok', generation: ledger.reserved, new: ledger.pending!.new } };
    }),
    tellNextNumber: assign(({ context }) => ({
      outcome: { result: 'ok', generation: context.ledger.reserved + 1 },
    })),
    tellActive: assign(({ context }) => ({ outcome: { result: 'ok', generation: context.ledger.active } })),
    confirmCandidate: assign(({ context: { ledger } }) =>
      releasing(books.confirm(ledger, (ledger.pending ?? ledger.quarantined)!)),
    ),
    dropCandidate: assign(({ context }) => {
      const { ledger, released } = books.discard(context.ledger);
      return { ledger, outcome: { result: 'ok', unused: released } };
    }),
    addPin: assign(({ context, event }) => {
      assertEvent(event, 'pin');
      const generation = event.generation ?? context.ledger.active!;
      const ledger = books.pin(context.ledger, generation);
      return { ledger, outcome: { result: 'ok', pin: ledger.lastPin, generation } };
    }),
    releasePin: assign(({ context, event }) => {
      assertEvent(event, 'release-pin');
      return releasing(books.releasePin(context.ledger, event.pin));
    }),
    setRetention: assign(({ context, event }) => {
      assertEvent(event, ['retain-generation', 'release-generation']);
      return releasing(
        books.setRetained(context.ledger, event.generation, event.type === 'retain-generation'),
      );
    }),
    quarantine: assign(({ context }) => ({
      ledger: books.quarantine(context.ledger),
      outcome: { result: 'ok' },
    })),
    moveFence: assign({ fenceMoved: true, outcome: { result: 'ok' } }),
    releaseEverything: assign(({ context }) => releasing(books.teardown(context.ledger))),
  },
}).createMachine({
  id: 'registry',
  description: 'The generations of one registry, and what keeps each alive.',
  context: ({ input }) => ({
    ledger: {
      ...books.emptyLedger,
      reserved: input?.reserved ?? 0,
      active: input?.generations.at(-1)?.generation ?? null,
      live: (input?.generations ?? []).toReversed().map(({ generation, digest, modules }) => ({
        generation,
        digest,
        registrations: books.registrationsOf(modules),
        retained: true,
        pins: 0,
      })),
    },
    fenceMoved: false,
    outcome: { result: 'ok' },
  }),
  initial: 'empty',
  on: {
    preview: [...unfitSet, { actions: 'tellNextNumber' }],
    confirm: [behindFence, { actions: refuse('stale-candidate') }],
    discard: { actions: refuse('stale-candidate') },
    recover: { actions: refuse('stale-candidate') },
    pin: [
      behindFence,
      { guard: 'hasNoActive', actions: refuse('no-active-generation') },
      { guard: 'namesDeadGeneration', actions: refuse('stale-generation') },
      { actions: 'addPin' },
    ],
    'release-pin': [
      behindFence,
      { guard: 'isStalePin', actions: refuse('stale-pin') },
      { actions: 'releasePin' },
    ],
    'retain-generation': [
      behindFence,
      { guard: 'namesDeadGeneration', actions: refuse('stale-generation') },
      { actions: 'setRetention' },
    ],
    'release-generation': [
      behindFence,
      { guard: 'isNotRetained', actions: refuse('stale-generation') },
      { actions: 'setRetention' },
    ],
    'retain-unknown': [
      { guard: 'isStalePin', actions: refuse('stale-pin') },
      { guard: 'fenceMoved', target: '.broken', actions: ['quarantine', refuse('stale-fence')] },
      { target: '.broken', actions: 'quarantine' },
    ],
    'mark-broken': [
      { guard: 'namesOtherCandidate', actions: refuse('stale-candidate') },
      { target: '.broken', actions: 'quarantine' },
    ],
    'read-active': [behindFence, { actions: 'tellActive' }],
    'move-fence': { actions: 'moveFence' },
    teardown: { target: '.closed', actions: 'releaseEverything' },
  },
  states: {
    empty: {
      description: 'No generation has been committed.',
      always: { guard: 'hasActive', target: 'ready' },
      on: { prepare: [...unfitSet, { target: 'preparing', actions: 'takeCandidate' }] },
    },
    ready: {
      description: 'A committed generation is active, and no push is under way.',
      on: { prepare: [...unfitSet, { target: 'preparing', actions: 'takeCandidate' }] },
    },
    preparing: {
      description: 'One candidate is pending while the active generation serves.',
      on: {
        prepare: { actions: refuse('already-preparing') },
        preview: { actions: refuse('already-preparing') },
        confirm: [
          behindFence,
          { guard: 'namesOtherCandidate', actions: refuse('stale-candidate') },
          { guard: 'provesSwap', target: 'ready', actions: 'confirmCandidate' },
          { actions: refuse('bad-receipt') },
        ],
        discard: [
          { guard: 'namesOtherCandidate', actions: refuse('stale-candidate') },
          { guard: 'fenceMoved', target: 'broken', actions: ['quarantine', refuse('stale-fence')] },
          { guard: 'hasActive', target: 'ready', actions: 'dropCandidate' },
          { target: 'empty', actions: 'dropCandidate' },
        ],
      },
    },
    broken: {
      description:
        'An outcome is not known. Both possible roots are kept, and nothing is pinned or released.',
      on: {
        recover: [
          behindFence,
          { guard: 'provesSwap', target: 'ready', actions: 'confirmCandidate' },
          { guard: 'hasReceipt', actions: refuse('bad-receipt') },
          { guard: 'hasActive', target: 'ready', actions: 'dropCandidate' },
          { target: 'empty', actions: 'dropCandidate' },
        ],
        'move-fence': { actions: 'moveFence' },
        teardown: { target: 'closed', actions: 'releaseEverything' },
        '*': { actions: refuse('broken') },
      },
    },
    closed: {
      description: 'Everything has been released.',
      on: {
        'read-active': { actions: 'tellActive' },
        'move-fence': { actions: 'moveFence' },
        teardown: { actions: 'releaseEverything' },
        '*': { actions: refuse('closed') },
      },
    },
  },
});
