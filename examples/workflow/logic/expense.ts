import { assign, createMachine } from 'xstate';

// Edit this and save: the claims that are under way go on in the new machine.
// Remove a state that a claim stands in, and the push is refused.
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
