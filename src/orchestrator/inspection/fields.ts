// The fields of events and contexts that leave the process. What is not named here stays inside.
import type { AnyEventObject, AnyMachineSnapshot } from 'xstate';
import type { ActorKind, Fields, ListedEvent, ListedOrder, ListedSnapshot } from '../../feed/types.js';
import { listedPushes } from '../../feed/waiting.js';
import type { OrderSummary } from '../../model/order.js';

/** Each name on the wire, with its dotted path. */
type Listing = [name: string, path: string[]][];

const listing = (same: string, renamed: Record<string, string> = {}): Listing => [
  ...same.split(' ').map((name): Listing[number] => [name, name.split('.')]),
  ...Object.entries(renamed).map(([name, path]): Listing[number] => [name, path.split('.')]),
];

const why = { code: 'failure.code', reason: 'failure.message' };
/** A push announces each message once, so only a target's own answer shows that it gave the same warning. */
const warned = { warning: 'warnings.0.message', warnings: 'warnings.length' };
const roots = { root: 'root.generation', previous: 'previous.generation' };

/** The oldest queued pushes, as `queue.0.waitsFor` and so on. */
const queueFields = Array.from({ length: listedPushes }, (_, place) =>
  ['key', 'kind', 'waitsFor', 'minTargets'].map((field) => `queue.${place}.${field}`),
).flat();

const eventFields: Record<ActorKind, Listing> = {
  // Every registry's readers see the leadership actor, and a failure's message may name another registry.
  leadership: listing('epoch above', { failure: 'failure.code' }),
  scheduler: listing('id', { key: 'push.key' }),
  registry: listing('generation digest pin', { modules: 'modules.length' }),
  candidate: listing('target migrates awaited first tried passing fault share', why),
  target: listing('ahead migrates share', { ...roots, ...why, ...warned, committed: 'committed.generation' }),
  order: listing('timeoutMs abandoned'),
};

const contextFields: Record<ActorKind, Listing> = {
  leadership: listing('epoch leader', { failure: 'failure.code' }),
  scheduler: listing(queueFields.join(' '), {
    queued: 'queue.length',
    running: 'running.key',
    members: 'facts.members',
    available: 'facts.available',
    catchingUp: 'facts.catchingUp',
  }),
  registry: listing('fenceMoved', {
    active: 'ledger.active',
    pending: 'ledger.pending.generation',
    quarantined: 'ledger.quarantined.generation',
    answer: 'outcome.result',
  }),
  candidate: listing('generation participants awaited lost doubtful barrier migrates cause'),
  target: listing('failedOn failures', { root: 'root.generation', offered: 'offered.generation' }),
  order: listing('leased heard outdated'),
};

/** Only plain values pass, so a listed name can never bring along an object that grew a secret. */
function pick(source: unknown, listed: Listing): Fields {
  const fields: Fields = {};
  for (const [name, path] of listed) {
    let value = source;
    for (const key of path) value = (value as Record<string, unknown> | null | undefined)?.[key];
    if (typeof value === 'string' || typeof value === 'boolean' || Number.isFinite(value)) {
      fields[name] = value as Fields[string];
    }
  }
  return fields;
}

export const listedEvent = (kind: ActorKind, event: AnyEventObject): ListedEvent => ({
  type: event.type,
  ...pick(event, eventFields[kind]),
});

export const listedSnapshot = (kind: ActorKind, snapshot: AnyMachineSnapshot): ListedSnapshot => ({
  status: snapshot.status,
  value: snapshot.value,
  context: pick(snapshot.context, contextFields[kind]),
});

export const listedOrder = ({ lease: { number, epoch }, process, ...rest }: OrderSummary): ListedOrder => ({
  ...rest,
  lease: { number, epoch },
  pid: process?.pid,
});
