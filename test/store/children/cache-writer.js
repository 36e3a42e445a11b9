import assert from 'node:assert';
import { AgentCache } from '../../../dist/src/agent/cache.js';
import { rotating } from '../entries.js';

const [dir, first, count] = process.argv.slice(2);
const cache = new AgentCache(dir, 'shop');
for (let generation = Number(first); generation < Number(first) + Number(count); generation++) {
  await cache.write(rotating(generation));
  console.log(generation);
  const found = await new AgentCache(dir, 'shop').read();
  assert.deepStrictEqual(found, rotating(found.generation));
}
