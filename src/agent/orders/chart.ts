import { fromPromise } from 'xstate';
import { leaseMachine } from '../../../machines/lease.js';
import { bindChart, type PortOf } from '../../../machines/port.js';
import type { Reports } from './reports.js';
import type { Work } from './work.js';

/** The effects of the statechart of an order's lease. */
export interface LeasePort {
  /** Set by `check`. */
  readonly work: Pick<Work, 'run' | 'stop'> | undefined;
  readonly reports: Pick<Reports, 'enter'>;
  check(): Promise<void>;
  takeOver(): Promise<void>;
  /** `graceMs` is undefined unless the order was revoked. */
  seal(graceMs: number | undefined): Promise<void>;
  keepRoot(): void;
  releaseRoot(): void;
  sendStaged(): void;
  refuse(error: unknown): void;
  refuseHold(stopFailure: unknown): void;
  accept(): void;
  forget(): void;
}

const errorOf = ({ event }: { event: object }): unknown => 'error' in event && event.error;

export const leaseChart = bindChart((of: PortOf<LeasePort>) =>
  leaseMachine.provide({
    actors: {
      check: fromPromise<void>((args) => of(args).check()),
      takeOver: fromPromise<void>((args) => of(args).takeOver()),
      stop: fromPromise<void>((args) => of(args).work!.stop(args.signal)),
      seal: fromPromise<void, { graceMs: number | undefined }>((args) => of(args).seal(args.input.graceMs)),
    },
    actions: {
      keepRoot: (args) => of(args).keepRoot(),
      releaseRoot: (args) => of(args).releaseRoot(),
      sendStaged: (args) => of(args).sendStaged(),
      sendRefusal: (args) => of(args).refuse(errorOf(args)),
      acceptLease: (args) => of(args).accept(),
      run: (args) => of(args).work!.run(),
      report: (args, { state }) => of(args).reports.enter(state),
      refuseHold: (args) => of(args).refuseHold(args.context.stopFailure),
      forget: (args) => of(args).forget(),
    },
  }),
);
