// Trials under faults. The fleet checks every operation against the permits that the wire has carried.
import { describe, expect, it } from 'vitest';
import { Violation } from '../../src/testing/index.ts';
import { failureOf } from '../support/fleet.js';
import { begin, fleetOf, version } from './support.js';

const leaseMs = 10_000;

/** A fleet in which generation 2 has half of the operations of `web`. */
async function onTrial(options) {
  const { fleet, web, inject } = await fleetOf({ web: {} }, options);
  /** Runs 100 operations, and gives the generations that served them. */
  async function served() {
    const before = fleet.facts.triedOperations;
    for (let n = 0; n < 100; n++) web.run.serving.call();
    await fleet.advance(100);
    const tried = fleet.facts.triedOperations - before;
    return [...(tried < 100 ? [web.generation] : []), ...(tried > 0 ? [2] : [])];
  }
  const outcome = begin(fleet, version(2), { canary: { steps: [50], manual: true } });
  for (let left = 100; left > 0 && !(await served()).includes(2); left--);
  expect(await served()).toEqual([1, 2]);
  return { fleet, web, inject, served, outcome };
}

/** Freezes a target beyond its lease. The first thing that it finds on waking is 50 calls. */
function wakeToCalls(fleet, target) {
  const { life, serving } = target.run;
  target.freeze(2 * leaseMs);
  fleet.simulation.time.after(0, () => Array.from({ length: 50 }, () => serving.call()), life);
  return fleet.advance(2 * leaseMs + 10);
}

describe('a trial ends with the old code serving', () => {
  it.each([
    ['crashes', 100, (leader) => leader.crash()],
    ['stops', 3000, (leader) => leader.stop()],
    ['loses power', leaseMs, (leader) => leader.crash({ silently: true })],
    ['freezes', leaseMs, (leader) => leader.freeze(3 * leaseMs)],
    ['is cut off', leaseMs, (leader) => leader.isolate()],
  ])('when the orchestrator %s', async (_, withinMs, lose) => {
    for (const orchestrators of [1, 2]) {
      const { fleet, served } = await onTrial({ orchestrators });
      lose(fleet.leader);
      await fleet.advance(withinMs);
      expect(await served()).toEqual([1]);
      await fleet.advance(3 * leaseMs);
      await fleet.heal();
      expect(await served()).toEqual([1]);
      expect(fleet.registry.status()).toMatchObject({ generation: 1, candidate: null });
    }
  });

  it('when the target wakes from a freeze that outlasted its lease, before it has heard anything', async () => {
    const { fleet, web, served } = await onTrial();
    const before = fleet.facts.triedOperations;
    await wakeToCalls(fleet, web);
    expect(fleet.facts.triedOperations).toBe(before);
    await fleet.heal();
    expect(await served()).toEqual([1]);
  });

  it('and an earlier permit that arrives again does not undo a share of 0', async () => {
    const { fleet, inject, served } = await onTrial();
    inject({ at: 'trial', fault: 'repeat', ms: 2000 });
    await fleet.until(fleet.registry.canary.set(90));
    await fleet.advance(100);
    await fleet.until(fleet.registry.canary.set(0));
    await fleet.advance(3000);
    expect(await served()).toEqual([1]);
  });
});

describe('the simulator catches an agent that runs the candidate', () => {
  /** Makes the agent's chart deaf to these events. */
  function ignore({ run }, ...types) {
    const { actor } = run.runtime;
    const send = actor.send.bind(actor);
    actor.send = (event) => void (types.includes(event.type) || send(event));
  }

  async function violationOf(served) {
    const violation = await failureOf(served());
    expect(violation).toBeInstanceOf(Violation);
    return violation.message;
  }

  it('after its discard', async () => {
    const { fleet, web, served } = await onTrial();
    ignore(web, 'discard');
    await fleet.until(fleet.registry.canary.abort());
    await fleet.advance(100);
    expect(await violationOf(served)).toMatch(/^P2 .* web ran an operation on candidate 2 after its discard/);
  });

  it('after it has lost the orchestrator', async () => {
    const { fleet, web, served } = await onTrial();
    ignore(web, 'disconnected');
    fleet.leader.crash();
    await fleet.advance(100);
    expect(await violationOf(served)).toMatch(/^P2 .* after the link of its permit was lost/);
  });

  it('after its lease', async () => {
    const { fleet, web } = await onTrial();
    Object.defineProperty(web.run.runtime.heartbeat, 'hasLease', { value: true });
    const woken = () => wakeToCalls(fleet, web);
    expect(await violationOf(woken)).toMatch(/^P2 .* after its lease ran out/);
  });

  it('at a share of 0', async () => {
    const { fleet, web, served } = await onTrial();
    ignore(web, 'permit');
    await fleet.until(fleet.registry.canary.set(0));
    await fleet.advance(100);
    expect(await violationOf(served)).toMatch(/^P2 .* at a share of 0/);
  });
});

it('a promotion does not wait for a target that is still loading the candidate, which then catches up', async () => {
  const { fleet, web, inject, outcome } = await onTrial();
  await fleet.join('late');
  inject({ at: 'prepared', fault: 'delay', ms: 3000 });
  await fleet.until(fleet.registry.evict('web'));
  fleet.remove(web);
  await fleet.advance(500);
  await fleet.until(fleet.registry.canary.promote());
  expect(await fleet.until(outcome)).toMatchObject({ generation: 2, targets: [] });
  await fleet.heal();
  expect(fleet.targets.map(({ generation }) => generation)).toEqual([2]);
});
