import { type Actor, type InspectionEvent } from 'xstate';
import type { agentMachine } from '../../machines/agent.js';
import type { Engine } from '../engines/engine.js';
import { deferred, within } from '../model/clock.js';
import { Emitter } from '../model/emitter.js';
import { type Failure, RootswapError } from '../model/errors.js';
import { type HostMessage, maxReported, type Report } from '../protocol/messages.js';
import type { Cache } from './cache.js';
import { answerCall } from './calls.js';
import { agentChart } from './chart.js';
import { Gate } from './gate.js';
import { Handles } from './handles.js';
import { Link } from './link.js';
import type { AgentSettings } from './options.js';
import { Orders } from './orders/orders.js';
import { Roots } from './roots.js';
import { bounded, Slot } from './slot.js';

export interface AgentEvents {
  swap: { generation: number; previous: number | null };
  /** An orchestrator has answered its hello. */
  connect: { address: string };
  /** It keeps serving, and dials again. */
  disconnect: { address: string };
  /** It was evicted, or displaced by another of its name. It dials no more, and serves on unless it is held. */
  dismissed: Failure;
  warning: Failure;
}

/** The parts of one agent, and the statechart that leads them. */
export class Runtime {
  readonly events = new Emitter<AgentEvents>(['swap', 'connect', 'disconnect', 'dismissed', 'warning']);
  readonly connected = deferred();
  readonly ready = deferred();
  readonly orders = new Orders(this);
  readonly link: Link;
  readonly roots: Roots;
  readonly gate: Gate;
  readonly handles: Handles;
  readonly slot: Slot;
  readonly actor: Actor<typeof agentMachine>;
  /** For each of its actors. */
  readonly inspection: { inspect(event: InspectionEvent): void } | undefined;
  /** Why the candidate is about to be refused, when no error says so. */
  refusal: Failure | undefined;
  /** The generation in the slot, if the rest of the fleet runs it already. */
  catchingUpTo: number | undefined;
  online = false;
  #incarnation: string;
  #leaseEndsAt = -Infinity;
  /** Ids rise on one connection, so a repeated request is not run twice. */
  #lastRequest = 0;
  /** Warnings that wait for `connect()` to resolve, since nobody can listen before that. */
  #unheard: Failure[] | undefined = [];
  /** The last failure to catch up. The orchestrator tries again and again, and once is enough to hear. */
  #lastBehind: string | undefined;
  #trouble: Failure | undefined;

  constructor(
    readonly settings: AgentSettings,
    readonly engine: Engine,
    cache: Cache | undefined,
  ) {
    const { clock, name, addresses, holdsWithoutLease, connectTimeoutMs, inspect } = settings;
    this.inspection = inspect && { inspect: guarded(inspect, settings) };
    this.#incarnation = this.#newIncarnation();
    this.link = new Link(settings, {
      message: (message, payload) => this.#receive(message, payload),
      lost: () => this.actor.send({ type: 'disconnected' }),
      refused: (failure) => this.#announce(failure),
    });
    this.roots = new Roots(clock, (root, reported) => {
      this.slot.dispose(root, 'retired');
      if (reported) queueMicrotask(() => this.online && this.ping());
    });
    this.gate = new Gate(this.roots, {
      ...settings,
      hasLease: holdsWithoutLease ? () => this.#checkLease() : undefined,
      changed: () => {
        this.handles.reset();
        this.orders.gateChanged();
        engine.setHeld?.(this.gate.held);
      },
    });
    this.handles = new Handles(this.gate, this.roots);
    this.slot = new Slot({
      settings,
      engine,
      cache,
      link: this.link,
      roots: this.roots,
      moved: (previous) => {
        this.orders.swapped(this.roots.active!.generation);
        this.gate.refresh();
        this.ready.resolve();
        this.events.retract('warning');
        this.events.emit('swap', { generation: this.roots.active!.generation, previous });
      },
      warn: (failure) => this.warn(failure),
    });
    this.actor = agentChart.createActor(this, {
      input: { name, addresses: addresses.length, hasCache: !!cache, holdsWithoutLease, connectTimeoutMs },
      clock,
      ...this.inspection,
    });
  }

  get incarnation(): string {
    return this.#incarnation;
  }

  async start(): Promise<void> {
    await this.engine.open?.({
      warn: (failure) => this.warn(failure),
      rootsLost: () => {
        if (this.actor.getSnapshot().status === 'active') this.actor.send({ type: 'roots.lost' });
      },
      setTrouble: (failure) => {
        this.#trouble = failure && bounded(failure);
        if (this.online) this.ping();
      },
    });
    this.actor.start();
    await this.connected.promise;
    const tell = (): void => {
      for (const failure of this.#unheard!) this.events.emit('warning', failure);
      this.#unheard = undefined;
    };
    if (this.#unheard!.length === 0) tell();
    else this.settings.clock.setTimeout(tell, 0);
  }

  async close(): Promise<void> {
    const { clock, closeTimeoutMs } = this.settings;
    const closed = new RootswapError('closed', 'close', 'The agent is closed.');
    this.ready.reject(closed);
    this.gate.close();
    if (this.engine.stop) await this.engine.stop();
    // Short operations end by themselves. Only those that do not are asked to stop.
    await within(clock, closeTimeoutMs / 2, this.roots.idle(), () => this.roots.abortAll(closed));
    await within(clock, closeTimeoutMs / 2, this.roots.idle(), () => {});
    await this.orders.flush(closeTimeoutMs / 2);
    await this.orders.dropAll();
    // Leaving ends membership at once, which a barrier may take to mean that nothing runs here.
    if (this.roots.pins === 0) this.link.send({ type: 'leave' });
    this.online = false;
    if (this.actor.getSnapshot().status === 'active') this.actor.send({ type: 'close' });
    this.actor.stop();
    this.roots.forget();
    this.handles.reset();
    await within(clock, closeTimeoutMs, this.slot.settled(), () => {});
    this.slot.forget();
    await this.engine.close?.();
  }

  async drain(signal: AbortSignal): Promise<void> {
    this.orders.holdFor(this.slot.prepared);
    await this.roots.idle(signal);
    if (this.engine.idle) await this.engine.idle(signal);
  }

  hello(): void {
    const { name, holdsWithoutLease } = this.settings;
    this.#lastRequest = 0;
    this.orders.greeted();
    this.link.listen();
    this.link.send({
      type: 'hello',
      name,
      incarnation: this.#incarnation,
      engine: this.engine.name,
      capabilities: [],
      epoch: this.link.highestEpoch,
      root: this.slot.active,
      holdsWithoutLease,
      report: this.report(),
    });
  }

  ping(): void {
    const waiting = this.gate.held || !this.actor.getSnapshot().matches({ slot: 'free' });
    this.link.send({ type: 'ping', report: this.report(), waiting });
    this.orders.repeat('same');
  }

  report(): Report {
    const trouble = this.#trouble && { trouble: this.#trouble };
    return { seq: this.link.stamp(), held: this.gate.held, ...this.roots.report(), ...trouble };
  }

  hangUp(): void {
    if (this.online) this.events.emit('disconnect', { address: this.link.address });
    this.online = false;
    this.link.close();
  }

  warn(given: Failure): void {
    const failure = bounded(given);
    this.settings.logger.warn({ code: failure.code, module: failure.module }, failure.message);
    this.#announce(failure);
    const { hookWarnings } = this.slot;
    if (hookWarnings && hookWarnings.length < maxReported) hookWarnings.push(failure);
    else if (this.online) this.link.send({ type: 'warning', failure });
  }

  /** Whoever pushes hears why a push is refused. Nobody is there to hear of a catch-up that fails. */
  warnIfBehind(failure: Failure): void {
    if (this.catchingUpTo === undefined) return;
    const active = this.roots.active?.generation;
    const fate = active === undefined ? 'has no code to run' : `stays on generation ${active}`;
    const message = `${this.settings.name} cannot load generation ${this.catchingUpTo}, and ${fate}: ${failure.message}`;
    if (message !== this.#lastBehind) this.events.emitOrKeep('warning', bounded({ ...failure, message }));
    this.#lastBehind = message;
  }

  forgetRoots(): void {
    void this.orders.dropAll();
    this.#incarnation = this.#newIncarnation();
    this.slot.forget();
    this.roots.forget();
    this.gate.refresh();
  }

  failToConnect(): void {
    const { addresses, connectTimeoutMs } = this.settings;
    const message = `No orchestrator answered at ${addresses.join(', ')} within ${connectTimeoutMs} ms.`;
    const failure = this.link.failure ?? { code: 'unreachable', phase: 'connect', message };
    const also = (this.#unheard ?? []).findLast((warning) => warning.message !== failure.message);
    const whole = also ? `${failure.message} Also: ${also.message}` : failure.message;
    this.connected.reject(RootswapError.from({ ...failure, message: whole }));
  }

  #announce(failure: Failure): void {
    if (!this.#unheard) this.events.emit('warning', failure);
    else if (this.#unheard.length < maxReported) this.#unheard.push(failure);
  }

  #newIncarnation(): string {
    return this.settings.random(12).toString('base64url');
  }

  /** A timer fires late in a process that was frozen or busy, so the clock itself is asked. */
  #checkLease(): boolean {
    if (this.settings.clock.now() < this.#leaseEndsAt) return true;
    if (!this.gate.held) this.actor.send({ type: 'lease.expired' });
    return false;
  }

  #pong(seq: number): void {
    const { clock, holdsWithoutLease, logger } = this.settings;
    // A lease that ran out is not extended: a barrier may have passed meanwhile.
    if (holdsWithoutLease) this.#checkLease();
    const sentAt = this.link.answered(seq);
    if (sentAt === undefined) return;
    this.#leaseEndsAt = sentAt + this.link.welcome!.leaseMs;
    if (!this.online) {
      this.online = true;
      logger.info({ address: this.link.address }, 'connected');
      this.events.emit('connect', { address: this.link.address });
      this.orders.repeat('new');
    }
    this.actor.send({ type: 'pong', leaseLeftMs: this.#leaseEndsAt - clock.now() });
  }

  #dismissed(why: Failure): void {
    const { holdsWithoutLease, logger } = this.settings;
    const fate =
      this.gate.held || holdsWithoutLease
        ? 'No orchestrator will end its hold or renew its lease, so it must be restarted to serve.'
        : 'It keeps serving.';
    const failure = { ...why, message: `${why.message} ${fate}` };
    this.link.failure = why;
    logger.warn({ code: failure.code }, failure.message);
    this.events.emit('dismissed', failure);
    this.actor.send({ type: 'dismissed' });
  }

  #receive(message: HostMessage, payload: Buffer): void {
    const { actor, link, slot } = this;
    switch (message.type) {
      case 'pong':
        return this.#pong(message.seq);
      case 'prepare':
        // Behind a function, so that no observer of events sees code.
        return actor.send({ type: 'prepare', turn: message.turn, request: () => ({ message, payload }) });
      case 'artifacts':
        return slot.receive(message, payload);
      case 'swap':
        return actor.send({ type: 'swap', turn: message.turn, proven: slot.acceptProof(message) });
      case 'hold':
      case 'discard':
      case 'resume':
        return actor.send(message);
      case 'ahead':
        this.settings.logger.warn({ code: message.failure.code }, message.failure.message);
        return this.#announce(message.failure);
      case 'dismissed':
        return this.#dismissed(message.failure);
      case 'call':
      case 'abort': {
        if (message.id <= this.#lastRequest) return;
        this.#lastRequest = message.id;
        if (message.type === 'abort') {
          return link.send({ type: 'result', id: message.id, value: this.roots.abort(message) });
        }
        const { welcome } = link;
        void answerCall(this.gate, message, welcome!.limits.jsonDepth).then((result) => {
          if (link.welcome === welcome) link.send(result);
        });
        return;
      }
      default:
        return this.orders.receive(message);
    }
  }
}

/** A throw inside `inspect` would jam the actor. */
function guarded<Event>(observer: (event: Event) => void, { logger }: AgentSettings) {
  return (event: Event): void => {
    try {
      observer(event);
    } catch (err) {
      logger.warn({ err }, 'the inspect observer threw');
    }
  };
}
