import { describe, expect, it } from 'vitest';
import { createActor, createMachine } from 'xstate';
import { Coverage, createFleet, explore, scriptedEngine, simulate } from '../../src/testing/index.ts';
import { finish } from '../support/launch.js';
import { fleetOf, version } from './support.js';

describe('a simulated fleet', () => {
  it('names what is wrong with its input', async () => {
    const { fleet, inject } = await fleetOf({ a: {} });
    expect(() => inject({ at: 'swop', fault: 'drop' })).toThrow(/Nothing crosses at "swop".*swap/);
    expect(() => inject({ at: 'store.commit', fault: 'drop' })).toThrow(
      /no fault of store.commit.*lose-reply/,
    );
    expect(() => fleet.addTarget('b', { onLeaseLost: 'wait' })).toThrow("'serve' or 'hold'");
    await expect(createFleet({ orchestrator: 2 })).rejects.toThrow('Did you mean orchestrators?');
    await expect(simulate({ seeds: 0 })).rejects.toThrow('seeds must be');
    await expect(fleet.until(() => false, 100)).rejects.toThrow('within 100 ms of virtual time');
    await expect(Promise.all([fleet.advance(1), fleet.advance(1)])).rejects.toThrow('one call at a time');
    expect(() => fleet.recording()).toThrow('record: true');
  });

  it("rejects with the error of a rule's function, which the code under test never sees", async () => {
    const { fleet, inject } = await fleetOf({ a: {} });
    inject({ at: 'swap', fault: () => 'lose-reply' });
    await expect(fleet.push(version(2))).rejects.toThrow('"lose-reply" is no fault of swap');
  });

  it('leaves the old code and its state in place when a migration throws', async () => {
    const { fleet, a, b } = await fleetOf({ a: {}, b: {} });
    const refused = fleet.push(version(2, { state: 2, fails: 'migrate' }));
    await expect(refused).rejects.toMatchObject({ code: 'migration-failed' });
    await fleet.heal();
    expect([a, b].map(({ agent }) => agent.module('app').version())).toEqual([1, 1]);
  });

  it('says which target keeps it from converging', async () => {
    const { fleet } = await fleetOf({});
    const engine = () => ({ ...scriptedEngine(), prepare: () => Promise.reject(new Error('No memory.')) });
    await fleet.join('weak', { engine });
    await expect(fleet.heal()).rejects.toThrow(/^P3 .* weak runs generation null, not 1/);
  });
});

describe('paths', () => {
  const door = createMachine({
    id: 'door',
    initial: 'shut',
    states: {
      shut: { on: { open: 'open', lock: 'locked' } },
      open: { after: { 500: 'shut' } },
      locked: { on: { pick: 'open' } },
    },
  });
  const events = () => ({ open: { type: 'open' }, lock: { type: 'lock' } });

  it('take every transition that the events allow, and coverage names the rest', () => {
    const coverage = new Coverage([door]);
    const paths = explore(door, { events }).paths();
    expect(paths.map((steps) => steps.map(({ name }) => name))).toEqual([['open', 'after 500'], ['lock']]);
    for (const steps of paths) {
      const actor = createActor(door, { inspect: coverage.inspect }).start();
      for (const { event, state } of steps) {
        actor.send(event);
        expect(actor.getSnapshot().value).toBe(state.value);
      }
      actor.stop();
    }
    expect(coverage.missing()).toEqual(['door.locked on pick']);
  });

  it('are refused for a chart with too many states', () => {
    expect(() => explore(door, { events, limit: 1 })).toThrow('door has over 1 states');
  });
});

it('npm run simulate runs the seeds that it is asked for', async () => {
  const run = (...args) => finish(['scripts/simulate.mjs', ...args]);
  const [ran, refused] = await Promise.all([run('3', '--from', '7'), run('many')]);
  expect(ran).toMatchObject({ code: 0, text: expect.stringContaining('Seeds 7 to 9: 0 failed.') });
  expect(refused).toMatchObject({ code: 2, text: expect.stringContaining('"many" is not a whole number') });
});
