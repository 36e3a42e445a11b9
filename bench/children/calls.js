import { pathToFileURL } from 'node:url';
import { connect } from '../../dist/src/agent/joined.js';
import { answer, given, median, now } from '../support.js';

const { file, ...options } = given();
const agent = await connect(options);
await agent.ready;
const direct = await import(pathToFileURL(file));
const handle = agent.module('math');

// An application calls many exports, and a path that is fast only for one would not show here otherwise.
for (let round = 0; round < 50_000; round++)
  for (const name of Object.keys(direct)) await handle[name](round);

const loops = {
  sync: (count, x = 0) => {
    for (let i = 0; i < count; i++) x = direct.next(x);
    return x;
  },
  pinnedSync: (count, x = 0) => {
    for (let i = 0; i < count; i++) x = handle.next(x);
    return x;
  },
  async: async (count, x = 0) => {
    for (let i = 0; i < count; i++) x = await direct.later(x);
    return x;
  },
  pinnedAsync: async (count, x = 0) => {
    for (let i = 0; i < count; i++) x = await handle.later(x);
    return x;
  },
  run: async (count, x = 0) => {
    for (let i = 0; i < count; i++) x = await agent.run((root) => root.module('math').later(x));
    return x;
  },
};

answer(undefined, {
  async nanoseconds(count) {
    const samples = Object.fromEntries(Object.keys(loops).map((name) => [name, []]));
    for (let round = 0; round < 15; round++) {
      for (const [name, loop] of Object.entries(loops)) {
        const from = now();
        if ((await loop(count)) !== count) throw new Error(`${name} miscounted`);
        samples[name].push(((now() - from) * 1e6) / count);
      }
    }
    return Object.fromEntries(Object.entries(samples).map(([name, values]) => [name, median(values)]));
  },
});
