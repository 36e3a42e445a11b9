import { RootswapError } from '../../src/model/errors.js';
import type { PushResult } from '../../src/model/push.js';
import type { Params } from '../../src/protocol/requests.js';
import { Unanswered } from './connection.js';
import { type Live, pause } from './live.js';
import { randomText } from './token.js';

/** After this long the operator has moved on, so a rollback that never began is not begun any more. */
const patienceMs = 60_000;
const retryMs = 300;
/** How far back in history the key is looked for. */
const searchedPushes = 200;

/** The request reached no registry that could say how the key ended. A push that had begun fails in a phase of its own. */
const isNoVerdict = (error: unknown): boolean =>
  error instanceof Unanswered ||
  (error instanceof RootswapError &&
    (['outcome-unknown', 'unreachable', 'not-leader'].includes(error.code) ||
      (error.code === 'closed' && error.phase === 'close') ||
      (error.code === 'store-unavailable' && error.phase === 'store')));

/** The registry could not look the key up, which says nothing of an earlier try. */
const isNoLookup = (error: unknown): error is RootswapError =>
  error instanceof RootswapError &&
  ['closed', 'store-unavailable', 'limit-exceeded', 'internal', 'unauthorized'].includes(error.code);

async function knowsKey(live: Live, registry: string, key: string): Promise<boolean> {
  const { candidate, waiting = [] } = await live.request('status', { registry });
  const history = await live.request('history', { registry, limit: searchedPushes });
  return [candidate, ...waiting, ...history].some((push) => push?.key === key);
}

/** Repeats the rollback's key until an orchestrator says how it ended, as `src/client/outcome.ts` does. */
export async function rollBack(
  live: Live,
  given: Params<'rollback'>,
  onRetry: () => void,
): Promise<PushResult> {
  const { registry } = given;
  const key = randomText(12);
  const params = { ...given, options: { ...given.options, key } };
  let repeated = false;
  for (const startedAt = Date.now(); live.state !== 'signed-out'; await pause(retryMs)) {
    try {
      if (Date.now() - startedAt > patienceMs && !(await knowsKey(live, registry, key))) {
        throw new Error('It did not happen: the orchestrator was out of reach, and has no record of it.');
      }
      return await live.request('rollback', params);
    } catch (error) {
      if (!isNoVerdict(error)) throw repeated && isNoLookup(error) ? new Unanswered(error.message) : error;
      repeated = true;
      onRetry();
    }
  }
  throw new Unanswered('The page was signed out.');
}
