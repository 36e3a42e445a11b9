import { assign, createMachine } from 'xstate';

// Edit this and save: the claims that are under way go on in the new machine.
// Remove a state that a claim stands in, and the push is refused.
// XState does not carry a pending `after` over to a restored actor, so keep a deadline in the context instead.
export const expense = createMachine({
  id: 'expense',
  context: { reviews: 0 },
  initial: 'draft',
  states: {
    draft: { on: { submit: 'review' } },
    review: {
      entry: assign({ reviews: ({ context }) => context.reviews + 1 }),
      on: { approve: 'approved', reject: 'draft' },
    },
    approved: { on: { pay: 'paid' } },
    paid: { type: 'final' },
  },
});
