// Prints the heap of a target, in MB after a full collection, before and after many swaps of the workload.
// Usage, after `npm run build`: node --expose-gc --max-old-space-size=160 test/loader/heap.mjs <all|leaf> <swaps>
import { sealModule, transformModule } from '../../dist/src/build/transform/index.js';
import { nodeEngine } from '../../dist/src/engines/node/index.js';
import { sealManifest } from '../../dist/src/model/manifest.js';
import { ALL, LEAF, source } from '../support/workload.mjs';
import { drive } from './drive.js';

const [which, swaps] = process.argv.slice(2);
const driver = drive(nodeEngine());
const built = new Map();
let stamp = 0;

async function swap(names) {
  stamp++;
  for (const name of names) {
    const input = { name: `${name}.js`, source: Buffer.from(source(name, stamp)), loadAs: 'esm' };
    const transformed = await transformModule(input);
    const wiring = transformed.requests.map(({ specifier }) => ({
      name: specifier.slice(2),
      wiring: 'overloaded',
    }));
    built.set(name, sealModule(transformed, wiring));
  }
  const modules = [...built.values()];
  const root = await driver.push({
    manifest: sealManifest(
      'node',
      modules.map(({ entry }) => entry),
    ),
    artifacts: new Map(modules.map(({ artifact }) => [artifact.digest, artifact])),
  });
  const { leaf } = await root.module('entry').handler(0);
  if (leaf !== stamp) throw new Error(`Generation ${stamp} answered ${leaf}.`);
}

async function heap() {
  for (let round = 0; round < 3; round++) {
    globalThis.gc();
    await new Promise(setImmediate);
  }
  return Math.round(process.memoryUsage().heapUsed / 1e4) / 100;
}

const names = which === 'all' ? ALL : [LEAF];
await swap(ALL);
for (let warmUp = 0; warmUp < 3; warmUp++) await swap(names);
const before = await heap();
for (let count = 0; count < Number(swaps); count++) await swap(names);
console.log(
  JSON.stringify({ before, after: await heap(), rss: Math.round(process.memoryUsage().rss / 1e6) }),
);
