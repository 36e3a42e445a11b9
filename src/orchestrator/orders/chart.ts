import { fromPromise } from 'xstate';
import { orderMachine, type OrderOutcome } from '../../../machines/order.js';
import { bindChart, type PortOf } from '../../../machines/port.js';
import type { Order } from './order.js';

export const orderChart = bindChart((of: PortOf<Order>) =>
  orderMachine.provide({
    actors: {
      storeLease: fromPromise<boolean>((args) => of(args).storeLease()),
      storeReceipt: fromPromise<OrderOutcome>((args) => of(args).storeReceipt()),
    },
    actions: {
      sendStage: (args) => of(args).stage(),
      sendArm: (args) => of(args).arm(),
      sendHold: (args) => of(args).sendCommand('hold'),
      sendRevoke: (args) => of(args).sendCommand('revoke'),
      withdrawLease: (args) => of(args).withdraw(),
      explainSilence: (args) => of(args).explainSilence(),
      writeOff: (args) => of(args).writeOff(),
      answerLeased: (args) => of(args).answer('dispatch', 'rebind'),
      answerHeld: (args) => of(args).answer('hold'),
      refuse: (args) => of(args).refuse(),
      finish: (args) => of(args).finish(),
      forget: (args) => of(args).forget(),
    },
  }),
);
