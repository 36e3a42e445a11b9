import * as z from '../../model/zod.js';
import { sha256 } from '../../model/digest.js';
import type { Failure } from '../../model/errors.js';
import type { OrderReceipt, OrderState, OrderStatus, OrderSummary } from '../../model/order.js';
import { orderLease, orderPosition, orderReceipt, orderTask, type Position } from '../../protocol/orders.js';

/**
 * The records under an order's id, apart so that each write and each read costs only what it concerns.
 * - `order`: an `OrderRecord`, written once. The other three, where they exist, are newer.
 * - `order-head`: an `OrderHead`, written at each change.
 * - `order-checkpoint`: the checkpoint and the workspace, written when they change.
 * - `order-receipt`: the receipt, with the result.
 */
export const orderKinds = ['order', 'order-head', 'order-checkpoint', 'order-receipt'] as const;

/** A whole order. Without a receipt, only its target can say what state it is in. */
export const orderRecord = z.object({
  format: z.literal(1),
  id: z.string(),
  task: orderTask,
  by: z.string(),
  at: z.number(),
  updatedAt: z.number(),
  lease: orderLease,
  position: orderPosition,
  receipt: z.optional(orderReceipt),
});
export type OrderRecord = z.infer<typeof orderRecord>;

/** An order without the values that can be large: all that a listing or a start-up needs. */
export const orderHead = z.extend(orderRecord, {
  task: z.omit(orderTask, { args: true }),
  position: z.omit(orderPosition, { checkpoint: true, workspace: true }),
  /** Tells whether a report brings a new `order-checkpoint`. */
  checkpointDigest: z.string(),
  receipt: z.optional(z.pick(orderReceipt, { outcome: true, failure: true, digest: true })),
});
export type OrderHead = z.infer<typeof orderHead>;

/** Parts a position into what goes in the head, and what is stored as `order-checkpoint`. */
export function splitPosition({ checkpoint, workspace, ...position }: Position) {
  const value = { checkpoint, workspace };
  const json = JSON.stringify(value);
  return { position, checkpoint: { value, digest: sha256(json), bytes: json.length } };
}

export const briefReceipt = ({ outcome, failure, digest }: OrderReceipt) => ({ outcome, failure, digest });

export function headOf({ task: { args: _, ...task }, receipt, ...record }: OrderRecord): OrderHead {
  const { position, checkpoint } = splitPosition(record.position);
  return {
    ...record,
    task,
    position,
    checkpointDigest: checkpoint.digest,
    ...(receipt && { receipt: briefReceipt(receipt) }),
  };
}

/** What is known of an order besides its record. */
export interface Condition {
  state: OrderState;
  heldBy?: OrderSummary['heldBy'] | undefined;
  failure?: Failure | undefined;
}

export const conditionOfEnded = ({ receipt, lease }: OrderHead | OrderRecord): Condition => ({
  state: receipt!.outcome,
  failure: receipt!.failure && { ...receipt!.failure, target: lease.target },
});

/** A copy, so that no caller can change a record. */
export function summaryOf(
  record: OrderHead | OrderRecord,
  { state, heldBy, failure }: Condition,
): OrderSummary {
  const { id, task, lease, position, by, at, updatedAt } = record;
  const { checkpoints, progress, process, worker } = position;
  return structuredClone({
    id,
    state,
    module: task.module,
    export: task.export,
    isolation: task.isolation,
    target: lease.target,
    generation: lease.generation,
    lease,
    ...(heldBy && { heldBy }),
    checkpoints,
    ...(progress !== undefined && { progress }),
    ...(failure && { failure }),
    ...(process && { process }),
    ...(worker && { worker }),
    by,
    at,
    updatedAt,
  });
}

export function statusOf(record: OrderRecord, condition: Condition): OrderStatus {
  const { task, position, receipt } = record;
  const workspace = receipt?.workspace ?? position.workspace;
  return {
    ...summaryOf(record, condition),
    ...structuredClone({
      args: task.args,
      ...(position.checkpoint !== undefined && { checkpoint: position.checkpoint }),
      ...(receipt?.result !== undefined && { result: receipt.result }),
      ...(workspace && { workspace }),
      ...(receipt && { receipt }),
    }),
  };
}
