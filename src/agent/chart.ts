// What each effect of the agent's statechart does.
import { assertEvent, fromPromise } from 'xstate';
import {
  agentMachine,
  backoffMs,
  type DialResult,
  type FallbackReason,
  type RefusedAt,
} from '../../machines/agent.js';
import { bindChart, type PortOf } from '../../machines/port.js';
import type { Engine, EngineRoot } from '../engines/engine.js';
import type { Deferred } from '../model/clock.js';
import type { Emitter } from '../model/emitter.js';
import { type Failure, RootswapError, toFailure } from '../model/errors.js';
import type { Disk } from './disk.js';
import type { AgentEvents } from './events.js';
import type { Heartbeat } from './heartbeat.js';
import type { Link } from './link.js';
import type { AgentSettings } from './options.js';
import type { Roots } from './roots.js';
import type { Request, Slot } from './slot.js';
import type { Trials } from './trials.js';
import type { Warnings } from './warnings.js';

interface AgentPort {
  readonly settings: Pick<AgentSettings, 'addresses' | 'connectTimeoutMs' | 'random'>;
  readonly engine: Pick<Engine, 'idle'>;
  readonly link: Link;
  readonly slot: Slot;
  readonly disk: Pick<Disk, 'start' | 'failure' | 'notice'>;
  readonly roots: Pick<Roots, 'active' | 'idle' | 'blockers' | 'forget'>;
  readonly gate: { setHeld(held: boolean): void; refresh(): void };
  readonly heartbeat: Pick<Heartbeat, 'hello' | 'beat' | 'report' | 'newIncarnation'>;
  readonly trials: Pick<Trials, 'begin' | 'apply' | 'pause' | 'end'>;
  readonly inbox: { reset(): void };
  readonly orders: { holdFor(candidate: EngineRoot): void; dropAll(): Promise<void> };
  readonly warnings: Pick<Warnings, 'early' | 'log' | 'catchUpFailed'>;
  readonly events: Pick<Emitter<AgentEvents>, 'emit'>;
  /** What `connect()` waits for. */
  readonly connected: Deferred<void>;
  readonly online: boolean;
  shutOut(failure: Failure): void;
}

export const agentChart = bindChart((of: PortOf<AgentPort>) =>
  agentMachine.provide({
    actors: {
      dial: fromPromise<DialResult>((args) => of(args).link.dial(args.signal)),
      restore: fromPromise<number>((args) => of(args).slot.restore(args.signal)),
      fallBack: fromPromise<void, { reason: FallbackReason }>((args) =>
        of(args).disk.start(args.input.reason, args.signal),
      ),
      prepare: fromPromise<{ migrates: boolean }>((args) => of(args).slot.prepare(args.signal)),
      drain: fromPromise<void>(async (args) => {
        const { orders, slot, roots, engine } = of(args);
        orders.holdFor(slot.prepared);
        await roots.idle(args.signal);
        if (engine.idle) await engine.idle(args.signal);
      }),
      migrate: fromPromise<void>((args) => of(args).slot.migrate()),
      swap: fromPromise<number>((args) => of(args).slot.swap(args.signal)),
    },
    actions: {
      noteDialTimeout: (args) => of(args).link.timeOut(),
      closeSocket: (args) => {
        const { online, link, events } = of(args);
        if (online && args.event.type !== 'close') events.emit('disconnect', { address: link.address });
        link.close();
      },
      sendHello: (args) => {
        of(args).inbox.reset();
        of(args).heartbeat.hello();
      },
      sendPing: (args) => of(args).heartbeat.beat(),
      takeSlot: (args) => {
        assertEvent(args.event, 'prepare');
        of(args).slot.take((args.event.request as () => Request)());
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
        const { link, slot, heartbeat } = of(args);
        const turn = args.context.swappedTurn;
        if (turn) link.send({ type: 'swapped', turn, ...slot.receipt!, report: heartbeat.report() });
      },
      sendRefusal: (args, { at }) => {
        const { link, roots, warnings } = of(args);
        const { slotTurn, catchingUpTo } = args.context;
        const failure = refusalOf(at, 'error' in args.event ? args.event.error : undefined, roots);
        warnings.log(failure);
        if (catchingUpTo !== undefined)
          warnings.catchUpFailed(failure, catchingUpTo, roots.active?.generation);
        if (slotTurn) link.send({ type: 'refused', turn: slotTurn, failure });
      },
      beginTrial: (args) => of(args).trials.begin(),
      applyPermit: (args) => of(args).trials.apply(),
      pauseTrial: (args) => of(args).trials.pause(),
      endTrial: (args) => of(args).trials.end(args.event.type === 'swap'),
      forgetRoots: (args) => {
        const { orders, heartbeat, slot, roots, gate } = of(args);
        void orders.dropAll();
        heartbeat.newIncarnation();
        slot.forget();
        roots.forget();
        gate.refresh();
      },
      admitOperations: (args) => of(args).gate.setHeld(false),
      queueOperations: (args) => of(args).gate.setHeld(true),
      resolveConnect: (args) => of(args).connected.resolve(),
      rejectConnect: (args) => of(args).connected.reject(connectError(of(args))),
      stopServing: (args) => of(args).shutOut(of(args).link.failure!),
    },
    delays: {
      backoff: ({ context, self }) => {
        const jitter = of(self).settings.random(1)[0]! / 255;
        return Math.ceil(backoffMs(context) * (0.5 + jitter / 2));
      },
    },
  }),
);

function refusalOf(at: RefusedAt, error: unknown, roots: Pick<Roots, 'blockers'>): Failure {
  switch (at) {
    case 'prepare':
    case 'drain':
      return toFailure(error, 'engine-failed', 'prepare');
    case 'drainTimeout': {
      const message = `Operations did not end in time for the hold. ${roots.blockers()}.`;
      return { code: 'drain-timeout', phase: 'hold', message };
    }
    case 'migrate':
      return toFailure(error, 'migration-failed', 'hold');
    case 'proof': {
      const message =
        'The swap does not name this candidate and the active root, or does not prove the commit.';
      return { code: 'bad-signature', phase: 'swap', message };
    }
    case 'swap':
      return toFailure(error, 'swap-failed', 'swap');
  }
}

/** Why `connect()` failed. It adds the last other warning, since nobody could listen for that. */
function connectError({ settings, link, disk, warnings }: AgentPort): RootswapError {
  if (settings.addresses.length === 0) return RootswapError.from(disk.failure!);
  const message = `No orchestrator answered at ${settings.addresses.join(', ')} within ${settings.connectTimeoutMs} ms.`;
  // An orchestrator that cannot store a new member says so and then hangs up, which looks like a lost connection.
  const noRoom = warnings.early.find(({ code, phase }) => code === 'store-full' && phase === 'connect');
  const cause = link.failure?.code === 'unreachable' ? (noRoom ?? link.failure) : link.failure;
  const failure = cause ?? { code: 'unreachable', phase: 'connect', message };
  const also = warnings.early.findLast(
    (warning) => ![failure.message, disk.notice?.message].includes(warning.message),
  );
  const whole = also ? `${failure.message} Also: ${also.message}` : failure.message;
  return RootswapError.from({ ...failure, message: whole });
}
