import { setTimeout as sleep } from 'node:timers/promises';
import { deferred } from '../model/clock.js';
import { messageOf } from '../model/errors.js';
import { Unanswered } from './connection.js';
import { isPassing, type Link } from './link.js';

export interface Subscription {
  /** Resolves after a close. Rejects when the orchestrator stays out of reach, or refuses the token. */
  readonly ended: Promise<void>;
  close(): Promise<void>;
}

const storePollMs = 250;

/** Follows a registry's events across reconnections. */
export async function subscribe(
  link: Link,
  registry: string,
  listener: (event: unknown) => void,
): Promise<Subscription> {
  const closer = new AbortController();
  const { signal } = closer;
  const started = deferred();
  const patience = link.patience(signal);
  let flowed = false;

  const onEvent = (event: unknown): void => {
    if (signal.aborted) return;
    if ((event as { type: string }).type !== 'subscribed') return listener(event);
    patience.reset();
    started.resolve();
    const resumed = flowed;
    flowed = true;
    if (resumed) listener({ type: 'resumed', data: null });
  };
  const follow = async (): Promise<void> => {
    for (;;) {
      try {
        return await (await link.connection()).request('subscribe', { registry }, { onEvent, signal });
      } catch (error) {
        // An orchestrator that waits for its database is not out of reach, however long that takes.
        if (flowed && isPassing(error) && messageOf(error).includes('store is unavailable')) {
          await sleep(storePollMs, undefined, { signal: AbortSignal.any([signal, link.signal]) }).catch(
            () => {},
          );
          patience.reset();
        }
        if ((error instanceof Unanswered || isPassing(error)) && (await patience.again())) continue;
        if (flowed && (signal.aborted || link.signal.aborted)) return;
        throw link.explain(error);
      }
    }
  };
  const ended = follow();
  await Promise.race([started.promise, ended]);
  return { ended, close: () => (closer.abort(), ended.catch(() => {})) };
}
