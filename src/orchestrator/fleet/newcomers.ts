import type { Clock } from '../../model/clock.js';
import { toFailure } from '../../model/errors.js';
import type { Logger } from '../../model/logger.js';
import type { Channel } from '../../protocol/channel.js';
import type { AgentMessage, FromAgent } from '../../protocol/messages.js';
import type { Settings } from '../settings.js';

type Hello = FromAgent<'hello'>;

interface NewcomerNeeds {
  clock: Clock;
  logger: Logger;
  settings: Pick<Settings, 'leaseMs' | 'heartbeatMs' | 'drainTimeoutMs'>;
  term: { readonly valid: boolean };
}

/**
 * New targets that wait, without membership, while a barrier waits for lost members. They have no code, so a
 * barrier can ignore them, and one that crashes here leaves no lost member behind. Their heartbeats are
 * answered: an agent that hears nothing starts from its cache, and would overlap the barrier.
 */
export class Newcomers {
  readonly #needs: NewcomerNeeds;
  readonly #isKnown: (incarnation: string) => boolean;
  /** Oldest first. */
  readonly #waiting = new Map<Channel, { hello: Hello; enter(hello: Hello): void; timer: unknown }>();
  #deferring = false;

  constructor(needs: NewcomerNeeds, isKnown: (incarnation: string) => boolean) {
    this.#needs = needs;
    this.#isKnown = isKnown;
  }

  defer(): void {
    this.#deferring = true;
  }

  /** Called inside the scheduler's transition, so those that wait enter once it has ended. */
  admit(): void {
    this.#deferring = false;
    if (this.#waiting.size === 0) return;
    queueMicrotask(() => {
      if (!this.#deferring) for (const channel of this.#waiting.keys()) this.#release(channel);
    });
  }

  /** Calls `enter` now or later. A target that has code may be serving, so a barrier must count it at once. */
  add(channel: Channel, hello: Hello, enter: (hello: Hello) => void): void {
    if (!this.#deferring || hello.root || this.#isKnown(hello.incarnation)) return enter(hello);
    const { clock, settings, logger } = this.#needs;
    // The wait outlasts the membership of an incarnation that crashed just before this one started.
    const waitMs = settings.leaseMs + settings.drainTimeoutMs + settings.heartbeatMs;
    const timer = clock.setTimeout(() => this.#release(channel), waitMs);
    this.#waiting.set(channel, { hello, enter, timer });
    channel.onClose(() => this.#remove(channel));
    logger.info({ target: hello.name }, 'new target waits for a barrier');
    this.#pong(channel, hello.report.seq);
  }

  /** Whether the message came from a waiting target, and is dealt with. One that needs a member ends the wait. */
  takes(channel: Channel, message: AgentMessage): boolean {
    const waiting = this.#waiting.get(channel);
    if (!waiting) return false;
    if (message.type === 'ping') {
      if (message.report.seq <= waiting.hello.report.seq) return true;
      waiting.hello = { ...waiting.hello, report: message.report };
      this.#pong(channel, message.report.seq);
    } else if (message.type === 'warning') {
      const { code, message: text } = message.failure;
      this.#needs.logger.warn({ target: waiting.hello.name, code }, text);
    } else if (message.type === 'leave') channel.close();
    else if (message.type !== 'hello') this.#release(channel);
    return this.#waiting.has(channel);
  }

  end(): void {
    for (const channel of this.#waiting.keys()) channel.close();
  }

  #pong(channel: Channel, seq: number): void {
    if (this.#needs.term.valid) channel.send({ type: 'pong', seq });
  }

  #release(channel: Channel): void {
    const waiting = this.#waiting.get(channel);
    this.#remove(channel);
    try {
      if (!channel.closed) waiting?.enter(waiting.hello);
    } catch (error) {
      channel.close(toFailure(error, 'internal', 'connect'));
    }
  }

  #remove(channel: Channel): void {
    const waiting = this.#waiting.get(channel);
    if (waiting) this.#needs.clock.clearTimeout(waiting.timer);
    this.#waiting.delete(channel);
  }
}
