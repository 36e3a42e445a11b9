// npm run simulate -- [seeds] [--from N] [--trace] [--keep-going]
import { parseArgs } from 'node:util';
import { SeedFailure, simulate } from '../dist/src/testing/index.js';

const usage = 'Usage: npm run simulate -- [seeds] [--from N] [--trace] [--keep-going]';
const batch = 1000;

function readArguments() {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: { from: { type: 'string' }, trace: { type: 'boolean' }, 'keep-going': { type: 'boolean' } },
  });
  const [seeds, from] = [positionals[0] ?? '1000', values.from ?? '1'].map((text) => {
    if (!/^[1-9]\d{0,8}$/.test(text)) throw new Error(`"${text}" is not a whole number from 1.`);
    return Number(text);
  });
  return { seeds, from, trace: values.trace ? console.log : undefined, keepGoing: values['keep-going'] };
}

let options;
try {
  options = readArguments();
} catch (error) {
  console.error(`${error.message}\n${usage}`);
  process.exit(2);
}

const { seeds, from, trace, keepGoing } = options;
// Most errors here are faults that were asked for, and their stacks would take a good part of the time.
if (!trace) Error.stackTraceLimit = 0;

const total = { steps: 0, virtualMs: 0, commits: 0, barriers: 0, tried: 0 };
const faults = {};
const startedAt = performance.now();
let failures = 0;
let seed = from;
process.on('uncaughtExceptionMonitor', () => console.error(`Seed ${seed} threw outside any step.`));
for (; seed < from + seeds && (keepGoing || failures === 0); seed++) {
  try {
    const summary = await simulate({ from: seed, seeds: 1, trace });
    for (const key of Object.keys(total)) total[key] += summary[key];
    for (const [fault, count] of Object.entries(summary.faults)) faults[fault] = (faults[fault] ?? 0) + count;
  } catch (error) {
    if (!(error instanceof SeedFailure)) throw error;
    failures++;
    console.error(`Seed ${seed} failed: ${error.cause.message}`);
    if (keepGoing) continue;
    console.error(`  replay: npm run simulate -- 1 --from ${seed} --trace`);
    console.error(`  watch:  npx rootswap inspect ${error.recording}`);
  }
  const done = seed - from + 1;
  if (done % batch === 0 && done < seeds) console.error(`${done} of ${seeds} seeds, ${failures} failed`);
}

const { user, system } = process.cpuUsage();
const ran = seed - from;
console.log(`Seeds ${from} to ${seed - 1}: ${failures} failed.`);
console.log(
  `${total.steps} steps, ${total.commits} commits (${total.barriers} with a barrier), ` +
    `${total.tried} operations on a candidate, ` +
    `${(total.virtualMs / 3_600_000).toFixed(1)} virtual hours.`,
);
const struck = Object.entries(faults).sort();
console.log(struck.map(([fault, count]) => `${fault} ${count}`).join(', '));
console.log(
  `${((performance.now() - startedAt) / 1000).toFixed(1)} s; ${((user + system) / 1000 / ran).toFixed(1)} ms of CPU a seed.`,
);
process.exitCode = failures > 0 ? 1 : 0;
