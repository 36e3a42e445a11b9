import { RootswapError } from '../../model/errors.js';
import { compareNames } from '../../model/names.js';
import type { Store, Write } from '../../store/store.js';
import { headOf, type OrderHead, orderHead, orderKinds, type OrderRecord, orderRecord } from './record.js';

export type OrderSource = Pick<Store, 'recordIds' | 'findRecords'>;

/** Ended orders whose heads stay in memory, for the inspector. */
export const recentOrders = 50;
/** How many are read at a time. A whole record can hold three values of `limits.orderBytes`. */
const page = { heads: 256, records: 8 };

/** What a term keeps in memory of the orders that it finds in the store. */
export interface StoredOrders {
  open: OrderHead[];
  /** Ids, oldest first. */
  ended: string[];
  /** The last of `ended`. */
  recent: OrderHead[];
  /** Ids of orders that a later release stored. */
  unreadable: string[];
}

export const noOrders = (): StoredOrders => ({ open: [], ended: [], recent: [], unreadable: [] });

function* pages<T>(items: readonly T[], size: number): Generator<T[]> {
  for (let at = 0; at < items.length; at += size) yield items.slice(at, at + size);
}

const byAge = (a: Pick<OrderHead, 'id' | 'updatedAt'>, b: typeof a): number =>
  a.updatedAt - b.updatedAt || compareNames(a.id, b.id);

/** Reads the heads of a registry's orders. An order from a store of format 1 has none, and is given one. */
export async function loadOrders(
  store: OrderSource,
  registry: string,
  write: (write: Write) => Promise<void>,
): Promise<StoredOrders> {
  const found = noOrders();
  const ended: Pick<OrderHead, 'id' | 'updatedAt'>[] = [];
  for (const ids of pages(await store.recordIds(registry, 'order'), page.heads)) {
    const heads = await readHeads(store, registry, ids);
    const put = heads.made.map((value) => ({ kind: 'order-head', id: value.id, value }) as const);
    // A full disk must not keep the registry from starting. The next term makes these heads again.
    if (put.length > 0) await write({ put }).catch(unlessFull);
    for (const head of [...heads.stored, ...heads.made]) {
      (head.receipt ? found.recent : found.open).push(head);
      if (head.receipt) ended.push({ id: head.id, updatedAt: head.updatedAt });
    }
    found.recent = found.recent.sort(byAge).slice(-recentOrders);
    found.unreadable.push(...heads.unreadable);
  }
  return { ...found, open: found.open.sort(byAge), ended: ended.sort(byAge).map(({ id }) => id) };
}

function unlessFull(error: unknown): void {
  if (!(error instanceof RootswapError && error.code === 'store-full')) throw error;
}

async function readHeads(store: OrderSource, registry: string, ids: readonly string[]) {
  const heads = { stored: [] as OrderHead[], made: [] as OrderHead[], unreadable: [] as string[] };
  const headless = new Set(ids);
  for (const { id, value } of await store.findRecords(registry, ['order-head'], ids)) {
    headless.delete(id);
    const { data } = orderHead.safeParse(value);
    if (data) heads.stored.push(data);
    else heads.unreadable.push(id);
  }
  for (const some of pages([...headless], page.records)) {
    for (const { id, value } of await store.findRecords(registry, ['order'], some)) {
      const { data } = orderRecord.safeParse(value);
      if (data) heads.made.push(headOf(data));
      else heads.unreadable.push(id);
    }
  }
  return heads;
}

/**
 * Reads what is not kept in memory. Reads take turns, so that a crowd of observers can neither fill the heap nor
 * take the database connections that commits need.
 */
export class OrderReader {
  readonly #store: OrderSource;
  readonly #registry: string;
  readonly #checkTerm: () => void;
  /** Listings queue apart, so that one order does not wait behind them. */
  readonly #last = { record: Promise.resolve(), listing: Promise.resolve() };

  /** `checkTerm` throws once the term is over. */
  constructor(store: OrderSource, registry: string, checkTerm: () => void) {
    this.#store = store;
    this.#registry = registry;
    this.#checkTerm = checkTerm;
  }

  /** Undefined for an order that has been forgotten. */
  record(id: string): Promise<OrderRecord | undefined> {
    return this.#inTurn('record', async () => {
      const found = await this.#store.findRecords(this.#registry, orderKinds, [id]);
      const parts = new Map(found.map(({ kind, value }) => [kind, value]));
      const first = parts.get('order') as OrderRecord | undefined;
      const head = parts.get('order-head') as OrderHead | undefined;
      if (!first || !head) return first;
      const { checkpoint, workspace } = (parts.get('order-checkpoint') ??
        first.position) as OrderRecord['position'];
      return {
        ...first,
        updatedAt: head.updatedAt,
        lease: head.lease,
        position: { ...head.position, checkpoint, workspace },
        receipt: (parts.get('order-receipt') ?? first.receipt) as OrderRecord['receipt'],
      };
    });
  }

  /** Gives each head to `visit`, without holding them all. */
  heads(ids: readonly string[], visit: (head: OrderHead) => void): Promise<void> {
    return this.#inTurn('listing', async () => {
      for (const some of pages(ids, page.heads)) {
        const { stored, made } = await readHeads(this.#store, this.#registry, some);
        for (const head of [...stored, ...made]) visit(head);
      }
    });
  }

  #inTurn<T>(queue: 'record' | 'listing', read: () => Promise<T>): Promise<T> {
    const done = this.#last[queue].then(() => (this.#checkTerm(), read()));
    const over = (): void => {};
    this.#last[queue] = done.then(over, over);
    return done;
  }
}
