import type { Actor } from 'xstate';
import type { TargetEvent, targetMachine } from '../../../machines/target.js';
import type { RegistryEvents, TargetStatus } from '../../model/api.js';
import type { Clock } from '../../model/clock.js';
import type { Emitter } from '../../model/emitter.js';
import type { Failure } from '../../model/errors.js';
import type { Logger } from '../../model/logger.js';
import type { RootId } from '../../model/manifest.js';
import type { Origin } from '../../model/origin.js';
import type { Versions } from '../../model/packages.js';
import type { Channel } from '../../protocol/channel.js';
import { invalidMessage } from '../../protocol/frames.js';
import type { AgentMessage, FromAgent, OrchestratorMessage, Report } from '../../protocol/messages.js';
import type { OrderFromAgent } from '../../protocol/orders.js';
import { type Permit, trialCapability, type TrialReport } from '../../protocol/trial.js';
import type { Actors } from '../actors.js';
import type { Settings } from '../settings.js';
import { targetChart, type TargetEffects } from './chart.js';
import { Connection } from './connection.js';
import type { Answer, FleetListener } from './listener.js';
import type { Member } from './membership.js';
import type { TargetOffer } from './offer.js';
import { PackageCheck } from './packages.js';
import { RecentCalls } from './recent.js';
import { Pulse } from './pulse.js';
import { newsOf, statusOf, type TargetSnapshot } from './status.js';

export type { Answer };

/** Takes the messages of a target that are not about its code. */
export interface Inbox {
  result(target: Target, message: FromAgent<'result'>): void;
  tried(target: Target, report: TrialReport): void;
  order(target: Target, message: OrderFromAgent): void;
  /** The target's socket is gone, so no reply to an earlier request will come. */
  disconnected(target: Target): void;
}

/** What a target needs of its registry. */
export interface TargetNeeds {
  registry: string;
  settings: Pick<Settings, 'prepareTimeoutMs' | 'drainTimeoutMs' | 'swapTimeoutMs'>;
  clock: Clock;
  logger: Logger;
  actors: Pick<Actors, 'create' | 'stop' | 'watched'>;
  events: Pick<Emitter<RegistryEvents>, 'has' | 'emit'>;
  term: { readonly valid: boolean; crashed(error: unknown): void };
  generations: {
    readonly committed: { generation: number; lastBarrier: number } | undefined;
    find(generation: number): { origin?: Origin } | undefined;
  };
  traffic: { add(before: Report, now: Report, committed: number): void };
  nextTurn(): number;
  listener: FleetListener<Target>;
  inbox: Inbox;
}

/** What a target needs of the fleet that it belongs to. */
export interface TargetOwner {
  /** Sends the target `joined` once its membership is stored. */
  store(target: Target): void;
  forget(target: Target): void;
  askForAnswer(target: Target): void;
  catchUpOffer(): TargetOffer;
  sparedBeats(): number;
  /** Called after each transition of the target's statechart. */
  classify(target: Target, sets: Record<'connected' | 'available' | 'catchingUp', boolean>): void;
}

/** One incarnation of a target. It turns its agent's messages into events, and its statechart's actions into messages. */
export class Target {
  readonly name: string;
  readonly actor: Actor<typeof targetMachine>;
  readonly logger: Logger;
  /** The committed generation when it first said hello. */
  readonly joinedAt: number;
  readonly #needs: TargetNeeds;
  readonly #owner: TargetOwner;
  readonly #connection: Connection;
  readonly #pulse: Pulse;
  readonly #packages: PackageCheck;
  readonly #recent = new RecentCalls();
  /** Waits here for the chart to take `prepare`, since an offer must not travel in an event. */
  #pushOffer: TargetOffer | undefined;
  /** Waits here likewise for `try`, since it holds a secret. */
  #permit: Permit | undefined;
  #takesPermits = false;
  #report: Report | undefined;
  #lastNews = '';

  constructor(
    needs: TargetNeeds,
    owner: TargetOwner,
    readonly incarnation: string,
    readonly member: Member,
    /** It runs in the orchestrator's process and ends with it, so its membership is not stored. */
    readonly transient: boolean,
  ) {
    const { registry, settings, actors, term, generations, logger } = needs;
    const { prepareTimeoutMs, drainTimeoutMs, swapTimeoutMs } = settings;
    const { name, leaseMs, holdsWithoutLease } = member;
    this.#needs = needs;
    this.#owner = owner;
    this.#connection = new Connection(term);
    this.#packages = new PackageCheck(name);
    this.#pulse = new Pulse(needs.clock, leaseMs, (agoMs) => this.tell({ type: 'heartbeat', agoMs }));
    this.name = name;
    this.joinedAt = generations.committed?.generation ?? 0;
    this.logger = logger.child({ target: name });
    this.actor = actors.create(
      targetChart,
      { registry, kind: 'target', name },
      {
        input: { name, leaseMs, prepareTimeoutMs, drainTimeoutMs, swapTimeoutMs, holdsWithoutLease },
        port: this.#effects(),
        timers: this.#pulse.timers,
        failed: (error) => term.crashed(error),
      },
    );
    this.actor.subscribe((snapshot) => this.#changed(snapshot));
  }

  get root(): RootId | null {
    return this.actor.getSnapshot().context.root;
  }

  /** The highest epoch that it had seen at its last hello. */
  get epoch(): number {
    return this.actor.getSnapshot().context.epoch;
  }

  get ahead(): boolean {
    return this.actor.getSnapshot().hasTag('ahead');
  }

  get broken(): boolean {
    return this.actor.getSnapshot().hasTag('broken');
  }

  /** It has no code yet, or takes part in a push, so it is about to run the committed generation. */
  get awaitsCode(): boolean {
    return this.root === null || this.actor.getSnapshot().hasTag('pushed');
  }

  /** Why it was evicted or displaced. */
  get dismissal(): Failure | undefined {
    return (this.actor.getSnapshot().context.dismissal ?? undefined) as Failure | undefined;
  }

  /** Why it will not catch up by itself: it was dismissed, or waits to be adopted. */
  get barred(): Failure | undefined {
    const { awaitsAdoption, failure } = this.actor.getSnapshot().context;
    return this.dismissal ?? (awaitsAdoption ? (failure as Failure) : undefined);
  }

  status(): TargetStatus {
    const status = statusOf(this.actor.getSnapshot(), this.member.engine, this.#report);
    const mismatch = this.#packages.mismatchOn(this.root);
    const recent = this.#recent.on(status.generation);
    return { ...status, ...(recent && { recent }), ...(mismatch && { warnings: [mismatch] }) };
  }

  comparePackages(built: Versions | undefined, strict: boolean): Failure | undefined {
    return this.#packages.compare(this.root, built, strict);
  }

  tell(event: TargetEvent): void {
    if (this.actor.getSnapshot().status === 'active') this.actor.send(event);
  }

  /** Asks the target to take part in a push. */
  prepare(offer: TargetOffer): void {
    this.#pushOffer = offer;
    this.tell({ type: 'prepare', root: offer.frames.root });
  }

  canTry(active: number): boolean {
    return this.#takesPermits && this.root?.generation === active;
  }

  /** Lets the target give its prepared candidate a share. */
  permit(permit: Permit): void {
    this.#permit = permit;
    this.tell({ type: 'try', share: permit.share });
  }

  send(message: OrchestratorMessage): void {
    this.#connection.send(message);
  }

  /** Takes back a call of which nothing is sent yet. Returns whether it could. */
  withdrawCall(id: number): boolean {
    return this.#connection.withdrawCall(id);
  }

  warn(given: Failure): void {
    const failure = { ...given, target: this.name };
    this.logger.warn({ code: failure.code, module: failure.module }, failure.message);
    this.#needs.events.emit('warning', failure);
  }

  /** A new socket replaces the old, whose messages and close are then ignored. `ahead` says why it is ahead of the store. */
  greet(channel: Channel, hello: FromAgent<'hello'>, ahead: Failure | undefined): void {
    if (this.#connection.open) this.tell({ type: 'disconnected' });
    this.#connection.attach(channel, hello);
    this.#takesPermits = hello.capabilities.includes(trialCapability);
    this.#noteReport(hello.report);
    const running = hello.root && hello.packages && this.#needs.generations.find(hello.root.generation);
    const mismatch = this.#packages.greeted(hello, running?.origin?.packages);
    if (mismatch) this.warn(mismatch);
    this.tell({ type: 'hello', root: hello.root, epoch: hello.epoch, ahead: !!ahead, failure: ahead });
  }

  closed(channel: Channel, why: Failure): void {
    if (!this.#connection.uses(channel)) return;
    this.logger.warn({ code: why.code }, `target lost: ${why.message}`);
    this.tell({ type: 'disconnected' });
  }

  receive(channel: Channel, message: AgentMessage): void {
    const connection = this.#connection;
    const { inbox } = this.#needs;
    if (!connection.uses(channel)) return;
    if ('report' in message && message.report.seq > this.#report!.seq) this.#noteReport(message.report);
    switch (message.type) {
      case 'hello':
        if (message.incarnation !== this.incarnation) throw invalidMessage('it is a second hello');
        return;
      case 'ping':
        if (!connection.acceptPing(message)) return;
        if (this.actor.getSnapshot().hasTag('connected')) {
          connection.sendPong(this.#owner.sparedBeats());
          // The inspector learns of new counts from the event.
          this.#pulse.beat(this.#needs.actors.watched);
        }
        if (message.waiting) connection.repeatReset();
        return;
      case 'leave':
        this.logger.info({}, 'target left');
        return this.tell({ type: 'leave' });
      case 'warning':
        return this.warn(message.failure);
      case 'result':
        return inbox.result(this, message);
      case 'order.staged':
      case 'order.refused':
      case 'order.report':
        return inbox.order(this, message);
      case 'tried':
        if (connection.expects(message.turn)) inbox.tried(this, message);
        return;
      case 'prepared':
        if (connection.expects(message.turn))
          this.tell(this.#packages.prepared(message, connection.offer!.frames));
        return;
      case 'need':
        return connection.sendArtifacts(message);
      default:
        if (connection.expects(message.turn)) this.tell(message);
    }
  }

  /** For the end of a term. The target stays a member in the store, for the next leader. */
  end(): void {
    this.#needs.actors.stop(this.actor);
    this.#closeSocket();
  }

  #effects(): TargetEffects {
    const { listener, generations } = this.#needs;
    const owner = this.#owner;
    const connection = this.#connection;
    return {
      isWatched: () => this.#needs.actors.watched,
      storeMembership: () => owner.store(this),
      forgetMembership: () => owner.forget(this),
      askForAnswer: () => owner.askForAnswer(this),
      closeSocket: () => this.#closeSocket(),
      sendPong: () => connection.sendPong(owner.sparedBeats()),
      sendPrepare: (from) => {
        connection.sendPrepare(this.#pushOffer!, from);
        this.#pushOffer = undefined;
      },
      sendCatchUp: (from) => connection.sendPrepare(owner.catchUpOffer(), from),
      sendPermit: () => connection.send({ type: 'trial', permit: this.#permit! }),
      sendHold: () => connection.sendHold(),
      sendSwap: (previous) => connection.sendSwap(previous),
      sendReset: (type) => {
        // The floor is the oldest generation on which the target may end its hold.
        const { generation = 0, lastBarrier = 0 } = generations.committed ?? {};
        connection.sendReset(type, this.#needs.nextTurn(), type === 'resume' ? generation : lastBarrier);
      },
      sendFailure: (type, failure) => connection.send({ type, failure }),
      warn: (failure) => this.warn(failure),
      reportAnswer: (answer) => listener.answered(this, answer),
      reportLost: (dismissed) => listener.lost(this, dismissed),
      report: (what) => listener[what](this),
    };
  }

  #closeSocket(): void {
    if (!this.#connection.open) return;
    this.#pulse.stop();
    this.#connection.close();
    this.#needs.inbox.disconnected(this);
  }

  /** A target's first report adds no traffic, because an earlier term has counted the calls in it. */
  #noteReport(report: Report): void {
    const { traffic, generations } = this.#needs;
    if (this.#report) traffic.add(this.#report, report, generations.committed?.generation ?? 0);
    this.#recent.add(report);
    this.#report = report;
  }

  #changed(snapshot: TargetSnapshot): void {
    const { events } = this.#needs;
    if (!snapshot.hasTag('preparing')) this.#connection.dropOffer();
    const connected = snapshot.hasTag('connected');
    this.#owner.classify(this, {
      connected,
      available: connected && snapshot.hasTag('available'),
      catchingUp: connected && snapshot.hasTag('catching-up'),
    });
    // Every target starts as lost. That is worth no event until it has said hello, or has been evicted.
    if (!events.has('target') || (!this.#report && snapshot.status === 'active')) return;
    const status = this.status();
    const news = newsOf(status);
    if (news !== this.#lastNews) events.emit('target', status);
    this.#lastNews = news;
  }
}
