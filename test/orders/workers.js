import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { expect, onTestFinished } from 'vitest';
import { ProcessGroup } from '../../src/os/process-group.ts';
import { systemTable } from '../../src/os/process-table.ts';

export const skipPython =
  process.platform === 'win32' ||
  (process.env.ROOTSWAP_NO_SKIP !== '1' && spawnSync('python3', ['--version']).error !== undefined);
if (skipPython) console.warn('Skipping the tests that need python3 on a POSIX system.');

export const entryOf = async (pid) => (await systemTable()).find((entry) => entry.pid === pid && !entry.dead);
export const groupOf = async (pid) =>
  (await systemTable()).filter(({ group, dead }) => group === pid && !dead);

/** Whether each process of the group is stopped. */
export const stillness = async (pid) => (await groupOf(pid)).map(({ stopped }) => stopped);

/** Kills the group that `pid` leads when the test ends. */
export async function endWithTest(pid) {
  const leader = await entryOf(pid);
  onTestFinished(() => new ProcessGroup(leader).end(0));
}

/** A shell script in a process group of its own. Resolves to its id once the group has `size` members. */
export async function startWorker(script = 'sleep 100 & wait', { size = 2, args = [] } = {}) {
  const child = spawn('sh', ['-c', script, ...args], { detached: true, stdio: 'ignore' });
  await once(child, 'spawn');
  await endWithTest(child.pid);
  await expect.poll(() => groupOf(child.pid)).toHaveLength(size);
  return child.pid;
}
