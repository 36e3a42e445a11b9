import type { OutsideWork } from '../engines/engine.js';
import type { PinStatus } from '../model/api.js';

/** Gives the operations that run outside the agent's process their ids among the agent's own pins. */
export class OutsidePins {
  #ids = new WeakMap<OutsideWork, Map<string, number>>();
  readonly #nextId: () => number;

  constructor(nextId: () => number) {
    this.#nextId = nextId;
  }

  list(work: OutsideWork): PinStatus[] {
    const known = this.#ids.get(work);
    const ids = new Map<string, number>();
    this.#ids.set(work, ids);
    return work.operations().map(({ key, label, ageMs }) => {
      const id = known?.get(key) ?? this.#nextId();
      ids.set(key, id);
      return { id, label, ageMs: Math.max(0, Math.round(ageMs)) };
    });
  }

  /** Without `pin`, every operation. Returns how many were asked to stop. */
  abort(work: OutsideWork, pin: number | undefined): number {
    if (pin === undefined) return work.abort();
    const [key] = [...(this.#ids.get(work) ?? [])].find(([, id]) => id === pin) ?? [];
    return key === undefined ? 0 : work.abort(key);
  }
}
