// orders/ is the orchestrator's side of work orders: their leases, progress and receipts. It reaches the rest
// of a registry only through needs.ts, and may import machines/, model/, protocol/ and the store's types.
import type { OrderEvent } from '../../../machines/order.js';
import { type Failure, RootswapError } from '../../model/errors.js';
import { compareNames } from '../../model/names.js';
import { type OrderStatus, type OrderSummary, type OrderTask, taskDigest } from '../../model/order.js';
import type { OrderFromAgent } from '../../protocol/orders.js';
import type { Command } from './command.js';
import type { OrderNeeds, OrderTarget } from './needs.js';
import { Order } from './order.js';
import { conditionOfEnded, orderRecord, type OrderRecord, statusOf, summaryOf } from './record.js';

const refused = (message: string): RootswapError => new RootswapError('order-refused', 'order', message);

export function unknownOrder(registry: string, id: string): RootswapError {
  const message = `The registry ${registry} has no order ${JSON.stringify(id)}.`;
  return new RootswapError('unknown-order', 'order', message);
}

/** The work orders of one registry during one term. */
export class Orders {
  readonly #needs: OrderNeeds;
  readonly #open = new Map<string, Order>();
  /** Oldest first. */
  readonly #ended = new Map<string, OrderRecord>();
  /** Ids of orders that a later release stored. Their records are kept, and messages about them are ignored. */
  readonly #unreadable = new Set<string>();

  constructor(needs: OrderNeeds) {
    this.#needs = needs;
  }

  restore(stored: ReadonlyMap<string, unknown>): void {
    const records: OrderRecord[] = [];
    for (const [id, value] of stored) {
      const { data } = orderRecord.safeParse(value);
      if (data) records.push(data);
      else {
        this.#unreadable.add(id);
        this.#needs.logger.warn(
          { order: id },
          'an order is stored in a format that this release cannot read',
        );
      }
    }
    for (const record of records.sort((a, b) => a.updatedAt - b.updatedAt)) {
      if (record.receipt) this.#ended.set(record.id, record);
      else this.#add(record).actor.start();
    }
  }

  async dispatch(id: string, task: OrderTask, by: string): Promise<OrderStatus> {
    const { settings, registry } = this.#needs;
    while (this.#open.has(id) && !this.#open.get(id)!.record) await this.#next(this.#open.get(id)!);
    this.#checkReadable(id);
    const known = this.#open.get(id)?.digest ?? this.#ended.get(id)?.lease.request;
    if (known === undefined) {
      const { openOrders } = settings.limits;
      if (this.#open.size >= openOrders) {
        const message = `${openOrders} orders of ${registry} have not ended yet (limits.openOrders).`;
        throw new RootswapError('limit-exceeded', 'order', message);
      }
      const target = this.#choose(task.target);
      await this.#add({ id, task, by }).carryOut({ type: 'dispatch', target });
    } else if (known !== taskDigest(task)) {
      const message = `The order ${JSON.stringify(id)} exists already, with another request.`;
      throw new RootswapError('order-conflict', 'order', message);
    }
    return this.observe(id);
  }

  /** Waits for a write that is under way, so that an end is told only once it is durable. */
  async observe(id: string): Promise<OrderStatus> {
    while (this.#open.get(id)?.has('writing')) await this.#next(this.#open.get(id)!);
    this.#checkReadable(id);
    const order = this.#open.get(id);
    if (order?.record) return statusOf(order.record, order.condition);
    const record = this.#ended.get(id);
    if (!record) throw unknownOrder(this.#needs.registry, id);
    return statusOf(record, conditionOfEnded(record));
  }

  /** Newest first. An order whose receipt is being stored reads as unknown; `inventory` waits for that. */
  list(): OrderSummary[] {
    const open = [...this.#open.values()].flatMap((order) =>
      order.record ? [summaryOf(order.record, order.condition)] : [],
    );
    const ended = [...this.#ended.values()].map((record) => summaryOf(record, conditionOfEnded(record)));
    return [...open, ...ended].sort((a, b) => b.at - a.at || compareNames(a.id, b.id));
  }

  async inventory(): Promise<OrderSummary[]> {
    // Bounded, since among many orders some write may always be under way.
    for (let round = 0; round < 3; round++) {
      const writing = [...this.#open.values()].filter((order) => order.has('writing'));
      if (writing.length === 0) break;
      await Promise.all(writing.map((order) => this.#next(order)));
    }
    return this.list();
  }

  hold(id: string, limitMs: number): Promise<OrderStatus> {
    return this.#command(id, 'held', () => [
      { type: 'hold', limitMs },
      { type: 'hold', timeoutMs: limitMs + this.#needs.settings.leaseMs },
    ]);
  }

  revoke(id: string, limitMs: number): Promise<OrderStatus> {
    return this.#command(id, 'revoked', () => [
      { type: 'revoke', limitMs },
      { type: 'revoke', timeoutMs: limitMs + this.#needs.settings.leaseMs },
    ]);
  }

  rebind(id: string, wanted: string | undefined): Promise<OrderStatus> {
    return this.#command(id, 'rebound', (order) => {
      const event = { type: 'rebind', abandoned: !order.holder } as const;
      if (!order.can(event)) throw this.#cannot(order, 'rebound');
      const target = this.#choose(wanted ?? order.holder?.name ?? order.record!.task.target);
      return [{ type: 'rebind', target }, event];
    });
  }

  /** Resolves once the orders that a barrier has passed have their new leases, or have been refused them. */
  async rebound(): Promise<void> {
    for (const order of [...this.#open.values()]) while (order.rebinding) await order.changed();
  }

  receive(target: OrderTarget, message: OrderFromAgent): void {
    const { order, key } = message;
    // A target that is ahead of the store may know of leases that the store has lost.
    if (target.ahead || this.#unreadable.has(order)) return;
    if (!this.#open.get(order)?.receive(target, message)) target.send({ type: 'order.drop', order, key });
  }

  lost(target: OrderTarget): void {
    for (const order of [...this.#open.values()]) order.lost(target);
  }

  /** The order has ended, or was refused before it had a lease. */
  #closed({ id, record }: Order): void {
    const { events, generations, settings } = this.#needs;
    this.#open.delete(id);
    if (!record) return;
    this.#ended.set(id, record);
    events.emit('order', summaryOf(record, conditionOfEnded(record)));
    const excess = Math.max(0, this.#ended.size - settings.limits.endedOrders);
    const remove = [...this.#ended.keys()].slice(0, excess).map((id) => ({ kind: 'order', id }) as const);
    for (const { id } of remove) this.#ended.delete(id);
    // If this write fails, the next term reads the excess records again, and removes them.
    generations.save(excess > 0 ? { remove } : {}).catch(() => {});
  }

  end(why: Failure): void {
    for (const order of this.#open.values()) order.end(why);
  }

  #add(from: ConstructorParameters<typeof Order>[1]): Order {
    const order = new Order(this.#needs, from, (closed) => this.#closed(closed));
    this.#open.set(order.id, order);
    return order;
  }

  async #next(order: Order): Promise<void> {
    const { term } = this.#needs;
    if (!term.signal.aborted) await order.changed();
    if (term.signal.aborted) throw RootswapError.from(term.failure!);
  }

  #checkReadable(id: string): void {
    if (!this.#unreadable.has(id)) return;
    const message = `The order ${JSON.stringify(id)} was stored by a later release of rootswap.`;
    throw new RootswapError('store-newer', 'order', message);
  }

  #choose(name: string | null): OrderTarget {
    const { generations, fleet, brokenError } = this.#needs;
    if (generations.state === 'broken') throw brokenError();
    if (name === null || !generations.committed) return fleet.choose();
    const target = fleet.require(name);
    const current = target.root?.generation === generations.committed.generation || target.awaitsCode;
    if (fleet.connected.has(target) && !target.broken && current) return target;
    const message = `The target ${name} is not connected, or does not run generation ${generations.committed.generation}.`;
    throw new RootswapError('not-enough-targets', 'order', message, { target: name });
  }

  async #command(
    id: string,
    verb: string,
    plan: (order: Order) => [Command, OrderEvent],
  ): Promise<OrderStatus> {
    while (this.#open.get(id)?.has('busy')) await this.#next(this.#open.get(id)!);
    const order = this.#open.get(id);
    if (!order) {
      const status = await this.observe(id);
      if (verb === 'revoked') return status;
      throw refused(`The order ${id} cannot be ${verb}: it is ${status.state}.`);
    }
    if (this.#needs.term.signal.aborted) throw RootswapError.from(this.#needs.term.failure!);
    const [command, event] = plan(order);
    const joins = command.type === 'hold' && order.has('holding');
    if (!joins && !order.can(event)) throw this.#cannot(order, verb);
    await order.carryOut(command, event);
    return this.observe(id);
  }

  #cannot({ id, condition, holder }: Order, verb: string): RootswapError {
    const why =
      condition.state === 'running'
        ? 'it is running. Hold it first'
        : condition.state === 'held'
          ? 'a barrier holds it, and rebinds it if the push commits'
          : holder
            ? `it is unknown, and ${holder.name} may be running it still. Wait until that target reports or is evicted`
            : 'it is unknown';
    return refused(`The order ${id} cannot be ${verb}: ${why}.`);
  }
}
