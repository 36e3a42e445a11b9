import { sameRoot } from '../../model/manifest.js';
import { type Permit, permitStatement } from '../../protocol/trial.js';
import type { TrialParts } from './trial.js';

/** Checks permits, and remembers those that were taken, across connections. */
export class Permits {
  readonly #parts: TrialParts;
  /** The last round of each trial, by its secret. */
  readonly #taken = new Map<string, { generation: number; round: number }>();

  constructor(parts: TrialParts) {
    this.#parts = parts;
  }

  /** Whether the permit is signed for this process, names its candidate, and is newer than any other of its trial. */
  take(permit: Permit): boolean {
    const { settings, link, slot, heartbeat, warn } = this.#parts;
    const { storeId, epoch, verifier } = link.welcome!;
    const scope = { storeId, epoch, registry: settings.registry };
    if (!verifier.verify(permitStatement(scope, heartbeat.incarnation, permit), permit.signature)) {
      const message =
        "A permit to try a candidate was ignored: the store's key has not signed it for this target.";
      warn({ code: 'bad-signature', phase: 'prepare', message });
      return false;
    }
    const { secret, generation, round } = permit;
    if (round <= (this.#taken.get(secret)?.round ?? -1)) return false;
    // No generation up to the active one can be prepared again, so its permits need not be remembered.
    const active = slot.active?.generation ?? 0;
    for (const [key, taken] of this.#taken) if (taken.generation <= active) this.#taken.delete(key);
    this.#taken.set(secret, { generation, round });
    return sameRoot(permit, slot.candidate);
  }
}
