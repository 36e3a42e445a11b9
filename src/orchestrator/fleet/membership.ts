import * as z from '../../model/zod.js';
import type { Clock } from '../../model/clock.js';
import { type Failure, toFailure } from '../../model/errors.js';
import type { Logger } from '../../model/logger.js';
import type { Write } from '../../store/store.js';

/** A member as it is stored, under its incarnation. */
export const member = z.object({
  format: z.literal(1),
  name: z.string(),
  engine: z.string(),
  holdsWithoutLease: z.boolean(),
  /** The longest lease that the target was granted, which a new leader must honour. */
  leaseMs: z.number(),
});
export type Member = z.infer<typeof member>;

export interface MembershipNeeds {
  registry: string;
  clock: Clock;
  logger: Logger;
  term: { readonly failure: Failure | undefined; write(registry: string, write: Write): Promise<void> };
}

/** What the list needs of a target. */
interface Joiner {
  readonly incarnation: string;
  readonly member: Member;
  readonly transient: boolean;
  send(message: { type: 'ahead'; failure: Failure }): void;
  tell(event: { type: 'joined' | 'disconnected' }): void;
}

const noRoom: Failure = {
  code: 'store-full',
  phase: 'connect',
  message: "The disk of the orchestrator's store is full, so it takes no new target. Free some space there.",
};

/** Keeps the store's list of members. Targets that join or leave during one write share the next. */
export class Membership {
  readonly #needs: MembershipNeeds;
  readonly #stored = new WeakSet<Joiner>();
  readonly #joining = new Set<Joiner>();
  readonly #gone = new Set<string>();
  #writing = false;

  constructor(needs: MembershipNeeds) {
    this.#needs = needs;
  }

  noteStored(target: Joiner): void {
    this.#stored.add(target);
  }

  /** Sends the target `joined` once it is in the store, or `disconnected` if the write fails. */
  store(target: Joiner): void {
    if (target.transient || this.#stored.has(target)) return target.tell({ type: 'joined' });
    this.#gone.delete(target.incarnation);
    this.#joining.add(target);
    void this.#flush();
  }

  forget(target: Joiner): void {
    if (target.transient) return;
    this.#joining.delete(target);
    this.#gone.add(target.incarnation);
    void this.#flush();
  }

  async #flush(): Promise<void> {
    if (this.#writing) return;
    this.#writing = true;
    const { term, registry, logger, clock } = this.#needs;
    while (this.#joining.size + this.#gone.size > 0) {
      // Each write syncs the disk, so hellos that arrive together are gathered into one.
      if (this.#gone.size === 0) await new Promise<void>((resolve) => clock.setTimeout(resolve, 0));
      else await undefined;
      const joining = [...this.#joining];
      const remove = [...this.#gone].map((id) => ({ kind: 'member', id }) as const);
      const put = joining.map(
        ({ incarnation, member }) => ({ kind: 'member', id: incarnation, value: member }) as const,
      );
      this.#joining.clear();
      this.#gone.clear();
      try {
        await term.write(registry, { put, remove });
        for (const target of joining) {
          this.#stored.add(target);
          target.tell({ type: 'joined' });
        }
      } catch (error) {
        // A failed removal is harmless: the next leader evicts that member. A target that was not stored
        // must dial again, since a barrier under the next leader would not know to wait for it.
        const { code, message } = toFailure(error, 'store-unavailable', 'store');
        if (!term.failure) logger.error({}, `membership was not stored: ${message}`);
        for (const target of joining) {
          // Agents of every release take `ahead` as the reason why they get no code for now.
          if (code === 'store-full') target.send({ type: 'ahead', failure: noRoom });
          target.tell({ type: 'disconnected' });
        }
      }
    }
    this.#writing = false;
  }
}
