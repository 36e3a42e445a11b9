import type { Permit } from '../../protocol/trial.js';
import type { End } from '../network.js';

/** What the wire has allowed one run of a target to try. It asks the agent nothing, so it can contradict it. */
export class Permission {
  /** The newest permit, and the end of the link on which its turn's first one arrived. */
  #held: { permit: Permit; link: End; discarded: boolean } | undefined;

  granted(permit: Permit, link: End): void {
    const held = this.#held;
    const sameTrial = held?.permit.generation === permit.generation;
    if (held && (sameTrial ? permit.round <= held.permit.round : permit.generation < held.permit.generation))
      return;
    // A target that lost the candidate may prepare it again for the same trial, in a new turn.
    if (sameTrial && permit.turn === held.permit.turn) held.permit = permit;
    else this.#held = { permit, link, discarded: false };
  }

  discarded(turn: number, link: End): void {
    if (this.#held?.link === link && turn > this.#held.permit.turn) this.#held.discarded = true;
  }

  /** Why no operation may begin on that candidate now, if there is a reason. */
  objection(generation: number, leased: boolean): string | undefined {
    const held = this.#held;
    if (held?.permit.generation !== generation) return 'with no permit';
    if (held.discarded) return 'after its discard';
    if (held.link.closed) return 'after the link of its permit was lost';
    if (!leased) return 'after its lease ran out';
    return held.permit.share === 0 ? 'at a share of 0' : undefined;
  }
}
