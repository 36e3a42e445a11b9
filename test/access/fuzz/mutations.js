import fc from 'fast-check';
import { encode } from '../../../dist/src/protocol/frames.js';

const awkward = [
  null,
  true,
  -1,
  0,
  1,
  2,
  3,
  4,
  0.5,
  2 ** 31,
  2 ** 53 - 1,
  1e308,
  '',
  '__proto__',
  'constructor',
];
const value = fc.oneof(
  {
    weight: 4,
    arbitrary: fc.constantFrom(...awkward, '../x.js', '0'.repeat(64), 'x'.repeat(5000), [], {}, [[]]),
  },
  { weight: 1, arbitrary: fc.jsonValue({ maxDepth: 2 }) },
);
const pick = fc.noBias(fc.nat());
const kinds = {
  repeat: 5,
  renumber: 5,
  borrow: 4,
  replace: 5,
  remove: 1,
  payload: 1,
  nest: 1,
  flip: 1,
  cut: 1,
  noise: 1,
};

/** One step: which true message to start from, and how to spoil it. */
const step = fc.record({
  kind: fc.oneof(
    ...Object.entries(kinds).map(([kind, weight]) => ({ weight, arbitrary: fc.constant(kind) })),
  ),
  role: pick,
  message: pick,
  other: pick,
  place: pick,
  value,
  bytes: fc.uint8Array({ maxLength: 40 }),
});

export function* steps(seed, count) {
  const chunk = 1000;
  for (let done = 0; done < count; done += chunk) {
    yield* fc.sample(step, { seed: seed * 1000 + done / chunk, numRuns: Math.min(chunk, count - done) });
  }
}

export const choose = (list, number) => list[number % list.length];

/** Every `[holder, key]` inside a value. */
const placesIn = (holder) =>
  typeof holder === 'object' && holder !== null
    ? Object.keys(holder).flatMap((key) => [[holder, key], ...placesIn(holder[key])])
    : [];

/** A message of the corpus, as it was or spoilt. `serial` rises, so a renumbered one is not merely late. */
export function mutate(corpus, step, serial) {
  const original = choose(corpus, step.message);
  const message = structuredClone(original.message);
  const [holder, key] = choose(placesIn(message), step.place);
  let { payload } = original;
  if (step.kind !== 'repeat') {
    // A few steps share a turn, so that a swap or a hold can meet the prepare before it.
    if ('turn' in message) message.turn = 1000 + (serial >> 3);
    if ('id' in message) message.id = 1000 + serial;
  }
  if (step.kind === 'replace') holder[key] = step.value;
  if (step.kind === 'remove') delete holder[key];
  if (step.kind === 'payload') payload = Buffer.from(step.bytes);
  if (step.kind === 'nest') holder[key] = JSON.parse(`${'['.repeat(500)}${']'.repeat(500)}`);
  if (step.kind === 'borrow') {
    const lenders = placesIn(choose(corpus, step.other).message).filter(([, name]) => name === key);
    if (lenders.length > 0) holder[key] = choose(lenders, step.place)[0][key];
  }
  return { message, payload };
}

export function frameOf({ message, payload }, step) {
  const [frame] = encode(message, payload && [payload]);
  if (step.kind === 'flip') frame[step.place % frame.length] ^= 1 << (step.other % 8);
  if (step.kind === 'cut') return frame.subarray(0, step.place % frame.length);
  return step.kind === 'noise' ? Buffer.from(step.bytes) : frame;
}
