import { deferred } from '../../model/clock.js';
import {
  checkInventory,
  checkOrderId,
  checkRebind,
  checkRequest,
  checkTime,
} from '../../model/order-options.js';
import {
  hasEnded,
  type HoldOptions,
  type InventoryOptions,
  type ObserveOptions,
  type OrderRequest,
  type OrderStatus,
  type OrderSummary,
  type RebindOptions,
  type RevokeOptions,
} from '../../model/order.js';
import type { OrchestratorCore } from '../core.js';
import type { Orders } from '../orders/orders.js';

const defaultGraceMs = 5000;

/** Takes a registry's requests about orders, checks them, and hands them to whichever term leads. */
export class OrderApi {
  readonly #host: OrchestratorCore;
  readonly #name: string;

  constructor(host: OrchestratorCore, name: string) {
    this.#host = host;
    this.#name = name;
  }

  async dispatch(request: OrderRequest, by = 'embedder'): Promise<OrderStatus> {
    const task = checkRequest(request, this.#host.settings.limits);
    const id = request.id ?? this.#host.random(8).toString('hex');
    return (await this.#orders()).dispatch(id, task, by);
  }

  /** `signal` ends the wait early. */
  async observe(id: string, options: ObserveOptions, signal?: AbortSignal): Promise<OrderStatus> {
    const waitMs = checkTime('observe', options, 'waitMs') ?? 0;
    const look = async (): Promise<OrderStatus> => (await this.#orders()).observe(checkOrderId(id));
    if (waitMs === 0 || signal?.aborted) return look();
    const { clock } = this.#host;
    const { events } = this.#host.registry(this.#name);
    const over = deferred();
    const end = (): void => over.resolve();
    const timer = clock.setTimeout(end, waitMs);
    const stops = [
      events.on('order', (order) => order.id === id && hasEnded(order.state) && end()),
      events.on('state', ({ state }) => state === 'closed' && end()),
      this.#host.events.on('follow', end),
      // A receipt whose write went unanswered may turn out to be stored, with no event to say so.
      this.#host.events.on('lead', () => void look().then(({ state }) => hasEnded(state) && end(), end)),
    ];
    signal?.addEventListener('abort', end);
    try {
      const status = await look();
      return hasEnded(status.state) ? status : await over.promise.then(look);
    } finally {
      clock.clearTimeout(timer);
      for (const stop of stops) stop();
      signal?.removeEventListener('abort', end);
    }
  }

  async inventory(options: InventoryOptions): Promise<OrderSummary[]> {
    const { state } = checkInventory(options);
    const all = await (await this.#orders()).inventory();
    return all.filter((order) => state === undefined || order.state === state);
  }

  async hold(id: string, options: HoldOptions): Promise<OrderStatus> {
    const timeoutMs = checkTime('hold', options, 'timeoutMs') ?? this.#host.settings.drainTimeoutMs;
    return (await this.#orders()).hold(checkOrderId(id), timeoutMs);
  }

  async rebind(id: string, options: RebindOptions): Promise<OrderStatus> {
    const { target } = checkRebind(options);
    return (await this.#orders()).rebind(checkOrderId(id), target);
  }

  async revoke(id: string, options: RevokeOptions): Promise<OrderStatus> {
    const graceMs = checkTime('revoke', options, 'graceMs') ?? defaultGraceMs;
    return (await this.#orders()).revoke(checkOrderId(id), graceMs);
  }

  async #orders(): Promise<Orders> {
    return (await this.#host.leading()).registry(this.#name).orders;
  }
}
