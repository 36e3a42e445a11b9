// What an agent and an order's process say to each other.
import type { Failure } from '../../../model/errors.js';
import type { Bundle } from '../../../model/manifest.js';
import type { OrderProcess } from '../../../model/order.js';
import type { LeasedOrder, Settlement } from '../runner.js';

export interface Start extends Pick<LeasedOrder, 'id' | 'task' | 'limits' | 'generation'> {
  type: 'start';
  bundle: Bundle;
  base: string;
  state: unknown;
  workspace: string | undefined;
}

export type Adoption = { worker: OrderProcess } | { failure: Failure };

/** `noted` answers one checkpoint, and `adopted` the `adopt` with the same `ask`. */
export type ToChild = Start | { type: 'noted' } | { type: 'adopted'; ask: number; outcome: Adoption };

/** The order's own code may use the channel too, so these carry a mark. */
export type FromChild =
  | { rootswap: 'checkpoint'; state: unknown }
  | { rootswap: 'adopt'; ask: number; pid: number }
  | { rootswap: 'progress'; value: unknown }
  | { rootswap: 'settled'; settlement: Settlement };
