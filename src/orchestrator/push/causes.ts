import type { Cause } from '../../../machines/candidate.js';
import type { CanaryResult } from '../../model/canary.js';
import type { Failure, Phase } from '../../model/errors.js';
import { describeFault, describeTimeout } from '../trial/words.js';
import type { PushRequest } from './request.js';
import { listOf } from '../../model/list.js';

interface Circumstances {
  request: PushRequest;
  generation: number;
  phase: Phase;
  /** The target whose refusal or loss discarded the candidate. */
  target: string | undefined;
  /** The target that tried the code before any other. */
  first: string | undefined;
  /** What that target, the store or the term said. */
  failure: Failure | undefined;
  silent: string[];
  decisionTimeoutMs: number;
  /** The generation that is active. */
  previous: number | null;
  trial: { result: CanaryResult; maxStallMs: number } | undefined;
}

export const overruled: Failure = {
  code: 'superseded',
  phase: 'begin',
  message: 'A forced rollback took the place of this push.',
};

/** No other push has a patch's changes, so none can be said to take its place. */
export const patchOverruled: Failure = {
  code: 'discarded',
  phase: 'begin',
  message: 'A forced rollback ended this patch before its commit.',
};

export const rolledBack: Failure = {
  code: 'canary-aborted',
  phase: 'trial',
  message: 'A rollback ended its canary.',
};

/** Why a candidate was discarded, in words. */
export function explain(cause: Cause, circumstances: Circumstances): Failure {
  const { request, generation, phase, target, first, failure, silent, decisionTimeoutMs } = circumstances;
  const { prepareTimeoutMs, drainTimeoutMs, minTargets, barrier, force } = request.options;
  const { previous, trial } = circumstances;
  const isRollback = request.kind === 'rollback';
  const subject = `Generation ${generation} was discarded`;
  switch (cause) {
    case 'refused': {
      const hint =
        isRollback && !barrier && !force
          ? '\nTo roll back all the same, and leave the targets that refuse on the code they have, use --force.'
          : '';
      const message = `${target} refused generation ${generation}: ${failure!.message}${hint}`;
      return { ...failure!, target, message };
    }
    case 'lost': {
      const suspect = !isRollback && target === first && phase === 'prepare';
      const hint = suspect ? ' It was the first to load the code, which may have killed it.' : '';
      const message = `${subject}: ${target} was lost before the commit.${hint}`;
      return { code: 'target-lost', phase, target, message };
    }
    case 'too-few': {
      const message = `${subject}: without ${target}, fewer than ${minTargets} (minTargets) were left.`;
      return { code: 'not-enough-targets', phase, target, message };
    }
    case 'prepare-timeout': {
      const message = `${subject}: ${listOf(silent)} did not prepare within ${prepareTimeoutMs} ms.`;
      return { code: 'timeout', phase, target: silent[0], message };
    }
    case 'drain-timeout': {
      const message = `${subject}: ${listOf(silent)} did not hold within ${drainTimeoutMs} ms.`;
      return { code: 'drain-timeout', phase, target: silent[0], message };
    }
    case 'undecided':
      return {
        code: 'timeout',
        phase,
        message: `${subject}: no commit came within ${decisionTimeoutMs} ms.`,
      };
    case 'unwanted':
      return { code: 'discarded', phase, message: `${subject}, as was asked.` };
    case 'untriable': {
      const why =
        previous === null
          ? 'nothing is active yet, so there is no code to compare it with'
          : `no target can give it a share. That takes one that serves generation ${previous}, ` +
            'with an agent of this release and an engine that supports trials';
      return { code: 'canary-unsupported', phase, message: `${subject}: ${why}. Push it without a canary.` };
    }
    case 'migrates': {
      const message = `${subject}: it migrates or revives state(), which both sides of a trial share. Push it without a canary.`;
      return { code: 'canary-unsupported', phase, message };
    }
    case 'failed': {
      const message = `${subject}: ${describeFault(trial!.result, target!, trial!.maxStallMs)}`;
      return { code: 'canary-failed', phase, target, message };
    }
    case 'aborted':
      return { code: 'canary-aborted', phase, message: `${subject}: an operator aborted its trial.` };
    case 'inconclusive':
      return { code: 'canary-inconclusive', phase, message: `${subject}: ${describeTimeout(trial!.result)}` };
    case 'store':
    case 'interrupted':
      return { code: failure!.code, phase, message: `${subject}: ${failure!.message}` };
  }
}
