import type { WaitReason } from '../../../machines/push-queue.js';
import type { Failure } from '../../model/errors.js';
import { listOf } from '../../model/list.js';

interface Member {
  readonly name: string;
  /** It knows of a later epoch or generation than the store does. */
  readonly ahead: boolean;
  readonly dismissal: Failure | undefined;
}

export interface Roster {
  readonly members: ReadonlyMap<string, Member>;
  readonly connected: ReadonlySet<Member>;
  readonly available: ReadonlySet<Member>;
  readonly catchingUp: ReadonlySet<Member>;
}

interface Wait {
  /** Null until the scheduler has looked at the push. */
  waitsFor: WaitReason | null;
  minTargets: number;
  waitTimeoutMs: number;
}

const named = (targets: Iterable<Member>): string => listOf(Array.from(targets, ({ name }) => name));
const outside = ({ members }: Roster, ready: ReadonlySet<Member>): Member[] =>
  [...members.values()].filter((target) => !ready.has(target));

/** Finishes "The push waits …". `underWay` is the generation of the candidate, if there is one. */
export function describeWait({ waitsFor, minTargets }: Wait, fleet: Roster, underWay?: number): string {
  switch (waitsFor) {
    case 'targets':
      return `for ${minTargets} target${minTargets === 1 ? '' : 's'} (minTargets), with ${fleet.available.size} ready`;
    case 'members':
      return `for every member, as its barrier needs. Not ready: ${named(outside(fleet, fleet.available))}`;
    case 'doubt':
      return 'for the broken registry to recover';
    case 'catch-ups':
      return `for ${named(fleet.catchingUp)} to catch up`;
    case 'push':
      return underWay ? `for generation ${underWay} to be committed or discarded` : 'behind an earlier push';
    case null:
      return 'for its turn';
  }
}

/** What stands in the way of a push at the moment that it times out. */
export function explainTimeout(registry: string, wait: Wait, fleet: Roster, underWay?: number): Failure {
  const { waitsFor, minTargets, waitTimeoutMs } = wait;
  if (waitsFor === 'targets' || waitsFor === 'members')
    return explainShortage(registry, wait, fleet, fleet.available);
  // Targets that are busy with a push or a catch-up are not missing.
  if (fleet.connected.size < minTargets) return explainShortage(registry, wait, fleet, fleet.connected);
  const message = `The push did not begin in ${waitTimeoutMs} ms (waitTimeoutMs). It was waiting ${describeWait(wait, fleet, underWay)}.`;
  return { code: 'timeout', phase: 'begin', message };
}

function explainShortage(
  registry: string,
  wait: Wait,
  fleet: Roster,
  available: ReadonlySet<Member>,
): Failure {
  const { minTargets, waitTimeoutMs } = wait;
  const absent = outside(fleet, available);
  const names = named(absent);
  const message =
    available.size < minTargets
      ? `The push needs ${minTargets} target${minTargets === 1 ? '' : 's'} (minTargets), and ` +
        `${registry} had ${available.size} after ${waitTimeoutMs} ms.${names && ` Not ready: ${names}.`}`
      : `A barrier needs every member, and these were not ready after ${waitTimeoutMs} ms: ${names}.`;
  const ahead = absent.find((target) => target.ahead && !target.dismissal);
  const hint = ahead ? ` ${ahead.name} is ahead of the store, and needs \`rootswap target adopt\`.` : '';
  return { code: 'not-enough-targets', phase: 'begin', message: message + hint };
}
