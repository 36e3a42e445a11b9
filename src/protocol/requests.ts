// What a client may ask after its welcome. A request's body is JSON text, signed with its connection and its id,
// so a relay can neither make one up nor repeat one. Any number of events may come before the one answer.
import * as z from '../model/zod.js';
import type { PushPreview, RegistryStatus, TokenInfo } from '../model/api.js';
import type { Digest } from '../model/digest.js';
import type { ModuleList, RegistryTrouble, SourceText } from '../feed/types.js';
import { orderStates, type OrderStatus, type OrderSummary } from '../model/order.js';
import type { PushRecord, PushResult } from '../model/push.js';
import { key, refused, signature } from './handshake.js';
import { maxReported } from './messages.js';
import { orderTask } from './orders.js';
import { count, digest, failure, manifestChange, name, origin, text } from './schemas.js';

export const fromClient = z.discriminatedUnion('type', [
  /** Ids rise. `body` is `{ method, params }`. */
  z.object({ type: z.literal('request'), id: count, body: z.string(), signature }),
  /** Ends a request that would otherwise send events for ever. */
  z.object({ type: z.literal('cancel'), id: count }),
]);
export type FromClient = z.infer<typeof fromClient>;

export const toClient = z.discriminatedUnion('type', [
  z.object({ type: z.literal('event'), id: count, event: z.unknown() }),
  z.object({ type: z.literal('result'), id: count, result: z.optional(z.unknown()) }),
  z.object({ type: z.literal('failure'), id: count, failure }),
  /** Sent every `heartbeatMs`, so that silence means a lost connection and proxies see no idle one. */
  z.object({ type: z.literal('beat') }),
  refused,
]);
export type ToClient = z.infer<typeof toClient>;

export const requestBody = z.object({ method: name, params: z.unknown() });

/** `admin` is an operator whose token is not limited to some registries. */
export type LeastRole = 'viewer' | 'operator' | 'admin';

/**
 * Params are strict: an orchestrator that does not know an option must refuse it, not push without it. One that
 * is named `registry` is checked against the token's registries.
 */
const request =
  <Result>() =>
  <Shape extends z.core.$ZodLooseShape>(role: LeastRole, shape: Shape) =>
    ({ role, params: z.strictObject(shape) }) as {
      role: LeastRole;
      params: z.ZodMiniObject<Shape, z.core.$strict>;
      /** Only a type. */
      result: Result;
    };

const registry = name;

/** The registry checks the values, so that a mistake gets the same words from every caller. */
const canaryOptions = z.strictObject({
  steps: z.optional(z.array(z.number())),
  stepMs: z.optional(z.number()),
  timeoutMs: z.optional(z.number()),
  manual: z.optional(z.boolean()),
  onTimeout: z.optional(z.enum(['abort', 'commit'])),
  slowMs: z.optional(z.number()),
  maxStallMs: z.optional(z.number()),
});

const pushOptions = z.strictObject({
  key: z.optional(name),
  message: z.optional(z.string()),
  minTargets: z.optional(count),
  tolerate: z.optional(count),
  barrier: z.optional(z.boolean()),
  strictPackages: z.optional(z.boolean()),
  resetState: z.optional(z.array(z.string())),
  catalog: z.optional(z.record(z.string(), z.array(z.string()))),
  canary: z.optional(z.union([z.boolean(), canaryOptions])),
  waitTimeoutMs: z.optional(count),
  prepareTimeoutMs: z.optional(count),
  drainTimeoutMs: z.optional(count),
});

/** A manifest as a change to `base`, with the sizes of any artifacts that follow as the payload. */
const bundle = z.strictObject({
  engine: name,
  digest,
  base: z.nullable(digest),
  change: manifestChange,
  inputs: z.optional(digest),
  sizes: z.array(count),
});
export type BundleOffer = z.infer<typeof bundle>;

/** Each path with the size of its contents in the payload, or with null to remove it. */
const patch = z.array(z.tuple([z.string(), z.nullable(count)]));

/** What the orchestrator lacks. Nothing was begun; the client supplies it and asks again. */
export type Lack =
  | { lacks: 'base' }
  | {
      lacks: 'artifacts';
      digests: Digest[];
      /** One of them has arrived up to this byte. */
      begun?: { artifact: Digest; offset: number } | undefined;
    };

/** To add one, name it here; the compiler then asks for its handler in `server/handlers.ts`. */
export const requests = {
  registries: request<string[]>()('viewer', {}),
  /** The worst trouble of each registry that has one, and that the token may see. */
  troubles: request<RegistryTrouble[]>()('viewer', {}),
  status: request<RegistryStatus>()('viewer', { registry }),
  history: request<PushRecord[]>()('viewer', { registry, limit: z.optional(count) }),
  /** Sends `{ type: 'subscribed' }`, then the registry's events as `{ type, data }` until it is cancelled. */
  subscribe: request<void>()('viewer', { registry }),
  /** Sends lists of the inspector's entries until it is cancelled. `events` adds each `@xstate.event`. */
  feed: request<void>()('viewer', { registry, events: z.optional(z.boolean()) }),
  /** Null for a generation that is not retained. */
  modules: request<ModuleList | null>()('viewer', { registry, generation: count }),
  source: request<SourceText>()('viewer', { registry, artifact: digest }),

  /** Holds the payload's artifacts for this connection's next push or preview. */
  upload: request<void>()('operator', {
    registry,
    sizes: z.array(count),
    /** Only with flow control: the payload is this part of one large artifact. */
    part: z.optional(z.strictObject({ artifact: digest, offset: count, size: count })),
  }),
  /** These three send `{ type: 'accepted' }` as the push is handed to the registry, then its progress. */
  push: request<PushResult | Lack>()('operator', {
    registry,
    bundle,
    options: pushOptions,
    buildMs: z.optional(z.number().check(z.nonnegative())),
    origin: z.optional(origin),
    buildWarnings: z.optional(z.array(failure).check(z.maxLength(maxReported))),
  }),
  patch: request<PushResult>()('operator', { registry, patch, options: pushOptions }),
  rollback: request<PushResult>()('operator', {
    registry,
    generation: z.optional(count),
    /** `generation` is the active one's `undoTo`, and the next rollback is to walk further back. */
    undo: z.optional(z.boolean()),
    options: z.extend(pushOptions, { force: z.optional(z.boolean()) }),
  }),
  preview: request<PushPreview | Lack>()('operator', { registry, bundle, options: pushOptions }),
  'patch.preview': request<PushPreview>()('operator', { registry, patch, options: pushOptions }),
  /** Puts a folder that did not build on the client into history, where the inspector shows it. */
  report: request<void>()('operator', { registry, failure, message: z.optional(z.string()) }),
  call: request<unknown>()('operator', {
    registry,
    module: text,
    export: text,
    args: z.array(z.unknown()),
    options: z.strictObject({ target: z.optional(name), timeoutMs: z.optional(count) }),
  }),
  abort: request<number>()('operator', {
    registry,
    options: z.strictObject({
      generation: z.optional(count),
      target: z.optional(name),
      pin: z.optional(count),
    }),
  }),
  adopt: request<number | null>()('operator', { registry, target: name }),
  evict: request<void>()('operator', { registry, target: name }),

  /** A trial is watched through `status` and `subscribe`, neither of which holds its secret. */
  'canary.set': request<void>()('operator', { registry, share: z.number() }),
  'canary.promote': request<void>()('operator', { registry }),
  'canary.abort': request<void>()('operator', { registry }),
  'canary.secret': request<string>()('operator', { registry }),

  /** A viewer is not shown what an order was given or has made. */
  'order.observe': request<OrderStatus>()('viewer', { registry, id: name, waitMs: z.optional(count) }),
  'order.inventory': request<OrderSummary[]>()('viewer', {
    registry,
    state: z.optional(z.enum(orderStates)),
  }),
  'order.dispatch': request<OrderStatus>()('operator', {
    registry,
    id: name,
    task: z.strictObject(orderTask.shape),
  }),
  'order.hold': request<OrderStatus>()('operator', { registry, id: name, timeoutMs: z.optional(count) }),
  'order.rebind': request<OrderStatus>()('operator', { registry, id: name, target: z.optional(name) }),
  'order.revoke': request<OrderStatus>()('operator', { registry, id: name, graceMs: z.optional(count) }),

  /** The client makes the secret and sends its public key. */
  'token.create': request<TokenInfo>()('admin', {
    publicKey: key,
    options: z.strictObject({
      role: z.enum(['agent', 'operator', 'viewer']),
      name: z.optional(name),
      registries: z.optional(z.array(name)),
      expiresInMs: z.optional(z.number()),
    }),
  }),
  'token.list': request<TokenInfo[]>()('admin', {}),
  'token.revoke': request<TokenInfo>()('admin', { which: name }),
  /** Exchanges the inspector's ticket for a longer-lived key that the page made. */
  'ticket.redeem': request<TokenInfo>()('operator', { publicKey: key }),
};

export type Method = keyof typeof requests;
export type Params<M extends Method> = z.infer<(typeof requests)[M]['params']>;
export type Result<M extends Method> = (typeof requests)[M]['result'];

export const isMethod = (method: string): method is Method => Object.hasOwn(requests, method);
