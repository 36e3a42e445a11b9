import { setTimeout as sleep } from 'node:timers/promises';
import { median } from '../support.js';
import { startTool, titles } from '../tools/index.js';
import { ALL, LEAF } from '../workload.js';

/** Lets the last tool finish its own work, and outlasts the watchers that ignore a change soon after another. */
const restMs = 250;
const warmUps = 2;

/** The median for each tool, taking turns. A save that a tool never shows counts as endless. */
async function inTurn(tools, rounds, measure) {
  const samples = tools.map(() => []);
  for (let round = 0; round < warmUps + rounds; round++) {
    for (const [at, tool] of tools.entries()) {
      await sleep(restMs);
      const ms = await measure(tool);
      if (round >= warmUps) samples[at].push(ms ?? Infinity);
    }
  }
  return samples.map(median);
}

async function rollback(tool) {
  await tool.save(ALL);
  const { min } = await new Promise((resolve) => tool.until((reply) => (resolve(reply), true)));
  await sleep(restMs);
  return (
    await Promise.all([
      tool.until((reply) => reply.a < min && reply.b < min),
      tool.orchestrator.ask('rollback'),
    ])
  )[0];
}

export async function reload({ only = Object.keys(titles) }) {
  const results = {};
  for (const language of ['js', 'ts']) {
    const tools = [];
    for (const name of only) tools.push(await startTool(name, { language }));
    const byName = (values) => Object.fromEntries(tools.map(({ name }, at) => [name, values[at]]));
    results[language] = {
      leaf: byName(await inTurn(tools, 11, (tool) => tool.save([LEAF]))),
      all: byName(await inTurn(tools, 7, (tool) => tool.save(ALL))),
      rollback: (await inTurn([tools[0]], 7, rollback))[0],
    };
    await Promise.all(tools.map((tool) => tool.stop()));
  }
  return results;
}

export async function size() {
  const tools = [];
  for (const copies of [0, 9]) tools.push(await startTool('rootswap', { language: 'js', copies }));
  const [small, large] = await inTurn(tools, 41, (tool) => tool.save([LEAF]));
  await Promise.all(tools.map((tool) => tool.stop()));
  return { small, large };
}
