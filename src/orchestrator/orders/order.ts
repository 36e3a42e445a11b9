import type { Actor } from 'xstate';
import type { orderMachine } from '../../../machines/order.js';
import type { OrderEvent, OrderOutcome } from '../../../machines/order.js';
import { type Deferred, deferred } from '../../model/clock.js';
import type { Digest } from '../../model/digest.js';
import { type Failure, RootswapError, toFailure } from '../../model/errors.js';
import type { RootId } from '../../model/manifest.js';
import {
  type OrderReceipt,
  type OrderTask,
  receiptDigest,
  sealReceipt,
  taskDigest,
} from '../../model/order.js';
import { leaseStatement, type OrderFromAgent } from '../../protocol/orders.js';
import type { RegistrySession } from '../session.js';
import type { Target } from '../fleet/target.js';
import { isDefinite } from '../leadership/term.js';
import { orderChart } from './chart.js';
import { type Condition, type OrderRecord, summaryOf } from './record.js';

/** A target sends its next report once the last is stored, so this paces an order's writes. */
const progressMs = 100;

type Report = Extract<OrderFromAgent, { type: 'order.report' }>;
export type Command =
  | { type: 'dispatch' | 'rebind'; target: Target }
  /** `ms` is how long the target may take. */
  | { type: 'hold' | 'revoke'; ms: number };

/** One order that has not ended: what its statechart's decisions do to the store and to its target. */
export class Order {
  readonly id: string;
  readonly digest: Digest;
  readonly actor: Actor<typeof orderMachine>;
  /** Undefined until its first lease is stored. */
  record: OrderRecord | undefined;
  readonly #live: RegistrySession;
  readonly #origin: Pick<OrderRecord, 'id' | 'task' | 'by' | 'at'>;
  /** The lease on its way to the store. */
  #offer: { key: string; target: Target; root?: RootId } | undefined;
  #command: (Command & { answer: Deferred<void> }) | undefined;
  #receipt: OrderReceipt | undefined;
  /** Why the command under way is about to be refused. */
  #refusal: Failure | undefined;
  /** Why it is unknown, or was not rebound. */
  #trouble: Failure | undefined;
  #last: Pick<Report, 'seq' | 'state'> | undefined;
  #unpin: (() => void) | undefined;
  #saveTimer: unknown;
  #saved: Promise<void> = Promise.resolve();
  #change = deferred();
  #shown = '';

  constructor(live: RegistrySession, from: OrderRecord | { id: string; task: OrderTask; by: string }) {
    const { host, term, name: registry } = live;
    const { id, task, by } = from;
    this.#live = live;
    this.id = id;
    this.digest = taskDigest(task);
    this.#origin = { id, task, by, at: 'at' in from ? from.at : host.clock.wall() };
    if ('lease' in from) this.#lease(from);
    const input = { id, leased: 'lease' in from, stageTimeoutMs: host.settings.prepareTimeoutMs };
    this.actor = host.actors.create(
      orderChart,
      { registry, kind: 'order', name: id },
      { input, port: this, failed: (error) => term.crashed(error) },
    );
    this.actor.subscribe(() => this.#changed());
  }

  /** The target of its lease, while that is a member. */
  get holder(): Target | undefined {
    return this.record && this.#live.fleet.members.get(this.record.lease.incarnation);
  }

  get condition(): Condition {
    const snapshot = this.actor.getSnapshot();
    const rebinding = this.#offer !== undefined && snapshot.context.heard;
    if (snapshot.hasTag('running')) return { state: 'running' };
    if (snapshot.hasTag('held') || rebinding) {
      const heldBy = this.#last?.state === 'held' ? 'operator' : 'barrier';
      return { state: 'held', heldBy, failure: this.#trouble };
    }
    const { target } = this.record!.lease;
    const message = this.holder
      ? `The target ${target} has not reported, and may be running it still.`
      : `The target ${target} is gone. Rebind the order to continue it, or revoke it.`;
    return {
      state: 'unknown',
      failure: this.#trouble ?? { code: 'target-lost', phase: 'order', message, target },
    };
  }

  has(tag: 'busy' | 'writing'): boolean {
    const snapshot = this.actor.getSnapshot();
    return snapshot.status === 'active' && snapshot.hasTag(tag);
  }

  get rebinding(): boolean {
    return this.#offer !== undefined && this.record !== undefined && this.has('busy');
  }

  /** Resolves after its statechart's next step, or when its term ends. */
  changed(): Promise<void> {
    return this.#change.promise;
  }

  /** Resolves once the command is carried out and stored. With no event, the command starts the actor. */
  async carryOut(command: Command, event?: OrderEvent): Promise<void> {
    if (this.#command?.type === command.type) return this.#command.answer.promise.then(() => this.#saved);
    this.refuse({ code: 'order-refused', phase: 'order', message: `The order ${this.id} is being revoked.` });
    const answer = deferred();
    this.#command = { ...command, answer };
    if (event) this.#tell(event);
    else this.actor.start();
    await answer.promise;
    if (command.type === 'hold') await this.#saved;
  }

  // What targets report

  /** False for a message about a lease that is not this order's. */
  receive(target: Target, message: OrderFromAgent): boolean {
    const lease = this.record?.lease;
    if (message.key === this.#offer?.key && target.incarnation === this.#offer.target.incarnation) {
      if (message.type === 'order.refused') this.#refused('refused', target, message.failure);
      if (message.type !== 'order.staged') return true;
      this.#offer.root ??= message.root;
      this.#tell({ type: 'staged' });
      return true;
    }
    if (target.incarnation !== lease?.incarnation) return false;
    // The target lets go of the earlier lease itself, as the later one is armed.
    if (message.key !== lease.key) return message.key === lease.replaces;
    if (message.type === 'order.staged') {
      if (!this.#last) this.#tell({ type: 'unarmed' });
    } else if (message.type === 'order.refused') this.#refused('hold.refused', target, message.failure);
    else this.#reported(target, message);
    return true;
  }

  lost(target: Target): void {
    const message = 'It was lost before it answered.';
    const failure = { code: 'target-lost', phase: 'order', message } as const;
    if (target.incarnation === this.record?.lease.incarnation) this.#refused('lost', target, failure);
    if (target === this.#offer?.target) this.#refused('refused', target, failure);
  }

  // What the statechart decides

  stage(): void {
    const { host } = this.#live;
    const { orderBytes: bytes, jsonDepth: depth } = host.settings.limits;
    const target = this.#command && 'target' in this.#command ? this.#command.target : this.holder!;
    const key = host.random(12).toString('base64url');
    this.#offer = { key, target };
    target.send({
      type: 'order.stage',
      order: this.id,
      key,
      turn: this.#live.nextTurn(),
      task: this.#origin.task,
      position: this.record?.position ?? { checkpoints: 0 },
      replaces: this.record?.lease.key ?? null,
      limits: { bytes, depth },
    });
  }

  async storeLease(): Promise<boolean> {
    const { host, term, fleet, generations, logger } = this.#live;
    const { key, target, root } = this.#offer!;
    const { record: before, holder } = this;
    const lease = {
      key,
      number: (before?.lease.number ?? 0) + 1,
      epoch: term.epoch,
      generation: root!.generation,
      manifest: root!.digest,
      target: target.name,
      incarnation: target.incarnation,
      request: this.digest,
      replaces: before?.lease.key ?? null,
    };
    const { process: _, ...position } = before?.position ?? { checkpoints: 0 };
    const record = { format: 1, ...this.#origin, updatedAt: host.clock.wall(), lease, position } as const;
    // Pinned before the write, which a push could otherwise overtake.
    const unpin = generations.keep(lease.generation);
    try {
      await this.#write(record);
      this.#lease(record);
    } finally {
      unpin();
    }
    this.#offer = undefined;
    if (holder && holder !== target) this.#drop(holder, before!.lease.key);
    logger.info({ order: this.id, generation: lease.generation, target: target.name }, 'order leased');
    return fleet.connected.has(target);
  }

  arm(): void {
    const { host, name } = this.#live;
    const { lease } = this.record!;
    const signature = host.signer.sign(leaseStatement(host.store.identity.storeId, name, this.id, lease));
    this.holder?.send({ type: 'order.arm', order: this.id, key: lease.key, lease, signature });
  }

  sendCommand(type: 'hold' | 'revoke'): void {
    const about = { order: this.id, key: this.record!.lease.key };
    const ms = this.#command && 'ms' in this.#command ? this.#command.ms : 0;
    if (type === 'hold')
      this.holder?.send({ type: 'order.hold', ...about, turn: this.#live.nextTurn(), timeoutMs: ms });
    else this.holder?.send({ type: 'order.revoke', ...about, graceMs: ms });
  }

  /** After a write whose outcome is unknown the term is over, so the target hears nothing, as it must not. */
  withdraw(): void {
    const { target, key } = this.#offer!;
    this.#offer = undefined;
    this.#drop(target, key);
    if (this.#command || !this.#refusal) return;
    // A barrier's rebind has no caller to tell.
    this.#trouble = this.#refusal;
    target.warn(this.#refusal);
  }

  explainSilence(): void {
    const target = this.#offer?.target.name ?? this.record!.lease.target;
    const message = `The target ${target} did not answer about the order ${this.id} in time.`;
    this.#refusal = { code: 'timeout', phase: 'order', message, target };
  }

  writeOff(): void {
    this.#receipt = sealReceipt(this.id, this.record!.lease, { outcome: 'revoked', stopped: false });
  }

  async storeReceipt(): Promise<OrderOutcome> {
    const record = { ...this.record!, updatedAt: this.#live.host.clock.wall(), receipt: this.#receipt! };
    try {
      await this.#write(record);
    } catch (error) {
      this.#trouble = this.#refusal;
      // A target repeats only a receipt of its own. Of anything else it tells when it connects again.
      if (this.#last?.state !== 'ended') {
        this.#live.host.clock.setTimeout(() => this.holder?.tell({ type: 'disconnected' }), 0);
      }
      throw error;
    }
    this.record = record;
    return record.receipt.outcome;
  }

  answer(...types: Command['type'][]): void {
    if (!this.#command || !types.includes(this.#command.type)) return;
    this.#command.answer.resolve();
    this.#command = undefined;
  }

  refuse(failure = this.#refusal): void {
    this.#command?.answer.reject(RootswapError.from(failure!));
    this.#command = this.#refusal = undefined;
  }

  finish(): void {
    const { holder, record } = this;
    // A lease that was never armed has not ended the one before it.
    for (const key of [record!.lease.key, record!.lease.replaces]) if (holder && key) this.#drop(holder, key);
    this.#unpin!();
    this.#live.logger.info({ order: this.id }, `order ${record!.receipt!.outcome}`);
    this.answer('revoke');
    const message = `The order ${this.id} has ended meanwhile: it is ${record!.receipt!.outcome}.`;
    this.refuse({ code: 'order-refused', phase: 'order', message });
    this.forget();
  }

  forget(): void {
    this.#live.orders.closed(this);
    queueMicrotask(() => this.end());
  }

  /** `why`: its term is over, and the next one rebuilds it from the store. */
  end(why?: Failure): void {
    const { actors, clock } = this.#live.host;
    actors.stop(this.actor);
    if (this.#saveTimer !== undefined) clock.clearTimeout(this.#saveTimer);
    if (why) this.refuse(this.#unknown(why));
    this.#change.resolve();
  }

  #tell(event: OrderEvent): void {
    if (this.actor.getSnapshot().status === 'active') this.actor.send(event);
  }

  #drop(target: Target, key: string): void {
    target.send({ type: 'order.drop', order: this.id, key });
  }

  #lease(record: OrderRecord): void {
    const unpin = this.#unpin;
    this.#unpin = this.#live.generations.keep(record.lease.generation);
    unpin?.();
    this.record = record;
    this.#last = this.#trouble = undefined;
  }

  #refused(type: 'refused' | 'hold.refused' | 'lost', { name }: Target, failure: Failure): void {
    const message = `The order ${this.id}, on ${name}: ${failure.message}`;
    this.#refusal = { ...failure, target: name, message };
    this.#tell({ type });
  }

  #reported(target: Target, { seq, state, position, receipt }: Report): void {
    if (seq < (this.#last?.seq ?? 0) || this.has('writing')) return;
    const { clock } = this.#live.host;
    const { lease } = this.record!;
    if (state === 'ended') {
      // Sealed again under the stored lease, it must come to the same digest.
      const expected = receipt && receiptDigest({ ...receipt, id: this.id, lease });
      if (!receipt || receipt.digest !== expected || receiptDigest(receipt) !== expected) {
        const message = `The receipt of the order ${this.id} does not match its lease or its digest.`;
        if (!this.#trouble) target.warn({ code: 'invalid-message', phase: 'order', message });
        this.#trouble = { code: 'invalid-message', phase: 'order', message, target: target.name };
        return this.#refused('lost', target, this.#trouble);
      }
      this.#receipt = receipt;
    }
    const moved = state !== (this.#last?.state ?? 'running');
    this.#last = { seq, state };
    this.record = { ...this.record!, position, updatedAt: clock.wall() };
    if (state !== 'ended') {
      if (moved) this.#save();
      else
        this.#saveTimer ??= clock.setTimeout(() => ((this.#saveTimer = undefined), this.#save()), progressMs);
    }
    this.#tell({ type: state });
  }

  #save(): void {
    const last = this.#last;
    // An end is answered only by its stored receipt, so that the target repeats it until there is one.
    if (!last || last.state === 'ended' || this.has('writing')) return;
    const record = this.record!;
    this.#saved = this.#write(record);
    // A report that is not noted comes again.
    this.#saved.then(
      () => this.holder?.send({ type: 'order.noted', order: this.id, key: record.lease.key, seq: last.seq }),
      () => {},
    );
  }

  async #write(record: OrderRecord): Promise<void> {
    try {
      await this.#live.generations.save({ put: [{ kind: 'order', id: this.id, value: record }] });
    } catch (error) {
      const failure = toFailure(error, 'store-unavailable', 'store');
      this.#refusal = isDefinite(error) ? failure : this.#unknown(failure);
      throw RootswapError.from(this.#refusal, error);
    }
  }

  #unknown(why: Failure): Failure {
    const message = `What became of the order ${this.id} is not known: ${why.message} Observe it to find out.`;
    return { code: 'outcome-unknown', phase: 'order', message };
  }

  #changed(): void {
    this.#change.resolve();
    this.#change = deferred();
    const { events } = this.#live;
    // A listener that comes later may have read any state, so the next one is news to it.
    if (!events.has('order')) return void (this.#shown = '');
    if (!this.record || this.record.receipt || this.has('writing')) return;
    const summary = summaryOf(this.record, this.condition);
    const shown = JSON.stringify({ ...summary, updatedAt: 0 });
    if (shown !== this.#shown) events.emit('order', summary);
    this.#shown = shown;
  }
}
