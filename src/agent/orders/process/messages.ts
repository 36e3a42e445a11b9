// What an agent and an order's process say to each other.
import type { Bundle } from '../../../model/manifest.js';
import type { LeasedOrder, Settlement } from '../runner.js';

export interface Start extends Pick<LeasedOrder, 'id' | 'task' | 'limits' | 'generation'> {
  type: 'start';
  bundle: Bundle;
  base: string;
  state: unknown;
  workspace: string | undefined;
}

/** `noted` answers one checkpoint. */
export type ToChild = Start | { type: 'noted' };

/** The order's own code may use the channel too, so these carry a mark. */
export type FromChild =
  | { rootswap: 'checkpoint'; state: unknown }
  | { rootswap: 'progress'; value: unknown }
  | { rootswap: 'settled'; settlement: Settlement };
