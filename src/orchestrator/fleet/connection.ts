import type { RootId } from '../../model/manifest.js';
import type { Channel } from '../../protocol/channel.js';
import type { Frames } from '../../protocol/frames.js';
import type { FromAgent, OrchestratorMessage } from '../../protocol/messages.js';
import { artifactsRoute, callTopic } from '../../protocol/routes.js';
import type { TargetOffer } from './offer.js';

/**
 * A target's current socket, and the numbers that tell a fresh message on it from a late or repeated one.
 * Once the leader's term is over it sends no new request, since another leader may be in charge.
 */
export class Connection {
  readonly #term: { readonly valid: boolean };
  #channel: Channel | undefined;
  /** The offer that replies are expected for. */
  #offer: TargetOffer | undefined;
  /** The last `discard` or `resume`, until an offer follows it. */
  #lastReset: OrchestratorMessage | undefined;
  #lastPing = 0;
  #answered = false;

  constructor(term: { readonly valid: boolean }) {
    this.#term = term;
  }

  get open(): boolean {
    return this.#channel !== undefined;
  }

  get offer(): TargetOffer | undefined {
    return this.#offer;
  }

  uses(channel: Channel): boolean {
    return channel === this.#channel;
  }

  /** The hello counts as the socket's first ping. */
  attach(channel: Channel, hello: FromAgent<'hello'>): void {
    this.#channel = channel;
    this.#lastPing = hello.report.seq;
    this.#answered = false;
  }

  close(): void {
    this.#channel?.close();
    this.#channel = this.#offer = this.#lastReset = undefined;
  }

  /** A `discard` is safe to send after the term has ended: it only frees what this leader had staged. */
  send(message: OrchestratorMessage): void {
    if (this.#term.valid || message.type === 'discard') this.#channel?.send(message);
  }

  /** False for a ping that is late or repeated, which must not renew the target's lease. */
  acceptPing({ report }: FromAgent<'ping'>): boolean {
    if (report.seq <= this.#lastPing) return false;
    this.#lastPing = report.seq;
    this.#answered = false;
    return true;
  }

  /** Answers the last ping, once. */
  sendPong(spared: number): void {
    if (this.#answered) return;
    this.#answered = true;
    this.send({ type: 'pong', seq: this.#lastPing, ...(spared > 0 && { spared }) });
  }

  /** Whether a message of this turn is about the current offer. */
  expects(turn: number): boolean {
    return turn === this.#offer?.turn;
  }

  sendPrepare(offer: TargetOffer, from: RootId | null): void {
    this.#offer = offer;
    this.#lastReset = undefined;
    if (this.#term.valid) this.#channel?.sendFrames(offer.frames.prepare(offer.turn, from));
  }

  sendArtifacts({ turn, modules, from }: FromAgent<'need'>): void {
    if (!this.expects(turn)) return;
    const { frames } = this.#offer!;
    if (from === undefined) return this.#channel?.sendFrames(frames.artifacts(turn, modules), artifactsRoute);
    const batches = this.#whileExpected(turn, frames.stream(turn, modules, from));
    this.#channel?.stream(batches, artifactsRoute, modules.join().length);
  }

  /** Takes back a call of which nothing is sent yet. Returns whether it could. */
  withdrawCall(id: number): boolean {
    return this.#channel?.withdraw(callTopic(id)) ?? false;
  }

  /** A discarded candidate's artifacts must not delay those of the next, which may be a rollback. */
  *#whileExpected(turn: number, batches: Iterable<Frames>): Generator<Frames> {
    for (const batch of batches) {
      if (!this.expects(turn)) return;
      yield batch;
    }
  }

  sendHold(): void {
    if (!this.#offer) return;
    const { turn, drainTimeoutMs } = this.#offer;
    // The target times out before the orchestrator does, so that its refusal can name the operations in the way.
    this.send({ type: 'hold', turn, timeoutMs: drainTimeoutMs * 0.9 });
  }

  /** Sent whether or not the term is still valid, because a stored commit stands under any later leader. */
  sendSwap(previous: RootId | null): void {
    if (this.#offer) this.#channel?.sendFrames(this.#offer.frames.swap(this.#offer.turn, previous));
  }

  /** Empties the target's slot and ends its hold. */
  sendReset(type: 'discard' | 'resume', turn: number, floor: number): void {
    this.#offer = undefined;
    this.send((this.#lastReset = { type, turn, floor }));
  }

  repeatReset(): void {
    if (this.#lastReset) this.send(this.#lastReset);
  }

  /** Lets the offer's encoded artifacts be garbage collected. */
  dropOffer(): void {
    this.#offer = undefined;
  }
}
