import { expect, test } from 'vitest';
import { fleet } from '../support/fleet.js';
import { converged, full, long, patient, report, start, workload } from './support.js';

test('a rollback passes a frozen target, which catches up when it thaws', long, async () => {
  const size = full ? 20 : 3;
  // The lease is too long to be what ends the wait.
  const { registry, url, token } = await fleet({ leaseMs: 600_000 });
  const stamped = workload();
  const frozen = await start('target', { url, token, name: 'frozen', loops: 0 });
  const others = await start('target', { url, token, name: 'web', agents: size - 1, loops: 0 });
  for (const stamp of [1, 2]) await registry.push(stamped(stamp), { minTargets: size });

  frozen.child.kill('SIGSTOP');
  const { behind, warnings, restores, timings } = await registry.rollback({ prepareTimeoutMs: 600_000 });
  expect({ restores, warnings }).toEqual({ restores: 1, warnings: [] });
  expect(behind).toContain('frozen-0');
  await converged([others], 1);
  frozen.child.kill('SIGCONT');
  await converged([frozen], 1);
  await expect.poll(() => registry.status().state, patient).toBe('ready');
  report({ targets: size, behind, rollbackMs: timings.total });
});
