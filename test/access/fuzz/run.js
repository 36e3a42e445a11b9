// Feeds malformed and out-of-order messages to one side: node run.js <orchestrator|agent> <messages> <seed>
import assert from 'node:assert/strict';
import { fuzzAgent } from './agent.js';
import { steps } from './mutations.js';
import { fuzzOrchestrator } from './orchestrator.js';
import { createWorld } from './world.js';

const [side, messages, seed] = process.argv.slice(2);
const fuzz = { orchestrator: fuzzOrchestrator, agent: fuzzAgent }[side];
const counts = {};
let peakHeapBytes = 0;

function count(what) {
  counts[what] = (counts[what] ?? 0) + 1;
  if (what === 'messages' && counts.messages % 100 === 0) {
    peakHeapBytes = Math.max(peakHeapBytes, process.memoryUsage().heapUsed);
  }
}

const world = await createWorld();
const agent = await fuzz(world, steps(Number(seed), Number(messages)), count);

// Once it stops, the next push must go through as if nothing had happened.
const quietAt = world.clock.now() + 2 * world.host.settings.leaseMs;
await world.until('the leases of false targets have run out', () => world.clock.now() > quietAt);
await world.settle('the next push ends', world.shop.push(world.built.next));
assert.equal(agent.module('main').version(), 'next');
assert.deepEqual(world.errors, []);
console.log(JSON.stringify({ counts, peakHeapMB: Math.ceil(peakHeapBytes / 2 ** 20) }));
