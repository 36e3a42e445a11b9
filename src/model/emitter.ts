import { invalidOption } from './options.js';

export type Listener<Event> = (event: Event) => void;

/**
 * Typed events. Listeners run in a microtask, so never in the middle of a transition, and one that throws
 * is an uncaught exception that leaves the others and the emitter unharmed.
 */
export class Emitter<Events> {
  /** The listeners of each event. True marks a listener that is called only once. */
  readonly #listeners = new Map<keyof Events, Map<Listener<never>, boolean>>();
  readonly #kept = new Map<keyof Events, unknown>();
  readonly #names: readonly (keyof Events)[];

  constructor(names: readonly (keyof Events)[]) {
    this.#names = names;
  }

  /** Returns a function that removes the listener. */
  on<Name extends keyof Events>(name: Name, listener: Listener<Events[Name]>): () => void {
    return this.#add(name, listener, false);
  }

  once<Name extends keyof Events>(name: Name, listener: Listener<Events[Name]>): () => void {
    return this.#add(name, listener, true);
  }

  off<Name extends keyof Events>(name: Name, listener: Listener<Events[Name]>): void {
    this.#listeners.get(name)?.delete(listener);
  }

  /** Lets the caller skip making an event that nobody would hear. */
  has(name: keyof Events): boolean {
    return (this.#listeners.get(name)?.size ?? 0) > 0;
  }

  emit<Name extends keyof Events>(name: Name, event: Events[Name]): void {
    for (const listener of this.#listeners.get(name)?.keys() ?? []) this.#tell(name, listener, event);
  }

  /** Emits an event that must not go unheard. With no listener, it waits for the first, until `retract`. */
  emitOrKeep<Name extends keyof Events>(name: Name, event: Events[Name]): void {
    if (this.has(name)) this.emit(name, event);
    else this.#kept.set(name, event);
  }

  retract(name: keyof Events): void {
    this.#kept.delete(name);
  }

  #tell(name: keyof Events, listener: Listener<never>, event: unknown): void {
    const listeners = this.#listeners.get(name)!;
    queueMicrotask(() => {
      if (!listeners.has(listener)) return;
      if (listeners.get(listener)) listeners.delete(listener);
      listener(event as never);
    });
  }

  #add(name: keyof Events, listener: Listener<never>, once: boolean): () => void {
    if (!this.#names.includes(name)) {
      const message = `There is no event ${JSON.stringify(String(name))}. There are: ${this.#names.join(', ')}.`;
      throw invalidOption(message, 'start');
    }
    if (typeof listener !== 'function') throw invalidOption('A listener must be a function.', 'start');
    if (!this.#listeners.has(name)) this.#listeners.set(name, new Map());
    this.#listeners.get(name)!.set(listener, once);
    if (this.#kept.has(name)) this.#tell(name, listener, this.#kept.get(name));
    this.#kept.delete(name);
    return () => void this.#listeners.get(name)!.delete(listener);
  }
}
