import { parentPort } from 'node:worker_threads';
import { compile } from './compile.js';
import type { TransformInput } from './transform/types.js';

// The pool matches answers to batches by their order.
let answered = Promise.resolve();
parentPort?.on('message', (inputs: TransformInput[]) => {
  const results = Promise.all(inputs.map(compile));
  answered = answered.then(async () => parentPort?.postMessage(await results));
});

// The tools load on first use, and no batch should wait for that.
await compile({ name: 'warm.js', source: Buffer.from('export {};'), loadAs: 'esm' });
parentPort?.postMessage('started');
