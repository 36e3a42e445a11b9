// A handler whose client has left may be working still, or may await an event that will never come, such as `end`
// or `drain`. Only the garbage collector can tell which: nothing refers to a handler that nothing can resume.
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import type { Operation, Pin } from '../pin.js';

interface Abandoned {
  readonly operation: Operation;
  readonly awaitsClient: (() => boolean) | undefined;
  /** Who wants the pin gone, and for how many checks they have. */
  wantedBy: unknown;
  checks: number;
}

const checkEveryMs = 200;
/** A forced collection pauses the process, so the time until the next is this many times that pause. */
const restFactor = 10;

const watched = new Set<Abandoned>();
const collected = new FinalizationRegistry<Abandoned>(release);
let timer: NodeJS.Timeout | undefined;
let collect: (() => void) | undefined;

/**
 * Releases `pin` once `handler`, which only the pending work may refer to, has been collected. After an abort it
 * does so too if `awaitsClient`, which must not refer to the work. Returns a function that ends the watch.
 */
export function watchAbandoned(handler: object, pin: Pin, awaitsClient?: () => boolean): () => void {
  const operation = pin as Operation;
  // The listeners of what `stoppable` ends would keep the handler reachable.
  operation.stoppable = undefined;
  const abandoned = { operation, awaitsClient, wantedBy: undefined, checks: 0 };
  watched.add(abandoned);
  collected.register(handler, abandoned, abandoned);
  timer ??= setTimeout(check, checkEveryMs).unref();
  return forget.bind(undefined, abandoned);
}

/** Asks `test` about a stream without keeping the stream, or its listeners, alive. */
export function weakly<Stream extends object>(
  stream: Stream,
  test: (stream: Stream) => boolean,
): () => boolean {
  const reference = new WeakRef(stream);
  return () => {
    const alive = reference.deref();
    return alive !== undefined && test(alive);
  };
}

function forget(abandoned: Abandoned): void {
  watched.delete(abandoned);
  collected.unregister(abandoned);
}

function release(abandoned: Abandoned): void {
  forget(abandoned);
  abandoned.operation.release();
}

/** An idle process may not collect for minutes, so a pin that is in someone's way forces a collection. */
function check(): void {
  let due = false;
  for (const abandoned of watched) {
    const { aborted, waiter } = abandoned.operation;
    const wantedBy = waiter ?? aborted;
    if (wantedBy !== abandoned.wantedBy) Object.assign(abandoned, { wantedBy, checks: 0 });
    if (!wantedBy) continue;
    // Ever more rarely, since a handler that outlives one collection is probably working.
    if (Number.isInteger(Math.log2(++abandoned.checks))) due = true;
  }
  const startedAt = performance.now();
  if (due) collectGarbage();
  const restMs = Math.max(checkEveryMs, (performance.now() - startedAt) * restFactor);
  // After the collection, because reading a weak reference keeps its stream alive for this turn.
  for (const abandoned of watched) {
    if (abandoned.operation.aborted && abandoned.awaitsClient?.()) release(abandoned);
  }
  timer = watched.size > 0 ? setTimeout(check, restMs).unref() : undefined;
}

function collectGarbage(): void {
  collect ??= globalThis.gc;
  if (!collect) {
    setFlagsFromString('--expose-gc');
    collect = runInNewContext('gc') as () => void;
    setFlagsFromString('--no-expose-gc');
  }
  collect();
}
