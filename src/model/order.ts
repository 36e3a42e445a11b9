// Work orders as plain data, the same in process and through the remote client.
import { type Digest, sha256 } from './digest.js';
import { type ErrorCode, type Failure, RootswapError } from './errors.js';
import { compareNames } from './names.js';
import { toPlain } from './plain.js';

export const orderStates = ['running', 'held', 'done', 'failed', 'revoked', 'unknown'] as const;
export type OrderState = (typeof orderStates)[number];

export interface OrderRequest {
  /** The same id with the same request gives the same order. Default: random. */
  id?: string | undefined;
  module: string;
  export: string;
  /** The arguments travel as JSON. Default: none. */
  args?: readonly unknown[] | undefined;
  /** Default: any target that runs the active generation, in turn. */
  target?: string | undefined;
  /** `process` runs it in a process group of its own. Default `none`, or `process` with a workspace. */
  isolation?: 'none' | 'process' | undefined;
  /** A git worktree of `repo`, a path on the target, at the commit `base`. Default base: `HEAD`. */
  workspace?: { repo: string; base?: string | undefined } | undefined;
}

/** A request with its defaults filled in. Its digest tells whether two requests are the same. */
export interface OrderTask {
  module: string;
  export: string;
  args: unknown[];
  target: string | null;
  isolation: 'none' | 'process';
  workspace: { repo: string; base: string } | null;
}

/** What an order's export gets after its arguments. */
export interface OrderContext<State = unknown> {
  readonly id: string;
  readonly generation: number;
  /** The checkpoint that it continues from; undefined when it starts afresh. */
  readonly state: State | undefined;
  /** Fires when this call is to end: the order is held or revoked, or its agent closes. */
  readonly signal: AbortSignal;
  /** The directory of its git worktree, which is also the working directory. */
  readonly workspace: string | undefined;
  /** Notes where it can continue from, as JSON. Await it with nothing else in flight: at a hold it rejects. */
  checkpoint(state: State): Promise<void>;
  /** Shows how far it is, such as `{ done: 40, total: 100 }`. */
  progress(value: unknown): void;
  /**
   * Puts a worker that something else owns under this order: a hold stops its process group, a rebind resumes it
   * and a revoke sends it SIGTERM. `pid` must lead a group that holds only its own descendants.
   *
   * @example
   * await order.adopt(workerPid);
   */
  adopt(pid: number): Promise<OrderProcess>;
}

/** The right of one incarnation of a target to run one request on one generation. */
export interface OrderLease {
  key: string;
  /** Counts from 1, and rises with each rebind. */
  number: number;
  epoch: number;
  generation: number;
  /** The digest of that generation's manifest. */
  manifest: Digest;
  target: string;
  incarnation: string;
  /** The digest of the request. */
  request: Digest;
  /** The key of the lease before it. */
  replaces: string | null;
}

export interface OrderWorkspace {
  path: string;
  /** The commit that it started from. */
  base: string;
  /** As of the last hold, or the end. `paths` lists the first of the `count` that differ from `base`. */
  changes?: { paths: string[]; count: number; digest: Digest } | undefined;
}

export interface OrderProcess {
  pid: number;
  /** As the operating system gives it. With the id, it names the process. */
  start: string;
  command: string;
}

export interface OrderEnding {
  outcome: 'done' | 'failed' | 'revoked';
  result?: unknown;
  failure?: Failure | undefined;
  /** False when something of it may still be running. */
  stopped: boolean;
  /** The order's processes that were still alive at the end. */
  remaining?: OrderProcess[] | undefined;
  workspace?: OrderWorkspace | undefined;
}

export interface OrderReceipt extends OrderEnding {
  format: 1;
  id: string;
  lease: OrderLease;
  /** `receiptDigest` of all the rest. */
  digest: Digest;
}

/** An order without its arguments, checkpoint or result. */
export interface OrderSummary {
  id: string;
  state: OrderState;
  module: string;
  export: string;
  isolation: 'none' | 'process';
  target: string;
  generation: number;
  lease: OrderLease;
  heldBy?: 'operator' | 'barrier';
  checkpoints: number;
  progress?: unknown;
  /** Why it failed, is unknown, or could not be rebound. */
  failure?: Failure;
  /** The leader of its process group. */
  process?: OrderProcess;
  /** The worker that its export has adopted. */
  worker?: OrderProcess;
  /** Who dispatched it: a token's name, or `embedder`. */
  by: string;
  /** `at` and `updatedAt` are milliseconds since 1970. */
  at: number;
  updatedAt: number;
}

export interface OrderStatus extends OrderSummary {
  /** This field and those below are left out for a token with the role viewer. */
  args?: unknown[];
  checkpoint?: unknown;
  result?: unknown;
  workspace?: OrderWorkspace;
  receipt?: OrderReceipt;
}

export interface ObserveOptions {
  /** Waits up to this long for the order to end. Default 0. */
  waitMs?: number | undefined;
}

export interface InventoryOptions {
  /** Default: every state. */
  state?: OrderState | undefined;
}

export interface HoldOptions {
  /** How long it has to reach a checkpoint. Default: the orchestrator's `drainTimeoutMs`. */
  timeoutMs?: number | undefined;
}

export interface RebindOptions {
  /** Default: the target that holds it; for an unknown order, as for `dispatch`. */
  target?: string | undefined;
}

export interface RevokeOptions {
  /** How long it has to end by itself. Default 5,000. */
  graceMs?: number | undefined;
}

export const hasEnded = (state: OrderState): boolean => ['done', 'failed', 'revoked'].includes(state);

/** Progress rides in every event and listing. */
const progressBytes = 1024;

/** JSON with sorted keys, so that equal values have equal digests. */
function canonical(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(canonical).join()}]`;
  if (typeof value !== 'object' || value === null) return JSON.stringify(value) ?? 'null';
  const entries = Object.entries(value).filter(([, inner]) => inner !== undefined);
  entries.sort(([a], [b]) => compareNames(a, b));
  return `{${entries.map(([key, inner]) => `${JSON.stringify(key)}:${canonical(inner)}`).join()}}`;
}

export const taskDigest = (task: OrderTask): Digest => sha256(canonical(task));

/**
 * The SHA-256 of a receipt without its `digest`, as JSON with sorted keys.
 *
 * @example
 * assert(receiptDigest(receipt) === receipt.digest);
 */
export function receiptDigest(receipt: Omit<OrderReceipt, 'digest'>): Digest {
  return sha256(canonical({ ...receipt, digest: undefined }));
}

export function sealReceipt(id: string, lease: OrderLease, ending: OrderEnding): OrderReceipt {
  const receipt = { format: 1, id, lease, ...ending } as const;
  return { ...receipt, digest: receiptDigest(receipt) };
}

export interface ValueLimits {
  bytes: number;
  depth: number;
}

/** A copy of what an order's record is to hold, exactly as it will be read back. */
export function toStored(value: unknown, subject: string, limits: ValueLimits, code: ErrorCode): unknown {
  const allowed = `bytes as JSON, and may take ${limits.bytes} (limits.orderBytes).`;
  // A value near the limit is measured, so that its owner knows how much to cut. A huge one is never copied.
  const most = { bytes: limits.bytes * 4, message: `${subject} takes over ${limits.bytes * 4} ${allowed}` };
  const json = JSON.stringify(toPlain(value, { subject, depth: limits.depth, most, code, phase: 'order' }));
  if (json === undefined) return undefined;
  const bytes = Buffer.byteLength(json);
  if (bytes <= limits.bytes) return JSON.parse(json);
  const message = `${subject} takes ${bytes} ${allowed}`;
  throw new RootswapError('limit-exceeded', 'order', message);
}

export function checkPid(pid: unknown): number {
  if (typeof pid === 'number' && Number.isSafeInteger(pid) && pid > 0) return pid;
  const given = typeof pid === 'number' ? pid : `a value of type ${typeof pid}`;
  const message = `order.adopt takes a process id, which is a whole number above 0, and got ${given}.`;
  throw new RootswapError('invalid-option', 'order', message);
}

export const storedCheckpoint = (state: unknown, limits: ValueLimits): unknown =>
  toStored(state, 'The checkpoint', limits, 'invalid-option');

export const storedProgress = (value: unknown, { depth }: ValueLimits): unknown =>
  toStored(value, 'The progress', { bytes: progressBytes, depth }, 'invalid-option');
