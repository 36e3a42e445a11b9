import type { Actor } from 'xstate';
import type { OrderEvent, orderMachine, OrderOutcome, OrderRefusal } from '../../../machines/order.js';
import { deferred } from '../../model/clock.js';
import type { Digest } from '../../model/digest.js';
import { type Failure, RootswapError, toFailure } from '../../model/errors.js';
import type { RootId } from '../../model/manifest.js';
import {
  type OrderLease,
  type OrderReceipt,
  type OrderTask,
  sealReceipt,
  taskDigest,
} from '../../model/order.js';
import { leaseStatement, type OrderFromAgent } from '../../protocol/orders.js';
import { orderChart, type OrderEffects } from './chart.js';
import { type Command, PendingCommand } from './command.js';
import { conditionOfOpen, explainRefusal, unknownOutcome } from './condition.js';
import { OrderContents, type OrderStorage } from './contents.js';
import type { OrderNeeds, OrderTarget } from './needs.js';
import { type Condition, type OrderHead, type OrderRecord, summaryOf } from './record.js';
import { matchesLease, type Report, Reports } from './reports.js';

/** What an order needs of the registry's other orders. */
export interface OrderOwner extends OrderStorage {
  /** The incarnations that have the order's lease, or an offer of one. */
  placed(order: Order, incarnations: string[]): void;
  /** The order has ended, or was refused before it had a lease. */
  closed(order: Order): void;
}

/** One order that has not ended: what its statechart's decisions do to the store and to its target. */
export class Order implements OrderEffects {
  readonly id: string;
  readonly digest: Digest;
  readonly actor: Actor<typeof orderMachine>;
  /** Undefined until the order's first lease is stored. */
  contents: OrderContents | undefined;
  readonly #needs: OrderNeeds;
  readonly #owner: OrderOwner;
  /** The request, until it is stored. */
  #origin: Pick<OrderRecord, 'id' | 'task' | 'by' | 'at'> | undefined;
  readonly #command = new PendingCommand();
  readonly #reports: Reports;
  /** Who has been offered a lease that is not stored yet. */
  #offer: { key: string; target: OrderTarget } | undefined;
  /** Set once the target has sent a receipt that does not match the current lease. */
  #badReceipt: Failure | undefined;
  #unpin: (() => void) | undefined;
  #change = deferred();
  #lastNews = '';

  constructor(
    needs: OrderNeeds,
    from: OrderHead | { id: string; task: OrderTask; by: string },
    owner: OrderOwner,
  ) {
    const { actors, clock, settings, term, registry } = needs;
    const { id } = from;
    this.#needs = needs;
    this.#owner = owner;
    this.#reports = new Reports(clock, (seq) => this.#saveProgress(seq));
    this.id = id;
    this.digest = 'lease' in from ? from.lease.request : taskDigest(from.task);
    if ('lease' in from) {
      this.contents = new OrderContents(owner, from);
      this.#takeLease();
    } else this.#origin = { ...from, at: clock.wall() };
    const input = { id, leased: 'lease' in from, stageTimeoutMs: settings.prepareTimeoutMs };
    this.actor = actors.create(
      orderChart,
      { registry, kind: 'order', name: id },
      { input, port: this, failed: (error) => term.crashed(error) },
    );
    this.actor.subscribe(() => this.#changed());
  }

  get record(): OrderHead | undefined {
    return this.contents?.head;
  }

  /** The target of the order's lease, while that target is a member. */
  get holder(): OrderTarget | undefined {
    const { members } = this.#needs.fleet;
    return this.record && members.get(this.record.lease.incarnation);
  }

  get condition(): Condition {
    const known = { isMember: this.holder !== undefined, badReceipt: this.#badReceipt };
    return conditionOfOpen(this.actor.getSnapshot(), this.record!, known);
  }

  get rebinding(): boolean {
    return this.has('leasing') && this.actor.getSnapshot().context.leased;
  }

  has(tag: 'busy' | 'writing' | 'leasing' | 'holding'): boolean {
    const snapshot = this.actor.getSnapshot();
    return snapshot.status === 'active' && snapshot.hasTag(tag);
  }

  can(event: OrderEvent): boolean {
    return this.actor.getSnapshot().can(event);
  }

  /** Resolves after the statechart's next step, or when the term ends. */
  changed(): Promise<void> {
    return this.#change.promise;
  }

  /** Resolves once the command is carried out and stored. With no event, the command starts the actor. */
  async carryOut(command: Command, event?: OrderEvent): Promise<void> {
    if (this.#command.current?.type === command.type)
      return this.#command.outcome!.then(() => this.#reports.saved);
    // Only a revocation is accepted while another command, a hold, is under way.
    this.#reject(`The order ${this.id} is being revoked.`);
    const outcome = this.#command.begin(command);
    if (event) this.#tell(event);
    else this.actor.start();
    await outcome;
    if (command.type === 'hold') await this.#reports.saved;
  }

  /** Stops the actor. `why` is given when the term is over: the next one rebuilds the order from the store. */
  end(why?: Failure): void {
    const { actors } = this.#needs;
    actors.stop(this.actor);
    this.#reports.end();
    if (why) this.#command.reject(unknownOutcome(this.id, why));
    this.#change.resolve();
  }

  // What targets report

  /** False for a message about a lease that is not this order's. */
  receive(target: OrderTarget, message: OrderFromAgent): boolean {
    const lease = this.record?.lease;
    if (message.key === this.#offer?.key && target.incarnation === this.#offer.target.incarnation) {
      if (message.type === 'order.refused') this.#tellFailure('refused', target, message.failure);
      if (message.type === 'order.staged') this.#tell({ type: 'staged', root: message.root });
      return true;
    }
    if (target.incarnation !== lease?.incarnation) return false;
    // A replaced lease needs no `order.drop`: the target drops it when the new lease is armed.
    if (message.key !== lease.key) return message.key === lease.replaces;
    if (message.type === 'order.staged') {
      if (!this.#reports.last) this.#tell({ type: 'unarmed' });
    } else if (message.type === 'order.refused') this.#tellFailure('hold.refused', target, message.failure);
    else this.#reported(target, message);
    return true;
  }

  lost(target: OrderTarget): void {
    const failure = {
      code: 'target-lost',
      phase: 'order',
      message: 'It was lost before it answered.',
    } as const;
    if (target.incarnation === this.record?.lease.incarnation) this.#tellFailure('lost', target, failure);
    if (target === this.#offer?.target) this.#tellFailure('refused', target, failure);
  }

  // What the statechart decides

  sendStage(): void {
    const { settings, random, nextTurn } = this.#needs;
    const { orderBytes: bytes, jsonDepth: depth } = settings.limits;
    const target = this.#requestedTarget() ?? this.holder!;
    const key = random(12).toString('base64url');
    const offer = (this.#offer = { key, target });
    this.#place();
    const send = ({ task, position }: Pick<OrderRecord, 'task' | 'position'>): void => {
      if (this.#offer !== offer) return;
      const replaces = this.record?.lease.key ?? null;
      const limits = { bytes, depth };
      target.send({
        type: 'order.stage',
        order: this.id,
        key,
        turn: nextTurn(),
        task,
        position,
        replaces,
        limits,
        adoption: true,
      });
    };
    const known = this.#origin ? { ...this.#origin, position: { checkpoints: 0 } } : this.contents!.inMemory;
    if (known) return send(known);
    this.contents!.read()
      .then(send)
      .catch((error: unknown) => {
        if (this.#offer === offer)
          this.#tell({ type: 'refused', failure: toFailure(error, 'store-unavailable', 'store') });
      });
  }

  async storeLease(root: RootId): Promise<boolean> {
    const { clock, term, fleet, generations, logger } = this.#needs;
    const { key, target } = this.#offer!;
    const { record: before, holder } = this;
    const lease = {
      key,
      number: (before?.lease.number ?? 0) + 1,
      epoch: term.epoch,
      generation: root.generation,
      manifest: root.digest,
      target: target.name,
      incarnation: target.incarnation,
      request: this.digest,
      replaces: before?.lease.key ?? null,
    };
    // Pin the generation before the write, or a push that commits meanwhile could release it.
    const unpin = generations.keep(lease.generation);
    try {
      await this.#explained(this.contents?.saveLease(lease, clock.wall()) ?? this.#create(lease));
      this.#takeLease();
    } finally {
      unpin();
    }
    this.#offer = undefined;
    if (holder && holder !== target) this.#drop(holder, before!.lease.key);
    logger.info({ order: this.id, generation: lease.generation, target: target.name }, 'order leased');
    return fleet.connected.has(target);
  }

  sendArm(): void {
    const { signer, storeId, registry } = this.#needs;
    const { lease } = this.record!;
    const signature = signer.sign(leaseStatement(storeId, registry, this.id, lease));
    this.holder?.send({ type: 'order.arm', order: this.id, key: lease.key, lease, signature });
  }

  sendCommand(type: 'hold' | 'revoke'): void {
    const about = { order: this.id, key: this.record!.lease.key };
    const command = this.#command.current;
    const limitMs = command && 'limitMs' in command ? command.limitMs : 0;
    if (type === 'revoke') this.holder?.send({ type: 'order.revoke', ...about, graceMs: limitMs });
    else
      this.holder?.send({ type: 'order.hold', ...about, turn: this.#needs.nextTurn(), timeoutMs: limitMs });
  }

  /**
   * A lease whose write has an unknown outcome may be in the store, so its target must keep it. Such a write
   * ends the term, and a target is sent nothing after that.
   */
  withdrawLease(unreported: OrderRefusal | null): void {
    const { target, key } = this.#offer!;
    this.#offer = undefined;
    this.#drop(target, key);
    if (unreported) target.warn(explainRefusal(unreported, this.id, target.name));
  }

  writeOff(): void {
    const { logger } = this.#needs;
    const { target } = this.record!.lease;
    logger.info({ order: this.id, target }, 'revoking an order that its target has not confirmed as stopped');
  }

  async storeReceipt(fromTarget: OrderReceipt | undefined): Promise<OrderOutcome> {
    const { clock } = this.#needs;
    const receipt =
      fromTarget ?? sealReceipt(this.id, this.record!.lease, { outcome: 'revoked', stopped: false });
    try {
      await this.#explained(this.contents!.saveReceipt(receipt, clock.wall()));
    } catch (error) {
      // The order is unknown until its target reports again. A target repeats its own receipt unasked, but
      // any other state only when it reconnects.
      if (this.#reports.last?.state !== 'ended') {
        clock.setTimeout(() => this.holder?.tell({ type: 'disconnected' }), 0);
      }
      throw error;
    }
    return receipt.outcome;
  }

  answerLeased(): void {
    this.#command.resolve('dispatch', 'rebind');
  }

  answerHeld(): void {
    this.#command.resolve('hold');
  }

  refuse(why: OrderRefusal | null): void {
    if (!this.#command.current) return;
    const target = this.#requestedTarget()?.name ?? this.record!.lease.target;
    this.#command.reject(explainRefusal(why!, this.id, target));
  }

  finish(): void {
    const { logger } = this.#needs;
    const { holder } = this;
    const { lease, receipt } = this.record!;
    // If the last lease was never armed, the target still has the one that it replaces.
    for (const key of [lease.key, lease.replaces]) if (holder && key) this.#drop(holder, key);
    this.#unpin!();
    logger.info({ order: this.id }, `order ${receipt!.outcome}`);
    this.#command.resolve('revoke');
    this.#reject(`The order ${this.id} has ended meanwhile: it is ${receipt!.outcome}.`);
    this.forget();
  }

  forget(): void {
    this.#owner.closed(this);
    queueMicrotask(() => this.end());
  }

  #requestedTarget(): OrderTarget | undefined {
    const command = this.#command.current;
    return command && 'target' in command ? command.target : undefined;
  }

  #reject(message: string): void {
    this.#command.reject({ code: 'order-refused', phase: 'order', message });
  }

  #tell(event: OrderEvent): void {
    if (this.actor.getSnapshot().status === 'active') this.actor.send(event);
  }

  #tellFailure(type: 'refused' | 'hold.refused' | 'lost', { name }: OrderTarget, failure: Failure): void {
    const named: Failure = {
      ...failure,
      target: name,
      message: `The order ${this.id}, on ${name}: ${failure.message}`,
    };
    this.#tell({ type, failure: named });
  }

  #drop(target: OrderTarget, key: string): void {
    target.send({ type: 'order.drop', order: this.id, key });
  }

  async #create(lease: OrderLease): Promise<void> {
    const updatedAt = this.#needs.clock.wall();
    const record = { format: 1, ...this.#origin!, updatedAt, lease, position: { checkpoints: 0 } } as const;
    this.contents = await OrderContents.create(this.#owner, record);
    this.#origin = undefined;
  }

  #takeLease(): void {
    const { generations } = this.#needs;
    const unpin = this.#unpin;
    this.#unpin = generations.keep(this.record!.lease.generation);
    unpin?.();
    this.#reports.last = this.#badReceipt = undefined;
    this.#place();
  }

  #place(): void {
    const incarnations = [this.record?.lease.incarnation, this.#offer?.target.incarnation];
    this.#owner.placed(
      this,
      incarnations.filter((one) => one !== undefined),
    );
  }

  #reported(target: OrderTarget, report: Report): void {
    const { state, position, receipt } = report;
    if (this.#reports.isLate(report) || this.has('writing')) return;
    if (state === 'ended' && !matchesLease(receipt, this.record!)) {
      const message = `The receipt of the order ${this.id} does not match its lease or its digest.`;
      const failure = { code: 'invalid-message', phase: 'order', message, target: target.name } as const;
      if (!this.#badReceipt) target.warn(failure);
      this.#badReceipt = failure;
      return this.#tellFailure('lost', target, failure);
    }
    const { clock } = this.#needs;
    // A hold or a barrier waits for a change of state, so only progress and receipts can be put off.
    const canWait = state === 'ended' || state === (this.#reports.last?.state ?? 'running');
    if (!this.contents!.take({ position, receipt, canWait }, clock.wall())) {
      if (state === 'running') this.#tell({ type: state });
      return;
    }
    this.#reports.add(report);
    this.#tell(state === 'ended' ? { type: 'ended', receipt } : { type: state });
  }

  #saveProgress(seq: number): Promise<void> | undefined {
    if (this.has('writing')) return undefined;
    const { key } = this.record!.lease;
    const saved = this.#explained(this.contents!.saveProgress(() => !this.has('writing')));
    // A failed write needs no retry here: the target repeats a report until it gets `order.noted`.
    saved.then(
      () => this.holder?.send({ type: 'order.noted', order: this.id, key, seq }),
      () => {},
    );
    return saved;
  }

  async #explained(write: Promise<void>): Promise<void> {
    const { isDefinite } = this.#needs;
    try {
      await write;
    } catch (error) {
      const failure = toFailure(error, 'store-unavailable', 'store');
      throw RootswapError.from(isDefinite(error) ? failure : unknownOutcome(this.id, failure), error);
    }
  }

  #changed(): void {
    this.#change.resolve();
    this.#change = deferred();
    const { events } = this.#needs;
    // With no listener, forget the last event: a later listener must get the next state, even if it is the same.
    if (!events.has('order')) return void (this.#lastNews = '');
    if (!this.record || this.record.receipt || this.has('writing')) return;
    const summary = summaryOf(this.record, this.condition);
    const news = JSON.stringify({ ...summary, updatedAt: 0 });
    if (news !== this.#lastNews) events.emit('order', summary);
    this.#lastNews = news;
  }
}
