import type { DialResult } from '../../machines/agent.js';
import { type ErrorCode, type Failure, toFailure } from '../model/errors.js';
import { Channel } from '../protocol/channel.js';
import { introduce, type Welcome } from '../protocol/handshake.js';
import { type AgentMessage, fromOrchestrator, type OrchestratorMessage } from '../protocol/messages.js';
import type { AgentSettings } from './options.js';

export interface LinkListener {
  message(message: OrchestratorMessage, payload: Buffer): void;
  lost(failure: Failure): void;
  /** A dial was refused, for another reason than the last. */
  refused(failure: Failure): void;
}

/** Answers that dialling again would not change. */
export const refusals: readonly ErrorCode[] = [
  'unauthorized',
  'forbidden',
  'key-mismatch',
  'protocol-mismatch',
];
/** Heartbeats that may wait for their answer. */
const maxUnanswered = 64;

/** The agent's one current socket. Whatever an earlier one says or does is ignored. */
export class Link {
  /** Set while connected. */
  welcome: Welcome | undefined;
  highestEpoch = 0;
  /** Why the last dial or connection ended. */
  failure: Failure | undefined;
  address: string;
  readonly #settings: AgentSettings;
  readonly #listener: LinkListener;
  #channel: Channel | undefined;
  /** The last refusal since a welcome. Standbys may answer otherwise between two of them. */
  #refusal: string | undefined;
  #dials = 0;
  #seq = 0;
  readonly #sentAt = new Map<number, number>();

  constructor(settings: AgentSettings, listener: LinkListener) {
    this.#settings = settings;
    this.#listener = listener;
    this.address = settings.addresses[0]!;
  }

  async dial(signal: AbortSignal): Promise<DialResult> {
    const { addresses, dial, token, registry, random, clock } = this.#settings;
    this.address = addresses[this.#dials++ % addresses.length]!;
    try {
      const socket = await dial(this.address, signal);
      if (signal.aborted) {
        socket.close();
        return { outcome: 'unanswered' };
      }
      const channel = (this.#channel = new Channel(socket));
      const welcome = await introduce(channel, { token: token!, purpose: 'target', registry, random, clock });
      if (signal.aborted) return { outcome: 'unanswered' };
      this.welcome = welcome;
      this.#refusal = undefined;
      this.highestEpoch = Math.max(this.highestEpoch, welcome.epoch);
      const { heartbeatMs, leaseMs, floor } = welcome;
      return { outcome: 'welcomed', heartbeatMs, leaseMs, empty: floor === 0 };
    } catch (error) {
      const failure = toFailure(error, 'unreachable', 'connect');
      const refused = refusals.includes(failure.code);
      if (signal.aborted) return { outcome: 'unanswered' };
      this.#fail(failure);
      if (refused && failure.message !== this.#refusal) {
        this.#refusal = failure.message;
        this.#listener.refused(failure);
      }
      return { outcome: refused ? 'refused' : 'unanswered' };
    }
  }

  timeOut(): void {
    const message = `Cannot reach ${this.address}: it did not answer in time.`;
    this.#fail({ code: 'unreachable', phase: 'connect', message });
  }

  /** Messages wait from the welcome until this is called. */
  listen(): void {
    const channel = this.#channel!;
    channel.listen({
      schema: fromOrchestrator,
      message: (message, payload) => this.#listener.message(message, payload),
      close: (failure) => {
        if (this.#channel !== channel) return;
        this.#fail(failure);
        this.#listener.lost(failure);
      },
    });
  }

  send(message: AgentMessage): void {
    if (this.welcome) this.#channel!.send(message);
  }

  /** Whether what was sent may be long in arriving. */
  get busy(): boolean {
    return this.#channel?.busy ?? false;
  }

  /** Starts a request's work once its answer would not add to a backlog. It holds `bytes` until then. */
  whenRoom(bytes: number, start: () => void): void {
    const free = this.#channel!.occupy(bytes);
    this.#channel!.whenRoom(() => {
      free();
      start();
    });
  }

  close(): void {
    this.#channel?.close();
    this.#channel = this.welcome = undefined;
    this.#sentAt.clear();
  }

  /** Numbers a report, and notes when it left. */
  stamp(): number {
    this.#sentAt.set(++this.#seq, this.#settings.clock.now());
    this.#sentAt.delete(this.#seq - maxUnanswered);
    return this.#seq;
  }

  /** When the heartbeat that `seq` answers was sent. Undefined for an answer that is late or repeated. */
  answered(seq: number): number | undefined {
    const sentAt = this.#sentAt.get(seq);
    if (sentAt === undefined) return undefined;
    for (const earlier of this.#sentAt.keys()) if (earlier <= seq) this.#sentAt.delete(earlier);
    this.failure = undefined;
    return sentAt;
  }

  #fail(failure: Failure): void {
    const level = failure.message === this.failure?.message ? 'debug' : 'warn';
    this.#settings.logger[level]({ address: this.address, code: failure.code }, failure.message);
    this.failure = failure;
  }
}
