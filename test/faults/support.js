import { fork } from 'node:child_process';
import { once } from 'node:events';
import { expect, onTestFinished } from 'vitest';
import { connectClient } from '../../src/index.ts';
import { folder } from '../support/folder.js';
import { ALL, write } from '../support/workload.mjs';

/** `npm run faults` runs the figures of docs/guarantees.md, and `npm test` a quick share. */
export const full = process.env.MODE === 'full';
export const long = { timeout: 900_000 };
export const patient = { timeout: 120_000 };
export const report = (figures) => full && console.log(figures);

/** Resolves once the script of children/ is up. `ask` puts a question to it, and `heard` has its other messages. */
export async function start(script, options) {
  const child = fork(new URL(`children/${script}.js`, import.meta.url), [JSON.stringify(options)], {
    execArgv: [],
  });
  const exited = once(child, 'exit');
  onTestFinished(() => (child.kill('SIGKILL'), exited));
  const [waiting, heard] = [[], []];
  child.on('message', (message) =>
    'answer' in message ? waiting.shift()(message.answer) : heard.push(message),
  );
  const died = exited.then(() => Promise.reject(new Error(`the ${script} has ended`)));
  died.catch(() => {});
  const answer = () => Promise.race([new Promise((resolve) => waiting.push(resolve)), died]);
  const ask = (ask, given) => (child.send({ ask, given }), answer());
  return { child, exited, heard, ask, url: await answer() };
}

export async function registryAt(url, token) {
  const client = await connectClient({ url, token, reconnectMs: 120_000 });
  onTestFinished(() => client.close());
  return client.registry('shop');
}

/** Gives a function that writes all 200 modules with a stamp, and returns their folder. */
export function workload() {
  const dir = folder();
  return (stamp) => (write(dir, ALL, stamp), dir);
}

export async function converged(targets, stamp) {
  const stamps = async () => new Set((await Promise.all(targets.map(({ ask }) => ask('stamps')))).flat());
  await expect.poll(stamps, patient).toEqual(new Set([stamp]));
}

/** Checks that no call failed or was torn, and that only confirmed stamps ever ran. Returns the number of calls. */
export async function checkCalls(targets, confirmed) {
  let total = 0;
  for (const { calls, torn, failures, spans } of await Promise.all(targets.map(({ ask }) => ask('seen')))) {
    expect({ torn, failures }).toEqual({ torn: 0, failures: [] });
    expect(Object.keys(spans).filter((stamp) => !confirmed.includes(Number(stamp)))).toEqual([]);
    total += calls;
  }
  expect(total).toBeGreaterThan(0);
  return total;
}

/** True for a commit, false for a refusal. An unknown outcome is asked about again, by its key. */
export async function pushed(registry, dir, options) {
  for (;;) {
    try {
      return Boolean(await registry.push(dir, options));
    } catch (error) {
      if (['target-lost', 'timeout', 'store-unavailable', 'not-leader'].includes(error.code)) return false;
      if (error.code !== 'outcome-unknown') throw error;
    }
  }
}
