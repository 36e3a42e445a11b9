// A target under its own load: callers that each run `app.work()` again and again. It prints a line for each call
// that fails, and for each version that it meets for the first time.
import { writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'rootswap/agent';

const [name, callers] = process.argv.slice(2);
const agent = await connect({ registry: 'shop', name, closeTimeoutMs: 100 });
process.once('SIGTERM', () => agent.close().then(() => process.exit()));
setInterval(() => {}, 60_000);
await agent.ready;

const print = (line) => writeSync(1, `${line}\n`);
print('ready');
const met = new Set();
async function call() {
  for (;;) {
    try {
      const version = await agent.run((root) => root.module('app').work());
      if (!met.has(version)) print(`met ${version}`);
      met.add(version);
    } catch (error) {
      if (error.code === 'closed') return;
      print(`failed: ${error.message}`);
    }
    await sleep(5);
  }
}
for (let count = 0; count < Number(callers); count++) void call();
