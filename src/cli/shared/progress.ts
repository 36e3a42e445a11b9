import { setTimeout as sleep } from 'node:timers/promises';
import type { PushProgress } from '../../client/index.js';
import type { RemoteRegistry } from '../../client/registry.js';
import { note, style, type Text, transient, warn } from './output.js';
import type { TrialView } from './trial-view.js';
import { count, duration, size } from './words.js';

/** A larger fleet gets a counter, and lines only for the targets that went wrong. */
const mostListed = 10;
const queuePollMs = 2000;

const step = (name: string, ...parts: Text[]): void => note(style('cyan', name.padEnd(9)), ...parts);

/** Without `detailed`, it says only why a push is taking long. */
export function showProgress(detailed: boolean, trial?: TrialView): (progress: PushProgress) => void {
  let targets = 0;
  let answered = 0;
  let retried: string | undefined;
  return ({ type, data }) => {
    if (type === 'canary') return trial?.update(data);
    trial?.stop();
    if (type === 'retry') {
      // While a store is down, the same answer comes every second.
      const line = `Asking again how the push ${data.key} ended: ${data.reason}`;
      return line === retried ? undefined : warn((retried = line));
    }
    if (type === 'phase' && data.phase === 'begin') {
      return step('wait', `for ${count(data.targets, 'target')}`);
    }
    if (!detailed) return;
    switch (type) {
      case 'built':
        return step('build', `${count(data.modules, 'module')} in ${duration(data.ms)}`);
      case 'upload':
        if (data.sentBytes < data.bytes)
          return transient(`upload   ${size(data.sentBytes)} of ${size(data.bytes)}`);
        return step('upload', `${count(data.artifacts, 'artifact')}, ${size(data.bytes)}`);
      case 'phase':
        [targets, answered] = [data.targets, 0];
        return step(
          data.phase,
          data.phase === 'commit' ? `generation ${data.generation}` : count(targets, 'target'),
        );
      case 'progress': {
        const good = ['prepared', 'held', 'swapped'].includes(data.step);
        if (good && targets > mostListed)
          return transient(`         ${++answered} of ${targets} ${data.step}`);
        return step('', data.target, ' ', style(good ? 'green' : 'red', data.step));
      }
    }
  };
}

/** A push that stands behind another, whose canary may last half an hour, gets no event until its turn. */
export async function showWaits(registry: RemoteRegistry, key: string, signal: AbortSignal): Promise<void> {
  let shown: string | undefined;
  for (;;) {
    await sleep(queuePollMs, undefined, { signal });
    const { candidate, waiting = [] } = await registry.status();
    if (signal.aborted || candidate?.key === key) return;
    const { waitsFor, reason } = waiting.find((push) => push.key === key) ?? {};
    // The wait for targets has an event of its own.
    if (!waitsFor || waitsFor === 'targets' || reason === shown) continue;
    step('wait', (shown = reason!));
  }
}
