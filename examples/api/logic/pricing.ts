import assert from 'node:assert';
import { probe } from 'rootswap/hot';

const unitPrice = 12;

export const quote = (quantity: number): number => quantity * unitPrice;

// Set the price to 0 and save: the push is refused, and the old price stays.
probe(() => assert(quote(1) > 0, 'nothing is free'));
