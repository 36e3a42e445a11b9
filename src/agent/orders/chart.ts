import { fromPromise } from 'xstate';
import { leaseMachine } from '../../../machines/lease.js';
import { bindChart, type PortOf } from '../../../machines/port.js';
import type { Lease } from './lease.js';

const errorOf = ({ event }: { event: object }): unknown => 'error' in event && event.error;

export const leaseChart = bindChart((of: PortOf<Lease>) =>
  leaseMachine.provide({
    actors: {
      check: fromPromise<void>((args) => of(args).check()),
      takeOver: fromPromise<void>((args) => of(args).takeOver()),
      stop: fromPromise<void>((args) => of(args).runner!.stop(args.signal)),
      seal: fromPromise<void>((args) => of(args).seal()),
    },
    actions: {
      keepRoot: (args) => of(args).keepRoot(),
      releaseRoot: (args) => of(args).releaseRoot(),
      sendStaged: (args) => of(args).sendStaged(),
      sendRefusal: (args) => of(args).refuse(errorOf(args)),
      acceptLease: (args) => of(args).accept(),
      run: (args) => of(args).runner!.run(),
      report: (args, { state }) => of(args).reports.enter(state),
      noteStopFailure: (args) => void (of(args).stopFailure = errorOf(args)),
      refuseHold: (args) => of(args).refuseHold(),
      noteRevoked: (args) => void (of(args).graceMs = args.event.type === 'revoke' ? args.event.graceMs : 0),
      forget: (args) => of(args).forget(),
    },
  }),
);
