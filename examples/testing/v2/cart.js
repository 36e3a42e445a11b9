import { state } from 'rootswap/hot';

const cart = state('cart', () => ({ cents: 0 }), {
  version: 2,
  migrations: {
    2: { up: ({ euros }) => ({ cents: euros * 100 }), down: ({ cents }) => ({ euros: cents / 100 }) },
  },
});

export const add = (euros) => (cart.cents += Math.round(euros * 100));
export const total = () => `${(cart.cents / 100).toFixed(2)} EUR`;
