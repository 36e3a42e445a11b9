/** Finds the orders that concern one incarnation of a target, without a walk over all that are open. */
export class OrdersByTarget<Order> {
  readonly #orders = new Map<string, Set<Order>>();
  readonly #incarnations = new Map<Order, readonly string[]>();

  of(incarnation: string): Order[] {
    return [...(this.#orders.get(incarnation) ?? [])];
  }

  /** Replaces the order's incarnations. With none, the order is forgotten. */
  set(order: Order, incarnations: readonly string[]): void {
    for (const incarnation of this.#incarnations.get(order) ?? []) {
      const orders = this.#orders.get(incarnation);
      orders?.delete(order);
      if (orders?.size === 0) this.#orders.delete(incarnation);
    }
    for (const incarnation of incarnations) {
      this.#orders.set(incarnation, (this.#orders.get(incarnation) ?? new Set<Order>()).add(order));
    }
    if (incarnations.length > 0) this.#incarnations.set(order, incarnations);
    else this.#incarnations.delete(order);
  }
}
