import type { OrderEvent } from '../../../machines/order.js';
import { type Failure, RootswapError } from '../../model/errors.js';
import { compareNames } from '../../model/names.js';
import { type OrderStatus, type OrderSummary, type OrderTask, taskDigest } from '../../model/order.js';
import type { OrderFromAgent } from '../../protocol/orders.js';
import type { RegistrySession } from '../session.js';
import type { Target } from '../fleet/target.js';
import { type Command, Order } from './order.js';
import { conditionOfEnded, orderRecord, type OrderRecord, statusOf, summaryOf } from './record.js';

const refused = (message: string): RootswapError => new RootswapError('order-refused', 'order', message);

export function unknownOrder(registry: string, id: string): RootswapError {
  const message = `The registry ${registry} has no order ${JSON.stringify(id)}.`;
  return new RootswapError('unknown-order', 'order', message);
}

/** The work orders of one registry during one term. */
export class Orders {
  readonly #live: RegistrySession;
  readonly #open = new Map<string, Order>();
  /** Oldest first. */
  readonly #ended = new Map<string, OrderRecord>();
  /** Records of a later release. They are left alone, and so are their targets. */
  readonly #unreadable = new Set<string>();

  constructor(live: RegistrySession) {
    this.#live = live;
  }

  restore(stored: ReadonlyMap<string, unknown>): void {
    const records: OrderRecord[] = [];
    for (const [id, value] of stored) {
      const { data } = orderRecord.safeParse(value);
      if (data) records.push(data);
      else {
        this.#unreadable.add(id);
        this.#live.logger.warn({ order: id }, 'an order is stored in a format that this release cannot read');
      }
    }
    for (const record of records.sort((a, b) => a.updatedAt - b.updatedAt)) {
      if (record.receipt) this.#ended.set(record.id, record);
      else this.#add(new Order(this.#live, record)).actor.start();
    }
  }

  async dispatch(id: string, task: OrderTask, by: string): Promise<OrderStatus> {
    const live = this.#live;
    while (this.#open.has(id) && !this.#open.get(id)!.record) await this.#next(this.#open.get(id)!);
    this.#checkReadable(id);
    const known = this.#open.get(id)?.digest ?? this.#ended.get(id)?.lease.request;
    if (known === undefined) {
      const { openOrders } = live.host.settings.limits;
      if (this.#open.size >= openOrders) {
        const message = `${openOrders} orders of ${live.name} have not ended yet (limits.openOrders).`;
        throw new RootswapError('limit-exceeded', 'order', message);
      }
      const target = this.#choose(task.target);
      await this.#add(new Order(live, { id, task, by })).carryOut({ type: 'dispatch', target });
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
    if (!record) throw unknownOrder(this.#live.name, id);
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

  hold(id: string, ms: number): Promise<OrderStatus> {
    return this.#command(id, 'held', () => [
      { type: 'hold', ms },
      { type: 'hold', timeoutMs: ms + this.#live.host.settings.leaseMs },
    ]);
  }

  revoke(id: string, ms: number): Promise<OrderStatus> {
    return this.#command(id, 'revoked', () => [
      { type: 'revoke', ms },
      { type: 'revoke', timeoutMs: ms + this.#live.host.settings.leaseMs },
    ]);
  }

  rebind(id: string, wanted: string | undefined): Promise<OrderStatus> {
    return this.#command(id, 'rebound', (order) => {
      const event = { type: 'rebind', abandoned: !order.holder } as const;
      if (!order.actor.getSnapshot().can(event)) throw this.#cannot(order, 'rebound');
      const target = this.#choose(wanted ?? order.holder?.name ?? order.record!.task.target);
      return [{ type: 'rebind', target }, event];
    });
  }

  /** Resolves once the orders that a barrier has passed have their new leases, or have been refused them. */
  async rebound(): Promise<void> {
    for (const order of [...this.#open.values()]) while (order.rebinding) await order.changed();
  }

  receive(target: Target, message: OrderFromAgent): void {
    const { order, key } = message;
    // A target that is ahead of the store may know of leases that the store has lost.
    if (target.ahead || this.#unreadable.has(order)) return;
    if (!this.#open.get(order)?.receive(target, message)) target.send({ type: 'order.drop', order, key });
  }

  lost(target: Target): void {
    for (const order of [...this.#open.values()]) order.lost(target);
  }

  /** The order has ended, or was refused before it had a lease. */
  closed({ id, record }: Order): void {
    const { events, generations, host } = this.#live;
    this.#open.delete(id);
    if (!record) return;
    this.#ended.set(id, record);
    events.emit('order', summaryOf(record, conditionOfEnded(record)));
    const excess = Math.max(0, this.#ended.size - host.settings.limits.endedOrders);
    const remove = [...this.#ended.keys()].slice(0, excess).map((id) => ({ kind: 'order', id }) as const);
    for (const { id } of remove) this.#ended.delete(id);
    // What is left behind by a failure is read again by the next term, and removed then.
    generations.save(excess > 0 ? { remove } : {}).catch(() => {});
  }

  end(why: Failure): void {
    for (const order of this.#open.values()) order.end(why);
  }

  #add(order: Order): Order {
    this.#open.set(order.id, order);
    return order;
  }

  async #next(order: Order): Promise<void> {
    const { term } = this.#live;
    if (!term.signal.aborted) await order.changed();
    if (term.signal.aborted) throw RootswapError.from(term.failure!);
  }

  #checkReadable(id: string): void {
    if (!this.#unreadable.has(id)) return;
    const message = `The order ${JSON.stringify(id)} was stored by a later release of rootswap.`;
    throw new RootswapError('store-newer', 'order', message);
  }

  #choose(name: string | null): Target {
    const { generations, calls, fleet, attempt } = this.#live;
    if (generations.state === 'broken') throw this.#live.brokenError();
    if (name === null || !generations.committed) return calls.choose();
    const target = fleet.require(name);
    const current = target.root === null || target.root.generation === generations.committed.generation;
    if (fleet.connected.has(target) && !target.broken && (current || attempt?.includes(target)))
      return target;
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
    if (this.#live.term.signal.aborted) throw RootswapError.from(this.#live.term.failure!);
    const [command, event] = plan(order);
    const snapshot = order.actor.getSnapshot();
    const joins = command.type === 'hold' && snapshot.matches({ leased: { reported: 'holding' } });
    if (!joins && !snapshot.can(event)) throw this.#cannot(order, verb);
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
