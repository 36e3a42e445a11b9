import { randomBytes } from 'node:crypto';
import { RootswapError } from '../model/errors.js';
import {
  checkInventory,
  checkOrderId,
  checkRebind,
  checkRequest,
  checkTime,
} from '../model/order-options.js';
import type {
  HoldOptions,
  InventoryOptions,
  ObserveOptions,
  OrderRequest,
  OrderStatus,
  OrderSummary,
  RebindOptions,
  RevokeOptions,
} from '../model/order.js';
import { type Connection, Unanswered } from './connection.js';
import type { Link } from './link.js';

/** The work orders of a registry on another machine. Only `rebind` is not sent again after a lost connection. */
export class RemoteOrders {
  readonly #registry: string;
  readonly #link: Link;

  /** @internal */
  constructor(registry: string, link: Link) {
    this.#registry = registry;
    this.#link = link;
  }

  /** Starts an export on a target as a work order, and resolves once its lease is stored. */
  async dispatch(request: OrderRequest): Promise<OrderStatus> {
    const task = checkRequest(request, { ...this.#link.welcome.limits, orderBytes: Infinity });
    const params = { ...this.#about(request.id ?? randomBytes(8).toString('hex')), task };
    return this.#repeat('the dispatch', (to) => to.request('order.dispatch', params));
  }

  /** A viewer is not shown the arguments, checkpoint, result, workspace or receipt. */
  async observe(id: string, options: ObserveOptions = {}): Promise<OrderStatus> {
    const about = this.#about(id);
    const deadline = performance.now() + (checkTime('observe', options, 'waitMs') ?? 0);
    return this.#repeat('the observe', (to) => {
      const waitMs = Math.max(0, Math.round(deadline - performance.now()));
      return to.request('order.observe', { ...about, waitMs });
    });
  }

  /** Newest first. */
  async inventory(options: InventoryOptions = {}): Promise<OrderSummary[]> {
    const params = { registry: this.#registry, state: checkInventory(options).state };
    return this.#repeat('the inventory', (to) => to.request('order.inventory', params));
  }

  async hold(id: string, options: HoldOptions = {}): Promise<OrderStatus> {
    const params = { ...this.#about(id), timeoutMs: checkTime('hold', options, 'timeoutMs') };
    return this.#repeat('the hold', (to) => to.request('order.hold', params));
  }

  async rebind(id: string, options: RebindOptions = {}): Promise<OrderStatus> {
    const params = { ...this.#about(id), target: checkRebind(options).target };
    return this.#link.run('the rebind', false, (to) => to.request('order.rebind', params));
  }

  async revoke(id: string, options: RevokeOptions = {}): Promise<OrderStatus> {
    const params = { ...this.#about(id), graceMs: checkTime('revoke', options, 'graceMs') };
    return this.#repeat('the revoke', (to) => to.request('order.revoke', params));
  }

  /** An orchestrator that closes meanwhile has a successor, or comes back, and is asked again. */
  #repeat<T>(subject: string, ask: (to: Connection) => Promise<T>): Promise<T> {
    return this.#link.run(subject, true, (to) =>
      ask(to).catch((error: unknown) => {
        if (!(error instanceof RootswapError) || error.code !== 'closed') throw error;
        throw new Unanswered({ ...error.toJSON(), code: 'unreachable' });
      }),
    );
  }

  #about(id: string): { registry: string; id: string } {
    return { registry: this.#registry, id: checkOrderId(id) };
  }
}
