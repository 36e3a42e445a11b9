// Whole trials on made-up traffic. The targets' and the orchestrator's trials are the real ones, on a virtual clock.
// Only the statecharts and the wire between them are left out, so that thousands of trials take minutes.
// They are the built ones, which Node runs several times faster than the test runner does.
import { Trial as TargetTrial } from '../../dist/src/agent/trial/trial.js';
import { Trial } from '../../dist/src/orchestrator/trial/trial.js';
import { Dice } from '../../dist/src/testing/dice.js';

const steps = [5, 25, 50];
const stepMs = 5000;
const timeoutMs = 1_800_000;
const beatMs = 100;
const callsInBeat = 25;
const targetCount = 2;
const nothing = () => {};

function virtualClock() {
  const timers = new Set();
  let now = 0;
  return {
    now: () => now,
    wall: () => now,
    setTimeout(run, ms) {
      const timer = { run, at: now + ms };
      timers.add(timer);
      return timer;
    },
    clearTimeout: (timer) => timers.delete(timer),
    advance(ms) {
      now += ms;
      for (const timer of [...timers]) if (timer.at <= now && timers.delete(timer)) timer.run();
    },
  };
}

/** Messages go through `post`, so that neither end is called from within its own step. */
function targetOf(name, settings, post, receive) {
  const parts = {
    settings,
    engine: {},
    roots: { try: () => ({}) },
    slot: {},
    gate: {},
    handles: { reset: nothing },
    heartbeat: { hasLease: true },
    link: { send: (report) => post(() => receive(target, report)) },
    send: () => target.trial.pause(),
  };
  const target = {
    name,
    permit: (permit) => post(() => (target.trial ??= new TargetTrial(parts, permit)).apply(permit)),
  };
  return target;
}

/**
 * Runs one trial to its end. `world(dice)` gives `keyOf()`, if operations have keys, and `outcome(operation)`,
 * which says how long an operation takes and whether it fails.
 */
export function runTrial(seed, world) {
  const dice = new Dice(seed);
  const { keyOf, outcome } = world(dice);
  const clock = virtualClock();
  const random = dice.bytes;
  const mail = [];
  const post = (deliver) => mail.push(deliver);
  const targets = Array.from({ length: targetCount }, (_, index) =>
    targetOf(`web-${index}`, { clock, random }, post, (from, report) => trial.receive(from, report)),
  );
  let [step, stepAt, passing, verdict] = [-1, 0, false, undefined];

  function nextStep() {
    [step, stepAt, passing] = [step + 1, clock.now(), false];
    if (step === steps.length) verdict = 'passed';
    else trial.beginStep(step, steps[step]);
  }
  function tell(event) {
    if (event.type === 'measured') nextStep();
    else if (event.type === 'judged') passing = event.passing;
    else verdict ??= event.fault;
  }
  const trial = new Trial(
    { clock, random, scope: {}, signer: { sign: () => '' }, traffic: { tried: nothing } },
    {
      settings: { steps, stepMs },
      turn: 1,
      active: 1,
      generation: 2,
      manifest: { digest: `${seed}` },
      tell,
      announce: nothing,
    },
    targets,
  );
  const deliver = () => {
    while (mail.length > 0) mail.shift()();
  };

  let calls = 0;
  trial.measure();
  deliver();
  while (!verdict && clock.now() < timeoutMs) {
    for (let left = callsInBeat; left > 0 && !verdict; left--) {
      const key = keyOf?.();
      const { side, end } = dice.pick(targets).trial.begin({ key });
      const { ms, fails } = outcome({ key, tried: side === 'candidate', atMs: clock.now() });
      if (side === 'candidate') calls++;
      end({ ms, error: fails ? { message: 'Failed.' } : undefined });
      deliver();
    }
    clock.advance(beatMs);
    deliver();
    if (!verdict && passing && clock.now() - stepAt >= stepMs) nextStep();
  }
  return { verdict: verdict ?? 'inconclusive', calls };
}
