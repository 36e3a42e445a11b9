import type { Actor, InspectionEvent } from 'xstate';
import type { LeaseEvent, leaseMachine } from '../../../machines/lease.js';
import type { Engine, EngineRoot } from '../../engines/engine.js';
import { type Clock, deferred } from '../../model/clock.js';
import { type Failure, messageOf, RootswapError, toFailure } from '../../model/errors.js';
import type { Bundle } from '../../model/manifest.js';
import {
  type OrderLease,
  type OrderReceipt,
  type OrderTask,
  sealReceipt,
  taskDigest,
  type ValueLimits,
} from '../../model/order.js';
import type { FromOrchestrator } from '../../protocol/messages.js';
import { leaseStatement, type Position } from '../../protocol/orders.js';
import type { Gate } from '../gate.js';
import type { Link } from '../link.js';
import type { AgentSettings } from '../options.js';
import type { LiveRoot, Operation } from '../pin.js';
import type { Roots } from '../roots.js';
import { leaseChart, type LeasePort } from './chart.js';
import { InlineRunner } from './inline.js';
import type { Pacer } from './pacer.js';
import { Reports } from './reports.js';
import { exportOf, type Worker } from './runner.js';
import { Work, type WorkLease } from './work.js';

/** What work orders need of their agent. */
export interface OrderParts {
  settings: Pick<AgentSettings, 'clock' | 'registry' | 'base' | 'adoptWorker'>;
  engine: Engine;
  link: Pick<Link, 'welcome' | 'highestEpoch' | 'send'>;
  gate: Pick<Gate, 'admitAtOnce' | 'begin' | 'held'>;
  roots: Pick<Roots, 'active' | 'keep'>;
  slot: { bundle(): Bundle };
  inspection: { inspect(event: InspectionEvent): void } | undefined;
  incarnation(): string;
  isOnline(): boolean;
  warn(failure: Failure): void;
}

/** The leases of the other orders on this target. */
interface Leases {
  pacer: Pacer;
  find(key: string): Lease | undefined;
  forget(lease: Lease): void;
}

/** One order's lease on this target: what its statechart's decisions do to the export and to the link. */
export class Lease implements WorkLease, LeasePort {
  readonly id: string;
  readonly key: string;
  readonly task: OrderTask;
  readonly limits: ValueLimits;
  readonly clock: Clock;
  readonly reports: Reports;
  readonly gone = deferred();
  position: Position;
  work: Work | undefined;
  readonly #parts: OrderParts;
  readonly #leases: Leases;
  readonly #actor: Actor<typeof leaseMachine>;
  readonly #replaces: string | null;
  readonly #mayAdopt: boolean;
  #live: LiveRoot | undefined;
  #release: (() => void) | undefined;
  #begun = false;
  #offered: OrderLease | undefined;
  #terms: OrderLease | undefined;
  /** The agent lets go of the order without a verdict on it, so its worker is not signalled. */
  #leaving = false;
  #receipt: OrderReceipt | undefined;

  constructor(
    parts: OrderParts,
    leases: Leases,
    { order, key, task, limits, position, replaces, adoption }: FromOrchestrator<'order.stage'>,
  ) {
    const { link, settings } = parts;
    this.#parts = parts;
    this.#leases = leases;
    this.id = order;
    this.key = key;
    this.task = task;
    this.limits = limits;
    this.position = { ...position, process: undefined, worker: undefined };
    this.#replaces = replaces;
    this.#mayAdopt = adoption === true;
    this.clock = settings.clock;
    this.reports = new Reports((report) => {
      const { position } = this;
      if (parts.isOnline())
        link.send({ type: 'order.report', order, key, ...report, position, receipt: this.#receipt });
    });
    this.#actor = leaseChart.createActor(this, { clock: this.clock, ...parts.inspection });
    this.#actor.start();
  }

  get generation(): number {
    return this.#live!.generation;
  }

  /** The order's last report is not stored yet, or another is about to be sent. */
  get unstored(): boolean {
    const snapshot = this.#actor.getSnapshot();
    return this.reports.pending || snapshot.matches('sealing') || snapshot.matches({ armed: 'stopping' });
  }

  get hasWorker(): boolean {
    return this.work?.adopted === true && this.#actor.getSnapshot().matches('armed');
  }

  tell(event: LeaseEvent): void {
    if (this.#actor.getSnapshot().status === 'active') this.#actor.send(event);
  }

  /** Drops the lease because the agent closes or has been evicted. */
  leave(): void {
    this.#leaving = true;
    this.tell({ type: 'drop' });
  }

  arm({ lease, signature }: FromOrchestrator<'order.arm'>): void {
    const { link, settings, incarnation } = this.#parts;
    const { verifier, storeId } = link.welcome!;
    this.#offered = lease;
    const signed =
      lease.key === this.key &&
      lease.incarnation === incarnation() &&
      lease.generation === this.#live?.generation &&
      lease.manifest === this.#live.digest &&
      lease.request === taskDigest(this.task) &&
      verifier.verify(leaseStatement(storeId, settings.registry, this.id, lease), signature);
    this.tell({ type: 'arm', signed });
  }

  /** Resends an unanswered message. A new connection gets the last report, answered or not. */
  repeat(connection: 'same' | 'new'): void {
    if (this.#actor.getSnapshot().matches('staged')) this.sendStaged();
    else if (connection === 'new') this.reports.send();
    else this.reports.heartbeat();
  }

  /** Why the order could not be rebound to `root`, or undefined if it could. */
  obstacle(root: EngineRoot): string | undefined {
    const snapshot = this.#actor.getSnapshot();
    if (!snapshot.matches('armed') && !snapshot.matches('staged')) return undefined;
    const worker = this.work?.position.worker;
    if (worker)
      return `It has adopted the worker ${worker.pid}, so its export cannot be called again on new code.`;
    try {
      exportOf(root, this.task);
    } catch (error) {
      return messageOf(error);
    }
    if (this.task.isolation === 'none' || !this.#begun || this.position.checkpoints > 0) return undefined;
    return 'Its process has made no checkpoint, so all its work would be repeated.';
  }

  // What its work asks

  pin(): Operation {
    this.#begun = true;
    return this.#parts.gate.begin(this.#live!, `order ${this.id}`);
  }

  advance(change: Partial<Position>): void {
    if (this.#receipt) return;
    this.position = { ...this.position, ...change };
    this.reports.advanced();
  }

  async claim(pid: number): Promise<Worker> {
    if (!this.#mayAdopt) {
      const message =
        'order.adopt needs a newer orchestrator. This one could rebind the order away from its worker.';
      throw new RootswapError('order-refused', 'order', message);
    }
    const adopt = this.#parts.settings.adoptWorker ?? (await import('./process/adoption.js')).adoptWorker;
    return adopt(pid);
  }

  retain(): () => void {
    return this.#parts.roots.keep(this.#live!);
  }

  warn(failure: Failure): void {
    this.#parts.warn(failure);
  }

  // What the statechart decides

  keepRoot(): void {
    const before = this.#before;
    // A call that goes on stays on its code, and the lease must name the generation that really runs.
    if (before?.work?.adopted && before.#live!.root) [this.work, this.#live] = [before.work, before.#live];
    else this.#live = this.#parts.roots.active!;
    this.#release = this.retain();
  }

  releaseRoot(): void {
    this.#release?.();
    this.#release = undefined;
  }

  async check(): Promise<void> {
    const { engine, gate, slot, settings } = this.#parts;
    if (this.work) return;
    if (engine.takesOnlyJson) {
      throw new RootswapError(
        'order-refused',
        'order',
        `The engine "${engine.name}" runs calls, not orders.`,
      );
    }
    exportOf(this.#live!.root!, this.task);
    const work = (this.work = new Work(this));
    if (this.task.isolation === 'none') {
      work.runner = new InlineRunner(work, engine, () => void gate.admitAtOnce());
      return;
    }
    if (engine.name !== 'node' || process.platform === 'win32') {
      const message = "isolation: 'process' needs the Node engine and a POSIX system.";
      throw new RootswapError('order-refused', 'order', message);
    }
    const bundle = slot.bundle();
    const { isolate } = await import('./process/runner.js');
    work.runner = await isolate(work, bundle, settings.base);
  }

  sendStaged(): void {
    const { generation, digest } = this.#live!;
    const root = { generation, digest };
    this.#parts.link.send({ type: 'order.staged', order: this.id, key: this.key, root });
  }

  refuse(error: unknown): void {
    const failure: Failure = { ...toFailure(error, 'order-refused', 'order'), phase: 'order' };
    this.#parts.link.send({ type: 'order.refused', order: this.id, key: this.key, failure });
  }

  refuseHold(stopFailure: unknown): void {
    const why =
      this.task.isolation === 'none' && !this.work!.adopted
        ? 'It awaited no checkpoint in time'
        : messageOf(stopFailure ?? 'Its processes did not stop in time');
    this.refuse(new RootswapError('drain-timeout', 'order', `${why}, and goes on running.`));
  }

  accept(): void {
    this.#terms = this.#offered;
  }

  async takeOver(): Promise<void> {
    const before = this.#before;
    const work = this.work!;
    if (work.adopted) {
      this.position = work.position;
      work.lease = this;
      return before?.tell({ type: 'handedOn' });
    }
    if (!before) return;
    before.tell({ type: 'drop' });
    await before.gone.promise;
    // A stopped process's last checkpoint may have been read only after the hold was reported.
    if (before.position.checkpoints > this.position.checkpoints) this.position = before.position;
  }

  async seal(graceMs: number | undefined): Promise<void> {
    const left = await this.work!.end(this.#leaving ? undefined : graceMs);
    const { settlement } = this.work!;
    const result = settlement && 'result' in settlement ? settlement : undefined;
    const ending =
      graceMs === undefined
        ? ({ outcome: result ? 'done' : 'failed', ...settlement } as const)
        : ({ outcome: 'revoked', ...result } as const);
    this.position = { ...this.position, process: undefined };
    const { pacer } = this.#leases;
    this.#receipt = await pacer.run(() => sealReceipt(this.id, this.#terms!, { ...ending, ...left }));
  }

  forget(): void {
    this.#leases.forget(this);
    this.gone.resolve();
  }

  /** The lease that this one replaces, while this target has it. */
  get #before(): Lease | undefined {
    return this.#replaces === null ? undefined : this.#leases.find(this.#replaces);
  }
}
