import * as z from 'zod/mini';
import { toFailure } from '../../model/errors.js';
import type { RegistrySession } from '../session.js';
import type { Target } from './target.js';

/** A member as it is stored, under its incarnation. */
export const member = z.object({
  format: z.literal(1),
  name: z.string(),
  engine: z.string(),
  holdsWithoutLease: z.boolean(),
  /** The longest lease that it was granted, which a new leader must honour. */
  leaseMs: z.number(),
});
export type Member = z.infer<typeof member>;

/** Keeps the store's list of members. Those that come or go during one write share the next. */
export class Membership {
  readonly #live: RegistrySession;
  readonly #stored = new WeakSet<Target>();
  readonly #joining = new Set<Target>();
  readonly #gone = new Set<string>();
  #writing = false;

  constructor(live: RegistrySession) {
    this.#live = live;
  }

  noteStored(target: Target): void {
    this.#stored.add(target);
  }

  /** Tells the target `joined` once it is on disk. */
  store(target: Target): void {
    if (target.transient || this.#stored.has(target)) return target.tell({ type: 'joined' });
    this.#gone.delete(target.incarnation);
    this.#joining.add(target);
    void this.#flush();
  }

  forget(target: Target): void {
    if (target.transient) return;
    this.#joining.delete(target);
    this.#gone.add(target.incarnation);
    void this.#flush();
  }

  async #flush(): Promise<void> {
    if (this.#writing) return;
    this.#writing = true;
    const { term, name, logger, host } = this.#live;
    while (this.#joining.size + this.#gone.size > 0) {
      // Lets the hellos of this turn of the event loop gather, since each write syncs the disk.
      if (this.#gone.size === 0) await new Promise<void>((resolve) => host.clock.setTimeout(resolve, 0));
      else await undefined;
      const joining = [...this.#joining];
      const remove = [...this.#gone].map((id) => ({ kind: 'member', id }) as const);
      const put = joining.map(
        ({ incarnation, member }) => ({ kind: 'member', id: incarnation, value: member }) as const,
      );
      this.#joining.clear();
      this.#gone.clear();
      try {
        await term.write(name, { put, remove });
        for (const target of joining) {
          this.#stored.add(target);
          target.tell({ type: 'joined' });
        }
      } catch (error) {
        // A member left in the store is evicted by the next leader; one that is not there cannot be answered.
        const { message } = toFailure(error, 'store-unavailable', 'store');
        if (!term.failure) logger.error({}, `membership was not stored: ${message}`);
        for (const target of joining) target.tell({ type: 'disconnected' });
      }
    }
    this.#writing = false;
  }
}
