import type { CanaryControl } from '../../model/canary.js';
import { checkShare } from '../../model/canary-options.js';
import { RootswapError } from '../../model/errors.js';
import type { Candidate } from '../push/candidate.js';

interface Session {
  readonly name: string;
  readonly candidate: Candidate | undefined;
}

function onTrial({ name, candidate }: Session): Candidate {
  if (candidate?.trial) return candidate;
  const other = candidate ? ` Generation ${candidate.generation} is ${candidate.state}.` : '';
  throw new RootswapError('no-canary', 'trial', `No canary is on trial in ${name}.${other}`);
}

/** `promote` and `abort` resolve once the push has its outcome. */
export function canaryControl(leading: () => Promise<Session>): CanaryControl {
  return {
    async set(given) {
      const share = checkShare(given);
      await onTrial(await leading()).steer({ type: 'set', share });
    },
    async promote() {
      const ending = await onTrial(await leading()).steer({ type: 'promote' });
      if (ending?.type === 'refused') throw RootswapError.from(ending.record.failure!);
      if (ending?.type !== 'unknown') return;
      const message = `Generation ${ending.generation} may or may not be committed: ${ending.failure.message}`;
      throw new RootswapError('outcome-unknown', 'commit', message);
    },
    async abort() {
      await onTrial(await leading()).steer({ type: 'abort' });
    },
    secret: async () => onTrial(await leading()).trial!.revealSecret(),
  };
}
