// What an agent and its orchestrator say about work orders. Each message names a lease by its random key, so
// one about an earlier lease is known at once. A target repeats what has not been answered at each heartbeat.
import * as z from '../model/zod.js';
import type { OrderLease } from '../model/order.js';
import { signature } from './handshake.js';
import type { Statement } from './statements.js';
import { count, digest, failure, milliseconds, name, rootId, text } from './schemas.js';

/** The most that a receipt lists of changed paths, and of processes. */
export const maxListed = 1000;

const listed = <Item extends z.ZodMiniType>(item: Item) => z.array(item).check(z.maxLength(maxListed));

export const orderTask = z.object({
  module: text,
  export: text,
  args: z.array(z.unknown()),
  target: z.nullable(name),
  isolation: z.enum(['none', 'process']),
  workspace: z.nullable(z.object({ repo: text, base: text })),
});

export const orderLease = z.object({
  key: name,
  number: count,
  epoch: count,
  generation: count,
  manifest: digest,
  target: name,
  incarnation: name,
  request: digest,
  replaces: z.nullable(name),
});

const orderProcess = z.object({ pid: count, start: text, command: text });

const workspace = z.object({
  path: text,
  base: text,
  changes: z.optional(z.object({ paths: listed(text), count, digest })),
});

export const orderReceipt = z.object({
  format: z.literal(1),
  id: name,
  lease: orderLease,
  outcome: z.enum(['done', 'failed', 'revoked']),
  result: z.optional(z.unknown()),
  failure: z.optional(failure),
  stopped: z.boolean(),
  remaining: z.optional(listed(orderProcess)),
  workspace: z.optional(workspace),
  digest,
});

/** How far an order has come: all that a later lease needs in order to continue it. */
export const orderPosition = z.object({
  checkpoints: count,
  checkpoint: z.optional(z.unknown()),
  progress: z.optional(z.unknown()),
  workspace: z.optional(workspace),
  process: z.optional(orderProcess),
  worker: z.optional(orderProcess),
});
export type Position = z.infer<typeof orderPosition>;

const about = <Type extends string, Shape extends z.core.$ZodLooseShape>(type: Type, shape: Shape) =>
  z.object({ type: z.literal(type), order: name, key: name, ...shape });

export const ordersFromAgent = [
  about('order.staged', { root: rootId }),
  /** Of a lease that was offered, or else of a hold. */
  about('order.refused', { failure }),
  /** `paused`: until the agent's gate opens. `outdated`: held for good, since a barrier has passed. */
  about('order.report', {
    seq: count,
    state: z.enum(['running', 'paused', 'held', 'outdated', 'ended']),
    position: orderPosition,
    receipt: z.optional(orderReceipt),
  }),
] as const;
export type OrderFromAgent = z.infer<(typeof ordersFromAgent)[number]>;

export const ordersFromOrchestrator = [
  /** `turn` rises on one connection, so that a repeated offer or hold changes nothing. */
  about('order.stage', {
    turn: count,
    task: orderTask,
    position: orderPosition,
    replaces: z.nullable(name),
    limits: z.object({ bytes: count, depth: count }),
    /** The orchestrator keeps an order that has a `worker` on its target. Without this, none may be adopted. */
    adoption: z.optional(z.boolean()),
  }),
  /** The store's key signs a lease only once it is stored. */
  about('order.arm', { lease: orderLease, signature }),
  about('order.hold', { turn: count, timeoutMs: milliseconds }),
  about('order.revoke', { graceMs: milliseconds }),
  /** The report is stored, and the next may come. */
  about('order.noted', { seq: count }),
  /** The lease is over, or never came about. Whatever still runs under it is aborted. */
  about('order.drop', {}),
] as const;
export type OrderFromOrchestrator = z.infer<(typeof ordersFromOrchestrator)[number]>;

export function leaseStatement(storeId: string, registry: string, id: string, lease: OrderLease): Statement {
  const { key, number, epoch, generation, manifest, target, incarnation, request, replaces } = lease;
  const terms = [key, number, epoch, generation, manifest, target, incarnation, request, replaces ?? ''];
  return ['lease', storeId, registry, id, ...terms];
}
