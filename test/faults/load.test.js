import { expect, test } from 'vitest';
import { fleet } from '../support/fleet.js';
import { checkCalls, converged, full, long, report, start, workload } from './support.js';

async function swapUnderLoad(swaps, options) {
  const { registry, url, token } = await fleet();
  const targets = await Promise.all(['a', 'b', 'c'].map((name) => start('target', { url, token, name })));
  const stamped = workload();
  const stamps = Array.from({ length: swaps + 1 }, (_, index) => index + 1);
  for (const stamp of stamps) {
    expect((await registry.push(stamped(stamp), { minTargets: 3, ...options })).targets).toHaveLength(3);
    await converged(targets, stamp);
  }
  const calls = await checkCalls(targets, stamps);
  const spans = (await Promise.all(targets.map(({ ask }) => ask('seen')))).map(({ spans }) => spans);
  const overlaps = stamps
    .slice(1)
    .filter((stamp) => spans.some((old) => spans.some((next) => old[stamp - 1].ended > next[stamp].began)));
  report({ swaps, ...options, calls, overlaps: overlaps.length });
  return overlaps;
}

test('three loaded processes swap all 200 modules with no failed or torn call', long, async () => {
  // Old and new do overlap here, which shows that the next test's measure can fail.
  expect(await swapUnderLoad(full ? 40 : 10)).not.toEqual([]);
});

test('under barriers, no operation on old code overlaps one on new, in any process', long, async () => {
  expect(await swapUnderLoad(full ? 50 : 10, { barrier: true })).toEqual([]);
});
