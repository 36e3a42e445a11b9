import * as z from '../../model/zod.js';
import type { Clock } from '../../model/clock.js';
import type { Channel } from '../../protocol/channel.js';
import { invalidMessage } from '../../protocol/frames.js';
import { type FromAgent, fromAgent } from '../../protocol/messages.js';
import type { Newcomers } from './newcomers.js';
import type { Target } from './target.js';

/** Checks a message several times faster. It is made for the first target, since a command needs none. */
let compiled: typeof fromAgent | undefined;

/** Sockets that have passed the handshake. Each waits here for its hello, which names its target. */
export class Arrivals {
  readonly #clock: Clock;
  readonly #timeoutMs: number;
  readonly #find: (name: string) => Target | undefined;
  readonly #newcomers: Newcomers;
  readonly #waiting = new Set<Channel>();
  /** Sockets are numbered as they arrive. This is the number of each target's latest. */
  readonly #latest = new WeakMap<Target, number>();
  #count = 0;

  constructor(
    clock: Clock,
    timeoutMs: number,
    find: (name: string) => Target | undefined,
    newcomers: Newcomers,
  ) {
    this.#newcomers = newcomers;
    this.#clock = clock;
    this.#timeoutMs = timeoutMs;
    this.#find = find;
  }

  /** `admit` returns the target that takes the socket's later messages, or closes the socket. */
  add(channel: Channel, admit: (hello: FromAgent<'hello'>) => Target | undefined): void {
    const number = ++this.#count;
    let target: Target | undefined;
    const timer = this.#clock.setTimeout(() => channel.close(), this.#timeoutMs);
    const stopWaiting = (): void => {
      this.#clock.clearTimeout(timer);
      this.#waiting.delete(channel);
    };
    const enter = (hello: FromAgent<'hello'>): void => {
      // A slow hello must not replace one from a later socket: its sender may be gone, and its root outdated.
      const namesake = this.#find(hello.name);
      if (namesake && number < (this.#latest.get(namesake) ?? 0)) return channel.close();
      target = admit(hello);
      if (target) this.#latest.set(target, number);
    };
    this.#waiting.add(channel);
    channel.listen({
      schema: (compiled ??= z.compile(fromAgent)),
      message: (message) => {
        if (this.#newcomers.takes(channel, message) || channel.closed) return;
        if (target) return target.receive(channel, message);
        if (message.type !== 'hello') throw invalidMessage('it came before a hello');
        stopWaiting();
        this.#newcomers.add(channel, message, enter);
      },
      close: (why) => (target ? target.closed(channel, why) : stopWaiting()),
    });
  }

  end(): void {
    for (const channel of this.#waiting) channel.close();
  }
}
