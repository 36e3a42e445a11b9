import { type Clock, type Deferred, deferred } from '../../model/clock.js';
import type { Write } from '../../store/store.js';

/** One transaction's share, which is all that a commit or a join can have to wait behind. */
const batch = { changes: 256, bytes: 2 * 1024 * 1024 };
const backlogBytes = 64 * 1024 * 1024;

type Change = Pick<Write, 'put' | 'remove'>;

/**
 * Writes the changes of one registry's orders in batches, in the order of the calls. Only one batch is ever in
 * the term's write queue, so commits, reservations and joins go before all the rest.
 */
export class OrderWriter {
  readonly #clock: Clock;
  readonly #save: (write: Write) => Promise<void>;
  readonly #queue: { change: Change; bytes: number; stored: Deferred<void> }[] = [];
  #bytes = 0;
  #busy = false;

  constructor(clock: Clock, save: (write: Write) => Promise<void>) {
    this.#clock = clock;
    this.#save = save;
  }

  /** So much waits for the store that further large values must stay with their targets. */
  get backlogged(): boolean {
    return this.#bytes >= backlogBytes;
  }

  /** `bytes` is the size of the change's arguments, checkpoint and result. */
  write(change: Change, bytes = 0): Promise<void> {
    const stored = deferred();
    this.#queue.push({ change, bytes, stored });
    this.#bytes += bytes;
    this.#schedule();
    return stored.promise;
  }

  /** Resolves once the changes so far are stored, or have failed. */
  async flush(): Promise<void> {
    await this.#queue.at(-1)?.stored.promise.catch(() => {});
  }

  /** SQLite writes without leaving the tick. The timer lets a batch gather, and sockets be read between two. */
  #schedule(): void {
    if (this.#busy || this.#queue.length === 0) return;
    this.#busy = true;
    this.#clock.setTimeout(() => void this.#writeBatch(), 0);
  }

  async #writeBatch(): Promise<void> {
    let [count, bytes] = [0, 0];
    while (count < Math.min(this.#queue.length, batch.changes) && bytes < batch.bytes) {
      bytes += this.#queue[count++]!.bytes;
    }
    const taken = this.#queue.splice(0, count);
    try {
      await this.#save(merge(taken.map(({ change }) => change)));
      for (const { stored } of taken) stored.resolve();
    } catch (error) {
      for (const { stored } of taken) stored.reject(error);
    }
    this.#bytes -= bytes;
    this.#busy = false;
    this.#schedule();
  }
}

/** A store removes after it puts, so only the last change to each record may go into the write. */
function merge(changes: readonly Change[]): Change {
  const last = new Map<string, Change>();
  for (const { put = [], remove = [] } of changes) {
    for (const record of put) last.set(`${record.kind} ${record.id}`, { put: [record] });
    for (const record of remove) last.set(`${record.kind} ${record.id}`, { remove: [record] });
  }
  const all = [...last.values()];
  return { put: all.flatMap(({ put = [] }) => put), remove: all.flatMap(({ remove = [] }) => remove) };
}
