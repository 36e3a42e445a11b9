import * as z from 'zod/mini';
import type { Failure } from '../../model/errors.js';
import type { OrderState, OrderStatus, OrderSummary } from '../../model/order.js';
import { orderLease, orderPosition, orderReceipt, orderTask } from '../../protocol/orders.js';

/** An order as it is stored, under its id. Without a receipt, only its target can say what state it is in. */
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

/** What is known of an order besides its record. */
export interface Condition {
  state: OrderState;
  heldBy?: OrderSummary['heldBy'] | undefined;
  failure?: Failure | undefined;
}

export const conditionOfEnded = ({ receipt }: OrderRecord): Condition => ({
  state: receipt!.outcome,
  failure: receipt!.failure && { ...receipt!.failure, target: receipt!.lease.target },
});

/** A copy, so that no caller can change a record. */
export function summaryOf(record: OrderRecord, { state, heldBy, failure }: Condition): OrderSummary {
  const { id, task, lease, position, by, at, updatedAt } = record;
  const { checkpoints, progress, process } = position;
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
