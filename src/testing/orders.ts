import type { Engine } from '../engines/engine.js';
import type { OrderHead } from '../orchestrator/orders/record.js';
import { RootswapError } from '../model/errors.js';
import { hasEnded, type OrderContext, type OrderStatus } from '../model/order.js';
import type { Write } from '../store/store.js';
import type { SimulatedFleet } from './fleet.js';
import { scriptedEngine } from './scripted.js';
import type { AgentRun, SimulatedTarget } from './target.js';
import type { SimulatedWorker } from './workers.js';

interface Tally {
  /** How often each item was done. */
  items: number[];
  /** Where its export is running. */
  calls: Set<{ run: AgentRun; incarnation: string }>;
  /** An operator has asked to continue it while its fate was unknown. */
  mayRepeat: boolean;
  /** `incarnation generation` for each lease that was stored. */
  leases: Set<string>;
  stored: OrderHead | undefined;
  /** Its export hands the items to a worker. */
  adopts: boolean;
  /** The worker that it has adopted on each incarnation. */
  workers: Map<string, SimulatedWorker>;
}

/** The work orders of one seed: the job that they run, what operators ask of them, and what is promised. */
export class SimulatedOrders {
  readonly #fleet: SimulatedFleet;
  readonly #tallies = new Map<string, Tally>();
  /** The orders that an operator has asked to revoke. */
  readonly #revoked = new Set<string>();

  constructor(fleet: SimulatedFleet) {
    this.#fleet = fleet;
    fleet.facts.onWrite = (write) => this.#written(write);
  }

  readonly engine = (target: SimulatedTarget): Engine =>
    scriptedEngine(() => {
      const run = target.run!;
      return { job: (itemMs: number, context: OrderContext) => this.#work(run, itemMs, context) };
    });

  /** An operator dispatches an order, or does something to one. */
  act(): void {
    const { registry, simulation, targets } = this.#fleet;
    const { dice } = simulation;
    if (this.#tallies.size === 0 || dice.chance(0.25)) return this.#dispatch();
    const id = dice.pick([...this.#tallies.keys()]);
    const verb = dice.pick(['holds', 'holds', 'rebinds', 'rebinds', 'revokes', 'observes'] as const);
    simulation.note(`an operator ${verb} ${id}`);
    if (verb === 'revokes') this.#revoked.add(id);
    if (verb === 'rebinds') return this.#rebind(id, dice.pick([undefined, dice.pick(targets).name]));
    if (verb === 'holds') return this.#follow(registry.hold(id));
    this.#follow(verb === 'revokes' ? registry.revoke(id, { graceMs: 100 }) : registry.observe(id));
  }

  /** On a healed fleet, each order ends, with an operator's help only where its state asks for that. */
  async finish(): Promise<void> {
    const fleet = this.#fleet;
    const { leaseMs } = fleet.simulation.settings;
    const open = (): string[] =>
      [...this.#tallies].flatMap(([id, { stored }]) => (stored && !stored.receipt ? [id] : []));
    for (let round = 0; open().length > 0; round++) {
      const orders = fleet.leader?.run!.session!.orders.list() ?? [];
      for (const { id, state, heldBy, failure } of orders.filter(({ state }) => !hasEnded(state))) {
        if (round === 20) fleet.simulation.violated('orders', `${id} is still ${state} on a healed fleet.`);
        if (state === 'unknown' || (state === 'held' && (heldBy === 'operator' || failure))) this.#rebind(id);
      }
      const deadline = fleet.now + leaseMs / 2;
      fleet.simulation.time.after(leaseMs / 2, () => {});
      await fleet.until(() => fleet.now >= deadline || open().length === 0);
      // A target that was evicted earlier may only now have heard of it.
      if (open().length > 0) await fleet.heal();
    }
    for (const [id, tally] of this.#tallies) {
      const signalled = [...tally.workers.values()].some((worker) => worker.signalled);
      if (!signalled || this.#revoked.has(id) || this.#mayRepeat(tally)) continue;
      fleet.simulation.violated('orders', `The worker of ${id} was signalled, though nobody revoked it.`);
    }
  }

  /** Many orders at once, each with one short item. */
  burst(count: number): void {
    const id = `burst-${this.#tallies.size + 1}`;
    for (let number = 1; number <= count; number++) this.#expect(`${id}-${number}`, 1);
    const order = { id, module: 'app', export: 'job', args: [150] };
    this.#fleet.faults.sustain({ fault: 'order-burst', count, order });
  }

  #expect(id: string, items: number, adopts = false): void {
    this.#tallies.set(id, {
      items: Array<number>(items).fill(0),
      calls: new Set(),
      mayRepeat: false,
      leases: new Set(),
      stored: undefined,
      adopts,
      workers: new Map(),
    });
  }

  #dispatch(): void {
    const { registry, simulation } = this.#fleet;
    const { dice } = simulation;
    const id = `order-${this.#tallies.size + 1}`;
    this.#expect(id, dice.between(1, 5), this.#tallies.size % 3 === 1);
    if (this.#tallies.get(id)!.adopts) this.#tendOnceHealed(id);
    simulation.note(`an operator dispatches ${id}`);
    const request = { id, module: 'app', export: 'job', args: [dice.pick([20, 150, 400, 800])] };
    this.#follow(registry.dispatch(request));
    if (dice.chance(0.2)) this.#follow(registry.dispatch(request));
  }

  #rebind(id: string, target?: string): void {
    this.#tallies.get(id)!.mayRepeat = true;
    this.#follow(this.#fleet.registry.rebind(id, { target }));
  }

  /** An order with a worker rightly keeps its target from passing a barrier, until an operator lets it end. */
  #tendOnceHealed(id: string): void {
    const fleet = this.#fleet;
    const { time, settings } = fleet.simulation;
    time.after(settings.leaseMs, () => {
      if (this.#tallies.get(id)!.stored?.receipt) return;
      this.#tendOnceHealed(id);
      const { session, life } = fleet.leader?.run ?? {};
      const order = session?.orders.list().find((one) => one.id === id);
      if (fleet.faults.chaos || !life?.running || !order?.worker) return;
      const { failure, held } = session!.fleet.find(order.target)?.status() ?? {};
      // A target that has missed a barrier never lets the worker go on.
      if (held && failure?.code === 'order-refused') {
        fleet.simulation.note(`an operator revokes ${id}, which keeps ${order.target} behind`);
        this.#revoked.add(id);
        this.#follow(fleet.registry.revoke(id, { graceMs: 100 }));
      } else if (order.heldBy === 'operator') this.#rebind(id);
    });
  }

  #follow(answer: Promise<OrderStatus>): void {
    const { simulation } = this.#fleet;
    answer.then(
      ({ id, state }) => {
        if (!hasEnded(state) || this.#tallies.get(id)!.stored?.receipt?.outcome === state) return;
        simulation.violated('orders', `${id} was shown as ${state}, and the store has no such receipt.`);
      },
      (error: unknown) => {
        if (error instanceof RootswapError && error.code !== 'internal')
          return simulation.trace?.(error.message);
        simulation.violated('bug', `A command threw ${String(error)}`);
      },
    );
  }

  async #work(run: AgentRun, itemMs: number, context: OrderContext): Promise<number> {
    const { simulation, facts } = this.#fleet;
    const { id, generation } = context;
    const { serving, life, runtime, name } = run;
    const tally = this.#tallies.get(id)!;
    const call = { run, incarnation: runtime.incarnation };
    const violated = (what: string): unknown => life.over || simulation.violated('orders', `${id} ${what}.`);
    if (!tally.leases.has(`${call.incarnation} ${generation}`))
      violated(`began on ${name} with no stored lease`);
    for (const other of tally.calls) {
      const counts = !other.run.life.over && other.run.runtime.incarnation === other.incarnation;
      const evicted = [call, other].some(({ incarnation }) => facts.givenUp.has(incarnation));
      if (counts && (other.run === run || !evicted)) {
        violated(`runs on ${name} and on ${other.run.name} at once`);
      }
    }
    if (tally.workers.has(call.incarnation)) violated(`was called again on ${name}, where it has a worker`);
    tally.calls.add(call);
    try {
      const worker = tally.adopts ? simulation.workers.start(10) : undefined;
      if (worker) {
        await context.adopt(worker.leader.pid);
        tally.workers.set(call.incarnation, worker);
      }
      for (let item = Number(context.state ?? 0); item < tally.items.length; item++) {
        const work = serving.begin(generation);
        await new Promise<void>((resolve) => life.setTimeout(resolve, itemMs));
        serving.running.delete(work);
        await worker?.resumed?.promise;
        simulation.trace?.(`${name} does item ${item} of ${id} on generation ${generation}`);
        if (++tally.items[item]! > 1 && !this.#mayRepeat(tally)) violated(`did item ${item} twice unasked`);
        await context.checkpoint(item + 1);
      }
      return tally.items.length;
    } finally {
      tally.calls.delete(call);
    }
  }

  /** Only a rebind that leaves a lost target behind can lose checkpoints. */
  #mayRepeat({ mayRepeat, leases }: Tally): boolean {
    const { givenUp } = this.#fleet.facts;
    return mayRepeat && [...leases].some((lease) => givenUp.has(lease.split(' ')[0]!));
  }

  #written({ put = [], drop = [] }: Write): void {
    const { simulation } = this.#fleet;
    for (const { kind, id, value } of put) {
      if (kind !== 'order-head') continue;
      const record = value as OrderHead;
      const { lease, receipt } = record;
      const tally = this.#tallies.get(id)!;
      const before = tally.stored;
      if (before?.receipt && before.receipt.digest !== receipt?.digest) {
        simulation.violated('orders', `The receipt of ${id} was replaced.`);
      }
      if (receipt?.outcome === 'failed')
        simulation.violated('orders', `${id} failed: ${receipt.failure?.message}`);
      if (receipt?.outcome === 'done' && tally.items.includes(0)) {
        simulation.violated('orders', `${id} is done, and left an item out.`);
      }

      tally.leases.add(`${lease.incarnation} ${lease.generation}`);
      tally.stored = record;
    }
    for (const [id, { stored }] of this.#tallies) {
      if (!stored || stored.receipt || !drop.includes(stored.lease.generation)) continue;
      if (put.some((one) => one.id === id)) continue;
      simulation.violated(
        'P5',
        `Generation ${stored.lease.generation} was released under the lease of ${id}.`,
      );
    }
  }
}
