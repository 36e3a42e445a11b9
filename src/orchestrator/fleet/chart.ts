import { bindChart, type PortOf } from '../../../machines/port.js';
import { targetMachine } from '../../../machines/target.js';
import type { Failure } from '../../model/errors.js';
import type { RootId } from '../../model/manifest.js';
import type { Answer } from './listener.js';
import { shareSteps } from './shared-steps.js';

/** What a target's statechart can do to the world. */
export interface TargetEffects {
  isWatched(): boolean;
  storeMembership(): void;
  forgetMembership(): void;
  askForAnswer(): void;
  closeSocket(): void;
  sendPong(): void;
  sendPrepare(from: RootId | null): void;
  sendCatchUp(from: RootId | null): void;
  sendPermit(): void;
  sendHold(): void;
  sendSwap(previous: RootId | null): void;
  sendReset(type: 'discard' | 'resume'): void;
  sendFailure(type: 'ahead' | 'dismissed', failure: Failure): void;
  warn(failure: Failure): void;
  reportAnswer(answer: Answer): void;
  reportLost(dismissed: boolean): void;
  report(what: 'left' | 'settled'): void;
}

// machines/ cannot import the types of messages and failures. A `Target` sends its chart nothing else,
// so the casts below only give those values their types back.
const withEffects = (of: PortOf<TargetEffects>): typeof targetMachine =>
  targetMachine.provide({
    actions: {
      storeMembership: (args) => of(args).storeMembership(),
      forgetMembership: (args) => of(args).forgetMembership(),
      askForAnswer: (args) => of(args).askForAnswer(),
      closeSocket: (args) => of(args).closeSocket(),
      sendPong: (args) => of(args).sendPong(),
      sendPrepare: (args) => of(args).sendPrepare(args.context.root),
      sendCatchUp: (args) => of(args).sendCatchUp(args.context.root),
      sendPermit: (args) => of(args).sendPermit(),
      sendHold: (args) => of(args).sendHold(),
      sendSwap: (args) => of(args).sendSwap(args.context.root),
      sendDiscard: (args) => of(args).sendReset('discard'),
      sendResume: (args) => of(args).sendReset('resume'),
      sendAhead: (args) => of(args).sendFailure('ahead', args.context.failure as Failure),
      sendDismissal: (args) => of(args).sendFailure('dismissed', args.context.dismissal as Failure),
      reportFailure: (args) => of(args).warn(args.context.failure as Failure),
      reportWarnings: (args) => {
        const answer = args.event as Answer;
        if ('warnings' in answer) for (const warning of answer.warnings) of(args).warn(warning);
      },
      reportAnswer: (args) => of(args).reportAnswer(args.event as Answer),
      reportLost: (args) => of(args).reportLost(args.context.dismissal !== null),
      reportLeft: (args) => of(args).report('left'),
      reportSettled: (args) => of(args).report('settled'),
    },
  });

export const targetChart = bindChart((of: PortOf<TargetEffects>) =>
  shareSteps(withEffects(of), (scope) => of(scope).isWatched()),
);
