import type { Actor, SnapshotFrom } from 'xstate';
import { type TargetEvent, targetMachine } from '../../../machines/target.js';
import { bindChart, type PortOf } from '../../../machines/port.js';
import type { TargetStatus } from '../../model/api.js';
import type { Failure } from '../../model/errors.js';
import type { Logger } from '../../model/logger.js';
import type { RootId } from '../../model/manifest.js';
import type { Channel } from '../../protocol/channel.js';
import { invalidMessage } from '../../protocol/frames.js';
import type { AgentMessage, FromAgent, HostMessage, Report } from '../../protocol/messages.js';
import type { RegistrySession } from '../session.js';
import type { Member } from './membership.js';
import type { Answer } from './listener.js';
import type { OfferFrames, TargetOffer } from './offer.js';

const targetChart = bindChart((of: PortOf<Target>) =>
  targetMachine.provide({
    actions: {
      storeMembership: (args) => of(args).live.fleet.membership.store(of(args)),
      forgetMembership: (args) => of(args).live.fleet.forget(of(args)),
      askForAnswer: (args) => of(args).live.fleet.askForAnswer(of(args)),
      closeSocket: (args) => of(args).hangUp(),
      sendPong: (args) => of(args).pong(),
      sendPrepare: (args) => of(args).offer(of(args).pushed!, args.context.root),
      sendCatchUp: (args) => of(args).offer(of(args).live.fleet.catchUp(), args.context.root),
      sendHold: (args) => of(args).hold(),
      sendSwap: (args) => of(args).swap(args.context.root),
      sendDiscard: (args) => of(args).reset('discard'),
      sendResume: (args) => of(args).reset('resume'),
      sendAhead: (args) => of(args).send({ type: 'ahead', failure: of(args).failure! }),
      sendDismissal: (args) => of(args).send({ type: 'dismissed', failure: of(args).dismissal! }),
      explainTimeout: (args) => of(args).explainTimeout(),
      reportAnswer: (args) => of(args).live.fleet.listener.answered(of(args), of(args).answer!),
      reportLost: (args) => of(args).live.fleet.listener.lost(of(args)),
      reportLeft: (args) => of(args).live.fleet.listener.left(of(args)),
      reportSettled: (args) => of(args).live.fleet.listener.settled(of(args)),
    },
  }),
);

type Snapshot = SnapshotFrom<typeof targetMachine>;
export type { Answer };

const stateOf = (region: string | object): string =>
  typeof region === 'string' ? region : Object.keys(region)[0]!;

/** One incarnation of a target: its statechart, and the socket that it has for now. */
export class Target {
  readonly name: string;
  readonly actor: Actor<typeof targetMachine>;
  readonly logger: Logger;
  /** The highest epoch that it had seen at its hello. */
  epoch = 0;
  /** The place of its last connection among the registry's, in the order of their welcomes. */
  welcome = 0;
  /** The committed generation when it first said hello. */
  readonly joinedAt: number;
  /** Why it is broken. */
  failure: Failure | undefined;
  dismissal: Failure | undefined;
  /** The message that its statechart is handling. */
  answer: Answer | undefined;
  report: Report | undefined;
  #channel: Channel | undefined;
  #turn = 0;
  #offering: OfferFrames | undefined;
  pushed: TargetOffer | undefined;
  #drainTimeoutMs = 0;
  /** The last `discard` or `resume`, while nothing has followed it. */
  #lastReset: HostMessage | undefined;
  #pinged = 0;
  #shown = '';

  constructor(
    readonly live: RegistrySession,
    readonly incarnation: string,
    readonly member: Member,
    /** It lives and dies with this orchestrator, so no later term need know of it. */
    readonly transient: boolean,
  ) {
    const { host, term, name: registry } = live;
    const { prepareTimeoutMs, drainTimeoutMs, swapTimeoutMs } = host.settings;
    const { name, leaseMs, holdsWithoutLease } = member;
    this.name = name;
    this.joinedAt = live.generations.committed?.generation ?? 0;
    this.logger = live.logger.child({ target: name });
    this.actor = host.actors.create(
      targetChart,
      { registry, kind: 'target', name },
      {
        input: { name, leaseMs, prepareTimeoutMs, drainTimeoutMs, swapTimeoutMs, holdsWithoutLease },
        port: this,
        failed: (error) => term.crashed(error),
      },
    );
    this.actor.subscribe((snapshot) => this.#changed(snapshot));
  }

  get root(): RootId | null {
    return this.actor.getSnapshot().context.root;
  }

  get ahead(): boolean {
    return this.actor.getSnapshot().matches({ code: { broken: 'ahead' } });
  }

  /** Why it will not catch up by itself: it was dismissed, or waits to be adopted. */
  get barred(): Failure | undefined {
    return this.dismissal ?? (this.ahead ? this.failure : undefined);
  }

  get broken(): boolean {
    return stateOf(this.actor.getSnapshot().value.code) === 'broken';
  }

  tell(event: TargetEvent): void {
    if (this.actor.getSnapshot().status === 'active') this.actor.send(event);
  }

  /** A new socket replaces the old, whose messages and close are then ignored. */
  greet(channel: Channel, hello: FromAgent<'hello'>, ahead: Failure | undefined): void {
    if (this.#channel) this.tell({ type: 'disconnected' });
    this.#channel = channel;
    this.epoch = hello.epoch;
    this.#note(hello.report);
    this.#pinged = hello.report.seq;
    if (ahead) this.failure = ahead;
    this.tell({ type: 'hello', root: hello.root, ahead: ahead !== undefined });
  }

  closed(channel: Channel, why: Failure): void {
    if (channel !== this.#channel) return;
    this.logger.warn({ code: why.code }, `target lost: ${why.message}`);
    this.tell({ type: 'disconnected' });
  }

  receive(channel: Channel, message: AgentMessage): void {
    if (channel !== this.#channel) return;
    if ('report' in message && message.report.seq > this.report!.seq) this.#note(message.report);
    switch (message.type) {
      case 'hello':
        if (message.incarnation !== this.incarnation) throw invalidMessage('it is a second hello');
        return;
      case 'ping':
        if (message.report.seq <= this.#pinged) return;
        this.#pinged = message.report.seq;
        this.tell({ type: 'heartbeat' });
        if (message.waiting && this.#lastReset) this.send(this.#lastReset);
        return;
      case 'leave':
        this.logger.info({}, 'target left');
        return this.tell({ type: 'leave' });
      case 'warning':
        return this.warn(message.failure);
      case 'result':
        return this.live.calls.answered(this, message);
      case 'order.staged':
      case 'order.refused':
      case 'order.report':
        return this.live.orders.receive(this, message);
      case 'need':
        if (message.turn !== this.#turn || !this.#offering) return;
        return channel.sendFrames(this.#offering.artifacts(message.turn, message.modules));
      default:
        if (message.turn === this.#turn && this.#offering) this.#answered(message);
    }
  }

  send(message: HostMessage): void {
    if (this.live.term.valid || message.type === 'discard') this.#channel?.send(message);
  }

  warn(given: Failure): void {
    const failure = { ...given, target: this.name };
    this.logger.warn({ code: failure.code, module: failure.module }, failure.message);
    this.live.events.emit('warning', failure);
  }

  hangUp(): void {
    if (!this.#channel) return;
    this.#channel.close();
    this.#channel = this.#offering = this.#lastReset = undefined;
    this.live.calls.lost(this);
    this.live.orders.lost(this);
  }

  pong(): void {
    this.send({ type: 'pong', seq: this.#pinged });
  }

  /** Asks the target to take part in a push. */
  prepare(offer: TargetOffer): void {
    this.pushed = offer;
    this.tell({ type: 'prepare', root: offer.frames.root });
  }

  offer({ frames: offering, turn, drainTimeoutMs }: TargetOffer, root: RootId | null): void {
    this.pushed = undefined;
    this.#drainTimeoutMs = drainTimeoutMs;
    this.#turn = turn;
    this.#offering = offering;
    this.#lastReset = undefined;
    if (this.live.term.valid) this.#channel?.sendFrames(offering.prepare(turn, root));
  }

  hold(): void {
    // The target gives up first, so that its refusal can name the operations in the way.
    this.send({ type: 'hold', turn: this.#turn, timeoutMs: this.#drainTimeoutMs * 0.9 });
  }

  swap(previous: RootId | null): void {
    if (this.#offering) this.#channel?.sendFrames(this.#offering.swap(this.#turn, previous));
  }

  reset(type: 'discard' | 'resume'): void {
    const { committed } = this.live.generations;
    const floor = (type === 'resume' ? committed?.generation : committed?.lastBarrier) ?? 0;
    this.#offering = undefined;
    this.#turn = this.live.nextTurn();
    this.send((this.#lastReset = { type, turn: this.#turn, floor }));
  }

  explainTimeout(): void {
    const message = `It did not load generation ${this.#offering?.root.generation} in time.`;
    this.failure = { code: 'timeout', phase: 'prepare', message, target: this.name };
    this.warn(this.failure);
  }

  status(): TargetStatus {
    const snapshot = this.actor.getSnapshot();
    const { code, link } = snapshot.value;
    const state = stateOf(code) as TargetStatus['state'];
    const why = typeof code === 'object' && 'broken' in code && stateOf(code.broken!);
    const { held = false, pins = 0, draining = [], counts = [], trouble } = this.report ?? {};
    return {
      name: this.name,
      state,
      link: link === 'connected' || link === 'handshaking' ? link : 'lost',
      generation: snapshot.context.root?.generation ?? null,
      engine: this.member.engine,
      ...(why && { reason: why === 'inDoubt' ? 'in-doubt' : (why as 'failed' | 'ahead') }),
      ...(why && why !== 'inDoubt' && this.failure && { failure: this.failure }),
      ...(trouble && { trouble }),
      held,
      pins,
      draining,
      counts,
    };
  }

  /** A first report is only a baseline: an earlier term or leader has counted what it holds. */
  #note(report: Report): void {
    const { traffic, generations } = this.live;
    if (this.report) traffic.add(this.report, report, generations.committed?.generation ?? 0);
    this.report = report;
  }

  #answered(message: Answer): void {
    const alone = this.actor.getSnapshot().hasTag('catching-up');
    const { lastBarrier } = this.#offering!.generation;
    this.answer = message;
    if (message.type === 'refused') {
      if (alone || this.actor.getSnapshot().matches({ code: { preparing: { pushed: 'swapping' } } }))
        this.failure = { ...message.failure, target: this.name };
      if (alone) this.warn(message.failure);
      this.tell({ type: 'refused' });
    } else if (message.type === 'held') {
      this.tell({ type: 'held' });
    } else {
      const { root, previous } = message;
      if (alone) for (const warning of message.warnings) this.warn(warning);
      if (message.type === 'swapped') this.tell({ type: 'swapped', root, previous });
      else {
        // A target that catches up across a barrier does not overlap old and new work either.
        const crosses = alone && previous !== null && previous.generation < lastBarrier;
        this.tell({ type: 'prepared', root, previous, migrates: message.migrates || crosses });
      }
    }
    this.answer = undefined;
  }

  #changed(snapshot: Snapshot): void {
    const { fleet, events } = this.live;
    const { code, link } = snapshot.value;
    if (snapshot.status !== 'active' || stateOf(code) !== 'preparing') this.#offering = undefined;
    const connected = link === 'connected';
    fleet.classify(this, {
      connected,
      available: connected && snapshot.hasTag('available'),
      catchingUp: connected && snapshot.hasTag('catching-up'),
    });
    // Before its first hello a target's link is lost, which is no news.
    if (!events.has('target') || (!this.report && code !== 'closed')) return;
    const status = this.status();
    const draining = status.draining.map(({ generation, count }) => `${generation}:${count}`).join();
    const shown = [
      status.state,
      status.link,
      status.generation,
      status.reason,
      status.held,
      draining,
      status.trouble?.message,
    ].join();
    if (shown !== this.#shown) events.emit('target', status);
    this.#shown = shown;
  }
}
