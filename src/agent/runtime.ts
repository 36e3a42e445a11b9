import type { Actor } from 'xstate';
import type { AgentEvent, agentMachine } from '../../machines/agent.js';
import type { Engine } from '../engines/engine.js';
import { deferred, within } from '../model/clock.js';
import { Emitter } from '../model/emitter.js';
import { type Failure, RootswapError } from '../model/errors.js';
import type { Report } from '../protocol/messages.js';
import type { Cache } from './cache.js';
import { agentChart } from './chart.js';
import { Disk } from './disk.js';
import type { AgentEvents } from './events.js';
import { Gate } from './gate.js';
import { Handles } from './handles.js';
import { Heartbeat } from './heartbeat.js';
import { Inbox } from './inbox.js';
import { Link } from './link.js';
import type { AgentSettings } from './options.js';
import { Orders } from './orders/orders.js';
import { Roots } from './roots.js';
import { Slot } from './slot.js';
import { Trials } from './trials.js';
import { Warnings } from './warnings.js';

/** Wires one agent's parts to each other and to its statechart, and starts and closes them in order. */
export class Runtime {
  readonly events = new Emitter<AgentEvents>(['swap', 'connect', 'disconnect', 'dismissed', 'warning']);
  readonly connected = deferred();
  readonly ready = deferred();
  /** Resolves once the agent must be closed, because its token was refused while the code on disk served. */
  readonly refused = deferred();
  readonly warnings: Warnings;
  readonly link: Link;
  readonly roots: Roots;
  readonly gate: Gate;
  readonly handles: Handles;
  readonly slot: Slot;
  readonly disk: Disk;
  readonly orders: Orders;
  readonly heartbeat: Heartbeat;
  readonly trials: Trials;
  readonly inbox: Inbox;
  readonly actor: Actor<typeof agentMachine>;

  constructor(
    readonly settings: AgentSettings,
    readonly engine: Engine,
    cache: Cache | undefined,
  ) {
    const { clock, name, addresses, holdsWithoutLease, connectTimeoutMs, inspect } = settings;
    const { events } = this;
    const inspection = inspect && { inspect: guarded(inspect, settings) };
    const send = (event: AgentEvent): void => this.#send(event);
    const warn = (failure: Failure): void => this.warnings.warn(failure);
    const isOnline = (): boolean => this.online;

    this.warnings = new Warnings({
      settings,
      events,
      tellOrchestrator: (failure) => {
        if (!this.slot.addToReceipt(failure) && this.online) this.link.send({ type: 'warning', failure });
      },
    });
    this.link = new Link(settings, {
      message: (message, payload) => this.inbox.receive(message, payload),
      lost: () => send({ type: 'disconnected' }),
      refused: (failure) => this.warnings.emit(failure),
    });
    this.roots = new Roots(clock, (root, reason, reported) => {
      this.slot.dispose(root, reason);
      if (reported) queueMicrotask(() => this.heartbeat.pingIfOnline());
    });
    this.gate = new Gate(this.roots, {
      ...settings,
      hasLease: holdsWithoutLease ? () => this.heartbeat.checkLease() : undefined,
      changed: () => {
        this.handles.reset();
        this.orders.gateChanged();
        engine.setHeld?.(this.gate.held);
      },
    });
    const { warnings, link, roots, gate } = this;
    this.handles = new Handles(gate, roots);
    this.slot = new Slot({
      settings,
      engine,
      cache,
      link,
      roots,
      gate,
      warn,
      moved: (previous) => this.#swapped(previous),
    });
    const shared = { settings, engine, events, link, roots, gate, slot: this.slot };
    this.disk = new Disk({ ...shared, warnings });
    this.orders = new Orders({ ...shared, inspection, isOnline, warn, incarnation: () => this.incarnation });
    const { orders } = this;
    const hasCandidate = (): boolean => !this.actor.getSnapshot().matches({ slot: 'free' });
    this.heartbeat = new Heartbeat({ ...shared, disk: this.disk, orders, isOnline, hasCandidate, send });
    const { heartbeat, handles } = this;
    const trials = (this.trials = new Trials({ ...shared, heartbeat, handles, warn, send }));
    this.inbox = new Inbox({ ...shared, orders, warnings, heartbeat, trials, send });
    this.actor = agentChart.createActor(this, {
      input: {
        name,
        addresses: addresses.length,
        hasCache: !!cache,
        holdsWithoutLease,
        connectTimeoutMs,
        fallback: settings.fallback && 'ready',
      },
      clock,
      ...inspection,
    });
  }

  /** An orchestrator has answered this connection's hello. */
  get online(): boolean {
    // An action sees the snapshot from before its transition, in which the socket may have been closed already.
    return this.link.welcome !== undefined && this.actor.getSnapshot().hasTag('online');
  }

  get incarnation(): string {
    return this.heartbeat.incarnation;
  }

  report(): Report {
    return this.heartbeat.report();
  }

  async start(): Promise<void> {
    await this.engine.open?.({
      warn: (failure) => this.warnings.warn(failure),
      rootsLost: () => this.#send({ type: 'roots.lost' }),
      setTrouble: (failure) => this.heartbeat.setTrouble(failure),
    });
    this.actor.start();
    await this.connected.promise;
    this.warnings.connected();
  }

  /** Operations get `graceMs` to end. `onCut` hears how many did not. */
  async close(graceMs = this.settings.closeTimeoutMs / 2, onCut?: (count: number) => void): Promise<void> {
    const { clock, closeTimeoutMs } = this.settings;
    const closed = new RootswapError('closed', 'close', 'The agent is closed.');
    this.ready.reject(closed);
    this.orders.closing();
    this.gate.close();
    if (this.engine.stop) await this.engine.stop();
    // Short operations end by themselves. Only those that do not are asked to stop.
    await within(clock, graceMs, this.roots.idle(), () => {
      onCut?.(this.roots.pins);
      this.roots.abortAll(closed);
    });
    await within(clock, closeTimeoutMs / 2, this.roots.idle(), () => {});
    await this.orders.flush(closeTimeoutMs / 2);
    await this.orders.dropAll();
    this.trials.report();
    // Leaving ends membership at once, which a barrier may take to mean that nothing runs here.
    if (this.roots.pins === 0) this.link.send({ type: 'leave' });
    this.#send({ type: 'close' });
    this.actor.stop();
    this.roots.forget();
    this.handles.reset();
    await within(clock, closeTimeoutMs, this.slot.settled(), () => {});
    this.slot.forget();
    await this.engine.close?.();
  }

  shutOut(cause: Failure): void {
    const failure = {
      ...cause,
      message: `${cause.message} The code on disk serves no more, and the agent is closed.`,
    };
    this.gate.close(failure);
    this.warnings.log(failure);
    this.events.emit('dismissed', failure);
    this.refused.resolve();
  }

  #send(event: AgentEvent): void {
    if (this.actor.getSnapshot().status === 'active') this.actor.send(event);
  }

  #swapped(previous: number | null): void {
    const { generation } = this.roots.active!;
    this.orders.swapped();
    this.gate.refresh();
    this.ready.resolve();
    if (generation === 0) return;
    this.events.retract('warning');
    this.events.emit('swap', { generation, previous: previous || null });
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
