// orders/ is the orchestrator's side of work orders: their leases, progress and receipts. It reaches the rest
// of a registry only through needs.ts, and may import machines/, model/, protocol/ and the store's types.
import type { OrderEvent } from '../../../machines/order.js';
import { type Failure, RootswapError, toFailure } from '../../model/errors.js';
import { compareNames } from '../../model/names.js';
import {
  hasEnded,
  type OrderState,
  type OrderStatus,
  type OrderSummary,
  type OrderTask,
  taskDigest,
} from '../../model/order.js';
import type { OrderFromAgent } from '../../protocol/orders.js';
import { OrdersByTarget } from './by-target.js';
import type { Command } from './command.js';
import { unknownOutcome } from './condition.js';
import type { OrderNeeds, OrderTarget } from './needs.js';
import { Order, type OrderOwner } from './order.js';
import { OrderReader, recentOrders, type StoredOrders } from './reader.js';
import { conditionOfEnded, type OrderHead, orderKinds, statusOf, summaryOf } from './record.js';
import { OrderWriter } from './writer.js';

const newestFirst = (a: OrderSummary, b: OrderSummary): number => b.at - a.at || compareNames(a.id, b.id);

const refused = (message: string): RootswapError => new RootswapError('order-refused', 'order', message);

export function unknownOrder(registry: string, id: string): RootswapError {
  const message = `The registry ${registry} has no order ${JSON.stringify(id)}.`;
  return new RootswapError('unknown-order', 'order', message);
}

/** The work orders of one registry during one term. */
export class Orders {
  readonly #needs: OrderNeeds;
  readonly #open = new Map<string, Order>();
  readonly #byTarget = new OrdersByTarget<Order>();
  /** Ids, oldest first. The orders themselves are in the store. */
  #ended = new Set<string>();
  /** The last few of `#ended`. */
  #recent: OrderHead[] = [];
  readonly #reader: OrderReader;
  readonly #writer: OrderWriter;
  readonly #owner: OrderOwner;
  /** Ids of orders that a later release stored. Their records are kept, and messages about them are ignored. */
  readonly #unreadable = new Set<string>();

  constructor(needs: OrderNeeds) {
    this.#needs = needs;
    this.#reader = new OrderReader(needs.store, needs.registry, () => this.#checkTerm());
    this.#writer = new OrderWriter(needs.clock, (write) => needs.generations.save(write));
    this.#owner = {
      reader: this.#reader,
      writer: this.#writer,
      placed: (order, incarnations) => this.#byTarget.set(order, incarnations),
      closed: (order) => this.#closed(order),
    };
  }

  restore({ open, ended, recent, unreadable }: StoredOrders): void {
    for (const id of unreadable) {
      this.#unreadable.add(id);
      this.#needs.logger.warn({ order: id }, 'an order is stored in a format that this release cannot read');
    }
    this.#ended = new Set(ended);
    this.#recent = recent;
    this.#forgetExcess();
    for (const head of open) this.#add(head).actor.start();
  }

  async dispatch(id: string, task: OrderTask, by: string): Promise<OrderStatus> {
    const { settings, registry } = this.#needs;
    while (this.#open.has(id) && !this.#open.get(id)!.record) await this.#next(this.#open.get(id)!);
    this.#checkReadable(id);
    const ended = this.#ended.has(id) ? await this.#observeEnded(id) : undefined;
    const known = ended?.lease.request ?? this.#open.get(id)?.digest;
    // While the store was read, the order may have been forgotten and its id used again.
    if (!ended && this.#open.has(id) && !this.#open.get(id)!.record) return this.dispatch(id, task, by);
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
    return ended ?? this.#observeAfterCommand(id);
  }

  /** Waits for a write that is under way, so that an end is told only once it is durable. */
  async observe(id: string): Promise<OrderStatus> {
    while (this.#open.get(id)?.has('writing')) await this.#next(this.#open.get(id)!);
    this.#checkReadable(id);
    const order = this.#open.get(id);
    if (order?.contents) {
      const { condition } = order;
      return statusOf(order.contents.inMemory ?? (await order.contents.read()), condition);
    }
    const status = this.#ended.has(id) && (await this.#observeEnded(id));
    if (!status) throw unknownOrder(this.#needs.registry, id);
    return status;
  }

  /**
   * The open orders and the last few that ended, newest first. An order whose receipt is being stored reads as
   * unknown; `inventory` waits for that.
   */
  list(): OrderSummary[] {
    const ended = this.#recent.map((head) => summaryOf(head, conditionOfEnded(head)));
    return [...this.#listOpen(), ...ended].sort(newestFirst);
  }

  /** Every order, or those in one state, newest first. */
  async inventory(state?: OrderState): Promise<OrderSummary[]> {
    // Bounded, since among many orders some write may always be under way.
    for (let round = 0; round < 3; round++) {
      const writing = [...this.#open.values()].filter((order) => order.has('writing'));
      if (writing.length === 0) break;
      await Promise.all(writing.map((order) => this.#next(order)));
    }
    const wanted = (order: { state: OrderState }): boolean => state === undefined || order.state === state;
    const found = this.#listOpen().filter(wanted);
    if (state === undefined || hasEnded(state)) {
      await this.#reader.heads([...this.#ended], (head) => {
        const condition = head.receipt && conditionOfEnded(head);
        if (condition && wanted(condition)) found.push(summaryOf(head, condition));
      });
    }
    return found.sort(newestFirst);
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
      const { holder, record } = order;
      const { worker } = record!.position;
      if (worker && holder && wanted !== undefined && wanted !== holder.name) {
        const why = `it has adopted the worker ${worker.pid}, which only ${holder.name} can resume`;
        throw refused(`The order ${id} cannot be rebound to ${wanted}: ${why}.`);
      }
      // A worker's call stays on its own generation. Its target may be behind, and unable to catch up until it ends.
      const resumes = worker && holder && !holder.ahead && this.#needs.fleet.connected.has(holder);
      const target = resumes ? holder : this.#choose(wanted ?? holder?.name ?? record!.task.target);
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
    for (const order of this.#byTarget.of(target.incarnation)) order.lost(target);
  }

  #listOpen(): OrderSummary[] {
    return [...this.#open.values()].flatMap((order) =>
      order.record ? [summaryOf(order.record, order.condition)] : [],
    );
  }

  async #observeEnded(id: string): Promise<OrderStatus | undefined> {
    const record = await this.#reader.record(id);
    return record?.receipt && statusOf(record, conditionOfEnded(record));
  }

  /** The command has taken effect, so a failure to read the order must not look like a refusal. */
  async #observeAfterCommand(id: string): Promise<OrderStatus> {
    try {
      return await this.observe(id);
    } catch (error) {
      const failure = toFailure(error, 'internal', 'order');
      throw failure.phase === 'store' ? RootswapError.from(unknownOutcome(id, failure), error) : error;
    }
  }

  #closed(order: Order): void {
    const { events, generations } = this.#needs;
    const { id, record } = order;
    this.#open.delete(id);
    this.#byTarget.set(order, []);
    if (!record) return;
    this.#ended.add(id);
    events.emit('order', summaryOf(record, conditionOfEnded(record)));
    this.#recent = [...this.#recent, record].slice(-recentOrders);
    this.#forgetExcess();
    // The order's pin may have been the last on a released generation.
    generations.save({}).catch(() => {});
  }

  #forgetExcess(): void {
    for (const id of this.#ended) {
      if (this.#ended.size <= this.#needs.settings.limits.endedOrders) break;
      this.#ended.delete(id);
      // If this write fails, the next term finds the excess orders again, and removes them.
      this.#writer.write({ remove: orderKinds.map((kind) => ({ kind, id })) }).catch(() => {});
    }
    this.#recent = this.#recent.filter(({ id }) => this.#ended.has(id));
  }

  /** Resolves once the writes that wait now have ended. */
  flush(): Promise<void> {
    return this.#writer.flush();
  }

  end(why: Failure): void {
    for (const order of this.#open.values()) order.end(why);
  }

  #add(from: ConstructorParameters<typeof Order>[1]): Order {
    const order = new Order(this.#needs, from, this.#owner);
    this.#open.set(order.id, order);
    return order;
  }

  async #next(order: Order): Promise<void> {
    const { term } = this.#needs;
    if (!term.signal.aborted) await order.changed();
    this.#checkTerm();
  }

  #checkTerm(): void {
    const { term } = this.#needs;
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
    this.#checkTerm();
    const [command, event] = plan(order);
    const joins = command.type === 'hold' && order.has('holding');
    if (!joins && !order.can(event)) throw this.#cannot(order, verb);
    await order.carryOut(command, event);
    return this.#observeAfterCommand(id);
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
