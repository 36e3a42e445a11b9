import type { RegistryEvents } from '../../model/api.js';
import { type Clock, deferred, type Random } from '../../model/clock.js';
import type { Emitter } from '../../model/emitter.js';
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
import type { Orders } from '../orders/orders.js';
import type { Settings } from '../settings.js';

const defaultGraceMs = 5000;

/** What the API of orders needs of its orchestrator. */
export interface OrderApiNeeds {
  readonly settings: Pick<Settings, 'limits' | 'drainTimeoutMs'>;
  readonly clock: Clock;
  readonly random: Random;
  readonly events: { on(name: 'lead' | 'follow', listener: () => void): () => void };
  registry(name: string): { readonly events: Pick<Emitter<RegistryEvents>, 'on'> };
  /** Resolves to the current term, and rejects on a standby. */
  leading(): Promise<{ registry(name: string): { readonly orders: Orders } }>;
}

/** Takes a registry's requests about orders, checks them, and hands them to whichever term leads. */
export class OrderApi {
  readonly #orchestrator: OrderApiNeeds;
  readonly #name: string;

  constructor(orchestrator: OrderApiNeeds, name: string) {
    this.#orchestrator = orchestrator;
    this.#name = name;
  }

  async dispatch(request: OrderRequest, by = 'embedder'): Promise<OrderStatus> {
    const task = checkRequest(request, this.#orchestrator.settings.limits);
    const id = request.id ?? this.#orchestrator.random(8).toString('hex');
    return (await this.#orders()).dispatch(id, task, by);
  }

  /** `signal` ends the wait early. */
  async observe(id: string, options: ObserveOptions, signal?: AbortSignal): Promise<OrderStatus> {
    const waitMs = checkTime('observe', options, 'waitMs') ?? 0;
    const look = async (): Promise<OrderStatus> => (await this.#orders()).observe(checkOrderId(id));
    if (waitMs === 0 || signal?.aborted) return look();
    const { clock } = this.#orchestrator;
    const { events } = this.#orchestrator.registry(this.#name);
    const over = deferred();
    const end = (): void => over.resolve();
    const timer = clock.setTimeout(end, waitMs);
    const stops = [
      events.on('order', (order) => order.id === id && hasEnded(order.state) && end()),
      events.on('state', ({ state }) => state === 'closed' && end()),
      this.#orchestrator.events.on('follow', end),
      // A new term may find a receipt in the store whose write was never confirmed. No `order` event tells of it.
      this.#orchestrator.events.on(
        'lead',
        () => void look().then(({ state }) => hasEnded(state) && end(), end),
      ),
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
    return (await this.#orders()).inventory(state);
  }

  async hold(id: string, options: HoldOptions): Promise<OrderStatus> {
    const timeoutMs = checkTime('hold', options, 'timeoutMs') ?? this.#orchestrator.settings.drainTimeoutMs;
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
    const term = await this.#orchestrator.leading();
    return term.registry(this.#name).orders;
  }
}
