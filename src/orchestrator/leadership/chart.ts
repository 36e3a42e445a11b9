import { assertEvent, fromPromise } from 'xstate';
import {
  failureOf,
  type LeadershipFailure,
  leadershipMachine,
  orchestratorClosed,
} from '../../../machines/leadership.js';
import { bindChart, type PortOf } from '../../../machines/port.js';
import { type Failure, toFailure } from '../../model/errors.js';
import type { Logger } from '../../model/logger.js';
import type { Term } from './term.js';

export interface LeadershipPort {
  logger: Logger;
  /** The term of the last grant, if there was one. */
  term(): Pick<Term, 'epoch' | 'load' | 'finish' | 'end'> | undefined;
  claim(above: number): void;
  renew(): void;
  release(epoch: number): Promise<void>;
  onLead(): void;
  onStandby(): void;
}

export const storeFailure = (error: unknown): Failure => toFailure(error, 'store-unavailable', 'store');

/** The chart imports nothing from src/, so its type for a failure is wider than the values that it is given. */
export const asFailure = (failure: LeadershipFailure): Failure => failure as Failure;

export const leadershipChart = bindChart((of: PortOf<LeadershipPort>) =>
  leadershipMachine.provide({
    actors: {
      load: fromPromise(async (args) => {
        const term = of(args).term()!;
        await term.load().catch((error: unknown) => Promise.reject(storeFailure(error)));
      }),
      finish: fromPromise((args) => of(args).term()!.finish(orchestratorClosed)),
      release: fromPromise(async (args) => {
        const port = of(args);
        const term = port.term();
        // A leader's lease that cannot be freed runs out by itself.
        if (term) await port.release(term.epoch).catch(() => {});
      }),
    },
    actions: {
      claim: (args) => of(args).claim(args.context.above),
      renew: (args) => of(args).renew(),
      endTerm: (args, failure) => of(args).term()?.end(asFailure(failure)),
      announceLeading: (args) => {
        of(args).logger.info({ epoch: args.context.epoch }, 'leading');
        of(args).onLead();
      },
      announceStandby: (args) => {
        const { event } = args;
        assertEvent(event, 'denied');
        of(args).logger.info({ leader: event.leader, epoch: event.epoch }, 'standing by');
        of(args).onStandby();
      },
      logFailure: (args) => {
        const { started, failure: before } = args.context;
        const { message } = failureOf(args.event);
        // A store that stays down fails five times a second, and is logged once. A failed start is thrown instead.
        if (started && message !== before?.message) of(args).logger.error({}, message);
      },
      logLoss: (args, { message }) =>
        of(args).logger.warn({ epoch: args.context.epoch }, `the term ended: ${message}`),
    },
  }),
);
