import { once } from 'node:events';
import { type Entry, weightOf } from '../../feed/types.js';
import { Tap } from './tap.js';
import { keptPushes, withPushes } from '../../feed/state.js';
import type { PushRecord } from '../../model/push.js';
import type { InspectedOrchestrator } from './inspected.js';

export interface Outlet {
  emit(entries: Entry[]): void;
  waitingBytes(): number;
  signal: AbortSignal;
}

const batchMs = 40;
/** Nothing more is sent while the socket holds this much. */
const maxWaitingBytes = 1024 * 1024;
/** What may pile up meanwhile. Beyond it all is dropped, and the reader gets a sync once it has caught up. */
export const maxBacklogWeight = 20_000;

/** Sends a registry's feed in batches until the signal fires. `events` adds those that snapshots repeat. */
export async function stream(
  orchestrator: InspectedOrchestrator,
  name: string,
  events: boolean,
  outlet: Outlet,
): Promise<void> {
  const { clock } = orchestrator;
  const { signal } = outlet;
  let backlog: Entry[] = [];
  let weight = 0;
  let dropped = 0;
  let timer: unknown;
  /** For each reading of history, the pushes that ended during it. History replaces a reader's list, so it needs them. */
  const endedMeanwhile = new Set<PushRecord[]>();

  const take = (entries: readonly Entry[]): void => {
    timer ??= clock.setTimeout(send, batchMs);
    // A sync of any size gets through, or a large fleet could never be shown.
    const synced = entries[0]?.type === 'rootswap.sync';
    const exempt = synced && backlog.length === 0;
    for (const entry of entries) {
      if (entry.type === '@xstate.event' && !events) continue;
      if (entry.type === 'rootswap.push') for (const ended of endedMeanwhile) ended.unshift(entry.push);
      if (dropped > 0) dropped++;
      else backlog.push(entry);
      if (!exempt) weight += weightOf(entry);
    }
    if (synced && dropped === 0) void addHistory();
    if (weight <= maxBacklogWeight) return;
    dropped += backlog.splice(0).length;
    weight = 0;
  };

  const addHistory = async (): Promise<void> => {
    const ended: PushRecord[] = [];
    endedMeanwhile.add(ended);
    // A store that does not answer ends the term, and the next one's sync asks again.
    const stored = await orchestrator.store.history(name, keptPushes).catch(() => undefined);
    endedMeanwhile.delete(ended);
    if (!stored || signal.aborted) return;
    take([{ type: 'rootswap.history', at: opened.tap.now(), pushes: withPushes(stored, ended) }]);
  };

  const send = (): void => {
    if (outlet.waitingBytes() > maxWaitingBytes) return void (timer = clock.setTimeout(send, batchMs));
    if (dropped > 0) {
      opened.tap.flush();
      const sync = opened.tap.sync(dropped);
      dropped = 0;
      take(sync);
    }
    const batch = backlog;
    [backlog, weight, timer] = [[], 0, undefined];
    if (batch.length > 0) outlet.emit(batch);
  };

  const opened = Tap.open(orchestrator, name, take);
  if (!signal.aborted) await once(signal, 'abort');
  opened.close();
  send();
  clock.clearTimeout(timer);
}
