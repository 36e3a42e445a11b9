import type { Failure } from '../../model/errors.js';
import { listOf } from './participants.js';
import type { RequestOptions } from './request.js';

interface Member {
  readonly name: string;
  /** It knows of a later epoch or generation than the store does. */
  readonly ahead: boolean;
  readonly dismissal: Failure | undefined;
}

export interface Roster {
  readonly members: ReadonlyMap<string, Member>;
  readonly available: ReadonlySet<Member>;
}

/** Why a push timed out while it waited for targets or for members, in words. */
export function explainShortage(registry: string, options: RequestOptions, fleet: Roster): Failure {
  const { minTargets, waitTimeoutMs } = options;
  const { members, available } = fleet;
  const absent = [...members.values()].filter((target) => !available.has(target));
  const names = listOf(absent.map((target) => target.name));
  const message =
    available.size < minTargets
      ? `The push needs ${minTargets} target${minTargets === 1 ? '' : 's'} (minTargets), and ` +
        `${registry} had ${available.size} after ${waitTimeoutMs} ms.${names && ` Not ready: ${names}.`}`
      : `A barrier needs every member, and these were not ready after ${waitTimeoutMs} ms: ${names}.`;
  const ahead = absent.find((target) => target.ahead && !target.dismissal);
  const hint = ahead ? ` ${ahead.name} is ahead of the store, and needs \`rootswap target adopt\`.` : '';
  return { code: 'not-enough-targets', phase: 'begin', message: message + hint };
}
