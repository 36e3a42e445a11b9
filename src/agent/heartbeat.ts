import type { AgentEvent } from '../../machines/agent.js';
import type { Engine } from '../engines/engine.js';
import type { Emitter } from '../model/emitter.js';
import type { Failure } from '../model/errors.js';
import type { RootId } from '../model/manifest.js';
import type { Report } from '../protocol/messages.js';
import { trialCapability } from '../protocol/trial.js';
import type { AgentEvents } from './events.js';
import type { Link } from './link.js';
import type { AgentSettings } from './options.js';
import type { Roots } from './roots.js';
import { bounded } from './warnings.js';

interface HeartbeatParts {
  settings: Pick<AgentSettings, 'name' | 'holdsWithoutLease' | 'clock' | 'logger' | 'random'>;
  engine: Pick<Engine, 'name' | 'idle' | 'trial'>;
  link: Link;
  events: Pick<Emitter<AgentEvents>, 'emit'>;
  roots: Pick<Roots, 'report' | 'active'>;
  gate: { readonly held: boolean };
  disk: { readonly notice: Failure | undefined };
  slot: { readonly active: RootId | null };
  orders: { greeted(): void; repeat(connection: 'same' | 'new'): void };
  isOnline(): boolean;
  hasCandidate(): boolean;
  send(event: AgentEvent): void;
}

/** Keeps an agent a member of its registry: its hello, its pings, and the target's lease that pongs renew. */
export class Heartbeat {
  /** Tells this run of the target from an earlier one of the same name. */
  incarnation!: string;
  readonly #parts: HeartbeatParts;
  #leaseEndsAt = -Infinity;
  /** Heartbeats that the last pong lets it leave out. */
  #spared = 0;
  /** What the engine says is wrong with the running code. Every report repeats it. */
  #trouble: Failure | undefined;

  constructor(parts: HeartbeatParts) {
    this.#parts = parts;
    this.newIncarnation();
  }

  newIncarnation(): void {
    this.incarnation = this.#parts.settings.random(12).toString('base64url');
  }

  setTrouble(failure: Failure | undefined): void {
    this.#trouble = failure;
    this.pingIfOnline();
  }

  hello(): void {
    const { settings, engine, link, slot, roots, orders } = this.#parts;
    orders.greeted();
    link.listen();
    link.send({
      type: 'hello',
      name: settings.name,
      incarnation: this.incarnation,
      engine: engine.name,
      // Only an engine with outside work has `idle`, and the agent cannot route that work by itself.
      capabilities: engine.trial || !engine.idle ? [trialCapability] : [],
      epoch: link.highestEpoch,
      root: slot.active,
      packages: roots.active?.root?.packages,
      holdsWithoutLease: settings.holdsWithoutLease,
      report: this.report(),
    });
  }

  /** A target that waits for a decision, or that would stop serving without its lease, leaves no heartbeat out. */
  beat(): void {
    const { settings, link, orders } = this.#parts;
    if (this.#spared === 0 || this.#waiting || settings.holdsWithoutLease) return this.#ping();
    this.#spared--;
    if (!link.busy) orders.repeat('same');
  }

  get #waiting(): boolean {
    return this.#parts.gate.held || this.#parts.hasCandidate();
  }

  #ping(): void {
    const { link, orders } = this.#parts;
    this.#spared = 0;
    link.send({ type: 'ping', report: this.report(), waiting: this.#waiting });
    if (!link.busy) orders.repeat('same');
  }

  pingIfOnline(): void {
    if (this.#parts.isOnline()) this.#ping();
  }

  report(): Report {
    const { link, gate, roots, disk } = this.#parts;
    const failure = this.#trouble ?? disk.notice;
    const trouble = failure && { trouble: bounded(failure) };
    return { seq: link.stamp(), held: gate.held, ...roots.report(), ...trouble };
  }

  pong(seq: number, spared = 0): void {
    const { settings, link, events, orders, isOnline, send } = this.#parts;
    // A lease that ran out is not extended: a barrier may have passed meanwhile.
    if (settings.holdsWithoutLease) this.checkLease();
    const sentAt = link.answered(seq);
    if (sentAt === undefined) return;
    this.#spared = spared;
    this.#leaseEndsAt = sentAt + link.welcome!.leaseMs;
    const wasOnline = isOnline();
    send({ type: 'pong', leaseLeftMs: this.#leaseEndsAt - settings.clock.now() });
    if (wasOnline || !isOnline()) return;
    settings.logger.info({ address: link.address }, 'connected');
    events.emit('connect', { address: link.address });
    orders.repeat('new');
  }

  get hasLease(): boolean {
    return this.#parts.settings.clock.now() < this.#leaseEndsAt;
  }

  /** Whether the target's lease is valid. Timers fire late in a frozen or busy process, so this reads the clock. */
  checkLease(): boolean {
    const { gate, send } = this.#parts;
    if (this.hasLease) return true;
    if (!gate.held) send({ type: 'lease.expired' });
    return false;
  }
}
