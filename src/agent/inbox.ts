import type { AgentEvent } from '../../machines/agent.js';
import type { Emitter } from '../model/emitter.js';
import type { Failure } from '../model/errors.js';
import { roughBytes } from '../model/plain.js';
import type { FromOrchestrator, OrchestratorMessage } from '../protocol/messages.js';
import type { OrderFromOrchestrator } from '../protocol/orders.js';
import { answerCall } from './calls.js';
import type { AgentEvents } from './events.js';
import type { Gate } from './gate.js';
import { type Link, refusals } from './link.js';
import type { Roots } from './roots.js';
import type { Slot } from './slot.js';
import type { Trials } from './trials.js';
import type { Warnings } from './warnings.js';

interface InboxParts {
  settings: { readonly holdsWithoutLease: boolean };
  link: Pick<Link, 'welcome' | 'failure' | 'send' | 'whenRoom'>;
  gate: Gate;
  roots: Pick<Roots, 'active' | 'abort'>;
  slot: Pick<Slot, 'receive' | 'acceptProof'>;
  orders: { receive(message: OrderFromOrchestrator): void };
  trials: Pick<Trials, 'receive'>;
  heartbeat: { pong(seq: number, spared?: number): void };
  warnings: Pick<Warnings, 'log' | 'emit'>;
  events: Pick<Emitter<AgentEvents>, 'emit'>;
  send(event: AgentEvent): void;
}

/** Turns each message from the orchestrator into a statechart event, or hands it to the part that answers it. */
export class Inbox {
  readonly #parts: InboxParts;
  /** Request ids rise on one connection, so a repeated request is not run twice. An abort may overtake a call. */
  #lastRequest = { call: 0, abort: 0 };

  constructor(parts: InboxParts) {
    this.#parts = parts;
  }

  /** A new connection numbers its requests from the start. */
  reset(): void {
    this.#lastRequest = { call: 0, abort: 0 };
  }

  receive(message: OrchestratorMessage, payload: Buffer): void {
    const { link, slot, orders, heartbeat, warnings, send } = this.#parts;
    switch (message.type) {
      case 'pong':
        return heartbeat.pong(message.seq, message.spared);
      case 'prepare': {
        const { turn, offer, committed = offer.generation <= (link.welcome?.floor ?? 0) } = message;
        const catchingUpTo = committed ? offer.generation : undefined;
        // The request is behind a function, so that an observer of events never sees the code in it.
        return send({ type: 'prepare', turn, catchingUpTo, request: () => ({ message, payload }) });
      }
      case 'artifacts':
      case 'part':
        return slot.receive(message, payload);
      case 'swap':
        return send({ type: 'swap', turn: message.turn, proven: slot.acceptProof(message) });
      case 'trial':
        return this.#parts.trials.receive(message.permit);
      case 'hold':
      case 'discard':
      case 'resume':
        return send(message);
      case 'ahead':
        warnings.log(message.failure);
        return warnings.emit(message.failure);
      case 'dismissed':
        return this.#dismissed(message.failure);
      case 'call':
      case 'abort':
        return this.#answer(message);
      default:
        return orders.receive(message);
    }
  }

  #answer(request: FromOrchestrator<'call' | 'abort'>): void {
    const { link, gate, roots } = this.#parts;
    if (request.id <= this.#lastRequest[request.type]) return;
    this.#lastRequest[request.type] = request.id;
    if (request.type === 'abort')
      return link.send({ type: 'result', id: request.id, value: roots.abort(request) });
    const { welcome } = link;
    link.whenRoom(roughBytes(request.args), async () => {
      const result = await answerCall(gate, request, welcome!.limits);
      // On a later connection, the same id would mean another request.
      if (link.welcome === welcome) link.send(result);
    });
  }

  #dismissed(why: Failure): void {
    const { settings, link, gate, roots, warnings, events, send } = this.#parts;
    const refused = refusals.includes(why.code);
    link.failure = why;
    // The chart closes an agent that is refused while on disk, and that says its fate.
    if (refused && roots.active?.generation === 0) return send({ type: 'dismissed', refused });
    const fate =
      gate.held || settings.holdsWithoutLease
        ? 'No orchestrator will end its hold or renew its lease, so it must be restarted to serve.'
        : 'It keeps serving.';
    const failure = { ...why, message: `${why.message} ${fate}` };
    warnings.log(failure);
    events.emit('dismissed', failure);
    send({ type: 'dismissed', refused });
  }
}
