// A fleet with steady traffic, for trials that are watched from outside.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished } from 'vitest';
import { fleet, versioned } from './fleet.js';

/** Limits that a loaded machine does not reach. */
export const patient = {
  options: { slowMs: 5000, maxStallMs: 30_000 },
  flags: ['--canary-slow-ms', '5s', '--canary-max-stall-ms', '30s'],
  wait: { timeout: 30_000 },
};

/** An `app.js` that throws on its third line, at every `nth` call. */
export const failing = (message, nth = 1) => `let calls = 0;
export function version() {
  if (++calls % ${nth} === 0) throw new Error('${message}');
  return 2;
}`;

/** Calls `app.version()` until stopped. `stop` gives how often each answer came. */
function keepCalling(agent) {
  const answers = {};
  let stopped = false;
  const calling = (async () => {
    for (; !stopped; await sleep(5)) {
      for (let n = 0; n < 10; n++) {
        const answer = await agent.run((root) => root.module('app').version()).catch(() => 'failed');
        answers[answer] = (answers[answer] ?? 0) + 1;
      }
    }
    return answers;
  })();
  const stop = () => ((stopped = true), calling);
  onTestFinished(stop);
  return { stop };
}

/** The target `web` on generation 1, under load. */
export async function serving() {
  const parts = await fleet({ leaseMs: 60_000, heartbeatMs: 200 });
  const agent = await parts.join('web');
  await parts.registry.push(await versioned(1));
  return { ...parts, agent, load: keepCalling(agent) };
}

export const onTrial = (registry, share) =>
  expect.poll(() => registry.status().candidate?.canary?.share, patient.wait).toBe(share);
