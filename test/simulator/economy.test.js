// An orchestrator that nobody inspects gives its statecharts fewer events. Nothing else may differ.
import { expect, test } from 'vitest';
import { createFleet } from '../../src/testing/index.ts';
import { fleetOptionsFor, isIncident, Scenario } from '../../src/testing/scenario.ts';
import { fleetOf, shown, version } from './support.js';

test('each seed sends the same messages, whether or not its statecharts are watched', async () => {
  async function traceOf(seed, inspect) {
    const lines = [];
    const trace = (line) => lines.push(line);
    const fleet = await createFleet({
      ...fleetOptionsFor(seed),
      seed,
      trace,
      inspect,
    });
    await new Scenario(fleet, false).play();
    await fleet.close();
    return lines;
  }
  for (let seed = 1; seed <= 20; seed++) {
    if (isIncident(seed)) continue;
    const unwatched = await traceOf(seed);
    expect(unwatched.length).toBeGreaterThan(20);
    expect(await traceOf(seed, () => {})).toEqual(unwatched);
  }
});

test.each([2500, 7500, 9500, 21_500])(
  'a lease runs from the last heartbeat, %i ms after joining',
  async (ms) => {
    const { fleet, inject } = await fleetOf({ web: {} }, { latencyMs: 0 });
    let heardAt;
    inject({ at: 'ping', times: Infinity, fault: () => void (heardAt = fleet.now) });
    await fleet.advance(ms);
    fleet.targets[0].crash({ silently: true });
    await fleet.advance(heardAt + 9990 - fleet.now);
    expect(shown(fleet, 'web').link).toBe('connected');
    await fleet.advance(20);
    expect(shown(fleet, 'web').link).toBe('lost');
  },
);

test('the agents of a large fleet leave out two heartbeats in three, and keep their leases', async () => {
  const { fleet, inject } = await fleetOf({ holder: { onLeaseLost: 'hold' }, web: {} });
  const pings = { holder: 0, web: 0 };
  for (const on of Object.keys(pings))
    inject({ at: 'ping', on, times: Infinity, fault: () => void pings[on]++ });
  const count = async () => {
    Object.assign(pings, { holder: 0, web: 0 });
    await fleet.advance(12_000);
    return pings;
  };
  expect(await count()).toEqual({ holder: 12, web: 12 });

  for (let n = 0; n < 98; n++) fleet.addTarget(`web-${n}`).start();
  await fleet.advance(2000);
  expect(await count()).toEqual({ holder: 12, web: 4 });

  // A heartbeat that has no answer is followed by the next, so only a longer silence ends a lease.
  inject({ at: 'pong', on: 'web', fault: 'drop', times: 5 });
  let lost = 0;
  fleet.registry.on('target', ({ link }) => (lost += link === 'lost'));
  await fleet.advance(11_000);
  expect(lost).toBe(0);
  expect((await fleet.push(version(2))).targets).toHaveLength(100);
});
