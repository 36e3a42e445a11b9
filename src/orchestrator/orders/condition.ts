// Puts the state of an order's statechart into the words that users see.
import type { SnapshotFrom } from 'xstate';
import type { orderMachine, OrderRefusal } from '../../../machines/order.js';
import { type Failure, toFailure } from '../../model/errors.js';
import type { Condition, OrderHead } from './record.js';

/** `target` is the one that the order was waiting for. */
export function explainRefusal(refusal: OrderRefusal, id: string, target: string): Failure {
  if (refusal instanceof Error) return toFailure(refusal, 'internal', 'order');
  if (refusal !== 'timeout') return refusal as Failure;
  const message = `The target ${target} did not answer about the order ${id} in time.`;
  return { code: 'timeout', phase: 'order', message, target };
}

export function unknownOutcome(id: string, why: Failure): Failure {
  const message = `What became of the order ${id} is not known: ${why.message} Observe it to find out.`;
  return { code: 'outcome-unknown', phase: 'order', message };
}

export function conditionOfOpen(
  snapshot: SnapshotFrom<typeof orderMachine>,
  { id, lease: { target } }: OrderHead,
  { isMember, badReceipt }: { isMember: boolean; badReceipt: Failure | undefined },
): Condition {
  const { heard, heldBy, trouble } = snapshot.context;
  if (snapshot.hasTag('running')) return { state: 'running' };
  const failure = badReceipt ?? (trouble ? explainRefusal(trouble, id, target) : undefined);
  if (snapshot.hasTag('held') || (snapshot.hasTag('leasing') && heard))
    return { state: 'held', heldBy, failure };
  const message = isMember
    ? `The target ${target} has not reported, and may be running it still.`
    : `The target ${target} is gone. Rebind the order to continue it, or revoke it.`;
  return { state: 'unknown', failure: failure ?? { code: 'target-lost', phase: 'order', message, target } };
}
