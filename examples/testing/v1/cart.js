import { state } from 'rootswap/hot';

const cart = state('cart', () => ({ euros: 0 }));

export const add = (euros) => (cart.euros += euros);
export const total = () => `${cart.euros} EUR`;
