// node examples/batch/main.js [ledger file]
// A billing run that would take minutes moves to fixed code in mid-run, and bills each customer once.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { createOrchestrator } from 'rootswap';

const total = 2000;
const beside = (name) => new URL(name, import.meta.url);
const dataDir = fs.mkdtempSync(path.join(os.tmpdir(), 'rootswap-batch-'));
const ledger = path.resolve(process.argv[2] ?? path.join(dataDir, 'ledger.jsonl'));
fs.writeFileSync(ledger, '', { flag: 'wx' });

const orchestrator = await createOrchestrator({ dataDir, port: 0 });
const registry = orchestrator.registry('default');
const token = await orchestrator.createToken({ role: 'agent' });
const env = { ...process.env, ROOTSWAP_URL: orchestrator.url, ROOTSWAP_TOKEN: token };
const worker = fork(beside('worker.js'), { env });

await registry.push(beside('slow'));
let order = await registry.dispatch({
  id: 'march',
  module: 'billing',
  export: 'bill',
  args: [total, ledger],
});
while (order.state === 'running' && (order.progress?.done ?? 0) < 10) {
  order = await registry.observe('march', { waitMs: 400 });
  console.log(`generation ${order.generation}: ${order.progress?.done ?? 0} of ${total} billed`);
}

console.log('That is too slow. Pushing the fix with a barrier.');
await registry.push(beside('fixed'), { barrier: true });
order = await registry.observe('march', { waitMs: 60_000 });
console.log(`The order is ${order.state}, under lease ${order.lease.number}.`);

const invoices = fs
  .readFileSync(ledger, 'utf8')
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line));
const customers = new Set(invoices.map(({ customer }) => customer));
const by = (generation) => invoices.filter((invoice) => invoice.generation === generation).length;
console.log(
  `${invoices.length} invoices for ${customers.size} customers: ${by(1)} by the old code, ${by(2)} by the new.`,
);

worker.disconnect();
await once(worker, 'exit');
await orchestrator.close();
fs.rmSync(dataDir, { recursive: true });
