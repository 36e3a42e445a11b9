import type { SnapshotFrom } from 'xstate';
import type { targetMachine } from '../../../machines/target.js';
import type { TargetStatus } from '../../model/api.js';
import type { Failure } from '../../model/errors.js';
import type { Report } from '../../protocol/messages.js';

export type TargetSnapshot = SnapshotFrom<typeof targetMachine>;

const stateOf = (region: string | object): string =>
  typeof region === 'string' ? region : Object.keys(region)[0]!;

/** What users see of a target: its statechart, and the last report of its agent. */
export function statusOf(snapshot: TargetSnapshot, engine: string, report: Report | undefined): TargetStatus {
  const { code, link } = snapshot.value;
  const { name, root, failure } = snapshot.context;
  const why = typeof code === 'object' && 'broken' in code && stateOf(code.broken!);
  const { held = false, pins = 0, draining = [], counts = [], trouble } = report ?? {};
  return {
    name,
    state: stateOf(code) as TargetStatus['state'],
    link: link === 'connected' || link === 'handshaking' ? link : 'lost',
    generation: root?.generation ?? null,
    engine,
    ...(why && { reason: why === 'inDoubt' ? 'in-doubt' : (why as 'failed' | 'ahead') }),
    ...(why && why !== 'inDoubt' && failure && { failure: failure as Failure }),
    ...(trouble && { trouble }),
    held,
    pins,
    draining,
    counts,
  };
}

/** Equal for two statuses whose difference is worth no `target` event, such as call counts and ages. */
export function newsOf({ state, link, generation, reason, held, draining, trouble }: TargetStatus): string {
  const drains = draining.map(({ generation, count }) => `${generation}:${count}`).join();
  return [state, link, generation, reason, held, drains, trouble?.message].join();
}
