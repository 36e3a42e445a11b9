// Agents that call the workload's handler without pause, and keep count of what they see.
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'rootswap/agent';

const { name, agents: count = 1, loops = 2, pauseMs = 2, ...options } = JSON.parse(process.argv[2]);
const join = (_, index) => connect({ ...options, registry: 'shop', name: `${name}-${index}` });
const agents = await Promise.all(Array.from({ length: count }, join));
const seen = { calls: 0, torn: 0, failures: [] };
/** For each stamp, when its first operation began and its last ended. The clock is the same in every process. */
const spans = {};
const now = () => Number(process.hrtime.bigint());

async function operation(root) {
  const began = now();
  const { a, b, leaf, min } = await root.module('entry').handler(2);
  const span = (spans[a] ??= { began });
  Object.assign(span, { began: Math.min(span.began, began), ended: now() });
  if (a !== b || a !== leaf || a !== min) seen.torn++;
  return a;
}

async function load(agent) {
  await agent.ready;
  for (;;) {
    await agent.run(operation).catch((error) => seen.failures.push(error.message));
    seen.calls++;
    await sleep(pauseMs);
  }
}
for (const agent of agents) for (let loop = 0; loop < loops; loop++) void load(agent);

const answers = {
  seen: () => ({ ...seen, spans }),
  stamps: () => Promise.all(agents.map((agent) => agent.generation && agent.run(operation))),
};
process.on('message', async ({ ask }) => process.send({ answer: await answers[ask]() }));
process.on('disconnect', () => process.exit());
process.send({ answer: 'connected' });
