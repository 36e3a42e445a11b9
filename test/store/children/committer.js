// Takes the lease and commits without end, printing each generation once the store has confirmed it.
import fs from 'node:fs';
import { openStore } from '../../../dist/src/store/index.js';
import { claim, line, writerOver } from '../writes.js';

const { leaseMs = 60_000, freezeIn, ...options } = JSON.parse(process.argv[2]);
const store = await openStore(options);
const { epoch } = await store.acquire(claim('child', { leaseMs }));
const shop = writerOver(store, epoch, 'shop', (await store.load('shop')).generations.at(-1));
// The store turns this value into JSON in mid-transaction, with the rest of the commit already sent.
const value = {
  toJSON() {
    if (shop.generation + 1 === freezeIn) {
      fs.writeSync(1, 'freezing\n');
      process.kill(process.pid, 'SIGSTOP');
    }
    return shop.generation + 1;
  },
};
try {
  for (;;) {
    const next = shop.generation + 1;
    const files = { 'a.js': `${next}`, [`m${next % 5}.js`]: `${next}`.repeat(5000) };
    await shop.commit(files, { drop: [next - 3], put: [{ kind: 'order', id: 'last', value }] });
    fs.writeSync(1, `${next}\n`);
  }
} catch (error) {
  const again = await shop.write({ push: line('late') }).catch(({ code }) => code);
  fs.writeSync(1, `${error.code} ${again}\n`);
  await store.close();
}
