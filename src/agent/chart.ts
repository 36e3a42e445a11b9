import { assertEvent, fromPromise } from 'xstate';
import { agentMachine, backoffMs, type DialResult } from '../../machines/agent.js';
import { bindChart, type PortOf } from '../../machines/port.js';
import { type Failure, toFailure } from '../model/errors.js';
import type { Runtime } from './runtime.js';
import type { Request } from './slot.js';

const unproven: Failure = {
  code: 'bad-signature',
  phase: 'swap',
  message: 'The swap does not name this candidate and the active root, or does not prove the commit.',
};

export const agentChart = bindChart((of: PortOf<Runtime>) =>
  agentMachine.provide({
    actors: {
      dial: fromPromise<DialResult>((args) => of(args).link.dial(args.signal)),
      restore: fromPromise<number>((args) => of(args).slot.restore(args.signal)),
      prepare: fromPromise<{ migrates: boolean }>((args) => of(args).slot.prepare(args.signal)),
      drain: fromPromise<void>((args) => of(args).drain(args.signal)),
      migrate: fromPromise<void>((args) => of(args).slot.migrate()),
      swap: fromPromise<number>((args) => of(args).slot.swap(args.signal)),
    },
    actions: {
      noteDialTimeout: (args) => of(args).link.timeOut(),
      closeSocket: (args) => of(args).hangUp(),
      sendHello: (args) => of(args).hello(),
      sendPing: (args) => of(args).ping(),
      takeSlot: (args) => {
        assertEvent(args.event, 'prepare');
        const runtime = of(args);
        const request = (args.event.request as () => Request)();
        const { offer, committed = offer.generation <= (runtime.link.welcome?.floor ?? 0) } = request.message;
        runtime.catchingUpTo = committed ? offer.generation : undefined;
        runtime.slot.take(request);
      },
      emptySlot: (args) => of(args).slot.empty(),
      sendPrepared: (args) => {
        const { link, slot } = of(args);
        const turn = args.context.slotTurn;
        if (turn) link.send({ type: 'prepared', turn, ...slot.describePrepared() });
      },
      sendHeld: (args) => {
        if (args.context.slotTurn) of(args).link.send({ type: 'held', turn: args.context.slotTurn });
      },
      sendReceipt: (args) => {
        const runtime = of(args);
        const turn = args.context.swappedTurn;
        if (turn)
          runtime.link.send({ type: 'swapped', turn, ...runtime.slot.receipt!, report: runtime.report() });
      },
      nameBlockers: (args) => {
        const runtime = of(args);
        const message = `Operations did not end in time for the hold. ${runtime.roots.blockers()}.`;
        runtime.refusal = { code: 'drain-timeout', phase: 'hold', message };
      },
      sendRefusal: (args) => {
        const runtime = of(args);
        const failure = runtime.refusal ?? failureOf(args.event);
        runtime.refusal = undefined;
        runtime.settings.logger.warn({ code: failure.code, module: failure.module }, failure.message);
        runtime.warnIfBehind(failure);
        if (args.context.slotTurn)
          runtime.link.send({ type: 'refused', turn: args.context.slotTurn, failure });
      },
      forgetRoots: (args) => of(args).forgetRoots(),
      admitOperations: (args) => of(args).gate.setHeld(false),
      queueOperations: (args) => of(args).gate.setHeld(true),
      resolveConnect: (args) => of(args).connected.resolve(),
      rejectConnect: (args) => of(args).failToConnect(),
    },
    delays: {
      backoff: ({ context, self }) => {
        const jitter = of(self).settings.random(1)[0]! / 255;
        return Math.ceil(backoffMs(context) * (0.5 + jitter / 2));
      },
    },
  }),
);

/** An invoked actor's error event ends with the actor's id. */
function failureOf(event: { type: string; error?: unknown }): Failure {
  if (event.type === 'swap') return unproven;
  if (event.type.endsWith('migrate')) return toFailure(event.error, 'migration-failed', 'hold');
  if (event.type.endsWith('swap')) return toFailure(event.error, 'swap-failed', 'swap');
  return toFailure(event.error, 'engine-failed', 'prepare');
}
