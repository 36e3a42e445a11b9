// The orchestrator's side of a trial, with reports written by hand and a clock that the test moves.
import { expect, test } from 'vitest';
import { checkCanary } from '../../src/model/canary-options.ts';
import { bucketOf } from '../../src/model/latency.ts';
import { Signer, Verifier } from '../../src/protocol/keys.ts';
import { permitStatement } from '../../src/protocol/trial.ts';
import { Trial } from '../../src/orchestrator/trial/trial.ts';
import { createParts, manifestOf } from '../push/parts.js';

const scope = { storeId: 'store', epoch: 1, registry: 'shop' };
const signer = new Signer(new Uint8Array(32));

const side = ({ calls = 0, errors = 0, ms = 1, failedKeys } = {}) => ({
  calls,
  errors,
  slow: 0,
  latency: [[bucketOf(ms), calls]],
  totalMs: calls * ms,
  judged: { units: calls, errors, slow: 0 },
  failedKeys,
});

/** A trial that is measuring. `report` speaks for a target, by default under its last permit. */
function measuring(names, options = {}) {
  const { clock } = createParts();
  const permits = Object.fromEntries(names.map((name) => [name, []]));
  const triers = Object.fromEntries(
    names.map((name) => [name, { name, incarnation: name, permit: (permit) => permits[name].push(permit) }]),
  );
  const told = [];
  const trial = new Trial(
    { clock, random: (length) => Buffer.alloc(length, 7), scope, signer, traffic: { tried() {} } },
    {
      settings: checkCanary(options),
      turn: 1,
      generation: 2,
      active: 1,
      manifest: manifestOf(2),
      tell: (event) => told.push(event),
      announce() {},
    },
    Object.values(triers),
  );
  let seq = 0;
  const report = (name, { active, candidate, ...more }) => {
    const { round, share } = permits[name].at(-1);
    const sides = { active: side(active), candidate: side(candidate) };
    trial.receive(triers[name], {
      turn: 1,
      seq: ++seq,
      round,
      share,
      stallMs: 0,
      errors: [],
      ...sides,
      ...more,
    });
  };
  trial.measure();
  return {
    trial,
    clock,
    permits,
    told,
    report,
    shares: () => names.map((name) => permits[name].at(-1).share),
  };
}

/** A trial of `a` and `b` in which both have a share of 25%. */
function wide() {
  const parts = measuring(['a', 'b']);
  parts.trial.beginStep(0, 5);
  parts.report('a', { candidate: { calls: 10 } });
  parts.trial.beginStep(1, 25);
  expect(parts.shares()).toEqual([25, 25]);
  return parts;
}

test('a permit is signed for one process and one share', () => {
  const { signature, ...terms } = wide().permits.a.at(-1);
  const holds = (incarnation, changes) =>
    new Verifier(signer.publicKey).verify(
      permitStatement(scope, incarnation, { ...terms, ...changes }),
      signature,
    );
  expect([holds('a'), holds('b'), holds('a', { share: 50 })]).toEqual([true, false, false]);
});

test("the limits come from the active code's own durations and stalls", () => {
  const { trial, clock, report, told, permits } = measuring(['a']);
  report('a', { active: { calls: 19, ms: 16 }, stallMs: 400 });
  clock.increment(60_000);
  expect(told).toEqual([]);
  report('a', { active: { calls: 1 } });
  clock.increment(250);
  expect(told).toEqual([{ type: 'measured' }]);
  trial.beginStep(0, 5);
  expect(permits.a.at(-1)).toMatchObject({ slowMs: 32, maxStallMs: 1200 });
});

test('the first step moves away from a target whose traffic has stopped', () => {
  const { trial, clock, report, shares } = measuring(['a', 'b']);
  report('b', { active: { calls: 100 } });
  trial.beginStep(0, 5);
  report('a', { active: { calls: 500 } });
  expect(shares()).toEqual([0, 5]);
  clock.increment(6000);
  report('a', { active: { calls: 1 } });
  expect(shares()).toEqual([5, 0]);
});

test('a share that an operator sets stays on one target until the candidate has worked there', () => {
  const { trial, report, shares } = measuring(['a', 'b']);
  trial.beginStep(2, 80);
  report('a', { candidate: { calls: 9 } });
  expect(shares()).toEqual([80, 0]);
  report('a', { candidate: { calls: 1 } });
  expect(shares()).toEqual([80, 80]);
});

test('a report counts once, and a late one cannot pass the next step but can fail it', () => {
  const { trial, report, told, permits } = wide();
  const { round } = permits.a.find(({ share }) => share === 5);
  report('a', { round, share: 5, candidate: { calls: 1000 } });
  report('a', { seq: 2, candidate: { calls: 1000 } });
  expect(trial.status().candidate.calls).toBe(1010);
  expect(told).toEqual([]);
  report('a', { round, share: 5, candidate: { calls: 5, errors: 5 } });
  expect(told).toEqual([{ type: 'failed', fault: 'errors', target: 'a' }]);
});

test('keys that fail on several targets count once', () => {
  const { report, told } = wide();
  const failing = (...failedKeys) => ({ candidate: { calls: 3, errors: 3, failedKeys } });
  report('a', failing(1, 2, 3));
  report('b', failing(1, 2, 3));
  expect(told).toEqual([]);
  report('b', failing(4, 5, 6));
  expect(told).toMatchObject([{ type: 'failed' }]);
});

test("a target's pause is overruled by the fleet's evidence, but not again and again", () => {
  const { report, told, permits } = wide();
  report('a', { active: { calls: 3000, errors: 300 }, candidate: { calls: 1000, errors: 100 } });
  const pause = () => report('b', { candidate: { calls: 6, errors: 6 }, paused: 'errors' });
  const failures = () => told.filter(({ type }) => type === 'failed');
  const before = permits.b.length;
  pause();
  expect(permits.b.slice(before)).toMatchObject([{ share: 25 }]);
  expect(failures()).toEqual([]);
  pause();
  expect(failures()).toEqual([{ type: 'failed', fault: 'errors', target: 'b' }]);
});

test("a long trial's timeline and errors stay short, and lose no call", () => {
  const { trial, clock, report } = wide();
  for (let second = 0; second < 1800; second++) {
    const location = { file: 'gone.js', line: 4, column: 1 };
    const errors = [
      { message: `Order ${second} is odd.`, count: 1 },
      { message: `No user ${second}.`, count: 1, location },
    ];
    report('a', { active: { calls: 3 }, candidate: { calls: 1 }, errors });
    clock.increment(1000);
  }
  trial.end();
  const { timeline, errors } = trial.result('aborted', null);
  expect(timeline.length).toBeLessThanOrEqual(60);
  expect(timeline.reduce((sum, { candidate }) => sum + candidate.calls, 0)).toBe(1810);
  expect(errors).toHaveLength(8);
  expect(errors[0]).toMatchObject({ message: 'No user 0.', count: 1800 });
});
