import { RootswapError } from '../model/errors.js';
import type { PushResult } from '../model/push.js';
import { type Connection, Unanswered } from './connection.js';
import { isPassing, type Link, neverBegan, reasonOf } from './link.js';

export interface Attempt {
  key: string;
  /** Calls `accepted` when the registry has been handed the push. From then on a refusal is the push's own. */
  send(connection: Connection, accepted: () => void): Promise<PushResult>;
  onRetry(reason: string): void;
}

/**
 * Repeats a push's key until an orchestrator says how it ended. Once one may have had the push, only the
 * registry's own answer counts as an outcome: any other failure leaves it unknown.
 */
export async function pushToOutcome(link: Link, { key, send, onRetry }: Attempt): Promise<PushResult> {
  const patience = link.patience();
  let inDoubt = false;
  let reported = false;
  for (;;) {
    let connection: Connection | undefined;
    let acceptedAt: number | undefined;
    try {
      connection = await link.connection();
      return await send(connection, () => (acceptedAt = performance.now()));
    } catch (error) {
      if (error instanceof RootswapError && error.code === 'canary-aborted') throw error;
      const unknown =
        error instanceof Unanswered || (error instanceof RootswapError && error.code === 'outcome-unknown');
      const turnedAway =
        neverBegan(error) || lostStore(error) || (isClosing(error) && (inDoubt || link.hasOthers));
      const retry = unknown || (connection ? turnedAway : isPassing(error));
      if (!retry && acceptedAt !== undefined && !(inDoubt && isNoVerdict(error))) throw error;
      inDoubt ||= unknown;
      if (retry && !link.signal.aborted && (!reported || acceptedAt !== undefined))
        onRetry(reasonOf(error as Error));
      reported = true;
      // A push that ran for a good while after a reconnection has earned the full time again.
      const ranLong = acceptedAt !== undefined && performance.now() - acceptedAt > link.welcome.leaseMs;
      if (ranLong && !lostStore(error)) patience.reset();
      if (retry && (await patience.again())) continue;
      if (!inDoubt) throw link.explain(error);
      throw new RootswapError(
        'outcome-unknown',
        'commit',
        `The push with the key ${key} may or may not have been committed: ${reasonOf(error as Error)}. ` +
          'Push again with that key to learn which, or read the history.',
      );
    }
  }
}

// A push that had begun would fail in a phase of its own.

const lostStore = (error: unknown): boolean =>
  error instanceof RootswapError && error.code === 'store-unavailable' && error.phase === 'store';

const isClosing = (error: unknown): boolean =>
  error instanceof RootswapError && error.code === 'closed' && error.phase === 'close';

/** The registry could not look the key up, which says nothing of an earlier try. */
function isNoVerdict(error: unknown): boolean {
  return (
    !(error instanceof RootswapError) ||
    ['closed', 'store-unavailable', 'limit-exceeded', 'internal'].includes(error.code)
  );
}
