import { appendFile } from 'node:fs/promises';
import { fetchTaxRate } from '../services.js';

export async function bill(total, ledger, order) {
  const rate = await fetchTaxRate();
  for (let next = order.state?.next ?? 0; next < total; next++) {
    const invoice = { customer: next, cents: Math.round(1000 * (1 + rate)), generation: order.generation };
    await appendFile(ledger, `${JSON.stringify(invoice)}\n`);
    order.progress({ done: next + 1, total });
    await order.checkpoint({ next: next + 1 });
  }
  return { billed: total };
}
