import { RootswapError } from '../../model/errors.js';
import type { OrderLease, OrderReceipt } from '../../model/order.js';
import type { Position } from '../../protocol/orders.js';
import type { StoredRecord, Write } from '../../store/store.js';
import type { OrderReader } from './reader.js';
import { briefReceipt, headOf, type OrderHead, type OrderRecord, splitPosition } from './record.js';
import type { Report } from './reports.js';
import type { OrderWriter } from './writer.js';

/** Arguments or a checkpoint up to this size stay in memory once stored, which saves reading them back. */
const smallBytes = 4096;

const sizeOf = (value: unknown): number => JSON.stringify(value).length;

export interface OrderStorage {
  reader: Pick<OrderReader, 'record'>;
  writer: Pick<OrderWriter, 'write' | 'backlogged'>;
}

/** What is known of one open order, and how much of it the store has. Large values leave memory once stored. */
export class OrderContents {
  head: OrderHead;
  readonly #storage: OrderStorage;
  #args: unknown[] | undefined;
  /** Always here while the store lacks it. */
  #checkpoint: ReturnType<typeof splitPosition>['checkpoint'] | undefined;
  /** The head that was written last. */
  #stored: OrderHead;
  #saving: Promise<void> | undefined;
  #savingNext: Promise<void> | undefined;
  /** Of a lease or a receipt. */
  #lastWrite = Promise.resolve();

  constructor(storage: OrderStorage, stored: OrderHead) {
    this.#storage = storage;
    this.head = this.#stored = stored;
  }

  /** Stores a new order. This is the only write of its arguments. */
  static async create(storage: OrderStorage, record: OrderRecord): Promise<OrderContents> {
    const { id, task, position } = record;
    const contents = new OrderContents(storage, headOf(record));
    const bytes = sizeOf(task.args);
    const change: Write = {
      put: [
        { kind: 'order', id, value: record },
        { kind: 'order-head', id, value: contents.head },
      ],
      // A forgotten order with this id is still in the store if its removal failed.
      remove: [
        { kind: 'order-checkpoint', id },
        { kind: 'order-receipt', id },
      ],
    };
    await storage.writer.write(change, bytes);
    if (bytes <= smallBytes) contents.#args = task.args;
    contents.#checkpoint = splitPosition(position).checkpoint;
    return contents;
  }

  /** The whole order, if none of it has to be read. */
  get inMemory(): OrderRecord | undefined {
    if (!this.#args || !this.#checkpoint) return undefined;
    return whole(this.head, this.#args, { ...this.head.position, ...this.#checkpoint.value });
  }

  /** The whole order, with a position that is at least as new as at the call. */
  async read(): Promise<OrderRecord> {
    const { head, inMemory } = this;
    if (inMemory) return inMemory;
    const position = this.#checkpoint && { ...head.position, ...this.#checkpoint.value };
    const stored = await this.#storage.reader.record(head.id);
    if (stored) return whole(head, stored.task.args, position ?? stored.position);
    throw new RootswapError('unknown-order', 'order', `The order ${head.id} has ended and is forgotten.`);
  }

  /**
   * Takes in a report's values. False, with nothing taken, if they are large and the store is far behind: the
   * target keeps them, and reports again.
   */
  take(report: Pick<Report, 'position' | 'receipt'> & { canWait: boolean }, now: number): boolean {
    const { position, checkpoint } = splitPosition(report.position);
    const isNew = checkpoint.digest !== this.head.checkpointDigest;
    if (report.canWait && this.#storage.writer.backlogged) {
      if ((isNew ? checkpoint.bytes : 0) + sizeOf(report.receipt?.result ?? null) > smallBytes) return false;
    }
    if (isNew || checkpoint.bytes <= smallBytes) this.#checkpoint = checkpoint;
    if (isNew || JSON.stringify(position) !== JSON.stringify(this.head.position)) {
      this.head = { ...this.head, position, checkpointDigest: checkpoint.digest, updatedAt: now };
    }
    return true;
  }

  /**
   * Resolves once the present position is stored, and writes nothing if it is already. Calls during a write share
   * the next one. `mayWrite` is false while a lease or a receipt is being stored, which progress must not undo.
   */
  saveProgress(mayWrite: () => boolean): Promise<void> {
    if (this.#saving) {
      const again = (): Promise<void> => ((this.#savingNext = undefined), this.saveProgress(mayWrite));
      return (this.#savingNext ??= this.#saving.then(again, again));
    }
    // The write of a lease or a receipt carries the position too.
    if (!mayWrite()) return this.#lastWrite;
    if (this.head === this.#stored) return Promise.resolve();
    return (this.#saving = this.#write(this.head).finally(() => (this.#saving = undefined)));
  }

  async saveLease(lease: OrderLease, now: number): Promise<void> {
    const { process: _, worker: __, ...afresh } = this.head.position;
    // An order with a worker goes on with the same call, as long as the agent that made the call lives.
    const goesOn = this.head.position.worker && lease.incarnation === this.head.lease.incarnation;
    const position = goesOn ? this.head.position : afresh;
    const head = { ...this.head, lease, position, updatedAt: now };
    await (this.#lastWrite = this.#write(head).then(() => void (this.head = head)));
  }

  async saveReceipt(receipt: OrderReceipt, now: number): Promise<void> {
    const head = { ...this.head, receipt: briefReceipt(receipt), updatedAt: now };
    await (this.#lastWrite = this.#write(head, receipt).then(() => void (this.head = head)));
  }

  async #write(head: OrderHead, receipt?: OrderReceipt): Promise<void> {
    const { id } = head;
    const put: StoredRecord[] = [{ kind: 'order-head', id, value: head }];
    // A write that is under way may yet change the stored checkpoint, or fail to.
    const unsure = this.#saving !== undefined || head.checkpointDigest !== this.#stored.checkpointDigest;
    const checkpoint = unsure ? this.#checkpoint : undefined;
    if (checkpoint) put.push({ kind: 'order-checkpoint', id, value: checkpoint.value });
    if (receipt) put.push({ kind: 'order-receipt', id, value: receipt });
    await this.#storage.writer.write({ put }, (checkpoint?.bytes ?? 0) + (receipt ? sizeOf(receipt) : 0));
    this.#stored = head;
    const kept = this.#checkpoint;
    if (kept?.digest === head.checkpointDigest && kept.bytes > smallBytes) this.#checkpoint = undefined;
  }
}

function whole(head: OrderHead, args: unknown[], position: Position): OrderRecord {
  const { id, task, by, at, updatedAt, lease } = head;
  return { format: 1, id, task: { ...task, args }, by, at, updatedAt, lease, position };
}
