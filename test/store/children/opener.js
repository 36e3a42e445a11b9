// Spoils one seeded bit at a time in copies of a store, and prints how each copy opened.
import fs from 'node:fs';
import path from 'node:path';
import { openStore } from '../../../dist/src/store/index.js';
import { snapshot } from '../writes.js';

const [file, scratch, rounds] = process.argv.slice(2);
const whole = fs.readFileSync(file);
const used = [...whole.keys()].filter((at) => whole[at] !== 0);
let seed = 7;
const below = (limit) => ((seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) >>> 8) % limit;

async function read(bytes, name) {
  const dataDir = path.join(scratch, name);
  fs.mkdirSync(dataDir);
  fs.writeFileSync(path.join(dataDir, 'store.db'), bytes);
  const store = await openStore({ dataDir });
  try {
    return await snapshot(store);
  } finally {
    await store.close();
  }
}

const code = ({ registries }) => JSON.stringify(registries.map(({ bytes }) => bytes));
const expected = code(await read(whole, 'whole'));
for (let round = 0; round < rounds; round++) {
  const bytes = Buffer.from(whole);
  bytes[used[below(used.length)]] ^= 1 << below(8);
  const outcome = await read(bytes, `${round}`).then(
    (found) => (code(found) === expected ? 'same code' : 'other code'),
    (error) => error.code ?? error.message,
  );
  fs.writeSync(1, `${outcome}\n`);
}
