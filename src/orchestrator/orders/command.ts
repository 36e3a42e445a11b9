import { type Deferred, deferred } from '../../model/clock.js';
import { type Failure, RootswapError } from '../../model/errors.js';
import type { OrderTarget } from './needs.js';

export type Command =
  | { type: 'dispatch' | 'rebind'; target: OrderTarget }
  /** `limitMs` is how long the target may take. */
  | { type: 'hold' | 'revoke'; limitMs: number };

/** The command that an order is carrying out, and the promise that its callers wait on. */
export class PendingCommand {
  #pending: { command: Command; outcome: Deferred<void> } | undefined;

  get current(): Command | undefined {
    return this.#pending?.command;
  }

  get outcome(): Promise<void> | undefined {
    return this.#pending?.outcome.promise;
  }

  begin(command: Command): Promise<void> {
    this.#pending = { command, outcome: deferred() };
    return this.#pending.outcome.promise;
  }

  /** Does nothing unless the command is of one of these types. */
  resolve(...types: Command['type'][]): void {
    if (!this.#pending || !types.includes(this.#pending.command.type)) return;
    this.#pending.outcome.resolve();
    this.#pending = undefined;
  }

  reject(failure: Failure): void {
    this.#pending?.outcome.reject(RootswapError.from(failure));
    this.#pending = undefined;
  }
}
