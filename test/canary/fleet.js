import path from 'node:path';
import { expect } from 'vitest';
import { bundleOf, fleet } from '../support/fleet.js';
import { launch } from '../support/launch.js';

/** Code whose `work()` runs `body` on line 3, and answers `version`. */
export const working = (version, body = '', more = '') =>
  bundleOf({
    'app.js': `let calls = 0;\nexport async function work() { calls++;\n${body}\nreturn ${version}; }\n${more}`,
  });

/** Short steps, and limits that a busy machine does not reach. */
export const brisk = { steps: [25, 50], stepMs: 100, slowMs: 20_000, maxStallMs: 60_000 };
export const manual = { ...brisk, manual: true };

/** An orchestrator with generation 1 active, and a process for each of `loads`, with that many callers. */
export async function loadedFleet(loads, options) {
  const parts = await fleet(options);
  const { registry, token, url } = parts;
  const start = async (name, callers = 4, env) => {
    const worker = launch([path.join(import.meta.dirname, 'worker.mjs'), name, String(callers)], {
      env: { ROOTSWAP_URL: url, ROOTSWAP_TOKEN: token, ...env },
    });
    await worker.printed(/^ready$/m, { timeout: 60_000 });
    return worker;
  };
  await registry.push(await working(1), { minTargets: 0 });
  const started = Object.entries(loads).map(async ([name, callers]) => [name, await start(name, callers)]);
  const workers = Object.fromEntries(await Promise.all(started));
  await expect.poll(() => registry.status().targets.every(({ state }) => state === 'ready')).toBe(true);
  const trial = () => registry.status().candidate?.canary;

  return {
    ...parts,
    workers,
    start,
    trial,
    failedCalls: () =>
      Object.values(workers).flatMap(({ lines }) => lines.filter((line) => line.startsWith('failed'))).length,
    /** The names of the workers that have run this version. */
    met: (version) => Object.keys(workers).filter((name) => workers[name].lines.includes(`met ${version}`)),

    /** Resolves once the candidate has had a call. `outcome` is the push's result or its error. */
    async begin(canary = manual, more) {
      const outcome = registry.push(await working(2), { canary, ...more }).catch((error) => error);
      await expect.poll(() => trial()?.candidate.calls).toBeGreaterThan(0);
      return { outcome };
    },
  };
}
