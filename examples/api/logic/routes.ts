import { Router } from 'express';
import { state } from 'rootswap/hot';
import { quote } from './pricing.js';

// Made once, and handed to every generation.
const orders = state('orders', () => [] as { id: number; total: number }[]);

export default Router()
  .get('/orders', (_request, response) => {
    response.json(orders);
  })
  .post('/orders', (request, response) => {
    const quantity: unknown = request.body?.quantity;
    if (typeof quantity !== 'number' || !Number.isInteger(quantity) || quantity < 1) {
      response.status(400).json({ error: 'quantity must be a whole number above 0' });
      return;
    }
    const order = { id: orders.length + 1, total: quote(quantity) };
    orders.push(order);
    response.status(201).json(order);
  });
