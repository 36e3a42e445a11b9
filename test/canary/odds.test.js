// How often trials reach each verdict. `npm run odds` runs 2,000 a row, and prints the table of docs/canary-judge.md.
import { afterAll, describe, expect, test } from 'vitest';
import { runTrial } from './odds.js';

const full = process.env.MODE === 'full';
const trials = full ? 2000 : 20;

const uniform = (dice) => dice.between(1, 1e9) / 1e9;
/** Pareto, from 5 ms, with no finite variance: 1 in 20 takes over 60 ms, and 1 in 1,000 over 1.5 s. */
const heavyTailed = (dice) => 5 / uniform(dice) ** (1 / 1.2);
/** 5,000 users, of whom the busiest 50 make a tenth of the calls. */
const users = (dice) => () => Math.floor(5000 * uniform(dice) ** 2);
const someUsers = (dice, chance) => Array.from({ length: 5001 }, () => dice.chance(chance));

const failing = (active, candidate) => (dice) => ({
  outcome: ({ tried }) => ({ ms: 5, fails: dice.chance(tried ? candidate : active) }),
});

function stickyUsers(dice) {
  const doomed = someUsers(dice, 0.02);
  return { keyOf: users(dice), outcome: ({ key }) => ({ ms: 5, fails: doomed[key] }) };
}

/** 200 users, so that the first step has about ten. */
const fewUsers = (dice) => () => dice.between(1, 200);
const fewStickyUsers = (dice) => ({
  keyOf: fewUsers(dice),
  outcome: ({ key }) => ({ ms: 5, fails: key <= 10 }),
});

function outage(dice) {
  const fromMs = dice.between(1000, 15_000);
  const isDown = (atMs) => atMs >= fromMs && atMs < fromMs + 3000;
  return { outcome: ({ atMs }) => ({ ms: isDown(atMs) ? 1000 : 5, fails: isDown(atMs) }) };
}

const heavyTail = (dice) => ({ outcome: () => ({ ms: heavyTailed(dice), fails: false }) });

function everything(dice) {
  const [sticky, down] = [stickyUsers(dice), outage(dice)];
  const outcome = (operation) => ({
    ms: heavyTailed(dice) + down.outcome(operation).ms,
    fails: sticky.outcome(operation).fails || down.outcome(operation).fails,
  });
  return { keyOf: sticky.keyOf, outcome };
}

function failingUsers(dice) {
  const doomed = someUsers(dice, 0.1);
  return { keyOf: users(dice), outcome: ({ key, tried }) => ({ ms: 5, fails: tried && doomed[key] }) };
}

const slower = (dice) => ({
  outcome: ({ tried }) => ({ ms: dice.between(2, 19) + (tried ? 50 : 0), fails: false }),
});

const rows = [];
afterAll(() => full && console.log(rows.join('\n')));

/** The shares of trials that passed and that were rejected, and the candidate's median calls to the verdict. */
function oddsOf(name, world) {
  const runs = Array.from({ length: trials }, (_, index) => runTrial(index + 1, world));
  const shareOf = (...verdicts) => runs.filter(({ verdict }) => verdicts.includes(verdict)).length / trials;
  const [passed, open] = [shareOf('passed'), shareOf('inconclusive')];
  const rejected = shareOf('errors', 'slowness', 'stall', 'crash');
  const calls = runs.map(({ calls }) => calls).sort((a, b) => a - b)[trials / 2];
  const shown = [rejected, passed, open].map((share) => `${Number((100 * share).toFixed(2))}%`);
  rows.push(`| ${[name, ...shown, calls.toLocaleString('en')].join(' | ')} |`);
  return { passed, rejected, calls };
}

describe(
  'identical code is rejected in at most 1 trial in 100',
  { timeout: full ? 3_600_000 : undefined },
  () => {
    test.each([
      ['1% of calls fail', failing(0.01, 0.01)],
      ['2% of users always fail', stickyUsers],
      ['10 of only 200 users always fail', fewStickyUsers],
      ['An outage of 3 s fails and slows every call', outage],
      ['Heavy-tailed latency', heavyTail],
      ['Heavy-tailed latency, and only 200 users', (dice) => ({ ...heavyTail(dice), keyOf: fewUsers(dice) })],
      ['Failing users, the outage and that latency together', everything],
    ])('%s', (name, world) => {
      const { passed, rejected } = oddsOf(name, world);
      // A short run cannot tell 1% from one unlucky trial.
      expect(rejected).toBeLessThanOrEqual(Math.max(0.01, 1 / trials));
      expect(passed).toBeGreaterThan(0.8);
    });
  },
);

describe('worse code is thrown out', { timeout: full ? 3_600_000 : undefined }, () => {
  test.each([
    ['Always fails', failing(0, 1), 3],
    ['Fails 10% of calls, against none', failing(0, 0.1), 40],
    ['Fails 10% of calls, against 1%', failing(0.01, 0.1), 100],
    ['Fails for 10% of users, against none', failingUsers, 60],
    ['Is 50 ms slower, against 2 to 19 ms', slower, 3],
  ])('%s', (name, world, mostCalls) => {
    const { rejected, calls } = oddsOf(name, world);
    expect(rejected).toBeGreaterThan(0.99);
    expect(calls).toBeLessThanOrEqual(mostCalls);
  });

  test('Fails 2% of calls, against 1%, which is at the edge of what a trial looks for', () => {
    expect(oddsOf('Fails 2% of calls, against 1%', failing(0.01, 0.02)).passed).toBeLessThan(0.1);
  });
});
