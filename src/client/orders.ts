import { randomBytes } from 'node:crypto';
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
    return this.#link.run('the dispatch', true, (to) => to.request('order.dispatch', params));
  }

  /** A viewer is not shown the arguments, checkpoint, result, workspace or receipt. */
  async observe(id: string, options: ObserveOptions = {}): Promise<OrderStatus> {
    const about = this.#about(id);
    const deadline = performance.now() + (checkTime('observe', options, 'waitMs') ?? 0);
    return this.#link.run('the observe', true, (to) => {
      const waitMs = Math.max(0, Math.round(deadline - performance.now()));
      return to.request('order.observe', { ...about, waitMs });
    });
  }

  /** Newest first. */
  async inventory(options: InventoryOptions = {}): Promise<OrderSummary[]> {
    const params = { registry: this.#registry, state: checkInventory(options).state };
    return this.#link.run('the inventory', true, (to) => to.request('order.inventory', params));
  }

  async hold(id: string, options: HoldOptions = {}): Promise<OrderStatus> {
    const params = { ...this.#about(id), timeoutMs: checkTime('hold', options, 'timeoutMs') };
    return this.#link.run('the hold', true, (to) => to.request('order.hold', params));
  }

  async rebind(id: string, options: RebindOptions = {}): Promise<OrderStatus> {
    const params = { ...this.#about(id), target: checkRebind(options).target };
    return this.#link.run('the rebind', false, (to) => to.request('order.rebind', params));
  }

  async revoke(id: string, options: RevokeOptions = {}): Promise<OrderStatus> {
    const params = { ...this.#about(id), graceMs: checkTime('revoke', options, 'graceMs') };
    return this.#link.run('the revoke', true, (to) => to.request('order.revoke', params));
  }

  #about(id: string): { registry: string; id: string } {
    return { registry: this.#registry, id: checkOrderId(id) };
  }
}
