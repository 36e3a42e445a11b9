import { fromPromise } from 'xstate';
import { orderMachine, type OrderOutcome, type OrderRefusal } from '../../../machines/order.js';
import { bindChart, type PortOf } from '../../../machines/port.js';
import type { RootId } from '../../model/manifest.js';
import type { OrderReceipt } from '../../model/order.js';

/** What an order's statechart can do to the world. */
export interface OrderEffects {
  /** Resolves to whether the lease's target is still connected. */
  storeLease(root: RootId): Promise<boolean>;
  /** With no receipt from the target, the order is written off as revoked. */
  storeReceipt(receipt: OrderReceipt | undefined): Promise<OrderOutcome>;
  sendStage(): void;
  sendArm(): void;
  sendCommand(type: 'hold' | 'revoke'): void;
  /** `unreported`: why a rebind failed that has no caller to reject. */
  withdrawLease(unreported: OrderRefusal | null): void;
  writeOff(): void;
  answerLeased(): void;
  answerHeld(): void;
  refuse(why: OrderRefusal | null): void;
  finish(): void;
  forget(): void;
}

// machines/ cannot import the types of roots and receipts. The casts give back those that `Order` sent in.
export const orderChart = bindChart((of: PortOf<OrderEffects>) =>
  orderMachine.provide({
    actors: {
      storeLease: fromPromise((args) => of(args).storeLease(args.input.root as RootId)),
      storeReceipt: fromPromise((args) =>
        of(args).storeReceipt(args.input.receipt as OrderReceipt | undefined),
      ),
    },
    actions: {
      sendStage: (args) => of(args).sendStage(),
      sendArm: (args) => of(args).sendArm(),
      sendHold: (args) => of(args).sendCommand('hold'),
      sendRevoke: (args) => of(args).sendCommand('revoke'),
      withdrawLease: (args) => of(args).withdrawLease(args.context.unasked ? args.context.refusal : null),
      writeOff: (args) => of(args).writeOff(),
      answerLeased: (args) => of(args).answerLeased(),
      answerHeld: (args) => of(args).answerHeld(),
      refuse: (args) => of(args).refuse(args.context.refusal),
      finish: (args) => of(args).finish(),
      forget: (args) => of(args).forget(),
    },
  }),
);
