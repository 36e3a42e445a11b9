import { once } from 'node:events';
import { emptyStatus } from '../orchestrator/inspection/changes.js';
import { modulesOf, sourceOf } from '../orchestrator/inspection/code.js';
import type { InspectedOrchestrator, InspectedRegistry } from '../orchestrator/inspection/inspected.js';
import { troubleOf } from '../orchestrator/inspection/trouble.js';
import type { Settings } from '../orchestrator/settings.js';
import type { Random } from '../model/clock.js';
import { unknownOrder } from '../orchestrator/orders/orders.js';
import type { Registry } from '../orchestrator/api/registry.js';
import type { Tokens } from '../orchestrator/access/tokens.js';
import { type RegistryEvents, registryEvents, type TokenInfo } from '../model/api.js';
import type { PatchSource } from '../model/files.js';
import type { PushResult } from '../model/push.js';
import { splitPayload } from '../protocol/frames.js';
import type { Method, Params, Result } from '../protocol/requests.js';
import { checkOutlives } from './permissions.js';
import type { LostUploads } from './lost-uploads.js';
import type { Tickets } from './tickets.js';
import type { Uploads } from './uploads.js';

/** What a client's requests need of the orchestrator. */
interface Requested extends InspectedOrchestrator {
  settings: Pick<Settings, 'limits' | 'heartbeatMs'>;
  random: Random;
  registry(name: string): Registry;
  registries(): Registry[];
}

export interface Services {
  orchestrator: Requested;
  tokens: Tokens;
  tickets: Tickets;
  lostUploads: LostUploads;
}

export interface Context extends Services {
  /** The caller's, which allows this request. */
  token: TokenInfo;
  payload: Buffer;
  uploads: Uploads;
  /** Fires when the request is cancelled or answered, or its connection ends. It may have fired already. */
  signal: AbortSignal;
  /** Sends an event ahead of the answer. A client that falls `limits.bufferedBytes` behind is cut off. */
  emit(event: unknown): void;
  /** How far behind the client is. */
  waitingBytes(): number;
}

type Handlers = { [M in Method]: (params: Params<M>, context: Context) => Result<M> | Promise<Result<M>> };

/** Reading must not make a registry, or a viewer could fill the orchestrator with them. */
const existing = (orchestrator: Requested, name: string): Registry | undefined =>
  orchestrator.registries().find((registry) => registry.name === name);

const visible = ({ orchestrator, token }: Context): Registry[] =>
  orchestrator.registries().filter(({ name }) => token.registries?.includes(name) ?? true);

/** Passes a registry's events on until the request ends. With a key, only those of that push. */
function relay(
  registry: InspectedRegistry,
  types: readonly (keyof RegistryEvents)[],
  context: Context,
  key?: string,
): void {
  if (context.signal.aborted) return;
  const stops = types.map((type) => {
    const listener = (data: object): void => {
      if (key === undefined || ('key' in data && data.key === key)) context.emit({ type, data });
    };
    return registry.on(type, listener);
  });
  context.signal.addEventListener('abort', () => stops.forEach((stop) => stop()));
}

function follow(
  registry: Registry,
  key: string | undefined,
  context: Context,
  start: (who: { key: string; by: string }) => Promise<PushResult>,
): Promise<PushResult> {
  key ??= context.orchestrator.random(16).toString('hex');
  relay(registry, ['phase', 'progress', 'canary'], context, key);
  context.emit({ type: 'accepted' });
  return start({ key, by: context.token.name });
}

function patchIn(payload: Buffer, sizes: Params<'patch'>['patch']): PatchSource {
  const parts = splitPayload(
    payload,
    sizes.map(([, size]) => size ?? 0),
  );
  return { patch: new Map(sizes.map(([name, size], at) => [name, size === null ? null : parts[at]!])) };
}

export const handlers: Handlers = {
  registries: (_, context) =>
    visible(context)
      .map(({ name }) => name)
      .sort(),

  troubles: (_, context) =>
    visible(context).flatMap((registry) => troubleOf(context.orchestrator, registry) ?? []),

  status: ({ registry }, { orchestrator }) =>
    existing(orchestrator, registry)?.status() ?? emptyStatus(registry, orchestrator.term?.epoch ?? null),

  history: ({ registry, limit }, { orchestrator }) =>
    existing(orchestrator, registry)?.history({ limit }) ?? [],

  async subscribe({ registry: name }, context) {
    const { orchestrator, signal } = context;
    const start = (registry: InspectedRegistry | undefined): void => {
      if (registry?.name === name) relay(registry, registryEvents, context);
    };
    start(existing(orchestrator, name));
    const stop = orchestrator.events.on('registry', start);
    context.emit({ type: 'subscribed' });
    if (!signal.aborted) await once(signal, 'abort');
    stop();
  },

  async feed({ registry, events = false }, context) {
    // An orchestrator that nobody inspects does not load Stately's package.
    const { stream } = await import('../orchestrator/inspection/stream.js');
    await stream(context.orchestrator, registry, events, context);
  },

  modules: ({ registry, generation }, { orchestrator }) =>
    modulesOf(orchestrator.term?.find(registry), generation),

  source: ({ registry, artifact }, { orchestrator }) => sourceOf(orchestrator.term?.find(registry), artifact),

  upload: ({ sizes, part }, { uploads, payload }) =>
    part ? uploads.addPart(part, payload) : uploads.add(payload, sizes),

  push({ registry: name, bundle: offer, options, origin, buildMs, buildWarnings }, context) {
    const registry = context.orchestrator.registry(name);
    const bundle = context.uploads.assemble(registry, offer, context.payload);
    if ('lacks' in bundle) return bundle;
    return follow(registry, options.key, context, (who) =>
      registry.push({ ...bundle, origin }, { ...options, ...who, buildMs, buildWarnings }),
    );
  },

  patch({ registry: name, patch, options }, context) {
    const source = patchIn(context.payload, patch);
    const registry = context.orchestrator.registry(name);
    return follow(registry, options.key, context, (who) => registry.push(source, { ...options, ...who }));
  },

  'patch.preview': ({ registry, patch, options }, { orchestrator, payload }) =>
    orchestrator.registry(registry).preview(patchIn(payload, patch), options),

  rollback({ registry: name, generation, undo, options }, context) {
    const registry = context.orchestrator.registry(name);
    return follow(registry, options.key, context, (who) =>
      undo && generation !== undefined
        ? registry.undo(generation, { ...options, ...who })
        : registry.rollback(generation, { ...options, ...who }),
    );
  },

  preview({ registry: name, bundle: offer, options }, { orchestrator, uploads, payload }) {
    const registry = orchestrator.registry(name);
    const bundle = uploads.assemble(registry, offer, payload);
    return 'lacks' in bundle ? bundle : registry.preview(bundle, options);
  },

  report: ({ registry, failure, message }, { orchestrator, token }) =>
    orchestrator
      .registry(registry)
      .recordFailure({ ...failure, phase: 'build' }, { by: token.name, message }),

  call: (params, { orchestrator }) =>
    orchestrator.registry(params.registry).call(params.module, params.export, params.args, params.options),

  abort: ({ registry, options }, { orchestrator }) => orchestrator.registry(registry).abort(options),

  adopt: ({ registry, target }, { orchestrator, token }) =>
    orchestrator.registry(registry).adopt(target, { by: token.name }),

  evict: ({ registry, target }, { orchestrator }) => orchestrator.registry(registry).evict(target),

  'canary.set': ({ registry, share }, { orchestrator }) => orchestrator.registry(registry).canary.set(share),

  'canary.promote': ({ registry }, { orchestrator }) => orchestrator.registry(registry).canary.promote(),

  'canary.abort': ({ registry }, { orchestrator }) => orchestrator.registry(registry).canary.abort(),

  'canary.secret': ({ registry }, { orchestrator }) => orchestrator.registry(registry).canary.secret(),

  async 'order.observe'({ registry, id, waitMs }, { orchestrator, token, signal }) {
    const status = await existing(orchestrator, registry)?.orderApi.observe(id, { waitMs }, signal);
    if (!status) throw unknownOrder(registry, id);
    const { args: _a, checkpoint: _c, result: _r, workspace: _w, receipt: _s, ...summary } = status;
    return token.role === 'operator' ? status : summary;
  },

  'order.inventory': ({ registry, state }, { orchestrator }) =>
    existing(orchestrator, registry)?.inventory({ state }) ?? [],

  'order.dispatch'({ registry, id, task }, { orchestrator, token }) {
    const request = { ...task, id, target: task.target ?? undefined, workspace: task.workspace ?? undefined };
    return orchestrator.registry(registry).orderApi.dispatch(request, token.name);
  },

  'order.hold': ({ registry, id, timeoutMs }, { orchestrator }) =>
    orchestrator.registry(registry).hold(id, { timeoutMs }),

  'order.rebind': ({ registry, id, target }, { orchestrator }) =>
    orchestrator.registry(registry).rebind(id, { target }),

  'order.revoke': ({ registry, id, graceMs }, { orchestrator }) =>
    orchestrator.registry(registry).revoke(id, { graceMs }),

  'token.create'({ publicKey, options }, { orchestrator, tokens, token }) {
    checkOutlives(token, orchestrator.clock.wall() + (options.expiresInMs ?? Infinity));
    return tokens.register(publicKey, options);
  },

  'token.list': (_, { tokens }) => tokens.list(),

  'token.revoke': ({ which }, { tokens }) => tokens.revoke(which),

  'ticket.redeem': ({ publicKey }, { tickets, token }) => tickets.redeem(token, publicKey),
};
